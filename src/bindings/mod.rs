//! What the Python package in `python/` is built on, beside the public API.
//!
//! This is no part of that API. The package is always built from the same commit as this crate, so
//! anything here may change in any release.

mod evaluate;
mod hooks;
mod loader;
mod reader;
mod threads;

pub use crate::batch::{FinishedBatch, SampleMap, Texts, WritableArray};
pub use crate::limits::GivenLimits;
pub use crate::runtime::memory::SmallBlockAllocator;
pub use evaluate::*;
pub use hooks::{ColorStep, DerivedTask, DrawnWarp, WarpStep, with_transforms};
pub use loader::{ArrayEpoch, ArrayLoader, rank_of_launcher};
pub use reader::*;
pub use threads::Call;

/// Runs a command line that starts with the program's name. `bench` times batches of arrays.
#[cfg(feature = "cli")]
pub fn run_command(arguments: &[std::ffi::OsString]) -> std::process::ExitCode {
    crate::command::run(arguments, crate::batch::OutputKind::arrays())
}
