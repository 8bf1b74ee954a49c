//! Turning a photo the way its EXIF data says it was held.

use image::metadata::Orientation;

use crate::array::Array;
use crate::error::Result;

/// `picture` has shape `(H, W, channels)`.
pub(super) fn upright(picture: Array, exif: &[u8]) -> Result<Array> {
    // Whether the stored rows and columns run backwards, and whether they then change places.
    let (rows_back, columns_back, swapped) = match Orientation::from_exif_chunk(exif) {
        None | Some(Orientation::NoTransforms) => return Ok(picture),
        Some(Orientation::FlipHorizontal) => (false, true, false),
        Some(Orientation::Rotate180) => (true, true, false),
        Some(Orientation::FlipVertical) => (true, false, false),
        Some(Orientation::Rotate90FlipH) => (false, false, true),
        Some(Orientation::Rotate90) => (true, false, true),
        Some(Orientation::Rotate270FlipH) => (true, true, true),
        Some(Orientation::Rotate270) => (false, true, true),
    };
    let [height, width, channels] = [0, 1, 2].map(|axis| picture.shape()[axis]);
    let axis = |len: usize, stride: usize, back| match back {
        true => (len.saturating_sub(1) * stride, (len, -(stride as isize))),
        false => (0, (len, stride as isize)),
    };
    let ((top, rows), (left, columns)) = (
        axis(height, width * channels, rows_back),
        axis(width, channels, columns_back),
    );
    let (outer, inner) = if swapped {
        (columns, rows)
    } else {
        (rows, columns)
    };
    picture.strided(top + left, &[outer, inner, (channels, 1)])
}
