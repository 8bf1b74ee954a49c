//! Turning a photo the way its EXIF data says it was held.

use std::ops::Range;

use image::metadata::Orientation as Exif;

use crate::array::{Area, Array};
use crate::error::Result;

/// How to turn a stored picture upright: first reverse its axes, then swap them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Orientation {
    reverses_rows: bool,
    reverses_columns: bool,
    pub swaps_axes: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self {
        reverses_rows: false,
        reverses_columns: false,
        swaps_axes: false,
    };

    pub fn from_exif(chunk: &[u8]) -> Self {
        Exif::from_exif_chunk(chunk).map_or(Self::UPRIGHT, Self::new)
    }

    /// From the value of the orientation tag, from 1 to 8.
    #[cfg(feature = "tiff")]
    pub fn from_code(code: u8) -> Self {
        Exif::from_exif(code).map_or(Self::UPRIGHT, Self::new)
    }

    fn new(exif: Exif) -> Self {
        use Exif::*;
        Self {
            reverses_rows: matches!(exif, Rotate180 | FlipVertical | Rotate90 | Rotate270FlipH),
            reverses_columns: matches!(
                exif,
                Rotate180 | FlipHorizontal | Rotate270 | Rotate270FlipH
            ),
            swaps_axes: matches!(exif, Rotate90 | Rotate90FlipH | Rotate270 | Rotate270FlipH),
        }
    }

    /// Whether this EXIF data turns or mirrors its picture.
    pub fn is_turned_by(exif: Option<&[u8]>) -> bool {
        exif.is_some_and(|exif| Self::from_exif(exif) != Self::UPRIGHT)
    }

    /// Where an area of the upright picture lies in the stored one, which has this size.
    pub fn stored_area(self, upright: &Area, height: usize, width: usize) -> Area {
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
    pub fn turn_upright(self, picture: Array) -> Result<Array> {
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
