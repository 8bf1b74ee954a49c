//! JPEG, decoded strictly: a lenient decoder fills what is cut off with grey and says nothing.

use bytes::Bytes;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::Options;
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!(
        "the JPEG is cut short or damaged ({})",
        error.to_string().trim()
    ))
}

pub(super) fn read(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let settings = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&bytes[..]), settings);
    decoder.decode_headers().map_err(damaged)?;
    let (width, height) = decoder
        .dimensions()
        .ok_or_else(|| damaged("it has no size"))?;
    let space = if decoder.input_colorspace() == Some(ColorSpace::Luma) {
        ColorSpace::Luma
    } else {
        ColorSpace::RGB
    };
    // Stray bytes between the headers are common and harmless, so strictness starts only here.
    decoder.set_options(
        settings
            .set_strict_mode(true)
            .jpeg_set_out_colorspace(space),
    );

    let shape = vec![height, width, space.num_components()];
    let size = options.limits.array_size(&shape, 1)?;
    // Each block of 8×8 pixels takes at least one bit.
    if height * width / (64 * 8) > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    let mut pixels = Scratch::new(size)?;
    // The decoder may leave pixels of a damaged file unwritten, and they must not show an earlier sample.
    pixels.fill(0);
    decoder.decode_into(&mut pixels).map_err(damaged)?;
    super::picture::finish(
        Array::from_bytes(Dtype::U8, shape, pixels.freeze())?,
        decoder.exif().map(Vec::as_slice),
        options,
    )
}
