//! What a reader is, and narrower views of it.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use candle_core::Device;
use indexmap::IndexMap;

use super::builder::ReaderBuilder;
use crate::batch::Recipe;
use crate::dataset::pack::Pack;
use crate::dataset::statistics::TaskStatistics;
use crate::dataset::{Cache, Dataset, Missing};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::Source;
use crate::limits::Limits;
use crate::reader::manifest::{Description, Split};
use crate::runtime::threads::Workers;
use crate::task::Representation;
use crate::transform::Pipeline;
use crate::wording;

/// What stays the same when a reader's tasks change.
pub(crate) struct Settings {
    pub source: Arc<dyn Source>,
    pub pack: Option<Arc<Pack>>,
    pub workers: Workers,
    pub cache: Option<Cache>,
    /// Whether a pack's statistics may be used.
    pub trust_stored: bool,
    pub limits: Limits,
    pub device: Device,
}

/// What all views of a reader share.
pub(crate) struct Opened {
    pub description: Description,
    pub dataset: Arc<Dataset>,
    /// The samples that the missing-data policy keeps, in all and in each split.
    pub all: Arc<[u32]>,
    pub splits: IndexMap<String, Arc<[u32]>>,
    /// The statistics that tasks are normalized by, as far as they have been needed.
    pub measured: Mutex<HashMap<usize, TaskStatistics>>,
}

/// A dataset of several tasks per sample, as normalized and transformed tensors.
///
/// It is `Send + Sync` and cheap to clone. Opening it reads no sample: statistics are computed, or taken from the
/// cache, when they are first needed.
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
    pub(crate) settings: Arc<Settings>,
    pub(crate) opened: Arc<Opened>,
    pub(crate) split: Option<String>,
    pub(crate) samples: Arc<[u32]>,
    pub(crate) pipeline: Pipeline,
    /// The places of the tasks that are delivered.
    pub(crate) delivered: Vec<usize>,
    pub(super) recipe: OnceLock<Arc<Recipe>>,
}

impl MultiTaskReader {
    /// Opens the folder, pack or `s3://` URL that `multitask.json` in its root describes.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::builder(root).manifest().build()
    }

    /// Describes the dataset at `root` in code, or adds to its manifest.
    pub fn builder(root: impl AsRef<Path>) -> ReaderBuilder {
        ReaderBuilder::new(PathBuf::from(root.as_ref()))
    }

    pub(super) fn assemble(
        settings: Arc<Settings>,
        description: Description,
        split: Option<String>,
        faults: Option<&mut Vec<Error>>,
    ) -> Result<Self> {
        let (strict, mut found) = (faults.is_none(), Vec::new());
        let dataset = Dataset::open(
            settings.source.clone(),
            settings.pack.clone(),
            &description.tasks,
            settings.limits,
            &mut found,
        )?;
        // Folders list their files in any order, and the message should not.
        found.sort_by_key(|fault| {
            (
                fault.file() == Some(&settings.source.locate("")),
                fault.headline(),
            )
        });
        if let Some(first) = found.first().filter(|_| strict) {
            return Err(first.clone());
        }
        let kept = |&sample: &u32| {
            description.missing != Some(Missing::Drop) || dataset.is_complete(sample)
        };
        let mut splits = IndexMap::new();
        for (name, Split { selection, .. }) in &description.splits {
            match selection
                .resolve(&dataset.index.ids, &*settings.source, &settings.limits)
                .map_err(|error| error.within(format!("split {name:?}")))
            {
                Ok(samples) => {
                    drop(splits.insert(name.clone(), samples.into_iter().filter(kept).collect()))
                }
                // Splits that are not in use need not have been downloaded.
                Err(_)
                    if split
                        .as_ref()
                        .is_some_and(|chosen| chosen != name && name != "train") => {}
                Err(error) if strict => return Err(error),
                Err(error) => found.push(error),
            }
        }
        for steps in description
            .splits
            .values()
            .filter_map(|split| split.transforms.as_ref())
            .chain(&description.transforms)
        {
            Pipeline::new(steps.clone())?.check(&dataset.graph.tasks)?;
        }
        faults
            .into_iter()
            .for_each(|faults| faults.append(&mut found));

        let (all, delivered): (Arc<[u32]>, _) = (
            (0..dataset.index.ids.len() as u32).filter(kept).collect(),
            (0..description.tasks.len()).collect(),
        );
        let opened = Arc::new(Opened {
            description,
            dataset: Arc::new(dataset),
            all: all.clone(),
            splits,
            measured: Mutex::default(),
        });
        let whole = Self {
            settings,
            opened,
            split: None,
            samples: all,
            pipeline: Pipeline::default(),
            delivered,
            recipe: OnceLock::new(),
        };
        let reader = whole.selecting(split)?;
        if strict { reader.checked() } else { Ok(reader) }
    }

    pub(crate) fn selecting(&self, split: Option<String>) -> Result<Self> {
        let Opened {
            description,
            all,
            splits,
            ..
        } = &*self.opened;
        let unknown = |name| {
            wording::unknown(
                ErrorKind::Missing,
                "split",
                name,
                splits.keys().map(String::as_str),
            )
        };
        let samples = split
            .as_deref()
            .map_or(Ok(all), |name| {
                splits.get(name).ok_or_else(|| unknown(name))
            })?
            .clone();
        let steps = split
            .as_ref()
            .and_then(|name| description.splits[name].transforms.as_ref())
            .or(description.transforms.as_ref());
        let pipeline = Pipeline::new(steps.into_iter().flatten().cloned())?;
        Ok(Self {
            split,
            samples,
            pipeline,
            recipe: OnceLock::new(),
            ..self.clone()
        })
    }

    fn checked(self) -> Result<Self> {
        if self.missing() == Missing::Raise {
            self.dataset().refuse_gaps(&self.samples)?;
        }
        if !self.samples.is_empty() {
            return Ok(self);
        }
        let example = self.dataset().index.ids.iter().next().unwrap_or_default();
        let (cause, help) = match &self.split {
            Some(name) if !self.opened.all.is_empty() => (
                format!("the split {name:?} has no samples"),
                format!("ids here look like {example:?}"),
            ),
            _ => (
                "no sample has all tasks".to_owned(),
                "let \"files\" give every task the same ids, or see `multitask check`".to_owned(),
            ),
        };
        Err(Error::new(ErrorKind::Missing, cause)
            .in_file(self.settings.source.locate(""))
            .with_help(help))
    }

    pub(crate) fn dataset(&self) -> &Arc<Dataset> {
        &self.opened.dataset
    }

    pub(crate) fn missing(&self) -> Missing {
        self.opened.description.missing.unwrap_or_default()
    }

    /// The same dataset with only the samples of a split, and its transforms.
    pub fn split(&self, name: &str) -> Result<Self> {
        self.selecting(Some(name.to_owned()))?.checked()
    }

    /// The same samples with only some tasks, in this order. Other files are read only where these depend on them.
    pub fn with_tasks(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let places = names
            .into_iter()
            .map(|name| self.dataset().graph.find(name.as_ref()))
            .collect::<Result<indexmap::IndexSet<_>>>()?;
        Ok(Self {
            delivered: places.into_iter().collect(),
            recipe: OnceLock::new(),
            ..self.clone()
        })
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// Whether there are no samples, which an open reader never has.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The samples' ids, in natural order: `2` before `10`.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.samples.iter().map(|&sample| self.dataset().id(sample))
    }

    /// Each split's name and number of samples.
    pub fn splits(&self) -> impl Iterator<Item = (&str, usize)> {
        self.opened
            .splits
            .iter()
            .map(|(name, samples)| (name.as_str(), samples.len()))
    }

    /// What each task's data means. Unlike [`tasks`](Self::tasks), this never computes statistics.
    pub fn representations(&self) -> impl Iterator<Item = &dyn Representation> {
        self.delivered
            .iter()
            .map(|&task| self.dataset().graph.tasks[task].representation())
    }

    /// The ids that lack a task. Under [`Missing::Drop`], those that were dropped from the whole dataset for it.
    pub fn missing_ids(&self, task: &str) -> Result<Vec<&str>> {
        let (dataset, task) = (self.dataset(), self.dataset().graph.find(task)?);
        let samples = if self.missing() == Missing::Drop {
            (0..dataset.index.ids.len() as u32).collect()
        } else {
            self.samples.to_vec()
        };
        Ok(samples
            .into_iter()
            .filter(|&sample| !dataset.has(task, sample))
            .map(|sample| dataset.id(sample))
            .collect())
    }

    /// Where tensors are delivered.
    pub fn device(&self) -> &Device {
        &self.settings.device
    }
}

impl fmt::Debug for MultiTaskReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (root, tasks) = (
            self.settings.source.locate(""),
            self.representations().collect::<Vec<_>>(),
        );
        f.debug_struct("MultiTaskReader")
            .field("root", &root)
            .field("split", &self.split)
            .field("samples", &self.len())
            .field("tasks", &tasks)
            .finish()
    }
}
