//! Refusing predictions that would be scored as something that they are not: tasks that their
//! manifest describes otherwise than the truth, and files whose meaning only a manifest could tell.

use crate::array::{Array, Dtype};
use crate::dataset::pack::MANIFEST;
use crate::dataset::{SampleReader, TaskId};
use crate::error::{Error, Result};
use crate::io::format::PictureFacts;
use crate::task::values::Values;
use crate::task::{Classes, Follows, PaletteLabels, Task};

/// The truth of one task of one sample.
pub(super) struct Truth<'a> {
    pub reader: &'a SampleReader<'a>,
    pub id: TaskId,
    pub values: &'a Values,
}

impl Truth<'_> {
    pub fn task(&self) -> &Task {
        self.reader.dataset().task(self.id)
    }
}

/// Refuses predictions that are described as something else than the truth.
pub(super) fn check_described(predicted: &Task, truth: &Task) -> Result<()> {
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
    if !predicted.has_names() || !truth.has_names() {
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

/// Refuses integers that may be in the dataset's encoding, or in a picture's, as well as in true
/// units.
pub(super) fn check_integers(stored: &Array, is_picture: bool, truth: &Truth<'_>) -> Result<()> {
    let task = truth.task();
    let storage = task.storage();
    let units = &storage.units;
    let is_scaled = units.scale.iter().any(|&scale| scale != 1.0)
        || units.offset.iter().any(|&offset| offset != 0.0);
    let is_stored_otherwise = storage.threshold.is_some()
        || storage.combination.is_some()
        || truth.values.stored().dtype() != stored.dtype();
    let dtype = stored.dtype();
    let may_be_encoded = is_scaled || is_picture && is_stored_otherwise;
    if dtype.is_float() || dtype == Dtype::Bool || task.is_classification() || !may_be_encoded {
        return Ok(());
    }
    let cause = format!("it holds integers ({dtype}), and nothing says what their unit is");
    Err(Error::config(cause).with_help(format!(
        "save floats in true units, or describe the files in a {MANIFEST} among the predictions, \
         with their \"scale\" or \"encoding\"; for files like the dataset's own, copy its keys"
    )))
}

/// The colours of a file that has not been read yet, if it is a picture with a palette.
pub(super) fn palette(reader: &SampleReader<'_>, task: TaskId) -> Result<Option<Vec<[u8; 3]>>> {
    if !reader.dataset().has_pictures(task) {
        return Ok(None);
    }
    reader.header(task)?;
    let facts = reader
        .fetched_bytes(task)
        .and_then(|it| PictureFacts::of(&it));
    Ok(facts.and_then(|it| it.palette).map(|it| it.colors))
}

/// Refuses labels that are painted in the colours of the truth's classes, under other indices.
pub(super) fn check_palette(indices: &Array, own: &[[u8; 3]], truth: &Truth<'_>) -> Result<()> {
    let colors = class_colors(truth)?;
    let is_moved = |index: usize| {
        let color = &own[index];
        colors.get(index) != Some(color) && colors.contains(color)
    };
    if !(0..own.len()).any(is_moved) {
        return Ok(());
    }
    let mut is_used = [false; 256];
    for &index in indices.bytes() {
        is_used[usize::from(index)] = true;
    }
    // 255 is the mark for no class, whatever its colour.
    let mut used = (0..own.len().min(255)).filter(|&index| is_used[index]);
    // A palette of other colours may share a few with the truth's by chance.
    let are_all_listed = used.clone().all(|index| colors.contains(&own[index]));
    let Some(index) = used.find(|&index| are_all_listed && is_moved(index)) else {
        return Ok(());
    };
    let color = own[index];
    let cause = format!("its palette gives index {index} the colour {color:?} of another class");
    Err(Error::config(cause).with_help(format!(
        "describe the files in a {MANIFEST} among the predictions, with the \"colors\" of the \
         classes and with \"palette\" set to \"colors\" or \"indices\""
    )))
}

/// Refuses a task that reads the colours of the truth's classes as other classes, as a manifest
/// from `init` does, which cannot know their order.
pub(super) fn check_listed_colors(task: &Task, stored: &Array, truth: &Truth<'_>) -> Result<()> {
    let decoder = task.decoder();
    let goes_by_color =
        stored.shape().len() == 3 || decoder.palette_labels() == Some(PaletteLabels::Colors);
    let own = decoder.label_rules().map_or(&[][..], |rules| &rules.colors);
    if !goes_by_color || own.is_empty() {
        return Ok(());
    }
    let colors = class_colors(truth)?;
    let is_moved = |&class: &usize| colors.get(class) != Some(&own[class]);
    let are_all_listed = own.iter().all(|color| colors.contains(color));
    let Some(class) = (0..own.len()).find(is_moved).filter(|_| are_all_listed) else {
        return Ok(());
    };
    let color = own[class];
    let cause = format!("{color:?} is class {class} in the predictions, but not in the truth");
    let help = format!("give the predictions' {MANIFEST} the truth's \"colors\": {colors:?}");
    Err(Error::config(cause).with_help(help))
}

/// The colours that the truth's task lists, or else those that its file has for the classes.
fn class_colors(truth: &Truth<'_>) -> Result<Vec<[u8; 3]>> {
    let task = truth.task();
    let decoder = task.decoder();
    let Some(rules) = decoder.label_rules() else {
        return Ok(Vec::new());
    };
    if !rules.colors.is_empty() || rules.renumbers() {
        return Ok(rules.colors.clone());
    }
    let unread = SampleReader::new(truth.reader.dataset(), truth.reader.id());
    let mut colors = palette(&unread, truth.id)?.unwrap_or_default();
    colors.truncate(task.channels());
    Ok(colors)
}
