//! Choosing how batches are made.

use std::sync::Arc;

use candle_core::Device;

use super::epoch::{Loader, LoaderSettings};
use super::join::{check_colors_alike, joined, with_pooled_statistics};
use super::order::{ImageBudget, Mixture, OrderSettings, Sampling};
use super::schedule::Sharing;
use super::state::LoaderState;
use crate::batch::{Collator, OutputKind};
use crate::dataset::{Dataset, SampleId, SampleReader};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::reader::{BadFiles, MultiTaskReader, View};
use crate::runtime::digest::{self, Digest};
use crate::runtime::memory::PinnedPool;
use crate::runtime::rank::Rank;

/// Settings for a [`Loader`], from [`MultiTaskReader::loader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder {
    readers: Vec<MultiTaskReader>,
    batch_size: Option<usize>,
    images_per_batch: Option<usize>,
    samples_per_batch: Option<Vec<usize>>,
    pool_statistics: bool,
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
    has_given_device: bool,
    finish_on_device: Option<bool>,
    time_stages: bool,
}

impl MultiTaskReader {
    /// Starts a loader over this reader as it is now: single samples in order, with its threads and
    /// device.
    pub fn loader(&self) -> LoaderBuilder {
        LoaderBuilder {
            readers: vec![self.clone()],
            batch_size: None,
            images_per_batch: None,
            samples_per_batch: None,
            pool_statistics: true,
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
            has_given_device: self.view().has_given_device(),
            finish_on_device: None,
            time_stages: false,
        }
    }
}

impl LoaderBuilder {
    /// The samples in each batch of each rank.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self {
            batch_size: Some(batch_size),
            ..self
        }
    }

    /// In place of [`batch_size`](Self::batch_size): a batch with T frames has ⌊`images` / T⌋
    /// samples, and at least one.
    ///
    /// With [drawn frames](crate::Frames::drawn), each epoch then has its own number of batches.
    pub fn images_per_batch(self, images: usize) -> Self {
        Self {
            images_per_batch: Some(images),
            ..self
        }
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
    #[doc(alias = "WeightedRandomSampler")]
    pub fn weighted(self, weights: impl Into<Vec<f64>>, draws: usize) -> Self {
        Self {
            weights: Some((weights.into(), draws)),
            ..self
        }
    }

    /// Appends another dataset, with its own transforms.
    /// [Statistics are pooled](Self::pool_statistics).
    ///
    /// Batches have the tasks of all. A task that a sample lacks is masked, and is 0 unless its
    /// dataset fills with NaN.
    ///
    /// A task that several datasets have must agree in its channels or classes, dtype, layout,
    /// `space` and number of frames, and be a list in all of them or in none. Colours must have the
    /// same black and white too, unless each dataset is normalized on its own.
    #[doc(alias = "ConcatDataset")]
    pub fn join(mut self, other: &MultiTaskReader) -> Self {
        self.readers.push(other.clone());
        self
    }

    /// Fills every batch of every rank with this many samples of each joined dataset, in that
    /// order. Their sum is the batch size.
    ///
    /// An epoch lasts until every sample has come. A dataset that runs out before then starts
    /// over, in a new order if the loader shuffles, and each repeat is augmented anew. With
    /// [`drop_last`](Self::drop_last), it ends with the last batch that some dataset can fill
    /// without a repeat. In a new epoch, all datasets start over.
    ///
    /// Ranks take whole batches in turn. If none is left for a rank in the last step, the datasets
    /// go on to fill one for it. A saved state resumes only with the same counts.
    ///
    /// It is refused with `weighted`, `group_by_size`, `evaluation_rank`, and a `batch_size` other
    /// than the sum of the counts.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let scene = MultiTaskReader::open("data/scene")?;
    /// let depth_and_more = scene.split("train")?;
    /// let only_depth = depth_and_more.with_tasks(["rgb", "depth"])?;
    /// let joined = depth_and_more.loader().join(&only_depth);
    /// let loader = joined.samples_per_batch([3, 1]).shuffle(42).build()?;
    /// assert_eq!(loader.epoch(0).next().unwrap()?.datasets(), [0, 0, 0, 1]);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn samples_per_batch(self, counts: impl Into<Vec<usize>>) -> Self {
        Self {
            samples_per_batch: Some(counts.into()),
            ..self
        }
    }

    /// Whether each task is normalized by the statistics of all joined datasets that deliver it,
    /// so that a number means the same in every sample. Default: true.
    ///
    /// Every pixel weighs the same, however often it is drawn. Readers with equal statistics, such
    /// as two splits of one dataset, count once. The readers themselves do not change:
    /// [`Loader::task`] and [`Loader::statistics`] have the pooled figures.
    ///
    /// The result is what one dataset with all their training samples would have, and no file is
    /// read for it. A task with `normalize_as` gets the pooled statistics of the task that it
    /// names. Given statistics must have the count, min, max, mean and std, or be the same for all
    /// datasets, and a task must have the same `normalization` and `normalize` steps in all.
    pub fn pool_statistics(self, pool_statistics: bool) -> Self {
        Self {
            pool_statistics,
            ..self
        }
    }

    /// Whether each batch holds samples of one stored size. Their sizes are found once and cached
    /// with the statistics. The lengths of lists play no part, since a batch pads those.
    pub fn group_by_size(self, group_by_size: bool) -> Self {
        Self {
            group_by_size,
            ..self
        }
    }

    /// Whether the samples that do not fill a batch on every rank are left out. It is refused if
    /// that leaves no batch.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Takes this rank's share for training: every rank gets the same number of batches.
    ///
    /// If the last step leaves a rank nothing, it repeats a sample from the start of the epoch,
    /// which [`Batch::repeats`](crate::Batch::repeats) marks.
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
    #[doc(alias = "num_workers")]
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: if threads == 0 { self.threads } else { threads },
            ..self
        }
    }

    /// The most batches that are ready or being made. Default: enough to give every thread a
    /// sample, and one more.
    #[doc(alias = "prefetch_factor")]
    pub fn prefetch(self, batches: usize) -> Self {
        Self {
            prefetch: Some(batches),
            ..self
        }
    }

    /// Where batches are delivered. Workers upload them, and each is complete when it is handed
    /// over. Colours with the dtype u8 are normalized on any device that is given.
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: device.clone(),
            has_given_device: true,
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

    /// Whether each epoch measures where its workers' time goes, for
    /// [`Epoch::times`](crate::Epoch::times). By default they never look at the clock.
    pub fn time_stages(self, time_stages: bool) -> Self {
        Self {
            time_stages,
            ..self
        }
    }

    /// Checks the settings and finds the statistics.
    pub fn build(self) -> Result<Loader> {
        self.build_for(OutputKind::Tensors)
    }

    pub(crate) fn build_for(self, kind: OutputKind) -> Result<Loader> {
        if [self.batch_size, self.images_per_batch, self.prefetch].contains(&Some(0)) {
            let cause = "neither the batch size nor the prefetch depth can be 0";
            return Err(Error::config(cause).with_help("give at least 1"));
        }
        let order = self.order_settings()?;
        let collator = self.collator(kind)?;
        collator.check()?;
        let mut datasets = Digest::default();
        for view in self.views() {
            datasets = identify(datasets, view)?;
        }
        let default_prefetch = self.threads.div_ceil(order.batch_size) + 1;
        let settings = LoaderSettings {
            collator: Arc::new(collator),
            samples: self.views().map(|view| view.samples().clone()).collect(),
            first_state: LoaderState::first(datasets.finish(), order.hash(), self.seed),
            order,
            threads: self.threads,
            prefetch: self.prefetch.unwrap_or(default_prefetch),
            times_stages: self.time_stages,
            spare_pools: Arc::default(),
        };
        Loader::new(Arc::new(settings), self.sharing)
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
        let sampling = self.sampling(samples)?;
        let images = self
            .images_per_batch
            .map(|it| self.budget(it))
            .transpose()?;
        let batch_size = match (&sampling, images) {
            (Sampling::Mixed(mixture), _) => mixture.batch_size(),
            (_, Some(budget)) => budget.samples(budget.drawn[1]),
            _ => self.batch_size.unwrap_or(1),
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
            batch_size,
            images: images.filter(|it| it.drawn[0] < it.drawn[1]),
            drop_last: self.drop_last,
        })
    }

    fn budget(&self, images: usize) -> Result<ImageBudget> {
        let mut budget = ImageBudget {
            images,
            listed: 1,
            drawn: [1, 1],
        };
        for frames in self.views().flat_map(View::delivered_frames) {
            match frames.draw() {
                Some(draw) => budget.drawn = draw.count,
                None => budget.listed = budget.listed.max(frames.offsets().len()),
            }
        }
        let others = [
            ("batch_size", self.batch_size.is_some()),
            ("samples_per_batch", self.samples_per_batch.is_some()),
            (
                "group_by_size",
                self.group_by_size && budget.drawn[0] < budget.drawn[1],
            ),
        ];
        match others.into_iter().find(|&(_, is_given)| is_given) {
            Some((option, _)) => {
                let cause = format!("`images_per_batch` cannot be combined with `{option}`");
                Err(Error::config(cause).with_help("keep one of the two; a join can be `weighted`"))
            }
            None => Ok(budget),
        }
    }

    fn sampling(&self, samples: usize) -> Result<Sampling> {
        if let Some(counts) = &self.samples_per_batch {
            return self.mixture(counts).map(Sampling::Mixed);
        }
        match &self.weights {
            Some((weights, draws)) => Sampling::weighted(weights, *draws, samples),
            None if self.shuffle => Ok(Sampling::Shuffled),
            None => Ok(Sampling::InOrder),
        }
    }

    fn mixture(&self, counts: &[usize]) -> Result<Mixture> {
        self.check_options_for_mixture()?;
        let lengths: Vec<usize> = self.readers.iter().map(MultiTaskReader::len).collect();
        let mixture = Mixture::new(counts, &lengths, self.shuffle)?;
        let sum = mixture.batch_size();
        if let Some(batch_size) = self.batch_size
            && batch_size != sum
        {
            let cause = format!(
                "the batch size is {batch_size}, but the counts of `samples_per_batch` add up to \
                 {sum}"
            );
            return Err(Error::config(cause).with_help("leave out `batch_size`"));
        }
        Ok(mixture)
    }

    /// Refuses the options that contradict a fixed number of samples from each dataset.
    fn check_options_for_mixture(&self) -> Result<()> {
        let refuse = |option: &str, help: &str| {
            let cause = format!("`samples_per_batch` cannot be combined with {option}");
            Err(Error::config(cause).with_help(help))
        };
        if self.weights.is_some() {
            let option = "`weighted`, which also decides how often each dataset comes";
            return refuse(option, "keep one of the two");
        }
        if self.group_by_size {
            let option = "`group_by_size`, which also decides what shares a batch";
            return refuse(option, "resize or crop all datasets to one size instead");
        }
        if self.sharing.each_sample_once {
            let option = "`evaluation_rank`, under which no sample may repeat";
            return refuse(option, "train with `rank`, and evaluate with `batch_size`");
        }
        Ok(())
    }

    /// The stored size of each sample of each joined dataset.
    fn sizes(&self) -> Result<Vec<Size>> {
        let mut sizes = Vec::new();
        for view in self.views() {
            sizes.extend(view.sizes(self.bad_files())?);
        }
        Ok(sizes)
    }

    fn collator(&self, kind: OutputKind) -> Result<Collator> {
        let mut recipes = Vec::new();
        for view in self.views() {
            recipes.push(view.recipe(self.bad_files())?.clone());
        }
        let is_join = recipes.len() > 1;
        recipes = joined(&recipes, self.skip_corrupt || is_join)?;
        if is_join {
            check_colors_alike(&recipes, self.pool_statistics)?;
        }
        if is_join && self.pool_statistics {
            recipes = with_pooled_statistics(&recipes)?;
        }
        let pins = self.device.is_cuda() || self.finish_on_device == Some(true);
        let collator = Collator {
            normalizes_bytes: self.has_given_device,
            pinned: pins.then(|| PinnedPool::new(&self.device)),
            recipes,
            kind,
            device: self.device.clone(),
            converts_on_device: self.finish_on_device.unwrap_or(!self.device.is_cpu()),
            seed: self.seed,
            skips_corrupt: self.skip_corrupt,
        };
        collator.check_bytes_share_a_scaling()?;
        Ok(collator)
    }
}

/// Adds what tells a dataset from others wherever it is kept. Many have ids that count from 0, so
/// the first and the last sample's arrays count too. Loader states hold the result.
fn identify(digest: Digest, view: &View) -> Result<Digest> {
    let dataset = view.dataset();
    let samples = view.samples();
    let mut digest = digest.number(dataset.hash_ids(samples));
    if let Some(clips) = view.clips().hash() {
        digest = digest.number(clips);
    }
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
