//! Bulk casts. Bytes are read where they lie, since the payload of an npz is not aligned.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::dtype::{Dtype, Element, with_element};
use crate::runtime::simd::vectorized;

/// What a cast does with a value that the new type cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// Integers keep their low bits and floats become infinite, as in NumPy.
    #[default]
    Wrap,
    /// The value becomes the type's nearest bound.
    Clamp,
}

/// Reads each element of `bytes`, and writes what `convert` makes of it.
#[inline(always)]
fn convert_each<From: Element, To>(bytes: &[u8], out: &mut [To], convert: impl Fn(From) -> To) {
    for (out, bytes) in out.iter_mut().zip(bytes.chunks_exact(size_of::<From>())) {
        *out = convert(bytemuck::pod_read_unaligned(bytes));
    }
}

#[inline(always)]
fn wrap<From: Element, To: Element>(value: From) -> To {
    To::wrapping(value.number())
}

#[inline(always)]
fn clamp<From: Element, To: Element>(value: From) -> To {
    To::clamping(value.number())
}

/// Casts `bytes`, which hold as many elements of `dtype` as `out` has, wrapping on overflow.
pub(crate) fn cast_into<T: Element>(dtype: Dtype, bytes: &[u8], out: &mut [T]) {
    assert_eq!(bytes.len(), out.len() * dtype.size());
    match (dtype, T::DTYPE) {
        (from, to) if from == to => bytemuck::cast_slice_mut(out).copy_from_slice(bytes),
        (Dtype::F16, Dtype::F32) => widen_halves(bytes, bytemuck::cast_slice_mut(out)),
        // Samples are read as floats, so only these casts are compiled for each instruction set.
        (_, Dtype::F32) => cast_vectorized::<f32>(dtype, bytes, bytemuck::cast_slice_mut(out)),
        (_, Dtype::F64) => cast_vectorized::<f64>(dtype, bytes, bytemuck::cast_slice_mut(out)),
        _ => with_element!(dtype, From => convert_each(bytes, out, wrap::<From, T>)),
    }
}

fn cast_vectorized<T: Element>(dtype: Dtype, bytes: &[u8], out: &mut [T]) {
    with_element!(dtype, From => vectorized!(convert_each(bytes, out, wrap::<From, T>)))
}

/// Like [`cast_into`], but clamps on overflow.
pub(super) fn clamp_into<T: Element>(dtype: Dtype, bytes: &[u8], out: &mut [T]) {
    with_element!(dtype, From => convert_each(bytes, out, clamp::<From, T>))
}

/// Writes the weighted sum of two rows of `dtype`, each as long as `out`.
///
/// The result has the same bits as if the rows had been cast to f32 first.
pub(crate) fn blend_into(dtype: Dtype, rows: [&[u8]; 2], weights: [f32; 2], out: &mut [f32]) {
    let done = if dtype == Dtype::F16 {
        blend_halves(rows, weights, out)
    } else {
        0
    };
    if done < out.len() {
        with_element!(dtype, From => {
            let upper = &rows[0][done * size_of::<From>()..];
            let lower = &rows[1][done * size_of::<From>()..];
            blend_rows::<From>(upper, lower, weights, &mut out[done..])
        })
    }
}

fn blend_rows<From: Element>(upper: &[u8], lower: &[u8], weights: [f32; 2], out: &mut [f32]) {
    let widen = |bytes: &[u8]| wrap::<From, f32>(bytemuck::pod_read_unaligned(bytes));
    vectorized!({
        let upper = upper.chunks_exact(size_of::<From>());
        let lower = lower.chunks_exact(size_of::<From>());
        for ((out, upper), lower) in out.iter_mut().zip(upper).zip(lower) {
            *out = widen(upper) * weights[0] + widen(lower) * weights[1];
        }
    });
}

/// Calls `consume` with `values` as bytes of `dtype`. `scratch` must have as many elements.
///
/// `dtype` is a float of up to 32 bits, or u8 if the values are whole numbers from 0 to 255.
#[inline]
pub(crate) fn narrow(
    values: &[f32],
    dtype: Dtype,
    scratch: &mut [f32],
    consume: impl FnOnce(&[u8]),
) {
    let bytes = &mut bytemuck::cast_slice_mut::<f32, u8>(scratch)[..values.len() * dtype.size()];
    match dtype {
        Dtype::F32 => return consume(bytemuck::cast_slice(values)),
        Dtype::F16 => bytemuck::cast_slice_mut::<u8, f16>(bytes).convert_from_f32_slice(values),
        Dtype::BF16 => bytemuck::cast_slice_mut::<u8, bf16>(bytes).convert_from_f32_slice(values),
        _ => vectorized!([bytes] for (byte, &value) in bytes.iter_mut().zip(values) {
            *byte = nearest_byte(value);
        }),
    }
    consume(bytes);
}

/// Rounds halves to even, and NaN to 0. It is vectorized, which a cast is not.
#[inline(always)]
fn nearest_byte(value: f32) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < 255.0 { value } else { 255.0 };
    // From 2²³ on, neighbouring f32 values are 1 apart, so the sum's lowest bits are the number.
    const TWO_TO_THE_23: f32 = 8_388_608.0;
    (value + TWO_TO_THE_23).to_bits() as u8
}

/// Converts `bytes`, which hold as many f16 values as `out` has room for, with the processor's own
/// instruction, which plain loops do not compile to.
fn widen_halves(bytes: &[u8], out: &mut [f32]) {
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
fn blend_halves(rows: [&[u8]; 2], weights: [f32; 2], out: &mut [f32]) -> usize {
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
