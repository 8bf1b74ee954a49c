//! Images whose pixels are vectors, such as normals.

use crate::error::Result;
use crate::geometry::vector;
use crate::task::values::Values;

/// Each pixel divided by its length. One that has no length becomes NaN.
pub(super) fn with_unit_length(directions: &Values) -> Result<Values> {
    let mut numbers = directions.to_f64()?;
    for pixel in numbers.chunks_exact_mut(directions.channels()) {
        vector::normalize(pixel);
    }
    Values::new(numbers, directions.shape())
}
