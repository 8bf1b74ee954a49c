//! What `check` looks for in one sample, and in a task's total.

use indexmap::IndexMap;

use super::findings::FindingsBuilder;
use crate::dataset::statistics::Summary;
use crate::error::Result;
use crate::geometry::Size;
use crate::runtime::random::Extreme;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::{OutputShape, Pipeline, SampleRng, plan_shapes};
use crate::wording;

/// Normals stored in 8 bits are off by up to 1%.
const UNIT_TOLERANCE: f32 = 0.05;

/// Checks one task of the sample `id`.
pub(super) fn check_values(
    id: &str,
    task: &Task,
    values: &Values,
    summary: &Summary,
    notes: &mut FindingsBuilder,
) -> Result<()> {
    let item = || format!("sample {id:?}: task {:?}", task.name());
    if summary.valid_share() == 0.0 {
        let help = "check \"invalid\", \"valid_range\" and \"ignore\", or remove them";
        notes.warn("samples with no valid value", help, item());
    }
    if task.geometry().is_unit_length() && !are_unit_length(values)? {
        let help = "check \"scale\" and \"offset\": stored as 0–1, they need 2 and -1";
        notes.warn("normals that are not unit length", help, item());
    }
    Ok(())
}

/// Whether all but 1% of the directions are.
fn are_unit_length(values: &Values) -> Result<bool> {
    let mut all = 0usize;
    let mut off = 0usize;
    for pixel in values.to_f32()?.chunks_exact(values.channels()) {
        let length = pixel.iter().map(|part| part * part).sum::<f32>().sqrt();
        if length.is_finite() {
            all += 1;
            off += usize::from((length - 1.0).abs() > UNIT_TOLERANCE);
        }
    }
    Ok(off * 100 <= all)
}

/// Follows the sizes of a sample's delivered images through a pipeline, which takes no pixels.
pub(super) fn check_sizes(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    notes: &mut FindingsBuilder,
) {
    let mut views: IndexMap<Option<&str>, Vec<_>> = IndexMap::new();
    for &(task, size) in images {
        if task.is_delivered() {
            views.entry(task.view()).or_default().push((task, size));
        }
    }
    let mut do_views_fit = true;
    for images in views.values() {
        do_views_fit &= check_sizes_in_view(id, images, pipeline, notes);
    }
    // A step may also be refused for what it does to two views together.
    if do_views_fit && views.len() > 1 {
        let images: Vec<_> = views.into_values().flatten().collect();
        check_steps_fit(id, &images, pipeline, notes);
    }
}

/// Whether nothing is wrong with them.
fn check_sizes_in_view(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    notes: &mut FindingsBuilder,
) -> bool {
    let end_alike = |shapes: Vec<OutputShape>| all_equal(shapes.iter().map(|shape| &shape.mask));
    let start_alike = all_equal(images.iter().map(|&(_, size)| size));
    if start_alike
        || plan_shapes(pipeline, images, &SampleRng::of_sample(0, id)).is_ok_and(end_alike)
    {
        return check_steps_fit(id, images, pipeline, notes);
    }
    let describe = |(task, size): &(&Task, Size)| format!("{} is {size}", task.name());
    let sizes: Vec<_> = images.iter().map(describe).collect();
    let help =
        "export them at one size, or start the transforms with a `resize` to [height, width]";
    let item = format!("sample {id:?}: {}", sizes.join(", "));
    notes.fault("sizes that disagree within a sample", help, item);
    false
}

/// Whether the steps can run on images of these sizes.
fn check_steps_fit(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    notes: &mut FindingsBuilder,
) -> bool {
    let draws = SampleRng::of_sample(0, id);
    // A draw that comes only once in many epochs would stop a training just as well.
    let at = |extreme| plan_shapes(pipeline, images, &draws.clone().at_extreme(extreme));
    let all = plan_shapes(pipeline, images, &draws)
        .and_then(|_| at(Extreme::Lowest))
        .and_then(|_| at(Extreme::Highest));
    let Err(error) = all else {
        return true;
    };
    let error = error.in_sample(id);
    let title = "samples that do not fit the transforms";
    let help = error.help().unwrap_or("correct the step");
    notes.fault(title, help, error.headline());
    false
}

fn all_equal<T: PartialEq>(mut items: impl Iterator<Item = T>) -> bool {
    let first = items.next();
    items.all(|item| Some(item) == first)
}

/// Checks a task's total over all samples.
pub(super) fn check_total(task: &Task, total: &Summary, notes: &mut FindingsBuilder) {
    let name = task.name();
    for (channel, moments) in total.moments.iter().enumerate() {
        if task.is_image() && moments.count > 1 && moments.min == moments.max {
            let help = "check the export: they teach nothing, and normalize to 0";
            let item = format!("task {name:?}: channel {channel} is always {}", moments.min);
            notes.warn("constant channels", help, item);
        }
    }

    if task.geometry().pixel_channels() == (Some(0), None) {
        check_sign_of_disparity(task, total, notes);
    }

    let Some(classes) = task.classes() else {
        return;
    };
    let mut absent = Vec::new();
    for (class, &count) in classes.names().iter().zip(&total.counts) {
        if count == 0 {
            absent.push(class);
        }
    }
    let has_pixels = total.counts.iter().any(|&count| count > 0);
    if has_pixels && !absent.is_empty() {
        let help = "check \"classes\", \"offset\" and \"map\", or expect them not to be learnt";
        let item = format!("task {name:?}: {}", wording::list(absent));
        notes.warn("classes that never occur", help, item);
    }
}

/// Some datasets store the shift into the right image, which is the negated disparity.
fn check_sign_of_disparity(task: &Task, total: &Summary, notes: &mut FindingsBuilder) {
    let Some(moments) = total.moments.first() else {
        return;
    };
    // A disparity of 0 is a point at infinity, or a hole that nothing marks.
    if moments.min < 0.0 && moments.max <= 0.0 {
        let name = task.name();
        let negated = -task.scale().first().unwrap_or(&1.0);
        let help =
            format!("if it is stored negated, set \"scale\": {negated} in the task {name:?}");
        let item = format!("task {name:?}: from {} to {}", moments.min, moments.max);
        notes.warn("disparity that is negative everywhere", &help, item);
    }
}
