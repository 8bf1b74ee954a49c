//! Exact, mergeable statistics: of one file, of a dataset, and as they are stored.

mod document;
mod moments;
pub(crate) mod records;
mod scan;
mod summary;

pub use document::{Statistics, TaskStatistics};
pub(crate) use summary::Summary;
