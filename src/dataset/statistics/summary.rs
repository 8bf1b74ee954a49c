//! The statistics of one file, which merge into those of many.

use std::ops::{BitOr, BitXor};

use crate::array::Dtype;
use crate::error::Result;
use crate::geometry::Size;
use crate::task::values::Values;
use crate::task::{Moments, Task, TaskStatistics, moments_of_channels};

/// Either `moments` or `counts` is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    /// That of one file's image, and otherwise zero.
    pub size: Size,
    pub moments: Vec<Moments>,
    /// The pixels of each class, then those that are ignored.
    pub counts: Vec<u64>,
}

impl Summary {
    /// The summary of no data.
    pub fn empty(task: &Task) -> Self {
        let mut summary = Self::default();
        if task.is_classification() {
            summary.counts = vec![0; task.channels() + 1];
        } else {
            summary.moments = vec![Moments::default(); task.channels()];
        }
        summary
    }

    /// The summary of true values. That of a depth is in the space that it is delivered in.
    pub fn of(task: &Task, values: &Values) -> Result<Self> {
        let mut summary = Self::empty(task);
        if task.is_image() {
            summary.size = values.image_size()?;
        }
        if !task.is_classification() {
            summary.moments = moments_of_channels(&task.space().of_values(values)?);
        } else if values.stored().dtype() == Dtype::U8 {
            count_labels(values.stored().bytes(), &mut summary.counts);
        } else {
            count_labels(&values.to_labels()?, &mut summary.counts);
        }
        Ok(summary)
    }

    /// Rounding depends on the order of merging, so callers merge in the order of the ids.
    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.moments.iter_mut().zip(&other.moments) {
            ours.merge(theirs);
        }
        for (ours, &theirs) in self.counts.iter_mut().zip(&other.counts) {
            *ours = ours.saturating_add(theirs);
        }
    }

    pub fn to_statistics(&self) -> TaskStatistics {
        match self.counts.split_last() {
            Some((&ignored, classes)) => TaskStatistics::of_classes(classes.to_vec(), ignored),
            None => TaskStatistics::of_channels(&self.moments),
        }
    }

    /// The share of one file's values that are finite, or of its labels that are not ignored.
    pub fn valid_share(&self) -> f64 {
        if let Some((&ignored, classes)) = self.counts.split_last() {
            let valid: u64 = classes.iter().sum();
            return valid as f64 / (valid + ignored).max(1) as f64;
        }
        let valid: u64 = self.moments.iter().map(|channel| channel.count).sum();
        // What is not an image has no size to compare with, so any finite value makes it valid.
        let all = (self.size.pixels() * self.moments.len()).max(1);
        (valid as f64 / all as f64).min(1.0)
    }

    /// The height and width, then the moments or counts, with floats as their bits.
    pub fn to_words(&self) -> Vec<u64> {
        let size = [self.size.height as u64, self.size.width as u64];
        [&size, bytemuck::cast_slice(&self.moments), &self.counts].concat()
    }

    /// The summary of the same task that `words` hold, if they are as many as its own.
    pub fn with_words(&self, words: &[u64]) -> Option<Self> {
        let moment_words = size_of_val(&*self.moments) / size_of::<u64>();
        let (size, rest) = words.split_first_chunk::<2>()?;
        let (moments, counts) = rest.split_at_checked(moment_words)?;
        (counts.len() == self.counts.len()).then(|| Self {
            size: size.map(|side| side as usize).into(),
            moments: bytemuck::cast_slice(moments).to_vec(),
            counts: counts.to_vec(),
        })
    }
}

/// Adds each label to its class's count, or to the last count if it is not a class.
fn count_labels<T>(labels: &[T], counts: &mut [u64])
where
    T: Copy + Into<u64> + BitXor<Output = T> + BitOr<Output = T>,
{
    const GROUP: usize = 16;
    let last = counts.len() as u64 - 1;
    let counter_of = |label: T| label.into().min(last) as usize;
    // Neighbours mostly share a class, and adding to one counter again and again would stall.
    let (groups, rest) = labels.as_chunks::<GROUP>();
    for group in groups {
        let first = group[0];
        let mut different_bits = first ^ group[1];
        for &label in group {
            different_bits = different_bits | (label ^ first);
        }
        if different_bits.into() == 0 {
            counts[counter_of(first)] += GROUP as u64;
            continue;
        }
        for &label in group {
            counts[counter_of(label)] += 1;
        }
    }
    for &label in rest {
        counts[counter_of(label)] += 1;
    }
}
