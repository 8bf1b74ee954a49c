//! A data loader for multitask vision models. It turns folders of per-task files (RGB, depth,
//! normals, flow, labels, cameras) into normalized, augmented, collated [`candle_core`] tensors,
//! and scores a model's predictions.
//!
//! ```
//! use candle_multitask::MultiTaskReader;
//!
//! // The folder's multitask.json names the tasks, and the augmentation of each split.
//! let reader = MultiTaskReader::open("data/scene")?.split("train")?;
//! let loader = reader.loader().batch_size(4).shuffle(42).build()?;
//! for batch in loader.epoch(0) {
//!     let batch = batch?;
//!     assert_eq!(batch["rgb"].dims(), [4, 3, 96, 128]);
//!     assert_eq!(batch["depth.valid"].dims(), [4, 96, 128]);
//! }
//! # Ok::<(), candle_multitask::Error>(())
//! ```
//!
//! # Where to start
//!
//! | To | Use | In Python's libraries |
//! |---|---|---|
//! | Open a dataset | [`MultiTaskReader`], or a [`ReaderBuilder`] | `Dataset` |
//! | Make batches on threads | [`Loader`], [`LoaderBuilder`] and [`Batch`] | `DataLoader` |
//! | Share and resume a run | [`Rank`] and [`LoaderState`] | `DistributedSampler` |
//! | Describe a task in code | [`Task`], with a kind such as [`Rgb`] or [`Depth`] | |
//! | Augment | [`transform`] | `torchvision.transforms` |
//! | Normalize | [`Normalization`] and [`Statistics`] | |
//! | Draw | [`Task::plot_fn`] and [`Sheet`] | |
//! | Train on data with holes | [`loss`] | |
//! | Score and save predictions | [`MultiTaskReader::restore`] and [`evaluate`] | `torchmetrics` |
//! | Find faults in a dataset | [`ReaderBuilder::check`] | |
//! | Load faster | [`Packer`] and [`BatchAllocator`] | |
//! | Turn nested data into tensors | [`convert`] | `ToTensor` |
//!
//! A file holds *stored* values, such as a depth of 2500. Its task turns them into *true* values,
//! such as 2.5 metres. A batch holds *delivered* values, which are augmented and normalized. A
//! *hole* is a pixel without data, and is 0 in the task's mask, `<task>.valid`.
//!
//! # Extending it
//!
//! | To add | Implement |
//! |---|---|
//! | A kind of task | [`Representation`], or a closure for [`Derived`] |
//! | An augmentation | [`transform::Transform`] |
//! | A file format | [`Format`] |
//! | A place where files lie | [`DataSource`] |
//!
//! A [`Registry`] lets manifests name your kinds and steps, and holds your formats.
//!
//! # Cargo features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` (default) | The `multitask` command, and `formats` |
//! | `formats` | All of `exr`, `hdf5`, `matlab`, `parquet`, `pictures`, `tar` and `tiff` |
//! | `s3` | Datasets at `s3://` URLs |
//! | `cuda` | Batches on a GPU. It compiles, but has never run on one |
//!
//! The manual, with first steps, guides and the keys of a manifest, is in the folder `docs` of the
//! crate's source.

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
mod pack;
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
pub use dataset::statistics::Statistics;
pub use dataset::{Missing, Sequence, Stored};
pub use error::{Error, ErrorKind, Result};
pub use geometry::{Axes, Convention};
pub use inspect::{Draft, Finding, Findings};
pub use io::annotations::Object;
pub use io::format::{Format, Header, Pixels};
pub use io::keys::Keys;
pub use io::memory_source::MemorySource;
pub use io::output::remove_unfinished_files;
pub use io::source::DataSource;
pub use io::table::Column;
pub use limits::Limits;
pub use loader::{Epoch, LoaderBuilder};
pub use pack::Packer;
pub use reader::manifest::{Registry, Split};
pub use reader::{ReaderBuilder, SampleKey};
pub use runtime::memory::BatchAllocator;
pub use task::draw::Sheet;
pub use task::kinds::{
    Classification, Depth, DepthFromDisparity, DepthFromDistance, Derived, Disparity, Edges, Flow,
    Hsv, Ids, Intrinsics, Label, LabelsFromObjects, Normals, NormalsFromDepth, Npz, Objects,
    Points, Pose, Remap, Rgb, Text, Vector, Vote,
};
pub use task::values::{ColorRange, IGNORED, Values};
pub use task::{
    Classes, Frames, Geometry, Holes, LabelFormat, Layout, Lens, Normalization, Outliers,
    PaletteLabels, PlotOptions, Representation, Space, Task, TaskStatistics, WorldOrigin,
};

// The aliases let a search of the documentation find these by their names in Python.
#[doc(alias = "DataLoader")]
pub use loader::Loader;
#[doc(alias = "state_dict")]
pub use loader::LoaderState;
#[doc(alias("Reader", "Dataset", "MultiTaskDataset"))]
pub use reader::MultiTaskReader;
#[doc(alias("DistributedSampler", "world_size"))]
pub use runtime::rank::Rank;

/// What the built-in kinds draw with, for the `draw` hooks of your own [`Representation`].
pub mod draw {
    pub use crate::task::draw::{color_map, paint, percentiles, robust_range};
}

/// The pages that have Rust programs, which run as doc tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/first-steps/candle.md")]
    struct FirstStepsCandle;

    #[doc = include_str!("../docs/guides/clusters.md")]
    struct Clusters;

    #[doc = include_str!("../docs/guides/custom-kinds.md")]
    struct CustomKinds;

    #[doc = include_str!("../docs/guides/detection.md")]
    struct Detection;

    #[doc = include_str!("../docs/guides/evaluation.md")]
    struct Evaluation;

    #[doc = include_str!("../docs/guides/flow.md")]
    struct Flow;

    #[doc = include_str!("../docs/reference/conversions.md")]
    struct Conversions;

    #[doc = include_str!("../docs/reference/loader.md")]
    struct Loader;
}
