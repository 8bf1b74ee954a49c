//! One pass from stored values to a sample's place in a batch: gather, widen, blend, normalize, lay out.
//!
//! A [`Pass`] composes crops, flips, padding and one resize, and computes only the pixels that survive them, a row
//! at a time, so that the work stays in the first-level cache. A [`Finish`] takes each row from there.

mod across;
mod axis;
mod band;
mod device;
mod finish;
mod interpolation;
mod lines;
mod pass;
mod resample;

pub(crate) use band::Band;
pub(crate) use device::{finish_on_device, scale_tensor, unscale_tensor};
pub(crate) use finish::{Finish, Writer};
pub use interpolation::Interpolation;
pub(crate) use lines::Lines;
pub(crate) use pass::Pass;
