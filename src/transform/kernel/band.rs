//! The stored pixels that a pass reads.

use super::axis::Taps;
use crate::runtime::memory;
use crate::task::values::Values;

/// Blends of more rows than this are not prefetched.
const MOST_PREFETCHED_ROWS: usize = 8;

/// A rectangle of an image.
#[derive(Clone)]
pub(crate) struct Band {
    pub values: Values,
    pub first_row: usize,
    pub first_column: usize,
}

impl Band {
    /// All of an image.
    pub fn whole(values: Values) -> Self {
        Self {
            values,
            first_row: 0,
            first_column: 0,
        }
    }

    /// Where a pixel of the whole image starts in `values`.
    pub(super) fn element(&self, row: usize, column: usize) -> usize {
        let rows_above = row - self.first_row;
        let columns_before = column - self.first_column;
        (rows_above * self.values.shape()[1] + columns_before) * self.values.channels()
    }

    /// The part that these axes read.
    pub(super) fn region(&self, rows: &Taps, columns: &Taps) -> Region<'_> {
        let stored = self.values.stored();
        let element_bytes = stored.dtype().size();
        let pixel_bytes = self.values.channels() * element_bytes;
        // A pass that is all padding reads nothing, and its empty span may lie outside the band.
        let start = if rows.span.is_empty() || columns.span.is_empty() {
            0
        } else {
            self.element(rows.span.start, columns.span.start)
        };
        Region {
            bytes: &stored.bytes()[start * element_bytes..],
            stride: stored.shape()[1] * pixel_bytes,
            row_bytes: columns.span.len() * pixel_bytes,
        }
    }
}

/// A rectangle of stored pixels.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    bytes: &'a [u8],
    /// The bytes from the start of one row to the start of the next.
    stride: usize,
    row_bytes: usize,
}

impl<'a> Region<'a> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [u8] {
        &self.bytes[row * self.stride..][..self.row_bytes]
    }

    /// Asks the processor for the source rows that the result needs after its row `y`.
    ///
    /// It fetches consecutive bytes by itself, but cannot foresee the jumps between a crop's rows.
    pub fn prefetch(&self, rows: &Taps, y: usize) {
        let is_last = y + 1 >= rows.content.len();
        let is_cropped = self.row_bytes < self.stride;
        if is_last || !is_cropped || rows.width > MOST_PREFETCHED_ROWS {
            return;
        }
        let (current, _) = rows.of(y);
        let (next, _) = rows.of(y + 1);
        let first = current[0];
        let last = current[current.len() - 1];
        let already_read = first.min(last)..=first.max(last);
        for &row in next {
            if !already_read.contains(&row) {
                memory::prefetch(self.row(row));
            }
        }
    }
}
