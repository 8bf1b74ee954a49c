//! Refusing a few bytes that declare a huge array.
//!
//! Most formats need some bytes for every few thousand pixels. Others can leave pixels out, or
//! describe any number of equal ones at no cost, and filling those in would take many seconds.

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;

/// More than deflate or LZW reach, even with eight pixels in a byte.
const MOST_PIXELS_PER_BYTE: u64 = 1 << 15;

/// A blank picture of 8192×8192 is read, however small its file is.
const ALWAYS_READ: u64 = 1 << 26;

/// That number grows with the limit on an array, by one pixel for so many bytes.
const LIMIT_BYTES_PER_PIXEL: u64 = 16;

/// Checks that a file of `file_len` bytes may stand for this many pixels, or numbers.
pub(super) fn check_expansion(pixels: usize, file_len: u64, limits: &Limits) -> Result<()> {
    let most = ALWAYS_READ
        .max(limits.array().bytes / LIMIT_BYTES_PER_PIXEL)
        .max(file_len.saturating_mul(MOST_PIXELS_PER_BYTE));
    if pixels as u64 <= most {
        return Ok(());
    }
    let cause = format!("a file of only {file_len} bytes declares {pixels} pixels");
    let needed = (pixels as u64).saturating_mul(LIMIT_BYTES_PER_PIXEL);
    Err(Error::new(ErrorKind::Limit, cause).with_help(format!(
        "if that size is right, raise --max-array-bytes (in Rust, Limits::array_bytes) to {needed}"
    )))
}
