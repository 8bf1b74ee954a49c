//! One task: what its data means, and how it is decoded, normalized and drawn.
//!
//! A [`Representation`] says what the data means, and `kinds` has the built-in ones. A [`Task`]
//! adds the settings of one dataset, and hands its work to a `Decoder`, a `Normalizer` and a
//! `Plotter`.

mod channel_order;
mod classes;
mod decoder;
mod definition;
pub(crate) mod draw;
mod fingerprint;
mod frames;
mod geometry;
mod holes;
pub(crate) mod kinds;
mod loose_file;
mod normalizer;
mod plotter;
mod pose_units;
mod representation;
mod resized;
mod saving;
mod scaling;
mod space;
mod spec;
mod statistics;
mod storage;
mod validation;
pub(crate) mod values;

pub(crate) use channel_order::ChannelOrder;
pub use classes::{Classes, LabelFormat, PaletteLabels};
pub(crate) use decoder::{Decoder, as_mask, used_indices};
pub use definition::Task;
pub(crate) use fingerprint::Fingerprint;
pub use frames::Frames;
pub use geometry::Geometry;
pub(crate) use geometry::{Domain, Follows};
pub use holes::Holes;
pub use normalizer::Normalization;
pub use plotter::PlotOptions;
pub use representation::Representation;
pub(crate) use resized::{NearestPixels, RESIZE_LATER};
pub(crate) use saving::{NearestEncoder, StoredForm};
pub use scaling::Outliers;
pub(crate) use scaling::{Bounds, Line, Scaling};
pub use space::Space;
pub(crate) use spec::TaskSpec;
pub use statistics::TaskStatistics;
pub(crate) use statistics::{Moments, count_labels, moments_of_channels};
pub use storage::Layout;
pub(crate) use storage::{ID, Location, ReadOptions};

/// The most channels or classes that a task may have.
pub(crate) const MAX_CHANNELS: usize = 1 << 16;
