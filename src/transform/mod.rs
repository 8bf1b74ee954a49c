//! Augmentation that keeps every task true.
//!
//! A [`Pipeline`] is a list of [`Step`]s. Each plans its work on a task's [`Canvas`], with random
//! numbers that all tasks of the sample share. The plan then runs as one pass over the pixels that
//! survive it.

mod array_plan;
mod canvas;
mod following;
mod image_plan;
mod input;
mod inverse;
mod kernel;
mod layout;
mod mirroring;
mod moves;
mod parting;
mod pipeline;
mod planner;
#[cfg(test)]
mod reference;
mod refusals;
mod rng;
mod step;
mod steps;
mod task_plan;
mod transform_trait;
mod views;

pub use canvas::Canvas;
pub(crate) use input::{ClipFrame, Input, SampleContext, SampleInputs, TaskInput, UnreadImage};
pub(crate) use inverse::InverseTransform;
pub(crate) use kernel::{Band, IGNORED_SIGNED, TaskTensors, convert_on_device, signed_label};
pub use kernel::{Interpolation, PixelRun};
pub(crate) use mirroring::check as check_mirroring;
pub use moves::Placement;
pub use pipeline::Pipeline;
pub(crate) use planner::{plan_sample, plan_shapes, plan_ways_back, true_values};
pub(crate) use rng::SampleRng;
pub use step::Step;
pub(crate) use steps::BUILT_IN;
pub use steps::{
    Blur, CenterCrop, ColorJitter, Crop, Erase, Gamma, Grayscale, Noise, Normalize, Pad, Permute,
    RandomAffine, RandomCrop, RandomFlip, RandomResize, RandomResizedCrop, RandomRotate90, Resize,
    RotateCamera, Size,
};
pub(crate) use task_plan::{BufferFormat, OutputShape, TaskPlan};
pub use transform_trait::{Motion, Transform};
pub(crate) use views::{image_of, image_rank, intrinsics_of};

pub use crate::geometry::Warp;
pub use crate::runtime::random::Random;
