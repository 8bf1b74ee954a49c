//! Which of a task's settings may change once it is packed, and what resizing a pack does to it.

use super::catalog::{ArrayLayout, PackedTask};
use crate::dataset::search::Origin;
use crate::dataset::{Graph, TaskId};
use crate::error::{Error, Result};
use crate::io::format::Pixels;
use crate::runtime::digest::{self, Digest};
use crate::task::{Follows, PaletteLabels, ReadOptions, SHAPE_WITH_LENS, Task, TaskSpec};
use crate::wording;

const AS_PACKED: &str = "describe the task as it was packed, or pack the dataset anew";

pub(super) fn has_arrays_from_files(packed: &PackedTask) -> bool {
    packed.layouts.iter().any(|layout| !layout.derived)
}

/// Refuses keys that would have given other arrays than the pack holds of a task. `is_edited` tells
/// whether any of the task's settings have changed.
pub(super) fn check_keys(
    packed: Option<&PackedTask>,
    task: &Task,
    version: u64,
    is_edited: bool,
) -> Result<()> {
    let TaskSpec {
        files,
        table,
        invalid,
        // `check_origin` compares them together with `files` and `table`.
        rows: _,
        first_row: _,
        nearest: _,
        cameras,
        column: _,
        id_column: _,
        titles: _,
        // Such a task is not read from the pack.
        from_folder: _,
        // `check_reading` compares them. The last three decide only how pictures are read.
        key: _,
        exif: _,
        layout: _,
        select: _,
        combine: _,
        threshold: _,
        // They apply to the arrays that a pack holds, and may change unless `hash_of_fitting` has
        // them.
        value: _,
        scale: _,
        offset: _,
        valid_range: _,
        clip: _,
        valid_from: _,
        white: _,
        black: _,
        view: _,
        to: _,
        lens: _,
        origin: _,
        downscale: _,
        normalization: _,
        outliers: _,
        mask: _,
        holes: _,
        deliver: _,
        space: _,
        frames: _,
        normalize_as: _,
        dtype: _,
    } = task.spec();
    let from_files = packed.filter(|packed| has_arrays_from_files(packed));
    let has_several_marks = invalid.as_ref().is_some_and(|marks| marks.len() > 1);
    let list_of_marks = has_several_marks.then_some("invalid");
    if let Some(key) = task.storage().channel_key().or(list_of_marks)
        && task.is_derived()
        && is_edited
        && from_files.is_none()
    {
        let cause = format!("{key:?} applies to stored files, and the pack has none of it");
        return Err(Error::config(cause).with_help("give it to the tasks that it is derived from"));
    }
    let has_lenses = |it: &PackedTask| it.layouts.iter().any(|it| it.shape == SHAPE_WITH_LENS);
    if task.geometry().is_camera() && cameras.is_none() && packed.is_some_and(has_lenses) {
        let cause = "it was packed from \"cameras\" with lenses, and no longer has that key";
        return Err(Error::config(cause).with_help(AS_PACKED));
    }
    // A pack needs no `files`, so only those that are given have to agree.
    if files.is_some() || table.is_some() || cameras.is_some() || task.spec().nearest.is_some() {
        check_origin(packed, task)?;
    }
    from_files.map_or(Ok(()), |packed| check_reading(packed, task, version))
}

/// Refuses `files` and `rows` other than those that the task was packed with.
fn check_origin(packed: Option<&PackedTask>, task: &Task) -> Result<()> {
    let storage = task.storage();
    let Some(new) = Origin::of(task) else {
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
        Some(old) if storage.table().is_some() => {
            format!("it was packed from {old}, and not {new}")
        }
        Some(old) => format!("it was packed from {old}, but its \"files\" are now {new}"),
        None => format!("its \"files\" are {new}, but it was not packed from those"),
    };
    Err(Error::config(cause).with_help(AS_PACKED))
}

/// Refuses settings that would have given other arrays than those that were packed from files.
fn check_reading(packed: &PackedTask, task: &Task, version: u64) -> Result<()> {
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
    if old.cells != new.cells {
        let cause = "it was packed with other classes or keys, by which its labels were read";
        return Err(Error::config(cause).with_help(AS_PACKED));
    }
    let mut cause = format!("it was packed with {old}, but is now read with {new}");
    if let Some(key) = task.storage().channel_key() {
        cause += &format!(", as {key:?} needs");
    }
    Err(Error::config(cause).with_help(AS_PACKED))
}

/// Refuses rules for labels by which the files' palettes would give other classes than were packed.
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

/// How a task is made to fit a pack's size.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fitting {
    /// It does not depend on the size.
    Untouched,
    /// Each pixel is the nearest one, as that was stored.
    Nearest,
    /// The pixels have new values.
    Blended,
    /// It has no pixels, and follows those of an image as a camera does.
    Followed,
}

impl Fitting {
    pub fn of(task: &Task) -> Self {
        let geometry = task.geometry();
        let is_never_blended = task.is_classification() || geometry.is_nearest();
        if task.is_image() && is_never_blended && !values_depend_on_size(task) {
            Self::Nearest
        } else if task.is_image() {
            Self::Blended
        } else if values_depend_on_size(task) {
            Self::Followed
        } else {
            Self::Untouched
        }
    }
}

pub(crate) fn values_depend_on_size(task: &Task) -> bool {
    let geometry = task.geometry();
    geometry.is_camera()
        || geometry.pixel_channels() != (None, None)
        || geometry.follows() == Follows::Hook
}

/// A hash of the settings that a task's resized arrays rest on. Packs hold it, so what is hashed
/// must not change for settings that were released.
pub(crate) fn hash_of_fitting(graph: &Graph, id: TaskId) -> u64 {
    let task = &graph.tasks[id];
    let mut digest = match Fitting::of(task) {
        Fitting::Untouched => return Digest::default().text("untouched").finish(),
        Fitting::Nearest => Digest::default().text("nearest"),
        Fitting::Blended | Fitting::Followed => settings_in_new_values(task),
    };
    // Nearest pixels stay in line with a mask of labels, whenever that is named.
    if let Some(mask) = graph.masks[id]
        && (Fitting::of(task) != Fitting::Nearest || !graph.tasks[mask].has_labels())
    {
        let kind = graph.tasks[mask].representation();
        digest = digest
            .text(kind.name())
            .text(&kind.fingerprint().unwrap_or_default());
    }
    if let Some(value) = task.storage().constant() {
        digest = digest
            .text(&format!(
                "{} {}",
                value.dtype(),
                wording::shape(value.shape())
            ))
            .number(digest::of_bytes(value.bytes()));
    }
    digest.finish()
}

fn settings_in_new_values(task: &Task) -> Digest {
    let TaskSpec {
        select,
        combine,
        valid_range,
        clip,
        // In the fingerprint of its units.
        invalid: _,
        scale: _,
        offset: _,
        // They are taken from the task, which may have inherited them.
        view: _,
        to: _,
        // `hash_of_fitting` adds them.
        value: _,
        valid_from: _,
        // `check_keys` compares them in any pack.
        files: _,
        rows: _,
        first_row: _,
        nearest: _,
        cameras: _,
        table: _,
        column: _,
        id_column: _,
        titles: _,
        from_folder: _,
        key: _,
        exif: _,
        layout: _,
        // Only labels have it, and those are not blended.
        threshold: _,
        // They change nothing that a resize stores.
        lens: _,
        origin: _,
        downscale: _,
        white: _,
        black: _,
        normalization: _,
        outliers: _,
        mask: _,
        holes: _,
        deliver: _,
        space: _,
        frames: _,
        normalize_as: _,
        dtype: _,
    } = task.spec();
    let kind = task.representation();
    let geometry = task.geometry();
    let mut units = task.storage().units.clone();
    // A blend of rescaled numbers is the rescaled blend, unless something else looks at their size.
    let has_ranges = valid_range.is_some() || clip.is_some();
    let is_linear = task.is_image()
        && !has_ranges
        && !geometry.is_unit_length()
        && geometry.follows() != Follows::Hook
        && task.target_view().is_none();
    if is_linear && !values_depend_on_size(task) {
        units.offset.clear();
    }
    if is_linear && units.offset.is_empty() {
        units.scale.clear();
    }
    let view = task.view().filter(|_| values_depend_on_size(task));
    Digest::default().text(&format!(
        "{} {} {:?} {:?} {select:?} {combine:?} {view:?} {:?}",
        kind.kind(),
        kind.fingerprint().unwrap_or_default(),
        geometry.fingerprint(),
        units.fingerprint(),
        task.target_view(),
    ))
}
