//! One pass from stored values to a sample's place in a batch.
//!
//! A [`Pass`] composes crops, flips, padding, warps and one resize, and computes only the pixels
//! that survive them. It works a row at a time, so that the work stays in the first-level cache. A
//! [`RowWriter`] takes each row from there, normalizes it and lays it out.

mod across;
mod axis;
mod band;
mod blur;
mod color;
mod device;
mod interpolation;
mod lines;
mod masks;
mod noise;
mod pass;
mod pixel_ops;
mod planes;
mod resample;
mod separable;
mod series;
mod vectors;
mod warp;
mod writer;

pub(crate) use band::Band;
pub(crate) use blur::Gaussian;
pub(crate) use color::{ColorOp, clamp_to_range, has_data};
pub(crate) use device::{TaskTensors, convert_on_device};
pub use interpolation::Interpolation;
pub(crate) use pass::Pass;
pub(crate) use pixel_ops::PixelOp;
pub use pixel_ops::PixelRun;
pub(crate) use vectors::FlowLayout;
pub(crate) use writer::{IGNORED_SIGNED, OutputFormat, RowWriter, signed_label};

/// How many spare elements must follow a source row and a result, so that loops can read and write
/// whole vectors. The spare elements may hold anything, before and after.
const SLACK: usize = 32;
