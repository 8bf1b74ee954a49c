//! The same finish in candle ops, for batches that cross to a device in their stored dtype.

use candle_core::{DType, Tensor};

use super::finish::Finish;
use crate::array::Dtype;
use crate::error::Result;
use crate::task::values::IGNORED;
use crate::task::{Line, Scaling};

/// One number per channel, shaped to broadcast along `axis` of `like`.
fn per_channel(numbers: impl Iterator<Item = f32>, like: &Tensor, axis: usize) -> Result<Tensor> {
    let numbers: Vec<f32> = numbers.collect();
    let mut shape = vec![1; like.rank() - axis];
    shape[0] = numbers.len();
    Ok(Tensor::from_vec(numbers, shape, like.device())?)
}

/// The normalized f32 values, and which of them were kept for `dtype`. The channels lie along `axis`.
fn scaled(
    values: &Tensor,
    scaling: &Scaling,
    axis: usize,
    dtype: Dtype,
) -> Result<(Tensor, Tensor)> {
    let part = |of: fn(Line) -> f32| per_channel(scaling.lines().map(of), values, axis);
    let shifted = values
        .to_dtype(DType::F32)?
        .broadcast_sub(&part(|line| line.shift)?)?;
    let scaled = shifted
        .broadcast_mul(&part(|line| line.gain)?)?
        .broadcast_add(&part(|line| line.bias)?)?;
    let (keep, clamp) = scaling.outliers.bounds(dtype);
    let kept = scaled.abs()?.le(keep)?;
    let settled = kept.where_cond(&scaled, &scaled.zeros_like()?)?;
    Ok((
        if clamp < f32::MAX {
            settled.clamp(-clamp, clamp)?
        } else {
            settled
        },
        kept,
    ))
}

/// The normalized f32 values.
pub(crate) fn scale_tensor(values: &Tensor, scaling: &Scaling, axis: usize) -> Result<Tensor> {
    Ok(scaled(values, scaling, axis, Dtype::F32)?.0)
}

/// The f32 values that normalize to these.
pub(crate) fn unscale_tensor(values: &Tensor, scaling: &Scaling, axis: usize) -> Result<Tensor> {
    let part =
        |numbers: &[f64]| per_channel(numbers.iter().map(|&number| number as f32), values, axis);
    Ok(values
        .to_dtype(DType::F32)?
        .broadcast_mul(&part(&scaling.spread)?)?
        .broadcast_add(&part(&scaling.centre)?)?)
}

/// Finishes `(B, H, W, C)` values or `(B, H, W)` u8 labels, and gives their mask if it is `masked`.
pub(crate) fn finish_on_device(
    staged: &Tensor,
    finish: &Finish,
    masked: bool,
) -> Result<(Tensor, Option<Tensor>)> {
    if finish.dtype == Dtype::U32 {
        let valid = staged.ne(u8::MAX)?;
        let ignored = Tensor::new(IGNORED, staged.device())?.broadcast_as(staged.shape())?;
        return Ok((
            valid.where_cond(&staged.to_dtype(DType::U32)?, &ignored)?,
            masked.then_some(valid),
        ));
    }
    let widened = staged.to_dtype(DType::F32)?;
    let (mut values, kept) = match &finish.scaling {
        Some(scaling) => scaled(&widened, scaling, 3, finish.dtype)
            .map(|(values, kept)| (values, masked.then_some(kept)))?,
        None => (
            widened.clone(),
            masked.then(|| widened.abs()?.le(f32::MAX)).transpose()?,
        ),
    };
    values = values.to_dtype(finish.dtype.to_candle())?;
    if finish.channels_first {
        values = values.permute((0, 3, 1, 2))?.contiguous()?;
    }
    if finish.reversed {
        values = values.flip(&[1])?;
    }
    Ok((values, kept.map(|kept| kept.min(3)).transpose()?))
}
