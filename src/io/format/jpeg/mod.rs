//! JPEG, decoded strictly: a lenient decoder fills what is cut off with grey and says nothing.
//!
//! `zune-jpeg` reads all headers and whole pictures, and reports every error. It cannot leave out
//! columns, or the rows above an area, so crops of usual photos come from `baseline`.

#[cfg(target_arch = "x86_64")]
mod baseline;
mod segments;

use bytes::Bytes;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use self::segments::find_exif;
use super::codec::{Codec, Probe};
use super::orientation::Orientation;
use super::picture::{self, Picture, PictureFacts};
use super::{DecodeOptions, Header};
use crate::array::{Area, Array, Dtype, Part, Place};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

const FORMAT: &str = "JPEG";

/// With Huffman codes, each block of 8×8 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 8 * 8 * 8;

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

pub(super) const CODEC: Codec = Codec::new(read, Probe::Whole(probe))
    .with_parts(read_part)
    .with_facts(facts);

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let (mut decoder, picture) = open(&bytes, options)?;
    let header = picture.decoded_header();
    let mut pixels = Scratch::new(header.byte_len(options.limits)?)?;
    // The decoder may leave pixels of a damaged file unwritten, and they must not show an earlier
    // sample.
    pixels.fill(0);
    decoder.decode_into(&mut pixels).map_err(refused_by)?;
    picture.finish(header.into_array(pixels.freeze())?, options.pixels)
}

fn read_part(bytes: &Bytes, area: &Area, options: &DecodeOptions<'_>) -> Result<Option<Part>> {
    if options.pixels.are_labels() {
        return Ok(None);
    }
    let (decoder, picture) = open(bytes, options)?;
    let upright = picture.result_header(options.pixels);
    let place = Place {
        top: area.rows.start,
        left: area.columns.start,
        image_height: upright.shape[0],
        image_width: upright.shape[1],
    };
    let is_inside = area.rows.end <= place.image_height && area.columns.end <= place.image_width;
    if !is_inside || picture.must_be_grey(options.pixels) {
        return Ok(None);
    }
    let orientation = picture.orientation;
    let stored_area = orientation.stored_area(area, picture.height, picture.width);
    let Some(pixels) = decode_area(bytes, &decoder, &stored_area) else {
        return Ok(None);
    };
    let part = Picture {
        height: stored_area.rows.len(),
        width: stored_area.columns.len(),
        ..picture
    };
    Ok(Some(Part {
        array: part.finish(part.decoded_header().into_array(pixels)?, options.pixels)?,
        place: Some(place),
    }))
}

/// The pixels in an area of the stored picture, if they can be decoded alone.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn decode_area(bytes: &[u8], decoder: &Decoder<'_>, area: &Area) -> Option<Bytes> {
    match decoder.input_colorspace()? {
        #[cfg(target_arch = "x86_64")]
        ColorSpace::Luma | ColorSpace::YCbCr => baseline::decode(bytes, area),
        _ => None,
    }
}

fn probe(bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    let (_, picture) = open(bytes, options).ok()?;
    Some(picture.result_header(options.pixels))
}

fn facts(bytes: &[u8]) -> Option<PictureFacts> {
    let frame = Frame::find(bytes)?;
    let orientation = Orientation::from_exif(find_exif(bytes));
    Some(PictureFacts {
        format: FORMAT,
        is_lossy: !frame.is_lossless(),
        bits: frame.bits,
        palette: None,
        has_alpha: false,
        orientation,
        is_turned: orientation != Orientation::UPRIGHT,
    })
}

fn read_headers(bytes: &[u8]) -> Result<Decoder<'_>> {
    // Stray bytes between the headers are common and harmless. Only the pixels are read
    // strictly.
    let lenient = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
    decoder.decode_headers().map_err(refused_by)?;
    Ok(decoder)
}

/// Reads up to the pixels, and checks that they are within the limits.
fn open<'a>(bytes: &'a [u8], options: &DecodeOptions<'_>) -> Result<(Decoder<'a>, Picture)> {
    let frame = Frame::find(bytes);
    if let Some(frame) = &frame {
        frame.check()?;
    }
    let mut decoder = read_headers(bytes)?;
    let Some((width, height)) = decoder.dimensions() else {
        return Err(damaged("it has no size"));
    };
    let color_space = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => ColorSpace::Luma,
        _ => ColorSpace::RGB,
    };
    decoder.set_options(
        decoder
            .options()
            .set_strict_mode(true)
            .jpeg_set_out_colorspace(color_space),
    );

    let picture = Picture {
        dtype: Dtype::U8,
        height,
        width,
        channels: color_space.num_components(),
        orientation: Picture::orientation(find_exif(bytes), options),
    };
    picture.decoded_header().byte_len(options.limits)?;
    let is_arithmetic = frame.is_some_and(|frame| frame.is_arithmetic());
    if !is_arithmetic && height * width / MOST_PIXELS_PER_BYTE > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    Ok((decoder, picture))
}

/// The segment that says how the pixels are coded.
struct Frame<'a> {
    /// The number n of its marker, which the standard calls SOFn.
    process: u8,
    bits: u8,
    /// The file from this segment on.
    rest: &'a [u8],
}

impl<'a> Frame<'a> {
    const MARKER: u8 = 0xff;
    const FIRST_PROCESS: u8 = 0xc0;
    const END_OF_IMAGE: [u8; 2] = [Self::MARKER, 0xd9];

    fn find(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = bytes;
        loop {
            rest = match *rest {
                // The gaps in these ranges are the markers of tables.
                [
                    Self::MARKER,
                    code @ (0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf),
                    _,
                    _,
                    bits,
                    ..,
                ] => {
                    let process = code - Self::FIRST_PROCESS;
                    return Some(Self {
                        process,
                        bits,
                        rest,
                    });
                }
                // These segments start with their length. One may hold a whole thumbnail.
                [Self::MARKER, 0xc4 | 0xcc | 0xdb..=0xfe, high, low, ..] => {
                    rest[2..].get(u16::from_be_bytes([high, low]).into()..)?
                }
                _ => rest.get(1..)?,
            };
        }
    }

    fn is_lossless(&self) -> bool {
        matches!(self.process, 3 | 7 | 11 | 15)
    }

    fn is_hierarchical(&self) -> bool {
        matches!(self.process, 5..=7 | 13..=15)
    }

    fn is_arithmetic(&self) -> bool {
        self.process >= 9
    }

    fn check(&self) -> Result<()> {
        if self.is_hierarchical() {
            return Err(picture::unsupported(FORMAT, "it is hierarchical"));
        }
        let bits = self.bits;
        let is_valid = bits == 12 || self.is_lossless() && (2..=16).contains(&bits);
        if bits != 8 && is_valid {
            return Err(picture::unsupported(FORMAT, format!("it has {bits} bits")));
        }
        // An arithmetic code may leave out its last zeros, so only this marker shows a cut.
        let is_end = |pair: &[u8]| pair == Self::END_OF_IMAGE;
        if self.is_arithmetic() && !self.rest.windows(2).any(is_end) {
            return Err(damaged("it has no end"));
        }
        Ok(())
    }
}

fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}

fn refused_by(error: DecodeErrors) -> Error {
    let refusal = match &error {
        DecodeErrors::Unsupported(scheme) => picture::unsupported(FORMAT, format!("{scheme:?}")),
        _ => damaged(error.to_string().trim()),
    };
    refusal.with_source(error)
}
