//! Writing to uninitialized memory.
//!
//! An ordinary store first loads its destination into the cache. A streaming store does not, which
//! halves the memory traffic for a batch that is too large to stay in the cache anyway.

use std::mem::MaybeUninit;

use crate::runtime::simd::{self, LANES};

const VECTORS_PER_TILE: usize = 3;

/// The shortest run of floats that is whole vectors, and whole pixels of one to four channels.
pub(crate) const TILE: usize = VECTORS_PER_TILE * LANES;

#[repr(C, align(32))]
struct Vector([f32; LANES]);

/// Changes one vector of a row.
///
/// Its first argument is where the vector starts in the row, less some whole [`TILE`]s. That is
/// always within the first two tiles, so a table of two tiles can hold a factor for each channel.
pub(crate) trait Change: Fn(usize, [f32; LANES]) -> [f32; LANES] {}

impl<F: Fn(usize, [f32; LANES]) -> [f32; LANES]> Change for F {}

/// Copies with ordinary stores.
pub(super) fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: the lengths are equal, and a shared and an exclusive slice cannot overlap.
    unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), to.as_mut_ptr().cast(), from.len()) }
}

/// Copies with streaming stores, where the processor has them.
///
/// # Safety
/// This thread must call [`fence`] before anything else touches `to`.
pub(super) unsafe fn stream(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        // SAFETY: any bytes are a valid `MaybeUninit`.
        let (head, body, tail) = unsafe { to.align_to_mut::<MaybeUninit<__m128i>>() };
        let (from_head, rest) = from.split_at(head.len());
        let (from_body, from_tail) = rest.as_chunks::<{ size_of::<__m128i>() }>();
        copy(from_head, head);
        assert_eq!(body.len(), from_body.len());
        for (to, from) in body.iter_mut().zip(from_body) {
            // SAFETY: `to` is aligned and ours alone, x86-64 always has SSE2, and the caller calls
            // `fence`.
            unsafe { _mm_stream_si128(to.as_mut_ptr(), bytemuck::cast(*from)) };
        }
        copy(from_tail, tail);
    }
    #[cfg(not(target_arch = "x86_64"))]
    copy(from, to);
}

/// Completes this thread's streaming stores.
pub(super) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 always has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Fills `to`, which is aligned for floats, with what `change` makes of `from`.
///
/// # Safety
/// If `streamed`, this thread must call [`fence`] before anything else touches `to`, even if
/// `change` panics.
#[inline]
pub(super) unsafe fn write_changed(
    from: &[f32],
    to: &mut [MaybeUninit<u8>],
    streamed: bool,
    change: impl Change,
) {
    #[cfg(target_arch = "x86_64")]
    if streamed && simd::level().as_avx2().is_some() {
        // SAFETY: the processor has AVX2, and the caller calls `fence`.
        return unsafe { stream_changed(from, to, change) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = streamed;
    let store = |to: &mut MaybeUninit<Vector>, vector| *to = MaybeUninit::new(Vector(vector));
    simd::vectorized!(change_vectors(from, to, change, store));
}

/// # Safety
/// The processor must have AVX2, and this thread must call [`fence`] before anything else touches
/// `to`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn stream_changed(from: &[f32], to: &mut [MaybeUninit<u8>], change: impl Change) {
    use std::arch::x86_64::_mm256_stream_ps;
    change_vectors(from, to, change, |to, vector| {
        // SAFETY: a `Vector` is aligned and ours alone, and the caller calls `fence`.
        unsafe { _mm256_stream_ps(to.as_mut_ptr().cast(), bytemuck::cast(vector)) }
    });
}

/// Writes the aligned vectors of `to` with `store`, and the floats before and after them by
/// [`copy`].
#[inline(always)]
fn change_vectors(
    from: &[f32],
    to: &mut [MaybeUninit<u8>],
    change: impl Change,
    store: impl Fn(&mut MaybeUninit<Vector>, [f32; LANES]),
) {
    // SAFETY: any bytes are a valid `MaybeUninit`.
    let (head, body, tail) = unsafe { to.align_to_mut::<MaybeUninit<Vector>>() };
    // The head is shorter than a vector. The remainder tells the compiler so, which lets it drop
    // the bounds checks in `change`.
    let head_len = head.len() / size_of::<f32>() % LANES;
    let (from_body, from_tail) = from[head_len..].as_chunks::<LANES>();
    assert_eq!(body.len(), from_body.len());
    change_part_of_vector(&from[..head_len], head, 0, &change);

    // Every tile has the same positions, so what `change` looks up for them stays in registers.
    let position_of = |vector: usize| head_len + vector * LANES;
    let (tiles, rest) = body.as_chunks_mut::<VECTORS_PER_TILE>();
    let (from_tiles, from_rest) = from_body.as_chunks::<VECTORS_PER_TILE>();
    for (to, from) in tiles.iter_mut().zip(from_tiles) {
        for vector in 0..VECTORS_PER_TILE {
            store(&mut to[vector], change(position_of(vector), from[vector]));
        }
    }
    for (vector, (to, from)) in rest.iter_mut().zip(from_rest).enumerate() {
        store(to, change(position_of(vector), *from));
    }
    change_part_of_vector(from_tail, tail, position_of(rest.len()), &change);
}

#[inline(always)]
fn change_part_of_vector(
    from: &[f32],
    to: &mut [MaybeUninit<u8>],
    position: usize,
    change: &impl Change,
) {
    if to.is_empty() {
        return;
    }
    let mut vector = [0.0; LANES];
    vector[..from.len()].copy_from_slice(from);
    let changed = change(position, vector);
    copy(bytemuck::cast_slice(&changed[..from.len()]), to);
}
