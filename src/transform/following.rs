//! How values follow the moves of their pixels.
//!
//! Moves are only added up at first. The values catch up once, when they are next looked at, so
//! that any number of moves can be sampled together.

use glam::{DMat3, DVec3, dvec3};

use super::kernel::{FlowLayout, PixelOp};
use super::moves::{self, Move, MoveKind};
use crate::geometry::{Camera, Direction, Warp};
use crate::task::{Follows, Geometry, Task};

/// The moves that values have not followed yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct PendingMoves {
    /// Scaled so that it takes a pixel times its depth to the new pixel times its new depth.
    pub warp: Warp,
    /// The warp of the image that flow points into.
    target_warp: Warp,
    /// What directions in the camera's frame are multiplied by.
    turn: DMat3,
    /// What the world's axes are multiplied by.
    mirror: DMat3,
    /// How many times as close the camera has come.
    zoom: f64,
    /// Whether pixels may have been blended.
    pub is_resampled: bool,
}

impl PendingMoves {
    pub const NONE: Self = Self {
        warp: Warp::IDENTITY,
        target_warp: Warp::IDENTITY,
        turn: DMat3::IDENTITY,
        mirror: DMat3::IDENTITY,
        zoom: 1.0,
        is_resampled: false,
    };

    /// Adds a move of the task's own image, which had `camera` until then.
    pub fn add(&mut self, next: &Move, camera: Camera) {
        let Some(warp) = next.warp() else {
            return;
        };
        let turned = camera.turned_by(&warp);
        self.warp = self.warp.then(if warp.is_affine() {
            &warp
        } else {
            &turned.warp
        });
        self.turn = turned.turn * self.turn;
        self.mirror = DMat3::from_diagonal(moves::mirror(&[*next]).into()) * self.mirror;
        if let MoveKind::Closer { zoom, .. } = next.kind {
            // The scene is flattened along the optical axis, which turns normals towards that axis.
            self.turn = DMat3::from_diagonal(dvec3(1.0, 1.0, zoom)) * self.turn;
            self.zoom *= zoom;
        }
    }

    /// Adds a move of the image that flow points into.
    pub fn add_to_target(&mut self, warp: &Warp) {
        self.target_warp = self.target_warp.then(warp);
    }

    /// The moves that undo these.
    pub fn undone(&self) -> Self {
        Self {
            warp: self.warp.inverse(),
            target_warp: self.target_warp.inverse(),
            turn: self.turn.inverse(),
            mirror: self.mirror,
            zoom: 1.0 / self.zoom,
            is_resampled: true,
        }
    }

    /// A 4×4 pose by rows after these moves, which is M · pose · Rᵀ.
    pub fn move_pose(&self, pose: &mut [f64]) {
        for (index, row) in pose.chunks_exact_mut(4).take(3).enumerate() {
            let turned = self.turn * DVec3::from_slice(row);
            turned.write_to_slice(row);
            for entry in row {
                *entry *= self.mirror.col(index)[index];
            }
        }
    }

    /// What makes the values of `task` fit their new places. The world is mirrored only if it
    /// `has_pose`.
    pub fn operations(&self, task: &Task, has_pose: bool) -> Vec<PixelOp> {
        let geometry = task.geometry();
        let channels = task.channels();
        let mut operations = Vec::new();
        let mut factors = vec![1.0; channels];
        if geometry.is_flow() {
            operations.extend(self.follow_with_flow(geometry, &mut factors));
        } else if geometry.follows() == Follows::CameraFrame && !is_diagonal(self.turn) {
            let rows = self.turn.transpose().as_mat3().to_cols_array_2d();
            operations.push(PixelOp::TurnVectors(rows));
        } else {
            self.follow_along_axes(geometry, &mut factors);
        }
        if geometry.follows() == Follows::WorldFrame && has_pose {
            factors[0] *= self.mirror.x_axis.x;
            factors[1] *= self.mirror.y_axis.y;
        }
        if geometry.is_distance() {
            for factor in &mut factors {
                *factor /= self.zoom;
            }
            if !self.warp.is_affine() && !task.is_along_rays() {
                let back = self.warp.inverse();
                operations.push(PixelOp::TurnDepth { channels, back });
            }
        }
        let factors: Vec<f32> = factors.iter().map(|&factor| factor as f32).collect();
        if factors.iter().any(|&factor| factor != 1.0) {
            operations.push(PixelOp::Multiply(factors));
        }
        if geometry.is_unit_length() && self.is_resampled {
            operations.push(PixelOp::UnitLength { channels });
        }
        operations
    }

    /// For moves that keep rows, under which each channel only needs a factor.
    fn follow_along_axes(&self, geometry: Geometry, factors: &mut [f64]) {
        let (x_length, y_length) = geometry.pixel_channels();
        let forward = geometry.forward_channel(factors.len());
        let channel_factors = [
            (x_length, self.warp.zoom_x().abs()),
            (y_length, self.warp.zoom_y().abs()),
            (
                geometry.signed_channel(Direction::Horizontal),
                self.turn.x_axis.x,
            ),
            (
                geometry.signed_channel(Direction::Vertical),
                self.turn.y_axis.y,
            ),
            (forward, self.turn.z_axis.z),
        ];
        for (channel, factor) in channel_factors {
            if let Some(channel) = channel {
                factors[channel] *= factor;
            }
        }
    }

    /// Sets `factors` if they are enough, and otherwise gives the operation.
    fn follow_with_flow(&self, geometry: Geometry, factors: &mut [f64]) -> Option<PixelOp> {
        let (Some(u), Some(v)) = geometry.pixel_channels() else {
            return None;
        };
        let layout = FlowLayout {
            channels: factors.len(),
            u,
            v,
        };
        let warp = self.warp;
        let target = self.target_warp;
        if warp != target || !warp.is_affine() {
            let back = warp.inverse();
            return Some(PixelOp::WarpFlow {
                layout,
                back,
                target,
            });
        }
        if !warp.is_along_axes() {
            return Some(PixelOp::TurnFlow { layout, warp });
        }
        factors[u] *= warp.zoom_x();
        factors[v] *= warp.zoom_y();
        None
    }
}

/// Whether the values of `task` cannot follow `warp` without knowing how it turns the camera.
pub(super) fn needs_camera(task: &Task, warp: &Warp) -> bool {
    let geometry = task.geometry();
    let turns_values = matches!(geometry.follows(), Follows::CameraFrame | Follows::Pose);
    let is_depth = geometry.is_distance() && !task.is_along_rays();
    turns_values && !warp.keeps_rows() || is_depth && !warp.is_affine()
}

fn is_diagonal(matrix: DMat3) -> bool {
    matrix == DMat3::from_diagonal(dvec3(matrix.x_axis.x, matrix.y_axis.y, matrix.z_axis.z))
}
