#![doc = include_str!("../README.md")]

#[cfg(target_endian = "big")]
compile_error!("candle-multitask reads arrays in place, which needs a little-endian machine");

mod array;
mod batch;
pub mod convert;
mod dataset;
mod error;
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
pub use batch::{Batch, Sample};
pub use dataset::Missing;
pub use dataset::statistics::{Statistics, TaskStatistics};
pub use error::{Error, ErrorKind, Result};
pub use inspect::{Draft, Finding, Findings};
pub use io::format::Pixels;
pub use io::keys::Keys;
pub use io::output::remove_unfinished_files;
pub use limits::Limits;
pub use loader::{Epoch, Loader, LoaderBuilder, LoaderState};
pub use reader::manifest::{Registry, Split};
pub use reader::{MultiTaskReader, Packer, ReaderBuilder, SampleKey};
pub use runtime::memory::BatchAllocator;
pub use runtime::rank::Rank;
pub use task::draw::Sheet;
pub use task::kinds::{
    Classification, Depth, DepthFromDisparity, Derived, Disparity, Edges, Flow, Hsv, Intrinsics,
    Normals, NormalsFromDepth, Npz, Remap, Rgb, Vector, Vote,
};
pub use task::values::{IGNORED, Values};
pub use task::{
    Classes, Geometry, LabelFormat, Layout, Normalization, Outliers, PlotOptions, Representation,
    Task,
};

#[cfg(doctest)]
#[doc = include_str!("../docs/training.md")]
struct TrainingGuide;
