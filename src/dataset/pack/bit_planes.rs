//! Storing small bytes in few bits each. `docs/packs.md` specifies the format.
//!
//! On the differences between a photo's rows, this needs no search to write and no branch to read.

use crate::runtime::simd::vectorized;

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

/// Room for the bytes that are packed or unpacked together, in whole runs.
#[derive(Default)]
pub(super) struct Words(Vec<[u64; WORDS_PER_RUN]>);

impl Words {
    /// Appends the packed form of `bytes` to `out`.
    pub fn pack(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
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
    pub fn unpack(&mut self, packed: &[u8], len: usize) -> Option<&[u8]> {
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
