//! Bulk casts. Bytes are read where they lie, since the payload of an npz is not aligned.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::dtype::Dtype;
use super::element::{Convert, Element, with_element};
use super::half_float;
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

#[inline(always)]
fn convert<From: Element, To>(bytes: &[u8], out: &mut [To], to: impl Fn(From) -> To) {
    for (out, bytes) in out.iter_mut().zip(bytes.chunks_exact(size_of::<From>())) {
        *out = to(bytemuck::pod_read_unaligned(bytes));
    }
}

/// Casts `bytes`, which hold as many elements of `dtype` as `out` has, wrapping on overflow.
pub(crate) fn cast_into<T: Element>(dtype: Dtype, bytes: &[u8], out: &mut [T]) {
    assert_eq!(bytes.len(), out.len() * dtype.size());
    match (dtype, T::DTYPE) {
        (from, to) if from == to => bytemuck::cast_slice_mut(out).copy_from_slice(bytes),
        (Dtype::F16, Dtype::F32) => half_float::widen(bytes, bytemuck::cast_slice_mut(out)),
        // Reading a sample ends in floats, so only these casts are worth a copy per instruction set.
        (_, Dtype::F32) => to_floats::<f32>(dtype, bytes, bytemuck::cast_slice_mut(out)),
        (_, Dtype::F64) => to_floats::<f64>(dtype, bytes, bytemuck::cast_slice_mut(out)),
        _ => {
            with_element!(dtype, From => convert(bytes, out, |value: From| T::wrapping(value.number())))
        }
    }
}

fn to_floats<T: Element>(dtype: Dtype, bytes: &[u8], out: &mut [T]) {
    with_element!(dtype, From => vectorized!(convert(bytes, out, |value: From| T::wrapping(value.number()))))
}

/// The weighted sum of two rows of `dtype`, each as long as `out`. It equals casting them first.
pub(crate) fn blend_into(dtype: Dtype, rows: [&[u8]; 2], weights: [f32; 2], out: &mut [f32]) {
    let done = if dtype == Dtype::F16 {
        half_float::blend(rows, weights, out)
    } else {
        0
    };
    with_element!(dtype, From => if done < out.len() {
        let (out, upper, lower) = (&mut out[done..], &rows[0][done * size_of::<From>()..], &rows[1][done * size_of::<From>()..]);
        let widen = |bytes: &[u8]| f32::wrapping(bytemuck::pod_read_unaligned::<From>(bytes).number());
        vectorized!(for ((out, upper), lower) in out.iter_mut().zip(upper.chunks_exact(size_of::<From>())).zip(lower.chunks_exact(size_of::<From>())) {
            *out = widen(upper) * weights[0] + widen(lower) * weights[1];
        });
    })
}

pub(super) fn clamp_into<T: Element>(dtype: Dtype, bytes: &[u8], out: &mut [T]) {
    with_element!(dtype, From => convert(bytes, out, |value: From| T::clamping(value.number())))
}

/// Lends `values` to `consume` as bytes of `dtype`, by way of `scratch`, which has as many elements.
///
/// `dtype` is a float of up to 32 bits, or u8 for values that were stored so.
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
        // Adding 2^23 leaves a whole number in the low bits, which is vectorized where a saturating cast is not.
        _ => vectorized!([bytes] for (byte, value) in bytes.iter_mut().zip(values) {
            *byte = (value + 8_388_608.0).to_bits() as u8;
        }),
    }
    consume(bytes);
}
