//! Checks of tasks against each other, for mistakes that no single file shows.
//!
//! A wrong convention gives no error anywhere. So [`poses`], [`normals`] and [`flow`] each score
//! other ways to read a task on a few samples, and name the keys of one that fits clearly better.
//! The first two rely on the camera, so that is checked first.

mod flow;
mod normals;
mod poses;
mod sampling;

use indexmap::IndexSet;

use self::sampling::{CheckedSamples, median, zoom_to_centre};
use crate::dataset::{SampleId, SampleReader};
use crate::error::Result;
use crate::geometry::{Camera, Size};
use crate::inspect::findings::FindingsBuilder;
use crate::reader::View;
use crate::task::Task;

/// Tries the conventions of cameras, poses, normals and flow on some of these samples.
pub(in crate::inspect) fn check(
    view: &View,
    samples: &[SampleId],
    findings: &mut FindingsBuilder,
) -> Result<()> {
    let checked = CheckedSamples {
        dataset: view.dataset(),
        samples,
        workers: view.workers(),
    };
    let graph = &checked.dataset.graph;
    let views: IndexSet<_> = graph.tasks.iter().map(Task::view).collect();
    for view in views {
        let Some(camera) = CameraSize::measure(&checked, view)? else {
            continue;
        };
        // With a wrong camera, other axes may fit better by chance, and would hide the mistake.
        let mut about_poses = FindingsBuilder::default();
        let fits_poses = poses::check(&checked, view, camera.is_off_centre(), &mut about_poses)?;
        if fits_poses.unwrap_or(!camera.is_far_off_centre()) {
            findings.extend(about_poses);
            normals::check(&checked, view, findings)?;
        } else {
            camera.warn(findings);
        }
    }
    flow::check(&checked, findings)
}

/// Up to this zoom, a camera that is scaled to the centre is as good as the same one.
const NEGLIGIBLE_ZOOM: f64 = 1.02;
/// A principal point tells of another resolution if it is off by this zoom along both axes, …
const ZOOM_OF_BOTH_AXES: f64 = 1.15;
/// … or by this along one. Rectified stereo cameras are well off along x.
const ZOOM_OF_ONE_AXIS: f64 = 1.8;

/// The intrinsics of a view, beside the size of the image that they are read for.
struct CameraSize<'a> {
    intrinsics: &'a Task,
    image: &'a Task,
    /// The camera and the size of one sample.
    example: (Camera, Size),
    /// The medians of [`zoom_to_centre`].
    zoom: [f64; 2],
}

impl<'a> CameraSize<'a> {
    /// `None` unless some sample has the view's camera.
    fn measure(checked: &CheckedSamples<'a>, view: Option<&str>) -> Result<Option<Self>> {
        let graph = &checked.dataset.graph;
        let Some((intrinsics, image)) = graph.intrinsics(view).zip(graph.camera_image(view)) else {
            return Ok(None);
        };
        let samples = checked.choose(|sample| checked.has(sample, &[intrinsics]));
        let cameras = checked.measure(&samples, |sample| {
            let reader = SampleReader::new(checked.dataset, sample);
            let matrix = reader.values(intrinsics).ok()?.to_f64().ok()?;
            let size = reader.camera_image_size(image).ok()?;
            let is_known = matrix.iter().all(|entry| entry.is_finite());
            is_known.then(|| (Camera::from_matrix(&matrix), size))
        })?;
        let zooms = cameras.iter().map(|(it, size)| zoom_to_centre(it, *size));
        let along = |axis: usize| median(zooms.clone().map(|zoom| zoom[axis]).collect());
        Ok(cameras.first().map(|&example| Self {
            intrinsics: &graph.tasks[intrinsics],
            image: &graph.tasks[image],
            example,
            zoom: [0, 1].map(along),
        }))
    }

    /// Whether it may be for another resolution at all.
    fn is_off_centre(&self) -> bool {
        self.is_off_along_an_axis(NEGLIGIBLE_ZOOM)
    }

    /// Whether its principal point alone tells of another resolution.
    fn is_far_off_centre(&self) -> bool {
        let is_smaller = self.zoom.iter().all(|&zoom| zoom >= ZOOM_OF_BOTH_AXES);
        let is_larger = self.zoom.iter().all(|&it| it * ZOOM_OF_BOTH_AXES <= 1.0);
        self.is_off_centre()
            && (is_smaller || is_larger || self.is_off_along_an_axis(ZOOM_OF_ONE_AXIS))
    }

    /// Only a crop gives a negative zoom.
    fn is_off_along_an_axis(&self, least_zoom: f64) -> bool {
        let is_scaled = self.zoom.iter().all(|&zoom| zoom > 0.0 && zoom.is_finite());
        is_scaled && self.zoom.iter().any(|it| it.max(1.0 / it) >= least_zoom)
    }

    fn warn(&self, findings: &mut FindingsBuilder) {
        let (camera, size) = self.example;
        let [zoom_x, zoom_y] = self.zoom;
        let name = self.intrinsics.name();
        let item = format!(
            "task {name:?}: its principal point is at x = {:.1} and y = {:.1}, but {:?} is {} \
             pixels wide and {} high",
            camera.cx,
            camera.cy,
            self.image.name(),
            size.width,
            size.height,
        );
        let help = format!(
            "give the intrinsics {name:?} in the pixels of that image: multiply fx and cx by \
             about {zoom_x:.3}, and fy and cy by about {zoom_y:.3}; if the images were cropped \
             off centre, leave them"
        );
        findings.warn("intrinsics of another resolution", &help, item);
    }
}
