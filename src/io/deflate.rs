//! Inflating the entries of zip files, npz among them.

use bytes::Bytes;
use libdeflater::{DecompressionError, Decompressor};

use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// Deflate cannot compress better than this, so a file that declares more is damaged.
pub(crate) const BEST_RATIO: usize = 1032;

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
