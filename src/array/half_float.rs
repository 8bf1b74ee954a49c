//! Converts f16 to f32 with the processor's own instruction, which plain loops do not compile to.

use half::f16;

/// Converts `bytes`, which hold as many f16 values as `out` has room for.
pub(super) fn widen(bytes: &[u8], out: &mut [f32]) {
    let done = widen_whole_vectors(bytes, out);
    let rest = bytes[done * size_of::<f16>()..].as_chunks().0;
    for (out, bits) in out[done..].iter_mut().zip(rest) {
        *out = f16::from_ne_bytes(*bits).to_f32();
    }
}

/// Converts as many values as vector instructions can, and returns their number.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn widen_whole_vectors(bytes: &[u8], out: &mut [f32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::runtime::simd::level().as_avx2() {
        return widen_eights(avx2, bytes, out);
    }
    0
}

/// Writes as much of the weighted sum of two f16 rows as vector instructions can, and returns the
/// number of values written.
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
    /// Converts one vector, for a loop that uses the values at once.
    #[inline(always)]
    pub(crate) fn widen_eight_halves(_avx2: Avx2, bits: &[u8; 16]) -> [f32; 8] {
        bytemuck::cast(std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(*bits)))
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn widen_eights(_avx2: Avx2, bytes: &[u8], out: &mut [f32]) -> usize {
        use std::arch::x86_64::_mm256_cvtph_ps;

        let halves = bytes.as_chunks::<16>().0;
        let vectors = out.as_chunks_mut::<8>().0;
        for (vector, bits) in vectors.iter_mut().zip(halves) {
            *vector = bytemuck::cast(_mm256_cvtph_ps(bytemuck::cast(*bits)));
        }
        vectors.len() * 8
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn blend_eights(_avx2: Avx2, rows: [&[u8]; 2], weights: [f32; 2], out: &mut [f32]) -> usize {
        use std::arch::x86_64::*;

        let weighted = |bits: [u8; 16], weight| {
            let widened = _mm256_cvtph_ps(bytemuck::cast(bits));
            _mm256_mul_ps(widened, _mm256_set1_ps(weight))
        };
        let upper = rows[0].as_chunks().0;
        let lower = rows[1].as_chunks().0;
        let vectors = out.as_chunks_mut::<8>().0;
        for ((vector, &upper), &lower) in vectors.iter_mut().zip(upper).zip(lower) {
            let sum = _mm256_add_ps(weighted(upper, weights[0]), weighted(lower, weights[1]));
            *vector = bytemuck::cast(sum);
        }
        vectors.len() * 8
    }
);
