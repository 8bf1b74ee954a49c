//! Portable float maps: a text header, then rows from the bottom up.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;

use super::interface::{FileView, required_methods};
use super::writing::cannot_hold;
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::limits::Limits;

/// How much of a file a probe looks at. A header takes about 20 bytes.
const PROBED_BYTES: usize = 128;

/// How the header may end. None starts with another, so floats that look like blank space are
/// never taken for a part of it.
const LINE_ENDS: [&[u8]; 4] = [b"\n", b"\r\n", b" \n", b" \r\n"];

/// The tag, width, height and scale, up to the last character of the scale.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^P([fF])\s+(\d{1,10})\s+(\d{1,10})\s+([-+.\deE]{1,40})")
        .expect("the pattern is valid")
});

/// How a file stores its elements.
struct PfmLayout {
    header: Header,
    big_endian: bool,
    /// Where the elements are in the file.
    elements: Range<usize>,
}

pub(super) struct PfmFormat;

impl Format for PfmFormat {
    required_methods!(&["pfm"]);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let mut buffer = [0; PROBED_BYTES];
        let prefix = file.read_at(0, &mut buffer)?;
        let layout = layout(prefix, file.len as usize, options.limits).ok()?;
        Some(layout.header)
    }

    fn probes_in_parts(&self) -> bool {
        true
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let layout = layout(&bytes, bytes.len(), options.limits)?;
        check_not_shifted(&bytes, &layout.elements)?;
        let mut array = layout.header.into_array(bytes.slice(layout.elements))?;
        if layout.big_endian {
            array = array.byte_swapped()?;
        }
        upside_down(&array)
    }
}

/// Reads the header of a file that starts with `prefix`, and checks it against the file's length.
fn layout(prefix: &[u8], file_len: usize, limits: &Limits) -> Result<PfmLayout> {
    let captures = HEADER.captures(prefix).ok_or_else(no_header)?;
    let (text, [tag, width, height, scale]) = captures.extract();
    let channels = if tag == b"F" { 3 } else { 1 };
    let shape = vec![number(height)? as usize, number(width)? as usize, channels];
    let scale = number(scale)?;
    let header = Header {
        dtype: Dtype::F32,
        shape,
    };

    let declared = header.byte_len(limits)?;
    let after_scale = &prefix[text.len()..];
    let line_end = LINE_ENDS.iter().find(|end| after_scale.starts_with(end));
    let line_end = line_end.ok_or_else(no_header)?;
    let start = text.len() + line_end.len();
    if scale == 0.0 || file_len - start < declared {
        return Err(Error::corrupt(format!(
            "the PFM header is damaged, or is not followed by the {declared} bytes that it declares"
        )));
    }
    // The scale's sign gives the byte order. Its size is ignored, as by the datasets' own readers.
    Ok(PfmLayout {
        header,
        big_endian: scale > 0.0,
        elements: start..start + declared,
    })
}

/// Bytes after the floats are ignored. But a file is also too long if bytes were put before or
/// among its floats, and then every value would be read wrong.
fn check_not_shifted(bytes: &[u8], elements: &Range<usize>) -> Result<()> {
    let extra = &bytes[elements.end..];
    if extra.is_empty() {
        return Ok(());
    }
    let (header, body) = bytes.split_at(elements.start);
    if is_blank(&body[..extra.len()]) && !is_blank(extra) {
        let cause = "the PFM seems to have blank space between its header and its floats";
        return Err(Error::corrupt(cause).with_help("end the header with a single line break"));
    }
    let line_feeds = body.iter().filter(|&&byte| byte == b'\n').count();
    let crlfs = body.windows(2).filter(|pair| pair == b"\r\n").count();
    let has_crlf_among_floats = bytes[elements.clone()].contains(&b'\n') && crlfs == line_feeds;
    if header.ends_with(b"\r\n") && has_crlf_among_floats {
        let cause = "the PFM was written or copied as text, which put bytes among its floats";
        return Err(Error::corrupt(cause).with_help("write or copy it again in binary mode"));
    }
    if !is_blank(extra) && extra.len().is_multiple_of(elements.len()) {
        let cause = "the PFM has more channels or pictures than its header declares";
        return Err(Error::corrupt(cause).with_help("start it with PF if it has three channels"));
    }
    Ok(())
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.trim_ascii().is_empty()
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

/// The contents of a little-endian file. Two channels get a third that is zero, as flow has.
pub(crate) fn write(image: &Array) -> Result<Vec<u8>> {
    let (height, width, channels) = match *image.shape() {
        [height, width] => (height, width, 1),
        [height, width, channels @ 1..=3] => (height, width, channels),
        _ => return Err(cannot_hold("PFM", "one to three channels", image)),
    };
    let tag = if channels == 1 { "Pf" } else { "PF" };
    let mut bytes = format!("{tag}\n{width} {height}\n-1.0\n").into_bytes();
    for pixel in upside_down(image)?.to_vec::<f32>()?.chunks_exact(channels) {
        bytes.extend_from_slice(bytemuck::cast_slice(pixel));
        if channels == 2 {
            bytes.extend(0f32.to_le_bytes());
        }
    }
    Ok(bytes)
}
