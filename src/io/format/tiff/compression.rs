//! Decompressing one strip or tile.

use libdeflater::{DecompressionError, Decompressor};
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};

use super::jpeg::JpegBlocks;
use super::refusal::{damaged, unsupported};
use crate::error::Result;
use crate::io::deflate;

/// An LZW code takes more than a byte, and stands for fewer bytes than this.
const BEST_LZW_RATIO: usize = 4096;

/// Two bytes of PackBits stand for up to 128.
const BEST_PACKBITS_RATIO: usize = 64;

/// A bit of JPEG stands for up to 64 samples, or for more where they are subsampled.
const BEST_JPEG_RATIO: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    Lzw,
    Deflate,
    PackBits,
    Jpeg,
}

impl Compression {
    pub fn from_code(code: u64) -> Result<Self> {
        let name = match code {
            1 => return Ok(Self::None),
            5 => return Ok(Self::Lzw),
            7 => return Ok(Self::Jpeg),
            8 | 32946 => return Ok(Self::Deflate),
            32773 => return Ok(Self::PackBits),
            2..=4 => "CCITT fax",
            6 => "the obsolete kind of JPEG",
            34712 => "JPEG 2000",
            34887 => "LERC",
            34925 => "LZMA",
            50000 => "Zstandard",
            50001 => "WebP",
            _ => return Err(unsupported(format!("compression {code}"))),
        };
        Err(unsupported(format!("{name} compression")))
    }

    /// The most bytes that one stored byte can stand for.
    pub fn best_ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::Lzw => BEST_LZW_RATIO,
            Self::Deflate => deflate::BEST_RATIO,
            Self::PackBits => BEST_PACKBITS_RATIO,
            Self::Jpeg => BEST_JPEG_RATIO,
        }
    }

    /// Fills `out` as far as `stored` goes, and returns the number of bytes written.
    pub fn decompress(self, stored: &[u8], jpeg: &JpegBlocks, out: &mut [u8]) -> Result<usize> {
        match self {
            Self::None => Ok(copy_what_fits(stored, out)),
            Self::Lzw => decode_lzw(stored, out),
            Self::Deflate => inflate(stored, out),
            Self::PackBits => Ok(decode_packbits(stored, out)),
            Self::Jpeg => jpeg.decompress(stored, out),
        }
    }
}

fn copy_what_fits(bytes: &[u8], out: &mut [u8]) -> usize {
    let len = bytes.len().min(out.len());
    out[..len].copy_from_slice(&bytes[..len]);
    len
}

fn inflate(stored: &[u8], out: &mut [u8]) -> Result<usize> {
    let result = Decompressor::new().zlib_decompress(stored, out);
    // Some writers pad a strip to more rows than the image has, and libtiff drops those.
    if result == Err(DecompressionError::InsufficientSpace) {
        let padded = [stored, &[0; deflate::READ_AHEAD]].concat();
        if let Some(start) = deflate::inflate_start_of_zlib(&padded, out.len())? {
            return Ok(copy_what_fits(&start, out));
        }
    }
    result.map_err(|error| damaged("its pixels do not inflate").with_source(error))
}

fn decode_lzw(mut stored: &[u8], out: &mut [u8]) -> Result<usize> {
    // Before TIFF 6, codes had their lowest bit first. The first code, 256, shows that.
    let codes = match stored {
        [0, second, ..] if second % 2 == 1 => Configuration::new(BitOrder::Lsb, 8),
        _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    // Some writers leave out the code that ends the data, so decoding stops once `out` is full.
    let mut decoder = codes.with_yield_on_full_buffer(true).build();
    let mut written = 0;
    while written < out.len() {
        let step = decoder.decode_bytes(stored, &mut out[written..]);
        stored = &stored[step.consumed_in..];
        written += step.consumed_out;
        let has_advanced = step.consumed_in > 0 || step.consumed_out > 0;
        match step.status {
            Ok(LzwStatus::Done) => break,
            Ok(_) if has_advanced => {}
            Ok(_) => break,
            Err(error) => return Err(damaged("its LZW codes are invalid").with_source(error)),
        }
    }
    Ok(written)
}

/// Each run starts with a signed count. From 0 up, one more than that many bytes follow as they
/// are. Below 0, the next byte is repeated.
fn decode_packbits(mut stored: &[u8], out: &mut [u8]) -> usize {
    const NO_OPERATION: i8 = -128;
    let mut written = 0;
    while written < out.len()
        && let Some((&count, rest)) = stored.split_first()
    {
        let count = count as i8;
        if count == NO_OPERATION {
            stored = rest;
            continue;
        }
        let run_len = usize::from(count.unsigned_abs()) + 1;
        let stored_len = if count < 0 { 1 } else { run_len };
        let Some((run, next_runs)) = rest.split_at_checked(stored_len) else {
            break;
        };
        let end = out.len().min(written + run_len);
        if count < 0 {
            out[written..end].fill(run[0]);
        } else {
            copy_what_fits(run, &mut out[written..end]);
        }
        written = end;
        stored = next_runs;
    }
    written
}
