#![doc = include_str!("../README.md")]

#[cfg(target_endian = "big")]
compile_error!("candle-multitask reads arrays in place, which needs a little-endian machine");

#[cfg(feature = "cli")]
extern crate self as candle_multitask;

mod array;
mod batch;
#[doc(hidden)]
pub mod bindings;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod command;
pub mod convert;
mod dataset;
mod error;
pub mod evaluate;
mod geometry;
mod inspect;
mod io;
mod limits;
mod loader;
pub mod loss;
mod reader;
mod runtime;
mod task;
pub mod transform;
mod wording;

pub use array::{Array, Dtype, Element, Overflow};
pub use batch::{Batch, Sample, Stage, StageTimes};
/// The version of candle whose tensors this crate delivers. `docs/architecture.md` says how that
/// version may change.
pub use candle_core;
pub use dataset::Missing;
pub use dataset::statistics::Statistics;
pub use error::{Error, ErrorKind, Result};
pub use geometry::{Axes, Convention};
pub use inspect::{Draft, Finding, Findings};
pub use io::format::{Format, Header, Pixels};
pub use io::keys::Keys;
pub use io::memory_source::MemorySource;
pub use io::output::remove_unfinished_files;
pub use io::source::DataSource;
pub use limits::Limits;
pub use loader::{Epoch, Loader, LoaderBuilder, LoaderState};
pub use reader::manifest::{Registry, Split};
pub use reader::{MultiTaskReader, Packer, ReaderBuilder, SampleKey};
pub use runtime::memory::BatchAllocator;
pub use runtime::rank::Rank;
pub use task::draw::Sheet;
pub use task::kinds::{
    Classification, Depth, DepthFromDisparity, DepthFromDistance, Derived, Disparity, Edges, Flow,
    Hsv, Ids, Intrinsics, Normals, NormalsFromDepth, Npz, Points, Pose, Remap, Rgb, Vector, Vote,
};
pub use task::values::{ColorRange, IGNORED, Values};
pub use task::{
    Classes, Frames, Geometry, Holes, LabelFormat, Layout, Normalization, Outliers, PaletteLabels,
    PlotOptions, Representation, Space, Task, TaskStatistics,
};

/// What the built-in kinds draw with, for the `draw` hooks of your own [`Representation`].
pub mod draw {
    pub use crate::task::draw::{color_map, paint, percentiles, robust_range};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/training.md")]
struct TrainingGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/evaluation.md")]
struct EvaluationGuide;
