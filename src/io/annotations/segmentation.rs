//! An object's mask in the three forms that COCO has: polygons, and runs as a list or a string.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::geometry::polygon::{self, Polygon};
use crate::geometry::runs::Runs;

/// In a string, each character is this one plus six bits.
const FIRST_CHARACTER: u8 = b'0';
const DATA_BITS: u32 = 5;
const HAS_MORE: u8 = 0x20;
const IS_NEGATIVE: u8 = 0x10;
/// Counts before this one are stored as they are, and the others less the one two places back.
const FIRST_DIFFERENCE: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Segmentation {
    Polygons(Vec<Polygon>),
    /// The lengths of unset and set pixels in turn, down the columns. They fill `size`.
    Runs {
        size: Size,
        counts: Vec<u32>,
    },
}

#[derive(Deserialize)]
struct StoredRuns<'a> {
    size: [u32; 2],
    #[serde(borrow)]
    counts: &'a RawValue,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(cause)
        .within("\"segmentation\"")
        .with_help("correct or remove the object")
}

impl Segmentation {
    /// It is `None` if the JSON is an empty list.
    pub(super) fn from_json(json: &str) -> Result<Option<Self>> {
        if !json.starts_with('{') {
            let parts: Vec<Vec<f64>> = serde_json::from_str(json).map_err(malformed)?;
            let mut polygons = Vec::new();
            for part in parts.iter().filter(|part| !part.is_empty()) {
                let (corners, []) = part.as_chunks() else {
                    return Err(malformed("a polygon has an x without a y"));
                };
                polygons.push(corners.to_vec());
            }
            return Ok((!polygons.is_empty()).then_some(Self::Polygons(polygons)));
        }
        let StoredRuns { size, counts } = serde_json::from_str(json).map_err(malformed)?;
        let counts = match counts.get() {
            string if string.starts_with('"') => {
                let string: Cow<'_, str> = serde_json::from_str(string).map_err(malformed)?;
                counts_in(string.as_bytes()).ok_or_else(|| malformed("its string is no runs"))?
            }
            list => serde_json::from_str(list).map_err(malformed)?,
        };
        Self::of_counts(size.map(|side| side as usize).into(), counts).map(Some)
    }

    pub(super) fn of_counts(size: Size, counts: Vec<u32>) -> Result<Self> {
        let sum: u64 = counts.iter().map(|&count| u64::from(count)).sum();
        if sum != size.height as u64 * size.width as u64 || size.is_empty() {
            return Err(malformed(format!(
                "its runs add up to {sum} pixels, and not to {size}"
            )));
        }
        Ok(Self::Runs { size, counts })
    }

    /// From the rows of a mask in an image of `size`.
    pub fn of_rows(rows: &Runs, size: Size) -> Self {
        let counts = rows.transposed().to_counts(size.width, size.height);
        Self::Runs { size, counts }
    }

    pub fn polygons(&self) -> &[Polygon] {
        match self {
            Self::Polygons(polygons) => polygons,
            Self::Runs { .. } => &[],
        }
    }

    /// Refuses runs for another image than one of `image`.
    pub fn check_fits(&self, image: Size) -> Result<()> {
        match self {
            Self::Runs { size, .. } if *size != image => {
                let cause = format!("a mask is {size}, but its image is {image}");
                Err(Error::shape(cause).with_help("give masks at the size that photos are stored"))
            }
            _ => Ok(()),
        }
    }

    /// Its pixels in an image of `size`, column by column.
    pub fn columns(&self, size: Size) -> Result<Runs> {
        self.check_fits(size)?;
        match self {
            Self::Polygons(parts) => polygon::fill(parts, size),
            Self::Runs { counts, .. } => Ok(Runs::from_counts(counts, size.height)),
        }
    }

    pub fn rows(&self, size: Size) -> Result<Runs> {
        Ok(self.columns(size)?.transposed())
    }

    /// The JSON of runs as a string, for an image of `size`.
    pub(super) fn to_json(&self, size: Size) -> Result<serde_json::Value> {
        let counts = string_of(&self.columns(size)?.to_counts(size.width, size.height));
        Ok(serde_json::json!({"size": [size.height, size.width], "counts": counts}))
    }
}

fn counts_in(string: &[u8]) -> Option<Vec<u32>> {
    let mut counts: Vec<u32> = Vec::with_capacity(string.len());
    let (mut number, mut shift) = (0_i64, 0);
    for character in string {
        let bits = character.checked_sub(FIRST_CHARACTER)?;
        if bits >= 2 * HAS_MORE || shift > u32::BITS + DATA_BITS {
            return None;
        }
        number |= i64::from(bits & !HAS_MORE) << shift;
        shift += DATA_BITS;
        if bits & HAS_MORE != 0 {
            continue;
        }
        if bits & IS_NEGATIVE != 0 {
            number |= -1 << shift;
        }
        if counts.len() >= FIRST_DIFFERENCE {
            number += i64::from(counts[counts.len() - 2]);
        }
        counts.push(number.try_into().ok()?);
        (number, shift) = (0, 0);
    }
    (shift == 0).then_some(counts)
}

fn string_of(counts: &[u32]) -> String {
    let mut string = String::new();
    for (index, &count) in counts.iter().enumerate() {
        let mut number = i64::from(count);
        if index >= FIRST_DIFFERENCE {
            number -= i64::from(counts[index - 2]);
        }
        let mut has_more = true;
        while has_more {
            let bits = number as u8 & (HAS_MORE - 1);
            number >>= DATA_BITS;
            has_more = number != -i64::from(bits & IS_NEGATIVE != 0);
            string.push((FIRST_CHARACTER + bits + u8::from(has_more) * HAS_MORE).into());
        }
    }
    string
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_is_that_of_pycocotools() {
        let counts = [5, 2, 2, 2, 2, 2, 5];
        assert_eq!(string_of(&counts), "5220003");
        assert_eq!(counts_in(b"5220003").unwrap(), counts);
        let falling = [70_000, 900, 3, 1, u32::MAX, 0];
        assert_eq!(counts_in(string_of(&falling).as_bytes()).unwrap(), falling);
    }
}
