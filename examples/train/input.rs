//! What the model is given.

use candle_core::{DType, IndexOp, Tensor};
use candle_multitask::{Batch, Result};

/// The task that the model sees.
pub const INPUT: &str = "rgb";

/// What the model sees of a batch: `(B, 3, H, W)` images.
pub struct Input {
    /// The frame that the targets belong to.
    pub first: Tensor,
    /// The frame after it, if flow is a target.
    pub second: Option<Tensor>,
}

impl Input {
    pub fn of(batch: &Batch) -> Result<Self> {
        let images = batch[INPUT].to_dtype(DType::F32)?;
        let is_pair = matches!(images.dims(), [_, 2, _, _, _]);
        if !is_pair {
            return Ok(Self {
                first: images,
                second: None,
            });
        }
        Ok(Self {
            first: images.i((.., 0))?.contiguous()?,
            second: Some(images.i((.., 1))?.contiguous()?),
        })
    }
}
