//! The statistics of one task: how they are found in its values, and how they merge.

mod figures;
mod moments;
mod scan;

pub use figures::TaskStatistics;
pub(crate) use moments::Moments;
pub(crate) use scan::{count_labels, moments_of_channels};
