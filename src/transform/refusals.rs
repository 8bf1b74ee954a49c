//! Steps under which some task could not stay true, refused when a reader is built.
//!
//! This rests on each step's [`Motion`]. Where that is unknown, the canvas refuses the sample.

use super::following::{DERIVE_DEPTH, check_can_come_closer, check_can_turn};
use super::{Motion, Step, views};
use crate::error::{Error, Result};
use crate::task::{Follows, Task};

/// Checks a step that holds no others, given all `steps` like it and all `tasks` of the dataset.
pub(super) fn check(step: &Step, steps: &[&Step], tasks: &[Task]) -> Result<()> {
    let motion = step.motion();
    if motion == Motion::Closer && steps.iter().any(|it| it.motion() == Motion::CameraTurn) {
        let cause = "\"scale_depth\" flattens the scene, so the camera cannot be turned in it";
        let help = "remove \"scale_depth\" or `rotate_camera`, whose \"fov\" zooms too";
        return Err(Error::config(cause).with_help(help));
    }
    if matches!(motion, Motion::None | Motion::Unknown) {
        return Ok(());
    }
    for task in tasks.iter().filter(|task| task.is_delivered()) {
        check_task(step, task, tasks).map_err(task.blame())?;
    }
    Ok(())
}

fn check_task(step: &Step, task: &Task, tasks: &[Task]) -> Result<()> {
    let geometry = task.geometry();
    let motion = step.motion();
    let is_in_world = geometry.is_pose() || geometry.follows() == Follows::WorldFrame;
    if motion == Motion::Flip && is_in_world && views::has_pose(tasks) {
        check_flips_everything(step, tasks)?;
    }
    if motion == Motion::Closer {
        check_can_come_closer(task)?;
    }
    if geometry.is_disparity() && moves_views_differently(step, tasks) {
        let cause = "it relates two views, and the step moves the views differently";
        return Err(Error::config(cause).with_help(DERIVE_DEPTH));
    }

    let image = views::image_of(tasks, task.view());
    let follows = geometry.follows_an_image() && image.is_some_and(|image| step.applies_to(image));
    if !step.applies_to(task) && !follows {
        return Ok(());
    }

    match motion {
        Motion::Turn => check_can_turn(task)?,
        Motion::CameraTurn => {
            check_can_turn(task)?;
            check_has_intrinsics(task.view(), tasks)?;
            if let Some(view) = task.target_view() {
                check_has_intrinsics(Some(view), tasks)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn check_has_intrinsics(view: Option<&str>, tasks: &[Task]) -> Result<()> {
    if views::intrinsics_of(tasks, view).is_some() {
        return Ok(());
    }
    let cause = match view {
        Some(view) => format!("turning the camera needs intrinsics in the view {view:?}"),
        None => "turning the camera needs intrinsics".to_owned(),
    };
    Err(Error::config(cause)
        .with_help("add a task of the kind `intrinsics`, or use `random_affine`"))
}

/// A flip mirrors the world of a pose, and a sample has only one world.
fn check_flips_everything(step: &Step, tasks: &[Task]) -> Result<()> {
    let setting = if !step.paired {
        "\"paired\": false"
    } else if step.per_frame {
        "\"per_frame\""
    } else if passes_over_an_image(step, tasks) {
        "\"keys\""
    } else {
        return Ok(());
    };
    let cause =
        format!("with a pose, all of a sample must be flipped together, unlike with {setting}");
    Err(Error::config(cause).with_help(format!("remove {setting} from the flip")))
}

fn moves_views_differently(step: &Step, tasks: &[Task]) -> bool {
    let mut images = delivered_images(tasks);
    let first_view = images.next().map(Task::view);
    let has_several_views = images.any(|image| Some(image.view()) != first_view);
    has_several_views && (!step.paired || step.per_frame || passes_over_an_image(step, tasks))
}

fn passes_over_an_image(step: &Step, tasks: &[Task]) -> bool {
    delivered_images(tasks).any(|image| !step.applies_to(image))
}

fn delivered_images(tasks: &[Task]) -> impl Iterator<Item = &Task> {
    let tasks = tasks.iter();
    tasks.filter(|task| task.is_image() && task.is_delivered())
}
