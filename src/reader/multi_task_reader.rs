//! The public [`MultiTaskReader`], which hands its calls to a view, and the keys of its samples.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use candle_core::Device;

use super::{BadFiles, ReaderBuilder, View};
use crate::batch::{Batch, FinishedBatch, OutputKind, Recipe, Sample};
use crate::dataset::statistics::{self, Statistics};
use crate::dataset::{Missing, SampleId, SampleReader};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::rank::Rank;
use crate::task::{Normalization, Representation, Task};
use crate::transform::{Pipeline, Step};
use crate::wording;

/// A dataset of several tasks per sample, as normalized and transformed tensors.
///
/// It is `Send + Sync` and cheap to clone. Opening it reads no sample: statistics are computed, or
/// taken from the cache, when they are first needed. A loader that is running keeps what it was
/// built with when its reader is changed, and a change that fails changes nothing.
///
/// ```
/// use candle_multitask::MultiTaskReader;
///
/// let reader = MultiTaskReader::open("data/scene")?;
/// let sample = reader.get("val/0")?;
/// assert_eq!(sample["depth"].dims()[..2], *sample["depth.valid"].dims());
///
/// let train = reader.split("train")?.with_tasks(["rgb", "semantic"])?;
/// let batch = train.batch(0..4, 42)?;
/// assert_eq!(batch["rgb"].dims()[..2], [4, 3]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
pub struct MultiTaskReader {
    view: View,
}

impl MultiTaskReader {
    /// Opens the folder, pack or `s3://` URL that `multitask.json` in its root describes.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::builder(root).manifest().build()
    }

    /// Describes the dataset at `root` in code, or adds to its manifest.
    pub fn builder(root: impl AsRef<Path>) -> ReaderBuilder {
        ReaderBuilder::new(root.as_ref().to_owned())
    }

    /// Opens another root that has only the tasks which a model takes, such as a folder of photos.
    ///
    /// It gets this reader's steps, frames and normalization, and nothing is measured on it. Its
    /// [`task`](Self::task) also gives the tasks that the model predicts.
    /// [`ReaderBuilder::inputs`] says where the files are looked for.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let validation = MultiTaskReader::open("data/scene")?.split("val")?;
    /// let photos = validation.open_inputs("data/scene/rgb/val", ["rgb"])?;
    /// assert!(photos.batch(0..1, 0)?.get("depth").is_none());
    /// assert_eq!(photos.task("depth")?.statistics(), validation.task("depth")?.statistics());
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn open_inputs(
        &self,
        root: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        self.inputs_builder(root, inputs)?.build()
    }

    /// The builder behind [`open_inputs`](Self::open_inputs), to give it other
    /// [`files`](ReaderBuilder::files), steps or threads.
    pub fn inputs_builder(
        &self,
        root: impl AsRef<Path>,
        inputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<ReaderBuilder> {
        let inputs = inputs.into_iter().map(Into::into).collect();
        ReaderBuilder::like(&self.view, root.as_ref().to_owned(), inputs)
    }

    pub(super) fn new(view: View) -> Self {
        Self { view }
    }

    pub(crate) fn view(&self) -> &View {
        &self.view
    }

    /// The same dataset with only the samples of a split, and its transforms.
    ///
    /// A [subset](Self::subset) or another part keeps to its own samples, unless it was taken from
    /// another split.
    pub fn split(&self, name: &str) -> Result<Self> {
        let split = self.view.with_split(Some(name))?;
        split.within_part_of(&self.view).map(Self::new)
    }

    /// The same samples with only some tasks, in this order.
    ///
    /// Other files are read only where these depend on them. A task that is
    /// [not delivered](Task::with_deliver) is refused.
    pub fn with_tasks(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let view = self.view.with_tasks(names)?;
        for name in view.task_names() {
            view.check_delivered(name)?;
        }
        Ok(Self::new(view))
    }

    /// The number of samples. With [`Frames`](crate::Frames), those are the clips.
    pub fn len(&self) -> usize {
        self.view.samples().len()
    }

    /// Whether there are no samples, which an open reader never has.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The samples' ids, in natural order: `2` before `10`.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.view.ids()
    }

    /// Each split's name and number of samples.
    pub fn splits(&self) -> impl Iterator<Item = (&str, usize)> {
        let splits = self.view.splits();
        splits.map(|(name, samples)| (name, samples.len()))
    }

    /// The ids that lack a task which a sample asks for.
    ///
    /// A task that is not delivered is asked for only where a delivered one is derived from it.
    /// Under [`Missing::Drop`], those that were dropped from the whole dataset for it.
    pub fn missing_ids(&self, task: &str) -> Result<Vec<&str>> {
        let dataset = self.view.dataset();
        let task = dataset.graph.find(task)?;
        let clips = self.view.clips();
        let frames = match self.view.missing() {
            Missing::Drop => {
                let all = clips.over_all_ids();
                all.frames_that_lack(task, all.frames())
            }
            _ => clips.frames_that_lack(task, clips.frames()),
        };
        Ok(frames.into_iter().map(|frame| dataset.id(frame)).collect())
    }

    /// The lowest and the highest number that the offsets of frames are multiplied by.
    pub fn frame_stride(&self) -> [u32; 2] {
        self.view.clips().shape().strides().into_inner().into()
    }

    /// Whether the root is a pack that was written with
    /// [`Packer::compress`](crate::Packer::compress).
    pub fn is_compressed(&self) -> bool {
        let pack = self.view.dataset().pack.as_ref();
        pack.is_some_and(|pack| pack.is_compressed())
    }

    /// The height and width of the images, if the root is a pack that was written with
    /// [`Packer::resize`](crate::Packer::resize) or from such a pack. Its values are then not those
    /// of the original files.
    pub fn resized_to(&self) -> Option<[usize; 2]> {
        let pack = self.view.dataset().pack.as_ref()?;
        pack.resized_to().map(Into::into)
    }

    /// Where tensors are delivered.
    pub fn device(&self) -> &Device {
        self.view.device()
    }

    /// Whether the root is a pack, as [`Packer`](crate::Packer) writes it.
    pub fn is_pack(&self) -> bool {
        self.view.dataset().pack.is_some()
    }

    /// What each task's data means. Unlike [`tasks`](Self::tasks), this never computes statistics.
    ///
    /// It includes the tasks that are [not delivered](Task::with_deliver).
    pub fn representations(&self) -> impl Iterator<Item = &dyn Representation> {
        let tasks = self.view.tasks().iter();
        tasks.map(|&task| self.view.dataset().task(task).representation())
    }

    /// Each task as it was described, with the frames that it has in this reader. These include
    /// the tasks that are not delivered, and have no statistics.
    pub fn described_tasks(&self) -> impl Iterator<Item = Task> {
        let tasks = self.view.tasks().iter();
        tasks.map(|&task| self.view.described(task))
    }

    /// A task as this reader delivers it, with its statistics, layout and frames.
    ///
    /// A reader of [inputs](Self::open_inputs) gives the other tasks too, as in training.
    /// A task that is [not delivered](Task::with_deliver) is refused.
    pub fn task(&self, name: &str) -> Result<&Task> {
        let graph = &self.view.dataset().graph;
        if let Some(absent) = self.view.absent_tasks().find(|&id| graph.name(id) == name) {
            return self.view.absent_task(absent);
        }
        let names = self.view.task_names();
        let unknown = || wording::unknown(ErrorKind::Missing, "task", name, names.clone());
        if !names.clone().any(|known| known == name) {
            return Err(unknown());
        }
        self.view.check_delivered(name)?;
        let mut tasks = self.tasks()?;
        tasks.find(|task| task.name() == name).ok_or_else(unknown)
    }

    /// All tasks that this reader delivers, as it delivers them.
    pub fn tasks(&self) -> Result<impl ExactSizeIterator<Item = &Task> + Clone> {
        let recipe = self.view.recipe(BadFiles::Refuse)?;
        Ok(recipe.outputs.iter().map(|output| &output.task))
    }

    /// Whether reading one row of some table may take decompressing many.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) fn has_costly_rows(&self) -> bool {
        let dataset = self.view.dataset();
        let mut sources = (dataset.graph.images.iter()).filter_map(|&it| dataset.task_source(it));
        sources.any(|source| source.has_costly_rows())
    }

    /// The shape of a task's values before transforms, in the first frame that has it. That of
    /// objects is their number.
    /// A list has another length in other frames.
    pub fn shape(&self, task: &str) -> Result<Option<Vec<usize>>> {
        let dataset = self.view.dataset();
        let task = dataset.graph.find(task)?;
        let mut samples = self.view.frames().iter();
        let Some(&sample) = samples.find(|&&sample| dataset.has(task, sample)) else {
            return Ok(None);
        };
        let values = SampleReader::unchecked(dataset, sample).values(task)?;
        if self.view.dataset().task(task).objects().is_some() {
            return Ok(Some(vec![values.to_objects()?.len()]));
        }
        let mut shape = values.shape().to_vec();
        let task = dataset.task(task);
        let becomes_one_hot = values.are_labels() && !task.has_indices();
        if becomes_one_hot {
            shape.push(task.channels());
        }
        Ok(Some(shape))
    }

    /// One sample by index or id, transformed as in epoch 0 of seed 0, and normalized.
    pub fn get(&self, key: impl SampleKey) -> Result<Sample> {
        let recipe = self.view.recipe(BadFiles::Refuse)?.clone();
        self.view.sample(recipe, self.view.find_sample(key)?)
    }

    /// One sample in its true units, as f32 with the channels last and NaN in its holes.
    /// It has had no transforms and no normalization, and has only the tasks that are delivered.
    pub fn get_raw(&self, key: impl SampleKey) -> Result<Sample> {
        let recipe = self.view.raw_recipe()?;
        self.view.sample(recipe, self.view.find_sample(key)?)
    }

    /// Samples by a range of indices or a list of ids, collated exactly as a loader gives them in
    /// epoch 0 of `seed`.
    ///
    /// A batch that cannot fit in the memory that is left is refused before it is read.
    pub fn batch(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Batch> {
        let recipe = self.view.recipe(BadFiles::Refuse)?.clone();
        let finished = self.batch_by(recipe, keys, seed, OutputKind::Tensors)?;
        Ok(finished.batch)
    }

    /// As [`batch`](Self::batch), by any recipe of this reader's view.
    pub(crate) fn batch_by(
        &self,
        recipe: Arc<Recipe>,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
        kind: OutputKind,
    ) -> Result<FinishedBatch> {
        let samples = keys.into_iter().map(|key| self.view.find_sample(key));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        let workers = self.view.workers();
        self.view.batch(recipe, &samples, seed, kind, workers)
    }

    /// The statistics of this reader's tasks over its samples, in true units and before transforms.
    /// A task that one of them is [normalized as](Task::with_normalize_as) is included.
    /// Those of a depth are in its [`Space`](crate::Space).
    ///
    /// They cover each frame once, whatever the clips, and also the tasks that are not delivered.
    ///
    /// They are the same to the last bit for any number of threads. Only files that the cache does
    /// not know are read.
    pub fn statistics(&self) -> Result<Statistics> {
        let view = &self.view;
        let summarizer = view.summarizer(BadFiles::Refuse);
        let tasks = view.tasks_to_measure();
        view.check_tasks(&tasks)?;
        Ok(view.named(&tasks, summarizer.totals(&tasks, view.frames())?))
    }

    /// As [`statistics`](Self::statistics), over the samples that normalize every split.
    ///
    /// These are the ones to save. [`ReaderBuilder::statistics_from`] says which samples they are.
    pub fn training_statistics(&self) -> Result<Statistics> {
        let view = &self.view;
        let summarizer = view.summarizer(BadFiles::Refuse);
        let tasks = view.tasks_to_measure();
        view.check_tasks(&tasks)?;
        let totals = summarizer.totals(&tasks, &view.open.training_frames()?)?;
        let graph = &view.dataset().graph;
        let measured = tasks.into_iter().zip(totals);
        Ok(Statistics::measured(
            graph,
            view.open.training_split()?,
            measured,
        ))
    }

    /// Summarizes this rank's share of the samples into a file in `folder`, for
    /// [`merge_statistics`](Self::merge_statistics).
    pub fn write_statistics_part(&self, rank: Rank, folder: impl AsRef<Path>) -> Result<()> {
        let view = &self.view;
        let summarizer = view.summarizer(BadFiles::Refuse);
        let folder = folder.as_ref();
        let tasks = view.tasks_to_measure();
        statistics::write_part(summarizer, &tasks, view.frames(), rank, folder)
    }

    /// The statistics from all ranks' parts in `folder`, which are those that one process would
    /// find. No sample is read.
    pub fn merge_statistics(&self, folder: impl AsRef<Path>) -> Result<Statistics> {
        let view = &self.view;
        let summarizer = view.summarizer(BadFiles::Refuse);
        let folder = folder.as_ref();
        let tasks = view.tasks_to_measure();
        let totals = statistics::merge_parts(summarizer, &tasks, view.frames(), folder)?;
        Ok(view.named(&tasks, totals))
    }

    /// Refuses a path at which an output would replace a file that the dataset is read from.
    pub fn check_output(&self, path: impl AsRef<Path>) -> Result<()> {
        self.view.check_output(path.as_ref())
    }

    /// As [`check_output`](Self::check_output), for statistics.
    /// They may replace those that the manifest names, unless they are of a held-out split.
    #[cfg(feature = "cli")]
    pub(crate) fn check_statistics_output(&self, path: impl AsRef<Path>) -> Result<()> {
        use super::output_guard::{self, Writing};

        let view = &self.view;
        let is_asked_for = view.own_split() == view.open.description.statistics_from.as_deref();
        let writing = if view.is_held_out() && !is_asked_for {
            Writing::AnythingElse
        } else {
            Writing::Statistics
        };
        output_guard::check_file(&view.open, path.as_ref(), writing)
    }

    /// Adds a task and lists the files again. The missing-data policy applies to it too.
    pub fn add_task(&mut self, task: impl Into<Task>) -> Result<()> {
        self.view = self.view.with_task_added(task.into())?;
        Ok(())
    }

    /// Removes a task that no other is derived from, and lists the files again.
    pub fn remove_task(&mut self, name: &str) -> Result<()> {
        self.view = self.view.with_task_removed(name)?;
        Ok(())
    }

    /// Changes one task's normalization.
    pub fn set_normalization(&mut self, task: &str, normalization: Normalization) -> Result<()> {
        self.view = self.view.with_normalization(task, normalization)?;
        Ok(())
    }

    /// Replaces the transforms of this reader. Views of other splits keep theirs.
    pub fn set_transforms(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        let pipeline = Pipeline::new(steps)?;
        pipeline.check(&self.view.dataset().graph.tasks)?;
        let mut offsets = self.view.clips().shape().offsets().to_vec();
        for clips in self.view.open.splits.values() {
            offsets.extend(clips.shape().offsets());
        }
        pipeline.check_frames(&offsets)?;
        self.view = self.view.with_pipeline(pipeline);
        Ok(())
    }
}

impl fmt::Debug for MultiTaskReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MultiTaskReader")
            .field("root", &self.view.dataset().root())
            .field("split", &self.view.split())
            .field("samples", &self.len())
            .field("tasks", &self.representations().collect::<Vec<_>>())
            .finish()
    }
}

/// A sample's index or its id.
pub trait SampleKey: sealed::AsKey {}

impl<K: sealed::AsKey + ?Sized> SampleKey for K {}

mod sealed {
    pub enum Key<'a> {
        Index(usize),
        Id(&'a str),
    }

    pub trait AsKey {
        fn as_key(&self) -> Key<'_>;
    }

    impl AsKey for usize {
        fn as_key(&self) -> Key<'_> {
            Key::Index(*self)
        }
    }

    impl AsKey for str {
        fn as_key(&self) -> Key<'_> {
            Key::Id(self)
        }
    }

    impl AsKey for String {
        fn as_key(&self) -> Key<'_> {
            Key::Id(self)
        }
    }

    impl<K: AsKey + ?Sized> AsKey for &K {
        fn as_key(&self) -> Key<'_> {
            K::as_key(self)
        }
    }
}

impl View {
    /// The sample that an index or an id stands for.
    pub(crate) fn find_sample(&self, key: impl SampleKey) -> Result<SampleId> {
        match key.as_key() {
            sealed::Key::Index(index) => by_index(self, index),
            sealed::Key::Id(id) => by_id(self, id),
        }
    }
}

fn by_index(view: &View, index: usize) -> Result<SampleId> {
    let samples = view.samples();
    samples.get(index).copied().ok_or_else(|| {
        let cause = format!("there is no sample {index} among {}", samples.len());
        Error::new(ErrorKind::Missing, cause)
    })
}

fn by_id(view: &View, id: &str) -> Result<SampleId> {
    match view.dataset().index.ids.find(id).map(SampleId::new) {
        Some(sample) if view.samples().binary_search(&sample).is_ok() => Ok(sample),
        Some(frame) if view.contains(frame) => {
            let shape = view.clips().shape();
            let lacking = match shape.draw() {
                Some(draw) => format!("{} frames near it", draw.count[0]),
                None => format!("the frames {:?}", shape.offsets()),
            };
            let cause = format!("{id:?} is no sample, since it lacks some of {lacking}");
            let help = "a sample has the id of its frame 0, and `multitask info --json` lists them";
            Err(Error::new(ErrorKind::Missing, cause).with_help(help))
        }
        _ => Err(wording::unknown(ErrorKind::Missing, "id", id, view.ids())),
    }
}
