//! One task: what its data means, and how it is decoded, normalized and drawn.
//!
//! A [`Representation`] says what the data means, and `kinds` has the built-in ones. A [`Task`]
//! adds the keys of one dataset, which are its `TaskSpec`, and hands its work to a `Decoder`, a
//! `Normalizer` and a `Plotter`.

mod cells;
mod channel_keys;
mod classes;
mod decoder;
mod definition;
mod delivery;
pub(crate) mod draw;
mod encoder;
mod geometry;
pub(crate) mod kinds;
mod lens;
mod loose_file;
mod normalizer;
mod plotter;
mod representation;
mod spec;
mod statistics;
mod storage;
mod validation;
pub(crate) mod values;

pub(crate) use cells::CellReader;
pub use classes::{Classes, LabelFormat, PaletteLabels};
pub(crate) use decoder::{Decoder, as_mask, used_indices};
pub use definition::Task;
pub(crate) use delivery::ChannelOrder;
pub(crate) use delivery::FrameDraw;
pub use delivery::{Frames, Holes, Space};
pub(crate) use encoder::{Codebook, Encoder, NearestPixels, RESIZE_LATER, Rounding, StoredForm};
pub use geometry::Geometry;
pub(crate) use geometry::{Domain, Follows};
pub use lens::Lens;
pub(crate) use lens::{SHAPE_WITH_LENS, join_lens, split_lens};
pub use normalizer::{Normalization, Outliers};
pub(crate) use normalizer::{OutlierBounds, Scaling, ScalingLine};
pub use plotter::PlotOptions;
pub(crate) use representation::Fingerprint;
pub use representation::Representation;
pub(crate) use spec::TaskSpec;
pub use spec::WorldOrigin;
pub use statistics::TaskStatistics;
pub(crate) use statistics::{Moments, count_labels, moments_of_channels};
pub use storage::Layout;
pub(crate) use storage::{ID, Location, ReadOptions, TableColumns};

/// The most channels or classes that a task may have.
pub(crate) const MAX_CHANNELS: usize = 1 << 16;
