//! What a stored array stands for: numbers in their units, or classes.
//!
//! [`Values`] keep the stored dtype and are widened a row at a time by whoever reads them.

pub(crate) mod camera;
pub(crate) mod color;
mod decoded;
mod input;
pub(crate) mod labels;
mod units;

pub use decoded::{IGNORED, Values};
pub(crate) use input::{Input, Rows};
pub(crate) use units::{Float, Units};
