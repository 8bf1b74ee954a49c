//! Undoing PNG's filters for sixteen rows at once.
//!
//! A filter predicts each byte from the pixels to its left, above it and above that left one, so
//! the pixels of one row cannot be restored side by side. Those on a diagonal can. Each row of a
//! [`Strip`] therefore starts one pixel later than the row above, which turns diagonals into
//! columns:
//!
//! ```text
//! row 0   A B C D E F
//! row 1   0 A B C D E F
//! row 2   0 0 A B C D E F
//! ```
//!
//! A column is one vector, with a lane for each row. Every lane has its own filter, since encoders
//! change theirs from row to row.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x16, u8x16};

use crate::error::Result;
use crate::runtime::memory::zeroed;
use crate::runtime::simd::level;

/// The rows of a strip, which are as many as the bytes of a vector.
pub(super) const STRIP_ROWS: usize = 16;

/// The bytes of a row that are loaded together. One from each row makes a square.
type Piece = [u8; STRIP_ROWS];

const PIECES_IN_CACHE_LINE: usize = 4;

/// What the bytes of a row are predicted from. The file holds what the prediction misses by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Filter {
    None,
    /// The pixel to the left.
    Sub,
    /// The pixel above.
    Up,
    /// The mean of those two.
    Average,
    /// The one of the three neighbours that is nearest to `left + above - above_left`.
    Paeth,
}

impl Filter {
    pub fn from_code(code: u8) -> Option<Self> {
        let by_code = [Self::None, Self::Sub, Self::Up, Self::Average, Self::Paeth];
        by_code.get(usize::from(code)).copied()
    }

    pub fn needs_row_above(self) -> bool {
        !matches!(self, Self::None | Self::Sub)
    }
}

/// Consecutive rows that are unfiltered together. It is used again for the rows below them.
pub(super) struct Strip {
    /// The zeros before each row stay zeros, and are what PNG assumes left of a picture.
    pieces: Vec<Piece>,
    pieces_per_row: usize,
    filters: [Filter; STRIP_ROWS],
    /// The unfiltered row above the strip. PNG assumes zeros above a picture.
    row_above: Vec<Piece>,
    row_bytes: usize,
    pixel_bytes: usize,
}

impl Strip {
    pub fn new(row_bytes: usize, pixel_bytes: usize) -> Result<Self> {
        let used_pieces = (row_bytes + (STRIP_ROWS - 1) * pixel_bytes).div_ceil(size_of::<Piece>());
        // Rows that are an odd number of cache lines apart do not push each other out of the cache.
        let lines = used_pieces.div_ceil(PIECES_IN_CACHE_LINE);
        let pieces_per_row = (lines.next_multiple_of(2) + 1) * PIECES_IN_CACHE_LINE;
        Ok(Self {
            pieces: zeroed(STRIP_ROWS * pieces_per_row)?,
            pieces_per_row,
            filters: [Filter::None; STRIP_ROWS],
            row_above: zeroed(used_pieces)?,
            row_bytes,
            pixel_bytes,
        })
    }

    /// The last strip of a picture may leave its lower rows unset. No row depends on those.
    pub fn set_row(&mut self, row: usize, filter: Filter, filtered: &[u8]) {
        let start = self.start_of(row);
        self.pieces.as_flattened_mut()[start..][..self.row_bytes].copy_from_slice(filtered);
        self.filters[row] = filter;
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.pieces.as_flattened()[self.start_of(row)..][..self.row_bytes]
    }

    pub fn unfilter(&mut self) {
        match self.pixel_bytes {
            1 => self.unfilter_pixels_of::<1>(),
            2 => self.unfilter_pixels_of::<2>(),
            3 => self.unfilter_pixels_of::<3>(),
            4 => self.unfilter_pixels_of::<4>(),
            6 => self.unfilter_pixels_of::<6>(),
            8 => self.unfilter_pixels_of::<8>(),
            _ => unreachable!("a pixel has one to four channels of one or two bytes"),
        }
        let start = self.start_of(STRIP_ROWS - 1);
        let last_row = &self.pieces.as_flattened()[start..][..self.row_bytes];
        self.row_above.as_flattened_mut()[..self.row_bytes].copy_from_slice(last_row);
    }

    fn start_of(&self, row: usize) -> usize {
        row * (self.pieces_per_row * size_of::<Piece>() + self.pixel_bytes)
    }

    fn unfilter_pixels_of<const PIXEL_BYTES: usize>(&mut self) {
        if self.filters.iter().any(|filter| filter.needs_row_above()) {
            fearless_simd::dispatch!(level(), simd => self.unfilter_squares::<_, PIXEL_BYTES>(simd))
        } else {
            self.unfilter_each_row::<PIXEL_BYTES>()
        }
    }

    /// OpenCV writes only Sub by default, and running sums cost less than transposing.
    fn unfilter_each_row<const PIXEL_BYTES: usize>(&mut self) {
        for row in 0..STRIP_ROWS {
            if self.filters[row] == Filter::Sub {
                let start = self.start_of(row);
                let bytes = &mut self.pieces.as_flattened_mut()[start..][..self.row_bytes];
                add_up::<PIXEL_BYTES>(bytes.as_chunks_mut().0);
            }
        }
    }

    #[inline(always)]
    fn unfilter_squares<S: Simd, const PIXEL_BYTES: usize>(&mut self, simd: S) {
        let zeros = u8x16::splat(simd, 0);
        let predictor = Predictor::new(simd, &self.filters);
        let pieces_per_row = self.pieces_per_row;
        let pieces = self.pieces.as_mut_slice();
        let outside = Restored {
            bytes: zeros,
            above: zeros,
        };
        // What is known of the last pixel's columns, with the earliest first.
        let mut recent = [outside; PIXEL_BYTES];

        for (index, piece_above) in self.row_above.iter().enumerate() {
            let mut square = [zeros; STRIP_ROWS];
            for (row, vector) in square.iter_mut().enumerate() {
                *vector = u8x16::load_array(simd, pieces[row * pieces_per_row + index]);
            }
            let mut columns = transposed(square);
            for (column, &byte_above) in columns.iter_mut().zip(piece_above) {
                let left = recent[0];
                // The pixel above lies one pixel earlier, in the lane before.
                let above = left.bytes.shift_elements_right::<1>(byte_above);
                *column += predictor.predict(left.bytes, above, left.above);
                for later in 1..PIXEL_BYTES {
                    recent[later - 1] = recent[later];
                }
                recent[PIXEL_BYTES - 1] = Restored {
                    bytes: *column,
                    above,
                };
            }
            for (row, vector) in transposed(columns).iter().enumerate() {
                pieces[row * pieces_per_row + index] = vector.to_array();
            }
        }
    }
}

/// Adds to each pixel all those before it, byte by byte.
fn add_up<const PIXEL_BYTES: usize>(pixels: &mut [[u8; PIXEL_BYTES]]) {
    let mut sums = [0u8; PIXEL_BYTES];
    for pixel in pixels {
        for (sum, byte) in sums.iter_mut().zip(pixel) {
            *sum = sum.wrapping_add(*byte);
            *byte = *sum;
        }
    }
}

/// An unfiltered column, and the byte above each of its bytes in the picture.
#[derive(Clone, Copy)]
struct Restored<S: Simd> {
    bytes: u8x16<S>,
    above: u8x16<S>,
}

/// The filters of a strip, as the lanes that use each neighbour.
struct Predictor<S: Simd> {
    uses_left: u8x16<S>,
    uses_above: u8x16<S>,
    uses_above_left: u8x16<S>,
    averages: mask8x16<S>,
}

impl<S: Simd> Predictor<S> {
    #[inline(always)]
    fn new(simd: S, filters: &[Filter; STRIP_ROWS]) -> Self {
        use Filter::*;
        Self {
            uses_left: u8x16::load_array(simd, lanes_with(filters, &[Sub, Paeth])),
            uses_above: u8x16::load_array(simd, lanes_with(filters, &[Up, Paeth])),
            uses_above_left: u8x16::load_array(simd, lanes_with(filters, &[Paeth])),
            averages: u8x16::load_array(simd, lanes_with(filters, &[Average])).simd_eq(u8::MAX),
        }
    }

    #[inline(always)]
    fn predict(&self, left: u8x16<S>, above: u8x16<S>, above_left: u8x16<S>) -> u8x16<S> {
        // Paeth gives what None, Sub and Up do if it sees zeros for the neighbours they ignore.
        let nearest = paeth(
            left & self.uses_left,
            above & self.uses_above,
            above_left & self.uses_above_left,
        );
        self.averages.select(mean(left, above), nearest)
    }
}

/// All bits set in the lanes whose filter is among `wanted`, and none in the others.
fn lanes_with(filters: &[Filter; STRIP_ROWS], wanted: &[Filter]) -> [u8; STRIP_ROWS] {
    filters.map(|filter| if wanted.contains(&filter) { u8::MAX } else { 0 })
}

/// Paeth's choice, without the ninth bit that its definition needs.
///
/// It is the higher of `left` and `above` if `above_left` lies in the lowest third between them or
/// further down. It is the lower one in the opposite case, and `above_left` in the middle third.
#[inline(always)]
fn paeth<S: Simd>(left: u8x16<S>, above: u8x16<S>, above_left: u8x16<S>) -> u8x16<S> {
    let lower = left.min(above);
    let higher = left.max(above);
    let from_lower = above_left.saturating_sub(lower);
    let to_higher = higher.saturating_sub(above_left);
    let is_low = from_lower.simd_le(to_higher.saturating_sub(from_lower));
    let is_high = to_higher.simd_le(from_lower.saturating_sub(to_higher));
    is_low.select(higher, is_high.select(lower, above_left))
}

/// Half the sum, rounded down: the bits that both have, and half of those that only one has.
#[inline(always)]
fn mean<S: Simd>(first: u8x16<S>, second: u8x16<S>) -> u8x16<S> {
    (first & second) + ((first ^ second) >> 1)
}

/// Four perfect shuffles swap the rows and columns of a square of sixteen.
#[inline(always)]
fn transposed<S: Simd>(square: [u8x16<S>; STRIP_ROWS]) -> [u8x16<S>; STRIP_ROWS] {
    shuffled(shuffled(shuffled(shuffled(square))))
}

/// Interleaves the bytes of a square's upper half with those of its lower half.
#[inline(always)]
fn shuffled<S: Simd>(square: [u8x16<S>; STRIP_ROWS]) -> [u8x16<S>; STRIP_ROWS] {
    const HALF: usize = STRIP_ROWS / 2;
    let mut result = square;
    for row in 0..HALF {
        result[2 * row] = square[row].zip_low(square[HALF + row]);
        result[2 * row + 1] = square[row].zip_high(square[HALF + row]);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The predictor as the PNG specification defines it.
    fn defined_paeth(left: u8, above: u8, above_left: u8) -> u8 {
        let estimate = i32::from(left) + i32::from(above) - i32::from(above_left);
        let distance = |byte: &u8| (estimate - i32::from(*byte)).abs();
        [left, above, above_left]
            .into_iter()
            .min_by_key(distance)
            .unwrap()
    }

    fn check_paeth<S: Simd>(simd: S, left: u8, above: u8) {
        for first in (0..=u8::MAX).step_by(STRIP_ROWS) {
            let above_left: Piece = std::array::from_fn(|lane| first + lane as u8);
            let found = paeth(
                u8x16::splat(simd, left),
                u8x16::splat(simd, above),
                u8x16::load_array(simd, above_left),
            );
            let expected = above_left.map(|above_left| defined_paeth(left, above, above_left));
            assert_eq!(found.to_array(), expected, "{left} and {above}");
        }
    }

    #[test]
    fn paeth_breaks_ties_as_the_specification_does() {
        for left in [0, 100, 255] {
            for above in 0..=u8::MAX {
                fearless_simd::dispatch!(level(), simd => check_paeth(simd, left, above));
            }
        }
    }
}
