//! Scaling and encoding finished pictures.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::{ImageFormat, RgbImage};

use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::wording;

/// Enlarging by less than this would only repeat a few rows and columns, which looks like a fault.
const SMALLEST_ZOOM: f64 = 1.1;

/// The image in an `(H, W, 3)` array of u8.
pub(crate) fn to_image(picture: &Array) -> Result<RgbImage> {
    if let &[height, width, 3] = picture.shape()
        && picture.dtype() == Dtype::U8
        && !picture.is_empty()
        && let Some(image) = RgbImage::from_raw(width as u32, height as u32, picture.to_vec()?)
    {
        return Ok(image);
    }
    Err(Error::shape(format!(
        "a picture is uint8 (H, W, 3), not {} {}",
        picture.dtype(),
        wording::shape(picture.shape())
    )))
}

/// The image scaled to fit a square. Enlarging repeats pixels, so that they can be told apart.
pub(crate) fn fit_to_square(image: RgbImage, side: u32) -> RgbImage {
    let zoom = f64::from(side) / f64::from(image.width().max(image.height()));
    if (1.0..SMALLEST_ZOOM).contains(&zoom) {
        return image;
    }
    let zoomed = |length: u32| ((f64::from(length) * zoom).round() as u32).max(1);
    let filter = if zoom > 1.0 {
        FilterType::Nearest
    } else {
        FilterType::Triangle
    };
    imageops::resize(
        &image,
        zoomed(image.width()),
        zoomed(image.height()),
        filter,
    )
}

/// The bytes of a PNG file.
pub(crate) fn encode_png(image: &RgbImage) -> Result<Vec<u8>> {
    let mut png = Cursor::new(Vec::new());
    image
        .write_to(&mut png, ImageFormat::Png)
        .map_err(Error::config)?;
    Ok(png.into_inner())
}
