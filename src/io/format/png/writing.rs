//! Writing a PNG of 8 or 16 bits.

use png::{BitDepth, ColorType, Encoder};

use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::format::capacity::{cannot_hold, side};

/// The contents of a file with the dtype and the channels of `image`.
pub(crate) fn write(image: &Array) -> Result<Vec<u8>> {
    let refusal = || cannot_hold("PNG", "one to four channels of uint8 or uint16", image);
    let color = match *image.shape() {
        [_, _] | [_, _, 1] => ColorType::Grayscale,
        [_, _, 2] => ColorType::GrayscaleAlpha,
        [_, _, 3] => ColorType::Rgb,
        [_, _, 4] => ColorType::Rgba,
        _ => return Err(refusal()),
    };
    let depth = match image.dtype() {
        Dtype::Bool | Dtype::U8 => BitDepth::Eight,
        Dtype::U16 => BitDepth::Sixteen,
        _ => return Err(refusal()),
    };
    let height = side(image.shape()[0])?;
    let width = side(image.shape()[1])?;
    let big_endian = image.byte_swapped()?;

    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, width, height);
    encoder.set_color(color);
    encoder.set_depth(depth);
    let mut writer = encoder.write_header().map_err(Error::config_from)?;
    let written = writer.write_image_data(big_endian.bytes());
    written.map_err(Error::config_from)?;
    writer.finish().map_err(Error::config_from)?;
    Ok(bytes)
}
