//! Finding a dataset's most typical and most unusual samples, in one pass and bounded memory.
//!
//! Each file is described by a few numbers, its features. Its oddness is the root mean square of
//! how many standard deviations its features lie from those of the task's other files. A sample is
//! as odd as its oddest file.

use super::distribution::SHOWN_CHANNELS;
use crate::dataset::statistics::Summary;
use crate::dataset::{PerTask, SampleId, TaskId};

/// Only the shares of the first classes are features.
const MOST_CLASSES: usize = 64;
/// The memory for the features of candidates. A usual dataset fits with some 20,000 samples.
const MOST_BYTES: usize = 16 << 20;
/// This many candidates are kept, however many tasks each has.
const FEWEST_CANDIDATES: usize = 32;
/// A feature is constant if its variance is below this share of its squared mean.
const ROUNDING_NOISE: f64 = 1e-12;

/// A file's valid share, then its classes' shares or its channels' means and standard deviations.
pub(super) fn features(summary: &Summary) -> Vec<f32> {
    let mut features = vec![summary.valid_share() as f32];
    if let Some((_ignored, classes)) = summary.counts.split_last() {
        let pixels = summary.counts.iter().sum::<u64>() as f64;
        for &count in classes.iter().take(MOST_CLASSES) {
            features.push((count as f64 / pixels) as f32);
        }
    }
    for channel in summary.moments.iter().take(SHOWN_CHANNELS) {
        let deviation = channel.std();
        features.extend([channel.mean as f32, deviation as f32]);
    }
    features
}

/// The running mean and variance of one feature's finite values, by Welford's method.
#[derive(Clone, Default)]
struct FeatureSpread {
    count: f64,
    mean: f64,
    squared_distances: f64,
}

impl FeatureSpread {
    fn add(&mut self, value: f64) {
        if value.is_finite() {
            let distance = value - self.mean;
            self.count += 1.0;
            self.mean += distance / self.count;
            self.squared_distances += distance * (value - self.mean);
        }
    }

    /// The variance, unless the feature is constant.
    fn variance(&self) -> Option<f64> {
        let variance = self.squared_distances / self.count;
        (variance > ROUNDING_NOISE * self.mean * self.mean).then_some(variance)
    }
}

/// The features of one task in one sample.
struct FileFeatures {
    task: TaskId,
    features: Vec<f32>,
}

impl FileFeatures {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.features.capacity() * size_of::<f32>()
    }

    fn oddness(&self, spreads: &[FeatureSpread]) -> f64 {
        let mut squares = 0.0;
        let mut varying = 0usize;
        for (&feature, spread) in self.features.iter().zip(spreads) {
            let Some(variance) = spread.variance() else {
                continue;
            };
            varying += 1;
            if feature.is_finite() {
                squares += (f64::from(feature) - spread.mean).powi(2) / variance;
            }
        }
        (squares / varying.max(1) as f64).sqrt()
    }
}

/// A sample that may turn out to be among the most typical or the most unusual.
pub(super) struct Candidate {
    pub sample: SampleId,
    /// How odd its oddest file is, in standard deviations.
    pub oddness: f64,
    /// The task of that file.
    pub oddest_task: TaskId,
    files: Vec<FileFeatures>,
}

impl Candidate {
    /// Whether the sample has a readable file of this task.
    pub fn has(&self, task: TaskId) -> bool {
        self.files.iter().any(|file| file.task == task)
    }
}

/// Samples ranked by oddness.
///
/// The ranking is exact while all samples fit in memory. After that, the half that is neither
/// typical nor unusual among the samples so far is dropped whenever the memory is full.
pub(super) struct Ranking {
    /// For each task, the spread of each feature over all files, those dropped included.
    spreads: PerTask<Vec<FeatureSpread>>,
    candidates: Vec<Candidate>,
    bytes: usize,
    most_bytes: usize,
}

impl Ranking {
    pub fn new<T>(tasks: &PerTask<T>) -> Self {
        Self {
            spreads: tasks.map(|_| Vec::new()),
            candidates: Vec::new(),
            bytes: 0,
            most_bytes: MOST_BYTES,
        }
    }

    /// Adds the features of one file. All files of a sample must be added one after another.
    pub fn add(&mut self, sample: SampleId, task: TaskId, features: Vec<f32>) {
        let spreads = &mut self.spreads[task];
        spreads.resize(features.len(), FeatureSpread::default());
        for (spread, &feature) in spreads.iter_mut().zip(&features) {
            spread.add(feature.into());
        }

        let file = FileFeatures { task, features };
        let file_bytes = file.bytes();
        match self.candidates.last_mut() {
            Some(last) if last.sample == sample => last.files.push(file),
            _ => {
                if self.bytes > self.most_bytes && self.candidates.len() > FEWEST_CANDIDATES {
                    self.drop_middle_half();
                }
                self.candidates.push(Candidate {
                    sample,
                    oddness: 0.0,
                    oddest_task: task,
                    files: vec![file],
                });
            }
        }
        self.bytes += file_bytes;
    }

    /// The candidates, from the most typical to the most unusual.
    pub fn finish(mut self) -> Vec<Candidate> {
        self.sort();
        self.candidates
    }

    fn drop_middle_half(&mut self) {
        self.sort();
        let count = self.candidates.len();
        for dropped in self.candidates.drain(count / 4..count - count / 4) {
            self.bytes -= dropped.files.iter().map(FileFeatures::bytes).sum::<usize>();
        }
    }

    fn sort(&mut self) {
        for candidate in &mut self.candidates {
            candidate.oddness = f64::NEG_INFINITY;
            for file in &candidate.files {
                let oddness = file.oddness(&self.spreads[file.task]);
                if oddness > candidate.oddness {
                    candidate.oddness = oddness;
                    candidate.oddest_task = file.task;
                }
            }
        }
        self.candidates.sort_by(|a, b| {
            a.oddness
                .total_cmp(&b.oddness)
                .then(a.sample.cmp(&b.sample))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_early_outlier_survives_when_most_samples_are_dropped() {
        let tasks: PerTask<&str> = ["cyclic", "with an outlier"].into_iter().collect();
        let ids: Vec<TaskId> = tasks.ids().collect();
        let mut ranking = Ranking::new(&tasks);
        ranking.most_bytes = 4096;
        for index in 0..10_000 {
            let sample = SampleId::new(index);
            ranking.add(sample, ids[0], vec![1.0, (index % 3) as f32]);
            ranking.add(sample, ids[1], vec![1.0, f32::from(index == 7)]);
        }
        let ranked = ranking.finish();
        assert!(ranked.len() < 100, "{} samples were kept", ranked.len());
        assert_eq!(ranked[0].sample.index() % 3, 1);

        // One value that differs from n - 1 equal ones lies sqrt(n - 1) deviations from the mean.
        let oddest = ranked.last().unwrap();
        assert_eq!((oddest.sample.index(), oddest.oddest_task), (7, ids[1]));
        assert!((oddest.oddness - 9999f64.sqrt()).abs() < 1e-6);
    }
}
