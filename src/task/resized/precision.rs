//! Rounding numbers to a stored dtype that has to hold them.

use super::cannot_store;
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::task::decoder::rounding::step;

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
