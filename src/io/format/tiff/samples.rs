//! What the numbers in a TIFF are: their type, how many a pixel has, and what they stand for.

use super::directory::{Directory, Tag};
use super::refusal::{damaged, unsupported};
use crate::array::Dtype;
use crate::error::Result;

/// The values of `SampleFormat`.
const UNSIGNED: u64 = 1;
const SIGNED: u64 = 2;
const FLOAT: u64 = 3;
const UNDEFINED: u64 = 4;

/// The values of `ExtraSamples` that mean alpha.
const PREMULTIPLIED_ALPHA: u64 = 1;
const STRAIGHT_ALPHA: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Photometric {
    WhiteIsZero,
    BlackIsZero,
    Rgb,
    /// Only with JPEG compression, whose decoder makes it RGB.
    YCbCr,
    Palette,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Samples {
    /// Samples of under 8 bits are unpacked into a byte each.
    pub dtype: Dtype,
    pub bits: usize,
    pub bands: usize,
    pub photometric: Photometric,
    pub has_alpha: bool,
}

impl Samples {
    pub fn of(page: &Directory<'_>) -> Result<Self> {
        let bands = page.number(Tag::SAMPLES_PER_PIXEL)?.unwrap_or(1);
        let bands = match u16::try_from(bands) {
            Ok(bands) if bands > 0 => usize::from(bands),
            _ => return Err(damaged(format!("it declares {bands} bands"))),
        };
        let photometric = photometric(page)?;
        if photometric == Photometric::Palette && bands > 1 {
            return Err(unsupported("a palette and further bands"));
        }
        let bits = same_for_all_bands(page, Tag::BITS_PER_SAMPLE, bands)?.unwrap_or(1);
        let format = same_for_all_bands(page, Tag::SAMPLE_FORMAT, bands)?.unwrap_or(UNSIGNED);
        let has_alpha = match page.number(Tag::EXTRA_SAMPLES)? {
            Some(extra) => matches!(extra, PREMULTIPLIED_ALPHA | STRAIGHT_ALPHA),
            // Some writers leave the tag out of RGBA.
            None => photometric == Photometric::Rgb && bands == 4,
        };
        Ok(Self {
            dtype: dtype(format, bits)?,
            bits: bits as usize,
            bands,
            photometric,
            has_alpha,
        })
    }

    pub fn are_unsigned(self) -> bool {
        matches!(self.dtype, Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64)
    }

    /// Whether several samples share a byte.
    pub fn are_packed(self) -> bool {
        self.bits < 8
    }

    /// Whether the bands are a grey or a colour, with or without alpha. Other bands are
    /// measurements, of which none may be dropped.
    pub fn are_a_picture(self) -> bool {
        let color_bands = match self.photometric {
            Photometric::Rgb | Photometric::YCbCr => 3,
            _ => 1,
        };
        self.bands == color_bands + usize::from(self.has_alpha)
    }
}

fn photometric(page: &Directory<'_>) -> Result<Photometric> {
    match page.number(Tag::PHOTOMETRIC)? {
        Some(0) => Ok(Photometric::WhiteIsZero),
        Some(1) | None => Ok(Photometric::BlackIsZero),
        Some(2) => Ok(Photometric::Rgb),
        Some(3) => Ok(Photometric::Palette),
        Some(5) => Err(unsupported("CMYK colours")),
        Some(6) => Ok(Photometric::YCbCr),
        Some(8..=10) => Err(unsupported("Lab colours")),
        Some(code) => Err(unsupported(format!("photometric interpretation {code}"))),
    }
}

fn same_for_all_bands(page: &Directory<'_>, tag: Tag, bands: usize) -> Result<Option<u64>> {
    let values = page.numbers(tag, bands)?;
    if values.iter().any(|&value| value != values[0]) {
        return Err(unsupported(format!("bands that differ in {}", tag.1)));
    }
    Ok(values.first().copied())
}

fn dtype(format: u64, bits: u64) -> Result<Dtype> {
    match (format, bits) {
        (UNSIGNED | UNDEFINED, 1 | 2 | 4 | 8) => Ok(Dtype::U8),
        (UNSIGNED | UNDEFINED, 16) => Ok(Dtype::U16),
        (UNSIGNED | UNDEFINED, 32) => Ok(Dtype::U32),
        (UNSIGNED | UNDEFINED, 64) => Ok(Dtype::U64),
        (SIGNED, 8) => Ok(Dtype::I8),
        (SIGNED, 16) => Ok(Dtype::I16),
        (SIGNED, 32) => Ok(Dtype::I32),
        (SIGNED, 64) => Ok(Dtype::I64),
        (FLOAT, 16) => Ok(Dtype::F16),
        (FLOAT, 32) => Ok(Dtype::F32),
        (FLOAT, 64) => Ok(Dtype::F64),
        (UNSIGNED | UNDEFINED | SIGNED, _) => Err(unsupported(format!("{bits}-bit integers"))),
        (FLOAT, _) => Err(unsupported(format!("{bits}-bit floats"))),
        _ => Err(unsupported("samples that are not real numbers")),
    }
}
