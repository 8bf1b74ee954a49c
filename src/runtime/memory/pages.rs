//! Asking for huge pages, and loading memory into the cache before it is needed.

use std::mem::MaybeUninit;

pub(super) const CACHE_LINE: usize = 64;
pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Asks for huge pages under `memory`. It is only advice: the contents stay as they are.
#[cfg(target_os = "linux")]
pub(super) fn prefer_huge(memory: &mut [MaybeUninit<u8>]) {
    let first_page = memory.as_ptr().align_offset(HUGE_PAGE);
    let whole_pages = memory.len().saturating_sub(first_page) / HUGE_PAGE;
    if whole_pages > 0 {
        let start = memory[first_page..].as_mut_ptr().cast();
        // SAFETY: the range lies inside `memory`, and this advice changes neither its contents nor
        // its mapping.
        unsafe { libc::madvise(start, whole_pages * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn prefer_huge(_memory: &mut [MaybeUninit<u8>]) {}

/// Starts to load `bytes` into the cache.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8]) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    for line in bytes.chunks(CACHE_LINE) {
        // SAFETY: x86-64 always has SSE, and a prefetch changes nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn prefetch(_bytes: &[u8]) {}
