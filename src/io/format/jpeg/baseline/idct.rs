//! The inverse discrete cosine transform, in the integers that libjpeg and `zune-jpeg` use.
//!
//! It works on two blocks at once. A vector holds a row of each, as eight `i16` in either half.

use std::arch::x86_64::*;
use std::mem::take;

use bytemuck::cast;
use fearless_simd::kernel;

use super::headers::{DctBlock, SIDE};

type Rows = [__m256i; SIDE];

/// The weight of each frequency in the first four samples, times 2^13. The last four mirror them,
/// with the odd frequencies negated.
const WEIGHTS: [[i16; SIDE]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];

/// The pass along the columns keeps two more bits than its result has.
const COLUMN_SHIFT: i32 = 11;
const ROW_SHIFT: i32 = 18;

/// Samples are stored as their difference from this.
const MID_GREY: i32 = 128;

kernel!(
    /// Writes the eight rows of samples of an even number of blocks, and clears the blocks. It
    /// gives `None` if a number needs more than 16 bits on the way, as none in a photo does.
    pub(super) fn transform_row(
        avx2: Avx2,
        blocks: &mut [DctBlock],
        quantization: &DctBlock,
        out: &mut [u8],
    ) -> Option<()> {
        let row_len = blocks.len() * SIDE;
        let factors = side_by_side(avx2, quantization, quantization);
        let mut overflows = _mm256_setzero_si256();
        for (index, pair) in blocks.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let mut rows = side_by_side(avx2, &pair[0], &pair[1]);
            let out = &mut out[index * 2 * SIDE..];
            if are_flat(avx2, rows) {
                let [left, right] = pair;
                let left = flat_sample(take(&mut left[0]), quantization[0])?;
                let right = flat_sample(take(&mut right[0]), quantization[0])?;
                let row = _mm256_set_m128i(_mm_set1_epi16(right), _mm_set1_epi16(left));
                store(avx2, [row; SIDE], out, row_len);
                continue;
            }
            *pair = [[0; 64]; 2];
            for (row, &factors) in rows.iter_mut().zip(&factors) {
                let high = _mm256_mulhi_epi16(*row, factors);
                *row = _mm256_mullo_epi16(*row, factors);
                // A product fits if its high half only repeats the sign.
                let lost = _mm256_xor_si256(high, _mm256_srai_epi16::<15>(*row));
                overflows = _mm256_or_si256(overflows, lost);
            }
            let rows = transform::<COLUMN_SHIFT>(avx2, rows, 0);
            overflows = _mm256_or_si256(overflows, saturated(avx2, rows));
            let columns = transform::<ROW_SHIFT>(avx2, transposed(avx2, rows), MID_GREY);
            store(avx2, transposed(avx2, columns), out, row_len);
        }
        (_mm256_testz_si256(overflows, overflows) == 1).then_some(())
    }
);

kernel!(
    #[inline(always)]
    fn side_by_side(_avx2: Avx2, left: &DctBlock, right: &DctBlock) -> Rows {
        let left = left.as_chunks::<SIDE>().0;
        let right = right.as_chunks::<SIDE>().0;
        let mut rows = [_mm256_setzero_si256(); SIDE];
        for row in 0..SIDE {
            rows[row] = _mm256_set_m128i(cast(right[row]), cast(left[row]));
        }
        rows
    }
);

kernel!(
    /// Whether both blocks have only their first coefficient, as in a clear sky or a drawing.
    #[inline(always)]
    fn are_flat(_avx2: Avx2, rows: Rows) -> bool {
        let mut others = _mm256_bsrli_epi128::<2>(rows[0]);
        for &row in &rows[1..] {
            others = _mm256_or_si256(others, row);
        }
        _mm256_testz_si256(others, others) == 1
    }
);

/// Every sample of a flat block, whose first coefficient is eight times as large.
#[inline(always)]
fn flat_sample(coefficient: i16, factor: i16) -> Option<i16> {
    let eighths = i32::from(coefficient.checked_mul(factor)?);
    Some(((eighths + 4).div_euclid(8) + MID_GREY) as i16)
}

kernel!(
    /// Not zero where a column has reached either end of an `i16`.
    #[inline(always)]
    fn saturated(_avx2: Avx2, rows: Rows) -> __m256i {
        let mut largest = _mm256_setzero_si256();
        for row in rows {
            largest = _mm256_max_epu16(largest, _mm256_abs_epi16(row));
        }
        _mm256_subs_epu16(largest, _mm256_set1_epi16(i16::MAX - 1))
    }
);

kernel!(
    /// Transforms each column, divides by 2^SHIFT with rounding, and adds `offset`.
    #[inline(always)]
    fn transform<const SHIFT: i32>(avx2: Avx2, rows: Rows, offset: i32) -> Rows {
        let bias = _mm256_set1_epi32((offset << SHIFT) + (1 << (SHIFT - 1)));
        let mut left = [_mm256_setzero_si256(); FREQUENCY_PAIRS.len()];
        let mut right = left;
        for (pair, &[a, b]) in FREQUENCY_PAIRS.iter().enumerate() {
            left[pair] = _mm256_unpacklo_epi16(rows[a], rows[b]);
            right[pair] = _mm256_unpackhi_epi16(rows[a], rows[b]);
        }
        let left = weighted_sums(avx2, left, bias);
        let right = weighted_sums(avx2, right, bias);
        let mut samples = rows;
        for row in 0..SIDE {
            let left = _mm256_srai_epi32::<SHIFT>(left[row]);
            let right = _mm256_srai_epi32::<SHIFT>(right[row]);
            samples[row] = _mm256_packs_epi32(left, right);
        }
        samples
    }
);

/// One instruction weighs and adds two frequencies. The even ones come first.
const FREQUENCY_PAIRS: [[usize; 2]; 4] = [[0, 4], [2, 6], [1, 3], [5, 7]];

kernel!(
    /// The samples of four columns as `i32`, from their [`FREQUENCY_PAIRS`].
    #[inline(always)]
    fn weighted_sums(_avx2: Avx2, pairs: [__m256i; 4], bias: __m256i) -> Rows {
        let mut sums = [bias; SIDE];
        for (sample, weights) in WEIGHTS.iter().enumerate() {
            let weighted = |pair: usize| {
                let [a, b] = FREQUENCY_PAIRS[pair];
                let weights = _mm256_set1_epi32(cast([weights[a], weights[b]]));
                _mm256_madd_epi16(pairs[pair], weights)
            };
            let even = _mm256_add_epi32(_mm256_add_epi32(weighted(0), bias), weighted(1));
            let odd = _mm256_add_epi32(weighted(2), weighted(3));
            sums[sample] = _mm256_add_epi32(even, odd);
            sums[SIDE - 1 - sample] = _mm256_sub_epi32(even, odd);
        }
        sums
    }
);

kernel!(
    /// Interleaving the upper rows with the lower ones three times swaps rows and columns.
    #[inline(always)]
    fn transposed(avx2: Avx2, rows: Rows) -> Rows {
        interleaved(avx2, interleaved(avx2, interleaved(avx2, rows)))
    }
);

kernel!(
    #[inline(always)]
    fn interleaved(_avx2: Avx2, rows: Rows) -> Rows {
        let mut mixed = rows;
        for row in 0..SIDE / 2 {
            mixed[2 * row] = _mm256_unpacklo_epi16(rows[row], rows[row + SIDE / 2]);
            mixed[2 * row + 1] = _mm256_unpackhi_epi16(rows[row], rows[row + SIDE / 2]);
        }
        mixed
    }
);

kernel!(
    /// Clamps the samples to bytes, and writes them to the start of eight rows.
    #[inline(always)]
    fn store(_avx2: Avx2, rows: Rows, out: &mut [u8], row_len: usize) {
        // Packing gives both rows of the left block, and then both of the right one.
        const ROW_BY_ROW: i32 = 0b11_01_10_00;
        for row in [0, 2, 4, 6] {
            let packed = _mm256_packus_epi16(rows[row], rows[row + 1]);
            let [upper, lower]: [[u8; 2 * SIDE]; 2] =
                cast(_mm256_permute4x64_epi64::<ROW_BY_ROW>(packed));
            out[row * row_len..][..2 * SIDE].copy_from_slice(&upper);
            out[(row + 1) * row_len..][..2 * SIDE].copy_from_slice(&lower);
        }
    }
);
