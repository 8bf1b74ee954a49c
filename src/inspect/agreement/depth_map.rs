//! A depth image with its camera, thinned so that many of them fit in memory.

use glam::DVec3;

use super::camera_size::zoom_to_centre;
use super::pixels::corners;
use crate::dataset::{Graph, SampleReader, TaskId};
use crate::geometry::{Camera, Point, Size};
use crate::task::values::Values;

/// The longer side of a thinned depth image has at most this many pixels.
const LONGEST_SIDE: usize = 160;

/// Which camera a depth image is seen through.
#[derive(Clone, Copy)]
pub(super) enum Lens {
    AsGiven,
    /// The given one, taken for that of a resolution which has its principal point in the middle.
    ScaledToCentre,
}

/// The tasks of a view that are depths along the camera's axis, if the view has intrinsics.
pub(super) fn depth_tasks(graph: &Graph, view: Option<&str>) -> Vec<TaskId> {
    if graph.intrinsics(view).is_none() {
        return Vec::new();
    }
    let mut depths = Vec::new();
    for (id, task) in graph.tasks.entries() {
        let is_depth = task.geometry().is_distance() && task.channels() == 1;
        if is_depth && !task.is_along_rays() && task.view() == view {
            depths.push(id);
        }
    }
    depths
}

/// The camera of a depth's view, in the pixels of that depth, if the sample has one that is sound.
fn fitted_camera(sample: &SampleReader<'_>, depth: TaskId, lens: Lens) -> Option<Camera> {
    let dataset = sample.dataset();
    let view = dataset.task(depth).view();
    let intrinsics = dataset.graph.intrinsics(view)?;
    if !dataset.has(intrinsics, sample.id()) {
        return None;
    }
    let matrix = sample.values(intrinsics).ok()?.to_f64().ok()?;
    let camera_image = dataset.graph.camera_image(view)?;
    let from = sample.camera_image_size(camera_image).ok()?;
    let to = sample.size(depth).ok()?;
    let camera = Camera::from_matrix(&matrix).resized(from, to);
    Some(match lens {
        Lens::AsGiven => camera,
        Lens::ScaledToCentre => {
            let [zoom_x, zoom_y] = zoom_to_centre(&camera, to);
            Camera {
                fx: camera.fx * zoom_x,
                fy: camera.fy * zoom_y,
                skew: camera.skew * zoom_x,
                ..Camera::centred(to)
            }
        }
    })
}

/// Every n-th pixel of every n-th row of a depth image.
pub(super) struct DepthMap {
    depths: Vec<f32>,
    pub size: Size,
    /// In the pixels of this map.
    camera: Camera,
    /// The n, and the size before thinning.
    stride: usize,
    pub stored_size: Size,
}

impl DepthMap {
    /// A sample's depth, unless it or its camera cannot be read.
    pub fn read(sample: &SampleReader<'_>, depth: TaskId, lens: Lens) -> Option<Self> {
        let values = sample.values(depth).ok()?;
        let camera = fitted_camera(sample, depth, lens)?;
        Self::thinned(&values, camera)
    }

    fn thinned(values: &Values, camera: Camera) -> Option<Self> {
        let stored_size = values.image_size().ok()?;
        let Size { height, width } = stored_size;
        let stride = height.max(width).div_ceil(LONGEST_SIDE);
        let mut depths = Vec::new();
        let mut row = vec![0.0f32; width];
        for y in (0..height).step_by(stride) {
            values.read(y * width, &mut row);
            depths.extend(row.iter().step_by(stride));
        }
        let shrink = |pixels: f64| pixels / stride as f64;
        Some(Self {
            depths,
            size: Size {
                height: height.div_ceil(stride),
                width: width.div_ceil(stride),
            },
            camera: Camera {
                fx: shrink(camera.fx),
                fy: shrink(camera.fy),
                cx: shrink(camera.cx),
                cy: shrink(camera.cy),
                skew: shrink(camera.skew),
            },
            stride,
            stored_size,
        })
    }

    /// Where a pixel of this map was before thinning.
    pub fn stored_position(&self, pixel: Point) -> [f64; 2] {
        [pixel.x, pixel.y].map(|place| (place * self.stride) as f64)
    }

    fn depth(&self, pixel: Point) -> Option<f64> {
        let depth = self.depths[pixel.y * self.size.width + pixel.x];
        (depth > 0.0 && depth.is_finite()).then_some(depth.into())
    }

    /// The point that a pixel shows, unless it is a hole or lies outside the map.
    pub fn point(&self, pixel: Point) -> Option<DVec3> {
        if pixel.x >= self.size.width || pixel.y >= self.size.height {
            return None;
        }
        let depth = self.depth(pixel)?;
        Some(self.camera.point_at(pixel.x as f64, pixel.y as f64, depth))
    }

    /// The depth that the camera has measured in the direction of a point, if it has one there.
    pub fn depth_towards(&self, DVec3 { x, y, z }: DVec3) -> Option<f64> {
        if z <= 0.0 {
            return None;
        }
        let camera = &self.camera;
        let column = (camera.fx * x + camera.skew * y) / z + camera.cx;
        let row = camera.fy * y / z + camera.cy;

        // Holes stay out of the blend, since sparse depth seldom has all four pixels.
        let mut sum = 0.0;
        let mut weights = 0.0;
        for corner in corners(self.size, column, row)? {
            if let Some(depth) = self.depth(corner.point) {
                sum += corner.weight * depth;
                weights += corner.weight;
            }
        }
        (weights > 0.0).then(|| sum / weights)
    }
}
