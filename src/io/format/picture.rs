//! What PNG and JPEG share once they are decoded: orientation, and what their pixels stand for.

use super::{Options, orientation};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};

/// What the pixels of a PNG or JPEG stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pixels {
    /// Colours: a palette is looked up, greys of under 8 bits are stretched to 0–255, and a grey's alpha is dropped.
    Colors,
    /// Numbers as they are stored: palette indices, unstretched greys, or colour channels.
    Stored,
    /// One number per pixel, as stored. A colour image is read only if all of it is grey.
    Indices,
    /// As `Indices`, except that an image of 8-bit colours keeps them.
    IndicesOrColors,
}

/// A decoded picture of shape `(H, W, channels)`, as `options` want it.
pub(super) fn finish(array: Array, exif: Option<&[u8]>, options: &Options<'_>) -> Result<Array> {
    let array = match exif.filter(|_| options.exif) {
        Some(exif) => orientation::upright(array, exif)?,
        None => array,
    };
    let [height, width, channels] = [0, 1, 2].map(|axis| array.shape()[axis]);
    if channels == 1 {
        return array.reshape([height, width]);
    }
    let keeps_channels = match options.pixels {
        Pixels::Stored => true,
        Pixels::Colors => channels >= 3,
        Pixels::IndicesOrColors => channels >= 3 && array.dtype() == Dtype::U8,
        Pixels::Indices => false,
    };
    if keeps_channels {
        return Ok(array);
    }
    let size = array.dtype().size();
    let is_grey = |pixel: &[u8]| pixel[..2 * size] == pixel[size..3 * size];
    if channels >= 3 && !array.bytes().chunks_exact(channels * size).all(is_grey) {
        return Err(Error::new(
            ErrorKind::Label,
            "this is a colour image, not one of class indices",
        )
        .with_help(
            "if its colours stand for classes, give the task \"colors\": one [r, g, b] per class",
        ));
    }
    array.strided(
        0,
        &[
            (height, (width * channels) as isize),
            (width, channels as isize),
        ],
    )
}
