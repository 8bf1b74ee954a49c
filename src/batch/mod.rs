//! Samples and batches of tensors, and how threads write them.
//!
//! A [`Collator`] starts a [`BatchInProgress`]. Any thread then takes a sample through the four
//! stages in `stages.rs`, straight into its slot, and the last one turns the buffers into tensors,
//! or into arrays for Python.

mod arrays;
mod buffers;
mod collated;
mod collator;
mod in_progress;
mod mapped;
mod objects;
mod provenance;
mod sample;
mod stages;
mod texts;
mod timing;
mod user_sample;

pub(crate) use arrays::OutputKind;
pub use arrays::WritableArray;
pub(crate) use buffers::SlotId;
pub use collated::{Batch, FinishedBatch};
pub(crate) use collator::{BatchEntry, BatchKey, Collator, Output, Recipe};
pub(crate) use in_progress::BatchInProgress;
pub use mapped::SampleMap;
pub(crate) use objects::task_of_key;
pub use sample::Sample;
pub use texts::Texts;
pub(crate) use timing::SharedTimes;
pub use timing::{Stage, StageTimes};

/// What a mask's key has after the name of its task.
const MASK_SUFFIX: &str = ".valid";

/// The key of a task's mask.
pub(crate) fn mask_key(task: &str) -> String {
    format!("{task}{MASK_SUFFIX}")
}
