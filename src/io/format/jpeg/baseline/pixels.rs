//! From coefficients to pixels: a plane of samples for each component, chroma brought to the size
//! of the image, and red, green and blue, rounded as in libjpeg and `zune-jpeg`.
//!
//! Along a halved axis, a pixel takes three parts of its own sample and one of the nearest other.
//! At the image's edge, the other is its own again. Neighbouring pixels round differently, as in
//! libjpeg, so that the image gets no tint.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::{Avx2, kernel};

use super::headers::{Component, DctBlock, Headers, SIDE};
use super::huffman::Codes;
use super::idct;
use super::scan::ScanBits;
use crate::runtime::simd::vectorized;

/// The rows of samples that are kept: those of two rows of the tallest MCUs.
const KEPT_ROWS: usize = 4 * SIDE;

/// One component of the MCUs around an area, on its way from coefficients to samples.
pub(super) struct Plane {
    blocks_across: usize,
    blocks_down: usize,
    quantization: [i16; 64],
    /// The blocks of one row of MCUs, row by row.
    blocks: Vec<DctBlock>,
    /// It is even, because blocks are transformed in pairs.
    blocks_per_row: usize,
    /// The latest rows. Each takes the place of the one [`KEPT_ROWS`] above it.
    samples: Vec<u8>,
}

impl Plane {
    pub fn new(component: &Component<'_>, mcus_across: usize) -> Self {
        let blocks_per_row = (mcus_across * component.blocks_across).next_multiple_of(2);
        Self {
            blocks_across: component.blocks_across,
            blocks_down: component.blocks_down,
            quantization: component.quantization,
            blocks: vec![[0; 64]; component.blocks_down * blocks_per_row],
            blocks_per_row,
            samples: vec![0; KEPT_ROWS * blocks_per_row * SIDE + GROUP],
        }
    }

    /// Reads this component's blocks of an MCU, and keeps them if it has a column in the plane.
    #[inline(always)]
    pub fn read_blocks(
        &mut self,
        bits: &mut ScanBits<'_>,
        codes: &Codes,
        last_dc: &mut i16,
        mcu_column: Option<usize>,
    ) -> Option<()> {
        // A copy stays in a register.
        let mut dc = *last_dc;
        match mcu_column {
            Some(mcu) => {
                for down in 0..self.blocks_down {
                    let first = down * self.blocks_per_row + mcu * self.blocks_across;
                    for block in &mut self.blocks[first..][..self.blocks_across] {
                        codes.read_block::<true>(bits, &mut dc, block)?;
                    }
                }
            }
            None => {
                for _ in 0..self.blocks_down * self.blocks_across {
                    codes.read_block::<false>(bits, &mut dc, &mut [0; 64])?;
                }
            }
        }
        *last_dc = dc;
        Some(())
    }

    /// Turns the blocks that were read into samples, and clears them for the next row of MCUs.
    pub fn transform(&mut self, avx2: Avx2, mcu_row: usize) -> Option<()> {
        for down in 0..self.blocks_down {
            let start = self.start_of((mcu_row * self.blocks_down + down) * SIDE);
            let blocks = &mut self.blocks[down * self.blocks_per_row..][..self.blocks_per_row];
            idct::transform_row(avx2, blocks, &self.quantization, &mut self.samples[start..])?;
        }
        Some(())
    }

    /// One of the latest rows, followed by at least a [`GROUP`] of other samples.
    pub fn samples_from(&self, row: usize) -> &[u8] {
        &self.samples[self.start_of(row)..]
    }

    fn start_of(&self, row: usize) -> usize {
        row % KEPT_ROWS * self.blocks_per_row * SIDE
    }
}

pub(super) struct Upsampler {
    has_half_height: bool,
    has_half_width: bool,
    /// The last row of chroma that belongs to the image.
    last_row: usize,
    /// Four times the samples of a row, with the first and the last one repeated.
    sums: Vec<u16>,
    /// The samples in a row. The buffers have room for whole groups.
    count: usize,
    pixels: Vec<u8>,
}

impl Upsampler {
    /// For the first `width` pixels of a plane's rows.
    pub fn new(headers: &Headers<'_>, width: usize) -> Self {
        let rows_per_sample = headers.mcu_height() / SIDE;
        let columns_per_sample = headers.mcu_width() / SIDE;
        Self {
            has_half_height: rows_per_sample == 2,
            has_half_width: columns_per_sample == 2,
            last_row: (headers.height - 1) / rows_per_sample,
            count: width.div_ceil(columns_per_sample),
            sums: vec![0; width.div_ceil(columns_per_sample) + GROUP + 2],
            pixels: vec![0; width + 2 * GROUP],
        }
    }

    /// The chroma of each pixel in a row of the image, followed by a [`GROUP`] of others.
    pub fn row<'a>(&'a mut self, plane: &'a Plane, row: usize) -> &'a [u8] {
        let is_upper = row.is_multiple_of(2);
        let [own, other] = match (self.has_half_height, is_upper) {
            (false, _) => [row, row],
            (true, true) => [row / 2, (row / 2).saturating_sub(1)],
            (true, false) => [row / 2, (row / 2 + 1).min(self.last_row)],
        };
        let own = plane.samples_from(own);
        let other = plane.samples_from(other);
        match (self.has_half_height, self.has_half_width) {
            (false, false) => return own,
            (false, true) => self.widen(own, other, [4, 8]),
            (true, true) => self.widen(own, other, [8, 7]),
            (true, false) => self.blend(own, other, if is_upper { 1 } else { 2 }),
        }
        &self.pixels
    }

    /// Blends two rows. `rounding` is in quarters.
    fn blend(&mut self, own: &[u8], other: &[u8], rounding: u16) {
        let pixels = &mut self.pixels[..self.count];
        vectorized!({
            for ((pixel, &own), &other) in pixels.iter_mut().zip(own).zip(other) {
                *pixel = ((weighted(own.into(), other.into()) + rounding) / 4) as u8;
            }
        });
    }

    /// Blends two rows and doubles their width. `rounding` is in sixteenths, for the left and the
    /// right pixel of a sample.
    fn widen(&mut self, own: &[u8], other: &[u8], rounding: [u16; 2]) {
        let (count, sums) = (self.count, &mut self.sums[..]);
        let pairs = self.pixels.as_chunks_mut::<2>().0;
        // Whole groups spare short rows a loop over single samples.
        vectorized!({
            for start in (0..count).step_by(GROUP) {
                let (own, other) = (group_at(own, start), group_at(other, start));
                let mut group = [0; GROUP];
                for x in 0..GROUP {
                    group[x] = weighted(own[x].into(), other[x].into());
                }
                sums[start + 1..][..GROUP].copy_from_slice(&group);
            }
            sums[0] = sums[1];
            sums[count + 1] = sums[count];
            for start in (0..count).step_by(GROUP) {
                let (before, own) = (group_at(sums, start), group_at(sums, start + 1));
                let after = group_at(sums, start + 2);
                let mut group = [0; GROUP];
                for x in 0..GROUP {
                    let left = (weighted(own[x], before[x]) + rounding[0]) / 16;
                    let right = (weighted(own[x], after[x]) + rounding[1]) / 16;
                    // As one number, the two bytes need no shuffling.
                    group[x] = (left + right * 256).to_le();
                }
                pairs[start..][..GROUP].copy_from_slice(bytemuck::cast_slice(&group));
            }
        });
    }
}

#[inline(always)]
fn group_at<T>(all: &[T], start: usize) -> &[T; GROUP] {
    all[start..]
        .first_chunk()
        .expect("a row has room for its last group")
}

#[inline(always)]
fn weighted(own: u16, other: u16) -> u16 {
    3 * own + other
}

/// The pixels that are converted at once.
const GROUP: usize = 32;

/// A row's last group may write up to this many bytes beyond the row.
pub(super) const SPARE_BYTES: usize = 3 * GROUP;

/// The bytes in half a vector. Shuffles stay within a half.
const HALF: usize = 16;

/// Chroma is stored as its sum with this.
const NO_CHROMA: i16 = 128;

/// 1.402 less 1, times 2^16.
const RED_IN_RED: i16 = 26_345;
/// 1.772 less 1, times 2^15.
const BLUE_IN_BLUE: i16 = 25_297;
/// 0.34414 and 0.71414, times 2^15.
const BLUE_AND_RED_IN_GREEN: [i16; 2] = [11_277, 23_401];
/// Just under a half, times 2^15, because the sum is subtracted.
const GREEN_ROUNDING: i32 = 16_383;

/// For each third of sixteen RGB pixels and each channel, the pixel that each byte comes from.
/// A negative number gives 0, for the bytes of the other channels.
const SHUFFLES: [[[i8; HALF]; 3]; 3] = {
    let mut shuffles = [[[-1; HALF]; 3]; 3];
    let mut byte = 0;
    while byte < 3 * HALF {
        shuffles[byte / HALF][byte % 3][byte % HALF] = (byte / 3) as i8;
        byte += 1;
    }
    shuffles
};

kernel!(
    /// Converts `width` pixels of luma, blue chroma and red chroma, and the rest of the last group.
    pub(super) fn to_rgb(avx2: Avx2, planes: [&[u8]; 3], width: usize, out: &mut [u8]) {
        let groups = width.div_ceil(GROUP);
        let [luma, blue, red] = planes.map(|plane| &plane.as_chunks::<GROUP>().0[..groups]);
        let out = &mut out.as_chunks_mut::<{ 3 * GROUP }>().0[..groups];
        let zero = _mm256_setzero_si256();
        for group in 0..groups {
            let bytes: [__m256i; 3] = cast([luma[group], blue[group], red[group]]);
            let low = converted(avx2, bytes.map(|bytes| _mm256_unpacklo_epi8(bytes, zero)));
            let high = converted(avx2, bytes.map(|bytes| _mm256_unpackhi_epi8(bytes, zero)));
            let clamped = [0, 1, 2].map(|channel| _mm256_packus_epi16(low[channel], high[channel]));
            out[group] = interleaved(avx2, clamped);
        }
    }
);

kernel!(
    /// Red, green and blue of sixteen pixels, as `i16` that are not clamped yet.
    #[inline(always)]
    fn converted(_avx2: Avx2, planes: [__m256i; 3]) -> [__m256i; 3] {
        let luma = planes[0];
        let blue = _mm256_sub_epi16(planes[1], _mm256_set1_epi16(NO_CHROMA));
        let red = _mm256_sub_epi16(planes[2], _mm256_set1_epi16(NO_CHROMA));

        // Twice the product is rounded down, so that halving it can round to the nearest.
        let twice = _mm256_mulhi_epi16(_mm256_add_epi16(red, red), _mm256_set1_epi16(RED_IN_RED));
        let more_red = _mm256_srai_epi16::<1>(_mm256_add_epi16(twice, _mm256_set1_epi16(1)));
        let more_blue = _mm256_mulhrs_epi16(blue, _mm256_set1_epi16(BLUE_IN_BLUE));
        let weighted = |pairs| {
            let sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(cast(BLUE_AND_RED_IN_GREEN)));
            _mm256_srai_epi32::<15>(_mm256_add_epi32(sum, _mm256_set1_epi32(GREEN_ROUNDING)))
        };
        let less_green = _mm256_packs_epi32(
            weighted(_mm256_unpacklo_epi16(blue, red)),
            weighted(_mm256_unpackhi_epi16(blue, red)),
        );
        [
            _mm256_add_epi16(luma, _mm256_add_epi16(red, more_red)),
            _mm256_sub_epi16(luma, less_green),
            _mm256_add_epi16(luma, _mm256_add_epi16(blue, more_blue)),
        ]
    }
);

kernel!(
    /// The bytes of three channels, pixel by pixel.
    #[inline(always)]
    fn interleaved(_avx2: Avx2, channels: [__m256i; 3]) -> [u8; 3 * GROUP] {
        let mut halves = [[_mm_setzero_si128(); 3]; 2];
        for (third, shuffles) in SHUFFLES.iter().enumerate() {
            let mut bytes = _mm256_setzero_si256();
            for (&channel, &shuffle) in channels.iter().zip(shuffles) {
                bytes = _mm256_or_si256(bytes, _mm256_shuffle_epi8(channel, cast([shuffle; 2])));
            }
            halves[0][third] = _mm256_castsi256_si128(bytes);
            halves[1][third] = _mm256_extracti128_si256::<1>(bytes);
        }
        cast(halves)
    }
);
