//! Checks of tasks against each other, for mistakes that no single file shows.
//!
//! A wrong convention gives no error anywhere. So [`poses`], [`normals`] and [`flow`] each try
//! other readings of a task on a few samples, and name the keys of one that fits clearly better.

mod advice;
pub(super) mod cameras;
mod depth_map;
pub(super) mod derived;
mod flow;
mod normals;
mod pixels;
mod poses;
mod trial;
pub(super) mod unpaired;

use super::findings::Notebook;
use crate::dataset::SampleId;
use crate::error::Result;
use crate::reader::View;
use trial::Trial;

/// Tries the conventions of poses, normals and flow on some of these samples.
pub(super) fn check_conventions(
    view: &View,
    samples: &[SampleId],
    notes: &mut Notebook,
) -> Result<()> {
    let trial = Trial {
        dataset: view.dataset(),
        samples,
        workers: view.workers(),
    };
    poses::check(&trial, notes)?;
    normals::check(&trial, notes)?;
    flow::check(&trial, notes)
}
