//! Adding samples up: on many threads, and by many processes, each of which writes a part for one
//! to merge.

use std::cmp::Ordering;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use crate::dataset::index::natural_order;
use crate::dataset::{SampleId, SampleReader};
use crate::error::Result;
use crate::evaluate::Metrics;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::parts::{PartOrigin, Parts};
use crate::io::version::StoredFormat;
use crate::runtime::rank::Rank;

const FORMAT: StoredFormat = StoredFormat {
    name: "scores-part",
    version: 1,
};

/// How many samples a ranking holds.
pub(super) const KEPT_SAMPLES: usize = 100;

/// What some samples add up to, with an entry for each task of a comparison.
#[derive(Clone)]
pub(super) struct ScoreTotals {
    pub tasks: Vec<TaskTotal>,
}

#[derive(Clone)]
pub(super) struct TaskTotal {
    pub metrics: Metrics,
    pub worst: Ranking,
}

impl ScoreTotals {
    fn empty(comparison: &Comparison) -> Result<Self> {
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

/// The few samples with the largest errors. The worst comes first, and equal ones come in the order
/// of their ids.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ranking {
    samples: Vec<RankedSample>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RankedSample {
    pub id: String,
    pub error: f64,
}

impl Ranking {
    fn add(&mut self, id: &str, error: f64) {
        let comes_before = |other: &RankedSample| {
            let by_error = error.total_cmp(&other.error);
            by_error.then_with(|| natural_order(&other.id, id)) == Ordering::Less
        };
        let place = self.samples.partition_point(comes_before);
        if place < KEPT_SAMPLES {
            let id = id.to_owned();
            self.samples.insert(place, RankedSample { id, error });
            self.samples.truncate(KEPT_SAMPLES);
        }
    }

    fn merge(&mut self, other: &Self) {
        for sample in &other.samples {
            self.add(&sample.id, sample.error);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    pub fn worst(&self, count: usize) -> &[RankedSample] {
        &self.samples[..count.min(self.samples.len())]
    }
}

fn parts(folder: &Path) -> Parts<'_> {
    let format = FORMAT;
    Parts { folder, format }
}

fn origin(comparison: &Comparison, rank: Rank) -> Result<PartOrigin> {
    Ok(PartOrigin {
        settings: comparison.hash_settings(),
        files: comparison.hash_files(share(comparison, rank))?,
    })
}

pub(super) fn write_part(comparison: &Comparison, rank: Rank, folder: &Path) -> Result<()> {
    let mut file = ChecksummedFile::default();
    let origin = origin(comparison, rank)?;
    let totals = ScoreTotals::of_samples(comparison, share(comparison, rank))?;
    for (index, total) in totals.tasks.iter().enumerate() {
        file.put_json(&metrics_section(index), &total.metrics.document())?;
        file.put_json(&worst_section(index), &total.worst)?;
    }
    parts(folder).write(rank, origin, file)
}

pub(super) fn merge_parts(comparison: &Comparison, folder: &Path) -> Result<ScoreTotals> {
    let parts = parts(folder);
    parts.merge(|ranks| {
        let mut totals = ScoreTotals::empty(comparison)?;
        for rank in ranks {
            let file = parts.read(rank, origin(comparison, rank)?)?;
            let added = add_part(&file, &mut totals);
            added.map_err(|error| error.in_file(parts.path(rank).display()))?;
        }
        Ok(totals)
    })
}

fn add_part(file: &ChecksummedFile, totals: &mut ScoreTotals) -> Result<()> {
    for (index, total) in totals.tasks.iter_mut().enumerate() {
        let metrics = file.get_json(&metrics_section(index))?;
        total.metrics.merge_document(&metrics)?;
        total.worst.merge(&file.get_json(&worst_section(index))?);
    }
    Ok(())
}

fn share(comparison: &Comparison, rank: Rank) -> &[SampleId] {
    let samples = comparison.samples();
    &samples[rank.share(samples.len())]
}

fn metrics_section(task: usize) -> String {
    format!("{task}.metrics")
}

fn worst_section(task: usize) -> String {
    format!("{task}.worst")
}
