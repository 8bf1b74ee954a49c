//! Choosing how a dataset is opened.

use std::path::PathBuf;
use std::sync::Arc;

use candle_core::Device;

use super::view::{MultiTaskReader, Settings};
use crate::dataset::pack::Pack;
use crate::dataset::statistics::Statistics;
use crate::dataset::{Cache, Missing};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::{self, Remote, Source};
use crate::limits::Limits;
use crate::reader::manifest::{self, Description, Registry, Split};
use crate::runtime::threads::{self, Progress, Workers};
use crate::task::{Normalization, Task};
use crate::transform::Step;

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
    root: PathBuf,
    /// Whether to read a manifest, and from where if not from the root.
    manifest: Option<Option<PathBuf>>,
    registry: Registry,
    description: Description,
    split: Option<String>,
    device: Device,
    threads: Option<usize>,
    progress: Option<Progress>,
    cache: Option<Cache>,
    trust_stored: bool,
    limits: Limits,
    remote: Remote,
}

impl ReaderBuilder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            manifest: None,
            registry: Registry::new(),
            description: Description::default(),
            split: None,
            device: Device::Cpu,
            threads: None,
            progress: None,
            cache: Cache::of_user(),
            trust_stored: true,
            limits: Limits::default(),
            remote: Remote::default(),
        }
    }

    /// Starts from `multitask.json` in the root.
    pub fn manifest(self) -> Self {
        Self {
            manifest: Some(None),
            ..self
        }
    }

    /// Starts from a manifest elsewhere. The paths in it are still relative to the root.
    pub fn manifest_file(self, path: impl Into<PathBuf>) -> Self {
        Self {
            manifest: Some(Some(path.into())),
            ..self
        }
    }

    /// The kinds and steps that the manifest can name.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Adds a task, or replaces the manifest's of that name.
    pub fn task(mut self, task: impl Into<Task>) -> Self {
        self.description.tasks.push(task.into());
        self
    }

    /// The default normalization. It skips labels, normals, intrinsics and vectors.
    pub fn normalization(mut self, normalization: Normalization) -> Self {
        self.description.normalization = Some(normalization);
        self
    }

    /// Normalizes by these statistics in place of the dataset's own.
    pub fn statistics(mut self, statistics: Statistics) -> Self {
        self.description.statistics = Some(statistics);
        self
    }

    /// What happens to a sample that lacks a task.
    pub fn missing(mut self, missing: Missing) -> Self {
        self.description.missing = Some(missing);
        self
    }

    /// Appends a step. The steps given to the builder replace all of the manifest's, its splits' included.
    pub fn transform(mut self, step: impl Into<Step>) -> Self {
        self.description
            .transforms
            .get_or_insert_default()
            .push(step.into());
        self
    }

    /// Replaces all steps so far, the manifest's included. With none, they are only switched off.
    pub fn transforms(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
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
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: device.clone(),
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

    /// Calls `progress` from worker threads with a long job's name, the items done, and the items in all.
    pub fn progress(self, progress: impl Fn(&str, usize, usize) + Send + Sync + 'static) -> Self {
        Self {
            progress: Some(Arc::new(progress)),
            ..self
        }
    }

    /// Where statistics are cached. Default: `candle-multitask` in the user's cache folder.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self {
            cache: Some(Cache(folder.into())),
            ..self
        }
    }

    /// Computes statistics from the data, whatever the cache or a pack holds, and stores none.
    pub fn no_cache(self) -> Self {
        Self {
            cache: None,
            trust_stored: false,
            ..self
        }
    }

    /// The bounds on input.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// A setting for an `s3://` root, in place of the environment variable of that name, such as `AWS_ENDPOINT_URL`.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.remote.options.push((key.into(), value.into()));
        self
    }

    /// Keeps up to `bytes` of what is downloaded from an `s3://` root in `folder`. The oldest go first.
    pub fn download_cache(mut self, folder: impl Into<PathBuf>, bytes: u64) -> Self {
        self.remote.cache = Some((folder.into(), bytes));
        self
    }

    /// Lists the files and checks the description. No sample is read.
    pub fn build(self) -> Result<MultiTaskReader> {
        self.open(None)
    }

    /// The root, the threads and the limits, without reading anything.
    pub(crate) fn connect(&self) -> Result<(Arc<dyn Source>, Workers, Limits)> {
        let source = source::open(&self.root, &self.remote)?;
        let enough = threads::cores().max(if source.is_local() { 1 } else { REMOTE_THREADS });
        let workers = Workers {
            threads: self.threads.unwrap_or(enough),
            progress: self.progress.clone(),
        };
        Ok((source, workers, self.limits))
    }

    /// With `faults`, what is wrong with single files goes there, and missing ones are allowed.
    pub(crate) fn open(self, faults: Option<&mut Vec<Error>>) -> Result<MultiTaskReader> {
        let (source, workers, limits) = self.connect()?;
        let pack = Pack::open(&source, &limits)?;
        let read = |path: &Option<PathBuf>| {
            manifest::read(&*source, path.as_deref(), &self.registry, &limits)
        };
        let (written, manifest) = self.manifest.as_ref().map(read).transpose()?.unzip();
        let description = written.unwrap_or_default().overridden_by(self.description);
        let settings = Settings {
            source,
            pack,
            workers,
            cache: self.cache,
            trust_stored: self.trust_stored,
            limits,
            device: self.device,
        };
        MultiTaskReader::assemble(Arc::new(settings), description, self.split, faults).map_err(
            |error| match manifest {
                Some(manifest) if matches!(error.kind(), ErrorKind::Config | ErrorKind::Cycle) => {
                    error.in_file(manifest)
                }
                _ => error,
            },
        )
    }
}

impl std::fmt::Debug for ReaderBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ReaderBuilder")
            .field("root", &self.root)
            .field("tasks", &self.description.tasks)
            .finish_non_exhaustive()
    }
}
