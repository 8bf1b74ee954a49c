//! One cell of a table, the number in it, and many cells in few bytes.

use std::fmt;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::limits::Limits;

/// A message quotes no more than this of a text.
const QUOTED_CHARACTERS: usize = 60;

/// What spreadsheets, R and Python write for a number that is not known, in any letter case.
const UNKNOWN: [&str; 6] = ["#N/A", "N/A", "NA", "<NA>", "null", "None"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell {
    Null,
    /// Every cell of a CSV is this.
    Text(String),
    Integer(i64),
    Float(f64),
    /// The contents of a file.
    File(Bytes),
    List(Vec<Cell>),
}

impl Cell {
    /// Whether it is null, or text of no letters.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            _ => false,
        }
    }

    /// Its text, or its number written out.
    pub fn into_text(self) -> Result<String> {
        match self {
            Self::Null => Ok(String::new()),
            Self::Text(text) => Ok(text),
            Self::Integer(_) | Self::Float(_) => Ok(self.to_string()),
            Self::File(bytes) => Ok(crate::io::text::decode(&bytes)?.into_owned()),
            Self::List(_) => Err(Error::shape(format!("{self} is no single text"))
                .with_help("name a column that has one text in each cell")),
        }
    }

    /// Its number, which is NaN if it is marked as not known.
    pub fn number(&self, allows_decimal_comma: bool) -> Option<f64> {
        match self {
            Self::Null => Some(f64::NAN),
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(1.0),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(0.0),
            Self::Text(text) => parse_number(text.trim(), allows_decimal_comma),
            Self::File(_) | Self::List(_) => None,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, payload: &[u8]| {
            out.push(tag);
            out.extend_from_slice(payload);
        };
        match self {
            Self::Null => {}
            Self::Text(text) => put(0, text.as_bytes()),
            Self::Integer(number) => put(1, &number.to_le_bytes()),
            Self::Float(number) => put(2, &number.to_le_bytes()),
            Self::File(bytes) => put(3, bytes),
            Self::List(items) => {
                put(4, &[]);
                for item in items {
                    let start = out.len();
                    out.extend([0; 4]);
                    item.encode(out);
                    let len = (out.len() - start - 4) as u32;
                    out[start..][..4].copy_from_slice(&len.to_le_bytes());
                }
            }
        }
    }

    fn decode(bytes: &[u8]) -> Self {
        let Some((&tag, mut payload)) = bytes.split_first() else {
            return Self::Null;
        };
        let word = payload.first_chunk().copied().unwrap_or_default();
        match tag {
            0 => Self::Text(String::from_utf8_lossy(payload).into_owned()),
            1 => Self::Integer(i64::from_le_bytes(word)),
            2 => Self::Float(f64::from_le_bytes(word)),
            3 => Self::File(Bytes::copy_from_slice(payload)),
            _ => {
                let mut items = Vec::new();
                while let Some((len, rest)) = payload.split_first_chunk() {
                    let (item, rest) = rest.split_at(u32::from_le_bytes(*len) as usize);
                    items.push(Self::decode(item));
                    payload = rest;
                }
                Self::List(items)
            }
        }
    }
}

/// As a message shows it.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Text(text) => {
                let start: String = text.chars().take(QUOTED_CHARACTERS).collect();
                write!(f, "{start:?}")
            }
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::File(bytes) => write!(f, "a file of {} bytes", bytes.len()),
            Self::List(items) => write!(f, "a list of {}", items.len()),
        }
    }
}

pub(crate) fn is_unknown(word: &str) -> bool {
    UNKNOWN.iter().any(|mark| mark.eq_ignore_ascii_case(word))
}

/// The number that is written in `text`, or NaN for a mark that it is not known.
pub(crate) fn parse_number(text: &str, allows_decimal_comma: bool) -> Option<f64> {
    match text.parse() {
        Ok(number) => Some(number),
        Err(_) if is_unknown(text) => Some(f64::NAN),
        Err(_) if allows_decimal_comma => text.replacen(',', ".", 1).parse().ok(),
        Err(_) => None,
    }
}

/// The first lines on which one column has each decimal mark. With both, `1,000` may be a thousand.
#[derive(Clone, Copy, Default)]
pub(crate) struct DecimalMarks {
    comma: Option<usize>,
    point: Option<usize>,
}

impl DecimalMarks {
    pub fn note(&mut self, number: &str, line: usize) -> Result<()> {
        if number.contains(',') {
            self.comma.get_or_insert(line);
        } else if number.contains('.') {
            self.point.get_or_insert(line);
        }
        let (Some(comma), Some(point)) = (self.comma, self.point) else {
            return Ok(());
        };
        let cause = format!("a column has a decimal comma on line {comma}, and a point on {point}");
        Err(Error::corrupt(cause).with_help("write all with a point, and no mark for thousands"))
    }
}

/// The cells of one column. Each takes nine bytes beside its contents.
#[derive(Default)]
pub(super) struct CellStore {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl CellStore {
    pub fn push(&mut self, cell: &Cell, limits: &Limits) -> Result<()> {
        cell.encode(&mut self.bytes);
        self.ends.push(self.bytes.len());
        let len = self.bytes.len() + size_of_val(&*self.ends);
        limits.array().admit(len as u64, "a column").map(drop)
    }

    pub fn get(&self, row: usize) -> Cell {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        Cell::decode(&self.bytes[start..self.ends[row]])
    }

    pub fn finish(mut self) -> Self {
        self.bytes.shrink_to_fit();
        self.ends.shrink_to_fit();
        self
    }
}
