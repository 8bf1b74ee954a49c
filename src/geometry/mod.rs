//! Sizes, warps and cameras. It is arithmetic only: nothing here knows of arrays or tasks.
//!
//! Pixel centres are at whole coordinates. A camera looks along +z, with x to the right and y down.

mod camera;
pub(crate) mod matrix;
mod size;
mod warp;

pub(crate) use camera::Camera;
pub(crate) use matrix::{Matrix3, Vector3};
pub(crate) use size::{Direction, Point, Size};
pub use warp::Warp;
