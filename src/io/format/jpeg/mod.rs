//! JPEG, decoded strictly: a lenient decoder fills what is cut off with grey and says nothing.
//!
//! Usual photos go to `baseline`, which can leave out what lies outside a crop. It decodes their
//! whole pictures too, so that the two agree whatever the version of `zune-jpeg`. That crate reads
//! all other files, and reports every error.
//!
//! A JPEG has no checksum, and bytes that were lost show only at the end of its codes. So a reader
//! goes through all codes of a file the first time, and skips some only while it has the same
//! contents. A crop is therefore refused whenever the whole picture is.
//! Changed or added bytes that are still valid codes cannot be found.

#[cfg(target_arch = "x86_64")]
mod baseline;

use std::sync::OnceLock;

use bytes::Bytes;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

#[cfg(target_arch = "x86_64")]
use self::baseline::decode as decode_area;
use super::interface::{FileView, check_expansion, required_methods};
use super::picture::{self, Orientation, Picture, PictureFacts};
use super::{DecodeOptions, Format, Header};
use crate::array::{Area, Array, Boxes, Dtype, ImagePart, PartPosition};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

const FORMAT: &str = "JPEG";

/// With Huffman codes, each block of 8×8 pixels takes at least one bit.
const MOST_PIXELS_PER_BYTE: usize = 8 * 8 * 8;

/// Where a row of MCUs starts among a file's codes, and what its first blocks are counted from.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct RowStart {
    bit: u32,
    dc: [i16; 3],
}

/// It is set once a file's codes have been verified. It may then be replaced by an empty one.
pub(crate) type RowStarts = OnceLock<Box<[RowStart]>>;

pub(super) struct JpegFormat;

impl Format for JpegFormat {
    required_methods!(&["jpg", "jpeg"], crops);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let picture = open(file.whole()?, options).ok()?;
        Some(picture.result_header(options.pixels))
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let picture = open(&bytes, options)?;
        let whole = Area::whole(picture.height, picture.width);
        let pixels = match decode_area(&bytes, &whole, Boxes::new(1), &RowStarts::new()) {
            Some(pixels) => pixels,
            None => decode_with_crate(&bytes, &picture)?,
        };
        picture.finish(picture.decoded_header().into_array(pixels)?, options.pixels)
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
        let picture = open(bytes, options)?;
        let upright = picture.result_header(options.pixels);
        let place = PartPosition {
            top: area.rows.start,
            left: area.columns.start,
            image_height: upright.shape[0],
            image_width: upright.shape[1],
        };
        let is_inside =
            area.rows.end <= place.image_height && area.columns.end <= place.image_width;
        if !is_inside || picture.must_be_grey(options.pixels) {
            return Ok(None);
        }
        let orientation = picture.orientation;
        let stored_area = orientation.stored_area(area, picture.height, picture.width);
        let boxes = Boxes {
            factor: options.draft,
            are_reversed: [orientation.reverses_rows, orientation.reverses_columns],
        };
        let unverified = RowStarts::new();
        let starts = options.row_starts.unwrap_or(&unverified);
        let (pixels, picture, place) = match decode_area(bytes, &stored_area, boxes, starts) {
            Some(pixels) => {
                let [height, width] = boxes.count(&stored_area);
                let part = Picture {
                    height,
                    width,
                    ..picture
                };
                (pixels, part, Some(place))
            }
            None => (decode_with_crate(bytes, &picture)?, picture, None),
        };
        let array = picture.finish(picture.decoded_header().into_array(pixels)?, options.pixels)?;
        Ok(Some(ImagePart { array, place }))
    }

    fn has_row_starts(&self) -> bool {
        true
    }

    fn picture_facts(&self, bytes: &[u8]) -> Option<PictureFacts> {
        let frame = FrameHeader::find(bytes)?;
        Some(PictureFacts {
            format: FORMAT,
            is_lossy: !frame.is_lossless(),
            bits: frame.bits,
            palette: None,
            has_alpha: false,
            orientation: Orientation::from_exif(find_exif(bytes)),
        })
    }
}

/// Reads up to the pixels, and checks that they are within the limits.
fn open(bytes: &[u8], options: &DecodeOptions<'_>) -> Result<Picture> {
    #[cfg(target_arch = "x86_64")]
    let usual = baseline::shape(bytes);
    #[cfg(not(target_arch = "x86_64"))]
    let usual = None;
    let ([height, width, channels], is_arithmetic) = match usual {
        Some(shape) => (shape, false),
        None => {
            let jpeg = Jpeg::open(bytes)?;
            let channels = match jpeg.colors {
                ColorSpace::Luma => 1,
                ColorSpace::MultiBand(_) => {
                    return Err(picture::unsupported(FORMAT, "it has 2 channels"));
                }
                _ => 3,
            };
            (
                [jpeg.height, jpeg.width, channels],
                jpeg.frame.is_arithmetic(),
            )
        }
    };
    let picture = Picture {
        dtype: Dtype::U8,
        height,
        width,
        channels,
        orientation: Picture::orientation(find_exif(bytes), options),
    };
    picture.decoded_header().byte_len(options.limits)?;
    if is_arithmetic {
        check_expansion(height * width, bytes.len() as u64, options.limits)?;
    } else if height * width / MOST_PIXELS_PER_BYTE > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    Ok(picture)
}

#[cfg(not(target_arch = "x86_64"))]
fn decode_area(_: &[u8], _: &Area, _: Boxes, _: &RowStarts) -> Option<Bytes> {
    None
}

fn decode_with_crate(bytes: &[u8], picture: &Picture) -> Result<Bytes> {
    let mut pixels = Scratch::new(picture.height * picture.width * picture.channels)?;
    let colors = match picture.channels {
        1 => ColorSpace::Luma,
        _ => ColorSpace::RGB,
    };
    Jpeg::open(bytes)?.decode_into(colors, &mut pixels)?;
    Ok(pixels.freeze())
}

/// A file that has been read up to its pixels.
pub(super) struct Jpeg<'a> {
    decoder: JpegDecoder<ZCursor<&'a [u8]>>,
    frame: FrameHeader<'a>,
    pub height: usize,
    pub width: usize,
    /// What its stored channels are.
    pub colors: ColorSpace,
}

impl<'a> Jpeg<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let frame = FrameHeader::find(bytes);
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
            decoder,
            frame,
            height,
            width,
            colors,
        })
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

const FIRST_PROCESS: u8 = 0xc0;
const NUMBER_OF_LINES: u8 = 0xdc;

/// Each scan is a pass over all pixels. Usual files have about ten.
const MOST_SCANS: usize = 100;

/// The segment that says how the pixels are coded.
struct FrameHeader<'a> {
    /// The number n of its marker, which the standard calls SOFn.
    process: u8,
    bits: u8,
    has_height: bool,
    /// The id, the sampling factors and the quantization table of each.
    components: &'a [[u8; 3]],
    later_segments: Segments<'a>,
}

impl<'a> FrameHeader<'a> {
    fn find(file: &'a [u8]) -> Option<Self> {
        // The gaps in these ranges are the markers of tables.
        let is_frame = |code| matches!(code, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf);
        let mut segments = Segments::of(file);
        let segment = segments.find(|segment| is_frame(segment.code))?;
        let (&[bits, height_high, height_low, ..], components) =
            segment.body.split_first_chunk::<6>()?;
        Some(Self {
            process: segment.code - FIRST_PROCESS,
            bits,
            has_height: [height_high, height_low] != [0, 0],
            components: components.as_chunks().0,
            later_segments: segments,
        })
    }

    fn is_lossless(&self) -> bool {
        matches!(self.process, 3 | 7 | 11 | 15)
    }

    fn is_progressive(&self) -> bool {
        matches!(self.process, 2 | 6 | 10 | 14)
    }

    fn is_hierarchical(&self) -> bool {
        matches!(self.process, 5..=7 | 13..=15)
    }

    fn is_arithmetic(&self) -> bool {
        self.process >= 9
    }

    fn is_followed_by(&self, code: u8) -> bool {
        let mut segments = self.later_segments.clone();
        segments.any(|segment| segment.code == code)
    }

    /// The header of each scan.
    fn scans(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let segments = self.later_segments.clone();
        segments.filter_map(|segment| (segment.code == START_OF_SCAN).then_some(segment.body))
    }

    /// Refuses the valid files that the decoder would misread, or take for damaged.
    fn check_is_supported(&self) -> Result<()> {
        let bits = self.bits;
        let count = self.components.len();
        let are_valid_bits = bits == 12 || self.is_lossless() && (2..=16).contains(&bits);
        // The decoder takes only powers of two.
        let has_thirds = |&[_, factors, _]: &[u8; 3]| factors / 16 == 3;
        let cause = if self.is_hierarchical() {
            "it is hierarchical".to_owned()
        } else if bits != 8 && are_valid_bits {
            format!("it has {bits} bits")
        } else if count > 4 {
            format!("it has {count} channels")
        } else if self.components.iter().any(has_thirds) {
            "it has a sampling factor of 3".to_owned()
        } else if !self.has_height && self.is_followed_by(NUMBER_OF_LINES) {
            "its height comes after its pixels".to_owned()
        } else {
            return Ok(());
        };
        Err(picture::unsupported(FORMAT, cause))
    }

    /// Refuses a file that ends between two scans. It would decode to a blurred or grey picture.
    fn check_is_complete(&self) -> Result<()> {
        // An arithmetic code may leave out its last zeros, so only this marker shows a cut.
        if self.is_arithmetic() && !self.is_followed_by(END_OF_IMAGE) {
            return Err(damaged("it has no end"));
        }
        let is_complete = if self.is_progressive() {
            self.has_all_coefficients()?
        } else {
            self.has_all_components()
        };
        if !is_complete {
            return Err(damaged("it lacks its last scans"));
        }
        Ok(())
    }

    /// A scan's header starts with the number of its components.
    fn has_all_components(&self) -> bool {
        let mut count = 0;
        self.scans().any(|scan| {
            count += scan.first().map_or(0, |&count| usize::from(count));
            count >= self.components.len()
        })
    }

    /// Whether some scan holds the lowest bit of each coefficient of each component.
    fn has_all_coefficients(&self) -> Result<bool> {
        // By a component's id, a bit for each of its 64 coefficients.
        let mut finished = [0u64; 256];
        for (index, scan) in self.scans().enumerate() {
            if index == MOST_SCANS {
                let cause = format!("it has over {MOST_SCANS} scans");
                return Err(picture::unsupported(FORMAT, cause));
            }
            if let [_, components @ .., first @ 0..64, last @ 0..64, bits] = scan
                && bits.is_multiple_of(16)
            {
                let coefficients = (u64::MAX << first) & (u64::MAX >> (63 - last));
                for &[id, _tables] in components.as_chunks().0 {
                    finished[usize::from(id)] |= coefficients;
                }
            }
        }
        let is_finished = |&[id, ..]: &[u8; 3]| finished[usize::from(id)] == u64::MAX;
        Ok(self.components.iter().all(is_finished))
    }
}

fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}

const MARKER: u8 = 0xff;
const APPLICATION_1: u8 = 0xe1;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;

struct Segment<'a> {
    /// The second byte of its marker.
    code: u8,
    /// What follows its length.
    body: &'a [u8],
}

/// The segments up to the end of the image, or up to the first that is cut short. The codes of the
/// scans and any stray bytes are skipped.
#[derive(Clone)]
struct Segments<'a> {
    rest: &'a [u8],
}

impl<'a> Segments<'a> {
    fn of(file: &'a [u8]) -> Self {
        Self { rest: file }
    }

    fn before_pixels(self) -> impl Iterator<Item = Segment<'a>> {
        self.take_while(|segment| segment.code != START_OF_SCAN)
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
        loop {
            self.rest = &self.rest[memchr::memchr(MARKER, self.rest)? + 1..];
            let (&code, after) = self.rest.split_first()?;
            match code {
                END_OF_IMAGE => {
                    self.rest = &[];
                    return Some(Segment { code, body: &[] });
                }
                // These start with their length, which counts itself. One may hold a thumbnail.
                0xc0..=0xcf | 0xda..=0xfe => {
                    let len = u16::from_be_bytes(*after.first_chunk()?);
                    let (segment, rest) = after.split_at_checked(len.into())?;
                    self.rest = rest;
                    let body = segment.get(2..).unwrap_or_default();
                    return Some(Segment { code, body });
                }
                _ => {}
            }
        }
    }
}

/// As in Pillow and OpenCV, only the first EXIF segment counts, and only before the pixels.
fn find_exif(file: &[u8]) -> Option<&[u8]> {
    Segments::of(file)
        .before_pixels()
        .filter(|segment| segment.code == APPLICATION_1)
        .find_map(|segment| segment.body.strip_prefix(b"Exif\0\0"))
}

#[cfg(test)]
mod tests {
    use jpeg_encoder::{ColorType, Encoder};

    use super::*;
    use crate::limits::Limits;
    use crate::runtime::simd::on_every_level;

    /// The expected values are those that were encoded, so this holds whichever decoder runs.
    #[test]
    fn a_crop_is_near_the_encoded_pixels_on_every_instruction_set() {
        const SIDE: usize = 64;
        let color = |y: usize, x: usize| [4 * y, 4 * x, 250 - y - 2 * x].map(|value| value as u8);
        let pixels = (0..SIDE * SIDE).flat_map(|index| color(index / SIDE, index % SIDE));
        let pixels: Vec<u8> = pixels.collect();
        let mut file = Vec::new();
        let encoder = Encoder::new(&mut file, 100);
        let side = SIDE as u16;
        encoder.encode(&pixels, side, side, ColorType::Rgb).unwrap();
        let file = Bytes::from(file);
        let area = Area {
            rows: 19..45,
            columns: 7..38,
        };
        let limits = Limits::default();
        on_every_level(|| {
            let part = JpegFormat.read_part(&file, &area, &DecodeOptions::plain(&limits));
            let ImagePart { array, place } = part.unwrap().unwrap();
            let (top, left) = place.map_or((0, 0), |place| (place.top, place.left));
            let (found, _) = array.bytes().as_chunks::<3>();
            for y in area.rows.clone() {
                for x in area.columns.clone() {
                    let found = found[(y - top) * array.shape()[1] + x - left];
                    for (found, expected) in found.into_iter().zip(color(y, x)) {
                        assert!(found.abs_diff(expected) <= 3, "{found} at {y}, {x}");
                    }
                }
            }
        });
    }
}
