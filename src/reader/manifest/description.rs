//! What a manifest or a builder says about a dataset.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::dataset::statistics::{Cache, Statistics};
use crate::dataset::{ClipSettings, DatasetRoot, Missing, SplitSelection};
use crate::error::{Error, Result};
use crate::io::source::{FileTree, with_archives};
use crate::runtime::threads::Workers;
use crate::task::{Frames, Holes, Normalization, Task};
use crate::transform::Step;

/// A named part of a dataset.
///
/// The one named `train` gives the statistics that normalize all. One with a name such as `val` or
/// `test` is *held out*: it stays out of those statistics, and inherits no random steps.
#[derive(Clone, Debug)]
#[must_use]
pub struct Split {
    pub(crate) selection: SplitSelection,
    transforms: Option<Vec<Step>>,
    pub(crate) clips: ClipSettings,
}

impl Split {
    fn new(selection: SplitSelection) -> Self {
        Self {
            selection,
            transforms: None,
            clips: ClipSettings::default(),
        }
    }

    /// The samples whose ids start with `prefix`.
    pub fn prefix(prefix: impl Into<String>) -> Self {
        Self::prefixes([prefix])
    }

    /// The samples whose ids start with any of `prefixes`.
    pub fn prefixes(prefixes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let prefixes = prefixes.into_iter().map(Into::into).collect();
        Self::new(SplitSelection::Prefixes(prefixes))
    }

    /// The samples with these ids. Each may also be written as a line of a [`file`](Self::file).
    pub fn ids(ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(SplitSelection::Ids(
            ids.into_iter().map(Into::into).collect(),
        ))
    }

    /// The samples listed in a text file below the root, one per line.
    ///
    /// A line is an id, an id with a known extension, or a path that ends in the path of one of the
    /// sample's files. If it is none of these, its first column is tried.
    ///
    /// It may also be one of a task's [tables](crate::Task::with_table), whose rows name the
    /// samples.
    pub fn file(path: impl Into<String>) -> Self {
        Self::new(SplitSelection::File(path.into()))
    }

    /// Replaces the dataset's [`frames`](crate::ReaderBuilder::frames) in this split.
    pub fn frames(mut self, frames: impl Into<Frames>) -> Self {
        self.clips.frames = Some(frames.into());
        self
    }

    /// Replaces the dataset's [`frame_stride`](crate::ReaderBuilder::frame_stride) in this split.
    pub fn frame_stride(mut self, range: [u32; 2]) -> Self {
        self.clips.stride = Some(range);
        self
    }

    /// Replaces the dataset's [`shapes`](crate::ReaderBuilder::shapes) in this split.
    pub fn shapes(mut self, shapes: impl IntoIterator<Item = [usize; 2]>) -> Self {
        self.clips.shapes = Some(shapes.into_iter().collect());
        self
    }

    /// Replaces the dataset's transforms in this split.
    pub fn transforms(self, steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            transforms: Some(steps.into_iter().collect()),
            ..self
        }
    }
}

/// What a manifest or a builder says. `None` is what it leaves open.
#[derive(Clone, Default)]
pub(crate) struct Description {
    pub tasks: Vec<Task>,
    /// The patterns of the tars and zips that are seen as folders.
    pub archives: Option<Vec<String>>,
    pub sequence: Option<crate::dataset::Sequence>,
    pub normalization: Option<Normalization>,
    pub holes: Option<Holes>,
    pub missing: Option<Missing>,
    pub transforms: Option<Vec<Step>>,
    pub clips: ClipSettings,
    pub splits: IndexMap<String, Split>,
    /// The split whose statistics normalize.
    pub statistics_from: Option<String>,
    pub statistics: Option<Statistics>,
    /// The file below the root that `statistics` were read from, if they were.
    pub statistics_file: Option<String>,
    /// Whether the root has only a model's inputs, so that statistics must have been given.
    pub is_unlabelled: bool,
    /// The manifest's path, if it is not the one in the root.
    pub manifest_file: Option<PathBuf>,
    /// The manifest as it was written, for packs to carry on, unless it no longer describes its
    /// tasks.
    pub document: Option<serde_json::Value>,
}

impl Description {
    /// This, with whatever `other` says in its place. Tasks and splits are replaced by name.
    pub fn overridden_by(mut self, other: Self) -> Self {
        // Two tasks of one name in `other` stay two, so that the graph refuses them.
        let own_count = self.tasks.len();
        for task in other.tasks {
            let own_tasks = &mut self.tasks[..own_count];
            match own_tasks.iter_mut().find(|own| own.name() == task.name()) {
                Some(own) => {
                    *own = task;
                    self.document = None;
                }
                None => self.tasks.push(task),
            }
        }
        if other.transforms.is_some() {
            self.transforms = other.transforms;
            for split in self.splits.values_mut() {
                split.transforms = None;
            }
        }
        if other.statistics.is_some() {
            self.statistics = other.statistics;
            self.statistics_file = None;
        }
        self.splits.extend(other.splits);
        self.normalization = other.normalization.or(self.normalization);
        self.clips = other.clips.or(&self.clips);
        self.missing = other.missing.or(self.missing);
        self.archives = other.archives.or(self.archives);
        self.sequence = other.sequence.or(self.sequence);
        self.holes = other.holes.or(self.holes);
        self.statistics_from = other.statistics_from.or(self.statistics_from);
        self
    }

    /// The root of a dataset of files, with its archives as folders.
    pub fn root_in(
        &self,
        source: &Arc<dyn FileTree>,
        workers: &Workers,
        cache: Option<&Cache>,
    ) -> Result<DatasetRoot> {
        let patterns = self.archives.as_deref().unwrap_or_default();
        let cache = cache.map(Cache::folder);
        Ok(DatasetRoot {
            tree: with_archives(source, patterns, self.is_unlabelled, workers, cache)?,
            pack: None,
            sequence: self.sequence.unwrap_or_default(),
            function: None,
            workers: workers.clone(),
        })
    }

    /// Adds a task. The manifest may still describe one of that name which was removed, and a pack
    /// must not read the new task by the old one's keys.
    pub fn add_task(&mut self, task: Task) {
        let written = self.document.as_mut();
        if let Some(entries) = written.and_then(|it| it["tasks"].as_object_mut())
            && entries.shift_remove(task.name()).is_some()
            && let Some(entry) = task.to_manifest()
        {
            entries.insert(task.name().to_owned(), entry);
        }
        self.tasks.push(task);
    }

    /// The steps of a split, if it does not inherit those of the dataset.
    pub fn own_steps_of(&self, split: &str) -> Option<&[Step]> {
        self.splits.get(split)?.transforms.as_deref()
    }

    /// Makes the steps of the dataset those of a split, unless that has its own.
    pub fn hand_steps_to(&mut self, split: &str) {
        if let Some(split) = self.splits.get_mut(split) {
            split.transforms = split.transforms.take().or(self.transforms.clone());
        }
    }

    /// Refuses steps that are appended to `code` where that would drop others, or be dropped.
    pub fn check_appending(&self, code: &Self, split: Option<&str>) -> Result<()> {
        if self.all_step_lists().any(|steps| !steps.is_empty()) {
            let cause = "`ReaderBuilder::transform` would drop the steps of the manifest";
            let help = "call `.transforms([])` first to replace them, or add the step to them";
            return Err(Error::config(cause).with_help(help));
        }
        if let Some(name) = split.filter(|name| code.own_steps_of(name).is_some()) {
            let cause = format!(
                "the split {name:?} has its own steps, so those of `ReaderBuilder::transform` \
                 would not run"
            );
            let help = "give them to `Split::transforms`, or to `ReaderBuilder::transforms` if \
                        they are only for other splits";
            return Err(Error::config(cause).with_help(help));
        }
        Ok(())
    }

    /// The steps of a split, or of the whole dataset.
    pub fn steps_of(&self, split: Option<&str>) -> &[Step] {
        let own = split.and_then(|name| self.own_steps_of(name));
        own.or(self.transforms.as_deref()).unwrap_or_default()
    }

    /// The steps of each split that has its own, and those of the whole dataset.
    pub fn all_step_lists(&self) -> impl Iterator<Item = &Vec<Step>> {
        let of_splits = self.splits.values().flat_map(|split| &split.transforms);
        of_splits.chain(&self.transforms)
    }
}
