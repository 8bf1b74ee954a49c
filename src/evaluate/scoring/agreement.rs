//! Whether a task that the predictions' manifest describes can be compared with its truth.

use crate::dataset::pack::MANIFEST;
use crate::error::{Error, Result};
use crate::task::{Classes, Follows, Task};

/// Refuses predictions that are described as something else than the truth.
pub(super) fn check(predicted: &Task, truth: &Task) -> Result<()> {
    if let Some(predicted) = predicted.classes()
        && let Some(truth) = truth.classes()
    {
        return check_classes(predicted, truth);
    }
    let (found, expected) = match (meaning(predicted), meaning(truth)) {
        (Some(found), Some(expected)) if found != expected => (found, expected),
        (Some(found), None) if predicted.is_classification() => (found, "plain numbers"),
        _ => return Ok(()),
    };
    let cause = format!("the predictions are described as {found}, and the truth as {expected}");
    Err(Error::config(cause).with_help(format!(
        "convert the predictions to {expected}; if they are that already, correct their {MANIFEST}"
    )))
}

/// What a task's values stand for. Plain numbers may stand for anything.
fn meaning(task: &Task) -> Option<&'static str> {
    let geometry = task.geometry();
    let is_in_world = geometry.follows() == Follows::WorldFrame;
    Some(if task.is_classification() {
        "labels"
    } else if geometry.is_distance() {
        "depth"
    } else if geometry.is_unit_length() && is_in_world {
        "normals in the world's frame"
    } else if geometry.is_unit_length() {
        "normals in the camera's frame"
    } else if geometry.has_points() && is_in_world {
        "points in the world's frame"
    } else if geometry.has_points() {
        "points in the camera's frame"
    } else if geometry.is_flow() {
        "flow"
    } else if geometry.pixel_channels() != (None, None) {
        "disparity"
    } else if geometry.is_color() {
        "colours"
    } else {
        return None;
    })
}

fn check_classes(predicted: &Classes, truth: &Classes) -> Result<()> {
    let Some(cause) = difference(predicted, truth) else {
        return Ok(());
    };
    Err(Error::config(cause).with_help(format!(
        "give the predictions' {MANIFEST} the truth's \"classes\"; if their indices stand for \
         other classes, also renumber them with \"map\""
    )))
}

fn difference(predicted: &Classes, truth: &Classes) -> Option<String> {
    if predicted.len() != truth.len() {
        return Some(format!(
            "the predictions have {} classes, and the truth has {}",
            predicted.len(),
            truth.len()
        ));
    }
    if !has_names(predicted) || !has_names(truth) {
        return None;
    }
    for (index, (found, expected)) in predicted.names().iter().zip(truth.names()).enumerate() {
        if found.trim().to_lowercase() != expected.trim().to_lowercase() {
            return Some(format!(
                "class {index} is {found:?} in the predictions, and {expected:?} in the truth"
            ));
        }
    }
    None
}

/// Classes that are given by their count are named by their indices.
fn has_names(classes: &Classes) -> bool {
    classes.names() != Classes::from(classes.len()).names()
}
