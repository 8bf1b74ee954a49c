//! Waiting for Rust without the GIL, and with an ear for Ctrl-C.

use std::time::Duration;

use candle_multitask::Result;
use candle_multitask::bindings::Call;
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// Python's signal handlers get their turn this often.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// Interrupted work gets this long to end, so that it can finish a file that it is writing.
const TIME_TO_END: Duration = Duration::from_millis(400);

/// Runs `work` on another thread, and waits for its result or for Ctrl-C.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let mut call = Call::start(work).or_raise(py)?;
    loop {
        if let Some(outcome) = py.detach(|| call.wait(SIGNAL_INTERVAL)) {
            return outcome.or_raise(py);
        }
        if let Err(interrupt) = py.check_signals() {
            call.interrupt();
            py.detach(|| drop(call.wait(TIME_TO_END)));
            return Err(interrupt);
        }
    }
}
