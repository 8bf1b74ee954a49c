//! A dataset with its description and splits: what all views of a reader share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use candle_core::Device;
use indexmap::IndexMap;

use super::held_out::{TRAIN, check_statistics_from};
use super::manifest::Description;
use super::normalization::{are_from_pack, check_normalize_as};
use crate::dataset::pack::Pack;
use crate::dataset::statistics::Cache;
use crate::dataset::{
    ClipSettings, ClipShape, Clips, Dataset, DatasetRoot, Missing, SampleFunction, SampleId, TaskId,
};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Formats;
use crate::io::source::FileTree;
use crate::limits::Limits;
use crate::runtime::threads::Workers;
use crate::task::TaskStatistics;
use crate::transform::Pipeline;
use crate::wording;

/// What stays the same when a reader's tasks change.
pub(crate) struct Settings {
    pub source: Arc<dyn FileTree>,
    pub pack: Option<Arc<Pack>>,
    /// What gives the samples, in place of the files of `source`.
    pub function: Option<Arc<SampleFunction>>,
    pub workers: Workers,
    pub cache: Option<Cache>,
    /// Whether a pack's statistics may be used.
    pub trusts_pack: bool,
    pub limits: Limits,
    pub formats: Formats,
    pub device: Device,
    pub has_given_device: bool,
}

impl Settings {
    fn root(&self, description: &Description) -> Result<DatasetRoot> {
        let Some(pack) = &self.pack else {
            let root = description.root_in(&self.source, &self.workers, self.cache.as_ref())?;
            let function = self.function.clone();
            return Ok(DatasetRoot { function, ..root });
        };
        if let Some(archives) = &description.archives
            && archives != pack.archives()
            && !description.is_unlabelled
        {
            let cause = format!("it was packed with the \"archives\" {:?}", pack.archives());
            return Err(Error::config(cause).with_help("restore the key, or pack the dataset anew"));
        }
        Ok(DatasetRoot {
            tree: self.source.clone(),
            pack: Some(pack.clone()),
            sequence: description.sequence.unwrap_or_default(),
            function: None,
            workers: self.workers.clone(),
        })
    }
}

pub(crate) struct OpenDataset {
    pub settings: Arc<Settings>,
    pub description: Description,
    pub dataset: Arc<Dataset>,
    /// The samples of the whole dataset.
    pub all: Arc<Clips>,
    /// Those of each split.
    pub splits: IndexMap<String, Arc<Clips>>,
    /// Why each of the other splits cannot be used.
    unusable_splits: HashMap<String, Error>,
    /// The frames whose statistics normalize, if a random split or a fold has drawn them.
    pub training_part: Option<Arc<[SampleId]>>,
    /// The statistics that tasks are normalized by, as far as they have been needed. Those for
    /// which bad files could be skipped are kept apart.
    pub measured: Mutex<HashMap<(TaskId, bool), TaskStatistics>>,
}

impl OpenDataset {
    /// Lists the files and finds the splits. What is wrong with single files or lists goes to
    /// `faults`. With a `chosen_split`, the others need not have been downloaded.
    pub fn new(
        settings: Arc<Settings>,
        description: Description,
        chosen_split: Option<&str>,
        faults: &mut Vec<Error>,
    ) -> Result<Self> {
        let dataset = Dataset::open(
            settings.root(&description)?,
            &description.tasks,
            settings.limits,
            &settings.formats,
            faults,
        )?;
        // Folders list their files in any order, and the messages should not.
        let root = dataset.root();
        faults.sort_by_key(|fault| (fault.file() == Some(&root), fault.headline()));

        let drops = description.missing == Some(Missing::Drop);
        let dataset = Arc::new(dataset);
        let clips_of = |shape, ids| Arc::new(Clips::new(dataset.clone(), shape, ids, drops));
        let shape = shape_of_whole(&dataset, &description)?;
        let mut offsets = shape.offsets().to_vec();
        let mut splits = IndexMap::new();
        let mut unusable_splits = HashMap::new();
        for (name, split) in &description.splits {
            let in_split = |error: Error| error.within(format!("split {name:?}"));
            let shape = shape_of_split(&dataset, &split.clips, &description).map_err(in_split)?;
            offsets.extend(shape.offsets());
            let is_needed = chosen_split.is_none_or(|chosen| chosen == name || name == TRAIN);
            match split.selection.resolve(&dataset, &settings.limits) {
                Ok(samples) => {
                    splits.insert(name.clone(), clips_of(shape, samples.into()));
                }
                Err(error) => {
                    let error = in_split(error);
                    faults.extend(is_needed.then(|| error.clone()));
                    unusable_splits.insert(name.clone(), error);
                }
            }
        }
        check_normalize_as(&dataset.graph)?;
        check_statistics_from(&description)?;
        for steps in description.all_step_lists() {
            let pipeline = Pipeline::new(steps.iter().cloned())?;
            pipeline.check(&dataset.graph.tasks)?;
            pipeline.check_frames(&offsets)?;
        }
        Ok(Self {
            all: clips_of(shape, dataset.samples().collect()),
            dataset,
            splits,
            unusable_splits,
            settings,
            description,
            training_part: None,
            measured: Mutex::default(),
        })
    }

    /// The same dataset, normalized by the statistics of `frames` unless its user has given any.
    pub fn normalized_by(&self, frames: Arc<[SampleId]>) -> Self {
        let mut description = self.description.clone();
        if are_from_pack(self) {
            description.statistics = None;
            description.statistics_file = None;
        }
        Self {
            settings: self.settings.clone(),
            description,
            dataset: self.dataset.clone(),
            all: self.all.clone(),
            splits: self.splits.clone(),
            unusable_splits: self.unusable_splits.clone(),
            training_part: Some(frames),
            measured: Mutex::default(),
        }
    }

    /// The samples of a split.
    pub fn split(&self, name: &str) -> Result<&Arc<Clips>> {
        self.splits.get(name).ok_or_else(|| {
            let known = self.splits.keys().map(String::as_str);
            let unknown = || wording::unknown(ErrorKind::Missing, "split", name, known);
            self.unusable_splits
                .get(name)
                .cloned()
                .unwrap_or_else(unknown)
        })
    }
}

fn shape_of_whole(dataset: &Dataset, description: &Description) -> Result<ClipShape> {
    let shape = ClipShape::new(&dataset.graph, &description.clips)?;
    let mut splits = description.splits.values();
    let has_frames = shape.has_frames() || splits.any(|split| split.clips.frames.is_some());
    if description.clips.stride.is_some() && !has_frames {
        return Err(stride_without_frames());
    }
    Ok(shape)
}

fn shape_of_split(
    dataset: &Dataset,
    own: &ClipSettings,
    description: &Description,
) -> Result<ClipShape> {
    let shape = ClipShape::new(&dataset.graph, &own.or(&description.clips))?;
    if own.stride.is_some() && !shape.has_frames() {
        return Err(stride_without_frames());
    }
    Ok(shape)
}

fn stride_without_frames() -> Error {
    Error::config("there is a \"frame_stride\", but no \"frames\" for it to spread")
        .with_help("add \"frames\" beside it, such as [0, 1], or remove it")
}
