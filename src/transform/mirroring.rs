//! What cannot follow a flip or a half turn: a stereo pair, and normals whose axes are not known.

use super::following::GIVE_AXES;
use crate::error::{Error, Result};
use crate::geometry::Direction;
use crate::task::{ID, Location, Task};

/// Refuses to reverse the columns or the rows of `task`, if that makes it wrong beside the others
/// that are `delivered`.
pub(crate) fn check(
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
        (Location::Folder, Location::Patterns(patterns)) => is_folder_of(first, patterns),
        (Location::Patterns(patterns), Location::Folder) => is_folder_of(second, patterns),
        _ => first.name() == second.name(),
    };
    let channels = [one, other].map(|storage| storage.selection.as_ref().map(|kept| &kept.0));
    same_files && one.key == other.key && channels[0] == channels[1]
}
