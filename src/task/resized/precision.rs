//! Rounding numbers to a stored dtype.

use super::cannot_store;
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;

/// How far blending in f32 may move a number, relative to its size.
pub(super) const BLENDING_ERROR: f64 = 1e-6;

/// The smallest change of `number` that `dtype` is sure to keep, and that blending does not make.
pub(super) fn step(number: f64, dtype: Dtype) -> f64 {
    let (relative, least) = match dtype {
        Dtype::F16 => (half::f16::EPSILON.into(), half::f16::MIN_POSITIVE.into()),
        Dtype::BF16 => (half::bf16::EPSILON.into(), f32::MIN_POSITIVE.into()),
        Dtype::F32 | Dtype::F64 => (BLENDING_ERROR, f32::MIN_POSITIVE.into()),
        _ => return 1.0,
    };
    (number.abs() * relative).max(least)
}

/// The nearest numbers that `dtype` has. Those beyond an integer's range are refused.
pub(super) fn rounded(mut numbers: Vec<f64>, shape: &[usize], dtype: Dtype) -> Result<Array> {
    if !dtype.is_float() {
        let (lowest, highest) = dtype.bounds();
        for number in &mut numbers {
            *number = number.round();
            if !(lowest..=highest).contains(number) {
                return Err(cannot_store(&format!("{number} does not fit its {dtype}")));
            }
        }
    }
    Array::new(numbers, shape)?.cast(dtype, Overflow::Wrap)
}

/// Each number of `array` one step higher, where its dtype has room for that.
pub(super) fn one_step_up(array: &Array) -> Result<Array> {
    let mut numbers = array.to_vec::<f64>()?;
    for number in &mut numbers {
        *number += step(*number, array.dtype());
    }
    Array::new(numbers, array.shape())?.cast(array.dtype(), Overflow::Clamp)
}
