//! The samples with the largest errors: finding them, and drawing them.

mod ranking;
mod sheet;

pub(super) use ranking::{KEPT_SAMPLES, Ranking};
pub(super) use sheet::{COLUMNS, TaskRows};
