//! Whether the steps keep an image in line with its labels.

use crate::dataset::{Graph, PerTask, TaskId};
use crate::geometry::Size;
use crate::inspect::findings::FindingsBuilder;
use crate::reader::View;
use crate::runtime::threads::guarded;

const TITLE: &str = "steps that part an image from its labels";
const HELP: &str = "remove the step's \"paired\": false, or let its \"keys\" name both tasks; \
                    to move frames or views each on their own, with their labels, set \
                    \"per_frame\": true";

/// Tries the steps of a split on images of these `sizes`.
///
/// Any image but a colour image counts as labels. Two photos may well be meant to differ.
pub(in crate::inspect) fn check(
    split: &View,
    sizes: &PerTask<Option<Size>>,
    notes: &mut FindingsBuilder,
) {
    let graph = &split.dataset().graph;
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
        let steps = guarded(|| split.pipeline().parting_steps(images));
        for step in steps.unwrap_or_default() {
            let item = format!(
                "{step} moves {:?} and {:?} differently",
                image.name(),
                labels.name()
            );
            notes.warn(TITLE, HELP, item);
        }
    }
}

fn main_delivered_image(graph: &Graph, view: Option<&str>) -> Option<TaskId> {
    let mut images = graph.images.iter().copied();
    images.find(|&image| graph.tasks[image].view() == view && graph.tasks[image].is_delivered())
}
