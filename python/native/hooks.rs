//! Calls from our threads into users' Python functions. `_hooks.py` is the other half.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use candle_multitask::bindings::{ColorStep, DrawnWarp, SampleMap, Texts, WarpStep, WritableArray};
use candle_multitask::transform::Step;
use candle_multitask::{Array, Error, ErrorKind, Registry, Result, Stored};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

use crate::arrays::{Buffer, GivenArray};
use crate::batch::{PlainTexts, plain_texts};

/// How long an interpreter that exits waits for the functions that are running.
const LONGEST_EXIT: Duration = Duration::from_secs(10);

/// A Python object that any thread may call.
#[derive(Clone)]
pub struct Hook(Arc<Py<PyAny>>);

impl FromPyObject<'_, '_> for Hook {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(given.to_owned().unbind())))
    }
}

impl Hook {
    /// Holds the GIL for one call. Whatever that raises becomes the source of an error.
    fn call<T, Arguments>(&self, arguments: Arguments) -> Result<T>
    where
        T: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr>,
        Arguments: for<'py> PyCallArgs<'py>,
    {
        let _running = RunningCall::begin()?;
        Python::attach(|py| {
            let result = self.0.bind(py).call1(arguments);
            result.and_then(|it| it.extract()).map_err(|raised| {
                Error::new(
                    ErrorKind::Hook,
                    format!("its function failed with {raised}"),
                )
                .with_help("correct the function; the exception is this error's `__cause__`")
                .with_source(raised)
            })
        })
    }

    /// For `Reader.derive`.
    pub fn derive(&self, inputs: Vec<WritableArray>) -> Result<Array> {
        let inputs: Vec<_> = inputs.into_iter().map(Buffer).collect();
        self.call((inputs,)).map(|GivenArray(array)| array)
    }

    /// For `Reader.from_function`.
    pub fn sample(&self, index: usize) -> Result<Vec<(String, Stored)>> {
        let tasks: Vec<(String, GivenData)> = self.call((index,))?;
        let stored = |data| match data {
            GivenData::Array(array) => Stored::Array(array.0),
            GivenData::File(bytes) => Stored::File(bytes),
        };
        let tasks = tasks.into_iter();
        Ok(tasks.map(|(name, data)| (name, stored(data))).collect())
    }

    /// For a loader's `map`.
    pub fn into_map(self) -> SampleMap {
        Arc::new(move |(arrays, texts), seed| {
            let arrays = arrays.into_iter().map(|(key, array)| (key, Buffer(array)));
            let texts = texts.iter().map(|(key, texts)| plain_texts((key, texts)));
            let (arrays, texts): (Vec<(String, GivenArray)>, Vec<PlainTexts>) =
                self.call((Vec::from_iter(arrays), Vec::from_iter(texts), seed))?;
            let arrays = arrays.into_iter().map(|(key, it)| (key, it.0));
            let texts = texts
                .into_iter()
                .map(|(key, frame_axis, each)| (key, Texts { frame_axis, each }));
            Ok((arrays.collect(), texts.collect()))
        })
    }

    fn into_step(self, moves_pixels: bool) -> Step {
        if moves_pixels {
            let draw = move |size: [usize; 2], seed: u64| self.call::<DrawnWarp, _>((size, seed));
            return WarpStep(draw).into();
        }
        ColorStep(move |image: WritableArray, seed: u64| {
            let changed = self.call((Buffer(image), seed));
            changed.map(|GivenArray(array)| array)
        })
        .into()
    }
}

enum GivenData {
    Array(GivenArray),
    File(Vec<u8>),
}

impl FromPyObject<'_, '_> for GivenData {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match given.extract::<&[u8]>() {
            Ok(bytes) => Ok(Self::File(bytes.to_vec())),
            Err(_) => given.extract().map(Self::Array),
        }
    }
}

/// The built-in kinds and steps, and the step by which JSON refers to one of `hooks`.
pub fn registry_with(hooks: Vec<Hook>) -> Registry {
    if hooks.is_empty() {
        return Registry::new();
    }
    Registry::new().step("python", move |keys| {
        let hook = hooks.get(keys.required::<usize>("python_hook")?).cloned();
        let hook = hook.ok_or_else(|| Error::new(ErrorKind::Config, "there is no such hook"))?;
        Ok(hook.into_step(keys.required("moves_pixels")?))
    })
}

struct Calls {
    running: usize,
    is_exiting: bool,
}

static CALLS: Mutex<Calls> = Mutex::new(Calls {
    running: 0,
    is_exiting: false,
});
static CALL_HAS_ENDED: Condvar = Condvar::new();

fn calls() -> MutexGuard<'static, Calls> {
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct RunningCall;

impl RunningCall {
    fn begin() -> Result<Self> {
        let mut calls = calls();
        if calls.is_exiting {
            return Err(Error::new(ErrorKind::State, "Python is exiting"));
        }
        calls.running += 1;
        Ok(Self)
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        calls().running -= 1;
        CALL_HAS_ENDED.notify_all();
    }
}

/// Lets no more calls begin, and waits for those that run. An interpreter that is shutting down
/// kills any thread that asks for the GIL, which would abort the process.
#[pyfunction]
pub fn stop_hooks(py: Python<'_>) {
    py.detach(|| {
        let mut calls = calls();
        calls.is_exiting = true;
        drop(CALL_HAS_ENDED.wait_timeout_while(calls, LONGEST_EXIT, |calls| calls.running > 0));
    });
}
