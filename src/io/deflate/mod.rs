//! Inflating the entries of zip files, npz among them, and the pixels of PNGs.

mod prefix;

use bytes::Bytes;
use deflate64::InflaterManaged;
use libdeflater::{DecompressionError, Decompressor};

pub(crate) use self::prefix::READ_AHEAD;
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// Deflate cannot compress better than this, so a file that declares more is damaged.
pub(crate) const BEST_RATIO: usize = 1032;

/// In Deflate64, a match of 18 bits stands for up to 64 KiB.
pub(crate) const BEST_DEFLATE64_RATIO: usize = 1 << 15;

/// Up to `declared_len` bytes from a raw deflate stream. `damaged_by` words the error.
pub(crate) fn inflate(
    deflated: &[u8],
    declared_len: usize,
    damaged_by: fn(DecompressionError) -> Error,
) -> Result<Bytes> {
    let mut inflated = Scratch::new(declared_len)?;
    // libdeflate inflates arrays faster than ISA-L, zlib-rs, fdeflate and zune-inflate.
    let len = Decompressor::new()
        .deflate_decompress(deflated, &mut inflated)
        .map_err(damaged_by)?;
    Ok(inflated.freeze().slice(..len))
}

/// Up to `declared_len` bytes from a Deflate64 stream. There are fewer if it is damaged.
pub(crate) fn inflate64(deflated: &[u8], declared_len: usize) -> Result<Bytes> {
    let mut inflated = Scratch::new(declared_len)?;
    let result = InflaterManaged::new().inflate(deflated, &mut inflated);
    Ok(inflated.freeze().slice(..result.bytes_written))
}

/// The first `wanted_len` bytes of a zlib stream, unless it is damaged or ends before them.
/// `padded` is the stream and [`READ_AHEAD`] other bytes.
pub(crate) fn inflate_start_of_zlib(padded: &[u8], wanted_len: usize) -> Result<Option<Bytes>> {
    let mut inflated = Scratch::new(wanted_len + prefix::SPARE_BYTES)?;
    let is_filled = prefix::inflate(padded, &mut inflated).is_some();
    Ok(is_filled.then(|| inflated.freeze().slice(..wanted_len)))
}

/// All of a zlib stream, unless it is damaged or does not hold exactly `len` bytes.
pub(crate) fn inflate_zlib(stream: &[u8], len: usize) -> Result<Option<Bytes>> {
    let mut inflated = Scratch::new(len)?;
    let result = Decompressor::new().zlib_decompress(stream, &mut inflated);
    Ok((result == Ok(len)).then(|| inflated.freeze()))
}

#[cfg(test)]
mod tests;
