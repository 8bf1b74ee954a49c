//! Telling where the channels are in an array that no manifest describes.

use crate::array::Array;
use crate::error::Result;
use crate::geometry::Size;
use crate::task::Task;

/// PFM pads flow to this many channels.
const PADDED_FLOW_CHANNELS: usize = 3;

/// The array as `(H, W, channels)`, if it is stored as `(channels, H, W)`.
pub(super) fn channels_last(stored: Array, task: &Task, truth: Size) -> Result<Array> {
    let [first, middle, last] = *stored.shape() else {
        return Ok(stored);
    };
    let fits = |channels| channels == task.channels() || channels == 1 && task.is_classification();
    if !fits(first) || stored.is_empty() {
        return Ok(stored);
    }
    let may_be_last = fits(last) || task.geometry().is_flow() && last == PADDED_FLOW_CHANNELS;
    if may_be_last && !is_nearer([middle, last].into(), [first, middle].into(), truth) {
        return Ok(stored);
    }
    stored.transposed(&[1, 2, 0])
}

/// Whether `size` is more like the truth's than `other`: equal to it, or else in proportions.
fn is_nearer(size: Size, other: Size, truth: Size) -> bool {
    if size == truth || other == truth {
        return other != truth;
    }
    let aspect = |size: Size| size.width as f64 / size.height as f64;
    let distortion = |size: Size| (aspect(size) / aspect(truth)).ln().abs();
    distortion(size) < distortion(other)
}
