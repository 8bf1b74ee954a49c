//! A pinhole camera that follows its image.

use glam::{DMat3, DVec3, dvec3};

use super::{Size, Warp};

/// The five free entries of a camera matrix, in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Camera {
    pub fx: f64,
    pub fy: f64,
    pub cx: f64,
    pub cy: f64,
    pub skew: f64,
}

/// A warp H of an image with the camera K, seen as another camera: H·K = c·K′·R.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TurnedCamera {
    /// K′, whose focal lengths have the signs of K's.
    pub camera: Camera,
    /// R, which takes a direction in the old camera's frame to the new one's. It is orthogonal, and
    /// mirrors if the warp does.
    pub turn: DMat3,
    /// H / c. It takes a pixel `(x, y, 1)` times its depth to the new pixel times its new depth.
    pub warp: Warp,
}

impl Camera {
    /// Square pixels, which is all that the turn of an affine warp depends on.
    pub const SQUARE_PIXELS: Self = Self {
        fx: 1.0,
        fy: 1.0,
        cx: 0.0,
        cy: 0.0,
        skew: 0.0,
    };

    /// A camera with square pixels that looks at the middle of an image, and sees 53° across it.
    pub fn centred(size: Size) -> Self {
        Self {
            fx: size.width as f64,
            fy: size.width as f64,
            cx: (size.width as f64 - 1.0) / 2.0,
            cy: (size.height as f64 - 1.0) / 2.0,
            skew: 0.0,
        }
    }

    pub fn matrix(self) -> DMat3 {
        DMat3::from_cols(
            dvec3(self.fx, 0.0, 0.0),
            dvec3(self.skew, self.fy, 0.0),
            dvec3(self.cx, self.cy, 1.0),
        )
    }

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

    /// The camera that would have taken the image after a warp.
    pub fn after(self, warp: &Warp) -> Self {
        if !warp.is_along_axes() {
            return self.turned_by(warp).camera;
        }
        // This needs no division, so it also holds for a camera with a focal length of 0.
        Self {
            fx: self.fx * warp.zoom_x().abs(),
            fy: self.fy * warp.zoom_y().abs(),
            skew: self.skew * warp.zoom_x() * warp.zoom_y().signum(),
            ..self.with_same_lens_after(warp)
        }
    }

    /// The camera of an image after it is resized.
    pub fn resized(self, from: Size, to: Size) -> Self {
        self.after(&Warp::resize(from, to))
    }

    /// The camera [`after`](Self::after) a warp, and how it is turned against this one.
    ///
    /// A flip mirrors the world with the image, so the focal lengths keep their signs.
    pub fn turned_by(self, warp: &Warp) -> TurnedCamera {
        // K′ is upper triangular, so the rows of R follow one by one, from the last row up.
        let product = warp.matrix * self.matrix();
        let factor = 1.0 / product.row(2).length();
        let [first, second, forward] = [0, 1, 2].map(|row| product.row(row) * factor);

        let cy = second.dot(forward);
        let along_y = second - forward * cy;
        let fy = along_y.length().copysign(self.fy);
        let down = along_y / fy;

        let cx = first.dot(forward);
        let skew = first.dot(down);
        let along_x = first - forward * cx - down * skew;
        let fx = along_x.length().copysign(self.fx);
        let right = along_x / fx;

        TurnedCamera {
            camera: Self {
                fx,
                fy,
                cx,
                cy,
                skew,
            },
            turn: DMat3::from_cols(right, down, forward).transpose(),
            warp: (warp.matrix * factor).into(),
        }
    }

    /// The same lens, with only the principal point following the image.
    pub fn with_same_lens_after(self, warp: &Warp) -> Self {
        let [cx, cy] = warp.apply(self.cx, self.cy);
        Self { cx, cy, ..self }
    }

    /// The pixel that shows the point `(x, y, 1)`.
    #[inline(always)]
    pub fn project(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        [self.fx * x + self.skew * y + self.cx, self.fy * y + self.cy]
    }

    /// The point that the pixel `(x, y)` shows, if it lies `depth` along the optical axis.
    pub fn point_at(&self, x: f64, y: f64, depth: f64) -> DVec3 {
        let down = (y - self.cy) / self.fy;
        let right = (x - self.cx - self.skew * down) / self.fx;
        dvec3(right * depth, down * depth, depth)
    }
}
