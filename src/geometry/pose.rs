//! Where a camera is, and which way it looks.

use std::fmt;
use std::ops::Mul;

use super::matrix::scaled;
use super::{Axes, Matrix3, Vector3};

/// Which way a stored pose maps points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Convention {
    /// From the camera's frame to the world's, so the translation is the camera's position.
    #[default]
    CameraToWorld,
    /// From the world's frame to the camera's, as in OpenCV's and COLMAP's extrinsics.
    WorldToCamera,
}

/// As in a manifest.
impl fmt::Display for Convention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CameraToWorld => "camera_to_world",
            Self::WorldToCamera => "world_to_camera",
        })
    }
}

/// A rigid motion, which takes a point p to rotation·p + translation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pose {
    pub rotation: Matrix3,
    pub translation: Vector3,
}

impl Pose {
    /// The pose of a 3×4 or 4×4 matrix, given by rows.
    pub fn from_matrix(matrix: &[f64]) -> Self {
        let rows = [0, 1, 2].map(|row| &matrix[4 * row..]);
        Self {
            rotation: Matrix3(rows.map(|row| [row[0], row[1], row[2]])),
            translation: rows.map(|row| row[3]),
        }
    }

    /// The pose with this translation and the rotation of a unit quaternion.
    pub fn from_quaternion(translation: Vector3, [x, y, z, w]: [f64; 4]) -> Self {
        let halved = Matrix3([
            [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
            [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
            [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
        ]);
        Self {
            rotation: halved.scaled(2.0),
            translation,
        }
    }

    /// The 4×4 matrix, by rows. If a number is not finite, all of them are NaN.
    pub fn to_matrix(self) -> Vec<f64> {
        if !self.is_finite() {
            return vec![f64::NAN; 16];
        }
        let mut matrix = Vec::with_capacity(16);
        for (row, shift) in self.rotation.0.into_iter().zip(self.translation) {
            matrix.extend(row);
            matrix.push(shift);
        }
        matrix.extend([0.0, 0.0, 0.0, 1.0]);
        matrix
    }

    pub fn is_finite(self) -> bool {
        self.rotation.is_finite() && self.translation.iter().all(|part| part.is_finite())
    }

    #[inline(always)]
    pub fn apply(self, point: Vector3) -> Vector3 {
        let [x, y, z] = self.rotation * point;
        let [tx, ty, tz] = self.translation;
        [x + tx, y + ty, z + tz]
    }

    /// The motion that undoes this one.
    pub fn inverse(self) -> Self {
        // Stored rotations are rounded, so their transpose is only nearly their inverse.
        let rotation = self.rotation.inverse();
        Self {
            rotation,
            translation: scaled(rotation * self.translation, -1.0),
        }
    }

    /// The same pose in a unit of length that is `factor` times smaller.
    pub fn with_translation_scaled(self, factor: f64) -> Self {
        Self {
            translation: scaled(self.translation, factor),
            ..self
        }
    }

    /// The largest entry of RᵀR − I, which is 0 for a rotation or a mirror.
    pub fn distance_from_orthonormal(self) -> f64 {
        let product = self.rotation.transposed() * self.rotation;
        let identity = Matrix3::IDENTITY;
        let pairs = (product.0.as_flattened().iter()).zip(identity.0.as_flattened());
        let distances = pairs.map(|(entry, wanted)| (entry - wanted).abs());
        distances.fold(0.0, f64::max)
    }

    /// This stored pose as it is delivered: from a camera with the axes `rdf` to the world.
    pub fn delivered_from(self, convention: Convention, axes: Axes) -> Self {
        let to_world = self.inverted_for(convention);
        to_world * Self::from(Matrix3(axes.matrix()).transposed())
    }

    /// The inverse of [`delivered_from`](Self::delivered_from).
    pub fn stored_as(self, convention: Convention, axes: Axes) -> Self {
        let to_world = self * Self::from(Matrix3(axes.matrix()));
        to_world.inverted_for(convention)
    }

    fn inverted_for(self, convention: Convention) -> Self {
        match convention {
            Convention::CameraToWorld => self,
            Convention::WorldToCamera => self.inverse(),
        }
    }
}

/// A turn or a mirror about the origin.
impl From<Matrix3> for Pose {
    fn from(rotation: Matrix3) -> Self {
        Self {
            rotation,
            translation: [0.0; 3],
        }
    }
}

/// As for matrices: `first` is applied, and then `self`.
impl Mul for Pose {
    type Output = Self;

    fn mul(self, first: Self) -> Self {
        Self {
            rotation: self.rotation * first.rotation,
            translation: self.apply(first.translation),
        }
    }
}
