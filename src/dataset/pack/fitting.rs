//! What resizing a pack does to each task, and which of its settings can then no longer change.

use crate::dataset::{Graph, TaskId};
use crate::runtime::digest::{self, Digest};
use crate::task::{Follows, Task};
use crate::wording;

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
    let kind = task.representation();
    let geometry = task.geometry();
    let storage = task.storage();
    let mut units = storage.units.clone();
    // A blend of rescaled numbers is the rescaled blend, unless something else looks at their size.
    let has_ranges = units.valid_range.is_some() || units.clip.is_some();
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
        "{} {} {:?} {:?} {:?} {:?} {view:?} {:?}",
        kind.kind(),
        kind.fingerprint().unwrap_or_default(),
        geometry.fingerprint(),
        units.fingerprint(),
        storage.selection.as_ref().map(|selection| &selection.0),
        storage.combination.as_ref().map(|weights| &weights.0),
        task.target_view(),
    ))
}
