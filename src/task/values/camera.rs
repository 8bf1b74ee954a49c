//! A pinhole camera following its image.

use super::Values;
use crate::error::Result;

/// Where a coordinate along one axis of an image has gone: zoom · x + shift. The zoom is negative after a flip.
#[derive(Clone, Copy)]
pub(crate) struct Motion {
    zoom: f64,
    shift: f64,
}

impl Motion {
    pub const STILL: Self = Self {
        zoom: 1.0,
        shift: 0.0,
    };

    pub fn cropped(self, start: usize) -> Self {
        Self {
            shift: self.shift - start as f64,
            ..self
        }
    }

    pub fn flipped(self, len: usize) -> Self {
        Self {
            zoom: -self.zoom,
            shift: len as f64 - 1.0 - self.shift,
        }
    }

    pub fn resized(self, from: usize, to: usize) -> Self {
        let zoom = to as f64 / from as f64;
        Self {
            zoom: self.zoom * zoom,
            shift: (self.shift + 0.5) * zoom - 0.5,
        }
    }
}

/// A flip mirrors the world with the image, so focal lengths stay positive and only the skew changes sign.
pub(crate) fn moved(camera: &Values, [y, x]: [Motion; 2]) -> Result<Values> {
    let (mut matrix, skew) = (camera.to_f32()?, x.zoom * y.zoom.signum());
    for (entry, zoom, shift) in [
        (0, x.zoom.abs(), 0.0),
        (1, skew, 0.0),
        (2, x.zoom, x.shift),
        (4, y.zoom.abs(), 0.0),
        (5, y.zoom, y.shift),
    ] {
        matrix[entry] = (f64::from(matrix[entry]) * zoom + shift) as f32;
    }
    Values::new(matrix, [3, 3])
}
