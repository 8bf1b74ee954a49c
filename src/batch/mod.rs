//! Samples and batches of tensors, and how threads write them.

mod assembly;
mod batch;
mod buffers;
mod recipe;
mod sample;

pub(crate) use assembly::{Assembly, Collator, Entry};
pub use batch::Batch;
pub(crate) use recipe::{Output, Recipe};
pub use sample::Sample;

/// The key of a task's mask.
pub(crate) fn mask_key(task: &str) -> String {
    format!("{task}.valid")
}
