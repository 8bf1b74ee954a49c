//! Augmentation that keeps every task true.
//!
//! A [`Pipeline`] is a list of [`Step`]s. Each plans its work on a task's [`Canvas`], with random numbers that all
//! tasks of the sample share, and the plan then runs as one pass over the pixels that survive it.

mod canvas;
pub(crate) mod kernel;
mod pipeline;
mod ready;
#[cfg(test)]
mod reference;
mod step;
mod steps;

pub use canvas::Canvas;
pub use pipeline::Pipeline;
pub(crate) use pipeline::Run;
pub(crate) use ready::{Form, Ready};
pub use step::{Step, Transform};
pub(crate) use steps::BUILT_IN;
pub use steps::{
    CenterCrop, ColorJitter, Crop, Normalize, Pad, Permute, RandomCrop, RandomFlip, RandomResize,
    Resize, Size,
};

pub use crate::runtime::random::Random;
pub use crate::transform::kernel::Interpolation;
