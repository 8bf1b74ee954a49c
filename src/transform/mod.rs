//! Augmentation that keeps all tasks consistent with each other.
//!
//! A [`Pipeline`] is a list of [`Step`]s. Each draws its [`Params`] once for a sample, and plans
//! its work on each task's [`Canvas`]. The plan then runs as one pass over the pixels that survive
//! it. A batch keeps each sample's [`Plan`].
//!
//! # One pass
//!
//! A pass holds any crops, flips, padding and changes to single pixels, and one resize or warp that
//! blends. [`Blur`], [`Erase`] and [`Canvas::map`] need the whole image and start another pass, as
//! do a second resize that blends and a resize after padding.
//!
//! Contrast jitter needs the image's mean, and still reads the file once. After crops, flips,
//! padding and a linear or nearest resize, it computes the rows twice and stores no image. After
//! anything costlier it keeps the rows, so a function given to [`Canvas::map_pixels`] sees each
//! pixel once. Jitter is fastest after the last step that moves pixels.
//!
//! Without a warp, one pass gives the labels and masks of running the steps one by one, and other
//! values to within 10⁻⁵ of their range. With a warp:
//!
//! - A resize and the warp may be sampled together, which is sharper than sampling twice. That is
//!   linear if either asks for it. Quarter turns and shifts by whole pixels never blend.
//! - If only some tasks start another pass between a warp and a resize, the edge of their padding
//!   may differ from that of the others by a pixel. Each task's own mask is right.
//! - A warp reads at most 2³² values of one image.

mod array_plan;
mod canvas;
mod canvas_set;
mod following;
mod image_plan;
mod input;
mod inverse;
mod kernel;
mod moves;
mod objects;
mod origin;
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
pub(crate) use objects::{MovedObject, MovedObjects};
pub(crate) use origin::is_image_of_world;
pub use params::{Params, StepInputs};
pub use pipeline::Pipeline;
pub use plan::Plan;
pub(crate) use plan::{DrawnStep, PlannedImage};
pub(crate) use planner::{SamplePlan, plan_sample, plan_shapes, true_values};
pub(crate) use refusals::{check_has_signs, check_mirroring};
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
pub(crate) use views::{image_of, image_rank, intrinsics_of, lens_of};

pub use crate::geometry::Warp;
pub use crate::runtime::random::Random;
