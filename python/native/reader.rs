//! Opening a dataset, and reading from it.

use std::collections::HashMap;
use std::path::PathBuf;

use candle_multitask::bindings::{self, DerivedTask};
use candle_multitask::{Limits, MultiTaskReader, ReaderBuilder, Result, Statistics};
use pyo3::prelude::*;

use crate::arrays::{Buffer, GivenArray};
use crate::batch::{Parts, Record, into_parts};
use crate::errors::OrRaise;
use crate::evaluate::map_arrays;
use crate::hooks::{Hook, registry_with};
use crate::task::Task;
use crate::waiting::run;
use candle_multitask::bindings::DetectionArrays;

/// The keys of `ReaderOptions` in `_options.py`, with documents as either a file or JSON.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    split: Option<String>,
    manifest_file: Option<PathBuf>,
    manifest_json: Option<String>,
    /// The steps of `manifest_json` that are Python's.
    hooks: Vec<Hook>,
    statistics_file: Option<PathBuf>,
    statistics_json: Option<String>,
    statistics_from: Option<String>,
    holes: Option<String>,
    inputs: Option<Vec<String>>,
    threads: Option<usize>,
    cache_dir: Option<PathBuf>,
    no_cache: bool,
    storage_options: HashMap<String, String>,
    download_cache: Option<PathBuf>,
    download_cache_bytes: u64,
    max_array_bytes: Option<u64>,
    max_annotation_bytes: Option<u64>,
    max_header_bytes: Option<u64>,
    max_manifest_bytes: Option<u64>,
    max_nesting: Option<usize>,
}

impl Options {
    fn apply(self, mut builder: ReaderBuilder) -> Result<ReaderBuilder> {
        builder = builder.manifest().limits(self.limits());
        builder = builder.registry(registry_with(self.hooks));
        if let Some(split) = self.split {
            builder = builder.split(split);
        }
        if let Some(path) = self.manifest_file {
            builder = builder.manifest_file(path);
        }
        if let Some(json) = self.manifest_json {
            builder = bindings::with_manifest(builder, json);
        }
        if let Some(path) = self.statistics_file {
            builder = builder.statistics(Statistics::load(path)?);
        }
        if let Some(json) = self.statistics_json {
            builder = builder.statistics(bindings::statistics_from_json(&json)?);
        }
        if let Some(split) = self.statistics_from {
            builder = builder.statistics_from(split);
        }
        if let Some(name) = self.holes {
            builder = bindings::with_holes(builder, &name)?;
        }
        if let Some(tasks) = self.inputs {
            builder = builder.inputs(tasks);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(folder) = self.cache_dir {
            builder = builder.cache_dir(folder);
        }
        if self.no_cache {
            builder = builder.no_cache();
        }
        for (key, value) in self.storage_options {
            builder = builder.storage_option(key, value);
        }
        if let Some(folder) = self.download_cache {
            builder = builder.download_cache(folder, self.download_cache_bytes);
        }
        Ok(builder)
    }

    fn limits(&self) -> Limits {
        let given = bindings::GivenLimits {
            array_bytes: self.max_array_bytes,
            annotation_bytes: self.max_annotation_bytes,
            header_bytes: self.max_header_bytes,
            manifest_bytes: self.max_manifest_bytes,
            nesting: self.max_nesting,
        };
        given.or_defaults()
    }
}

#[derive(FromPyObject)]
enum Root {
    Path(PathBuf),
    /// The number of samples, and what gives each.
    Function(usize, Hook),
}

/// A dataset that has been described and not yet opened.
#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Builder(ReaderBuilder);

#[pymethods]
impl Builder {
    #[new]
    fn new(py: Python<'_>, root: Root, options: Options) -> PyResult<Self> {
        let builder = match root {
            Root::Path(path) => MultiTaskReader::builder(path),
            Root::Function(length, hook) => {
                ReaderBuilder::from_function(length, move |index| hook.sample(index))
            }
        };
        run(py, move || options.apply(builder)).map(Self)
    }

    fn split(&self, name: &str) -> Self {
        Self(self.0.clone().split(name))
    }

    fn build(&self, py: Python<'_>) -> PyResult<Reader> {
        let builder = self.0.clone();
        run(py, move || builder.build()).map(Reader)
    }

    /// The findings as JSON, and as the command prints them.
    fn check(&self, py: Python<'_>) -> PyResult<(String, String)> {
        let builder = self.0.clone();
        run(py, move || {
            let findings = builder.check()?;
            Ok((findings.to_json().to_string(), findings.to_string()))
        })
    }
}

#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Reader(pub MultiTaskReader);

impl Reader {
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&MultiTaskReader) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let reader = self.0.clone();
        run(py, move || work(&reader))
    }
}

#[pymethods]
impl Reader {
    fn ids(&self) -> Vec<&str> {
        self.0.ids().collect()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn splits(&self) -> Vec<(&str, usize)> {
        self.0.splits().collect()
    }

    fn is_held_out(&self) -> bool {
        bindings::is_held_out(&self.0)
    }

    fn task_names(&self) -> Vec<String> {
        let tasks = self.0.described_tasks();
        let delivered = tasks.filter(|task| task.is_delivered());
        delivered.map(|task| task.name().to_owned()).collect()
    }

    fn task(&self, py: Python<'_>, name: String) -> PyResult<Task> {
        self.run(py, move |reader| reader.task(&name).cloned())
            .map(Task)
    }

    fn split(&self, py: Python<'_>, name: String) -> PyResult<Self> {
        self.run(py, move |reader| reader.split(&name)).map(Self)
    }

    fn with_tasks(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Self> {
        self.run(py, move |reader| reader.with_tasks(names))
            .map(Self)
    }

    fn with_transforms(
        &self,
        py: Python<'_>,
        steps: String,
        hooks: Vec<Hook>,
        frames: Option<String>,
        shapes: Option<String>,
    ) -> PyResult<Self> {
        let registry = registry_with(hooks);
        let change = move |reader: &_| {
            bindings::with_transforms(
                reader,
                &registry,
                &steps,
                frames.as_deref(),
                shapes.as_deref(),
            )
        };
        self.run(py, change).map(Self)
    }

    fn derive(
        &self,
        py: Python<'_>,
        name: String,
        hook: Hook,
        inputs: Vec<String>,
        keys: String,
        fingerprint: Option<String>,
    ) -> PyResult<Self> {
        self.run(py, move |reader| {
            let function = move |inputs| hook.derive(inputs);
            DerivedTask::added_to(reader, &name, &keys, inputs, fingerprint, function).map(Self)
        })
    }

    fn subset(&self, py: Python<'_>, ids: Vec<String>) -> PyResult<Self> {
        self.run(py, move |reader| reader.subset(ids)).map(Self)
    }

    fn random_split(&self, py: Python<'_>, shares: Vec<f64>, seed: u64) -> PyResult<Vec<Self>> {
        let parts = self.run(py, move |reader| reader.random_split(&shares, seed))?;
        Ok(parts.into_iter().map(Self).collect())
    }

    /// The two readers of the first fold, then those of the second, and so on.
    fn folds(&self, py: Python<'_>, count: usize, seed: u64) -> PyResult<Vec<Self>> {
        let folds = self.run(py, move |reader| reader.folds(count, seed))?;
        Ok(folds
            .into_iter()
            .flat_map(<[_; 2]>::from)
            .map(Self)
            .collect())
    }

    fn manifest(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, |reader| Ok(reader.manifest()?.to_string()))
    }

    fn sample(&self, py: Python<'_>, id: String, seed: u64, epoch: u64) -> PyResult<Parts> {
        self.run(py, move |reader| bindings::sample(reader, id, seed, epoch))
            .map(into_parts)
    }

    fn raw_sample(&self, py: Python<'_>, id: String) -> PyResult<Parts> {
        self.run(py, move |reader| bindings::raw_sample(reader, id))
            .map(into_parts)
    }

    fn batch(&self, py: Python<'_>, ids: Vec<String>, seed: u64) -> PyResult<Parts> {
        self.run(py, move |reader| bindings::batch(reader, ids, seed))
            .map(into_parts)
    }

    fn statistics(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, |reader| Ok(reader.statistics()?.to_json().to_string()))
    }

    fn restore_objects(
        &self,
        py: Python<'_>,
        task: String,
        record: &Record,
        found: Vec<DetectionArrays<GivenArray>>,
    ) -> PyResult<Vec<(String, DetectionArrays<Buffer>, bindings::PlainProvenance)>> {
        let batch = record.0.clone();
        let found = found
            .into_iter()
            .map(|it| map_arrays(it, |it| it.0))
            .collect();
        let restore = move |reader: &_| bindings::restore_objects(reader, &task, &batch, found);
        let restored = self.run(py, restore)?.into_iter();
        Ok(restored
            .map(|(id, arrays, known)| (id, map_arrays(arrays, Buffer), known))
            .collect())
    }

    fn restore(
        &self,
        py: Python<'_>,
        task: String,
        record: &Record,
        prediction: GivenArray,
        one_channel: Option<&str>,
    ) -> PyResult<Vec<(String, Buffer, bindings::PlainProvenance)>> {
        let one_channel = one_channel
            .map(bindings::one_channel)
            .transpose()
            .or_raise(py)?;
        let batch = record.0.clone();
        let restore =
            move |reader: &_| bindings::restore(reader, &task, &batch, prediction.0, one_channel);
        let restored = self.run(py, restore)?.into_iter();
        Ok(restored
            .map(|each| (each.id, Buffer(each.values), each.provenance))
            .collect())
    }
}
