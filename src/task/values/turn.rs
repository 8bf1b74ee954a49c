//! Turning vectors from their stored axes into `rdf`.

use super::Float;
use crate::geometry::Axes;
use crate::runtime::simd::vectorized;

/// Turns each three numbers of `row`.
pub(super) fn turn_into_rdf<T: Float>(row: &mut [T], axes: Axes) {
    let vectors = row.as_chunks_mut().0;
    let are_reversed = axes.are_reversed();
    // The loop is only vectorized if the order of the channels is a constant.
    match axes.indices() {
        [0, 1, 2] => turn::<T, 0, 1, 2>(vectors, are_reversed),
        [0, 2, 1] => turn::<T, 0, 2, 1>(vectors, are_reversed),
        [1, 0, 2] => turn::<T, 1, 0, 2>(vectors, are_reversed),
        [1, 2, 0] => turn::<T, 1, 2, 0>(vectors, are_reversed),
        [2, 0, 1] => turn::<T, 2, 0, 1>(vectors, are_reversed),
        _ => turn::<T, 2, 1, 0>(vectors, are_reversed),
    }
}

/// Moves the stored x, y and z to the channels `X`, `Y` and `Z`.
fn turn<T: Float, const X: usize, const Y: usize, const Z: usize>(
    vectors: &mut [[T; 3]],
    are_reversed: [bool; 3],
) {
    vectorized!(for vector in vectors {
        let [x, y, z] = *vector;
        vector[X] = if are_reversed[0] { -x } else { x };
        vector[Y] = if are_reversed[1] { -y } else { y };
        vector[Z] = if are_reversed[2] { -z } else { z };
    });
}
