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
    let old = &packed.reading;
    let mut new = task.decoder().read_options(old.pictures.is_some());
    // Version 1 had no such key, and stored the indices of every palette.
    if version == 1 && task.decoder().palette_labels() == Some(PaletteLabels::Indices) {
        new = new.with_palette(None);
    }
    if would_read_alike(packed, task, &new) {
        return Ok(());
    }
    let mut cause = format!("it was packed with {old}, but is now read with {new}");
    if let Some(key) = task.storage().channel_key() {
        cause += &format!(", as {key:?} needs");
    }
    Err(Error::config(cause).with_help(AS_PACKED))
}

/// Whether the options `new` would have given the arrays that were packed.
fn would_read_alike(packed: &PackedTask, task: &Task, new: &ReadOptions) -> bool {
    let old = &packed.reading;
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
