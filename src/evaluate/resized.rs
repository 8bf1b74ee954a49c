//! A prediction at another size, by the rules of its kind.

use crate::error::Result;
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::WayBack;

/// True values at `size`.
///
/// Numbers are blended linearly, with holes kept out, and labels take the nearest pixel. Class
/// scores are blended and then become labels. Flow and disparity are scaled with the image, and
/// normals get unit length.
pub(super) fn resized(task: &Task, values: Values, size: Size) -> Result<Values> {
    let values = checked(task, values)?;
    WayBack::of_resize(size, values.image_size()?).apply(task, values)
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
