//! Choosing how batches are made.

use std::sync::Arc;

use candle_core::Device;

use super::epoch::{Loader, LoaderSettings};
use super::join::joined;
use super::order::{OrderSettings, Sampling};
use super::schedule::Sharing;
use super::state::LoaderState;
use crate::batch::Collator;
use crate::dataset::{Dataset, SampleId, SampleReader};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::reader::{BadFiles, MultiTaskReader, View};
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
    sharing: Sharing,
    skip_corrupt: bool,
    threads: usize,
    prefetch: Option<usize>,
    device: Device,
    finish_on_device: Option<bool>,
}

impl MultiTaskReader {
    /// Starts a loader over this reader as it is now: single samples in order, with its threads and
    /// device.
    pub fn loader(&self) -> LoaderBuilder {
        LoaderBuilder {
            readers: vec![self.clone()],
            batch_size: 1,
            seed: 0,
            shuffle: false,
            weights: None,
            group_by_size: false,
            drop_last: false,
            sharing: Sharing::default(),
            skip_corrupt: false,
            threads: self.view().workers().threads,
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

    /// Makes an epoch `draws` samples drawn with replacement, by a weight for each sample of each
    /// joined dataset.
    pub fn weighted(self, weights: impl Into<Vec<f64>>, draws: usize) -> Self {
        Self {
            weights: Some((weights.into(), draws)),
            ..self
        }
    }

    /// Appends another dataset, with its own transforms and normalization.
    ///
    /// Batches have the tasks of all. A task that a sample lacks is masked, and is 0 unless its
    /// dataset fills with NaN.
    pub fn join(mut self, other: &MultiTaskReader) -> Self {
        self.readers.push(other.clone());
        self
    }

    /// Whether each batch holds samples of one stored size. Their sizes are found once and cached
    /// with the statistics.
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
        let sharing = Sharing {
            rank,
            each_sample_once: false,
        };
        Self { sharing, ..self }
    }

    /// Takes this rank's share for evaluation: every sample comes exactly once, and some ranks may
    /// have a batch less.
    pub fn evaluation_rank(self, rank: Rank) -> Self {
        let sharing = Sharing {
            rank,
            each_sample_once: true,
        };
        Self { sharing, ..self }
    }

    /// Whether a corrupt sample keeps its slot, as zeros and fully masked, and is reported by
    /// [`Batch::skipped`](crate::Batch::skipped).
    ///
    /// Every task then has a mask, and statistics leave bad files out. A failed disk or network is
    /// still an error, and so is a sample whose size does not fit the transforms.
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

    /// The most batches that are ready or being made. Default: enough to give every thread a
    /// sample, and one more.
    pub fn prefetch(self, batches: usize) -> Self {
        Self {
            prefetch: Some(batches),
            ..self
        }
    }

    /// Where batches are delivered. Workers upload them, and each is complete when it is handed
    /// over.
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: device.clone(),
            ..self
        }
    }

    /// Whether tasks that are not resampled cross to the device in their stored dtype and are
    /// normalized there.
    ///
    /// The values are the same either way. Default: on CUDA. It has no effect on Metal, nor on
    /// bf16 for a GPU below compute capability 8.0: those batches are finished on the host.
    pub fn finish_on_device(self, finish_on_device: bool) -> Self {
        Self {
            finish_on_device: Some(finish_on_device),
            ..self
        }
    }

    /// Checks the settings and finds the statistics.
    pub fn build(self) -> Result<Loader> {
        if self.batch_size == 0 || self.prefetch == Some(0) {
            let cause = "neither the batch size nor the prefetch depth can be 0";
            return Err(Error::config(cause).with_help("give at least 1"));
        }
        let order = self.order_settings()?;
        let collator = self.collator()?;
        let mut datasets = Digest::default();
        for view in self.views() {
            datasets = identify(datasets, view)?;
        }
        let default_prefetch = self.threads.div_ceil(self.batch_size) + 1;
        Ok(Loader::new(LoaderSettings {
            collator: Arc::new(collator),
            samples: self.views().map(|view| view.samples().clone()).collect(),
            first_state: LoaderState::first(datasets.finish(), order.hash(), self.seed),
            order,
            sharing: self.sharing,
            threads: self.threads,
            prefetch: self.prefetch.unwrap_or(default_prefetch),
        }))
    }

    fn views(&self) -> impl Iterator<Item = &View> {
        self.readers.iter().map(MultiTaskReader::view)
    }

    fn bad_files(&self) -> BadFiles {
        if self.skip_corrupt {
            BadFiles::Skip
        } else {
            BadFiles::Refuse
        }
    }

    fn order_settings(&self) -> Result<OrderSettings> {
        let samples = self.readers.iter().map(MultiTaskReader::len).sum();
        let sampling = match &self.weights {
            Some((weights, draws)) => Sampling::weighted(weights, *draws, samples)?,
            None if self.shuffle => Sampling::Shuffled,
            None => Sampling::InOrder,
        };
        let sizes = if self.group_by_size {
            Some(self.sizes()?)
        } else {
            None
        };
        Ok(OrderSettings {
            samples,
            sampling,
            seed: self.seed,
            sizes,
            batch_size: self.batch_size,
            drop_last: self.drop_last,
        })
    }

    /// The stored size of each sample of each joined dataset.
    fn sizes(&self) -> Result<Vec<Size>> {
        let mut sizes = Vec::new();
        for view in self.views() {
            sizes.extend(view.summarizer(self.bad_files()).sizes(view.samples())?);
        }
        Ok(sizes)
    }

    fn collator(&self) -> Result<Collator> {
        let mut recipes = Vec::new();
        for view in self.views() {
            recipes.push(view.recipe(self.bad_files())?.clone());
        }
        let may_be_filled = self.skip_corrupt || recipes.len() > 1;
        Ok(Collator {
            recipes: joined(&recipes, may_be_filled)?,
            device: self.device.clone(),
            converts_on_device: self.finish_on_device.unwrap_or(!self.device.is_cpu()),
            seed: self.seed,
            skips_corrupt: self.skip_corrupt,
        })
    }
}

/// Adds what tells a dataset from others wherever it is kept. Many have ids that count from 0, so
/// the first and the last sample's arrays count too. Loader states hold the result.
fn identify(digest: Digest, view: &View) -> Result<Digest> {
    let dataset = view.dataset();
    let samples = view.samples();
    let mut digest = digest.number(dataset.hash_ids(samples));
    for sample in [samples[0], samples[samples.len() - 1]] {
        if let Some(hash) = hash_one_array(dataset, sample)? {
            digest = digest.number(hash);
        }
    }
    Ok(digest)
}

/// A hash of a sample's best stored image, or of another array, unless that is corrupt.
fn hash_one_array(dataset: &Dataset, sample: SampleId) -> Result<Option<u64>> {
    let graph = &dataset.graph;
    let mut candidates = graph.images.iter().chain(&graph.order).copied();
    let is_stored = |task| !graph.is_derived(task) && dataset.file(task, sample).is_some();
    let Some(task) = candidates.find(|&task| is_stored(task)) else {
        return Ok(None);
    };
    match SampleReader::new(dataset, sample).stored(task) {
        Ok(array) => Ok(array.map(|array| digest::of_bytes(array.bytes()))),
        Err(error) if error.is_bad_data() => Ok(None),
        Err(error) => Err(error),
    }
}
