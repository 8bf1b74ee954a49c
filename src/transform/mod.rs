//! Augmentation that keeps all tasks consistent with each other.
//!
//! A [`Pipeline`] is a list of [`Step`]s. Each draws its [`Params`] once for a sample, and plans
//! its work on each task's [`Canvas`]. The plan then runs as one pass over the pixels that survive
//! it. A batch keeps each sample's [`Plan`].

mod array_plan;
mod canvas;
mod canvas_set;
mod following;
mod image_plan;
mod input;
mod inverse;
mod kernel;
mod moves;
mod params;
mod parting;
mod pipeline;
mod plan;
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
pub(crate) use input::{
    Absent, ClipFrame, Input, SampleContext, SampleInputs, TaskInput, UnreadImage,
};
pub(crate) use inverse::InverseTransform;
pub(crate) use kernel::{Band, IGNORED_SIGNED, TaskTensors, convert_on_device, signed_label};
pub use kernel::{Interpolation, PixelRun};
pub use moves::Placement;
pub use params::{Params, StepInputs};
pub use pipeline::Pipeline;
pub use plan::Plan;
pub(crate) use plan::{DrawnStep, PlannedImage};
pub(crate) use planner::{SamplePlan, plan_sample, plan_shapes, true_values};
pub(crate) use refusals::check_mirroring;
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
