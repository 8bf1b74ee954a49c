//! Compressing an image in tiles, so that a crop decodes only those that it touches.
//!
//! A block is one row of tiles. In a tile, each row is stored as its difference from the row above,
//! and the bytes of those in as few bit planes as they need.

use std::ops::Range;

use bytemuck::Pod;

use crate::runtime::simd::vectorized;

pub(crate) const TILE_HEIGHT: usize = 32;
pub(super) const TILE_WIDTH: usize = 128;

/// A block starts with a u32 for each tile, which says where it ends.
const END_BYTES: usize = size_of::<u32>();

/// This many elements are decoded at a time.
const VECTOR_ELEMENTS: usize = 32;

/// How the rows of an image are cut into tiles.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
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
    pub(super) fn decompress(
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
trait ElementBits: Pod {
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
        impl ElementBits for $type {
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
fn differences<'a, T: ElementBits>(rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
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
fn add_up<'a, T: ElementBits>(mut differences: &[u8], rows: impl Iterator<Item = &'a mut [u8]>) {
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
fn add_elements<T: ElementBits, const COUNT: usize>(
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

/// The bytes of a word, which are turned into as many planes of one bit from each.
const WORD_BYTES: usize = 8;

/// Two words share a number of planes, and two such numbers share a byte.
const WORDS_PER_RUN: usize = 4;
const RUN_BYTES: usize = WORDS_PER_RUN * WORD_BYTES;
const BITS_PER_COUNT: usize = 4;
const COUNT_MASK: usize = (1 << BITS_PER_COUNT) - 1;

/// For each number of planes, the bits of a word that they fill.
const PLANE_MASKS: [u64; WORD_BYTES + 1] = {
    let mut masks = [0; WORD_BYTES + 1];
    let mut count = 1;
    while count <= WORD_BYTES {
        masks[count] = masks[count - 1] << u8::BITS | 0xff;
        count += 1;
    }
    masks
};

/// Room for the bytes that are packed into bit planes or unpacked together, in whole runs.
///
/// On the differences between a photo's rows, that needs no search to write and no branch to read.
#[derive(Default)]
pub(super) struct Words(Vec<[u64; WORDS_PER_RUN]>);

impl Words {
    /// Appends the packed form of `bytes` to `out`.
    fn pack(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        self.0.clear();
        self.resize(bytes.len());
        bytemuck::cast_slice_mut(&mut self.0)[..bytes.len()].copy_from_slice(bytes);
        self.transpose();

        for &[a, b, c, d] in &self.0 {
            out.push((planes_in(a | b) | planes_in(c | d) << BITS_PER_COUNT) as u8);
        }
        for &[first, second] in self.0.as_flattened().as_chunks().0 {
            let count = planes_in(first | second);
            out.extend(&first.to_le_bytes()[..count]);
            out.extend(&second.to_le_bytes()[..count]);
        }
    }

    /// The `len` bytes that `packed` holds, unless it is not the packed form of so many.
    fn unpack(&mut self, packed: &[u8], len: usize) -> Option<&[u8]> {
        let (counts, mut planes) = packed.split_at_checked(len.div_ceil(RUN_BYTES))?;
        self.resize(len);
        for (run, &counts) in self.0.iter_mut().zip(counts) {
            // Whole words are read and masked, which takes no branch. Only the end lacks the room.
            let used = match planes.first_chunk() {
                Some(window) => read_run(window, counts, run)?,
                None => read_last_run(planes, counts, run)?,
            };
            planes = planes.get(used..)?;
        }
        if !planes.is_empty() {
            return None;
        }
        self.transpose();
        Some(&bytemuck::cast_slice(&self.0)[..len])
    }

    fn resize(&mut self, bytes: usize) {
        self.0.resize(bytes.div_ceil(RUN_BYTES), [0; WORDS_PER_RUN]);
    }

    fn transpose(&mut self) {
        let words = self.0.as_flattened_mut();
        vectorized!(for word in words {
            *word = transposed(*word);
        });
    }
}

/// The number of a word's planes, up to the last that is not zero.
fn planes_in(word: u64) -> usize {
    (u64::BITS - word.leading_zeros()).div_ceil(u8::BITS) as usize
}

/// Reads the planes of one run from the start of `window`, and gives the bytes that they took.
#[inline(always)]
fn read_run(window: &[u8; RUN_BYTES], counts: u8, run: &mut [u64; WORDS_PER_RUN]) -> Option<usize> {
    let first = usize::from(counts) & COUNT_MASK;
    let second = usize::from(counts) >> BITS_PER_COUNT;
    let first_mask = *PLANE_MASKS.get(first)?;
    let second_mask = *PLANE_MASKS.get(second)?;
    let word_at = |start: usize| Some(u64::from_le_bytes(*window.get(start..)?.first_chunk()?));
    *run = [
        word_at(0)? & first_mask,
        word_at(first)? & first_mask,
        word_at(2 * first)? & second_mask,
        word_at(2 * first + second)? & second_mask,
    ];
    Some(2 * (first + second))
}

/// As [`read_run`], where fewer bytes are left than a run may take.
#[inline(always)]
fn read_last_run(rest: &[u8], counts: u8, run: &mut [u64; WORDS_PER_RUN]) -> Option<usize> {
    // Labels often end with many runs of zeros.
    if counts == 0 {
        *run = [0; WORDS_PER_RUN];
        return Some(0);
    }
    let mut window = [0; RUN_BYTES];
    window[..rest.len()].copy_from_slice(rest);
    read_run(&window, counts, run)
}

/// A word as a matrix of 8×8 bits, transposed: bit `i` of byte `j` becomes bit `j` of byte `i`.
///
/// The corners of all 2×2 squares change places, then those of the 4×4 squares, and then those of
/// the whole.
#[inline(always)]
fn transposed(word: u64) -> u64 {
    let word = swap_bits(word, 0x00aa_00aa_00aa_00aa, 7);
    let word = swap_bits(word, 0x0000_cccc_0000_cccc, 14);
    swap_bits(word, 0x0000_0000_f0f0_f0f0, 28)
}

/// Exchanges the bits under `mask` with those that are `distance` places higher.
#[inline(always)]
fn swap_bits(word: u64, mask: u64, distance: u32) -> u64 {
    let differences = (word ^ (word >> distance)) & mask;
    word ^ differences ^ (differences << distance)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::on_every_level;

    #[test]
    fn bytes_are_packed_as_the_format_says() {
        let bytes = [1, 2, 3, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1];
        let expected = [0x12, 0b101, 0b1000_0110, 1, 0, 0b10, 0];
        on_every_level(|| {
            let mut words = Words::default();
            let mut packed = Vec::new();
            words.pack(&bytes, &mut packed);
            assert_eq!(packed, expected);
            assert_eq!(words.unpack(&expected, bytes.len()), Some(&bytes[..]));
        });
    }

    #[test]
    fn counts_that_do_not_fit_the_planes_are_refused() {
        let mut nine_planes = vec![0; 19];
        nine_planes[0] = 9;
        for packed in [&[][..], &[1, 0], &[1, 0, 0, 0], &nine_planes] {
            assert_eq!(Words::default().unpack(packed, 32), None);
        }
    }
}
