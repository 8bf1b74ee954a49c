//! What a stored array stands for: numbers in their units, or classes.
//!
//! [`Values`] keep the stored dtype. Whoever reads them widens one row at a time.

pub(crate) mod color;
mod decoded;
mod float;
mod label_advice;
pub(crate) mod labels;
mod scores;
mod turn;
mod units;

pub use color::ColorRange;
pub use decoded::Values;
pub(crate) use decoded::{Quantity, SHORTEST_DIRECTION};
pub(crate) use float::Float;
pub(crate) use units::{Units, rounded};

/// The label of a pixel that is outside the loss. candle's `gather` skips it.
pub const IGNORED: u32 = u32::MAX;
