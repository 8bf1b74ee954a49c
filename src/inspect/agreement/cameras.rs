//! Whether it is clear which image each camera belongs to.

use crate::dataset::Graph;
use crate::geometry::Size;
use crate::inspect::findings::Notebook;
use crate::task::Task;
use crate::wording;

const TITLE: &str = "several cameras in one view";
const HELP: &str = "give each camera and its images a \"view\" of their own";

/// Warns if a view has two cameras, and images of two sizes.
///
/// Both cameras are taken to be in the pixels of the view's main image. One of them then most
/// likely belongs to another image, and is fitted and moved wrongly.
pub(in crate::inspect) fn check(graph: &Graph, images: &[(&Task, Size)], notes: &mut Notebook) {
    for &(main, main_size) in images {
        let view = main.view();
        if graph.camera_image(view).map(|image| graph.name(image)) != Some(main.name()) {
            continue;
        }
        let mut cameras = Vec::new();
        for task in graph.tasks.iter() {
            if task.view() == view && task.geometry().is_camera() {
                cameras.push(format!("{:?}", task.name()));
            }
        }
        if cameras.len() < 2 {
            continue;
        }
        for &(image, size) in images {
            if image.view() == view && size != main_size {
                let item = format!(
                    "{} are all read in the pixels of {:?}, but {:?} has another size",
                    wording::list(&cameras),
                    main.name(),
                    image.name(),
                );
                notes.warn(TITLE, HELP, item);
            }
        }
    }
}
