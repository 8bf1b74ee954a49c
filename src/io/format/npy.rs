//! NumPy's `.npy`, versions 1 to 3.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};
use regex::bytes::Regex;

use super::interface::{FileView, required_methods};
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;

/// How much of a file a probe looks at. NumPy's headers take 128 bytes, or a little more for
/// arrays of very many axes.
pub(super) const PROBED_BYTES: usize = 512;

const MAGIC: &[u8] = b"\x93NUMPY";
const REMEMBERED_HEADERS: usize = 16;
const SAVE_NUMBERS: &str = "save a plain array of booleans, integers, or floats of up to 64 bits";

/// The header of a plain array. npyz parses any Python literal, and nested ones make it
/// arbitrarily slow.
static PLAIN_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"['"][a-z_]+['"]"#;
    let dtype = r#"['"][<>|=][a-zA-Z]\w{0,8}(\[\w+\])?['"]"#;
    let shape = r"\((\s*\d{1,20}\s*,?){0,32}\s*\)";
    let entry = format!(r"{key}\s*:\s*({dtype}|True|False|{shape})");
    Regex::new(&format!(r"(?-u)^\{{(\s*{entry}\s*,?){{3}}\s*\}}\s*$"))
        .expect("the pattern is valid")
});

/// Python 2 writes `L` after a long integer, and `u` before a Unicode string.
static PYTHON_2_MARK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)(\d)L|\bu(')").expect("the pattern is valid"));

/// How a file stores its elements.
#[derive(Clone)]
struct NpyLayout {
    /// The axes are in the order that they are stored in, which Fortran order reverses.
    header: Header,
    fortran: bool,
    big_endian: bool,
    /// Where the elements start in the file.
    start: usize,
}

struct RememberedHeader {
    raw: Vec<u8>,
    layout: NpyLayout,
}

thread_local! {
    /// A task's files mostly have one header, and parsing it takes as long as reading 300 kB.
    static REMEMBERED: RefCell<VecDeque<RememberedHeader>> =
        const { RefCell::new(VecDeque::new()) };
}

pub(super) struct NpyFormat;

impl Format for NpyFormat {
    required_methods!(&["npy"]);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let mut buffer = [0; PROBED_BYTES];
        probe_prefix(file.read_at(0, &mut buffer)?, file.len, options)
    }

    fn probes_in_parts(&self) -> bool {
        true
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let layout = layout(&bytes, bytes.len() as u64, options.limits)?;
        let len = layout.header.byte_len(options.limits)?;
        let elements = bytes.slice(layout.start..layout.start + len);
        let mut array = layout.header.into_array(elements)?;
        if layout.big_endian {
            array = array.byte_swapped()?;
        }
        if layout.fortran {
            array = array.with_reversed_axes()?;
        }
        Ok(array)
    }
}

/// The header and where the elements start, unless they need to be put in another order.
pub(super) fn find_plain_elements(
    contents: &FileView<'_>,
    options: &DecodeOptions<'_>,
) -> Option<(Header, u64)> {
    let mut buffer = [0; PROBED_BYTES];
    let prefix = contents.read_at(0, &mut buffer)?;
    plain_elements_after(prefix, contents.len, options.limits)
}

/// The same for a file of `file_len` bytes that starts with `prefix`.
pub(super) fn plain_elements_after(
    prefix: &[u8],
    file_len: u64,
    limits: &Limits,
) -> Option<(Header, u64)> {
    let layout = layout(prefix, file_len, limits).ok()?;
    if layout.fortran || layout.big_endian {
        return None;
    }
    Some((layout.header, layout.start as u64))
}

/// Probes a file of `file_len` bytes that starts with `prefix`.
pub(super) fn probe_prefix(
    prefix: &[u8],
    file_len: u64,
    options: &DecodeOptions<'_>,
) -> Option<Header> {
    let layout = layout(prefix, file_len, options.limits).ok()?;
    let mut header = layout.header;
    if layout.fortran {
        header.shape.reverse();
    }
    Some(header)
}

/// Reads the header of a file that starts with `prefix`, and checks it against the file's length.
fn layout(prefix: &[u8], file_len: u64, limits: &Limits) -> Result<NpyLayout> {
    let text = header_text(prefix, limits)?;
    let raw = &prefix[..text.end];
    let layout = match recall(raw) {
        Some(layout) => layout,
        None => {
            // A space takes each mark's place, so the header keeps the length that it declares.
            let modern = PYTHON_2_MARK.replace_all(&raw[text.start..], b"$1 $2".as_slice());
            check_safe_to_parse(&modern, limits)?;
            let layout = parse(&[&raw[..text.start], &modern[..]].concat())?;
            remember(raw, layout.clone());
            layout
        }
    };
    // As in NumPy, whatever follows the elements is ignored.
    let declared = layout.header.byte_len(limits)? as u64;
    let found = file_len.saturating_sub(layout.start as u64);
    layout.header.check_len(found.min(declared), limits)?;
    Ok(layout)
}

fn recall(raw: &[u8]) -> Option<NpyLayout> {
    REMEMBERED.with_borrow(|headers| {
        let known = headers.iter().find(|known| known.raw == raw)?;
        Some(known.layout.clone())
    })
}

fn remember(raw: &[u8], layout: NpyLayout) {
    REMEMBERED.with_borrow_mut(|headers| {
        headers.truncate(REMEMBERED_HEADERS - 1);
        headers.push_front(RememberedHeader {
            raw: raw.to_vec(),
            layout,
        });
    });
}

/// Where the header's text is. npyz would allocate whatever length the file declares.
fn header_text(bytes: &[u8], limits: &Limits) -> Result<Range<usize>> {
    let Some(after_magic) = bytes.strip_prefix(MAGIC) else {
        return Err(Error::corrupt("this is not an npy file"));
    };
    // Two bytes give the version. The text's length takes two more in version 1, and else four.
    let (start, len) = match *after_magic {
        [1, _, a, b, ..] => (MAGIC.len() + 4, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (MAGIC.len() + 6, u32::from_le_bytes([a, b, c, d])),
        _ => {
            return Err(Error::corrupt(
                "the npy header is cut short or of an unknown version",
            ));
        }
    };
    let end = start + limits.header().admit(len.into(), "the npy header")?;
    if end > bytes.len() {
        return Err(Error::corrupt("the npy header is cut short"));
    }
    Ok(start..end)
}

/// Refuses what would make npyz slow, or overflow it: it multiplies the shape unchecked.
fn check_safe_to_parse(text: &[u8], limits: &Limits) -> Result<()> {
    if !PLAIN_HEADER.is_match(text) {
        if text.starts_with(b"{'descr': [") {
            return Err(unsupported("records, as it is a structured array"));
        }
        return Err(Error::corrupt("the npy header is damaged").with_help(SAVE_NUMBERS));
    }
    if text.ends_with(b"\r") {
        let cause = "the npy was written or copied as text, which put bytes among its numbers";
        return Err(Error::corrupt(cause).with_help("write or copy it again in binary mode"));
    }
    let mut product = 1u64;
    for digits in text.split(|byte| !byte.is_ascii_digit()) {
        if !digits.is_empty() {
            let number = String::from_utf8_lossy(digits).parse().unwrap_or(u64::MAX);
            product = product.saturating_mul(number.max(1));
        }
    }
    if product == u64::MAX {
        limits.array().admit(product, "the declared array")?;
    }
    Ok(())
}

fn parse(raw: &[u8]) -> Result<NpyLayout> {
    let parsed = NpyHeader::from_reader(raw)
        .map_err(|error| Error::corrupt(format!("bad npy header: {error}")).with_source(error))?;
    let code = match parsed.dtype() {
        DType::Plain(code) if !code.uses_pickled_array() => code,
        _ => return Err(unsupported("pickled objects, which are never loaded")),
    };
    // The code's first character is its byte order.
    let Some(dtype) = Dtype::from_numpy_code(&code.to_string()[1..]) else {
        return Err(unsupported(&format!("dtype {code}")));
    };
    let sides = parsed.shape().iter();
    let mut shape: Vec<usize> = sides
        .map(|&side| side.try_into().unwrap_or(usize::MAX))
        .collect();
    let fortran = parsed.order() == Order::Fortran && shape.len() > 1;
    if fortran {
        shape.reverse();
    }
    Ok(NpyLayout {
        header: Header { dtype, shape },
        fortran,
        big_endian: code.endianness() == Endianness::Big,
        start: raw.len(),
    })
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the array holds {what}")).with_help(SAVE_NUMBERS)
}

pub(super) fn write(array: &Array) -> Result<Vec<u8>> {
    let Some(code) = array.dtype().numpy_code() else {
        return Err(Error::new(ErrorKind::Unsupported, "NumPy has no bfloat16")
            .with_help("cast the array to float32 first"));
    };
    let byte_order = if array.dtype().size() == 1 { '|' } else { '<' };
    let code = format!("{byte_order}{code}")
        .parse()
        .map_err(Error::config_from)?;
    let shape: Vec<u64> = array.shape().iter().map(|&side| side as u64).collect();
    let mut bytes = npyz::WriteOptions::new_header_only()
        .dtype(DType::Plain(code))
        .shape(&shape)
        .writer(Vec::new())
        .write_header_only()?;
    bytes.extend_from_slice(array.bytes());
    Ok(bytes)
}
