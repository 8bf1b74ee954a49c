//! Metrics, and writing predictions.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use candle_multitask::evaluate::{self, MetricOptions};
use candle_multitask::{Error, ErrorKind, MultiTaskReader, Result, bindings};
use pyo3::prelude::*;

use crate::arrays::{Buffer, GivenArray};
use crate::batch::Record;
use crate::errors::OrRaise;
use crate::reader::Reader;
use crate::task::Task;
use crate::waiting::run;
use candle_multitask::bindings::DetectionArrays;

pub fn map_arrays<A, B>(
    (boxes, classes, scores, masks, keypoints): DetectionArrays<A>,
    change: impl Fn(A) -> B + Copy,
) -> DetectionArrays<B> {
    (
        change(boxes),
        change(classes),
        change(scores),
        masks.map(change),
        keypoints.map(change),
    )
}

#[pyfunction]
pub fn object_values(py: Python<'_>, found: DetectionArrays<GivenArray>) -> PyResult<Buffer> {
    let found = map_arrays(found, |it| it.0);
    run(py, move || bindings::object_values(found)).map(Buffer)
}

#[pyclass(module = "candle_multitask._native")]
pub struct Metrics {
    task: candle_multitask::Task,
    empty: evaluate::Metrics,
    total: evaluate::Metrics,
}

impl Metrics {
    /// Lets `add` fill an accumulator of its own, and merges that. So Python threads may add at the
    /// same time, and a call that is interrupted adds nothing.
    fn add_with<F>(this: &Bound<'_, Self>, add: F) -> PyResult<()>
    where
        F: FnOnce(&mut evaluate::Metrics, &candle_multitask::Task) -> Result<()> + Send + 'static,
    {
        let py = this.py();
        let task = this.try_borrow()?.task.clone();
        let mut part = this.try_borrow()?.empty.clone();
        let part = run(py, move || add(&mut part, &task).map(|()| part))?;
        let merged = this.try_borrow_mut()?.total.merge(&part);
        merged.or_raise(py)
    }
}

#[pymethods]
impl Metrics {
    #[new]
    fn new(
        py: Python<'_>,
        task: &Task,
        average: Option<&str>,
        crop: Option<&str>,
        range: Option<[f64; 2]>,
        align: Option<&str>,
        one_channel: Option<&str>,
    ) -> PyResult<Self> {
        let mut options = MetricOptions::new();
        if let Some(name) = average {
            options = options.average(bindings::average(name).or_raise(py)?);
        }
        if let Some(name) = crop {
            options = options.crop(bindings::crop(name).or_raise(py)?);
        }
        if let Some([low, high]) = range {
            options = options.range(low, high);
        }
        if let Some(name) = align {
            options = options.align(bindings::align(name).or_raise(py)?);
        }
        if let Some(name) = one_channel {
            options = options.one_channel(bindings::one_channel(name).or_raise(py)?);
        }
        let empty = evaluate::Metrics::new(&task.0, &options).or_raise(py)?;
        Ok(Self {
            task: task.0.clone(),
            total: empty.clone(),
            empty,
        })
    }

    fn add(
        this: &Bound<'_, Self>,
        id: String,
        prediction: GivenArray,
        truth: GivenArray,
    ) -> PyResult<()> {
        Self::add_with(this, move |metrics, task| {
            bindings::add_image(metrics, task, &id, prediction.0, truth.0)
        })
    }

    fn add_prediction(
        this: &Bound<'_, Self>,
        reader: &Reader,
        task: String,
        id: String,
        values: GivenArray,
        provenance: bindings::PlainProvenance,
    ) -> PyResult<()> {
        let reader = reader.0.clone();
        Self::add_with(this, move |metrics, _| {
            let prediction = bindings::prediction(&reader, &task, &id, values.0, provenance)?;
            metrics.add_prediction(&reader, &prediction)
        })
    }

    fn add_batch(
        this: &Bound<'_, Self>,
        record: &Record,
        truth: Option<GivenArray>,
        mask: Option<GivenArray>,
        prediction: GivenArray,
    ) -> PyResult<()> {
        let batch = record.0.clone();
        let truth = GivenArray::if_any(truth);
        let mask = GivenArray::if_any(mask);
        Self::add_with(this, move |metrics, task| {
            bindings::add_batch(metrics, task, batch, truth, mask, prediction.0)
        })
    }

    fn merge(this: &Bound<'_, Self>, state: String) -> PyResult<()> {
        Self::add_with(this, move |metrics, _| {
            bindings::merge_metrics(metrics, &state)
        })
    }

    fn reset(&mut self) {
        self.total.reset();
    }

    fn state(&self) -> String {
        bindings::metrics_state(&self.total)
    }

    fn samples(&self) -> usize {
        self.total.samples()
    }

    fn results(&self) -> String {
        self.total.to_json().to_string()
    }
}

#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Writer {
    reader: MultiTaskReader,
    /// `None` once it is finished. Writes share it, and finishing waits for them.
    writer: Arc<RwLock<Option<evaluate::Writer>>>,
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        py: Python<'_>,
        reader: &Reader,
        folder: PathBuf,
        formats: Vec<(String, String)>,
        dataset_encoding: bool,
    ) -> PyResult<Self> {
        reader.run(py, move |reader| {
            // A wrong name must not leave an unfinished writer behind.
            let named = formats.iter().map(|(_, name)| bindings::file_format(name));
            let named = named.collect::<Result<Vec<_>>>()?;
            let mut writer = evaluate::Writer::new(reader, folder)?;
            for ((task, _), format) in formats.iter().zip(named) {
                writer = writer.format(task, format)?;
            }
            Ok(Self {
                reader: reader.clone(),
                warnings: writer.warnings().to_vec(),
                writer: Arc::new(RwLock::new(Some(writer.dataset_encoding(dataset_encoding)))),
            })
        })
    }

    fn write(
        &self,
        py: Python<'_>,
        task: String,
        id: String,
        values: GivenArray,
        provenance: bindings::PlainProvenance,
    ) -> PyResult<PathBuf> {
        let reader = self.reader.clone();
        let writer = self.writer.clone();
        run(py, move || {
            let prediction = bindings::prediction(&reader, &task, &id, values.0, provenance)?;
            match &*writer.read().unwrap_or_else(PoisonError::into_inner) {
                Some(writer) => writer.write(&prediction),
                None => Err(Error::new(ErrorKind::State, "the writer is finished")
                    .with_help("make a new one for the same folder")),
            }
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let writer = self.writer.clone();
        run(py, move || {
            let writer = writer
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .take();
            writer.map_or(Ok(()), evaluate::Writer::finish)
        })
    }
}
