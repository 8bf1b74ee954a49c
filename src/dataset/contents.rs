//! The tasks and the index put together.

use std::sync::{Arc, OnceLock};

use super::consistency::Precedents;
use super::index::{self, Index, RowTable, StoredArray};
use super::pack::Pack;
use super::{Graph, Lineage, PerTask, SampleId, Sequences, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::format::Formats;
use crate::io::source::Source;
use crate::limits::Limits;
use crate::runtime::digest::Digest;
use crate::task::{Location, Task};
use crate::wording;

/// Ids are hashed this many at a time, so that a million of them are never held at once.
/// Loader states hold the result, so this never changes.
const IDS_PER_HASH: usize = 4096;

pub(crate) struct Dataset {
    pub source: Arc<dyn Source>,
    pub pack: Option<Arc<Pack>>,
    pub graph: Graph,
    pub lineages: PerTask<Lineage>,
    pub index: Index,
    pub broken_links: Vec<Error>,
    /// Found when they are first needed.
    sequences: OnceLock<Sequences>,
    /// For each task and sample, whether there is a file or a way to derive it.
    present: PerTask<Vec<bool>>,
    /// For each image, how its size goes with that of the cameras' image, once that was needed.
    pub(super) size_pairs: PerTask<OnceLock<Option<SizePair>>>,
    /// The shape of each task in some sample, once a sample that lacks it has needed that.
    pub(super) example_shapes: PerTask<OnceLock<Option<Vec<usize>>>>,
    pub(super) precedents: PerTask<Precedents>,
}

/// The sizes of the cameras' image and of another image, in a sample that has both.
#[derive(Clone, Copy)]
pub(super) struct SizePair {
    pub camera_image: Size,
    pub other: Size,
}

impl Dataset {
    /// Lists the files. What is wrong with single ones goes to `faults`.
    pub fn open(
        source: Arc<dyn Source>,
        pack: Option<Arc<Pack>>,
        tasks: &[Task],
        limits: Limits,
        formats: &Formats,
        faults: &mut Vec<Error>,
    ) -> Result<Self> {
        let equip = |task: &Task| {
            let limited = task.clone().with_limits(limits);
            limited.with_formats(formats.clone())
        };
        let graph = Graph::new(tasks.iter().map(equip).collect())?;
        let lineages = Lineage::of_tasks(&graph);
        let mut index = match &pack {
            Some(pack) => {
                let list = |task| {
                    if graph.tasks[task].is_absent() {
                        return Ok(None);
                    }
                    pack.list(&graph, task, lineages[task])
                };
                Index::new(graph.tasks.ids().map(list).collect::<Result<_>>()?)
            }
            None => index::list_tasks(&source, &graph.tasks, faults)?,
        };
        let dataset = Self {
            present: presence(&graph, &index),
            size_pairs: graph.tasks.map(|_| OnceLock::new()),
            example_shapes: graph.tasks.map(|_| OnceLock::new()),
            precedents: graph.tasks.map(|_| Precedents::default()),
            sequences: OnceLock::new(),
            broken_links: std::mem::take(&mut index.broken_links),
            source,
            pack,
            graph,
            lineages,
            index,
        };
        // A pack of one split may well have no array of some task.
        if dataset.pack.is_none() {
            dataset.refuse_only_shared_files()?;
            dataset.check_tasks_without_files(faults)?;
        }
        Ok(dataset)
    }

    /// Shared files add no ids, so some task needs files of its own.
    fn refuse_only_shared_files(&self) -> Result<()> {
        let tasks = &self.graph.tasks;
        let needs_own_files = |task: &Task| task.needs_files() && !task.storage().is_shared();
        if self.index.ids.len() > 0 || tasks.iter().any(needs_own_files) {
            return Ok(());
        }
        let Some(task) = tasks.iter().find(|task| task.storage().is_shared()) else {
            return Ok(());
        };
        let cause = "\"files\" has no {id}, and no other task has a file for each sample";
        Err(Error::config(cause)
            .in_task(task.name())
            .with_help("mark the part that names the sample, as in \"rgb/{id}.png\""))
    }

    fn check_tasks_without_files(&self, faults: &mut Vec<Error>) -> Result<()> {
        for &id in &self.graph.order {
            let task = &self.graph.tasks[id];
            let units = &task.storage().units;
            let needs_no_files = task.is_absent() || task.storage().constant().is_some();
            if self.index.has_files(id) || needs_no_files {
                continue;
            }
            if !task.is_derived() {
                faults.push(no_files(task).in_file(self.root()));
            } else if let Some(key) = task.storage().channel_key() {
                let cause = format!("{key:?} applies to stored files, and it has none");
                return Err(Error::config(cause)
                    .in_task(task.name())
                    .with_help("give it to the tasks that it is derived from"));
            } else if *units != units.ranges_only() {
                let cause =
                    "\"scale\", \"offset\" and \"invalid\" apply to stored files, and it has none";
                return Err(Error::config(cause)
                    .in_task(task.name())
                    .with_help("give them to the tasks that it is derived from"));
            }
        }
        Ok(())
    }

    /// The path or URL of the root, for messages.
    pub fn root(&self) -> String {
        self.source.locate("")
    }

    pub fn task(&self, task: TaskId) -> &Task {
        &self.graph.tasks[task]
    }

    /// Every sample that any task has a file for.
    pub fn samples(&self) -> impl Iterator<Item = SampleId> + use<> {
        (0..self.index.ids.len()).map(SampleId::new)
    }

    pub fn id(&self, sample: SampleId) -> &str {
        self.index.ids.get(sample.index())
    }

    /// The sample that is `offset` frames after this one in its sequence, if any task has it.
    pub fn neighbour(&self, sample: SampleId, offset: i64) -> Option<SampleId> {
        if offset == 0 {
            return Some(sample);
        }
        self.sequences().neighbour(sample, offset)
    }

    pub fn sequences(&self) -> &Sequences {
        self.sequences.get_or_init(|| {
            let sequences = Sequences::new(self.index.ids.clone());
            match &self.pack {
                Some(pack) => sequences.with_steps(pack.sequence_steps()),
                None => sequences,
            }
        })
    }

    /// Whether a sample has a file of a task, or a way to derive it.
    pub fn has(&self, task: TaskId, sample: SampleId) -> bool {
        self.present[task][sample.index()]
    }

    /// Whether a sample has a task, and every task that `valid_from` names on the way to it.
    pub fn has_with_masks(&self, task: TaskId, sample: SampleId) -> bool {
        let graph = &self.graph;
        let has = |task| self.has(task, sample);
        if graph.masks.iter().all(Option::is_none) {
            return has(task);
        }
        let has_no_file = |task| self.file(task, sample).is_none();
        let needed = graph.with_dependencies(&[task], has_no_file);
        has(task) && needed.iter().filter_map(|&it| graph.masks[it]).all(has)
    }

    pub fn has_delivered_tasks(&self, sample: SampleId) -> bool {
        let mut tasks = self.graph.tasks.entries();
        let is_asked_for = |task: &Task| task.is_delivered() && !task.is_absent();
        tasks.all(|(id, task)| self.has_with_masks(id, sample) || !is_asked_for(task))
    }

    pub fn file(&self, task: TaskId, sample: SampleId) -> Option<StoredArray<'_>> {
        self.index.file(task, sample)
    }

    /// Whether any file of this task was found.
    pub fn has_files(&self, task: TaskId) -> bool {
        self.index.has_files(task)
    }

    /// Whether any file of this task is, or was packed from, a PNG or JPEG.
    pub fn has_pictures(&self, task: TaskId) -> bool {
        self.index.has_pictures(task)
    }

    /// The tables that can be read and are for some samples, if the task has `rows`.
    pub fn tables(&self, task: TaskId) -> Vec<RowTable<'_>> {
        self.index.tables(task, self.task(task).decoder())
    }

    /// The best image that a sample has, whose size stands for its own.
    pub fn main_image(&self, sample: SampleId) -> Option<TaskId> {
        let mut images = self.graph.images.iter().copied();
        images.find(|&image| self.has(image, sample))
    }

    /// A hash of these samples' ids.
    pub fn hash_ids(&self, samples: &[SampleId]) -> u64 {
        let mut all = Digest::default();
        for chunk in samples.chunks(IDS_PER_HASH) {
            let mut ids = Digest::default();
            for &sample in chunk {
                ids = ids.text(self.id(sample));
            }
            all = all.number(ids.finish());
        }
        all.finish()
    }

    /// Puts a task's file, its name and the sample's id on an error.
    pub fn blame(&self, task: TaskId, sample: SampleId) -> impl Fn(Error) -> Error {
        move |error| {
            let error = error.in_task(self.graph.name(task));
            let error = error.in_sample(self.id(sample));
            match self.file(task, sample) {
                Some(file) => error.in_file(file.locate()),
                None => error,
            }
        }
    }
}

fn presence(graph: &Graph, index: &Index) -> PerTask<Vec<bool>> {
    let mut present = graph.tasks.map(|_| Vec::new());
    for &task in &graph.order {
        let is_constant = graph.tasks[task].storage().constant().is_some();
        let inputs = &graph.inputs[task];
        let has = |sample: usize| {
            let can_derive =
                || !inputs.is_empty() && inputs.iter().all(|&input| present[input][sample]);
            is_constant || index.has_file(task, SampleId::new(sample)) || can_derive()
        };
        present[task] = (0..index.ids.len()).map(has).collect();
    }
    present
}

fn no_files(task: &Task) -> Error {
    let error = match task.storage().patterns() {
        Some(patterns) => {
            let quoted = wording::list(patterns.iter().map(|pattern| format!("{pattern:?}")));
            let help = if task.storage().is_shared() {
                "correct \"files\"; if each sample has its own file, put {id} in place of its name"
            } else {
                "correct \"files\", or see what `multitask init` finds"
            };
            Error::new(ErrorKind::Missing, format!("no file matches {quoted}")).with_help(help)
        }
        None if matches!(task.storage().location, Location::Root) => {
            let cause = "there are no photos here, or where the training data has them";
            let help = "give their place, such as \"photos/{id}.npy\", in the task's \"files\" or \
                        with `ReaderBuilder::files`";
            Error::new(ErrorKind::Missing, cause).with_help(help)
        }
        None => {
            let cause = format!("there are no files in the folder {:?}", task.name());
            let help = format!(
                "give their place in \"files\", such as \"images/{{id}}.png\"; the formats are {}",
                task.storage().formats.extensions()
            );
            Error::new(ErrorKind::Missing, cause).with_help(help)
        }
    };
    error.in_task(task.name())
}
