//! A prediction at another size, by the rules of its kind.

use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::InverseTransform;

/// True values at `size`.
///
/// Numbers are blended linearly, with holes kept out, and labels take the nearest pixel. Class
/// scores are blended and then become labels. Flow and disparity are scaled with the image, and
/// normals get unit length.
pub(super) fn resized(task: &Task, values: Values, size: Size) -> Result<Values> {
    let values = checked(task, values)?;
    let own = values.image_size()?;
    refuse_transposed(own, size)?;
    InverseTransform::of_resize(size, own).apply(task, values)
}

/// Refuses the proportions of the truth the other way round, as far as rounding lets them be.
fn refuse_transposed(own: Size, truth: Size) -> Result<()> {
    let is_upright = |size: Size| size.height > size.width;
    let is_wide = |size: Size| size.width > size.height;
    let is_turned = is_upright(own) && is_wide(truth) || is_wide(own) && is_upright(truth);
    let misfit = (own.height * truth.height).abs_diff(own.width * truth.width);
    if !is_turned || misfit >= truth.height.max(truth.width) {
        return Ok(());
    }
    let cause = format!("the prediction is {own} and the truth {truth}, so it seems transposed");
    let help = "swap its rows and columns; if the model has only stretched the image, resize the \
                prediction to the truth's size";
    Err(Error::shape(cause).with_help(help))
}

/// The values, if they fit the task. Class scores stay as they are, since they may be negative.
pub(super) fn checked(task: &Task, values: Values) -> Result<Values> {
    let has_all_classes = match *values.shape() {
        [height, width, channels] => height * width > 0 && channels == task.channels(),
        _ => false,
    };
    if task.is_classification() && has_all_classes {
        return Ok(values);
    }
    task.decoder().conform(values)
}
