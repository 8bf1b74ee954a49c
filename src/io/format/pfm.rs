//! Portable float maps: a text header, then rows from the bottom up.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;

use super::probe::Contents;
use super::{DecodeOptions, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::limits::Limits;

/// How much of a file a probe looks at. A header takes about 20 bytes.
const PROBED_BYTES: usize = 128;

/// The tag, width, height and scale, up to the last character of the scale.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^P([fF])\s+(\d{1,10})\s+(\d{1,10})\s+([-+.\deE]{1,40})")
        .expect("the pattern is valid")
});

/// How a file stores its elements.
struct Storage {
    header: Header,
    big_endian: bool,
    /// Where the elements start in the file.
    start: usize,
}

pub(super) fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let storage = storage(&bytes, bytes.len(), options.limits)?;
    let mut array = storage.header.into_array(bytes.slice(storage.start..))?;
    if storage.big_endian {
        array = array.byte_swapped()?;
    }
    upside_down(&array)
}

pub(super) fn probe(contents: &Contents<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
    let mut buffer = [0; PROBED_BYTES];
    let prefix = contents.read_at(0, &mut buffer)?;
    let storage = storage(prefix, contents.len as usize, options.limits).ok()?;
    Some(storage.header)
}

/// Reads the header of a file that starts with `prefix`, and checks it against the file's length.
fn storage(prefix: &[u8], file_len: usize, limits: &Limits) -> Result<Storage> {
    let captures = HEADER.captures(prefix).ok_or_else(no_header)?;
    let (text, [tag, width, height, scale]) = captures.extract();
    let channels = if tag == b"F" { 3 } else { 1 };
    let shape = vec![number(height)? as usize, number(width)? as usize, channels];
    let scale = number(scale)?;
    let header = Header {
        dtype: Dtype::F32,
        shape,
    };

    // The line may end in a space or CRLF, but floats may also start with such bytes. Only the
    // number of bytes that the floats need tells where they start.
    let declared = header.byte_len(limits)?;
    let start = file_len.saturating_sub(declared).max(text.len() + 1);
    let line_end = prefix.get(text.len()..start).unwrap_or_default();
    if scale == 0.0 || !matches!(line_end, b"\n" | b"\r\n" | b" \n" | b" \r\n") {
        return Err(Error::corrupt(format!(
            "the PFM header is damaged, or is not followed by the {declared} bytes that it declares"
        )));
    }
    header.check_len((file_len - start) as u64, limits)?;
    // The scale's sign gives the byte order. Its size is ignored, as by the datasets' own readers.
    Ok(Storage {
        header,
        big_endian: scale > 0.0,
        start,
    })
}

fn number(text: &[u8]) -> Result<f64> {
    String::from_utf8_lossy(text)
        .parse()
        .map_err(|_| no_header())
}

fn no_header() -> Error {
    Error::corrupt("the file does not start with a PFM header")
}

fn upside_down(array: &Array) -> Result<Array> {
    let height = array.shape()[0];
    let row_len: usize = array.shape()[1..].iter().product();
    let last_row = height.saturating_sub(1) * row_len;
    let flipped = array.strided(last_row, &[(height, -(row_len as isize)), (row_len, 1)])?;
    flipped.reshape(array.shape())
}
