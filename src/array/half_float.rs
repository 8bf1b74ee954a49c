//! f16 to f32 with the processor's own instruction, which compilers do not reach from plain loops.

use half::f16;

pub(super) fn widen(bytes: &[u8], out: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    let done = crate::runtime::simd::level()
        .as_avx2()
        .map_or(0, |avx2| widen_eights(avx2, bytes, out));
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    for (out, bits) in out[done..].iter_mut().zip(bytes[2 * done..].as_chunks().0) {
        *out = f16::from_ne_bytes(*bits).to_f32();
    }
}

/// Starts on the weighted sum of two rows, and returns how many values of it are done.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn blend(rows: [&[u8]; 2], weights: [f32; 2], out: &mut [f32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::runtime::simd::level().as_avx2() {
        return blend_eights(avx2, rows, weights, out);
    }
    0
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn blend_eights(_avx2: Avx2, rows: [&[u8]; 2], weights: [f32; 2], out: &mut [f32]) -> usize {
        use std::arch::x86_64::*;
        let weighted = |bits: [u8; 16], weight| {
            _mm256_mul_ps(
                _mm256_cvtph_ps(bytemuck::cast(bits)),
                _mm256_set1_ps(weight),
            )
        };
        let (upper, lower) = (rows[0].as_chunks().0, rows[1].as_chunks().0);
        for ((out, &upper), &lower) in out.as_chunks_mut::<8>().0.iter_mut().zip(upper).zip(lower) {
            *out = bytemuck::cast(_mm256_add_ps(
                weighted(upper, weights[0]),
                weighted(lower, weights[1]),
            ));
        }
        out.len() / 8 * 8
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// Returns how many values it has converted.
    fn widen_eights(_avx2: Avx2, bytes: &[u8], out: &mut [f32]) -> usize {
        for (out, bits) in out
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip(bytes.as_chunks::<16>().0)
        {
            *out = bytemuck::cast(std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(*bits)));
        }
        out.len() / 8 * 8
    }
);
