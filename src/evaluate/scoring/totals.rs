//! Adding samples up on many threads.

use std::sync::{Mutex, PoisonError};

use super::comparison::Comparison;
use super::ranking::Ranking;
use crate::dataset::{SampleId, SampleReader};
use crate::error::Result;
use crate::evaluate::Metrics;

/// What some samples add up to, with an entry for each task of a comparison.
#[derive(Clone)]
pub(super) struct Totals {
    pub tasks: Vec<TaskTotal>,
}

#[derive(Clone)]
pub(super) struct TaskTotal {
    pub metrics: Metrics,
    pub worst: Ranking,
}

impl Totals {
    pub fn empty(comparison: &Comparison) -> Result<Self> {
        let mut tasks = Vec::new();
        for task in comparison.tasks() {
            tasks.push(TaskTotal {
                metrics: Metrics::new(&task.task, comparison.options())?,
                worst: Ranking::default(),
            });
        }
        Ok(Self { tasks })
    }

    /// Neither metrics nor rankings depend on the order of their samples. So a thread adds each
    /// sample to whichever totals are free, and there are never more of those than threads.
    pub fn of_samples(comparison: &Comparison, samples: &[SampleId]) -> Result<Self> {
        let mut sum = Self::empty(comparison)?;
        comparison.check_predicted(samples)?;
        let free: Mutex<Vec<Self>> = Mutex::default();
        let lock = || free.lock().unwrap_or_else(PoisonError::into_inner);
        let score = |index: usize| {
            let taken = lock().pop();
            let mut totals = taken.unwrap_or_else(|| sum.clone());
            totals.add(comparison, samples[index])?;
            lock().push(totals);
            Ok(())
        };
        let workers = comparison.workers();
        workers.run("scoring", samples.len(), score, |_, ()| Ok(()))?;

        for totals in lock().drain(..) {
            for (sum, total) in sum.tasks.iter_mut().zip(totals.tasks) {
                sum.metrics.merge(&total.metrics)?;
                sum.worst.merge(&total.worst);
            }
        }
        Ok(sum)
    }

    fn add(&mut self, comparison: &Comparison, sample: SampleId) -> Result<()> {
        let id = comparison.id(sample);
        let reader = SampleReader::new(comparison.dataset(), sample);
        for (task, total) in comparison.tasks().iter().zip(&mut self.tasks) {
            if !comparison.has_truth(task, sample) {
                continue;
            }
            let pair = comparison.read(task, &reader)?;
            let added =
                total
                    .metrics
                    .add_with_error(id, &pair.prediction, &pair.truth, pair.ignored);
            if let Some(error) = added.map_err(|error| comparison.blame(task, sample, error))? {
                total.worst.add(id, error);
            }
        }
        Ok(())
    }
}
