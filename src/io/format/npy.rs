//! NumPy's `.npy`, versions 1 to 3.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};
use regex::bytes::Regex;

use super::Options;
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};

/// The header of a plain array. npyz parses any Python literal, which nested input makes arbitrarily slow.
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    let entry = r#"['"][a-z_]+['"]\s*:\s*(['"][<>|=][a-zA-Z]\w{0,8}(\[\w+\])?['"]|True|False|\((\s*\d{1,20}\s*,?){0,32}\s*\))"#;
    Regex::new(&format!(r"(?-u)^\{{(\s*{entry}\s*,?){{3}}\s*\}}\s*$"))
        .expect("the pattern is valid")
});

/// What a header says.
#[derive(Clone)]
struct Header {
    dtype: Dtype,
    /// In the order that the axes are stored in.
    shape: Vec<usize>,
    fortran: bool,
    big_endian: bool,
}

const REMEMBERED_HEADERS: usize = 16;

thread_local! {
    /// A task's files mostly have one header, and parsing it takes as long as reading 300 kB.
    static PARSED: RefCell<VecDeque<(Vec<u8>, Header)>> = const { RefCell::new(VecDeque::new()) };
}

pub(super) fn read(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let text = header_text(&bytes, options)?;
    let raw = &bytes[..text.end];
    let header = PARSED.with_borrow_mut(|parsed| -> Result<Header> {
        if let Some((_, header)) = parsed.iter().find(|(known, _)| known == raw) {
            return Ok(header.clone());
        }
        vet(&raw[text.start..], options)?;
        parsed.truncate(REMEMBERED_HEADERS - 1);
        parsed.push_front((raw.to_vec(), parse(raw)?));
        Ok(parsed[0].1.clone())
    })?;
    let mut array = super::payload(
        header.dtype,
        header.shape,
        bytes.slice(text.end..),
        options.limits,
    )?;
    if header.big_endian {
        array = array.byte_swapped()?;
    }
    if header.fortran {
        array.transposed(&(0..array.shape().len()).rev().collect::<Vec<_>>())
    } else {
        Ok(array)
    }
}

fn parse(raw: &[u8]) -> Result<Header> {
    let header = NpyHeader::from_reader(raw)
        .map_err(|error| Error::corrupt(format!("bad npy header: {error}")))?;
    let unsupported = |what: &str| {
        Error::new(ErrorKind::Unsupported, format!("the array holds {what}"))
            .with_help(SAVE_NUMBERS)
    };
    let code = match header.dtype() {
        DType::Plain(code) if !code.uses_pickled_array() => code,
        _ => return Err(unsupported("pickled objects, which are never loaded")),
    };
    let dtype = Dtype::from_numpy_code(&code.to_string()[1..])
        .ok_or_else(|| unsupported(&format!("dtype {code}")))?;
    let mut shape: Vec<usize> = header
        .shape()
        .iter()
        .map(|&side| side.try_into().unwrap_or(usize::MAX))
        .collect();
    let fortran = header.order() == Order::Fortran && shape.len() > 1;
    if fortran {
        shape.reverse();
    }
    Ok(Header {
        dtype,
        shape,
        fortran,
        big_endian: code.endianness() == Endianness::Big,
    })
}

const SAVE_NUMBERS: &str = "save a plain array of booleans, integers, or floats of up to 64 bits";

/// Where the header's text is. npyz would allocate whatever length the file declares.
fn header_text(bytes: &[u8], options: &Options<'_>) -> Result<Range<usize>> {
    let (start, len) = match *bytes
        .strip_prefix(b"\x93NUMPY")
        .ok_or_else(|| Error::corrupt("this is not an npy file"))?
    {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d])),
        _ => {
            return Err(Error::corrupt(
                "the npy header is cut short or of an unknown version",
            ));
        }
    };
    let end = start
        + options
            .limits
            .header()
            .admit(len.into(), "the npy header")?;
    if end <= bytes.len() {
        Ok(start..end)
    } else {
        Err(Error::corrupt("the npy header is cut short"))
    }
}

/// Refuses what is not safe for npyz, which multiplies the shape unchecked.
fn vet(text: &[u8], options: &Options<'_>) -> Result<()> {
    if !PLAIN.is_match(text) {
        return Err(
            Error::corrupt("the npy header is damaged, or is that of a structured array")
                .with_help(SAVE_NUMBERS),
        );
    }
    let numbers = text
        .split(|byte| !byte.is_ascii_digit())
        .filter(|digits| !digits.is_empty());
    let value = |digits: &[u8]| {
        digits.iter().fold(0u64, |n, digit| {
            n.saturating_mul(10).saturating_add((digit - b'0').into())
        })
    };
    if numbers.fold(1u64, |product, digits| {
        product.saturating_mul(value(digits).max(1))
    }) == u64::MAX
    {
        options
            .limits
            .array()
            .admit(u64::MAX, "the declared array")?;
    }
    Ok(())
}

pub(super) fn write(array: &Array) -> Result<Vec<u8>> {
    let code = array
        .dtype()
        .numpy_code()
        .ok_or_else(|| Error::new(ErrorKind::Unsupported, "NumPy has no bfloat16"))?;
    let order = if array.dtype().size() == 1 { '|' } else { '<' };
    let dtype = DType::Plain(format!("{order}{code}").parse().map_err(Error::config)?);
    let shape: Vec<u64> = array.shape().iter().map(|&side| side as u64).collect();
    let mut bytes = npyz::WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&shape)
        .writer(Vec::new())
        .write_header_only()?;
    bytes.extend_from_slice(array.bytes());
    Ok(bytes)
}
