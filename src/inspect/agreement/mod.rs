//! Checks of tasks against each other, for mistakes that no single file shows.
//!
//! A wrong convention gives no error anywhere. So [`poses`], [`normals`] and [`flow`] each try
//! other readings of a task on a few samples, and name the keys of one that fits clearly better.

mod advice;
mod camera_size;
mod depth_map;
pub(super) mod derived;
mod flow;
mod normals;
mod pixels;
mod poses;
mod trial;
pub(super) mod unpaired;

use indexmap::IndexSet;

use super::findings::FindingsBuilder;
use crate::dataset::SampleId;
use crate::error::Result;
use crate::reader::View;
use crate::task::Task;
use camera_size::CameraSize;
use trial::Trial;

/// Tries the conventions of cameras, poses, normals and flow on some of these samples.
pub(super) fn check_conventions(
    view: &View,
    samples: &[SampleId],
    notes: &mut FindingsBuilder,
) -> Result<()> {
    let trial = Trial {
        dataset: view.dataset(),
        samples,
        workers: view.workers(),
    };
    let graph = &trial.dataset.graph;
    let views: IndexSet<_> = graph.tasks.iter().map(Task::view).collect();
    for view in views {
        let Some(camera) = CameraSize::measure(&trial, view)? else {
            continue;
        };
        // With a wrong camera, other axes may fit better by chance, and would hide the mistake.
        let mut advice = FindingsBuilder::default();
        let fits_poses = poses::check(&trial, view, camera.is_off_centre(), &mut advice)?;
        if fits_poses.unwrap_or(!camera.is_far_off_centre()) {
            notes.absorb(advice);
            normals::check(&trial, view, notes)?;
        } else {
            camera.warn(notes);
        }
    }
    flow::check(&trial, notes)
}
