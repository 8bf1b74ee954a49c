//! Where a step moves the pixels of an image.

use super::{Direction, Point, Size};

/// The 3×3 matrix that takes a pixel `(x, y, 1)` to its place after a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Warp {
    pub rows: [[f64; 3]; 3],
}

impl Warp {
    /// Takes x to `zoom_x · x + shift_x`, and y likewise.
    fn along_axes([zoom_x, shift_x]: [f64; 2], [zoom_y, shift_y]: [f64; 2]) -> Self {
        Self {
            rows: [
                [zoom_x, 0.0, shift_x],
                [0.0, zoom_y, shift_y],
                [0.0, 0.0, 1.0],
            ],
        }
    }

    /// A crop whose top left pixel is `corner`.
    pub fn crop(corner: Point) -> Self {
        Self::along_axes([1.0, -(corner.x as f64)], [1.0, -(corner.y as f64)])
    }

    /// A flip of an image of `size`.
    pub fn flip(direction: Direction, size: Size) -> Self {
        let still = [1.0, 0.0];
        let mirrored = |length: usize| [-1.0, length as f64 - 1.0];
        match direction {
            Direction::Horizontal => Self::along_axes(mirrored(size.width), still),
            Direction::Vertical => Self::along_axes(still, mirrored(size.height)),
        }
    }

    /// A resize. It keeps the outer edges in place, which lie half a pixel beyond the centres.
    pub fn resize(from: Size, to: Size) -> Self {
        let stretched = |from: usize, to: usize| {
            let zoom = to as f64 / from as f64;
            [zoom, 0.5 * zoom - 0.5]
        };
        Self::along_axes(
            stretched(from.width, to.width),
            stretched(from.height, to.height),
        )
    }

    /// How much longer a horizontal line becomes. It is negative after a horizontal flip.
    pub fn zoom_x(&self) -> f64 {
        self.rows[0][0]
    }

    /// How much longer a vertical line becomes. It is negative after a vertical flip.
    pub fn zoom_y(&self) -> f64 {
        self.rows[1][1]
    }

    /// Where the point `(x, y)` goes.
    pub fn apply(&self, x: f64, y: f64) -> [f64; 2] {
        let [new_x, new_y, scale] = self.rows.map(|row| row[0] * x + row[1] * y + row[2]);
        [new_x / scale, new_y / scale]
    }
}
