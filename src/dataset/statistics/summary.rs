//! The statistics of one file, which merge into those of many.

use super::moments::Moments;
use super::scan::moments_of_channels;
use crate::array::Dtype;
use crate::error::Result;
use crate::task::Representation;
use crate::task::values::Values;

/// Either `moments` or `counts` is empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    /// The height and width of an image.
    pub size: [u64; 2],
    pub moments: Vec<Moments>,
    /// The pixels of each class, then those that are ignored.
    pub counts: Vec<u64>,
}

impl Summary {
    /// The summary of no data.
    pub fn empty(task: &dyn Representation) -> Self {
        match task.classes() {
            Some(classes) => Self {
                size: [0; 2],
                moments: Vec::new(),
                counts: vec![0; classes.len() + 1],
            },
            None => Self {
                size: [0; 2],
                moments: vec![Moments::default(); task.channels()],
                counts: Vec::new(),
            },
        }
    }

    pub fn of(task: &dyn Representation, values: &Values) -> Result<Self> {
        let mut summary = Self::empty(task);
        if task.geometry().is_image() {
            summary.size = values.size()?.map(|side| side as u64);
        }
        match task.classes().map(|classes| classes.len()) {
            None => summary.moments = moments_of_channels(values),
            Some(classes) if values.stored().dtype() == Dtype::U8 => {
                count(values.stored().bytes(), classes, &mut summary.counts)
            }
            Some(classes) => count(&values.to_labels()?, classes, &mut summary.counts),
        }
        Ok(summary)
    }

    /// Rounding depends on the order of merging, so callers merge in the order of the ids.
    pub fn merge(&mut self, other: &Self) {
        self.moments
            .iter_mut()
            .zip(&other.moments)
            .for_each(|(ours, theirs)| ours.merge(theirs));
        self.counts
            .iter_mut()
            .zip(&other.counts)
            .for_each(|(ours, theirs)| *ours = ours.saturating_add(*theirs));
    }

    /// The share of one file's values that are finite, or of its labels that are not ignored.
    pub fn valid_share(&self) -> f64 {
        let (valid, all) = match self.counts.split_last() {
            Some((ignored, classes)) => (
                classes.iter().sum::<u64>(),
                classes.iter().sum::<u64>() + ignored,
            ),
            None => (
                self.moments.iter().map(|channel| channel.count).sum(),
                self.size[0] * self.size[1] * self.moments.len() as u64,
            ),
        };
        // What is no image has no size to compare with.
        (valid as f64 / all.max(1) as f64).min(1.0)
    }

    /// The size, then the moments or counts, with floats as their bits.
    pub fn to_words(&self) -> Vec<u64> {
        [
            &self.size,
            bytemuck::cast_slice(&self.moments),
            &self.counts,
        ]
        .concat()
    }

    /// The summary of the same task that `words` hold, if they are as many as its own.
    pub fn with_words(&self, words: &[u64]) -> Option<Self> {
        let (size, rest) = words.split_first_chunk()?;
        let (moments, counts) = rest.split_at_checked(size_of_val(&*self.moments) / 8)?;
        (counts.len() == self.counts.len()).then(|| Self {
            size: *size,
            moments: bytemuck::cast_slice(moments).to_vec(),
            counts: counts.to_vec(),
        })
    }
}

fn count<T: Copy + Into<u64> + std::ops::BitXor<Output = T> + std::ops::BitOr<Output = T>>(
    labels: &[T],
    classes: usize,
    counts: &mut [u64],
) {
    let slot = |label: T| label.into().min(classes as u64) as usize;
    // Neighbours mostly share a class, and adding to one counter again and again would stall.
    let (runs, rest) = labels.as_chunks::<16>();
    for run in runs {
        if run
            .iter()
            .fold(run[0] ^ run[1], |differs, &label| {
                differs | (label ^ run[0])
            })
            .into()
            == 0
        {
            counts[slot(run[0])] += 16;
        } else {
            run.iter().for_each(|&label| counts[slot(label)] += 1);
        }
    }
    rest.iter().for_each(|&label| counts[slot(label)] += 1);
}
