//! The work of a [`RowWriter`](super::RowWriter) in candle's ops, for batches that cross to a
//! device in their stored dtype.

use candle_core::{DType, Tensor};

use super::OutputFormat;
use crate::array::{Dtype, fold_axis};
use crate::error::Result;
use crate::task::values::IGNORED;
use crate::task::{ChannelOrder, Scaling};

/// The axis of the channels in a batch of images as it crosses the bus.
const CHANNEL_AXIS: usize = 3;

/// One task of a batch.
pub(crate) struct TaskTensors {
    pub values: Tensor,
    pub mask: Option<Tensor>,
}

impl TaskTensors {
    /// Makes f32 of colours in bytes, which are laid out already. What is masked becomes 0.
    pub fn normalize_bytes(&mut self, scaling: &Scaling, order: ChannelOrder) -> Result<()> {
        let axis = if order == ChannelOrder::Last {
            CHANNEL_AXIS
        } else {
            1
        };
        let mut values = scaling.in_order(order).on_tensor(&self.values, axis)?;
        if let Some(mask) = &self.mask {
            let valid = mask.unsqueeze(axis)?.broadcast_as(values.shape())?;
            let zero = Tensor::new(0f32, values.device())?.broadcast_as(values.shape())?;
            values = valid.where_cond(&values, &zero)?;
        }
        self.values = values;
        Ok(())
    }
}

/// Converts `(B, H, W, C)` values or `(B, H, W)` u8 labels to `format`.
pub(crate) fn convert_on_device(
    stored: &Tensor,
    format: &OutputFormat,
    is_masked: bool,
) -> Result<TaskTensors> {
    if format.dtype == Dtype::U32 {
        return widen_labels(stored, is_masked);
    }
    let mut values = stored.to_dtype(DType::F32)?;
    let mut kept = None;
    if let Some(scaling) = &format.scaling {
        let scaled = scaling.scale_and_mask(&values, CHANNEL_AXIS, format.dtype)?;
        values = scaled.values;
        kept = Some(scaled.kept);
    }
    let mask = match kept {
        _ if !is_masked => None,
        Some(kept) => Some(in_all_channels(&kept)?),
        None => Some(in_all_channels(&values.abs()?.le(f32::MAX)?)?),
    };

    if let (Some(mask), Some(holes)) = (&mask, format.holes) {
        let hole = format.scaling.as_ref().map_or(holes.value(), |_| 0.0);
        let holes = Tensor::new(hole, values.device())?.broadcast_as(values.shape())?;
        let valid = mask.unsqueeze(CHANNEL_AXIS)?.broadcast_as(values.shape())?;
        values = valid.where_cond(&values, &holes)?;
    }

    values = values.to_dtype(format.dtype.to_candle())?;
    if format.order != ChannelOrder::Last {
        values = values.permute((0, CHANNEL_AXIS, 1, 2))?.contiguous()?;
    }
    if format.order == ChannelOrder::FirstReversed {
        values = values.flip(&[1])?;
    }
    Ok(TaskTensors { values, mask })
}

fn in_all_channels(marks: &Tensor) -> Result<Tensor> {
    Ok(fold_axis(marks, CHANNEL_AXIS, Tensor::mul)?.squeeze(CHANNEL_AXIS)?)
}

/// In bytes, an ignored label is 255.
fn widen_labels(bytes: &Tensor, is_masked: bool) -> Result<TaskTensors> {
    let valid = bytes.ne(u8::MAX)?;
    let ignored = Tensor::new(IGNORED, bytes.device())?.broadcast_as(bytes.shape())?;
    Ok(TaskTensors {
        values: valid.where_cond(&bytes.to_dtype(DType::U32)?, &ignored)?,
        mask: is_masked.then_some(valid),
    })
}
