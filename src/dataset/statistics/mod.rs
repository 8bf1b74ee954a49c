//! The statistics of a dataset: of each file, added up, cached, and as JSON.

mod cache;
mod document;
mod summarizer;
mod summary;

pub(crate) use cache::{Cache, summary_keys, total_key};
pub use document::Statistics;
pub(crate) use summarizer::{Summarizer, merge_parts, write_part};
pub(crate) use summary::Summary;
