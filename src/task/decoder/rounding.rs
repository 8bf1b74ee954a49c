//! Rounding to stored numbers without turning a value into a hole.

use super::Decoder;
use crate::array::{Array, Dtype};
use crate::error::Result;

/// How far blending in f32 may move a number, relative to its size.
pub(in crate::task) const BLENDING_ERROR: f64 = 1e-6;

/// The smallest change of `number` that `dtype` is sure to keep, and that blending does not make.
pub(in crate::task) fn step(number: f64, dtype: Dtype) -> f64 {
    let (relative, least) = match dtype {
        Dtype::F16 => (half::f16::EPSILON.into(), half::f16::MIN_POSITIVE.into()),
        Dtype::BF16 => (half::bf16::EPSILON.into(), f32::MIN_POSITIVE.into()),
        Dtype::F32 | Dtype::F64 => (BLENDING_ERROR, f32::MIN_POSITIVE.into()),
        _ => return 1.0,
    };
    (number.abs() * relative).max(least)
}

/// The outcome of rounding an image.
pub(in crate::task) enum Rounded {
    /// It has data wherever the image had.
    Whole(Array),
    /// No stored number near the value of this pixel is read as data.
    Lost { pixel: usize },
}

impl Decoder<'_> {
    /// What `encode` makes of `numbers`, which stand for the values `wanted`.
    ///
    /// Rounding may land on a mark for no data, or just outside the valid range. Such pixels try
    /// the number on the other side of their exact one, and then the one on this side. `beside`
    /// gives those from a number and a direction, as [`neighbour`] does.
    pub(in crate::task) fn round_keeping_data(
        &self,
        exact: &[f64],
        wanted: &[f32],
        beside: impl Fn(f64, f64) -> f64,
        encode: impl Fn(Vec<f64>) -> Result<Array>,
    ) -> Result<Rounded> {
        let channels = self.representation.channels();
        let mut numbers = exact.to_vec();
        let mut directions = [1.0, -1.0].into_iter();
        loop {
            let array = encode(numbers.clone())?;
            let found = self.decode(array.clone())?.to_f32()?;
            let lost = pixels_that_lost_data(wanted, &found, channels);
            let Some(&pixel) = lost.first() else {
                return Ok(Rounded::Whole(array));
            };
            let Some(direction) = directions.next() else {
                return Ok(Rounded::Lost { pixel });
            };
            for pixel in lost {
                for index in pixel * channels..(pixel + 1) * channels {
                    if wanted[index].is_finite() {
                        numbers[index] = beside(exact[index], direction);
                    }
                }
            }
        }
    }
}

fn pixels_that_lost_data(wanted: &[f32], found: &[f32], channels: usize) -> Vec<usize> {
    let mut lost = Vec::new();
    for (index, (wanted, found)) in wanted.iter().zip(found).enumerate() {
        if wanted.is_finite() && !found.is_finite() {
            lost.push(index / channels);
        }
    }
    lost.dedup();
    lost
}

/// A number of `dtype` beside the one that `exact` is rounded to. With a `direction` of 1 it is on
/// the side of `exact`, and with −1 on the other.
pub(in crate::task) fn neighbour(exact: f64, direction: f64, dtype: Dtype) -> f64 {
    let nearest = if dtype.is_float() {
        exact
    } else {
        exact.round()
    };
    let side = if exact < nearest { -1.0 } else { 1.0 };
    let (lowest, highest) = dtype.bounds();
    (nearest + direction * side * step(nearest, dtype)).clamp(lowest, highest)
}
