//! Sizes, warps, cameras, lenses, poses and axes. It is arithmetic only: nothing here knows of
//! arrays or tasks.
//!
//! Pixel centres are at whole coordinates. A camera looks along +z, with x to the right and y down.

mod axes;
mod camera;
mod lens;
pub(crate) mod polygon;
mod pose;
pub(crate) mod runs;
mod size;
pub(crate) mod vector;
mod warp;

pub use axes::Axes;
pub(crate) use camera::Camera;
pub(crate) use lens::{Distortion, LensMap, Rays};
pub use pose::Convention;
pub(crate) use pose::Pose;
pub(crate) use size::{Direction, Point, Size, evenly_spaced, nearest_source};
pub use warp::Warp;
