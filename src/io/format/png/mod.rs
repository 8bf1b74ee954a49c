//! PNG of 1 to 16 bits.
//!
//! The `image` crate would expand palettes and stretch greys, which destroys labels. The `png`
//! crate reads every header. It also decodes the pixels of the files that [`ordinary`] declines,
//! and so finds every error.
//!
//! For a crop, decoding stops at its last row, and the pixels to its right are not reconstructed.
//! The checksums and the order of all chunks are still verified, so a changed bit or a cut is found
//! wherever it is. The compressed stream and the rows' filter codes are verified only down to that
//! row. The whole picture is decoded if it holds labels, has colours that must all be grey, is
//! turned by its EXIF data, is interlaced or animated, has under 8 bits, or has a palette that is
//! looked up.

mod filters;
mod ordinary;
#[cfg(test)]
mod reference;

use std::io::Cursor;

use bytes::Bytes;
use png::{BitDepth, ColorType, Decoder, Encoder, Transformations};

use self::ordinary::{OrdinaryPng, find_exif};
use super::interface::{FileView, required_methods};
use super::picture::{self, Orientation, Palette, Picture, PictureFacts};
use super::writing::{cannot_hold, side};
use super::{DecodeOptions, Format, Header};
use crate::array::{Area, Array, Dtype, ImagePart, PartPosition};
use crate::error::{Error, Result};
use crate::io::deflate;
use crate::runtime::memory::Scratch;

type Reader<'a> = png::Reader<Cursor<&'a [u8]>>;

pub(super) struct PngFormat;

impl Format for PngFormat {
    required_methods!(&["png"], crops);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
        let (_, picture) = open(bytes, options).ok()?;
        Some(picture.result_header(options.pixels))
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let (reader, picture) = open(&bytes, options)?;
        let whole = Area::whole(picture.height, picture.width);
        let decoded = match decode_ordinary(&bytes, &reader, &whole)? {
            Some(pixels) => picture.decoded_header().into_array(pixels)?,
            None => decode_with_crate(reader, &picture)?,
        };
        picture.finish(decoded, options.pixels)
    }

    fn read_part(
        &self,
        bytes: &Bytes,
        area: &Area,
        options: &DecodeOptions<'_>,
    ) -> Result<Option<ImagePart>> {
        if options.pixels.are_labels() {
            return Ok(None);
        }
        let Ok((reader, picture)) = open(bytes, options) else {
            return Ok(None);
        };
        if !picture.can_finish_a_part(options.pixels) {
            return Ok(None);
        }
        let Some(pixels) = decode_ordinary(bytes, &reader, area)? else {
            return Ok(None);
        };
        let place = PartPosition {
            top: area.rows.start,
            left: area.columns.start,
            image_height: picture.height,
            image_width: picture.width,
        };
        let part = Picture {
            height: area.rows.len(),
            width: area.columns.len(),
            ..picture
        };
        Ok(Some(ImagePart {
            array: part.finish(part.decoded_header().into_array(pixels)?, options.pixels)?,
            place: Some(place),
        }))
    }

    fn picture_facts(&self, bytes: &[u8]) -> Option<PictureFacts> {
        let reader = decoder(bytes).read_info().ok()?;
        let info = reader.info();
        let is_indexed = info.color_type == ColorType::Indexed;
        let palette = is_indexed.then(|| Palette {
            alphas: info.trns.as_deref().unwrap_or_default().to_vec(),
            ..Palette::from_rgb(info.palette.as_deref().unwrap_or_default())
        });
        let has_alpha_channel =
            matches!(info.color_type, ColorType::GrayscaleAlpha | ColorType::Rgba);
        Some(PictureFacts {
            format: "PNG",
            is_lossy: false,
            bits: info.bit_depth as u8,
            palette,
            has_alpha: has_alpha_channel || is_expandable(info) && info.trns.is_some(),
            orientation: Orientation::from_exif(find_exif(bytes)),
        })
    }
}

/// The pixels of `area`, unless the file is unusual or damaged.
fn decode_ordinary(bytes: &[u8], reader: &Reader<'_>, area: &Area) -> Result<Option<Bytes>> {
    match OrdinaryPng::new(bytes, reader) {
        Some(png) => png.decode(area),
        None => Ok(None),
    }
}

fn decode_with_crate(mut reader: Reader<'_>, picture: &Picture) -> Result<Array> {
    let Some(buffer_len) = reader.output_buffer_size() else {
        return Err(damaged("it is too large"));
    };
    let (_, depth) = reader.output_color_type();
    let mut pixels = Scratch::new(buffer_len)?;
    if reader.info().interlaced && is_packed(depth) {
        // The decoder adds each pass's bits to those in the buffer, which held an earlier sample.
        pixels.fill(0);
    }
    let frame = reader.next_frame(&mut pixels).map_err(damaged_by)?;
    reader.finish().map_err(damaged_by)?;
    if frame.buffer_size() != pixels.len() {
        return Err(damaged("its first frame does not cover it"));
    }

    let pixels = if is_packed(depth) {
        picture::unpack(&pixels, frame.line_size, picture.width, depth as usize)?.freeze()
    } else {
        pixels.freeze()
    };
    let array = picture.decoded_header().into_array(pixels)?;
    if depth == BitDepth::Sixteen {
        return array.byte_swapped();
    }
    Ok(array)
}

fn decoder(bytes: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder
}

/// Whether its stored numbers differ from its colours.
fn is_expandable(info: &png::Info<'_>) -> bool {
    info.color_type == ColorType::Indexed || is_packed(info.bit_depth)
}

/// Reads up to the pixels, and checks that they are within the limits.
fn open<'a>(bytes: &'a [u8], options: &DecodeOptions<'_>) -> Result<(Reader<'a>, Picture)> {
    let mut decoder = decoder(bytes);
    let info = decoder.read_header_info().map_err(damaged_by)?;
    let height = info.height as usize;
    let width = info.width as usize;

    let stored_shape = [height, width, info.color_type.samples()];
    let declared = options
        .limits
        .array_size(&stored_shape, dtype_for(info.bit_depth).size())?;
    // Up to eight pixels share a byte before they are deflated.
    if declared / (8 * deflate::BEST_RATIO) > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    if options.pixels.are_shades() && is_expandable(info) {
        decoder.set_transformations(Transformations::EXPAND);
    }

    let reader = decoder.read_info().map_err(damaged_by)?;
    let (color, depth) = reader.output_color_type();
    let picture = Picture {
        dtype: dtype_for(depth),
        height,
        width,
        channels: color.samples(),
        orientation: Picture::orientation(find_exif(bytes), options),
    };
    picture.decoded_header().byte_len(options.limits)?;
    Ok((reader, picture))
}

fn dtype_for(depth: BitDepth) -> Dtype {
    match depth {
        BitDepth::Sixteen => Dtype::U16,
        _ => Dtype::U8,
    }
}

/// Whether several pixels share a byte.
fn is_packed(depth: BitDepth) -> bool {
    matches!(depth, BitDepth::One | BitDepth::Two | BitDepth::Four)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    picture::damaged("PNG", cause)
}

fn damaged_by(error: png::DecodingError) -> Error {
    let refusal = match error {
        png::DecodingError::LimitsExceeded => {
            picture::unsupported("PNG", "a row or a chunk takes over 64 MiB")
                .with_help("save it as npy, or without its metadata")
        }
        _ => damaged(&error),
    };
    refusal.with_source(error)
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::format::Pixels;
    use crate::limits::Limits;

    /// Leaves this thread's pool with buffers in which every bit is set.
    fn soil_the_pool() {
        let mut buffers = [0; 2].map(|_| Scratch::new(1 << 19).unwrap());
        for buffer in &mut buffers {
            buffer.fill(u8::MAX);
        }
    }

    #[test]
    fn an_interlaced_picture_shows_nothing_of_an_earlier_sample() {
        const SIDE: usize = 520;
        let limits = Limits::default();
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats");
        for (bits, stretched_one) in [(1, 255), (2, 85), (4, 17)] {
            let bytes = std::fs::read(format!("{folder}/interlaced-{bits}.png")).unwrap();
            for (pixels, one) in [(Pixels::Indices, 1), (Pixels::Colors, stretched_one)] {
                let mut diagonal = vec![0; SIDE * SIDE];
                for index in 0..SIDE {
                    diagonal[index * SIDE + index] = one;
                }
                soil_the_pool();
                let options = DecodeOptions {
                    pixels,
                    ..DecodeOptions::plain(&limits)
                };
                let array = PngFormat
                    .read_array(bytes.clone().into(), &options)
                    .unwrap();
                assert!(array.bytes() == diagonal, "{bits} bits as {pixels:?}");
            }
        }
    }
}
