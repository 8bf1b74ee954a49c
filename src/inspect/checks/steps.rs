//! Checks of the steps: whether they fit each sample's sizes, and keep an image with its labels.

use indexmap::IndexMap;

use crate::dataset::{Graph, PerTask, TaskId};
use crate::geometry::Size;
use crate::inspect::findings::FindingsBuilder;
use crate::reader::View;
use crate::runtime::random::Extreme;
use crate::runtime::threads::guarded;
use crate::task::Task;
use crate::transform::{OutputShape, Pipeline, SampleRng, plan_shapes};

const PAIRING_HELP: &str = "remove the step's \"paired\": false, or let its \"keys\" name both \
                            tasks; to move frames or views each on their own, with their labels, \
                            set \"per_frame\": true";

/// Follows the sizes of a sample's delivered images through a pipeline, which takes no pixels.
pub(in crate::inspect) fn check_sizes(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    findings: &mut FindingsBuilder,
) {
    let mut views: IndexMap<Option<&str>, Vec<_>> = IndexMap::new();
    for &(task, size) in images {
        if task.is_delivered() {
            views.entry(task.view()).or_default().push((task, size));
        }
    }
    let mut do_views_fit = true;
    for images in views.values() {
        do_views_fit &= check_sizes_in_view(id, images, pipeline, findings);
    }
    // A step may also be refused for what it does to two views together.
    if do_views_fit && views.len() > 1 {
        let images: Vec<_> = views.into_values().flatten().collect();
        check_steps_fit(id, &images, pipeline, findings);
    }
}

/// Whether nothing is wrong with them.
fn check_sizes_in_view(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    findings: &mut FindingsBuilder,
) -> bool {
    let end_alike = |shapes: Vec<OutputShape>| all_equal(shapes.iter().map(|shape| &shape.mask));
    let start_alike = all_equal(
        images
            .iter()
            .map(|&(task, size)| size.rescaled(1, task.downscale())),
    );
    let has_downscale = images.iter().any(|(task, _)| task.downscale() > 1);
    if start_alike
        || !has_downscale
            && plan_shapes(pipeline, images, &SampleRng::of_sample(0, id)).is_ok_and(end_alike)
    {
        return check_steps_fit(id, images, pipeline, findings);
    }
    let describe = |(task, size): &(&Task, Size)| format!("{} is {size}", task.name());
    let sizes: Vec<_> = images.iter().map(describe).collect();
    let help = match has_downscale {
        true => "correct \"downscale\", or cut the large images to multiples of it",
        false => {
            "export them at one size, or start the transforms with a `resize` to [height, width]; \
             to keep an image smaller by a whole factor, give it \"downscale\""
        }
    };
    let item = format!("sample {id:?}: {}", sizes.join(", "));
    findings.fault("sizes that disagree within a sample", help, item);
    false
}

/// Whether the steps can run on images of these sizes.
fn check_steps_fit(
    id: &str,
    images: &[(&Task, Size)],
    pipeline: &Pipeline,
    findings: &mut FindingsBuilder,
) -> bool {
    let rng = SampleRng::of_sample(0, id);
    // A draw that comes only once in many epochs would stop a training just as well.
    let at = |extreme| plan_shapes(pipeline, images, &rng.clone().at_extreme(extreme));
    let all = plan_shapes(pipeline, images, &rng)
        .and_then(|_| at(Extreme::Lowest))
        .and_then(|_| at(Extreme::Highest));
    let Err(error) = all else {
        return true;
    };
    let error = error.in_sample(id);
    let title = "samples that do not fit the transforms";
    let help = error.help().unwrap_or("correct the step");
    findings.fault(title, help, error.headline());
    false
}

fn all_equal<T: PartialEq>(mut items: impl Iterator<Item = T>) -> bool {
    let first = items.next();
    items.all(|item| Some(item) == first)
}

/// Tries the steps of a split on images of these `sizes`.
///
/// Any image but a colour image counts as labels. Two photos may well be meant to differ.
pub(in crate::inspect) fn check_pairing(
    split: &View,
    sizes: &PerTask<Option<Size>>,
    findings: &mut FindingsBuilder,
) {
    let graph = &split.dataset().graph;
    let pipeline = &split
        .pipeline()
        .in_each_shape(split.clips().shape().shapes())[0];
    for (id, labels) in graph.tasks.entries() {
        if !labels.is_image() || !labels.is_delivered() || labels.geometry().is_color() {
            continue;
        }
        let main = main_delivered_image(graph, labels.view());
        let Some(main) = main.filter(|&main| main != id) else {
            continue;
        };
        let Some((size, own_size)) = sizes[main].zip(sizes[id]) else {
            continue;
        };
        let image = &graph.tasks[main];
        // Steps that do not fit the size are reported as a fault of their own.
        let images = [(image, size), (labels, own_size)];
        let steps = guarded(|| pipeline.parting_steps(images));
        for step in steps.unwrap_or_default() {
            let item = format!(
                "{step} moves {:?} and {:?} differently",
                image.name(),
                labels.name()
            );
            findings.warn(
                "steps that part an image from its labels",
                PAIRING_HELP,
                item,
            );
        }
    }
}

fn main_delivered_image(graph: &Graph, view: Option<&str>) -> Option<TaskId> {
    let mut images = graph.images.iter().copied();
    images.find(|&image| graph.tasks[image].view() == view && graph.tasks[image].is_delivered())
}
