//! Pictures whose pixels are indices into a palette, or greys of under 8 bits.

use bytes::Bytes;

use super::Picture;
use super::palette::{OPAQUE, Palette};
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::io::format::orientation::Orientation;
use crate::io::format::{DecodeOptions, Header, Pixels};
use crate::runtime::memory::Scratch;

/// What the numbers of an [`IndexedPicture`] look like.
#[derive(Clone)]
pub(crate) enum Shades {
    Palette(Palette),
    /// Greys of 1 to 8 bits, from black at 0.
    Greys {
        bits: u8,
    },
}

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
pub(in crate::io::format) struct IndexedPicture {
    pub height: usize,
    pub width: usize,
    pub orientation: Orientation,
    pub shades: Shades,
}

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
pub(in crate::io::format) fn unpack(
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
pub(in crate::io::format) fn unpack_row(packed: &[u8], bits: usize, out: &mut [u8]) {
    for (index, number) in out.iter_mut().enumerate() {
        let first_bit = index * bits;
        let in_highest_bits = packed[first_bit / 8] << (first_bit % 8);
        *number = in_highest_bits >> (8 - bits);
    }
}
