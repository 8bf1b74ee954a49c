//! Whether a camera is in the pixels of its image, and not of a larger or a smaller copy.

use super::trial::{Trial, median};
use crate::dataset::SampleReader;
use crate::error::Result;
use crate::geometry::{Camera, Size};
use crate::inspect::findings::FindingsBuilder;
use crate::task::Task;

const TITLE: &str = "intrinsics of another resolution";

/// Up to this zoom, a camera that is scaled to the centre is as good as the same one.
const NEGLIGIBLE_ZOOM: f64 = 1.02;
/// A principal point tells of another resolution if it is off by this zoom along both axes, …
const ZOOM_OF_BOTH_AXES: f64 = 1.15;
/// … or by this along one. Rectified stereo cameras are well off along x.
const ZOOM_OF_ONE_AXIS: f64 = 1.8;

/// The intrinsics of a view, beside the size of the image that they are read for.
pub(super) struct CameraSize<'a> {
    intrinsics: &'a Task,
    image: &'a Task,
    /// The camera and the size of one sample.
    example: (Camera, Size),
    /// The medians of [`zoom_to_centre`].
    zoom: [f64; 2],
}

/// The factors along x and y that put the principal point in the middle of an image.
pub(super) fn zoom_to_centre(camera: &Camera, size: Size) -> [f64; 2] {
    let zoom = |side: usize, centre: f64| (side as f64 - 1.0) / (2.0 * centre);
    [zoom(size.width, camera.cx), zoom(size.height, camera.cy)]
}

impl<'a> CameraSize<'a> {
    /// `None` unless some sample has the view's camera.
    pub fn measure(trial: &Trial<'a>, view: Option<&str>) -> Result<Option<Self>> {
        let graph = &trial.dataset.graph;
        let Some((intrinsics, image)) = graph.intrinsics(view).zip(graph.camera_image(view)) else {
            return Ok(None);
        };
        let samples = trial.spread(|sample| trial.has(sample, &[intrinsics]));
        let cameras = trial.measure(&samples, |sample| {
            let reader = SampleReader::new(trial.dataset, sample);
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
    pub fn is_off_centre(&self) -> bool {
        self.is_off_along_an_axis(NEGLIGIBLE_ZOOM)
    }

    /// Whether its principal point alone tells of another resolution.
    pub fn is_far_off_centre(&self) -> bool {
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

    pub fn warn(&self, notes: &mut FindingsBuilder) {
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
        notes.warn(TITLE, &help, item);
    }
}
