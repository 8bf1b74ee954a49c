//! Where a camera is, and which way it looks.

use std::fmt;
use std::ops::Mul;

use glam::{DMat3, DMat4, DQuat, DVec3};

use super::Axes;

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
    pub rotation: DMat3,
    pub translation: DVec3,
}

impl Pose {
    /// The pose of a 3×4 or 4×4 matrix, given by rows.
    pub fn from_matrix(matrix: &[f64]) -> Self {
        let column = |x: usize| DVec3::new(matrix[x], matrix[4 + x], matrix[8 + x]);
        Self {
            rotation: DMat3::from_cols(column(0), column(1), column(2)),
            translation: column(3),
        }
    }

    /// The pose with this translation and the rotation of a unit quaternion.
    pub fn from_quaternion(translation: DVec3, xyzw: [f64; 4]) -> Self {
        Self {
            rotation: DMat3::from_quat(DQuat::from_array(xyzw)),
            translation,
        }
    }

    /// The 4×4 matrix, by rows. If a number is not finite, all of them are NaN.
    pub fn to_matrix(self) -> Vec<f64> {
        if !self.is_finite() {
            return vec![f64::NAN; 16];
        }
        let mut matrix = DMat4::from_mat3(self.rotation);
        matrix.w_axis = self.translation.extend(1.0);
        matrix.transpose().to_cols_array().to_vec()
    }

    pub fn is_finite(self) -> bool {
        self.rotation.is_finite() && self.translation.is_finite()
    }

    #[inline(always)]
    pub fn apply(self, point: DVec3) -> DVec3 {
        self.rotation * point + self.translation
    }

    /// The motion that undoes this one.
    pub fn inverse(self) -> Self {
        // Stored rotations are rounded, so their transpose is only nearly their inverse.
        let rotation = self.rotation.inverse();
        Self {
            rotation,
            translation: -(rotation * self.translation),
        }
    }

    /// The same pose in a unit of length that is `factor` times smaller.
    pub fn with_translation_scaled(self, factor: f64) -> Self {
        Self {
            translation: self.translation * factor,
            ..self
        }
    }

    /// The largest entry of RᵀR − I, which is 0 for a rotation or a mirror.
    pub fn distance_from_orthonormal(self) -> f64 {
        let error = self.rotation.transpose() * self.rotation - DMat3::IDENTITY;
        error.abs().to_cols_array().into_iter().fold(0.0, f64::max)
    }

    /// This stored pose as it is delivered: from a camera with the axes `rdf` to the world.
    pub fn delivered_from(self, convention: Convention, axes: Axes) -> Self {
        let to_world = self.inverted_for(convention);
        to_world * Self::from(axes.to_rdf().transpose())
    }

    /// The inverse of [`delivered_from`](Self::delivered_from).
    pub fn stored_as(self, convention: Convention, axes: Axes) -> Self {
        let to_world = self * Self::from(axes.to_rdf());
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
impl From<DMat3> for Pose {
    fn from(rotation: DMat3) -> Self {
        Self {
            rotation,
            translation: DVec3::ZERO,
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
