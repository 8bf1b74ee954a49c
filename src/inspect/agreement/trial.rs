//! The few samples that tasks are tried against each other on.

use crate::dataset::{Dataset, SampleId, TaskId};
use crate::error::Result;
use crate::geometry::evenly_spaced;
use crate::runtime::threads::{Workers, guarded};

/// The most samples, or pairs of frames, that one check looks at.
const MOST_SAMPLES: usize = 32;

/// The samples that are being checked.
pub(super) struct Trial<'a> {
    pub dataset: &'a Dataset,
    /// In the order of their ids.
    pub samples: &'a [SampleId],
    pub workers: &'a Workers,
}

impl Trial<'_> {
    pub fn has(&self, sample: SampleId, tasks: &[TaskId]) -> bool {
        tasks.iter().all(|&task| self.dataset.has(task, sample))
    }

    /// The frame that comes `offset` steps after a sample in its sequence, if it is checked too.
    pub fn later_frame(&self, sample: SampleId, offset: i32) -> Option<SampleId> {
        let frame = self.dataset.neighbour(sample, offset.into())?;
        self.samples.binary_search(&frame).is_ok().then_some(frame)
    }

    /// Some of the samples that `is_usable` accepts, from all over the dataset.
    pub fn spread(&self, is_usable: impl Fn(SampleId) -> bool) -> Vec<SampleId> {
        let mut usable = self.samples.to_vec();
        usable.retain(|&sample| is_usable(sample));
        evenly(&usable, MOST_SAMPLES)
    }

    /// What `look` finds in each sample, in order.
    ///
    /// A sample that fails is left out, since the survey of all files reports it. An error means
    /// that the workers were stopped.
    pub fn measure<T: Send>(
        &self,
        samples: &[SampleId],
        look: impl Fn(SampleId) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let work = |index: usize| Ok(guarded(|| Ok(look(samples[index]))).unwrap_or(None));
        let found = self.workers.map("comparing tasks", samples.len(), work)?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// At most `most` of the items, at even distances.
pub(super) fn evenly<T: Copy>(items: &[T], most: usize) -> Vec<T> {
    let places = evenly_spaced(items.len(), most.min(items.len()));
    places.map(|place| items[place]).collect()
}

/// The middle number, or the lower of the middle two. It is NaN if there are no numbers.
pub(super) fn median(mut numbers: Vec<f64>) -> f64 {
    if numbers.is_empty() {
        return f64::NAN;
    }
    let middle = (numbers.len() - 1) / 2;
    *numbers.select_nth_unstable_by(middle, f64::total_cmp).1
}
