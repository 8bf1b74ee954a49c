//! One choice of samples, tasks and steps from an open dataset.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use candle_core::Device;
use indexmap::IndexSet;

use super::manifest::Description;
use super::open_dataset::{OpenDataset, Settings};
use super::output_guard::{self, Writing};
use super::parts::Part;
use super::{held_out, normalization};
use crate::batch::{BatchEntry, Collator, FinishedBatch, Output, OutputKind, Recipe, Sample};
use crate::dataset::statistics::{Statistics, Summarizer};
use crate::dataset::{
    Clips, Dataset, Missing, PerTask, SampleId, TaskId, color_range, refuse_gaps,
};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::runtime::threads::Workers;
use crate::task::{Frames, Normalization, Task, TaskStatistics};
use crate::transform::{Pipeline, lens_of};

/// What a bad file means while statistics are found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BadFiles {
    Refuse,
    Skip,
}

#[derive(Clone)]
pub(crate) struct View {
    pub open: Arc<OpenDataset>,
    split: Option<String>,
    pub(super) part: Part,
    clips: Arc<Clips>,
    /// Those that were chosen, in their order. At first they include any that are not delivered.
    tasks: Vec<TaskId>,
    pipeline: Pipeline,
    /// Whether the steps were set on this view, and are not those that its split is described with.
    has_own_steps: bool,
    /// One for each [`BadFiles`]. It is made when it is first needed, since that may mean computing
    /// statistics.
    recipes: [OnceLock<Arc<Recipe>>; 2],
    /// Each absent task as it would be delivered, once that was asked for.
    absent: Arc<PerTask<OnceLock<Task>>>,
}

impl View {
    /// Opens a dataset, and refuses it if any file or sample is amiss.
    pub(super) fn open(
        settings: Arc<Settings>,
        description: Description,
        split: Option<&str>,
    ) -> Result<Self> {
        let mut faults = Vec::new();
        let view = Self::open_with_faults(settings, description, split, &mut faults);
        match faults.into_iter().next() {
            Some(first) => Err(first),
            None => view?.checked(),
        }
    }

    /// Opens a dataset in which files may be missing. What else is amiss goes to `faults`.
    pub(super) fn open_with_faults(
        settings: Arc<Settings>,
        description: Description,
        split: Option<&str>,
        faults: &mut Vec<Error>,
    ) -> Result<Self> {
        let open = Arc::new(OpenDataset::new(settings, description, split, faults)?);
        let whole = Self {
            split: None,
            part: Part::default(),
            clips: open.all.clone(),
            tasks: open.dataset.graph.tasks.ids().collect(),
            pipeline: Pipeline::default(),
            has_own_steps: false,
            recipes: Default::default(),
            absent: Arc::new(open.dataset.graph.tasks.map(|_| OnceLock::new())),
            open,
        };
        whole.with_split(split)
    }

    /// The same tasks, with the samples and the steps of a split, or of the whole dataset.
    pub fn with_split(&self, split: Option<&str>) -> Result<Self> {
        let open = &self.open;
        let clips = match split {
            None => &open.all,
            Some(name) => open.split(name)?,
        };
        let steps = open.description.steps_of(split.or(self.packed_split()));
        Ok(Self {
            split: split.map(str::to_owned),
            part: Part::default(),
            clips: clips.clone(),
            has_own_steps: false,
            ..self.with_pipeline(Pipeline::new(steps.iter().cloned())?)
        })
    }

    /// The same tasks and steps on other samples of its split.
    pub(super) fn with_clips(&self, clips: Clips, part: Part) -> Self {
        Self {
            clips: Arc::new(clips),
            part,
            ..self.with_steps_of(self)
        }
    }

    /// Keeps a part for validation. Its steps so far were not meant for that.
    pub(super) fn hold_out(&mut self) {
        self.part.is_held_out = true;
        self.part.inherited = self.clips.shape().settings().clone();
        self.has_own_steps = false;
    }

    pub(super) fn has_own_steps(&self) -> bool {
        self.has_own_steps
    }

    /// Whether it has other samples than its split, as a subset has.
    pub fn is_part(&self) -> bool {
        self.part.has_own_samples()
    }

    fn with_steps_of(&self, other: &Self) -> Self {
        Self {
            has_own_steps: other.has_own_steps,
            ..self.with_pipeline(other.pipeline.clone())
        }
    }

    pub(super) fn with_pipeline(&self, pipeline: Pipeline) -> Self {
        Self {
            pipeline,
            has_own_steps: true,
            recipes: Default::default(),
            absent: Arc::new(self.absent.map(|_| OnceLock::new())),
            ..self.clone()
        }
    }

    pub(super) fn with_tasks(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut tasks = IndexSet::new();
        for name in names {
            tasks.insert(self.dataset().graph.find(name.as_ref())?);
        }
        Ok(Self {
            tasks: tasks.into_iter().collect(),
            recipes: Default::default(),
            ..self.clone()
        })
    }

    /// This view, if it has samples and they have what the missing-data policy asks for.
    pub(super) fn checked(self) -> Result<Self> {
        let dataset = self.dataset();
        if self.missing() == Missing::Raise {
            refuse_gaps(&self.clips)?;
        }
        if !self.samples().is_empty() {
            return Ok(self);
        }
        if let Some(mut error) = self.clips.why_empty() {
            if let Some(name) = &self.split {
                error = error.within(format!("split {name:?}"));
            }
            return Err(error.in_file(dataset.root()));
        }
        let error = match (&self.split, self.open.all.frames().first()) {
            (Some(name), Some(&example)) => {
                let cause = format!("the split {name:?} has no samples");
                let help = format!("ids here look like {:?}", dataset.id(example));
                Error::new(ErrorKind::Missing, cause).with_help(help)
            }
            _ if !dataset.graph.tasks.iter().any(Task::needs_files) => {
                let cause = "no task has files, so there are no samples";
                Error::new(ErrorKind::Missing, cause).with_help("add a task that has no \"value\"")
            }
            _ => Error::new(ErrorKind::Missing, "no sample has all tasks")
                .with_help("let \"files\" give every task the same ids, or see `multitask check`"),
        };
        Err(error.in_file(dataset.root()))
    }

    pub fn dataset(&self) -> &Arc<Dataset> {
        &self.open.dataset
    }

    pub fn split(&self) -> Option<&str> {
        self.split.as_deref()
    }

    /// Whether it is of a split or a part that is kept for validation or tests.
    pub fn is_held_out(&self) -> bool {
        self.part.is_held_out || self.own_split().is_some_and(held_out::is_held_out)
    }

    /// The split that was chosen, or else the only one that was packed.
    pub fn own_split(&self) -> Option<&str> {
        self.split().or(self.packed_split())
    }

    fn packed_split(&self) -> Option<&str> {
        let name = self.dataset().pack.as_ref()?.split()?;
        self.open.splits.contains_key(name).then_some(name)
    }

    /// Each split's name and samples.
    pub fn splits(&self) -> impl Iterator<Item = (&str, &[SampleId])> {
        let splits = self.open.splits.iter();
        splits.map(|(name, clips)| (name.as_str(), &**clips.samples()))
    }

    pub fn clips(&self) -> &Clips {
        &self.clips
    }

    /// The frame 0 of each clip, in the order of their ids.
    pub fn samples(&self) -> &Arc<[SampleId]> {
        self.clips.samples()
    }

    /// The ids of the samples.
    pub(super) fn ids(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        let samples = self.samples().iter();
        samples.map(|&sample| self.dataset().id(sample))
    }

    /// All frames, in the order of their ids. Without clips they are the samples.
    pub fn frames(&self) -> &Arc<[SampleId]> {
        self.clips.frames()
    }

    /// Whether this is one of its frames.
    pub fn contains(&self, frame: SampleId) -> bool {
        self.clips.has_frame(frame)
    }

    /// A task as it was described, with the frames that it has in this view.
    pub(super) fn described(&self, id: TaskId) -> Task {
        let task = self.dataset().task(id).clone();
        match self.clips.shape().frames(id) {
            Some(frames) => task.with_frames(frames.clone()),
            None => task,
        }
    }

    /// Those of each of its tasks that has any.
    pub fn delivered_frames(&self) -> impl Iterator<Item = &Frames> {
        self.tasks
            .iter()
            .filter_map(|&task| self.clips.shape().frames(task))
    }

    /// Refuses the name of a task that is not delivered.
    pub(super) fn check_delivered(&self, name: &str) -> Result<()> {
        let dataset = self.dataset();
        let task = dataset.task(dataset.graph.find(name)?);
        if task.is_absent() {
            return Err(Error::config("it is not one of this reader's inputs")
                .in_task(name)
                .with_help("name it among the inputs, or leave it out here"));
        }
        if task.is_delivered() {
            return Ok(());
        }
        Err(Error::config("it is not delivered")
            .in_task(name)
            .with_help("remove its \"deliver\": false, or leave it out here"))
    }

    /// The tasks that a model may predict, and that this view of its inputs has no files for.
    pub(super) fn absent_tasks(&self) -> impl Iterator<Item = TaskId> + Clone {
        let tasks = &self.dataset().graph.tasks;
        let is_predictable = |&id: &TaskId| tasks[id].is_absent() && tasks[id].is_delivered();
        tasks.ids().filter(is_predictable)
    }

    /// One of the [`absent_tasks`](Self::absent_tasks), as it would be delivered.
    pub(super) fn absent_task(&self, id: TaskId) -> Result<&Task> {
        if let Some(task) = self.absent[id].get() {
            return Ok(task);
        }
        let task = self.as_if_delivered(self.dataset().graph.name(id))?;
        Ok(self.absent[id].get_or_init(|| task))
    }

    /// The stored size of each sample: that of its main frame.
    pub fn sizes(&self, bad_files: BadFiles) -> Result<Vec<Size>> {
        let samples = self.samples().iter();
        let shown: Vec<_> = samples.map(|&id| self.clips.main_frame(id)).collect();
        let mut frames = shown.clone();
        frames.sort_unstable();
        frames.dedup();
        let sizes = self.summarizer(bad_files).sizes(&frames)?;
        let size_of = |frame: &SampleId| sizes[frames.partition_point(|other| other < frame)];
        Ok(shown.iter().map(size_of).collect())
    }

    pub(super) fn tasks(&self) -> &[TaskId] {
        &self.tasks
    }

    /// The tasks that it gives statistics of: those that it delivers, and then the others that
    /// those are normalized as. So a saved file has all that normalizing the view takes.
    pub(super) fn tasks_to_measure(&self) -> Vec<TaskId> {
        let mut tasks = self.tasks.clone();
        for &task in &self.tasks {
            let source = normalization::source_of_statistics(&self.dataset().graph, task);
            if !tasks.contains(&source) {
                tasks.push(source);
            }
        }
        tasks
    }

    pub(super) fn task_names(&self) -> impl Iterator<Item = &str> + Clone {
        let graph = &self.dataset().graph;
        self.tasks.iter().map(|&task| graph.name(task))
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    pub fn missing(&self) -> Missing {
        self.open.description.missing.unwrap_or_default()
    }

    pub fn workers(&self) -> &Workers {
        &self.open.settings.workers
    }

    pub fn has_given_device(&self) -> bool {
        self.open.settings.has_given_device
    }

    pub fn device(&self) -> &Device {
        &self.open.settings.device
    }

    /// Whether it is normalized by statistics that were given, and need not be computed.
    pub fn has_given_statistics(&self) -> bool {
        self.open.description.statistics.is_some()
    }

    pub fn summarizer(&self, bad_files: BadFiles) -> Summarizer<'_> {
        let settings = &self.open.settings;
        Summarizer {
            dataset: self.dataset(),
            workers: &settings.workers,
            cache: settings.cache.as_ref(),
            trusts_pack: settings.trusts_pack,
            skips_bad_files: bad_files == BadFiles::Skip,
        }
    }

    /// Refuses a path at which an output would replace a file that the dataset is read from.
    pub fn check_output(&self, path: &Path) -> Result<()> {
        output_guard::check_file(&self.open, path, Writing::AnythingElse)
    }

    /// The statistics of `tasks`, given in their order, by name.
    pub(super) fn named(&self, tasks: &[TaskId], totals: Vec<TaskStatistics>) -> Statistics {
        let measured = tasks.iter().copied().zip(totals);
        let part = self.part.is_held_out.then_some(held_out::HELD_OUT_PART);
        Statistics::measured(&self.dataset().graph, part.or(self.own_split()), measured)
    }

    /// Refuses those of `tasks` that are described well enough to be listed, but not to be read.
    pub(super) fn check_tasks(&self, tasks: &[TaskId]) -> Result<()> {
        let graph = &self.dataset().graph;
        let mut needed = graph.with_dependencies(tasks, |_| true).into_iter();
        needed.try_for_each(|task| graph.tasks[task].representation().check_loading())
    }

    /// Refuses a view whose samples would be wrong, or would mix training and validation data.
    ///
    /// Such a view can still be listed, checked and packed. No statistics are measured.
    pub fn check_loading(&self) -> Result<()> {
        self.recipe_to_measure().map(drop)
    }

    /// How this view's samples are made. The first call finds the statistics.
    pub fn recipe(&self, bad_files: BadFiles) -> Result<&Arc<Recipe>> {
        let [strict, lenient] = &self.recipes;
        let own = match bad_files {
            BadFiles::Refuse => strict,
            BadFiles::Skip => lenient,
        };
        if let Some(recipe) = strict.get().or(own.get()) {
            return Ok(recipe);
        }
        let mut recipe = self.recipe_to_measure()?;
        let summarizer = self.summarizer(bad_files);
        normalization::give_statistics(&self.open, &mut recipe.outputs, Some(summarizer))?;
        Ok(own.get_or_init(|| Arc::new(recipe)))
    }

    /// The checked recipe, which still lacks the statistics that have to be measured.
    fn recipe_to_measure(&self) -> Result<Recipe> {
        if let Some(split) = self.own_split() {
            self.open.check_apart(split)?;
            if !self.has_own_steps {
                held_out::check_inherited_steps(&self.open.description, split)?;
            }
        }
        if self.part.is_held_out && !self.has_own_steps {
            held_out::check_steps_of_part(self.pipeline.steps())?;
        }
        self.check_draws()?;
        let mut recipe = self.recipe_with(self.pipeline.clone(), |task| {
            let task = self.pipeline.delivering(task)?;
            Ok(normalization::with_default(task, &self.open))
        })?;
        let delivered: Vec<_> = recipe.outputs.iter().map(|output| &output.task).collect();
        let all_tasks = &self.dataset().graph.tasks;
        self.pipeline.check_loading(all_tasks, &delivered)?;
        normalization::check_origin(all_tasks, &delivered)?;
        normalization::give_statistics(&self.open, &mut recipe.outputs, None)?;
        for Output { task, id, .. } in &recipe.outputs {
            task.check_units_of_normalization(|| color_range(self.dataset(), *id))?;
            if self.has_given_statistics() && !normalization::are_from_pack(&self.open) {
                task.check_units_of_statistics(|| color_range(self.dataset(), *id))?;
            }
        }
        Ok(recipe)
    }

    /// Refuses steps that lack shapes, and draws that a held-out split or part would inherit.
    fn check_draws(&self) -> Result<()> {
        let shape = self.clips.shape();
        if shape.shapes().is_empty() {
            self.pipeline.check_has_shape()?;
        }
        let description = &self.open.description;
        let splits = description.splits.keys().map(|name| Some(name.as_str()));
        let mut described = splits.chain([None]).flat_map(|it| description.steps_of(it));
        let is_used =
            self.pipeline.takes_batch_shape() || described.any(|it| it.takes_batch_shape());
        if !shape.shapes().is_empty() && !is_used {
            return Err(Error::config("no step takes its size from \"shapes\"")
                .with_help("give a `resize` or a crop \"size\": \"batch\""));
        }
        let (what, inherited) = match self.own_split().filter(|it| held_out::is_held_out(it)) {
            _ if self.part.is_held_out => ("this part".to_owned(), self.part.inherited.clone()),
            Some(name) => {
                let own = self.part.own.or(&description.splits[name].clips);
                (
                    format!("the split {name:?}"),
                    description.clips.without(&own),
                )
            }
            None => return Ok(()),
        };
        let draws_frames = shape.draw().is_some();
        held_out::check_inherited_draws(&what, &inherited, draws_frames, self.pipeline.steps())
    }

    /// Takes a sample through this view's steps and drops it. No statistics are measured.
    pub fn try_sample(&self, sample: SampleId) -> Result<()> {
        let recipe = self.recipe_with(self.pipeline.clone(), |task| {
            let task = self.pipeline.delivering(task)?;
            Ok(task.without_normalization().with_mask(true))
        })?;
        self.sample(Arc::new(recipe), sample).map(drop)
    }

    /// Any task of the dataset, with the layout and the statistics that it would be delivered with.
    pub fn as_if_delivered(&self, name: &str) -> Result<Task> {
        let id = self.dataset().graph.find(name)?;
        let task = self.pipeline.delivering(&self.described(id))?;
        let mut outputs = [Output {
            task: normalization::with_default(task, &self.open),
            dataset: self.dataset().clone(),
            id,
            is_borrowed: false,
            is_masked: false,
        }];
        let summarizer = self.summarizer(BadFiles::Refuse);
        normalization::give_statistics(&self.open, &mut outputs, Some(summarizer))?;
        let [output] = outputs;
        Ok(output.task)
    }

    /// The recipe for true values as f32, with no steps.
    pub fn raw_recipe(&self) -> Result<Arc<Recipe>> {
        let raw = |task: &Task| Ok(task.clone().raw());
        self.recipe_with(Pipeline::default(), raw).map(Arc::new)
    }

    fn recipe_with(
        &self,
        pipeline: Pipeline,
        as_delivered: impl Fn(&Task) -> Result<Task>,
    ) -> Result<Recipe> {
        let dataset = self.dataset();
        let missing = self.missing();
        self.check_tasks(&self.tasks)?;
        // All splits deliver the same keys, so that one loop can take the batches of any.
        let mut pipelines = vec![self.pipeline.clone()];
        for steps in self.open.description.all_step_lists() {
            pipelines.push(Pipeline::new(steps.iter().cloned())?);
        }
        let mut clips = self
            .open
            .splits
            .values()
            .chain([&self.open.all, &self.clips]);
        let may_lack_frames = clips.any(|it| {
            it.shape()
                .draw()
                .is_some_and(|it| it.count[0] < it.count[1])
        });
        let mut outputs = Vec::new();
        for &id in &self.tasks {
            if !dataset.task(id).is_delivered() {
                continue;
            }
            let task = as_delivered(&self.described(id))?;
            let has_lens = lens_of(&dataset.graph.tasks, task.view()).is_some();
            let is_padded = has_lens || pipelines.iter().any(|it| it.can_pad(&task));
            let is_filled =
                missing.fills() || may_lack_frames && dataset.task(id).frames().is_none();
            let sources = dataset.graph.with_dependencies(&[id], |_| true);
            let inherits_holes = sources.iter().any(|&it| dataset.task(it).can_have_holes());
            // A device that normalizes bytes needs the mask to make their padding 0.
            let needs_mask = task.needs_mask_for_holes() || task.dtype() == crate::Dtype::U8;
            let has_holes = needs_mask && (is_padded || inherits_holes);
            let is_masked = task.is_masked(is_filled || has_holes);
            if has_holes && !is_masked && task.dtype() == crate::Dtype::U8 {
                return Err(
                    Error::config("bytes need their mask to tell padding from black")
                        .in_task(task.name())
                        .with_help("remove \"mask\": false, or \"dtype\": \"u8\""),
                );
            }
            outputs.push(Output {
                is_masked,
                task,
                dataset: dataset.clone(),
                id,
                is_borrowed: false,
            });
        }
        Ok(Recipe {
            dataset: dataset.clone(),
            clips: self.clips.clone(),
            pipeline,
            outputs,
            missing,
            count: None,
        })
    }

    /// One sample, made on this thread with seed 0.
    pub(super) fn sample(&self, recipe: Arc<Recipe>, sample: SampleId) -> Result<Sample> {
        let this_thread = Workers {
            threads: 1,
            progress: None,
        };
        let finished = self.batch(recipe, &[sample], 0, OutputKind::Tensors, &this_thread)?;
        let sample = finished.batch.sample(0)?;
        Ok(match self.missing() {
            Missing::FillNone => sample.without_fills(),
            _ => sample,
        })
    }

    pub(super) fn batch(
        &self,
        recipe: Arc<Recipe>,
        samples: &[SampleId],
        seed: u64,
        kind: OutputKind,
        workers: &Workers,
    ) -> Result<FinishedBatch> {
        let collator = Collator {
            recipes: vec![recipe],
            kind,
            device: self.device().clone(),
            converts_on_device: !self.device().is_cpu(),
            normalizes_bytes: self.has_given_device(),
            pinned: None,
            seed,
            skips_corrupt: false,
        };
        let entry_of = |&sample: &SampleId| BatchEntry {
            dataset: 0,
            sample,
            repeat: 0,
        };
        let entries = samples.iter().map(entry_of).collect();
        collator.check()?;
        collator.collate(entries, workers)
    }
}

/// Views with other tasks than their dataset was opened with. Each lists the files again.
impl View {
    pub(super) fn with_task_added(&self, task: Task) -> Result<Self> {
        let mut delivered: Vec<_> = self.task_names().collect();
        delivered.push(task.name());
        let mut description = self.open.description.clone();
        description.add_task(task.clone());
        self.reopen(description, &delivered)
    }

    pub(super) fn with_task_removed(&self, name: &str) -> Result<Self> {
        let graph = &self.dataset().graph;
        let task = graph.find(name)?;
        let mut others = graph.tasks.ids();
        if let Some(dependent) = others.find(|&other| graph.dependencies[other].contains(&task)) {
            let relation = if graph.inputs[dependent].contains(&task) {
                "is derived from it"
            } else {
                "names it in \"valid_from\""
            };
            let cause = format!("{:?} {relation}", graph.name(dependent));
            let help = "remove that task first, or only leave this one out with `with_tasks`";
            return Err(Error::config(cause).in_task(name).with_help(help));
        }
        let delivered: Vec<_> = self.task_names().filter(|&other| other != name).collect();
        let mut description = self.open.description.clone();
        description.tasks.retain(|task| task.name() != name);
        self.reopen(description, &delivered)
    }

    pub(super) fn with_normalization(&self, name: &str, method: Normalization) -> Result<Self> {
        let index = self.dataset().graph.find(name)?.index();
        let mut description = self.open.description.clone();
        description.tasks[index] = description.tasks[index].clone().with_normalization(method);
        self.reopen(description, &self.task_names().collect::<Vec<_>>())
    }

    /// A view of the same split, part and steps as this one, on another description.
    fn reopen(&self, description: Description, delivered: &[&str]) -> Result<Self> {
        let settings = self.open.settings.clone();
        let reopened = Self::open(settings, description, self.split())?.with_tasks(delivered)?;
        self.pipeline().check(&reopened.dataset().graph.tasks)?;
        reopened.with_steps_of(self).with_part_of(self)
    }
}
