//! Compressing an image in tiles, so that a crop decodes only those that it touches.
//!
//! A block is one row of tiles. In a tile, each row is stored as its difference from the row above.

use std::ops::Range;

use bytemuck::Pod;

use super::bit_planes::Words;
use crate::runtime::simd::vectorized;

pub(super) const TILE_HEIGHT: usize = 32;
pub(super) const TILE_WIDTH: usize = 128;

/// A block starts with a u32 for each tile, which says where it ends.
const END_BYTES: usize = size_of::<u32>();

/// This many elements are decoded at a time.
const VECTOR_ELEMENTS: usize = 32;

/// How the rows of an image are cut into tiles.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub width: usize,
    pub channels: usize,
    pub element_bytes: usize,
}

impl Tiling {
    /// The bytes of one row of some tiles, within a row of the image.
    pub fn bytes_of(self, tiles: Range<usize>) -> Range<usize> {
        let pixel_bytes = self.channels * self.element_bytes;
        let start_of = |tile: usize| (tile * TILE_WIDTH).min(self.width) * pixel_bytes;
        start_of(tiles.start)..start_of(tiles.end)
    }

    fn tile_count(self) -> usize {
        self.width.div_ceil(TILE_WIDTH)
    }

    /// The block of these rows, unless it is too long to say where its tiles end.
    pub fn compress(self, rows: &[u8]) -> Option<Vec<u8>> {
        let row_bytes = self.bytes_of(0..self.tile_count()).len();
        let mut ends = Vec::new();
        let mut tiles = Vec::new();
        let mut words = Words::default();
        for tile in 0..self.tile_count() {
            let columns = self.bytes_of(tile..tile + 1);
            let rows = rows.chunks(row_bytes).map(|row| &row[columns.clone()]);
            let differences = match self.element_bytes {
                1 => differences::<u8>(rows),
                2 => differences::<u16>(rows),
                4 => differences::<u32>(rows),
                _ => differences::<u64>(rows),
            };
            words.pack(&differences, &mut tiles);
            ends.extend(u32::try_from(tiles.len()).ok()?.to_le_bytes());
        }
        Some([ends, tiles].concat())
    }

    /// Fills `out`, which is aligned for the elements, with all rows of some of a block's tiles.
    /// It gives `None` if the block is malformed.
    pub fn decompress(
        self,
        block: &[u8],
        tiles: Range<usize>,
        words: &mut Words,
        out: &mut [u8],
    ) -> Option<()> {
        let wanted = self.bytes_of(tiles.clone());
        let height = out.len() / wanted.len();
        for tile in tiles {
            let in_image = self.bytes_of(tile..tile + 1);
            let differences = words.unpack(self.find(block, tile)?, height * in_image.len())?;
            let columns = in_image.start - wanted.start..in_image.end - wanted.start;
            let rows = out.chunks_exact_mut(wanted.len());
            let rows = rows.map(|row| &mut row[columns.clone()]);
            match self.element_bytes {
                1 => add_up::<u8>(differences, rows),
                2 => add_up::<u16>(differences, rows),
                4 => add_up::<u32>(differences, rows),
                _ => add_up::<u64>(differences, rows),
            }
        }
        Some(())
    }

    /// The packed bytes of one tile of a block.
    fn find(self, block: &[u8], tile: usize) -> Option<&[u8]> {
        let (ends, tiles) = block.split_at_checked(self.tile_count() * END_BYTES)?;
        let end_of = |tile: usize| u32::from_le_bytes(ends.as_chunks().0[tile]) as usize;
        let start = tile.checked_sub(1).map_or(0, end_of);
        tiles.get(start..end_of(tile))
    }
}

/// The bits of an element of any dtype, as an unsigned integer.
trait Bits: Pod {
    /// The difference from `above`, with 0, −1, 1, −2 … as 0, 1, 2, 3 …, so that it has few bits.
    fn minus(self, above: Self) -> Self;
    /// The inverse of [`minus`](Self::minus).
    fn plus(self, difference: Self) -> Self;
    fn byte(self, index: usize) -> u8;
    /// The same bits, with a byte that was zero set.
    fn with_byte(self, index: usize, byte: u8) -> Self;
}

macro_rules! bits {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            #[inline(always)]
            fn minus(self, above: Self) -> Self {
                let difference = self.wrapping_sub(above);
                let is_negative = difference.cast_signed() < 0;
                if is_negative { !(difference << 1) } else { difference << 1 }
            }

            #[inline(always)]
            fn plus(self, difference: Self) -> Self {
                let ones_if_negative = (difference & 1).wrapping_neg();
                self.wrapping_add((difference >> 1) ^ ones_if_negative)
            }

            #[inline(always)]
            fn byte(self, index: usize) -> u8 {
                (self >> (8 * index)) as u8
            }

            #[inline(always)]
            fn with_byte(self, index: usize, byte: u8) -> Self {
                self | Self::from(byte) << (8 * index)
            }
        }
    )*};
}

bits!(u8, u16, u32, u64);

/// Each row's differences from the row above: all their lowest bytes, then all the next, and so on.
/// The high bytes are mostly zero, and take almost no room once they lie together.
fn differences<'a, T: Bits>(rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut above = Vec::new();
    for row in rows {
        let row: Vec<T> = bytemuck::pod_collect_to_vec(row);
        above.resize(row.len(), T::zeroed());
        for index in 0..size_of::<T>() {
            let pairs = row.iter().zip(&above);
            bytes.extend(pairs.map(|(element, &above)| element.minus(above).byte(index)));
        }
        above = row;
    }
    bytes
}

/// The inverse of [`differences`].
fn add_up<'a, T: Bits>(mut differences: &[u8], rows: impl Iterator<Item = &'a mut [u8]>) {
    vectorized!({
        let mut above: &[T] = &[];
        for row in rows {
            let (of_row, rest) = differences.split_at(row.len());
            differences = rest;
            let row: &mut [T] = bytemuck::cast_slice_mut(row);
            // A tile's rows are short, and a loop of unknown length would leave much of them to
            // its scalar end.
            let in_whole_vectors = row.len() / VECTOR_ELEMENTS * VECTOR_ELEMENTS;
            for start in (0..in_whole_vectors).step_by(VECTOR_ELEMENTS) {
                add_elements::<T, VECTOR_ELEMENTS>(of_row, above, row, start);
            }
            for start in in_whole_vectors..row.len() {
                add_elements::<T, 1>(of_row, above, row, start);
            }
            above = row;
        }
    });
}

/// Computes `COUNT` elements of `row` from `start` on. `above` is empty for a tile's first row.
#[inline(always)]
fn add_elements<T: Bits, const COUNT: usize>(
    of_row: &[u8],
    above: &[T],
    row: &mut [T],
    start: usize,
) {
    let mut differences = [T::zeroed(); COUNT];
    for index in 0..size_of::<T>() {
        let bytes = &of_row[index * row.len() + start..][..COUNT];
        for lane in 0..COUNT {
            differences[lane] = differences[lane].with_byte(index, bytes[lane]);
        }
    }
    let mut sums = [T::zeroed(); COUNT];
    if !above.is_empty() {
        sums.copy_from_slice(&above[start..][..COUNT]);
    }
    for lane in 0..COUNT {
        sums[lane] = sums[lane].plus(differences[lane]);
    }
    row[start..][..COUNT].copy_from_slice(&sums);
}
