//! BMP with a palette, run lengths, or colours of 16, 24 or 32 bits.

use std::io::Cursor;

use bytes::Bytes;
use image::codecs::bmp::BmpDecoder;
use image::{ImageDecoder, ImageError};

use super::interface::{FileView, check_expansion, required_methods};
use super::picture::{self, IndexedPicture, Orientation, Palette, Picture, PictureFacts, Shades};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

const FORMAT: &str = "BMP";

// The offsets of the fields that the decoder does not tell.
const PIXELS_OFFSET_AT: usize = 10;
const INFO_AT: usize = 14;
const SIDES_AT: [usize; 2] = [18, 22];
const OLD_BITS_AT: usize = 24;
const BITS_AT: usize = 28;
const COMPRESSION_AT: usize = 30;
const COLOR_COUNT_AT: usize = 46;

/// The length of OS/2's header, which has no compression and no count of colours.
const OLD_INFO_BYTES: usize = 12;
const RUN_LENGTH_COMPRESSIONS: [usize; 2] = [1, 2];
const ALPHA_BIT_FIELDS: usize = 6;

/// The decoder takes no longer one.
const LONGEST_SIDE: u32 = u16::MAX as u32;

pub(super) struct BmpFormat;

impl Format for BmpFormat {
    required_methods!(extensions::BMP);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
        Bmp::open(bytes).ok()?.result_header(options).ok()
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let bmp = Bmp::open(&bytes)?;
        bmp.result_header(options)?;
        if let Some(indexed) = bmp.indexed() {
            return indexed.finish(bmp.decode_indices()?, options);
        }
        let picture = bmp.picture();
        let colors = picture
            .decoded_header()
            .into_array(decode(&bytes)?.freeze())?;
        picture.finish(colors, options.pixels)
    }

    fn picture_facts(&self, bytes: &[u8]) -> Option<PictureFacts> {
        let bmp = Bmp::open(bytes).ok()?;
        Some(PictureFacts {
            format: FORMAT,
            is_lossy: false,
            bits: bmp.layout.bits.min(8) as u8,
            palette: bmp.shades().and_then(Shades::into_palette),
            has_alpha: bmp.decoder.color_type().has_alpha(),
            orientation: Orientation::UPRIGHT,
        })
    }
}

/// A file that has been read up to its pixels.
struct Bmp<'a> {
    bytes: &'a [u8],
    decoder: BmpDecoder<Cursor<&'a [u8]>>,
    layout: BmpLayout,
}

impl<'a> Bmp<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let layout = BmpLayout::of(bytes);
        if let Some(cause) = layout.as_ref().and_then(|layout| layout.rarity) {
            return Err(picture::unsupported(FORMAT, cause));
        }
        let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(refused_by)?;
        let Some(layout) = layout else {
            return Err(damaged("its header does not lead to its pixels"));
        };
        Ok(Self {
            bytes,
            decoder,
            layout,
        })
    }

    /// The header of the result, if it is within the limits and the file can hold it.
    fn result_header(&self, options: &DecodeOptions<'_>) -> Result<Header> {
        let picture = self.picture();
        picture.decoded_header().byte_len(options.limits)?;
        let row_bytes = (picture.width * self.layout.bits).div_ceil(32) * 4;
        let stored_bytes = self.bytes.len() - self.layout.pixels_at;
        if !self.layout.has_runs && row_bytes * picture.height > stored_bytes {
            return Err(damaged("it declares more pixels than it can hold"));
        }
        let pixels = picture.height * picture.width;
        check_expansion(pixels, self.bytes.len() as u64, options.limits)?;
        match self.indexed() {
            Some(indexed) => indexed.result_header(options),
            None => Ok(picture.result_header(options.pixels)),
        }
    }

    /// The colours that the decoder delivers.
    fn picture(&self) -> Picture {
        let (width, height) = self.decoder.dimensions();
        Picture {
            dtype: Dtype::U8,
            height: height as usize,
            width: width as usize,
            channels: self.decoder.color_type().channel_count().into(),
            orientation: Orientation::UPRIGHT,
        }
    }

    fn indexed(&self) -> Option<IndexedPicture> {
        let picture = self.picture();
        Some(IndexedPicture {
            height: picture.height,
            width: picture.width,
            orientation: picture.orientation,
            shades: self.shades()?,
        })
    }

    fn shades(&self) -> Option<Shades> {
        let mut colors = self.decoder.get_palette()?.to_vec();
        if self.layout.color_count > 0 {
            colors.truncate(self.layout.color_count);
        }
        colors.truncate(self.layout.index_count());
        // This is how the format stores a picture in black and white.
        if self.layout.bits == 1 && colors == [[0; 3], [255; 3]] {
            return Some(Shades::Greys { bits: 1 });
        }
        let alphas = Vec::new();
        Some(Shades::of_palette(Palette { colors, alphas }))
    }

    /// The decoder's own way to indices panics for runs and for under 8 bits. So it gets a copy of
    /// the file in which the colour of each index is that index.
    fn decode_indices(&self) -> Result<Bytes> {
        let layout = &self.layout;
        let mut copy = self.bytes[..layout.palette_at].to_vec();
        for index in 0..layout.index_count() {
            copy.extend(std::iter::repeat_n(index as u8, layout.color_bytes()));
        }
        let pixels_at = copy.len() as u32;
        copy[PIXELS_OFFSET_AT..][..4].copy_from_slice(&pixels_at.to_le_bytes());
        if !layout.is_old {
            copy[COLOR_COUNT_AT..][..4].fill(0);
        }
        copy.extend_from_slice(&self.bytes[layout.pixels_at..]);

        let colors = decode(&copy)?;
        let (colors, _) = colors.as_chunks::<3>();
        let mut indices = Scratch::new(colors.len())?;
        for (index, color) in indices.iter_mut().zip(colors) {
            *index = color[0];
        }
        Ok(indices.freeze())
    }
}

/// Where a file's parts are, and how its pixels are stored.
struct BmpLayout {
    is_old: bool,
    palette_at: usize,
    pixels_at: usize,
    /// Of a whole pixel.
    bits: usize,
    /// The length of the palette, or 0 if it has a colour for every index.
    color_count: usize,
    has_runs: bool,
    /// What is valid about it, although the decoder would take it for damage.
    rarity: Option<&'static str>,
}

impl BmpLayout {
    fn of(bytes: &[u8]) -> Option<Self> {
        let short_at = |at: usize| Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let long_at = |at: usize| {
            let number = u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?);
            Some(number as usize)
        };
        let info_bytes = long_at(INFO_AT)?;
        let is_old = info_bytes == OLD_INFO_BYTES;
        let bits = short_at(if is_old { OLD_BITS_AT } else { BITS_AT })?.into();
        let compression = if is_old { 0 } else { long_at(COMPRESSION_AT)? };
        let is_long =
            |at| long_at(at).is_some_and(|side| (side as i32).unsigned_abs() > LONGEST_SIDE);
        let rarity = match (bits, compression) {
            (64, _) => Some("it has 64 bits for each pixel"),
            (_, ALPHA_BIT_FIELDS) => Some("it has the bit masks of Windows CE"),
            _ if !is_old && SIDES_AT.into_iter().any(is_long) => {
                Some("a side has over 65,535 pixels")
            }
            _ => None,
        };
        let layout = Self {
            is_old,
            palette_at: INFO_AT + info_bytes,
            pixels_at: long_at(PIXELS_OFFSET_AT)?,
            bits,
            color_count: if is_old { 0 } else { long_at(COLOR_COUNT_AT)? },
            has_runs: RUN_LENGTH_COMPRESSIONS.contains(&compression),
            rarity,
        };
        let is_in_order = (layout.palette_at..=bytes.len()).contains(&layout.pixels_at);
        is_in_order.then_some(layout)
    }

    /// How many indices a picture with a palette can use.
    fn index_count(&self) -> usize {
        2usize.pow(self.bits as u32)
    }

    fn color_bytes(&self) -> usize {
        if self.is_old { 3 } else { 4 }
    }
}

/// The colours of a file whose size has been checked.
fn decode(bytes: &[u8]) -> Result<Scratch> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(refused_by)?;
    let mut pixels = Scratch::new(decoder.total_bytes() as usize)?;
    decoder.read_image(&mut pixels).map_err(refused_by)?;
    Ok(pixels)
}

fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}

fn refused_by(error: ImageError) -> Error {
    picture::refused_by(FORMAT, error)
}
