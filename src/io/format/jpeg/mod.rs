//! JPEG, decoded strictly: a lenient decoder fills what is cut off with grey and says nothing.
//!
//! Usual photos go to `baseline`, which can leave out what lies outside a crop. It decodes their
//! whole pictures too, so that the two agree whatever the version of `zune-jpeg`. That crate reads
//! all headers and all other files, and reports every error.

#[cfg(target_arch = "x86_64")]
mod baseline;
mod frame;
mod segments;

use bytes::Bytes;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use self::frame::{FORMAT, Frame, MOST_SCANS, damaged};
use self::segments::find_exif;
use super::codec::{Codec, Probe};
use super::expansion::check_expansion;
use super::orientation::Orientation;
use super::picture::{self, Picture, PictureFacts};
use super::{DecodeOptions, Header};
use crate::array::{Area, Array, Dtype, Part, Place};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// With Huffman codes, each block of 8×8 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 8 * 8 * 8;

pub(super) const CODEC: Codec = Codec::new(read, Probe::Whole(probe))
    .with_unchecked_parts(read_part)
    .with_facts(facts);

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let (jpeg, picture) = open(&bytes, options)?;
    let pixels = match jpeg.decode_area(&Area::whole(picture.height, picture.width)) {
        Some(pixels) => pixels,
        None => jpeg.decode_with_crate(&picture)?,
    };
    picture.finish(picture.decoded_header().into_array(pixels)?, options.pixels)
}

fn read_part(bytes: &Bytes, area: &Area, options: &DecodeOptions<'_>) -> Result<Option<Part>> {
    if options.pixels.are_labels() {
        return Ok(None);
    }
    let (jpeg, picture) = open(bytes, options)?;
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
    let (pixels, picture, place) = match jpeg.decode_area(&stored_area) {
        Some(pixels) => {
            let part = Picture {
                height: stored_area.rows.len(),
                width: stored_area.columns.len(),
                ..picture
            };
            (pixels, part, Some(place))
        }
        None => (jpeg.decode_with_crate(&picture)?, picture, None),
    };
    let array = picture.finish(picture.decoded_header().into_array(pixels)?, options.pixels)?;
    Ok(Some(Part { array, place }))
}

fn probe(bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    let (_, picture) = open(bytes, options).ok()?;
    Some(picture.result_header(options.pixels))
}

fn facts(bytes: &[u8]) -> Option<PictureFacts> {
    let frame = Frame::find(bytes)?;
    Some(PictureFacts {
        format: FORMAT,
        is_lossy: !frame.is_lossless(),
        bits: frame.bits,
        palette: None,
        has_alpha: false,
        orientation: Orientation::from_exif(find_exif(bytes)),
    })
}

/// Reads up to the pixels, and checks that they are within the limits.
fn open<'a>(bytes: &'a [u8], options: &DecodeOptions<'_>) -> Result<(Jpeg<'a>, Picture)> {
    let jpeg = Jpeg::open(bytes)?;
    let channels = match jpeg.colors {
        ColorSpace::Luma => 1,
        ColorSpace::MultiBand(_) => return Err(picture::unsupported(FORMAT, "it has 2 channels")),
        _ => 3,
    };
    let picture = Picture {
        dtype: Dtype::U8,
        height: jpeg.height,
        width: jpeg.width,
        channels,
        orientation: Picture::orientation(find_exif(bytes), options),
    };
    picture.decoded_header().byte_len(options.limits)?;
    let pixels = jpeg.height * jpeg.width;
    if jpeg.frame.is_arithmetic() {
        check_expansion(pixels, bytes.len() as u64, options.limits)?;
    } else if pixels / MOST_PIXELS_PER_BYTE > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    Ok((jpeg, picture))
}

/// A file that has been read up to its pixels.
pub(super) struct Jpeg<'a> {
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    bytes: &'a [u8],
    decoder: JpegDecoder<ZCursor<&'a [u8]>>,
    frame: Frame<'a>,
    pub height: usize,
    pub width: usize,
    /// What its stored channels are.
    pub colors: ColorSpace,
}

impl<'a> Jpeg<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let frame = Frame::find(bytes);
        if let Some(frame) = &frame {
            frame.check_is_supported()?;
        }
        // Stray bytes between the headers are common and harmless. Only the pixels are read
        // strictly.
        let lenient = DecoderOptions::default()
            .set_strict_mode(false)
            .set_max_width(usize::MAX)
            .set_max_height(usize::MAX)
            .jpeg_set_max_scans(MOST_SCANS);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
        decoder.decode_headers().map_err(refused_by)?;
        let (Some(frame), Some((width, height @ 1..)), Some(colors)) =
            (frame, decoder.dimensions(), decoder.input_colorspace())
        else {
            return Err(damaged("it has no size"));
        };
        Ok(Self {
            bytes,
            decoder,
            frame,
            height,
            width,
            colors,
        })
    }

    /// The pixels in an area of the stored picture, unless the file is unusual or damaged.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn decode_area(&self, area: &Area) -> Option<Bytes> {
        match self.colors {
            #[cfg(target_arch = "x86_64")]
            ColorSpace::Luma | ColorSpace::YCbCr => baseline::decode(self.bytes, area),
            _ => None,
        }
    }

    fn decode_with_crate(self, picture: &Picture) -> Result<Bytes> {
        let mut pixels = Scratch::new(picture.height * picture.width * picture.channels)?;
        let colors = match picture.channels {
            1 => ColorSpace::Luma,
            _ => ColorSpace::RGB,
        };
        self.decode_into(colors, &mut pixels)?;
        Ok(pixels.freeze())
    }

    /// Fills `out` with the whole picture in these `colors`.
    pub fn decode_into(mut self, colors: ColorSpace, out: &mut [u8]) -> Result<()> {
        self.frame.check_is_complete()?;
        let strict = self.decoder.options().set_strict_mode(true);
        self.decoder
            .set_options(strict.jpeg_set_out_colorspace(colors));
        // The decoder may leave pixels of a damaged file unwritten, and they must not show an
        // earlier sample.
        out.fill(0);
        self.decoder.decode_into(out).map_err(refused_by)
    }
}

fn refused_by(error: DecodeErrors) -> Error {
    let refusal = match &error {
        DecodeErrors::Unsupported(scheme) => picture::unsupported(FORMAT, format!("{scheme:?}")),
        _ => damaged(error.to_string().trim()),
    };
    refusal.with_source(error)
}
