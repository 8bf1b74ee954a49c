//! What the index of a new pack records about one task of a dataset.

use indexmap::IndexSet;

use super::catalog::PackedTask;
use super::{UsedColors, hash_of_fitting};
use crate::dataset::index::Origin;
use crate::dataset::{Dataset, TaskId, example_shape};
use crate::geometry::Size;

/// A task with no arrays yet. `has_samples` tells whether any packed sample has it, and `resized`
/// is the size of the pack's images, if they were resized.
pub(crate) fn new_task(
    dataset: &Dataset,
    id: TaskId,
    has_samples: bool,
    resized: Option<Size>,
) -> PackedTask {
    let task = dataset.task(id);
    let files = match &dataset.pack {
        Some(pack) => pack.files_of(task.name()),
        None => Origin::of(task),
    };
    let mut example_shape = if has_samples {
        None
    } else {
        // Samples that are not packed need not be sound.
        example_shape(dataset, id).unwrap_or_default()
    };
    if let Some(size) = resized
        && task.is_image()
        && let Some([height, width, ..]) = example_shape.as_deref_mut()
    {
        *height = size.height;
        *width = size.width;
    }
    let palette = match &dataset.pack {
        Some(pack) => pack.used_colors(task.name()).cloned(),
        None => task.decoder().assumes_indices().then(UsedColors::default),
    };
    PackedTask {
        name: task.name().to_owned(),
        reading: task.decoder().read_options(dataset.has_pictures(id)),
        lineage: dataset.lineages[id].hash,
        layouts: IndexSet::new(),
        files,
        example_shape,
        fitting: resized.map(|_| hash_of_fitting(&dataset.graph, id)),
        palette,
        entries: Vec::new(),
    }
}
