//! Reductions over a short axis of a tensor, as element-wise operations. For its own, candle
//! launches a block of CUDA threads for each pixel.

use candle_core::{Result, Tensor};

/// Combines all slices along an axis, which is kept with the length 1. It takes about log₂ calls.
pub(crate) fn fold_axis(
    tensor: &Tensor,
    axis: usize,
    combine: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let len = tensor.dim(axis)?;
    if len < 2 {
        return tensor.narrow(axis, 0, 1);
    }
    let half = |start: usize| tensor.narrow(axis, start, len / 2);
    let folded = fold_axis(&combine(&half(0)?, &half(len / 2)?)?, axis, combine)?;
    match len % 2 {
        0 => Ok(folded),
        _ => combine(&folded, &tensor.narrow(axis, len - 1, 1)?),
    }
}
