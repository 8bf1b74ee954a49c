//! Whether a task still names the files that were packed, and reads them in the same way.

use super::catalog::{ArrayLayout, PackedTask};
use crate::dataset::index::Origin;
use crate::error::{Error, Result};
use crate::io::format::Pixels;
use crate::task::{PaletteLabels, ReadOptions, Task};

const AS_PACKED: &str = "describe the task as it was packed, or pack the dataset anew";

pub(super) fn has_arrays_from_files(packed: &PackedTask) -> bool {
    packed.layouts.iter().any(|layout| !layout.derived)
}

/// Refuses `files` and `rows` other than those that the task was packed with.
pub(super) fn check_origin(packed: Option<&PackedTask>, task: &Task) -> Result<()> {
    let storage = task.storage();
    // A pack needs no `files`, so only those that are given have to agree.
    let Some(new) = Origin::of(task).filter(|_| storage.patterns().is_some()) else {
        return Ok(());
    };
    let old = packed.and_then(|packed| packed.files.as_ref());
    // The first release compared them only where it had packed files, and knew which.
    let was_compared = old.is_some() && packed.is_some_and(has_arrays_from_files);
    if !was_compared && new.was_released(&storage.formats) {
        return Ok(());
    }
    let cause = match old {
        Some(old) if old.agrees_with(&new, &storage.formats) => return Ok(()),
        Some(old) => format!("it was packed from {old}, but its \"files\" are now {new}"),
        None => format!("its \"files\" are {new}, but it was not packed from those"),
    };
    Err(Error::config(cause).with_help(AS_PACKED))
}

/// Refuses settings that would have given other arrays than those that were packed from files.
pub(super) fn check_settings(packed: &PackedTask, task: &Task, version: u64) -> Result<()> {
    if !has_arrays_from_files(packed) {
        return Ok(());
    }
    let mut old = packed.reading.clone();
    let mut new = task.decoder().read_options(old.pictures.is_some());
    // Version 1 had no such key, and stored the indices of every palette.
    let holds_indices = version == 1 || packed.palette.is_some();
    if holds_indices && task.decoder().palette_labels() != Some(PaletteLabels::Colors) {
        old = old.with_palette(None);
        new = new.with_palette(None);
    }
    if would_read_alike(packed, task, &old, &new) {
        return Ok(());
    }
    let mut cause = format!("it was packed with {old}, but is now read with {new}");
    if let Some(key) = task.storage().channel_key() {
        cause += &format!(", as {key:?} needs");
    }
    Err(Error::config(cause).with_help(AS_PACKED))
}

/// Refuses rules for labels by which the files' palettes would give other classes than were packed.
/// `is_edited` tells whether any of the task's settings have changed.
pub(super) fn check_classes(
    packed: &PackedTask,
    task: &Task,
    version: u64,
    is_edited: bool,
) -> Result<()> {
    if let Some(colors) = &packed.palette {
        return colors.check(task.decoder());
    }
    // Release 0.1 went by the colours of a palette if they were all listed, and kept no trace.
    let went_by_colors = packed.reading.pictures.is_some_and(|pictures| {
        pictures.pixels == Pixels::IndicesOrColors && pictures.palette.is_none()
    });
    let has_indices = packed.layouts.iter().any(|layout| layout.shape.len() == 2);
    if version == 1 || !(is_edited && went_by_colors && has_indices) {
        return Ok(());
    }
    let cause = "its keys have changed, and a pack of release 0.1 does not tell whether its labels \
                 came from a palette by the old \"colors\"";
    Err(Error::config(cause).with_help(AS_PACKED))
}

/// Whether the options `new` would have given the arrays that were packed.
fn would_read_alike(
    packed: &PackedTask,
    task: &Task,
    old: &ReadOptions,
    new: &ReadOptions,
) -> bool {
    let are_indices = packed.layouts.iter().all(|layout| layout.shape.len() == 2);
    let have_channels = packed.layouts.iter().all(|layout| layout.shape.len() == 3);
    // Pictures that gave an axis of channels were read whole, and with three or more as colours.
    let is_in_color =
        |layout: &ArrayLayout| matches!(*layout.shape, [_, _, channels] if channels >= 3);
    let suit_threshold =
        task.storage().threshold.is_some() && packed.layouts.iter().all(is_in_color);
    old == new
        || (are_indices && old.clone().for_indices() == new.clone().for_indices())
        || (have_channels && old.clone().with_pixels(Pixels::Channels) == *new)
        || (suit_threshold && old.clone().with_pixels(Pixels::Colors) == *new)
}
