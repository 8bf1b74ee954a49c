//! Hashes of all that decides a task's values besides its files.
//!
//! Caches and packs store them, to tell whether what they hold still fits a task.

use super::{Graph, PerTask, TaskId};
use crate::runtime::digest::{self, Digest};
use crate::task::{Space, Task, TaskSpec};
use crate::wording;

/// It is frozen. A correction adds a mark to the hashes of the tasks that it concerns, so that what
/// has been cached or packed of those is computed anew.
const REVISION: u64 = 2;

#[derive(Clone, Copy, Default)]
pub(crate) struct Lineage {
    /// Of the task's settings, its dependencies' lineages and the image of its camera.
    pub hash: u64,
    /// As `hash`, without the task's `space`. Tasks that are derived from it see linear depth.
    hash_as_input: u64,
    /// What release 0.1 wrote into packs of version 2. **It must never change.**
    pub hash_in_version_2: u64,
    input_in_version_2: u64,
    /// What a pack of version 1 holds in place of `hash`. **It must never change.**
    pub hash_in_version_1: u64,
    /// Whether all those tasks have fingerprints. If not, their code may have changed unseen.
    pub is_complete: bool,
    /// Whether the values may have been wrong in the release that wrote packs of version 1.
    pub was_corrected: bool,
}

impl Lineage {
    pub fn of_tasks(graph: &Graph) -> PerTask<Self> {
        let mut lineages = graph.tasks.map(|_| Self::default());
        for &task in &graph.order {
            lineages[task] = Self::of_task(graph, task, &lineages);
        }
        lineages
    }

    /// `known` has the lineages of the task's dependencies.
    fn of_task(graph: &Graph, id: TaskId, known: &PerTask<Self>) -> Self {
        let task = &graph.tasks[id];
        let inputs = graph.dependencies[id].iter().map(|&input| known[input]);
        let camera_image = graph.camera_image_for(id).map(|image| &graph.tasks[image]);

        let hash_with = |settings: Digest, of_input: fn(Self) -> u64| {
            settings
                .number(REVISION)
                .numbers(inputs.clone().map(of_input))
                .numbers(camera_image.map(|image| self::settings(image).finish()))
                .finish()
        };
        let mut own = with_corrections(settings(task), task);
        let input_in_version_2 = hash_with(own.clone(), |input| input.input_in_version_2);
        if task.geometry().is_distance() {
            own = own.text("positive");
        }
        let is_color = |&input: &TaskId| graph.tasks[input].geometry().is_color();
        if graph.inputs[id].iter().any(is_color) {
            own = own.text("one range of colours");
        }
        let hash_as_input = hash_with(own, |input| input.hash_as_input);
        let hash_in_version_1 = settings(task)
            .numbers(inputs.clone().map(|input| input.hash_in_version_1))
            .finish();
        let is_complete = has_fingerprint(task)
            && camera_image.is_none_or(has_fingerprint)
            && inputs.clone().all(|input| input.is_complete);
        let was_corrected = has_corrected_units(task) || inputs.clone().any(|it| it.was_corrected);
        Self {
            hash: in_space(hash_as_input, task.space()),
            hash_as_input,
            hash_in_version_2: in_space(input_in_version_2, task.space()),
            input_in_version_2,
            hash_in_version_1: in_space(hash_in_version_1, task.space()),
            is_complete,
            was_corrected,
        }
    }
}

/// The space changes a task's statistics, and nothing that is stored or derived.
fn in_space(hash: u64, space: Space) -> u64 {
    if space == Space::Linear {
        return hash;
    }
    Digest::default().number(hash).text(space.name()).finish()
}

/// A task's own settings. The text is frozen, as `Fingerprint` explains.
fn settings(task: &Task) -> Digest {
    let TaskSpec {
        value,
        from_folder,
        select,
        combine,
        threshold,
        valid_from,
        white,
        black,
        lens,
        // In the fingerprint of its units.
        invalid: _,
        scale: _,
        offset: _,
        valid_range: _,
        clip: _,
        // In its options of reading.
        key: _,
        exif: _,
        layout: _,
        // `Lineage::of_task` adds the space, and the image that the view gives a camera.
        space: _,
        view: _,
        // They say which arrays it has. Caches and packs compare those themselves.
        files: _,
        rows: _,
        first_row: _,
        nearest: _,
        cameras: _,
        table: _,
        column: _,
        id_column: _,
        titles: _,
        // They change nothing before the steps.
        to: _,
        origin: _,
        downscale: _,
        normalization: _,
        outliers: _,
        mask: _,
        holes: _,
        deliver: _,
        frames: _,
        normalize_as: _,
        dtype: _,
    } = task.spec();
    let kind = task.representation();
    let has_pictures = true;
    let mut digest = Digest::default().text(&format!(
        "{}({}[{}]) {} {:?} {:?} {}",
        kind.kind(),
        kind.name(),
        kind.channels(),
        kind.fingerprint().unwrap_or_default(),
        kind.geometry().fingerprint(),
        task.storage().units.fingerprint(),
        task.decoder().read_options(has_pictures),
    ));
    if let Some(axes) = task.decoder().axes_to_turn() {
        digest = digest.text(&format!("axes: {axes}"));
    }
    if let Some(channels) = select {
        digest = digest.text(&format!("select: {channels:?}"));
    }
    if let Some(weights) = combine {
        digest = digest.text(&format!("combine: {weights:?}"));
    }
    if let Some(lowest) = threshold {
        digest = digest.text(&format!("threshold: {lowest:?}"));
    }
    if let Some(white) = white {
        digest = digest.text(&format!("white: {white:?}"));
    }
    if let Some(black) = black {
        digest = digest.text(&format!("black: {black:?}"));
    }
    if let Some(mask) = valid_from {
        digest = digest.text(&format!("valid_from: {mask:?}"));
    }
    if let Some(lens) = lens {
        digest = digest.text(&format!("lens: {}", serde_json::json!(lens)));
    }
    if *from_folder == Some(true) {
        digest = digest.text("from_folder");
    }
    let Some(value) = value else {
        return digest;
    };
    let shape = wording::shape(value.shape());
    digest
        .text(&format!("Array({}, {shape})", value.dtype()))
        .number(digest::of_bytes(value.bytes()))
}

/// Marks the corrections that concern few tasks, so that the others keep what is cached of them.
fn with_corrections(settings: Digest, task: &Task) -> Digest {
    if task.decoder().reads_palette_colors() {
        return settings.text("palettes by colour");
    }
    settings
}

fn has_fingerprint(task: &Task) -> bool {
    task.representation().fingerprint().is_some()
}

/// The ends of `valid_range` were once outside it, and black was taken to be 0.
fn has_corrected_units(task: &Task) -> bool {
    let units = &task.storage().units;
    let moves_colors = !units.offset.is_empty() || units.scale.len() > 1;
    units.valid_range.is_some() || task.geometry().is_color() && moves_colors
}
