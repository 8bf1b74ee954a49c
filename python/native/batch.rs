//! A batch on its way to Python.

use candle_multitask::Batch;
use candle_multitask::bindings::{self, FinishedBatch};
use pyo3::prelude::*;

use crate::arrays::Buffer;
use crate::errors::{OrRaise, exception};

/// All that is known of a batch but its arrays.
#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Record(pub Batch);

/// A batch's record, and the buffer of each key.
pub type Parts = (Record, Vec<(String, Buffer)>);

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
