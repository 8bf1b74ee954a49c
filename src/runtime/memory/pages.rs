//! Asking for huge pages, and reading ahead of the cache.

use std::mem::MaybeUninit;

pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Asks for huge pages under `memory`. It is only advice: the contents stay as they are.
pub(super) fn prefer_huge(memory: &mut [MaybeUninit<u8>]) {
    #[cfg(target_os = "linux")]
    {
        let skip = memory.as_ptr().align_offset(HUGE_PAGE);
        let len = memory.len().saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: the range lies inside `memory`, and this advice changes neither its contents nor its mapping.
            unsafe { libc::madvise(memory[skip..].as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = memory;
}

/// Starts to load `bytes` into the cache.
pub(crate) fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in bytes.chunks(64) {
        // SAFETY: x86-64 always has SSE, and a prefetch changes nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                line.as_ptr().cast(),
            )
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = bytes;
}
