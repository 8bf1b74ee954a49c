//! How well each place of one frame matches the places around it in the next.
//!
//! Flow cannot be told from one frame. These costs have no weights, and are all that the model
//! sees of the second frame.

use candle_core::{Result, Tensor};

const HEIGHT_AXIS: usize = 2;
const WIDTH_AXIS: usize = 3;

/// How many cells a match may be away, up or down and to either side.
const VERTICAL_REACH: usize = 1;
const HORIZONTAL_REACH: usize = 4;
/// The number of shifts that are tried, and so of channels in the costs.
pub const SHIFTS: usize = (2 * VERTICAL_REACH + 1) * (2 * HORIZONTAL_REACH + 1);

/// The difference in colour for each shift, between `(B, 3, H, W)` frames that are first averaged
/// over square cells of `cell` pixels.
pub fn matching_costs(first: &Tensor, second: &Tensor, cell: usize) -> Result<Tensor> {
    let first = first.avg_pool2d(cell)?;
    let (_, _, height, width) = first.dims4()?;
    let second = second
        .avg_pool2d(cell)?
        .pad_with_same(HEIGHT_AXIS, VERTICAL_REACH, VERTICAL_REACH)?
        .pad_with_same(WIDTH_AXIS, HORIZONTAL_REACH, HORIZONTAL_REACH)?;

    let mut costs = Vec::new();
    for top in 0..=2 * VERTICAL_REACH {
        for left in 0..=2 * HORIZONTAL_REACH {
            let shifted = second
                .narrow(HEIGHT_AXIS, top, height)?
                .narrow(WIDTH_AXIS, left, width)?;
            costs.push((&first - shifted)?.abs()?.mean_keepdim(1)?);
        }
    }
    Tensor::cat(&costs, 1)
}
