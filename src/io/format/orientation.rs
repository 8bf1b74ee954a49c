//! Turning a photo the way its EXIF data says it was held.

use std::ops::Range;

use crate::array::{Area, Array};
use crate::error::Result;

const ORIENTATION_TAG: u32 = 274;

/// An entry of EXIF data has a tag, a type, a count, and four bytes for its value.
const ENTRY_BYTES: usize = 12;

/// How to turn a stored picture upright: first reverse its axes, then swap them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Orientation {
    reverses_rows: bool,
    reverses_columns: bool,
    pub swaps_axes: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self::from_code(1);

    /// From the value of the orientation tag. Any but 2 to 8 counts as upright.
    pub(super) const fn from_code(code: u64) -> Self {
        Self {
            reverses_rows: matches!(code, 3 | 4 | 6 | 7),
            reverses_columns: matches!(code, 2 | 3 | 7 | 8),
            swaps_axes: matches!(code, 5..=8),
        }
    }

    pub(super) fn from_exif(exif: Option<&[u8]>) -> Self {
        let code = exif.and_then(orientation_code);
        code.map_or(Self::UPRIGHT, |code| Self::from_code(code.into()))
    }

    /// Where an area of the upright picture lies in the stored one, which has this size.
    pub(super) fn stored_area(self, upright: &Area, height: usize, width: usize) -> Area {
        let mirrored = |range: Range<usize>, len: usize| len - range.end..len - range.start;
        let mut area = upright.clone();
        if self.swaps_axes {
            std::mem::swap(&mut area.rows, &mut area.columns);
        }
        if self.reverses_rows {
            area.rows = mirrored(area.rows, height);
        }
        if self.reverses_columns {
            area.columns = mirrored(area.columns, width);
        }
        area
    }

    /// Turns a picture of shape `(H, W, channels)`.
    pub(super) fn turn_upright(self, picture: Array) -> Result<Array> {
        if self == Self::UPRIGHT {
            return Ok(picture);
        }
        let height = picture.shape()[0];
        let width = picture.shape()[1];
        let channels = picture.shape()[2];

        let mut start = 0;
        let mut row_stride = (width * channels) as isize;
        let mut column_stride = channels as isize;
        if self.reverses_rows {
            start += height.saturating_sub(1) * width * channels;
            row_stride = -row_stride;
        }
        if self.reverses_columns {
            start += width.saturating_sub(1) * channels;
            column_stride = -column_stride;
        }
        let mut axes = [(height, row_stride), (width, column_stride), (channels, 1)];
        if self.swaps_axes {
            axes.swap(0, 1);
        }
        picture.strided(start, &axes)
    }
}

/// EXIF data is laid out like a TIFF, whose first directory has the tag.
fn orientation_code(exif: &[u8]) -> Option<u32> {
    // Some writers of PNG and WebP keep the prefix that the data has in a JPEG.
    let exif = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let is_big_endian = match exif.first_chunk()? {
        b"II*\0" => false,
        b"MM\0*" => true,
        _ => return None,
    };
    let number_at = |offset: usize, len: usize| {
        let bytes = exif.get(offset..)?.get(..len)?.iter();
        let append = |number: u32, &byte: &u8| (number << 8) | u32::from(byte);
        Some(if is_big_endian {
            bytes.fold(0, append)
        } else {
            bytes.rfold(0, append)
        })
    };
    let directory = number_at(4, 4)? as usize;
    let entry = (0..number_at(directory, 2)? as usize)
        .map(|index| directory + 2 + index * ENTRY_BYTES)
        .find(|&entry| number_at(entry, 2) == Some(ORIENTATION_TAG))?;
    // It should be one SHORT, but some writers make it a LONG, or signed.
    match (number_at(entry + 2, 2)?, number_at(entry + 4, 4)?) {
        (3 | 8, 1 | 2) => number_at(entry + 8, 2),
        (4 | 9, 1) => number_at(entry + 8, 4),
        _ => None,
    }
}
