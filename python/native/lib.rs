//! The module `candle_multitask._native`. The Python files in `src/` give it its public form, and
//! `src/candle_multitask/_native.pyi` has its types.
//!
//! It only converts arguments and results. Documents such as states and statistics cross as JSON.

mod arrays;
mod batch;
mod errors;
mod evaluate;
mod hooks;
mod loader;
mod reader;
mod task;
mod waiting;

use candle_multitask::bindings::SmallBlockAllocator;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: SmallBlockAllocator = SmallBlockAllocator;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::process::ExitCode;

    use candle_multitask::bindings;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrays::Buffer,
        batch::Record,
        evaluate::{Metrics, Writer, object_values},
        hooks::stop_hooks,
        loader::{Epoch, Loader, rank_of_launcher},
        reader::{Builder, Reader},
        task::Task,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `multitask` command, and tells whether it has succeeded.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> bool {
        py.detach(|| bindings::run_command(&arguments)) == ExitCode::SUCCESS
    }
}
