//! Choosing how batches are made.

use std::sync::Arc;

use candle_core::Device;

use super::epoch::{Loader, Plan};
use super::join::joined;
use super::order::{Ordering, Sampling};
use super::state::LoaderState;
use crate::batch::Collator;
use crate::dataset::Loading;
use crate::error::{Error, Result};
use crate::reader::MultiTaskReader;
use crate::runtime::digest::{self, Digest};
use crate::runtime::rank::Rank;

/// Settings for a [`Loader`], from [`MultiTaskReader::loader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder {
    readers: Vec<MultiTaskReader>,
    batch_size: usize,
    seed: u64,
    shuffle: bool,
    weights: Option<(Vec<f64>, usize)>,
    group_by_size: bool,
    drop_last: bool,
    rank: Rank,
    each_once: bool,
    skip_corrupt: bool,
    threads: usize,
    prefetch: Option<usize>,
    device: Device,
    finish_on_device: Option<bool>,
}

impl MultiTaskReader {
    /// Starts a loader over this reader as it is now: single samples in order, with its threads and device.
    pub fn loader(&self) -> LoaderBuilder {
        LoaderBuilder {
            readers: vec![self.clone()],
            batch_size: 1,
            seed: 0,
            shuffle: false,
            weights: None,
            group_by_size: false,
            drop_last: false,
            rank: Rank::default(),
            each_once: false,
            skip_corrupt: false,
            threads: self.settings.workers.threads,
            prefetch: None,
            device: self.device().clone(),
            finish_on_device: None,
        }
    }
}

impl LoaderBuilder {
    /// The samples in each batch of each rank.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Shuffles each epoch, and seeds both that and the transforms.
    pub fn shuffle(self, seed: u64) -> Self {
        Self {
            shuffle: true,
            seed,
            ..self
        }
    }

    /// Seeds the transforms and weighted draws, without shuffling. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Makes an epoch `draws` samples drawn with replacement, by a weight for each sample of each joined dataset.
    pub fn weighted(self, weights: impl Into<Vec<f64>>, draws: usize) -> Self {
        Self {
            weights: Some((weights.into(), draws)),
            ..self
        }
    }

    /// Appends another dataset, with its own transforms and normalization.
    ///
    /// Batches have the tasks of all. A task that a sample lacks is masked, and is 0 unless its dataset fills with NaN.
    pub fn join(mut self, other: &MultiTaskReader) -> Self {
        self.readers.push(other.clone());
        self
    }

    /// Whether each batch holds samples of one stored size. Their sizes are found once and cached with the statistics.
    pub fn group_by_size(self, group_by_size: bool) -> Self {
        Self {
            group_by_size,
            ..self
        }
    }

    /// Whether the samples that do not fill a batch on every rank are left out.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Takes this rank's share for training: every rank gets the same number of batches.
    ///
    /// If the last step leaves a rank nothing, it repeats a sample from the start of the epoch.
    pub fn rank(self, rank: Rank) -> Self {
        Self {
            rank,
            each_once: false,
            ..self
        }
    }

    /// Takes this rank's share for evaluation: every sample comes exactly once, and some ranks may have a batch less.
    pub fn evaluation_rank(self, rank: Rank) -> Self {
        Self {
            rank,
            each_once: true,
            ..self
        }
    }

    /// Whether a corrupt sample keeps its slot, as zeros and fully masked, and is reported by [`Batch::skipped`](crate::Batch::skipped).
    ///
    /// Every task then has a mask, and statistics leave bad files out. A failed disk or network is still an error.
    pub fn skip_corrupt(self, skip_corrupt: bool) -> Self {
        Self {
            skip_corrupt,
            ..self
        }
    }

    /// The number of worker threads. 0 keeps the reader's.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: if threads == 0 { self.threads } else { threads },
            ..self
        }
    }

    /// The most batches that are ready or being made. Default: enough to give every thread a sample, and one more.
    pub fn prefetch(self, batches: usize) -> Self {
        Self {
            prefetch: Some(batches),
            ..self
        }
    }

    /// Where batches are delivered. Workers upload them, and each is complete when it is handed over.
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: device.clone(),
            ..self
        }
    }

    /// Whether tasks that are not resampled cross to the device in their stored dtype and are normalized there.
    ///
    /// The values are the same either way. Default: on every device but the CPU.
    pub fn finish_on_device(self, finish_on_device: bool) -> Self {
        Self {
            finish_on_device: Some(finish_on_device),
            ..self
        }
    }

    /// Checks the settings and finds the statistics.
    pub fn build(self) -> Result<Loader> {
        if self.batch_size == 0 || self.prefetch == Some(0) {
            return Err(
                Error::config("neither the batch size nor the prefetch depth can be 0")
                    .with_help("give at least 1"),
            );
        }
        let items = self.readers.iter().map(MultiTaskReader::len).sum();
        let sampling = match &self.weights {
            Some((weights, draws)) => weighted(weights, *draws, items)?,
            None if self.shuffle => Sampling::Shuffled,
            None => Sampling::InOrder,
        };
        let sizes_of =
            |reader: &MultiTaskReader| reader.measure(self.skip_corrupt).sizes(&reader.samples);
        let sizes = self
            .group_by_size
            .then(|| {
                self.readers
                    .iter()
                    .map(sizes_of)
                    .collect::<Result<Vec<_>>>()
            })
            .transpose()?
            .map(|sizes| sizes.concat());
        let Self {
            batch_size,
            seed,
            drop_last,
            rank,
            each_once,
            threads,
            ..
        } = self;
        let ordering = Ordering {
            items,
            sampling,
            seed,
            sizes,
            batch_size,
            drop_last,
            rank,
            each_once,
        };

        let recipes = self
            .readers
            .iter()
            .map(|reader| reader.recipe(self.skip_corrupt).cloned())
            .collect::<Result<Vec<_>>>()?;
        let recipes = joined(&recipes, self.skip_corrupt || recipes.len() > 1)?;
        let stage = self.finish_on_device.unwrap_or(!self.device.is_cpu());
        let dataset = self
            .readers
            .iter()
            .try_fold(Digest::default(), identify)?
            .finish();
        let start = LoaderState {
            version: 1,
            dataset: format!("{dataset:016x}"),
            order: format!("{:016x}", ordering.digest()),
            seed,
            epoch: 0,
            position: 0,
        };
        Ok(Loader(Arc::new(Plan {
            collator: Collator::new(recipes, self.device, stage, seed, self.skip_corrupt),
            samples: self
                .readers
                .iter()
                .map(|reader| reader.samples.clone())
                .collect(),
            prefetch: self.prefetch.unwrap_or(threads.div_ceil(batch_size) + 1),
            ordering,
            threads,
            start,
        })))
    }
}

fn weighted(weights: &[f64], draws: usize, items: usize) -> Result<Sampling> {
    let running = |sum: &mut f64, weight: &f64| {
        *sum += weight;
        Some(*sum)
    };
    let sums: Vec<f64> = weights.iter().scan(0.0, running).collect();
    if weights.len() != items
        || weights.iter().any(|&weight| weight < 0.0)
        || !sums.last().is_some_and(|total| total.is_normal())
    {
        return Err(Error::config(format!(
            "{} weights do not make a distribution over {items} samples",
            weights.len()
        ))
        .with_help("give each sample a finite weight of 0 or more, and some more than 0"));
    }
    if !(1..=u32::MAX as usize).contains(&draws) {
        return Err(Error::config(format!("an epoch cannot have {draws} draws"))
            .with_help("give the number of samples, or another up to 2^32 − 1"));
    }
    Ok(Sampling::Weighted { sums, draws })
}

/// Adds what tells a dataset from others wherever it is kept: its ids and, as many count from 0, two stored arrays.
fn identify(digest: Digest, reader: &MultiTaskReader) -> Result<Digest> {
    let dataset = reader.dataset();
    let mut digest = digest.number(dataset.digest_of(&reader.samples));
    for sample in [reader.samples[0], reader.samples[reader.len() - 1]] {
        let stored = |&task: &usize| {
            dataset.graph.inputs[task].is_empty() && dataset.index.file(task, sample).is_some()
        };
        let task = dataset
            .graph
            .references
            .iter()
            .chain(&dataset.graph.order)
            .copied()
            .find(stored);
        digest = match task.map(|task| Loading::new(dataset, sample).stored(task)) {
            Some(Ok(Some(array))) => digest.number(digest::of_bytes(array.bytes())),
            Some(Err(error)) if !error.is_bad_data() => return Err(error),
            _ => digest,
        };
    }
    Ok(digest)
}
