//! Arrays on their way to NumPy and back. `_arrays.py` is the other half.

use candle_multitask::Array;
use candle_multitask::bindings::{self, WritableArray};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyTuple;

use crate::errors::OrRaise;

/// Memory for NumPy to view. It is freed or reused when the last view is gone.
#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Buffer(pub WritableArray);

/// Version 3 of NumPy's array interface.
#[derive(IntoPyObject)]
struct ArrayInterface<'py> {
    version: u32,
    shape: Bound<'py, PyTuple>,
    typestr: String,
    /// The address, and whether it is read-only.
    data: (usize, bool),
}

#[pymethods]
impl Buffer {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<ArrayInterface<'py>> {
        let array = &self.0;
        Ok(ArrayInterface {
            version: 3,
            shape: PyTuple::new(py, array.shape())?,
            typestr: array.type_string(),
            data: (array.address(), false),
        })
    }
}

/// An array from Python, which comes as its dtype's name, its shape and its bytes.
pub struct GivenArray(pub Array);

impl FromPyObject<'_, '_> for GivenArray {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (dtype, shape, bytes): (String, Vec<usize>, PyBackedBytes) = given.extract()?;
        let array = bindings::array_from_bytes(&dtype, shape, bytes);
        array.map(Self).or_raise(given.py())
    }
}

impl GivenArray {
    pub fn if_any(given: Option<Self>) -> Option<Array> {
        given.map(|given| given.0)
    }
}
