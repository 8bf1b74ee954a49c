//! From a model's output back to the dataset's pixels, to files, and to the field's metrics.
//!
//! `docs/evaluation.md` goes through it from a trained model to a table.

mod class_scores;
mod directions;
mod flips;
mod metrics;
mod planes;
mod prediction;
mod resized;
mod restore;
mod scoring;
mod windows;
mod writer;

pub use class_scores::OneChannel;
pub use flips::Flips;
pub use metrics::{Align, Average, Crop, MetricOptions, Metrics};
pub use prediction::Prediction;
pub(crate) use prediction::Provenance;
pub use scoring::{Scorer, Scores};
pub use windows::SlidingWindows;
pub use writer::{FileFormat, Writer};
