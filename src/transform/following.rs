//! How values follow the moves of their pixels.
//!
//! Moves are only added up at first. The values catch up once, when they are next looked at, so
//! that any number of moves can be sampled together.

use glam::{DMat3, DVec3, dvec3};

use super::kernel::{Pass, PixelRun};
use super::moves::{self, Move};
use crate::error::{Error, Result};
use crate::geometry::{Camera, Direction, Warp};
use crate::runtime::simd::vectorized;
use crate::task::{Follows, Geometry, Task};

/// A pixel's factors are repeated this often, so that multiplying a row is one flat loop.
const PIXELS_PER_TILE: usize = 64;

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

type ChangeAnywhere = Box<dyn Fn(&mut [f32]) + Send + Sync>;
type ChangeByPlace = Box<dyn Fn(&mut [f32], PixelRun) + Send + Sync>;

/// One thing to do to each pixel, so that it is true again.
pub(super) enum Change {
    /// It only negates channels, so the values still fit their stored dtype.
    Signs(ChangeAnywhere),
    Anywhere(ChangeAnywhere),
    ByPlace(ChangeByPlace),
}

impl Change {
    pub fn add_to(self, pass: &mut Pass) {
        match self {
            Self::Signs(change) | Self::Anywhere(change) => pass.change_pixels(change),
            Self::ByPlace(change) => pass.change_pixels_at(change),
        }
    }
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
        if let Move::Closer(_, zoom) = *next {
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

    /// What makes the pixels of `task` true again. The world is mirrored only if it `has_pose`.
    pub fn changes(&self, task: &Task, has_pose: bool) -> Vec<Change> {
        let geometry = task.geometry();
        let channels = task.channels();
        let mut changes = Vec::new();
        let mut factors = vec![1.0; channels];

        if geometry.is_flow() {
            changes.extend(self.follow_with_flow(geometry, &mut factors));
        } else if geometry.follows() == Follows::CameraFrame && !is_diagonal(self.turn) {
            let turn = self.turn.transpose().as_mat3().to_cols_array_2d();
            changes.push(Change::Anywhere(Box::new(move |row| {
                turn_vectors(row, turn)
            })));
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
                let change = move |row: &mut [f32], run| turn_depth(row, run, channels, &back);
                changes.push(Change::ByPlace(Box::new(change)));
            }
        }
        changes.extend(multiply_by(&factors));
        if geometry.is_unit_length() && self.is_resampled {
            let change = move |row: &mut [f32]| to_unit_length(row, channels);
            changes.push(Change::Anywhere(Box::new(change)));
        }
        changes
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

    /// Sets `factors` if they are enough, and otherwise gives the change.
    fn follow_with_flow(&self, geometry: Geometry, factors: &mut [f64]) -> Option<Change> {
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
            let change = move |row: &mut [f32], run| warp_flow(row, run, layout, &back, &target);
            return Some(Change::ByPlace(Box::new(change)));
        }
        if !warp.is_along_axes() {
            let change = move |row: &mut [f32]| turn_flow(row, layout, &warp);
            return Some(Change::Anywhere(Box::new(change)));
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

/// Refuses a task whose values cannot follow a warp that turns rows.
pub(super) fn check_can_turn(task: &Task) -> Result<()> {
    let geometry = task.geometry();
    let no_channels = (None, None);
    if geometry.is_flow() || geometry.follows() == Follows::CameraFrame {
        return Ok(());
    }
    if geometry.pixel_channels() != no_channels {
        let cause =
            "it is a length along the image's rows, as disparity is, and the step turns them";
        return Err(Error::config(cause).with_help(DERIVE_DEPTH));
    }
    if geometry.signed_channels() == no_channels {
        return Ok(());
    }
    let help = if geometry.is_unit_length() {
        GIVE_AXES
    } else {
        "in place of Geometry::signed, declare `in_camera_frame` or `with_warp_hook`"
    };
    Err(Error::config("the step turns its directions, whose axes are not known").with_help(help))
}

pub(super) const GIVE_AXES: &str =
    "say where x, y and z point with \"axes\", such as \"rdf\"; `multitask check` can tell";

pub(super) const DERIVE_DEPTH: &str =
    "derive a `depth_from_disparity` task from it, and set \"deliver\": false on the disparity";

/// Refuses a task that would be wrong if the camera only seemed to come closer.
pub(super) fn check_can_come_closer(task: &Task) -> Result<()> {
    let geometry = task.geometry();
    if geometry.is_pose() || geometry.has_points() || task.is_along_rays() {
        let cause = "\"scale_depth\" flattens the scene, which this task cannot follow";
        let help = "remove \"scale_depth\", or set \"deliver\": false on the task";
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}

fn is_diagonal(matrix: DMat3) -> bool {
    matrix == DMat3::from_diagonal(dvec3(matrix.x_axis.x, matrix.y_axis.y, matrix.z_axis.z))
}

/// The change that multiplies each channel by its factor, unless all are 1.
fn multiply_by(factors: &[f64]) -> Option<Change> {
    let pixel: Vec<f32> = factors.iter().map(|&factor| factor as f32).collect();
    if pixel.iter().all(|&factor| factor == 1.0) {
        return None;
    }
    let tile = pixel.repeat(PIXELS_PER_TILE);
    let change = Box::new(move |row: &mut [f32]| multiply_by_tile(row, &tile));
    if pixel.iter().all(|factor| factor.abs() == 1.0) {
        Some(Change::Signs(change))
    } else {
        Some(Change::Anywhere(change))
    }
}

fn multiply_by_tile(row: &mut [f32], tile: &[f32]) {
    vectorized!(for chunk in row.chunks_mut(tile.len()) {
        for (value, factor) in chunk.iter_mut().zip(tile) {
            *value *= factor;
        }
    });
}

/// Opposite directions blend to nothing, which becomes NaN.
fn to_unit_length(row: &mut [f32], channels: usize) {
    vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
        let squares = pixel.iter().fold(0.0, |sum, part| sum + part * part);
        let inverse_length = 1.0 / squares.sqrt();
        for part in pixel {
            *part *= inverse_length;
        }
    });
}

fn turn_vectors(row: &mut [f32], [right, down, forward]: [[f32; 3]; 3]) {
    vectorized!(for pixel in row.as_chunks_mut().0 {
        let [x, y, z] = *pixel;
        *pixel = [
            right[0] * x + right[1] * y + right[2] * z,
            down[0] * x + down[1] * y + down[2] * z,
            forward[0] * x + forward[1] * y + forward[2] * z,
        ];
    });
}

/// The third coordinate that `back` gives a pixel is its old depth over its new one.
fn turn_depth(row: &mut [f32], run: PixelRun, channels: usize, back: &Warp) {
    let [per_x, per_y, constant] = back.rows()[2];
    let at_first_column = (per_y * run.y() as f64 + constant) as f32;
    let per_x = per_x as f32;
    vectorized!(channels => for (index, pixel) in row.chunks_exact_mut(channels).enumerate() {
        let ratio = at_first_column + per_x * run.x(index) as i32 as f32;
        for depth in pixel {
            *depth /= ratio;
        }
    });
}

/// Where a pixel has its flow along x and along y.
#[derive(Clone, Copy)]
struct FlowLayout {
    channels: usize,
    u: usize,
    v: usize,
}

/// For one affine warp of both images, under which flow does not depend on its place.
fn turn_flow(row: &mut [f32], FlowLayout { channels, u, v }: FlowLayout, warp: &Warp) {
    let [across, down, _] = warp.rows().map(|row| row.map(|entry| entry as f32));
    vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
        let old = [pixel[u], pixel[v]];
        pixel[u] = across[0] * old[0] + across[1] * old[1];
        pixel[v] = down[0] * old[0] + down[1] * old[1];
    });
}

/// Takes each pixel `back` to its old place, along its flow, and through the `target`'s warp.
///
/// It works in f64, since flow is the small difference of two large positions.
fn warp_flow(row: &mut [f32], run: PixelRun, layout: FlowLayout, back: &Warp, target: &Warp) {
    let FlowLayout { channels, u, v } = layout;
    let back = back.matrix;
    let target = target.matrix;
    let y = run.y() as f64;
    vectorized!(channels => for (index, pixel) in row.chunks_exact_mut(channels).enumerate() {
        let x = f64::from(run.x(index) as i32);
        let [old_x, old_y, scale] = (back * dvec3(x, y, 1.0)).into();
        let old_end_x = old_x / scale + f64::from(pixel[u]);
        let old_end_y = old_y / scale + f64::from(pixel[v]);
        let [end_x, end_y, ahead] = (target * dvec3(old_end_x, old_end_y, 1.0)).into();
        // Flow that ends behind the camera is a hole.
        let ahead = if ahead > 0.0 { ahead } else { f64::NAN };
        pixel[u] = (end_x / ahead - x) as f32;
        pixel[v] = (end_y / ahead - y) as f32;
    });
}
