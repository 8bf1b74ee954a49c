//! JPEG, decoded strictly: a lenient decoder fills what is cut off with grey and says nothing.

use bytes::Bytes;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::picture::Picture;
use super::{DecodeOptions, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// Each block of 8×8 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 8 * 8 * 8;

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

pub(super) fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let (mut decoder, picture) = open(&bytes, options)?;
    let header = picture.decoded();
    let mut pixels = Scratch::new(header.byte_len(options.limits)?)?;
    // The decoder may leave pixels of a damaged file unwritten, and they must not show an earlier
    // sample.
    pixels.fill(0);
    decoder.decode_into(&mut pixels).map_err(damaged_by)?;
    picture.finish(header.into_array(pixels.freeze())?, options.pixels)
}

pub(super) fn probe(bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    let (_, picture) = open(bytes, options).ok()?;
    Some(picture.finished(options.pixels))
}

/// Reads up to the pixels, and checks that they are within the limits.
fn open<'a>(bytes: &'a [u8], options: &DecodeOptions<'_>) -> Result<(Decoder<'a>, Picture)> {
    // Stray bytes between the headers are common and harmless. Only the pixels are read
    // strictly.
    let lenient = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
    decoder.decode_headers().map_err(damaged_by)?;
    let Some((width, height)) = decoder.dimensions() else {
        return Err(damaged("it has no size"));
    };
    let color_space = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => ColorSpace::Luma,
        _ => ColorSpace::RGB,
    };
    decoder.set_options(
        lenient
            .set_strict_mode(true)
            .jpeg_set_out_colorspace(color_space),
    );

    let picture = Picture {
        dtype: Dtype::U8,
        height,
        width,
        channels: color_space.num_components(),
        // As in Pillow, EXIF data counts only if it comes before the pixels.
        orientation: Picture::orientation(decoder.exif().map(Vec::as_slice), options),
    };
    picture.decoded().byte_len(options.limits)?;
    if height * width / MOST_PIXELS_PER_BYTE > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    Ok((decoder, picture))
}

fn damaged(cause: &str) -> Error {
    Error::corrupt(format!("the JPEG is cut short or damaged ({cause})"))
}

fn damaged_by(error: DecodeErrors) -> Error {
    damaged(error.to_string().trim()).with_source(error)
}
