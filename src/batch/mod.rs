//! Samples and batches of tensors, and how threads write them.
//!
//! A [`Collator`] starts a [`BatchInProgress`]. Any thread then takes a sample through the four
//! stages in `stages.rs`, straight into its slot, and the last one turns the buffers into tensors,
//! or into arrays for Python.

mod arrays;
mod at_once;
mod buffer;
mod collated;
mod collator;
mod device;
mod in_progress;
mod origins;
mod recipe;
mod record;
mod retracing;
mod sample;
mod slot_id;
mod sources;
mod stages;
mod stopwatch;
mod task_buffers;
mod times;
mod user_sample;

pub(crate) use arrays::OutputKind;
pub use arrays::WritableArray;
pub use collated::{Batch, FinishedBatch};
pub(crate) use collator::{BatchEntry, Collator};
pub(crate) use in_progress::BatchInProgress;
pub(crate) use recipe::{Output, Recipe};
pub use sample::Sample;
pub(crate) use slot_id::SlotId;
pub(crate) use times::SharedTimes;
pub use times::{Stage, StageTimes};

/// What a mask's key has after the name of its task.
const MASK_SUFFIX: &str = ".valid";

/// The key of a task's mask.
pub(crate) fn mask_key(task: &str) -> String {
    format!("{task}{MASK_SUFFIX}")
}
