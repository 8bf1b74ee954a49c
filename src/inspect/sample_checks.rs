//! What `check` looks for in one sample, and in a task's total.

use indexmap::IndexMap;

use super::findings::Notebook;
use crate::dataset::statistics::Summary;
use crate::error::Result;
use crate::geometry::Size;
use crate::runtime::random::Extreme;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::{Draws, OutputShape, Pipeline, plan_shapes};
use crate::wording;

/// Normals stored in 8 bits are off by up to 1%.
const UNIT_TOLERANCE: f32 = 0.05;

/// Colours of a high dynamic range go past 1, but bytes go much further.
const BRIGHTEST_OF_UNIT_COLORS: f64 = 100.0;

/// Checks one task of the sample `id`.
pub(super) fn check_values(
    id: &str,
    task: &Task,
    values: &Values,
    summary: &Summary,
    notes: &mut Notebook,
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
    notes: &mut Notebook,
) {
    let mut views: IndexMap<Option<&str>, Vec<_>> = IndexMap::new();
    for &(task, size) in images {
        if task.is_delivered() {
            views.entry(task.view()).or_default().push((task, size));
        }
    }
    for images in views.values() {
        check_sizes_in_view(id, images, pipeline, notes);
    }
}

fn check_sizes_in_view(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    notes: &mut Notebook,
) {
    let draws = Draws::of_sample(0, id);
    let usual = plan_shapes(pipeline, images, &draws);
    let end_alike = |shapes: &Vec<OutputShape>| all_equal(shapes.iter().map(|shape| &shape.mask));
    let start_alike = all_equal(images.iter().map(|&(_, size)| size));
    if !start_alike && !usual.as_ref().is_ok_and(end_alike) {
        let describe = |(task, size): &(&Task, Size)| format!("{} is {size}", task.name());
        let sizes: Vec<_> = images.iter().map(describe).collect();
        let help =
            "export them at one size, or start the transforms with a `resize` to [height, width]";
        let item = format!("sample {id:?}: {}", sizes.join(", "));
        return notes.fault("sizes that disagree within a sample", help, item);
    }

    // A draw that comes only once in many epochs would stop a training just as well.
    let at = |extreme| plan_shapes(pipeline, images, &draws.clone().at_extreme(extreme));
    let all = usual
        .and_then(|_| at(Extreme::Lowest))
        .and_then(|_| at(Extreme::Highest));
    if let Err(error) = all {
        let error = error.in_sample(id);
        let title = "samples that do not fit the transforms";
        let help = error.help().unwrap_or("correct the step");
        notes.fault(title, help, error.headline());
    }
}

fn all_equal<T: PartialEq>(mut items: impl Iterator<Item = T>) -> bool {
    let first = items.next();
    items.all(|item| Some(item) == first)
}

/// Checks a task's total over all samples.
pub(super) fn check_total(task: &Task, total: &Summary, notes: &mut Notebook) {
    let name = task.name();
    for (channel, moments) in total.moments.iter().enumerate() {
        if task.is_image() && moments.count > 1 && moments.min == moments.max {
            let help = "check the export: they teach nothing, and normalize to 0";
            let item = format!("task {name:?}: channel {channel} is always {}", moments.min);
            notes.warn("constant channels", help, item);
        }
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

/// Warns of a `normalize` step with figures like torchvision's, if the colours are not from 0 to 1.
pub(super) fn check_normalize_step(
    pipeline: &Pipeline,
    task: &Task,
    total: &Summary,
    notes: &mut Notebook,
) -> Result<()> {
    let maxima = total.moments.iter().map(|moments| moments.max);
    let brightest = maxima.fold(0.0, f64::max);
    if !task.geometry().is_color() || brightest <= BRIGHTEST_OF_UNIT_COLORS {
        return Ok(());
    }
    let delivered = pipeline.delivering(task)?;
    let Some(scaling) = delivered.normalizer().scaling_of_steps() else {
        return Ok(());
    };
    let mut figures = scaling.centre.iter().chain(&scaling.spread);
    if figures.all(|&figure| 0.0 < figure && figure < 1.0) {
        let help = "multiply \"mean\" and \"std\" by the value of white, such as 255";
        let item = format!("task {:?}: its values go up to {brightest}", task.name());
        notes.warn("a normalization for colours from 0 to 1", help, item);
    }
    Ok(())
}
