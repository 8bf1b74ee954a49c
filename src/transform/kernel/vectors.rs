//! The loops by which depth, directions and flow follow a warp.

use glam::dvec3;

use super::PixelRun;
use crate::geometry::Warp;
use crate::runtime::simd::vectorized;

pub(super) fn multiply_by_tile(row: &mut [f32], tile: &[f32]) {
    vectorized!(for chunk in row.chunks_mut(tile.len()) {
        for (value, factor) in chunk.iter_mut().zip(tile) {
            *value *= factor;
        }
    });
}

/// Opposite directions blend to nothing, which becomes NaN.
pub(super) fn to_unit_length(row: &mut [f32], channels: usize) {
    vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
        let squares = pixel.iter().fold(0.0, |sum, part| sum + part * part);
        let inverse_length = 1.0 / squares.sqrt();
        for part in pixel {
            *part *= inverse_length;
        }
    });
}

pub(super) fn turn_vectors(row: &mut [f32], [right, down, forward]: [[f32; 3]; 3]) {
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
pub(super) fn turn_depth(row: &mut [f32], run: PixelRun, channels: usize, back: &Warp) {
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FlowLayout {
    pub channels: usize,
    pub u: usize,
    pub v: usize,
}

/// For one affine warp of both images, under which flow does not depend on its place.
pub(super) fn turn_flow(row: &mut [f32], FlowLayout { channels, u, v }: FlowLayout, warp: &Warp) {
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
pub(super) fn warp_flow(
    row: &mut [f32],
    run: PixelRun,
    layout: FlowLayout,
    back: &Warp,
    target: &Warp,
) {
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
