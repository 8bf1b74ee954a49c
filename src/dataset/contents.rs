//! The tasks, their sources and the index put together.

use std::sync::{Arc, OnceLock};

use super::consistency::Precedents;
use super::index::{Entries, Ids, Index};
use super::pack::Pack;
use super::task_source::{RowTable, SampleFunction, SourceEntry, TaskSource};
use super::{Graph, Lineage, PerTask, SampleId, Sequence, Sequences, TaskId};
use crate::error::Error;
use crate::geometry::Size;
use crate::io::source::FileTree;
use crate::runtime::digest::Digest;
use crate::task::Task;

/// Ids are hashed this many at a time, so that a million of them are never held at once.
/// Loader states hold the result, so this never changes.
const IDS_PER_HASH: usize = 4096;

pub(crate) struct Dataset {
    pub tree: Arc<dyn FileTree>,
    pub pack: Option<Arc<Pack>>,
    pub(super) function: Option<Arc<SampleFunction>>,
    pub graph: Graph,
    pub lineages: PerTask<Lineage>,
    pub index: Index,
    /// `None` for a task that can only be derived.
    task_sources: PerTask<Option<Box<dyn TaskSource>>>,
    /// The links that lead nowhere, and that only a wildcard for folders could match. Each may be a
    /// scene on a disk that is not mounted, or have nothing to do with the dataset.
    pub broken_links: Vec<Error>,
    pub(super) sequence: Sequence,
    /// Found when they are first needed.
    sequences: OnceLock<Sequences>,
    /// For each task and sample, whether there is an entry or a way to derive it.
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
    /// Gathers the ids that the sources add, and lets each assign its entries to them.
    pub(super) fn of_sources(
        tree: Arc<dyn FileTree>,
        pack: Option<Arc<Pack>>,
        graph: Graph,
        lineages: PerTask<Lineage>,
        mut task_sources: PerTask<Option<Box<dyn TaskSource>>>,
        faults: &mut Vec<Error>,
    ) -> Self {
        let rank_of = |task| task_sources[task].as_ref()?.id_rank();
        let ranks: PerTask<_> = graph.tasks.ids().map(rank_of).collect();
        // A derived task may well have no files.
        let stored = ranks
            .entries()
            .filter(|&(task, _)| !graph.tasks[task].is_derived());
        let best = stored.filter_map(|(_, &rank)| rank).max();
        let mut ids = Arc::<Ids>::default();
        for (task, _) in ranks.entries().filter(|&(_, rank)| *rank >= best) {
            let mut report = |fault: Error| faults.push(fault.in_task(graph.name(task)));
            let source = task_sources[task].as_mut();
            if let Some(listing) = source.and_then(|source| source.list_ids(&mut report)) {
                ids = listing.added_to(ids);
            }
        }
        let assign = |task| {
            let mut report = |fault: Error| faults.push(fault.in_task(graph.name(task)));
            match &mut task_sources[task] {
                Some(source) => source.assign(&ids, &mut report),
                None => Entries::NotFound,
            }
        };
        let entries = graph.tasks.ids().map(assign).collect();
        let index = Index::new(ids, entries);
        Self {
            present: presence(&graph, &index),
            size_pairs: graph.tasks.map(|_| OnceLock::new()),
            example_shapes: graph.tasks.map(|_| OnceLock::new()),
            precedents: graph.tasks.map(|_| Precedents::default()),
            sequence: Sequence::default(),
            sequences: OnceLock::new(),
            broken_links: Vec::new(),
            function: None,
            tree,
            pack,
            graph,
            lineages,
            index,
            task_sources,
        }
    }

    /// The path or URL of the root, for messages.
    pub fn root(&self) -> String {
        self.tree.locate("")
    }

    pub fn task(&self, task: TaskId) -> &Task {
        &self.graph.tasks[task]
    }

    /// Every sample that any source has added.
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
            let worlds = self.worlds();
            self.sequences_across_worlds()
                .split_by(|frame| *worlds.get(frame.index())?)
        })
    }

    /// The sequences that the ids alone give.
    pub fn sequences_across_worlds(&self) -> Sequences {
        let (ids, none) = (self.index.ids.clone(), Default::default());
        let steps = self
            .pack
            .as_ref()
            .map_or(&none, |pack| pack.sequence_steps());
        match self.sequence {
            Sequence::Numbered => Sequences::new(ids).with_steps(steps),
            Sequence::Folder => Sequences::of_folders(ids, steps),
        }
    }

    /// The [world](TaskSource::world) of each sample. It is empty if no pose has `cameras`.
    pub fn worlds(&self) -> Vec<Option<u32>> {
        let mut tasks = self.graph.tasks.entries();
        let listed = tasks.find(|(_, it)| it.geometry().is_pose() && it.spec().cameras.is_some());
        match (&self.pack, listed) {
            (Some(pack), _) => pack.worlds(&self.index.ids),
            (None, None) => Vec::new(),
            (None, Some((pose, _))) => {
                let world = |it: SourceEntry<'_>| it.source.world(it.entry);
                self.samples()
                    .map(|it| self.entry(pose, it).and_then(world))
                    .collect()
            }
        }
    }

    /// Whether a sample has an entry of a task, or a way to derive it.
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

    /// What a task's source has for a sample. Without that, the task is derived or missing.
    pub fn entry(&self, task: TaskId, sample: SampleId) -> Option<SourceEntry<'_>> {
        Some(SourceEntry {
            entry: self.index.entry(task, sample)?,
            source: self.task_source(task)?,
            id: self.id(sample),
        })
    }

    /// The same, if it is among the dataset's data, which a constant is not.
    pub fn file(&self, task: TaskId, sample: SampleId) -> Option<SourceEntry<'_>> {
        let entry = self.entry(task, sample);
        entry.filter(|entry| !entry.source.is_in_description())
    }

    /// Whether any data of this task was found.
    pub fn has_files(&self, task: TaskId) -> bool {
        let source = self.task_source(task);
        self.index.was_found(task) && source.is_some_and(|source| !source.is_in_description())
    }

    /// See [`TaskSource::has_pictures`].
    pub fn has_pictures(&self, task: TaskId) -> bool {
        self.task_source(task).is_some_and(TaskSource::has_pictures)
    }

    /// See [`TaskSource::tables`].
    pub fn tables(&self, task: TaskId) -> Vec<RowTable<'_>> {
        self.task_source(task)
            .map_or(Vec::new(), TaskSource::tables)
    }

    pub fn task_source(&self, task: TaskId) -> Option<&dyn TaskSource> {
        self.task_sources[task].as_deref()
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
            match self.entry(task, sample).and_then(SourceEntry::path) {
                Some(path) => error.in_file(path),
                None => error,
            }
        }
    }
}

fn presence(graph: &Graph, index: &Index) -> PerTask<Vec<bool>> {
    let mut present = graph.tasks.map(|_| Vec::new());
    for &task in &graph.order {
        let inputs = &graph.inputs[task];
        let has = |sample: usize| {
            let can_derive =
                || !inputs.is_empty() && inputs.iter().all(|&input| present[input][sample]);
            index.entry(task, SampleId::new(sample)).is_some() || can_derive()
        };
        present[task] = (0..index.ids.len()).map(has).collect();
    }
    present
}
