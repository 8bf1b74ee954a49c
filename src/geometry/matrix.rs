//! Arithmetic on 3×3 matrices.

use std::ops::Mul;

/// Three numbers: a point or a direction in space, or a pixel `(x, y, 1)`.
pub(crate) type Vector3 = [f64; 3];

/// A 3×3 matrix, by rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Matrix3(pub [Vector3; 3]);

impl Matrix3 {
    pub const IDENTITY: Self = Self::diagonal([1.0; 3]);

    pub const fn diagonal([x, y, z]: Vector3) -> Self {
        Self([[x, 0.0, 0.0], [0.0, y, 0.0], [0.0, 0.0, z]])
    }

    pub fn transposed(self) -> Self {
        Self([0, 1, 2].map(|column| self.0.map(|row| row[column])))
    }

    /// Every entry times `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|row| scaled(row, factor)))
    }

    pub fn determinant(self) -> f64 {
        let [first, second, third] = self.0;
        dot(first, cross(second, third))
    }

    /// The inverse. That of a singular matrix is not finite.
    pub fn inverse(self) -> Self {
        let [first, second, third] = self.0;
        let determinant = self.determinant();
        let columns = [
            cross(second, third),
            cross(third, first),
            cross(first, second),
        ];
        Self(columns.map(|column| column.map(|entry| entry / determinant))).transposed()
    }

    pub fn is_finite(self) -> bool {
        self.0.as_flattened().iter().all(|entry| entry.is_finite())
    }
}

impl Mul<Vector3> for Matrix3 {
    type Output = Vector3;

    #[inline(always)]
    fn mul(self, vector: Vector3) -> Vector3 {
        let [first, second, third] = self.0;
        [dot(first, vector), dot(second, vector), dot(third, vector)]
    }
}

impl Mul for Matrix3 {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let columns = other.transposed();
        Self(self.0.map(|row| columns * row))
    }
}

#[inline(always)]
pub(crate) fn dot(a: Vector3, b: Vector3) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(crate) fn cross(a: Vector3, b: Vector3) -> Vector3 {
    [
        a[1] * b[2] - a[2] * b[1],
        a[2] * b[0] - a[0] * b[2],
        a[0] * b[1] - a[1] * b[0],
    ]
}

pub(crate) fn length(vector: Vector3) -> f64 {
    dot(vector, vector).sqrt()
}

pub(crate) fn scaled(vector: Vector3, factor: f64) -> Vector3 {
    vector.map(|part| part * factor)
}

pub(crate) fn difference(a: Vector3, b: Vector3) -> Vector3 {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}
