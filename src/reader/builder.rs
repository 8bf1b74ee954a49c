//! Choosing how a dataset is opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::Device;
use indexmap::IndexMap;
use serde_json::Value;

use super::manifest::{Description, Parser, Registry, Split};
use super::open_dataset::Settings;
use super::{BadFiles, MultiTaskReader, View, normalization, unlabelled};
use crate::array::Array;
use crate::dataset::pack::Pack;
use crate::dataset::statistics::{Cache, Statistics};
use crate::dataset::{Dataset, MakeSample, Missing, SampleFunction, Stored};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Formats;
use crate::io::memory_source::MemorySource;
use crate::io::source::{self, DataSource, FileTree, OnDisk, OwnSource, Remote};
use crate::limits::Limits;
use crate::runtime::threads::{self, Progress, Workers};
use crate::task::{Frames, Holes, Normalization, Task, TaskSpec};
use crate::transform::Step;
use crate::wording;

/// Each worker waits for one request at a time, so this many are in flight.
const REMOTE_THREADS: usize = 64;

/// Describes a dataset and opens it. What is set here takes the place of what a manifest says.
///
/// ```
/// use candle_multitask::{Classification, MultiTaskReader, Normalization, Rgb};
///
/// let reader = MultiTaskReader::builder("data/scene")
///     .task(Rgb::new("rgb"))
///     .task(Classification::new("semantic", 12))
///     .normalization(Normalization::Standardization)
///     .build()?;
/// assert_eq!(reader.get(0)?["rgb"].rank(), 3);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ReaderBuilder {
    root: Root,
    /// The number of samples and what gives each, if the root is empty.
    function: Option<(usize, Arc<MakeSample>)>,
    manifest: Manifest,
    registry: Registry,
    description: Description,
    /// Whether the steps began with `transform`, which does not say that they replace any.
    appends_steps: bool,
    /// Whether the files are a model's output.
    holds_predictions: bool,
    split: Option<String>,
    /// The only tasks that the root has, if it is not a whole dataset.
    inputs: Option<Vec<String>>,
    /// Patterns that replace the `files` of the tasks with these names.
    files: IndexMap<String, String>,
    device: Option<Device>,
    threads: Option<usize>,
    progress: Option<Progress>,
    cache: Option<Cache>,
    trusts_pack: bool,
    limits: Limits,
    remote: Remote,
}

#[derive(Clone)]
enum Root {
    /// A folder, an archive or an address.
    At(PathBuf),
    Own(Arc<dyn DataSource>),
}

/// Which manifest a builder starts from.
#[derive(Clone)]
enum Manifest {
    None,
    InRoot,
    At(PathBuf),
    /// One that is in no file, as JSON.
    Text(String),
}

impl ReaderBuilder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self::with_root(Root::At(root))
    }

    /// A builder for `inputs` in another root, which delivers them as `view` does.
    pub(super) fn like(view: &View, root: PathBuf, inputs: Vec<String>) -> Result<Self> {
        let settings = &view.open.settings;
        let training = &view.open.description;
        let statistics = match &training.statistics {
            Some(given) if training.is_unlabelled => given.clone(),
            _ => {
                let names = view.task_names().chain(inputs.iter().map(String::as_str));
                let with_inputs = view.with_tasks(names)?;
                let recipe = with_inputs.recipe(BadFiles::Refuse)?;
                normalization::in_use(&view.open, &recipe.outputs)
            }
        };
        let clips = view.clips().shape().settings().clone();
        let description = Description {
            tasks: training.tasks.clone(),
            archives: training.archives.clone(),
            sequence: training.sequence,
            normalization: training.normalization,
            holes: training.holes,
            statistics_from: training.statistics_from.clone(),
            missing: training.missing,
            transforms: Some(view.pipeline().steps().to_vec()),
            clips,
            statistics: Some(statistics),
            ..Description::default()
        };
        Ok(Self {
            registry: Registry::new().with_formats(settings.formats.clone()),
            description,
            inputs: Some(inputs),
            device: settings.has_given_device.then(|| settings.device.clone()),
            threads: Some(settings.workers.threads),
            progress: settings.workers.progress.clone(),
            cache: settings.cache.clone(),
            limits: settings.limits,
            ..Self::new(root)
        })
    }

    /// A builder for the files of your own source, in place of those in a folder.
    pub fn from_source(source: impl DataSource) -> Self {
        Self::with_root(Root::Own(Arc::new(source)))
    }

    /// A builder for `length` samples without files, whose ids are their indices.
    ///
    /// `sample` gives each task's name with its data. Threads call it once for each frame that they
    /// read, so it must always give the same for an index. Statistics are never cached.
    ///
    /// ```
    /// use candle_multitask::{Array, Depth, ReaderBuilder};
    ///
    /// let builder = ReaderBuilder::from_function(1000, |index| {
    ///     let depth = Array::new(vec![index as f32; 6], [2, 3])?;
    ///     Ok(vec![("depth".into(), depth.into())])
    /// });
    /// let reader = builder.task(Depth::new("depth")).build()?;
    /// assert_eq!(reader.get("7")?["depth"].max_all()?.to_scalar::<f32>()?, 7.0);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn from_function(
        length: usize,
        sample: impl Fn(usize) -> Result<Vec<(String, Stored)>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            function: Some((length, Arc::new(sample))),
            ..Self::from_source(MemorySource::new())
        }
    }

    /// As [`from_function`](Self::from_function), for each task's array with the samples along its
    /// first axis.
    #[doc(alias = "TensorDataset")]
    pub fn from_arrays(
        arrays: impl IntoIterator<Item = (impl Into<String>, Array)>,
    ) -> Result<Self> {
        let arrays = arrays.into_iter().map(|(name, array)| (name.into(), array));
        let arrays: Vec<(String, Array)> = arrays.collect();
        let length_of = |array: &Array| array.shape().first().copied().unwrap_or(0);
        let length = arrays.first().map_or(0, |(_, array)| length_of(array));
        if let Some((name, other)) = arrays.iter().find(|(_, it)| length_of(it) != length) {
            let (own, first) = (length_of(other), &arrays[0].0);
            let cause = format!("it has {own} samples, but {first:?} has {length}");
            let help = "put the samples along the first axis of every array";
            return Err(Error::shape(cause).in_task(name).with_help(help));
        }
        Ok(Self::from_function(length, move |index| {
            let row = |(name, array): &(String, Array)| {
                let mut row = array.rows(index..index + 1);
                if array.shape().len() > 1 {
                    row = row.reshape(&array.shape()[1..])?;
                }
                Ok((name.clone(), row.into()))
            };
            arrays.iter().map(row).collect()
        }))
    }

    fn with_root(root: Root) -> Self {
        Self {
            root,
            function: None,
            manifest: Manifest::None,
            registry: Registry::new(),
            description: Description::default(),
            appends_steps: false,
            holds_predictions: false,
            split: None,
            inputs: None,
            files: IndexMap::new(),
            device: None,
            threads: None,
            progress: None,
            cache: Cache::of_user(),
            trusts_pack: true,
            limits: Limits::default(),
            remote: Remote::default(),
        }
    }

    /// Starts from `multitask.json` in the root.
    pub fn manifest(self) -> Self {
        Self {
            manifest: Manifest::InRoot,
            ..self
        }
    }

    /// Starts from a manifest elsewhere. The paths in it are still relative to the root.
    pub fn manifest_file(self, path: impl Into<PathBuf>) -> Self {
        Self {
            manifest: Manifest::At(path.into()),
            ..self
        }
    }

    /// Starts from the JSON of a manifest.
    pub(crate) fn manifest_text(self, json: String) -> Self {
        Self {
            manifest: Manifest::Text(json),
            ..self
        }
    }

    /// Reads every task [as predictions](Task::for_predictions).
    pub(crate) fn for_predictions(self) -> Self {
        Self {
            holds_predictions: true,
            ..self
        }
    }

    /// The kinds and steps that the manifest can name, and the formats that files can have.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Adds a task, or replaces the manifest's of that name.
    pub fn task(mut self, task: impl Into<Task>) -> Self {
        self.description.tasks.push(task.into());
        self
    }

    /// Gives one task another [pattern](Task::with_files) of files, and keeps its other keys.
    pub fn files(mut self, task: impl Into<String>, pattern: impl Into<String>) -> Self {
        self.files.insert(task.into(), pattern.into());
        self
    }

    /// Patterns with `*` for tars and zips below the root. Each is seen as a folder with its own
    /// name less the extension, so the member `7.jpg` of `shards/000.tar` is `shards/000/7.jpg`.
    #[doc(alias("WebDataset", "shards"))]
    pub fn archives(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.description.archives = Some(patterns.into_iter().map(Into::into).collect());
        self
    }

    /// Which ids are the frames of one sequence. Default: those that differ in their last number.
    pub fn sequence(mut self, sequence: crate::Sequence) -> Self {
        self.description.sequence = Some(sequence);
        self
    }

    /// Says that the root has only these tasks, which a model takes, and no labels.
    ///
    /// The other tasks stay known to [`MultiTaskReader::task`]. A [`split`](Self::split) gives its
    /// steps and frames, and selects no samples. Statistics are never measured: they are those of
    /// [`statistics`](Self::statistics), or else the file that the manifest names, beside it.
    ///
    /// Files are looked for as in the training data. If a single image has none there, and no
    /// [`files`](Self::files) are given, it takes the pictures that lie directly in the root.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// // Or from a file, with `Statistics::load`.
    /// let statistics = MultiTaskReader::open("data/scene")?.split("train")?.statistics()?;
    /// let photos = MultiTaskReader::builder("data/scene/rgb/val")
    ///     .manifest_file("data/scene/multitask.json")
    ///     .statistics(statistics)
    ///     .split("val")
    ///     .inputs(["rgb"])
    ///     .build()?;
    /// assert_eq!(photos.task("semantic")?.channels(), 12);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn inputs(self, tasks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            inputs: Some(tasks.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// The default normalization. It skips labels, normals, points, cameras, poses and vectors.
    pub fn normalization(mut self, normalization: Normalization) -> Self {
        self.description.normalization = Some(normalization);
        self
    }

    /// Normalizes by these statistics in place of the dataset's own.
    pub fn statistics(mut self, statistics: Statistics) -> Self {
        self.description.statistics = Some(statistics);
        self
    }

    /// The split whose statistics normalize every split.
    ///
    /// By default that is `train`, or else the only one with `train` in its name. Without either,
    /// the statistics are those of all samples outside the held-out [splits](Split).
    pub fn statistics_from(mut self, split: impl Into<String>) -> Self {
        self.description.statistics_from = Some(split.into());
        self
    }

    /// What holes hold in the tasks that have a mask and are not normalized. Default: 0.
    pub fn holes(mut self, holes: Holes) -> Self {
        self.description.holes = Some(holes);
        self
    }

    /// What happens to a sample that lacks a task.
    pub fn missing(mut self, missing: Missing) -> Self {
        self.description.missing = Some(missing);
        self
    }

    /// Makes each sample a clip of these neighbours in its sequence. A task or a split that has
    /// frames of its own keeps them.
    ///
    /// ```
    /// use candle_multitask::{MultiTaskReader, Rgb};
    ///
    /// let reader = MultiTaskReader::builder("data/scene")
    ///     .task(Rgb::new("rgb"))
    ///     .frames([-1, 0, 1])
    ///     .build()?;
    /// assert_eq!(reader.batch(0..2, 0)?["rgb"].dims()[..2], [2, 3]);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn frames(mut self, frames: impl Into<Frames>) -> Self {
        self.description.clips.frames = Some(frames.into());
        self
    }

    /// Multiplies the offsets of all frames by a whole number from `[low, high]`. It is drawn for
    /// each sample and epoch, among those for which the clip exists. Default: `[1, 1]`.
    pub fn frame_stride(mut self, range: [u32; 2]) -> Self {
        self.description.clips.stride = Some(range);
        self
    }

    /// The `[height, width]`s of which each batch draws one. It is the size of every step that has
    /// [`Size::BATCH`](crate::transform::Size::BATCH), on all ranks alike.
    ///
    /// ```
    /// use candle_multitask::transform::{RandomCrop, Resize, Size};
    /// use candle_multitask::{Frames, MultiTaskReader, Rgb};
    ///
    /// let reader = MultiTaskReader::builder("data/scene")
    ///     .task(Rgb::new("rgb"))
    ///     .frames(Frames::drawn([2, 4]))
    ///     .shapes([[56, 56], [42, 70]])
    ///     .transforms([Resize::new(Size::BATCH).cover(true).into(),
    ///     RandomCrop::new(Size::BATCH).into()]) .build()?;
    /// for batch in reader.loader().images_per_batch(8).shuffle(0).build()?.epoch(0) {
    ///     let (samples, frames, ..) = batch?["rgb"].dims5()?;
    ///     assert!(samples * frames <= 8);
    /// }
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn shapes(mut self, shapes: impl IntoIterator<Item = [usize; 2]>) -> Self {
        self.description.clips.shapes = Some(shapes.into_iter().collect());
        self
    }

    /// Appends a step to those that the builder has been given.
    ///
    /// It is refused if the manifest has steps, until [`transforms`](Self::transforms) has replaced
    /// them.
    pub fn transform(mut self, step: impl Into<Step>) -> Self {
        self.appends_steps |= self.description.transforms.is_none();
        self.description
            .transforms
            .get_or_insert_default()
            .push(step.into());
        self
    }

    /// Replaces all steps so far, those of the manifest and of its splits included. With none,
    /// they are only switched off.
    pub fn transforms(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.appends_steps = false;
        self.description.transforms = Some(steps.into_iter().collect());
        self
    }

    /// Defines a split.
    pub fn define_split(mut self, name: impl Into<String>, split: Split) -> Self {
        self.description.splits.insert(name.into(), split);
        self
    }

    /// Opens only this split. Other splits may then lack files.
    pub fn split(self, name: impl Into<String>) -> Self {
        Self {
            split: Some(name.into()),
            ..self
        }
    }

    /// Where tensors are delivered. Default: the CPU.
    ///
    /// Colours with the dtype u8 are normalized on any device that is given, the CPU included.
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: Some(device.clone()),
            ..self
        }
    }

    /// The number of worker threads. Default, and for 0: one per core, or 64 for an object store.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: Some(threads).filter(|&threads| threads > 0),
            ..self
        }
    }

    /// Calls `progress` from worker threads with a long job's name, the items done, and the items
    /// in all.
    pub fn progress(self, progress: impl Fn(&str, usize, usize) + Send + Sync + 'static) -> Self {
        Self {
            progress: Some(Arc::new(progress)),
            ..self
        }
    }

    /// Where statistics and the indices of archives are cached. Default:
    /// `candle-multitask` in the user's cache folder.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            cache: Some(Cache::new(folder.into())),
            ..self
        }
    }

    /// Computes statistics from the data, whatever the cache or a pack holds, and stores none.
    pub fn no_cache(self) -> Self {
        Self {
            cache: None,
            trusts_pack: false,
            ..self
        }
    }

    /// The bounds on input.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// A setting for an `s3://` root, in place of the environment variable of that name, such as
    /// `AWS_ENDPOINT_URL`.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.remote.options.push((key.into(), value.into()));
        self
    }

    /// Keeps up to `bytes` of what is downloaded from an `s3://` root in `folder`. The oldest go
    /// first.
    pub fn download_cache(mut self, folder: impl Into<PathBuf>, bytes: u64) -> Self {
        self.remote.cache = Some((folder.into(), bytes));
        self
    }

    /// Lists the files and checks the description. No sample is read.
    pub fn build(self) -> Result<MultiTaskReader> {
        let Some(inputs) = self.inputs.clone() else {
            return self.open(View::open).map(MultiTaskReader::new);
        };
        let may_lie_in_root = self.files.is_empty();
        let view = self.open(|settings, description, split| {
            unlabelled::open(settings, description, split, &inputs, may_lie_in_root)
        });
        view.map(MultiTaskReader::new)
    }

    /// Opens a dataset in which files may be missing. What else is amiss goes to `faults`.
    pub(crate) fn open_with_faults(self, faults: &mut Vec<Error>) -> Result<View> {
        let inputs = self.inputs.clone();
        let may_lie_in_root = self.files.is_empty();
        self.open(|settings, description, split| {
            let Some(inputs) = inputs else {
                return View::open_with_faults(settings, description, split, faults);
            };
            let description =
                unlabelled::describe(&settings, description, split, &inputs, may_lie_in_root)?;
            View::open_with_faults(settings, description, None, faults)?.with_tasks(inputs)
        })
    }

    /// The root, the threads and the limits, without reading anything.
    pub(crate) fn connect(&self) -> Result<(Arc<dyn FileTree>, Workers, Limits)> {
        let source = match &self.root {
            Root::At(root) => source::open(root, &self.remote)?,
            Root::Own(own) => {
                let opened = OwnSource::open(own.clone());
                Arc::new(opened.map_err(|error| error.in_file(own.name()))?)
            }
        };
        let workers = self.workers_for(&*source);
        Ok((source, workers, self.limits))
    }

    fn workers_for(&self, source: &dyn FileTree) -> Workers {
        let mut default_threads = threads::cores();
        if source.on_disk() == OnDisk::No {
            default_threads = default_threads.max(REMOTE_THREADS);
        }
        Workers {
            threads: self.threads.unwrap_or(default_threads),
            progress: self.progress.clone(),
        }
    }

    pub(crate) fn cache_folder(&self) -> Option<&Path> {
        self.cache.as_ref().map(Cache::folder)
    }

    pub(crate) fn formats(&self) -> &Formats {
        self.registry.formats()
    }

    /// Lists the files of a drafted manifest's tasks. What is amiss goes to `faults`.
    pub(crate) fn try_manifest(
        &self,
        source: Arc<dyn FileTree>,
        manifest: &Value,
        faults: &mut Vec<Error>,
    ) -> Result<Dataset> {
        let parser = Parser {
            source: &*source,
            registry: &self.registry,
            limits: &self.limits,
        };
        let description = parser.describe(manifest)?;
        let root =
            description.root_in(&source, &self.workers_for(&*source), self.cache.as_ref())?;
        Dataset::open(
            root,
            &description.tasks,
            self.limits,
            self.formats(),
            faults,
        )
    }

    /// Reads a manifest whose statistics lie beside it, since the root is not the one it describes.
    fn read_training_manifest(&self, path: &Path) -> Result<Description> {
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        let source = source::open(folder.unwrap_or(Path::new(".")), &self.remote)?;
        let parser = Parser {
            source: &*source,
            registry: &self.registry,
            limits: &self.limits,
        };
        if self.description.statistics.is_some() {
            return parser.read_without_statistics(Some(path));
        }
        let mut description = parser.read(Some(path))?;
        description.statistics_file = None;
        Ok(description)
    }

    /// Reads the manifest, and lets `open_view` go on from there.
    fn open(
        self,
        open_view: impl FnOnce(Arc<Settings>, Description, Option<&str>) -> Result<View>,
    ) -> Result<View> {
        let (source, workers, limits) = self.connect()?;
        let pack = Pack::open(&source, &limits)?;
        let parser = Parser {
            source: &*source,
            registry: &self.registry,
            limits: &limits,
        };
        let (written, manifest_name) = match &self.manifest {
            Manifest::None => (Description::default(), None),
            Manifest::InRoot if self.holds_predictions => {
                let written = parser.read_without_statistics(None)?;
                (written, Some(parser.locate(None)))
            }
            Manifest::InRoot => (parser.read(None)?, Some(parser.locate(None))),
            Manifest::At(path) if self.inputs.is_some() => {
                let written = self.read_training_manifest(path)?;
                (written, Some(parser.locate(Some(path))))
            }
            Manifest::Text(json) => (parser.read_text(json)?, None),
            Manifest::At(path) => (parser.read(Some(path))?, Some(parser.locate(Some(path)))),
        };
        if self.appends_steps {
            written.check_appending(&self.description, self.split.as_deref())?;
        }
        let sets_steps = self.description.transforms.is_some();
        let mut description = written.overridden_by(self.description);
        // Steps that are given together with a split are meant for it, even if it is held out.
        let split = self
            .split
            .as_deref()
            .or(pack.as_ref().and_then(|it| it.split()));
        if let Some(split) = split.filter(|_| sets_steps) {
            description.hand_steps_to(split);
        }
        for (name, pattern) in self.files {
            replace_files(&mut description, &name, pattern)?;
        }
        if self.holds_predictions {
            let tasks = description.tasks.into_iter();
            description.tasks = tasks.map(Task::for_predictions).collect();
        }
        let can_be_cached = match &self.root {
            Root::At(_) => true,
            Root::Own(own) => own.version().is_some(),
        };
        let function = self.function;
        let function = function.map(|(length, make)| SampleFunction::new(length, make));
        let settings = Settings {
            source,
            pack,
            function: function.transpose()?.map(Arc::new),
            workers,
            cache: self.cache.filter(|_| can_be_cached),
            trusts_pack: self.trusts_pack,
            limits,
            formats: self.registry.formats().clone(),
            has_given_device: self.device.is_some(),
            device: self.device.unwrap_or(Device::Cpu),
        };
        let view = open_view(Arc::new(settings), description, self.split.as_deref());
        view.map_err(|error| match (error.kind(), manifest_name) {
            (ErrorKind::Config | ErrorKind::Cycle, Some(manifest)) => error.in_file(manifest),
            _ => error,
        })
    }
}

fn replace_files(description: &mut Description, name: &str, pattern: String) -> Result<()> {
    let tasks = &mut description.tasks;
    let Some(index) = tasks.iter().position(|task| task.name() == name) else {
        let names = tasks.iter().map(Task::name);
        return Err(wording::unknown(ErrorKind::Config, "task", name, names));
    };
    if let Some(document) = &mut description.document
        && let Some(keys) = document["tasks"]
            .get_mut(name)
            .and_then(Value::as_object_mut)
    {
        keys.retain(|key, _| key == "files" || !TaskSpec::LOCATION_KEYS.contains(&key.as_str()));
        keys.insert("files".to_owned(), pattern.as_str().into());
    }
    tasks[index] = tasks[index].clone().with_files(pattern);
    Ok(())
}

impl std::fmt::Debug for ReaderBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let root = match &self.root {
            Root::At(root) => root.as_path(),
            Root::Own(own) => own.name().as_ref(),
        };
        f.debug_struct("ReaderBuilder")
            .field("root", &root)
            .field("tasks", &self.description.tasks)
            .finish_non_exhaustive()
    }
}
