//! Where a step moves the pixels of an image.

use std::fmt;

use glam::{DMat3, dvec3};

use super::{Direction, Point, Size};

/// The 3×3 matrix that takes a pixel `(x, y, 1)` to its new place. Pixel centres are at whole
/// coordinates.
///
/// A pixel whose third coordinate does not come out positive lies behind the new camera.
///
/// ```
/// use candle_multitask::transform::Warp;
///
/// let shift = Warp::new([[1., 0., 5.], [0., 1., 0.], [0., 0., 1.]]);
/// let zoom = Warp::new([[2., 0., 0.], [0., 2., 0.], [0., 0., 1.]]);
/// assert_eq!(shift.then(&zoom).apply(1., 3.), [12., 6.]);
/// ```
#[derive(Clone, Copy, PartialEq)]
pub struct Warp {
    pub(crate) matrix: DMat3,
}

impl From<DMat3> for Warp {
    fn from(matrix: DMat3) -> Self {
        Self { matrix }
    }
}

/// The matrix by rows.
impl fmt::Debug for Warp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Warp").field(&self.rows()).finish()
    }
}

impl Warp {
    /// Leaves every pixel where it is.
    pub const IDENTITY: Self = Self {
        matrix: DMat3::IDENTITY,
    };

    /// The warp of a matrix, given by rows.
    pub fn new(rows: [[f64; 3]; 3]) -> Self {
        DMat3::from_cols_array_2d(&rows).transpose().into()
    }

    /// The matrix, by rows.
    pub fn rows(&self) -> [[f64; 3]; 3] {
        self.matrix.transpose().to_cols_array_2d()
    }

    /// This warp, and then `next`.
    pub fn then(&self, next: &Self) -> Self {
        (next.matrix * self.matrix).into()
    }

    /// The warp that takes every pixel back. That of a singular warp is not finite.
    pub fn inverse(&self) -> Self {
        self.matrix.inverse().into()
    }

    /// Where the point `(x, y)` goes. The result means nothing if it lies behind the new camera.
    pub fn apply(&self, x: f64, y: f64) -> [f64; 2] {
        let moved = self.matrix * dvec3(x, y, 1.0);
        [moved.x / moved.z, moved.y / moved.z]
    }

    /// Whether it has an inverse.
    pub(crate) fn is_regular(&self) -> bool {
        self.matrix.is_finite() && self.inverse().matrix.is_finite()
    }

    /// Whether parallel lines stay parallel, and in front of the camera.
    pub(crate) fn is_affine(&self) -> bool {
        let [x, y, last] = self.rows()[2];
        x == 0.0 && y == 0.0 && last > 0.0
    }

    /// Whether the pixels of a row stay in one row.
    pub(crate) fn keeps_rows(&self) -> bool {
        self.is_affine() && self.rows()[1][0] == 0.0
    }

    /// Whether it only shifts, zooms and mirrors along x and along y.
    pub(crate) fn is_along_axes(&self) -> bool {
        self.keeps_rows() && self.rows()[0][1] == 0.0
    }

    /// Takes x to `zoom_x · x + shift_x`, and y likewise.
    fn along_axes([zoom_x, shift_x]: [f64; 2], [zoom_y, shift_y]: [f64; 2]) -> Self {
        Self::new([
            [zoom_x, 0.0, shift_x],
            [0.0, zoom_y, shift_y],
            [0.0, 0.0, 1.0],
        ])
    }

    /// A crop whose top left pixel is `corner`.
    pub(crate) fn crop(corner: Point) -> Self {
        Self::along_axes([1.0, -(corner.x as f64)], [1.0, -(corner.y as f64)])
    }

    /// A flip of an image of `size`.
    pub(crate) fn flip(direction: Direction, size: Size) -> Self {
        let still = [1.0, 0.0];
        let mirrored = |length: usize| [-1.0, length as f64 - 1.0];
        match direction {
            Direction::Horizontal => Self::along_axes(mirrored(size.width), still),
            Direction::Vertical => Self::along_axes(still, mirrored(size.height)),
        }
    }

    /// A resize. It keeps the outer edges in place, which lie half a pixel beyond the centres.
    pub(crate) fn resize(from: Size, to: Size) -> Self {
        let stretched = |from: usize, to: usize| {
            let zoom = to as f64 / from as f64;
            [zoom, 0.5 * zoom - 0.5]
        };
        Self::along_axes(
            stretched(from.width, to.width),
            stretched(from.height, to.height),
        )
    }

    /// The same warp between images that are `to / from` times as large.
    pub(crate) fn rescaled(&self, from: usize, to: usize) -> Self {
        if from == to {
            return *self;
        }
        let [from, to] = [from, to].map(|side| Size::from([side; 2]));
        Self::resize(to, from)
            .then(self)
            .then(&Self::resize(from, to))
    }

    /// How much longer a horizontal line becomes, if the warp keeps rows. It is negative after a
    /// horizontal flip.
    pub(crate) fn zoom_x(&self) -> f64 {
        self.rows()[0][0] / self.rows()[2][2]
    }

    /// The same for a vertical line, if the warp is along the axes.
    pub(crate) fn zoom_y(&self) -> f64 {
        self.rows()[1][1] / self.rows()[2][2]
    }
}
