//! Vectors with any number of parts, such as a pixel's direction or a quaternion.

/// The Euclidean length.
#[inline]
pub(crate) fn norm(parts: impl IntoIterator<Item = f64>) -> f64 {
    let squares = parts.into_iter().map(|part| part * part);
    squares.sum::<f64>().sqrt()
}

/// Divides a vector by its length, and returns that. One without a length becomes NaN.
#[inline]
pub(crate) fn normalize(parts: &mut [f64]) -> f64 {
    let length = norm(parts.iter().copied());
    for part in parts {
        *part /= length;
    }
    length
}
