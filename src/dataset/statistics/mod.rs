//! The statistics of a dataset: of each file, added up, cached, and as JSON.

mod cache;
mod document;
mod keys;
mod parts;
mod records;
mod summarizer;
mod summary;

pub(crate) use cache::Cache;
pub use document::Statistics;
pub(crate) use keys::{summary_keys, total_key};
pub(crate) use parts::{merge_parts, write_part};
pub(crate) use summarizer::Summarizer;
pub(crate) use summary::Summary;
