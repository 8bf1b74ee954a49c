//! Netpbm's PBM, PGM and PPM, as bytes or as text.
//!
//! The `image` crate reads only the header, because it would rescale the numbers by their maximum.

use bytes::Bytes;
use image::codecs::pnm::{PnmDecoder, PnmHeader, PnmSubtype, SampleEncoding};

use super::interface::{FileView, required_methods};
use super::picture::{self, IndexedPicture, Orientation, Picture, PictureFacts, Shades};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

const FORMAT: &str = "PNM";

pub(super) struct PnmFormat;

impl Format for PnmFormat {
    required_methods!(extensions::PNM);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
        Pnm::open(bytes).ok()?.result_header(options).ok()
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let pnm = Pnm::open(&bytes)?;
        pnm.result_header(options)?;
        if pnm.is_bitmap() {
            return pnm.bitmap().finish(pnm.decode_bits()?, options);
        }
        let maximum = pnm.header.maximal_sample();
        if options.needs_full_range && ![255, 65535].contains(&maximum) {
            let cause = format!("its white is {maximum}, which its dtype does not tell");
            let help =
                format!("give the task \"white\": {maximum}, times its \"scale\" if it has one");
            return Err(Error::config(cause).with_help(help));
        }
        let picture = pnm.picture();
        let header = picture.decoded_header();
        let mut array = if pnm.is_text() {
            header.into_array(pnm.parse_numbers()?)?
        } else {
            header.into_array(bytes.slice_ref(&pnm.raster[..pnm.least_raster_bytes()]))?
        };
        if picture.dtype == Dtype::U16 {
            array = array.byte_swapped()?;
        }
        picture.finish(array, options.pixels)
    }

    fn picture_facts(&self, bytes: &[u8]) -> Option<PictureFacts> {
        let pnm = Pnm::open(bytes).ok()?;
        let stored_bits = 8 * pnm.picture().dtype.size() as u8;
        Some(PictureFacts {
            format: FORMAT,
            is_lossy: false,
            bits: if pnm.is_bitmap() { 1 } else { stored_bits },
            palette: None,
            has_alpha: false,
            orientation: Orientation::UPRIGHT,
        })
    }
}

struct Pnm<'a> {
    header: PnmHeader,
    /// All that follows the header.
    raster: &'a [u8],
    /// One byte ends a header, so the line feed of such a pair is taken for a pixel.
    ends_header_with_crlf: bool,
}

impl<'a> Pnm<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        if bytes.starts_with(b"P7") {
            return Err(picture::unsupported(FORMAT, "it is a PAM"));
        }
        let decoder = PnmDecoder::new(bytes).map_err(|error| picture::refused_by(FORMAT, error))?;
        let (raster, header) = decoder.into_inner();
        if header.height() == 0 || header.width() == 0 {
            return Err(damaged("it has no pixels"));
        }
        let end_of_header = &bytes[bytes.len() - raster.len() - 1..];
        Ok(Self {
            header,
            raster,
            ends_header_with_crlf: end_of_header.starts_with(b"\r\n"),
        })
    }

    fn is_bitmap(&self) -> bool {
        matches!(self.header.subtype(), PnmSubtype::Bitmap(_))
    }

    fn is_text(&self) -> bool {
        self.header.subtype().sample_encoding() == SampleEncoding::Ascii
    }

    fn picture(&self) -> Picture {
        let has_colors = matches!(self.header.subtype(), PnmSubtype::Pixmap(_));
        let fits_a_byte = self.header.maximal_sample() <= u8::MAX.into();
        Picture {
            dtype: if fits_a_byte { Dtype::U8 } else { Dtype::U16 },
            height: self.header.height() as usize,
            width: self.header.width() as usize,
            channels: if has_colors { 3 } else { 1 },
            orientation: Orientation::UPRIGHT,
        }
    }

    fn bitmap(&self) -> IndexedPicture {
        let picture = self.picture();
        IndexedPicture {
            height: picture.height,
            width: picture.width,
            orientation: picture.orientation,
            shades: Shades::Greys { bits: 1 },
        }
    }

    fn number_count(&self) -> usize {
        let picture = self.picture();
        let pixels = picture.height.saturating_mul(picture.width);
        pixels.saturating_mul(picture.channels)
    }

    /// The exact length of a raster of bytes, or the least that one of text can have.
    fn least_raster_bytes(&self) -> usize {
        let picture = self.picture();
        if self.is_text() {
            self.number_count()
        } else if self.is_bitmap() {
            picture.height.saturating_mul(picture.width.div_ceil(8))
        } else {
            self.number_count().saturating_mul(picture.dtype.size())
        }
    }

    /// The header of the result, if it is within the limits and the file can hold it.
    fn result_header(&self, options: &DecodeOptions<'_>) -> Result<Header> {
        let picture = self.picture();
        picture.decoded_header().byte_len(options.limits)?;
        let Some(rest) = self.raster.get(self.least_raster_bytes()..) else {
            return Err(too_few_pixels());
        };
        if matches!(rest.trim_ascii_start(), [b'P', b'1'..=b'7', ..]) {
            return Err(several_pictures());
        }
        let is_blank = rest.trim_ascii().is_empty() && !self.ends_header_with_crlf;
        if !self.is_text() && !rest.is_empty() && !is_blank {
            let help = "end the header with a single line feed, and write the file in binary mode";
            return Err(damaged("it is longer than its header says").with_help(help));
        }
        Ok(picture.result_header(options.pixels))
    }

    /// The file has 1 for black. The result has 1 for white, as in every other format.
    fn decode_bits(&self) -> Result<Bytes> {
        let mut bits = if self.is_text() {
            self.parse_bits()?
        } else {
            let width = self.picture().width;
            let packed = &self.raster[..self.least_raster_bytes()];
            picture::unpack(packed, width.div_ceil(8), width, 1)?
        };
        for bit in bits.iter_mut() {
            *bit = 1 - *bit;
        }
        Ok(bits.freeze())
    }

    /// The digits need no spaces between them.
    fn parse_bits(&self) -> Result<Scratch> {
        let mut bits = Scratch::new(self.number_count())?;
        let mut digits = self.words().flatten();
        for bit in bits.iter_mut() {
            *bit = match digits.next().ok_or_else(too_few_pixels)? {
                b'0' => 0,
                b'1' => 1,
                _ => return Err(damaged("a pixel is neither 0 nor 1")),
            };
        }
        refuse_more(digits.next())?;
        Ok(bits)
    }

    /// The numbers of a text, as a raster of bytes would hold them.
    fn parse_numbers(&self) -> Result<Bytes> {
        let size = self.picture().dtype.size();
        let mut numbers = Scratch::new(self.number_count() * size)?;
        let mut words = self.words();
        for element in numbers.chunks_exact_mut(size) {
            let number = self.parse_number(words.next().ok_or_else(too_few_pixels)?)?;
            element.copy_from_slice(&number.to_be_bytes()[size_of::<u16>() - size..]);
        }
        refuse_more(words.flatten().next())?;
        Ok(numbers.freeze())
    }

    fn parse_number(&self, word: &[u8]) -> Result<u16> {
        let maximum = self.header.maximal_sample();
        match String::from_utf8_lossy(word).parse::<u16>() {
            Ok(number) if u32::from(number) <= maximum => Ok(number),
            _ => Err(damaged(&format!(
                "a pixel is no number from 0 to {maximum}"
            ))),
        }
    }

    /// The words of a text, without its comments.
    fn words(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let lines = self.raster.split(|byte| matches!(byte, b'\n' | b'\r'));
        lines
            .filter_map(|line| line.split(|&byte| byte == b'#').next())
            .flat_map(|line| line.split(u8::is_ascii_whitespace))
            .filter(|word| !word.is_empty())
    }
}

/// Checks the first character after the pixels of a text.
fn refuse_more(next: Option<&u8>) -> Result<()> {
    match next {
        Some(b'P') => Err(several_pictures()),
        Some(b'0'..=b'9') => Err(damaged("it has more pixels than it declares")),
        _ => Ok(()),
    }
}

fn several_pictures() -> Error {
    picture::unsupported(FORMAT, "it holds several pictures")
        .with_help("save each picture as a file of its own")
}

fn too_few_pixels() -> Error {
    damaged("it has fewer pixels than it declares")
}

fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}
