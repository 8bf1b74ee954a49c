//! The stored rows that a pass reads.

use super::axis::Taps;
use crate::runtime::memory;
use crate::task::values::Values;

/// Some consecutive rows of an image.
pub(crate) struct Band {
    pub values: Values,
    pub first_row: usize,
}

impl Band {
    /// Where a pixel of the whole image starts in `values`.
    pub(super) fn element(&self, row: usize, column: usize) -> usize {
        ((row - self.first_row) * self.values.shape()[1] + column) * self.values.channels()
    }

    /// The part that these axes read.
    pub(super) fn region(&self, rows: &Taps, columns: &Taps) -> Region<'_> {
        let stored = self.values.stored();
        let pixel = self.values.channels() * stored.dtype().size();
        // A pass that is all padding reads nothing, wherever that is.
        let start = if rows.span.is_empty() {
            0
        } else {
            self.element(rows.span.start, columns.span.start)
        };
        Region {
            bytes: &stored.bytes()[start * stored.dtype().size()..],
            stride: stored.shape()[1] * pixel,
            len: columns.span.len() * pixel,
        }
    }
}

/// Stored bytes, in rows that are `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    bytes: &'a [u8],
    stride: usize,
    len: usize,
}

impl<'a> Region<'a> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [u8] {
        &self.bytes[row * self.stride..][..self.len]
    }

    /// Asks for the rows that the result needs after row `y`. The processor cannot foresee the jumps between a crop's rows.
    pub fn prefetch(&self, rows: &Taps, y: usize) {
        if y + 1 < rows.content.len() && self.len < self.stride && rows.width <= 8 {
            let held = rows.of(y).0;
            let held = held[0].min(held[held.len() - 1])..=held[0].max(held[held.len() - 1]);
            rows.of(y + 1)
                .0
                .iter()
                .filter(|row| !held.contains(row))
                .for_each(|&row| memory::prefetch(self.row(row)));
        }
    }
}
