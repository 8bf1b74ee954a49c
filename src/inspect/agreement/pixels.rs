//! Looking at single pixels of an image, so that a large one costs little more than a small one.

use crate::geometry::{Point, Size, evenly_spaced};
use crate::task::values::Values;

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
pub(super) struct Corner {
    pub point: Point,
    pub weight: f64,
}

/// The pixels around `(x, y)`, if that lies between the centres of an image's outermost pixels.
pub(super) fn corners(size: Size, x: f64, y: f64) -> Option<[Corner; 4]> {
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
pub(super) struct Image<const CHANNELS: usize> {
    values: Values,
    pub size: Size,
}

impl<const CHANNELS: usize> Image<CHANNELS> {
    /// The values as an image, if they have this many channels.
    pub fn new(values: Values) -> Option<Self> {
        let size = values.image_size().ok()?;
        (values.channels() == CHANNELS).then_some(Self { values, size })
    }

    /// The true values of a pixel, unless it is a hole.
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
    pub fn blended(&self, x: f64, y: f64) -> Option<[f64; CHANNELS]> {
        let mut blend = [0.0; CHANNELS];
        for corner in corners(self.size, x, y)? {
            for (sum, value) in blend.iter_mut().zip(self.at(corner.point)?) {
                *sum += corner.weight * value;
            }
        }
        Some(blend)
    }
}
