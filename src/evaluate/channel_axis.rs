//! Where the channels are in what a model has predicted, which nothing but its shape can tell.
//!
//! Each function goes by what its caller knows: the layout that the task is delivered in, the size
//! of the batch as well, or only the size of the truth.

use candle_core::Tensor;

use super::class_scores::has_two_classes;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::task::{ChannelOrder, Task};
use crate::wording;

/// PFM pads flow to this many channels.
const PADDED_FLOW_CHANNELS: usize = 3;

/// The axis of the channels in a batch of images, or `None` if `shape` is no such batch.
pub(super) fn of_batch(task: &Task, shape: &[usize]) -> Option<usize> {
    let [_, .., first, _, last] = *shape else {
        return None;
    };
    // Two classes may have one channel between them.
    let has_one_channel = has_two_classes(task) && ![first, last].contains(&task.channels());
    let channels = if has_one_channel { 1 } else { task.channels() };
    // Class indices are delivered without channels, so their scores may have either layout.
    let are_first = match task.channel_order() {
        ChannelOrder::Last => task.has_indices() && last != channels,
        _ => !task.has_indices() || first == channels,
    };
    let axis = shape.len() - if are_first { 3 } else { 1 };
    (shape[axis] == channels).then_some(axis)
}

/// One predicted image as `(H, W, channels)`, or as `(H, W)` class indices.
///
/// The layout that the task is delivered in is tried first, and then the other one.
pub(super) fn output_channels_last(task: &Task, image: &Tensor, delivered: Size) -> Result<Tensor> {
    let readings = if image.rank() == 2 {
        vec![image.unsqueeze(2)?]
    } else if task.channel_order() == ChannelOrder::Last {
        vec![image.clone(), image.permute((1, 2, 0))?]
    } else {
        vec![image.permute((1, 2, 0))?, image.clone()]
    };
    for reading in readings {
        let (height, width, channels) = reading.dims3()?;
        let size = Size { height, width };
        if !is_fraction_of(size, delivered) {
            continue;
        }
        if task.has_labels() && channels == 1 && image.dtype().is_int() {
            return Ok(reading.squeeze(2)?);
        }
        if channels == task.channels() || channels == 1 && has_two_classes(task) {
            return Ok(reading);
        }
    }
    Err(misfit(task, image, delivered))
}

/// Whether `size` is `whole` divided by one whole number, with each side rounded up or down.
pub(super) fn is_fraction_of(size: Size, whole: Size) -> bool {
    let is_divided_by = |stride: usize| {
        let fits =
            |part: usize, side: usize| part == side / stride || part == side.div_ceil(stride);
        fits(size.height, whole.height) && fits(size.width, whole.width)
    };
    !size.is_empty() && (1..=whole.height.max(whole.width)).any(is_divided_by)
}

fn misfit(task: &Task, image: &Tensor, delivered: Size) -> Error {
    let channels = task.channels();
    let contents = if task.is_classification() {
        format!("{channels} class scores or one integer class index")
    } else {
        format!("{channels} channels")
    };
    let cause = format!(
        "each predicted image has the shape {}, but the batch has {delivered} pixels of {contents}",
        wording::shape(image.dims())
    );
    let help = format!(
        "give {contents} for each pixel, at the batch's height and width or both divided by one \
         whole number"
    );
    Error::shape(cause).with_help(help)
}

/// The array of a file that no manifest describes as `(H, W, channels)`, if it is stored as
/// `(channels, H, W)`.
pub(super) fn file_channels_last(stored: Array, task: &Task, truth: Size) -> Result<Array> {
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
