//! Reading a few pixels of a few samples, so that a large dataset costs little more than a small
//! one.

use glam::DVec3;

use crate::dataset::{Dataset, Graph, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::{Camera, Distortion, LensMap, Point, Size, evenly_spaced};
use crate::runtime::threads::{Workers, guarded};
use crate::task::values::Values;

/// The most samples, or pairs of frames, that one check looks at.
const MOST_SAMPLES: usize = 32;

/// The samples that are being checked, of which each comparison reads a few.
pub(super) struct CheckedSamples<'a> {
    pub dataset: &'a Dataset,
    /// In the order of their ids.
    pub samples: &'a [SampleId],
    pub workers: &'a Workers,
}

impl CheckedSamples<'_> {
    pub fn has(&self, sample: SampleId, tasks: &[TaskId]) -> bool {
        tasks.iter().all(|&task| self.dataset.has(task, sample))
    }

    /// The frame that comes `offset` steps after a sample in its sequence, if it is checked too.
    pub fn later_frame(&self, sample: SampleId, offset: i32) -> Option<SampleId> {
        let frame = self.dataset.neighbour(sample, offset.into())?;
        self.samples.binary_search(&frame).is_ok().then_some(frame)
    }

    /// Some of the samples that `is_usable` accepts, from all over the dataset.
    pub fn choose(&self, is_usable: impl Fn(SampleId) -> bool) -> Vec<SampleId> {
        let mut usable = self.samples.to_vec();
        usable.retain(|&sample| is_usable(sample));
        subsample(&usable, MOST_SAMPLES)
    }

    /// What `measure` finds in each sample, in order.
    ///
    /// A sample that fails is left out, since the survey of all files reports it. An error means
    /// that the workers were stopped.
    pub fn measure<T: Send>(
        &self,
        samples: &[SampleId],
        measure: impl Fn(SampleId) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let work = |index: usize| Ok(guarded(|| Ok(measure(samples[index]))).unwrap_or(None));
        let found = self.workers.map("comparing tasks", samples.len(), work)?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// At most `most` of the items, at even distances.
pub(super) fn subsample<T: Copy>(items: &[T], most: usize) -> Vec<T> {
    let places = evenly_spaced(items.len(), most.min(items.len()));
    places.map(|place| items[place]).collect()
}

/// The middle number, or the lower of the middle two. It is NaN if there are no numbers.
pub(super) fn median(mut numbers: Vec<f64>) -> f64 {
    if numbers.is_empty() {
        return f64::NAN;
    }
    let middle = (numbers.len() - 1) / 2;
    *numbers.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The centres of a grid with at most `side` rows and columns that covers an image.
pub(super) fn grid(size: Size, side: usize) -> Vec<Point> {
    let centres = |length: usize| evenly_spaced(length, side.min(length));
    let mut points = Vec::new();
    for y in centres(size.height) {
        points.extend(centres(size.width).map(|x| Point { x, y }));
    }
    points
}

/// One of the four pixels around a position, and its weight in a linear blend.
struct Corner {
    point: Point,
    weight: f64,
}

/// The pixels around `(x, y)`, if that lies between the centres of an image's outermost pixels.
fn corners(size: Size, x: f64, y: f64) -> Option<[Corner; 4]> {
    let last_x = size.width - 1;
    let last_y = size.height - 1;
    let is_inside = x >= 0.0 && y >= 0.0 && x <= last_x as f64 && y <= last_y as f64;
    if !is_inside {
        return None;
    }
    let left = x as usize;
    let top = y as usize;
    let right = last_x.min(left + 1);
    let bottom = last_y.min(top + 1);
    let across = x - left as f64;
    let down = y - top as f64;
    let corner = |x, y, weight| Corner {
        point: Point { x, y },
        weight,
    };
    Some([
        corner(left, top, (1.0 - across) * (1.0 - down)),
        corner(right, top, across * (1.0 - down)),
        corner(left, bottom, (1.0 - across) * down),
        corner(right, bottom, across * down),
    ])
}

/// An image that stays as it is stored. Only the pixels that are asked for are converted.
pub(super) struct LazyImage<const CHANNELS: usize> {
    values: Values,
    pub size: Size,
}

impl<const CHANNELS: usize> LazyImage<CHANNELS> {
    /// The values as an image, if they have this many channels.
    pub fn new(values: Values) -> Option<Self> {
        let size = values.image_size().ok()?;
        (values.channels() == CHANNELS).then_some(Self { values, size })
    }

    /// The values of a pixel, unless it is a hole.
    pub fn at(&self, point: Point) -> Option<[f64; CHANNELS]> {
        let mut pixel = [0.0f64; CHANNELS];
        let index = point.y * self.size.width + point.x;
        self.values.read(index * CHANNELS, &mut pixel);
        let is_known = pixel.iter().all(|value| value.is_finite());
        is_known.then_some(pixel)
    }

    /// The pixel that is nearest to `(x, y)`, unless it is a hole.
    pub fn nearest(&self, x: f64, y: f64) -> Option<[f64; CHANNELS]> {
        self.at(Point {
            x: (x.round() as usize).min(self.size.width - 1),
            y: (y.round() as usize).min(self.size.height - 1),
        })
    }

    /// The linear blend at `(x, y)`, unless that is outside the image or beside a hole.
    pub fn bilinear(&self, x: f64, y: f64) -> Option<[f64; CHANNELS]> {
        let mut blend = [0.0; CHANNELS];
        for corner in corners(self.size, x, y)? {
            for (sum, value) in blend.iter_mut().zip(self.at(corner.point)?) {
                *sum += corner.weight * value;
            }
        }
        Some(blend)
    }
}

/// The longer side of a subsampled depth image has at most this many pixels.
const LONGEST_SIDE: usize = 160;

/// Which camera a depth image is seen through.
#[derive(Clone, Copy)]
pub(super) enum CameraChoice {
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

/// The factors along x and y that put the principal point in the middle of an image.
pub(super) fn zoom_to_centre(camera: &Camera, size: Size) -> [f64; 2] {
    let zoom = |side: usize, centre: f64| (side as f64 - 1.0) / (2.0 * centre);
    [zoom(size.width, camera.cx), zoom(size.height, camera.cy)]
}

/// The camera of a depth's view, in the pixels of that depth, if the sample has one that is sound.
fn fitted_camera(
    sample: &SampleReader<'_>,
    depth: TaskId,
    camera_choice: CameraChoice,
) -> Option<Camera> {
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
    Some(match camera_choice {
        CameraChoice::AsGiven => camera,
        CameraChoice::ScaledToCentre => {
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
    lens: Option<Distortion>,
    /// The n, and the size before subsampling.
    stride: usize,
    pub stored_size: Size,
}

impl DepthMap {
    /// A sample's depth, unless it or its camera cannot be read.
    pub fn read(
        sample: &SampleReader<'_>,
        depth: TaskId,
        camera_choice: CameraChoice,
    ) -> Option<Self> {
        let values = sample.values(depth).ok()?;
        let camera = fitted_camera(sample, depth, camera_choice)?;
        let graph = &sample.dataset().graph;
        let lens = sample
            .values(graph.intrinsics(graph.tasks[depth].view())?)
            .ok()?
            .lens();
        Some(Self {
            lens,
            ..Self::subsampled(&values, camera)?
        })
    }

    fn subsampled(values: &Values, camera: Camera) -> Option<Self> {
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
            lens: None,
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

    /// Where a pixel of this map was before subsampling.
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
        let stored = [pixel.x as f64, pixel.y as f64];
        let [x, y] = self
            .lens_map()
            .map_or(stored, |lens| lens.undistort(stored));
        x.is_finite().then(|| self.camera.point_at(x, y, depth))
    }

    fn lens_map(&self) -> Option<LensMap> {
        let camera = self.camera;
        self.lens.map(|distortion| LensMap { camera, distortion })
    }

    /// The depth that the camera has measured in the direction of a point, if it has one there.
    pub fn depth_towards(&self, DVec3 { x, y, z }: DVec3) -> Option<f64> {
        if z <= 0.0 {
            return None;
        }
        let pixel = self.camera.project([x / z, y / z]);
        let [column, row] = self.lens_map().map_or(pixel, |lens| lens.distort(pixel));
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
