//! From a decompressed row to its samples: packed bits, byte order and predictors.

use super::compression::Compression;
use super::directory::{Directory, Tag};
use super::refusal::unsupported;
use super::samples::Samples;
use crate::error::Result;
use crate::io::format::picture::unpack_row;

/// What a writer did to each row to make it compress better.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predictor {
    None,
    /// Each sample is the difference from that of the pixel before it.
    Horizontal,
    /// The row holds the highest bytes of all its samples, then the next bytes, and so on. Each
    /// byte is the difference from that of the pixel before it.
    FloatingPoint,
}

impl Predictor {
    pub fn of(page: &Directory<'_>, samples: Samples, compression: Compression) -> Result<Self> {
        let code = page.number(Tag::PREDICTOR)?.unwrap_or(1);
        // The tag may outlive the compression when a file is saved again, and libtiff ignores it.
        if code == 1 || matches!(compression, Compression::None | Compression::Jpeg) {
            return Ok(Self::None);
        }
        // Here tifffile applies the predictor and libtiff does not, so the values are ambiguous.
        if compression == Compression::PackBits {
            return Err(unsupported("both PackBits and a predictor"));
        }
        match code {
            2 if !samples.are_packed() => Ok(Self::Horizontal),
            3 if samples.dtype.is_float() => Ok(Self::FloatingPoint),
            _ => Err(unsupported(format!(
                "predictor {code} for its {}-bit samples",
                samples.bits
            ))),
        }
    }
}

/// How the rows of a strip or tile are encoded.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct RowEncoding {
    pub samples: Samples,
    /// The samples that each pixel has in a row: all its bands, or one in a planar file.
    pub bands: usize,
    pub big_endian: bool,
    pub predictor: Predictor,
}

impl RowEncoding {
    /// The bytes of a stored row. Each row starts at a whole byte.
    pub fn stored_len(self, width: usize) -> usize {
        (width * self.bands * self.samples.bits).div_ceil(8)
    }

    /// Fills `out` with the first samples of a stored row, in little-endian order.
    pub fn decode(self, stored: &mut [u8], out: &mut [u8]) {
        match self.samples.bits {
            8 => self.decode_samples::<1>(stored, out),
            16 => self.decode_samples::<2>(stored, out),
            32 => self.decode_samples::<4>(stored, out),
            64 => self.decode_samples::<8>(stored, out),
            bits => unpack_row(stored, bits, out),
        }
    }

    fn decode_samples<const SIZE: usize>(self, stored: &mut [u8], out: &mut [u8]) {
        let (samples, _) = out.as_chunks_mut::<SIZE>();
        if self.predictor == Predictor::FloatingPoint {
            add_up::<1>(stored.as_chunks_mut().0, self.bands);
            join_bytes(stored, samples);
            return;
        }
        samples.copy_from_slice(&stored.as_chunks().0[..samples.len()]);
        if self.big_endian {
            for sample in samples.iter_mut() {
                sample.reverse();
            }
        }
        if self.predictor == Predictor::Horizontal {
            add_up(samples, self.bands);
        }
    }
}

/// Turns differences between neighbouring pixels into their values.
fn add_up<const SIZE: usize>(samples: &mut [[u8; SIZE]], bands: usize) {
    for index in bands..samples.len() {
        let sum = widened(samples[index]).wrapping_add(widened(samples[index - bands]));
        samples[index].copy_from_slice(&sum.to_le_bytes()[..SIZE]);
    }
}

fn widened<const SIZE: usize>(sample: [u8; SIZE]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..SIZE].copy_from_slice(&sample);
    u64::from_le_bytes(bytes)
}

/// Gathers each sample from a row that holds the highest bytes of all of them first.
fn join_bytes<const SIZE: usize>(stored: &[u8], samples: &mut [[u8; SIZE]]) {
    let lowest_first = stored.chunks_exact(stored.len() / SIZE).rev();
    for (position, bytes) in lowest_first.enumerate() {
        for (sample, &byte) in samples.iter_mut().zip(bytes) {
            sample[position] = byte;
        }
    }
}
