//! Which image and which camera a view goes by. A view is the tasks that share one camera.

use super::SampleContext;
use crate::error::Result;
use crate::geometry::{Camera, Size, Warp};
use crate::task::Task;

/// What images are sorted by: the one called `rgb` comes first, then other colour images.
pub(crate) fn image_rank(image: &Task) -> (bool, bool) {
    (image.name() != "rgb", !image.geometry().is_color())
}

/// The image in whose pixels the cameras of `view` are given.
pub(crate) fn image_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    let is_its_image = |task: &&Task| task.is_image() && task.view() == view;
    let images = tasks.iter().filter(is_its_image);
    images.min_by_key(|image| image_rank(image))
}

/// The best of the images of `view` that are delivered.
pub(super) fn delivered_image_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    let is_its_image = |task: &&Task| task.is_image() && task.is_delivered() && task.view() == view;
    let images = tasks.iter().filter(is_its_image);
    images.min_by_key(|image| image_rank(image))
}

/// The first intrinsics of `view`.
pub(crate) fn intrinsics_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    let are_its = |task: &&Task| task.geometry().is_camera() && task.view() == view;
    tasks.iter().find(are_its)
}

/// Whether any view has a pose, whose world a flip then mirrors.
pub(super) fn has_pose(tasks: &[Task]) -> bool {
    tasks.iter().any(|task| task.geometry().is_pose())
}

/// The camera of `view` in one frame, fitted to an image that is stored at `size`.
pub(super) fn stored_camera(
    context: &dyn SampleContext,
    view: Option<&str>,
    offset: i32,
    size: Size,
) -> Result<Option<Camera>> {
    let tasks = context.tasks();
    let Some(intrinsics) = intrinsics_of(tasks, view) else {
        return Ok(None);
    };
    let Some(values) = context.values(intrinsics.name(), offset)? else {
        return Ok(None);
    };
    let camera = Camera::from_matrix(&values.to_f64()?);
    let Some(image) = image_of(tasks, view) else {
        return Ok(Some(camera));
    };
    let image_size = context.image_size(image.name(), offset)?;
    Ok(Some(camera.after(&Warp::resize(image_size, size))))
}
