//! What the Python package in `python/` is built on, beside the public API.
//!
//! This is no part of that API. The package is always built from the same commit as this crate, so
//! anything here may change in any release.

mod call;
mod epoch;
mod fork;
mod names;
mod predictions;
mod reader;
mod tasks;

pub use crate::batch::{FinishedBatch, WritableArray};
pub use crate::limits::GivenLimits;
pub use call::Call;
pub use epoch::{ArrayEpoch, ArrayLoader, rank_of_launcher};
pub use names::*;
pub use predictions::*;
pub use reader::{
    batch, is_held_out, raw_sample, sample, statistics_from_json, warps, with_holes, with_manifest,
};
pub use tasks::{array_from_bytes, plot, restore_units};

/// Runs a command line that starts with the program's name. `bench` times batches of arrays.
#[cfg(feature = "cli")]
pub fn run_command(arguments: &[std::ffi::OsString]) -> std::process::ExitCode {
    crate::command::run(arguments, crate::batch::OutputKind::arrays())
}
