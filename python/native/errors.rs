//! The crate's errors as `candle_multitask.Error`.

use candle_multitask::Error;
use pyo3::prelude::*;

/// The exception with an error's text and all its parts.
pub fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let class = py.import("candle_multitask._errors")?.getattr("Error")?;
    let exception = class.call1((error.to_string(),))?;
    exception.setattr("kind", format!("{:?}", error.kind()).to_lowercase())?;
    exception.setattr("cause", error.cause())?;
    exception.setattr("file", error.file())?;
    exception.setattr("task", error.task())?;
    exception.setattr("sample", error.sample())?;
    exception.setattr("help", error.help())?;
    let source = std::error::Error::source(error);
    if let Some(raised) = source.and_then(|source| source.downcast_ref::<PyErr>()) {
        exception.setattr("__cause__", raised.clone_ref(py).into_value(py))?;
    }
    Ok(exception)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|error| Err(PyErr::from_value(exception(py, &error)?)))
    }
}
