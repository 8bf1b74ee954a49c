//! From luma and chroma to red, green and blue, rounded as in libjpeg and `zune-jpeg`.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::kernel;

/// The pixels that are converted at once.
pub(super) const GROUP: usize = 32;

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
