//! Which axes of a predicted image are its height, its width and its channels.

use candle_core::Tensor;

use crate::error::{Error, Result};
use crate::evaluate::class_scores::has_two_classes;
use crate::geometry::Size;
use crate::task::{ChannelOrder, Task};
use crate::wording;

/// One predicted image as `(H, W, channels)`, or as `(H, W)` class indices.
///
/// The layout that the task is delivered in is tried first, and then the other one.
pub(super) fn channels_last(task: &Task, image: &Tensor, delivered: Size) -> Result<Tensor> {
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
            check_lengths_are_clear(task, size, delivered)?;
            return Ok(reading);
        }
    }
    Err(misfit(task, image, delivered))
}

/// Whether `size` is `whole` divided by one whole number, with each side rounded up or down.
fn is_fraction_of(size: Size, whole: Size) -> bool {
    let is_divided_by = |stride: usize| {
        let fits =
            |part: usize, side: usize| part == side / stride || part == side.div_ceil(stride);
        fits(size.height, whole.height) && fits(size.width, whole.width)
    };
    !size.is_empty() && (1..=whole.height.max(whole.width)).any(is_divided_by)
}

/// Some models give coarse flow in the batch's pixels, and others in its own.
pub(in crate::evaluate) fn check_lengths_are_clear(
    task: &Task,
    size: Size,
    delivered: Size,
) -> Result<()> {
    if size == delivered || task.geometry().pixel_channels() == (None, None) {
        return Ok(());
    }
    let cause = format!(
        "the prediction is {size} and the batch {delivered}, \
         so it is unclear in whose pixels its lengths are"
    );
    Err(Error::shape(cause).with_help("resize it to the batch's size, in the batch's pixels"))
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
