//! What picture formats share once they are decoded: what their pixels stand for, palettes, turning
//! a photo as its EXIF data says, and the words in which a picture is refused.

use std::fmt::Display;
use std::ops::Range;

use bytes::Bytes;

use super::{DecodeOptions, Header, Pixels};
use crate::array::{Area, Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::Scratch;

/// A picture as its decoder delivers it.
pub(super) struct Picture {
    pub dtype: Dtype,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub orientation: Orientation,
}

impl Picture {
    /// The orientation in a picture's EXIF data, unless `options` say to leave that alone.
    pub fn orientation(exif: Option<&[u8]>, options: &DecodeOptions<'_>) -> Orientation {
        Orientation::from_exif(exif.filter(|_| options.exif))
    }

    /// The header of the array that the decoder fills.
    pub fn decoded_header(&self) -> Header {
        Header {
            dtype: self.dtype,
            shape: vec![self.height, self.width, self.channels],
        }
    }

    /// The header of the array that [`finish`](Self::finish) gives.
    pub fn result_header(&self, pixels: Pixels) -> Header {
        let mut shape = vec![self.height, self.width];
        if self.orientation.swaps_axes {
            shape.reverse();
        }
        if self.keeps_channels(pixels) {
            shape.push(self.channels);
        }
        Header {
            dtype: self.dtype,
            shape,
        }
    }

    /// Turns the decoded array upright, and drops the channels that `pixels` has no use for.
    pub fn finish(&self, decoded: Array, pixels: Pixels) -> Result<Array> {
        let array = self.orientation.turn_upright(decoded)?;
        if self.keeps_channels(pixels) {
            return Ok(array);
        }
        let height = array.shape()[0];
        let width = array.shape()[1];
        if self.channels == 1 {
            return array.reshape([height, width]);
        }
        if self.has_colors() && !self.is_all_grey(&array) {
            return Err(self.not_grey(pixels));
        }
        let pixel_stride = self.channels as isize;
        let row_stride = width as isize * pixel_stride;
        array.strided(0, &[(height, row_stride), (width, pixel_stride)])
    }

    /// Whether [`finish`](Self::finish) gives the same for a rectangle alone as within the whole.
    /// Turning moves the rectangle, and colours count as grey only if they are grey everywhere.
    pub fn can_finish_a_part(&self, pixels: Pixels) -> bool {
        self.orientation == Orientation::UPRIGHT && !self.must_be_grey(pixels)
    }

    /// Whether it has colours that `pixels` accepts only if all of them are grey.
    pub fn must_be_grey(&self, pixels: Pixels) -> bool {
        self.has_colors() && !self.keeps_channels(pixels)
    }

    fn not_grey(&self, pixels: Pixels) -> Error {
        const USE_CHANNELS: &str = "keep one channel with \"select\", such as [0], or give a \
                                    weight for each with \"combine\"";
        if pixels == Pixels::Gray {
            let cause = "this is a colour image, but the task has one channel";
            return Error::shape(cause).with_help(USE_CHANNELS);
        }
        if self.dtype != Dtype::U8 {
            let dtype = self.dtype;
            let cause = format!(
                "this is a colour image of {dtype}, and only colours of 8 bits stand for classes"
            );
            return Error::new(ErrorKind::Label, cause).with_help(USE_CHANNELS);
        }
        let cause = "this is a colour image, not one of class indices";
        let help = "if its colours stand for classes, give the task \"colors\": one [r, g, b] \
                    per class; if one channel holds them, \"select\" it; if it is a mask of two \
                    classes, add \"threshold\"";
        Error::new(ErrorKind::Label, cause).with_help(help)
    }

    /// One or two channels are grey, or grey and alpha.
    fn has_colors(&self) -> bool {
        self.channels >= 3
    }

    /// Whether the result has an axis of channels. If not, it is the first channel alone.
    fn keeps_channels(&self, pixels: Pixels) -> bool {
        match pixels {
            Pixels::Stored | Pixels::Channels => self.channels > 1,
            Pixels::Colors | Pixels::Mask => self.has_colors(),
            Pixels::IndicesOrColors => self.has_colors() && self.dtype == Dtype::U8,
            Pixels::Indices | Pixels::Gray => false,
        }
    }

    fn is_all_grey(&self, array: &Array) -> bool {
        let size = self.dtype.size();
        array
            .bytes()
            .chunks_exact(self.channels * size)
            .all(|pixel| {
                let red_and_green = &pixel[..2 * size];
                let green_and_blue = &pixel[size..3 * size];
                red_and_green == green_and_blue
            })
    }
}

/// How a picture is stored, which its array no longer shows.
#[derive(Clone, Debug, PartialEq)]
pub struct PictureFacts {
    /// The format of its contents, whatever its extension: "PNG", "JPEG", "WebP" and so on.
    pub format: &'static str,
    /// Whether its compression changes values.
    pub is_lossy: bool,
    /// The bits of one channel, or of an index into the palette.
    pub bits: u8,
    pub palette: Option<Palette>,
    /// Whether `select` finds an alpha channel after the greys or colours.
    pub has_alpha: bool,
    /// What its EXIF data says, whether or not a task follows that.
    pub orientation: Orientation,
}

const OPAQUE: u8 = u8::MAX;

/// The colour of each index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Palette {
    pub colors: Vec<[u8; 3]>,
    /// The opacity of the first colours; the others are opaque. Empty for a picture without alpha.
    pub alphas: Vec<u8>,
}

#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
impl Palette {
    /// An opaque palette from the red, green and blue of each colour.
    pub fn from_rgb(bytes: &[u8]) -> Self {
        let (colors, _) = bytes.as_chunks::<3>();
        Self {
            colors: colors.to_vec(),
            alphas: Vec::new(),
        }
    }

    fn is_grey(&self) -> bool {
        let is_grey = |&[red, green, blue]: &[u8; 3]| red == green && green == blue;
        self.colors.iter().all(is_grey)
    }

    /// Whether it is opaque and each index is its own grey.
    fn is_identity(&self) -> bool {
        let is_own_grey = |(index, color): (usize, &[u8; 3])| color.map(usize::from) == [index; 3];
        self.alphas.is_empty() && self.colors.iter().enumerate().all(is_own_grey)
    }

    /// An index past the end is black, as in PNG.
    fn rgba(&self, index: u8) -> [u8; 4] {
        let index = usize::from(index);
        let [red, green, blue] = self.colors.get(index).copied().unwrap_or_default();
        let alpha = self.alphas.get(index).copied().unwrap_or(OPAQUE);
        [red, green, blue, alpha]
    }
}

/// What the numbers of an [`IndexedPicture`] look like.
#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
#[derive(Clone)]
pub(super) enum Shades {
    Palette(Palette),
    /// Greys of 1 to 8 bits, from black at 0.
    Greys {
        bits: u8,
    },
}

#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
impl Shades {
    /// For formats that can store plain greys only through a palette.
    pub fn of_palette(palette: Palette) -> Self {
        if palette.is_identity() {
            Self::Greys { bits: 8 }
        } else {
            Self::Palette(palette)
        }
    }

    pub fn into_palette(self) -> Option<Palette> {
        match self {
            Self::Palette(palette) => Some(palette),
            Self::Greys { .. } => None,
        }
    }

    fn rgba(&self, number: u8) -> [u8; 4] {
        match self {
            Self::Palette(palette) => palette.rgba(number),
            Self::Greys { bits } => {
                let white = 2u32.pow(u32::from(*bits)) - 1;
                let grey = (u32::from(number).min(white) * 255 + white / 2) / white;
                [grey as u8, grey as u8, grey as u8, OPAQUE]
            }
        }
    }
}

/// A picture that its decoder delivers as one byte for each pixel, which [`Shades`] explain.
#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
pub(super) struct IndexedPicture {
    pub height: usize,
    pub width: usize,
    pub orientation: Orientation,
    pub shades: Shades,
}

#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
impl IndexedPicture {
    /// The header of the array that [`finish`](Self::finish) gives, if the limits allow that array.
    /// Call it before allocating the numbers.
    pub fn result_header(&self, options: &DecodeOptions<'_>) -> Result<Header> {
        let picture = self.picture(options.pixels);
        picture.decoded_header().byte_len(options.limits)?;
        Ok(picture.result_header(options.pixels))
    }

    /// What `options` ask for, from one byte for each pixel in rows from the top.
    pub fn finish(&self, numbers: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let picture = self.picture(options.pixels);
        picture.decoded_header().byte_len(options.limits)?;
        let bytes = match self.channels_to_look_up(options.pixels) {
            None => numbers,
            Some(1) => self.look_up::<1>(&numbers)?,
            Some(3) => self.look_up::<3>(&numbers)?,
            Some(_) => self.look_up::<4>(&numbers)?,
        };
        picture.finish(picture.decoded_header().into_array(bytes)?, options.pixels)
    }

    fn picture(&self, pixels: Pixels) -> Picture {
        Picture {
            dtype: Dtype::U8,
            height: self.height,
            width: self.width,
            channels: self.channels_to_look_up(pixels).unwrap_or(1),
            orientation: self.orientation,
        }
    }

    /// How many of red, green, blue and alpha are wanted. `None` if the numbers themselves are.
    fn channels_to_look_up(&self, pixels: Pixels) -> Option<usize> {
        let wants_colors = pixels.are_shades();
        match &self.shades {
            Shades::Greys { bits } => (wants_colors && *bits < 8).then_some(1),
            Shades::Palette(palette) if wants_colors => {
                Some(if palette.alphas.is_empty() { 3 } else { 4 })
            }
            // Writers drop the greys that a picture does not use, which renumbers the others.
            Shades::Palette(palette) => (pixels == Pixels::Gray && palette.is_grey()).then_some(1),
        }
    }

    fn look_up<const CHANNELS: usize>(&self, numbers: &[u8]) -> Result<Bytes> {
        let table: [[u8; 4]; 256] = std::array::from_fn(|number| self.shades.rgba(number as u8));
        let mut bytes = Scratch::new(numbers.len() * CHANNELS)?;
        let (pixels, _) = bytes.as_chunks_mut::<CHANNELS>();
        for (pixel, &number) in pixels.iter_mut().zip(numbers) {
            pixel.copy_from_slice(&table[usize::from(number)][..CHANNELS]);
        }
        Ok(bytes.freeze())
    }
}

/// One byte per pixel from rows that pack 1, 2 or 4 `bits` for each, the first in the highest bits.
/// Neither `row_bytes` nor `width` may be 0.
pub(super) fn unpack(
    packed: &[u8],
    row_bytes: usize,
    width: usize,
    bits: usize,
) -> Result<Scratch> {
    let height = packed.len() / row_bytes;
    let mut pixels = Scratch::new(height * width)?;
    for (row, packed_row) in pixels
        .chunks_exact_mut(width)
        .zip(packed.chunks_exact(row_bytes))
    {
        unpack_row(packed_row, bits, row);
    }
    Ok(pixels)
}

/// Fills `out` with one byte for each number of `bits` in a row, the first in the highest bits.
#[inline]
pub(super) fn unpack_row(packed: &[u8], bits: usize, out: &mut [u8]) {
    for (index, number) in out.iter_mut().enumerate() {
        let first_bit = index * bits;
        let in_highest_bits = packed[first_bit / 8] << (first_bit % 8);
        *number = in_highest_bits >> (8 - bits);
    }
}

const ORIENTATION_TAG: u32 = 274;

/// An entry of EXIF data has a tag, a type, a count, and four bytes for its value.
const ENTRY_BYTES: usize = 12;

/// How to turn a stored picture upright: first reverse its axes, then swap them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Orientation {
    pub(super) reverses_rows: bool,
    pub(super) reverses_columns: bool,
    pub swaps_axes: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self::from_code(1);

    /// From the value of the orientation tag. Any but 2 to 8 counts as upright.
    pub(super) const fn from_code(code: u64) -> Self {
        Self {
            reverses_rows: matches!(code, 3 | 4 | 6 | 7),
            reverses_columns: matches!(code, 2 | 3 | 7 | 8),
            swaps_axes: matches!(code, 5..=8),
        }
    }

    pub(super) fn from_exif(exif: Option<&[u8]>) -> Self {
        let code = exif.and_then(orientation_code);
        code.map_or(Self::UPRIGHT, |code| Self::from_code(code.into()))
    }

    /// Where an area of the upright picture lies in the stored one, which has this size.
    pub(super) fn stored_area(self, upright: &Area, height: usize, width: usize) -> Area {
        let mirrored = |range: Range<usize>, len: usize| len - range.end..len - range.start;
        let mut area = upright.clone();
        if self.swaps_axes {
            std::mem::swap(&mut area.rows, &mut area.columns);
        }
        if self.reverses_rows {
            area.rows = mirrored(area.rows, height);
        }
        if self.reverses_columns {
            area.columns = mirrored(area.columns, width);
        }
        area
    }

    /// Turns a picture of shape `(H, W, channels)`.
    fn turn_upright(self, picture: Array) -> Result<Array> {
        if self == Self::UPRIGHT {
            return Ok(picture);
        }
        let height = picture.shape()[0];
        let width = picture.shape()[1];
        let channels = picture.shape()[2];

        let mut start = 0;
        let mut row_stride = (width * channels) as isize;
        let mut column_stride = channels as isize;
        if self.reverses_rows {
            start += height.saturating_sub(1) * width * channels;
            row_stride = -row_stride;
        }
        if self.reverses_columns {
            start += width.saturating_sub(1) * channels;
            column_stride = -column_stride;
        }
        let mut axes = [(height, row_stride), (width, column_stride), (channels, 1)];
        if self.swaps_axes {
            axes.swap(0, 1);
        }
        picture.strided(start, &axes)
    }
}

/// EXIF data is laid out like a TIFF, whose first directory has the tag.
fn orientation_code(exif: &[u8]) -> Option<u32> {
    // Some writers of PNG and WebP keep the prefix that the data has in a JPEG.
    let exif = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let is_big_endian = match exif.first_chunk()? {
        b"II*\0" => false,
        b"MM\0*" => true,
        _ => return None,
    };
    let number_at = |offset: usize, len: usize| {
        let bytes = exif.get(offset..)?.get(..len)?.iter();
        let append = |number: u32, &byte: &u8| (number << 8) | u32::from(byte);
        Some(if is_big_endian {
            bytes.fold(0, append)
        } else {
            bytes.rfold(0, append)
        })
    };
    let directory = number_at(4, 4)? as usize;
    let entry = (0..number_at(directory, 2)? as usize)
        .map(|index| directory + 2 + index * ENTRY_BYTES)
        .find(|&entry| number_at(entry, 2) == Some(ORIENTATION_TAG))?;
    // It should be one SHORT, but some writers make it a LONG, or signed.
    match (number_at(entry + 2, 2)?, number_at(entry + 4, 4)?) {
        (3 | 8, 1 | 2) => number_at(entry + 8, 2),
        (4 | 9, 1) => number_at(entry + 8, 4),
        _ => None,
    }
}

pub(super) fn damaged(format: &str, cause: impl Display) -> Error {
    Error::corrupt(format!("the {format} is cut short or damaged ({cause})"))
}

pub(super) fn unsupported(format: &str, cause: impl Display) -> Error {
    let cause = format!("this kind of {format} is not supported ({cause})");
    Error::new(ErrorKind::Unsupported, cause).with_help("convert it to PNG")
}

#[cfg(feature = "pictures")]
pub(super) fn animation(format: &str) -> Error {
    unsupported(format, "it is an animation").with_help("save each frame as a file of its own")
}

#[cfg(feature = "pictures")]
pub(super) fn refused_by(format: &str, error: image::ImageError) -> Error {
    let refusal = match &error {
        image::ImageError::Unsupported(cause) => unsupported(format, cause),
        _ => damaged(format, &error),
    };
    refusal.with_source(error)
}
