//! The statistics of one file, which merge into those of many.

use crate::error::Result;
use crate::geometry::Size;
use crate::task::values::Values;
use crate::task::{Moments, Task, TaskStatistics, count_labels, moments_of_channels};

/// Either `moments` or `counts` is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    /// That of one file's image, and otherwise zero.
    pub size: Size,
    pub moments: Vec<Moments>,
    /// The pixels of each class, then those that are ignored.
    pub counts: Vec<u64>,
    /// For each class, all pixels of the files that have it. It is empty until files are merged,
    /// since the counts of one file tell.
    image_pixels: Vec<u64>,
    /// Whether the classes are those of whole samples. Each sample then counts as one pixel.
    is_of_samples: bool,
}

impl Summary {
    /// The summary of no data.
    pub fn empty(task: &Task) -> Self {
        let mut summary = Self::default();
        if task.is_classification() {
            summary.counts = vec![0; task.channels() + 1];
            summary.is_of_samples = task.is_label_of_sample();
        } else if !task.geometry().is_text() {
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
        if summary.is_of_samples {
            summary.size = [1, 1].into();
        }
        if task.objects().is_some() {
            // Each object counts as one pixel.
            let objects = values.to_objects()?;
            summary.size = [1, objects.len().max(1)].into();
            objects
                .iter()
                .for_each(|object| summary.counts[object.class()] += 1);
        } else if summary.is_of_samples && !values.are_labels() {
            for (count, flag) in summary.counts.iter_mut().zip(values.to_f32()?) {
                *count = flag as u64;
            }
        } else if task.is_classification() {
            count_labels(values, &mut summary.counts)?;
        } else if !task.geometry().is_text() {
            summary.moments = moments_of_channels(&task.space().of_values(values)?);
        }
        Ok(summary)
    }

    /// Rounding depends on the order of merging, so callers merge in the order of the ids.
    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.moments.iter_mut().zip(&other.moments) {
            ours.merge(theirs);
        }
        if self.image_pixels.is_empty() {
            self.image_pixels = self.image_pixels().collect();
        }
        for (ours, theirs) in self.image_pixels.iter_mut().zip(other.image_pixels()) {
            *ours = ours.saturating_add(theirs);
        }
        for (ours, &theirs) in self.counts.iter_mut().zip(&other.counts) {
            *ours = ours.saturating_add(theirs);
        }
    }

    fn image_pixels(&self) -> impl Iterator<Item = u64> {
        let pixels = self.size.pixels() as u64;
        (0..self.counts.len().saturating_sub(1)).map(move |class| {
            let is_counted = self.is_of_samples || self.counts[class] > 0;
            let of_one_file = if is_counted { pixels } else { 0 };
            self.image_pixels.get(class).copied().unwrap_or(of_one_file)
        })
    }

    /// What the counts of the classes are shares of.
    pub fn counted(&self) -> u64 {
        match self.image_pixels().next() {
            Some(samples) if self.is_of_samples => samples,
            _ => self.counts.iter().sum(),
        }
    }

    pub fn to_statistics(&self) -> TaskStatistics {
        match self.counts.split_last() {
            Some((&ignored, classes)) => {
                TaskStatistics::of_classes(classes.to_vec(), self.image_pixels().collect(), ignored)
            }
            None => TaskStatistics::of_channels(&self.moments),
        }
    }

    /// The share of one file's values that are finite, or of its labels that are not ignored.
    pub fn valid_share(&self) -> f64 {
        if self.is_of_samples {
            return f64::from(self.counts.last() == Some(&0));
        }
        if let Some((&ignored, classes)) = self.counts.split_last() {
            let valid: u64 = classes.iter().sum();
            return valid as f64 / (valid + ignored).max(1) as f64;
        }
        let valid: u64 = self.moments.iter().map(|channel| channel.count).sum();
        // What is not an image has no size to compare with, so any finite value makes it valid.
        let all = (self.size.pixels() * self.moments.len()).max(1);
        (valid as f64 / all as f64).min(1.0)
    }

    /// The height and width, then the moments or the counts and pixels, with floats as their bits.
    pub fn to_words(&self) -> Vec<u64> {
        let size = [self.size.height as u64, self.size.width as u64];
        if self.is_of_samples && self.image_pixels.is_empty() {
            // A million samples of a thousand classes would otherwise take 8 GB.
            let as_bits = |counts: &[u64]| counts.iter().rfold(0, |bits, count| bits << 1 | count);
            return size
                .into_iter()
                .chain(self.counts.chunks(64).map(as_bits))
                .collect();
        }
        let moments: &[u64] = bytemuck::cast_slice(&self.moments);
        [&size, moments, &self.counts, &self.image_pixels].concat()
    }

    /// The summary of the same task that `words` hold, if they are a whole one.
    pub fn with_words(&self, words: &[u64]) -> Option<Self> {
        let moment_words = size_of_val(&*self.moments) / size_of::<u64>();
        let (size, rest) = words.split_first_chunk::<2>()?;
        if self.is_of_samples && rest.len() == self.counts.len().div_ceil(64) {
            let bit = |class: usize| rest[class / 64] >> (class % 64) & 1;
            return Some(Self {
                size: size.map(|side| side as usize).into(),
                counts: (0..self.counts.len()).map(bit).collect(),
                is_of_samples: true,
                ..Self::default()
            });
        }
        let (moments, rest) = rest.split_at_checked(moment_words)?;
        let (counts, image_pixels) = rest.split_at_checked(self.counts.len())?;
        let is_whole = match image_pixels.len() {
            // The totals in earlier packs have neither a size nor these, and are measured anew.
            0 => *size != [0, 0] || counts.iter().all(|&count| count == 0),
            classes => classes + 1 == counts.len(),
        };
        is_whole.then(|| Self {
            size: size.map(|side| side as usize).into(),
            moments: bytemuck::cast_slice(moments).to_vec(),
            counts: counts.to_vec(),
            image_pixels: image_pixels.to_vec(),
            is_of_samples: self.is_of_samples,
        })
    }
}
