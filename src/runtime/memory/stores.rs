//! Writing to uninitialized memory, through the cache or past it.

use std::mem::MaybeUninit;

use crate::runtime::simd::{self, LANES};

/// Whole vectors, and whole pixels of one to four channels.
pub(crate) const TILE: usize = 3 * LANES;

pub(super) fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: the lengths are equal, and a shared and an exclusive slice cannot overlap.
    unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), to.as_mut_ptr().cast(), from.len()) }
}

/// Copies without first loading the destination into the cache, which halves the memory traffic.
///
/// # Safety
/// This thread must call [`settle`] before anything else touches `to`.
pub(super) unsafe fn stream(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        // SAFETY: any bytes are a valid `MaybeUninit`.
        let (head, body, tail) = unsafe { to.align_to_mut::<MaybeUninit<__m128i>>() };
        let (from_head, rest) = from.split_at(head.len());
        let (from_body, from_tail) = rest.as_chunks::<16>();
        copy(from_head, head);
        assert_eq!(body.len(), from_body.len());
        for (to, from) in body.iter_mut().zip(from_body) {
            // SAFETY: `to` is aligned and ours alone, x86-64 always has SSE2, and the caller fences.
            unsafe { _mm_stream_si128(to.as_mut_ptr(), bytemuck::cast(*from)) };
        }
        copy(from_tail, tail);
    }
    #[cfg(not(target_arch = "x86_64"))]
    copy(from, to);
}

#[repr(C, align(32))]
struct Vector([f32; LANES]);

/// Changes a vector of a row. It is told where the vector starts, less any whole [`TILE`]s: always within the first two.
pub(crate) trait Change: Fn(usize, [f32; LANES]) -> [f32; LANES] {}

impl<F: Fn(usize, [f32; LANES]) -> [f32; LANES]> Change for F {}

/// Fills `to`, which is aligned for floats, with what `change` makes of `from`.
///
/// # Safety
/// If `streamed`, as for [`stream`].
#[inline]
pub(super) unsafe fn write_changed(
    from: &[f32],
    to: &mut [MaybeUninit<u8>],
    streamed: bool,
    change: impl Change,
) {
    #[cfg(target_arch = "x86_64")]
    if streamed && simd::level().as_avx2().is_some() {
        #[target_feature(enable = "avx2")]
        fn past_cache(from: &[f32], to: &mut [MaybeUninit<u8>], change: impl Change) {
            // SAFETY: a `Vector` is aligned and ours alone, and the caller fences.
            each_vector(from, to, change, |to, vector| unsafe {
                std::arch::x86_64::_mm256_stream_ps(to.as_mut_ptr().cast(), bytemuck::cast(vector));
            });
        }
        // SAFETY: the processor has AVX2.
        return unsafe { past_cache(from, to, change) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = streamed;
    simd::vectorized!(each_vector(from, to, change, |to, vector| *to =
        MaybeUninit::new(Vector(vector))));
}

#[inline(always)]
fn each_vector(
    from: &[f32],
    to: &mut [MaybeUninit<u8>],
    change: impl Change,
    store: impl Fn(&mut MaybeUninit<Vector>, [f32; LANES]),
) {
    // SAFETY: any bytes are a valid `MaybeUninit`.
    let (head, body, tail) = unsafe { to.align_to_mut::<MaybeUninit<Vector>>() };
    let first = head.len() / size_of::<f32>() % LANES;
    let (from_body, from_tail) = from[first..].as_chunks::<LANES>();
    assert_eq!(body.len(), from_body.len());
    part_of_vector(&from[..first], head, 0, &change);
    let ((tiles, rest), (from_tiles, from_rest)) = (
        body.as_chunks_mut::<{ TILE / LANES }>(),
        from_body.as_chunks::<{ TILE / LANES }>(),
    );
    for (to, from) in tiles.iter_mut().zip(from_tiles) {
        for vector in 0..TILE / LANES {
            store(
                &mut to[vector],
                change(first + vector * LANES, from[vector]),
            );
        }
    }
    for (vector, (to, from)) in rest.iter_mut().zip(from_rest).enumerate() {
        store(to, change(first + vector * LANES, *from));
    }
    part_of_vector(from_tail, tail, first + rest.len() * LANES, &change);
}

#[inline(always)]
fn part_of_vector(from: &[f32], to: &mut [MaybeUninit<u8>], at: usize, change: &impl Change) {
    if !to.is_empty() {
        let mut vector = [0.0; LANES];
        vector[..from.len()].copy_from_slice(from);
        copy(bytemuck::cast_slice(&change(at, vector)[..from.len()]), to);
    }
}

/// Completes this thread's [`stream`] copies.
pub(super) fn settle() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 always has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
