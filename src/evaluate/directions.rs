//! Images whose pixels are vectors, such as normals.

use crate::error::Result;
use crate::task::values::Values;

#[inline]
pub(super) fn length(parts: impl IntoIterator<Item = f64>) -> f64 {
    let squares = parts.into_iter().map(|part| part * part);
    squares.sum::<f64>().sqrt()
}

/// Each pixel divided by its length. One that has no length becomes NaN.
pub(super) fn with_unit_length(directions: &Values) -> Result<Values> {
    let mut numbers = directions.to_f64()?;
    for pixel in numbers.chunks_exact_mut(directions.channels()) {
        let length = length(pixel.iter().copied());
        for part in pixel {
            *part /= length;
        }
    }
    Values::new(numbers, directions.shape())
}
