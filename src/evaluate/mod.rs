//! From a model's output back to the dataset's pixels, to files, and to the field's metrics.
//!
//! [`restore`](crate::MultiTaskReader::restore) makes a [`Prediction`] of an output, which a
//! [`Writer`] saves and [`Metrics`] score. A [`Scorer`] scores a whole folder of saved ones.
//! [`SlidingWindows`] and [`Flips`] run a model several times and average it.

mod channel_axis;
mod class_scores;
mod detections;
mod flips;
mod metrics;
mod model_tensors;
mod restore;
mod scoring;
mod windows;
mod writer;

pub use class_scores::OneChannel;
pub use detections::Detections;
pub use flips::Flips;
pub use metrics::{Align, Average, Crop, MetricOptions, Metrics};
pub(crate) use model_tensors::upsampled;
pub use restore::Prediction;
pub(crate) use restore::Provenance;
pub use scoring::{Scorer, Scores};
pub use windows::SlidingWindows;
pub use writer::{FileFormat, Writer};
