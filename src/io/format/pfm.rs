//! Portable float maps: a text header, then rows from the bottom up.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;

use super::Options;
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};

/// The tag, width, height and scale, up to the last character of the scale.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^P([fF])\s+(\d{1,10})\s+(\d{1,10})\s+([-+.\deE]{1,40})")
        .expect("the pattern is valid")
});

pub(super) fn read(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let damaged = || Error::corrupt("the file does not start with a PFM header");
    let (header, [tag, width, height, scale]) =
        HEADER.captures(&bytes).ok_or_else(damaged)?.extract();
    let number = |text: &[u8]| {
        String::from_utf8_lossy(text)
            .parse::<f64>()
            .map_err(|_| damaged())
    };
    let (width, height, scale) = (
        number(width)? as usize,
        number(height)? as usize,
        number(scale)?,
    );
    let channels = if tag == b"F" { 3 } else { 1 };

    // The line may end in spaces or CRLF, but floats may also start with such bytes: only their count tells.
    let shape = vec![height, width, channels];
    let declared = options.limits.array_size(&shape, 4)?;
    let start = bytes.len().saturating_sub(declared).max(header.len() + 1);
    let line_end = bytes.get(header.len()..start).unwrap_or_default();
    if scale == 0.0
        || !matches!(
            line_end.strip_prefix(b" ").unwrap_or(line_end),
            b"\n" | b"\r\n"
        )
    {
        return Err(Error::corrupt(format!(
            "the PFM header is damaged, or is not followed by the {declared} bytes that it declares"
        )));
    }
    let stored = super::payload(Dtype::F32, shape, bytes.slice(start..), options.limits)?;
    // The scale's sign gives the byte order. Its size is left alone, as by the datasets' own readers.
    let stored = if scale > 0.0 {
        stored.byte_swapped()?
    } else {
        stored
    };
    let row = width * channels;
    stored
        .strided(
            height.saturating_sub(1) * row,
            &[(height, -(row as isize)), (row, 1)],
        )?
        .reshape([height, width, channels])
}
