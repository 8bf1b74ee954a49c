//! A batch on its way to Python.

use candle_multitask::Batch;
use candle_multitask::bindings::{self, FinishedBatch, Texts};
use pyo3::prelude::*;

use crate::arrays::{Buffer, GivenArray};
use crate::errors::{OrRaise, exception};
use crate::waiting::run;

/// All that is known of a batch but its arrays.
#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Record(pub Batch);

/// A batch's record, and the buffer of each key.
pub type Parts = (Record, Vec<(String, Buffer)>);

/// A key, the length of its axis of frames, and its strings.
pub type PlainTexts = (String, Option<usize>, Vec<String>);

pub fn plain_texts((key, texts): (&String, &Texts)) -> PlainTexts {
    (key.clone(), texts.frame_axis, texts.each.clone())
}

pub fn into_parts(finished: FinishedBatch) -> Parts {
    let arrays = finished.arrays.into_iter();
    let buffers = arrays.map(|(key, array)| (key, Buffer(array)));
    (Record(finished.batch), buffers.collect())
}

#[pymethods]
impl Record {
    fn ids(&self) -> &[String] {
        self.0.ids()
    }

    fn datasets(&self) -> &[usize] {
        self.0.datasets()
    }

    fn repeats(&self) -> &[bool] {
        self.0.repeats()
    }

    fn texts(&self) -> Vec<PlainTexts> {
        bindings::texts(&self.0).map(plain_texts).collect()
    }

    fn frames_with_objects(&self, py: Python<'_>, task: &str) -> PyResult<Option<Vec<Vec<bool>>>> {
        bindings::frames_with_objects(&self.0, task).or_raise(py)
    }

    fn frame_ids(&self, py: Python<'_>, task: &str) -> PyResult<Vec<Option<&str>>> {
        self.0.frame_ids(task).or_raise(py)
    }

    fn task_names(&self) -> Vec<&str> {
        bindings::task_names(&self.0)
    }

    fn draws(&self, py: Python<'_>) -> PyResult<((u64, usize), Vec<u32>)> {
        bindings::draws(&self.0).or_raise(py)
    }

    fn sheet(
        &self,
        py: Python<'_>,
        arrays: Vec<(String, GivenArray)>,
        rows: usize,
    ) -> PyResult<Vec<u8>> {
        let batch = self.0.clone();
        let arrays = arrays.into_iter().map(|(key, it)| (key, it.0)).collect();
        run(py, move || bindings::sheet(batch, arrays, rows))
    }

    fn present(&self, key: &str) -> Option<&[bool]> {
        self.0.present(key)
    }

    fn warps(&self, py: Python<'_>, key: &str) -> PyResult<Option<Buffer>> {
        Ok(bindings::warps(&self.0, key).or_raise(py)?.map(Buffer))
    }

    fn skipped<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let errors = self.0.skipped().iter();
        errors.map(|error| exception(py, error)).collect()
    }
}
