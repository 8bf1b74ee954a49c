//! A pinhole camera that follows its image.

use super::Warp;

/// The five free entries of a camera matrix, in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Camera {
    pub fx: f64,
    pub fy: f64,
    pub cx: f64,
    pub cy: f64,
    pub skew: f64,
}

impl Camera {
    /// The camera of a 3×3 matrix, given by rows.
    pub fn from_matrix(matrix: &[f64]) -> Self {
        Self {
            fx: matrix[0],
            skew: matrix[1],
            cx: matrix[2],
            fy: matrix[4],
            cy: matrix[5],
        }
    }

    /// Writes the five entries into a 3×3 matrix, and leaves the others.
    pub fn write_into(self, matrix: &mut [f64]) {
        matrix[0] = self.fx;
        matrix[1] = self.skew;
        matrix[2] = self.cx;
        matrix[4] = self.fy;
        matrix[5] = self.cy;
    }

    /// The camera that would have taken the image after a crop, a flip or a resize.
    ///
    /// A flip mirrors the world with the image. So the focal lengths keep their signs, and only
    /// the skew changes its own.
    pub fn after(self, warp: &Warp) -> Self {
        Self {
            fx: self.fx * warp.zoom_x().abs(),
            fy: self.fy * warp.zoom_y().abs(),
            skew: self.skew * warp.zoom_x() * warp.zoom_y().signum(),
            ..self.with_same_lens_after(warp)
        }
    }

    /// The same lens, with only the principal point following the image.
    pub fn with_same_lens_after(self, warp: &Warp) -> Self {
        let [cx, cy] = warp.apply(self.cx, self.cy);
        Self { cx, cy, ..self }
    }

    /// The point that the pixel `(x, y)` shows, if it lies `depth` along the optical axis.
    pub fn point_at(&self, x: f64, y: f64, depth: f64) -> [f64; 3] {
        let down = (y - self.cy) / self.fy;
        let right = (x - self.cx - self.skew * down) / self.fx;
        [right * depth, down * depth, depth]
    }
}
