//! Steps under which some task would no longer agree with the others.
//!
//! Most are refused when a reader is built, by each step's [`Motion`]. Where that is unknown, the
//! canvas refuses the sample. A stereo pair and normals without axes cannot follow a flip, which is
//! refused once it is known what is delivered.

use super::{Band, Motion, Step, views};
use crate::array::Dtype;
use crate::error::{Error, Result};
use crate::geometry::Direction;
use crate::task::{Follows, ID, Location, Task};

/// Checks a step that holds no others, given all `steps` like it and all `tasks` of the dataset.
pub(super) fn check_step_fits(step: &Step, steps: &[&Step], tasks: &[Task]) -> Result<()> {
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
        Motion::Flip => {
            let posed = task
                .objects()
                .filter(|it| it.delivered_keypoints().is_some());
            posed.map(|it| it.mirrored_pairs()).transpose()?;
        }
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

/// Refuses a task whose values cannot follow a warp that turns rows.
pub(super) fn check_can_turn(task: &Task) -> Result<()> {
    let geometry = task.geometry();
    let no_channels = (None, None);
    if geometry.is_flow() || geometry.follows() == Follows::CameraFrame {
        return Ok(());
    }
    if geometry.pixel_channels() != no_channels {
        let cause =
            "it is a length along the image's rows, as disparity is, and the step turns them";
        return Err(Error::config(cause).with_help(DERIVE_DEPTH));
    }
    if geometry.signed_channels() == no_channels {
        return Ok(());
    }
    let help = if geometry.is_unit_length() {
        GIVE_AXES
    } else {
        "in place of Geometry::signed, declare `in_camera_frame` or `with_warp_hook`"
    };
    Err(Error::config("the step turns its directions, whose axes are not known").with_help(help))
}

const GIVE_AXES: &str = "say where x, y and z point with \"axes\", such as \"rdf\", as the \
    dataset's description gives them; `multitask check` can test them only against a depth that \
    has intrinsics";

const DERIVE_DEPTH: &str =
    "derive a `depth_from_disparity` task from it, and set \"deliver\": false on the disparity";

/// Refuses a task that would be wrong if the camera only seemed to come closer.
pub(super) fn check_can_come_closer(task: &Task) -> Result<()> {
    let geometry = task.geometry();
    if geometry.is_pose() || geometry.has_points() || task.is_along_rays() {
        let cause = "\"scale_depth\" flattens the scene, which this task cannot follow";
        let help = "remove \"scale_depth\", or set \"deliver\": false on the task";
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}

/// Refuses to reverse the columns or the rows of `task`, if that makes it wrong beside the others
/// that are `delivered`.
pub(crate) fn check_mirroring(
    task: &Task,
    direction: Direction,
    all_tasks: &[Task],
    delivered: &[&Task],
) -> Result<()> {
    let checked = match direction {
        Direction::Horizontal => check_has_no_partner(task, all_tasks, delivered),
        Direction::Vertical => check_knows_up(task),
    };
    checked.map_err(task.blame())
}

/// Datasets agree on the horizontal channel, but some store the vertical one last.
fn check_knows_up(task: &Task) -> Result<()> {
    if !task.geometry().lacks_axes() {
        return Ok(());
    }
    let cause = "the step turns it upside down, and without \"axes\" its vertical channel is not \
                 known";
    Err(Error::config(cause).with_help(GIVE_AXES))
}

/// In a mirror, the right camera stands on the left, and matches lie the other way.
fn check_has_no_partner(task: &Task, all_tasks: &[Task], delivered: &[&Task]) -> Result<()> {
    if !task.geometry().is_disparity() {
        return Ok(());
    }
    let images = delivered.iter().filter(|other| other.is_image());
    let in_other_view = images.clone().find(|image| image.view() != task.view());
    let mut photos = images.filter(|image| image.geometry().is_color());
    let from_other_files = photos.next().and_then(|first| {
        let first = stored_input(first, all_tasks);
        photos.find(|photo| !read_alike(first, stored_input(photo, all_tasks)))
    });
    let Some(partner) = in_other_view.or(from_other_files).map(|image| image.name()) else {
        return Ok(());
    };
    let cause = format!(
        "after a horizontal flip or a half turn, the disparity would not match the second image, \
         {partner:?}"
    );
    let help = format!(
        "remove the step, or set \"deliver\": false on {partner:?} or on {:?}",
        task.name()
    );
    Err(Error::config(cause).with_help(help))
}

/// The task itself, or the stored one that it is derived from in the end.
fn stored_input<'a>(mut task: &'a Task, all_tasks: &'a [Task]) -> &'a Task {
    // The tasks of a user's own sample may name each other in a circle.
    for _ in all_tasks {
        let name = task.dep_names()[0];
        match all_tasks.iter().find(|input| input.name() == name) {
            Some(input) if task.is_derived() => task = input,
            _ => break,
        }
    }
    task
}

/// Whether two stored tasks read the same part of the same files.
fn read_alike(first: &Task, second: &Task) -> bool {
    let is_folder_of = |task: &Task, patterns: &[String]| {
        let start = format!("{}/{ID}.", task.name());
        patterns.iter().all(|pattern| pattern.starts_with(&start))
    };
    let (one, other) = (first.storage(), second.storage());
    let same_files = match (&one.location, &other.location) {
        (Location::Patterns(one), Location::Patterns(other)) => one == other,
        (Location::Table(one), Location::Table(other)) => one == other,
        (Location::Folder, Location::Patterns(patterns)) => is_folder_of(first, patterns),
        (Location::Patterns(patterns), Location::Folder) => is_folder_of(second, patterns),
        _ => first.name() == second.name(),
    };
    let channels = [one, other].map(|storage| storage.selection.as_ref().map(|kept| &kept.0));
    same_files && one.key == other.key && channels[0] == channels[1]
}

/// Refuses directions that are read from a picture's levels as if none could be negative.
pub(crate) fn check_has_signs(task: &Task, source: &Band) -> Result<()> {
    let dtype = source.values.stored().dtype();
    let is_unshifted = task.storage().units.offset.is_empty();
    if !(matches!(dtype, Dtype::U8 | Dtype::U16)
        && is_unshifted
        && task.geometry().is_unit_length())
    {
        return Ok(());
    }
    let cause = format!("its directions are stored as {dtype}, so none could point left or up");
    let scale = 2.0 / dtype.bounds().1;
    let help = format!("for the usual encoding, set \"scale\": {scale} and \"offset\": -1");
    Err(Error::config(cause).with_help(help))
}
