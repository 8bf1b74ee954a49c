//! A dataset with its description and splits: what all views of a reader share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use candle_core::Device;
use indexmap::IndexMap;

use super::manifest::Description;
use super::normalization;
use crate::dataset::pack::Pack;
use crate::dataset::statistics::Cache;
use crate::dataset::{Dataset, Missing, SampleId, TaskId};
use crate::error::{Error, Result};
use crate::io::source::Source;
use crate::limits::Limits;
use crate::runtime::threads::Workers;
use crate::task::TaskStatistics;
use crate::transform::Pipeline;

/// If a split has this name, its statistics normalize every split.
const TRAIN: &str = "train";

/// What stays the same when a reader's tasks change.
pub(super) struct Settings {
    pub source: Arc<dyn Source>,
    pub pack: Option<Arc<Pack>>,
    pub workers: Workers,
    pub cache: Option<Cache>,
    /// Whether a pack's statistics may be used.
    pub trusts_pack: bool,
    pub limits: Limits,
    pub device: Device,
}

pub(super) struct OpenDataset {
    pub settings: Arc<Settings>,
    pub description: Description,
    pub dataset: Arc<Dataset>,
    /// The samples that the missing-data policy keeps.
    pub all: Arc<[SampleId]>,
    /// The same for each split.
    pub splits: IndexMap<String, Arc<[SampleId]>>,
    /// The statistics that tasks are normalized by, as far as they have been needed.
    pub measured: Mutex<HashMap<TaskId, TaskStatistics>>,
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
            settings.source.clone(),
            settings.pack.clone(),
            &description.tasks,
            settings.limits,
            faults,
        )?;
        // Folders list their files in any order, and the messages should not.
        let root = dataset.root();
        faults.sort_by_key(|fault| (fault.file() == Some(&root), fault.headline()));

        let drops = description.missing == Some(Missing::Drop);
        let is_kept = |&sample: &SampleId| !drops || dataset.has_all_tasks(sample);
        let mut splits = IndexMap::new();
        for (name, split) in &description.splits {
            let ids = &dataset.index.ids;
            let is_needed = chosen_split.is_none_or(|chosen| chosen == name || name == TRAIN);
            match split
                .selection
                .resolve(ids, &*settings.source, &settings.limits)
            {
                Ok(samples) => {
                    splits.insert(name.clone(), samples.into_iter().filter(is_kept).collect());
                }
                Err(error) if is_needed => faults.push(error.within(format!("split {name:?}"))),
                Err(_) => {}
            }
        }
        normalization::check_normalize_as(&dataset.graph)?;
        for steps in description.all_step_lists() {
            Pipeline::new(steps.iter().cloned())?.check(&dataset.graph.tasks)?;
        }
        Ok(Self {
            all: dataset.samples().filter(is_kept).collect(),
            dataset: Arc::new(dataset),
            splits,
            settings,
            description,
            measured: Mutex::default(),
        })
    }

    /// The samples whose statistics normalize every split.
    pub fn normalizing_samples(&self) -> &Arc<[SampleId]> {
        self.splits.get(TRAIN).unwrap_or(&self.all)
    }
}
