//! An allocator for the many small blocks that a sample's plan is made of.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGEST_SMALL: usize = 16 << 10;

/// The system allocator, except that small blocks come from mimalloc.
///
/// Workers make a batch's plans, and the thread that trains drops them. glibc takes the worker's
/// lock for each such block, and mimalloc takes none.
pub struct SmallBlockAllocator;

fn is_small(size: usize) -> bool {
    size <= LARGEST_SMALL
}

// SAFETY: a block's size decides which of the two allocators has it, and `realloc` moves a block
// whose size changes sides. Each is given only its own blocks, with the caller's promises.
unsafe impl GlobalAlloc for SmallBlockAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            match is_small(layout.size()) {
                true => MiMalloc.alloc(layout),
                false => System.alloc(layout),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            match is_small(layout.size()) {
                true => MiMalloc.alloc_zeroed(layout),
                false => System.alloc_zeroed(layout),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match is_small(layout.size()) {
                true => MiMalloc.dealloc(start, layout),
                false => System.dealloc(start, layout),
            }
        }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above. The caller promises that `new_size` makes a valid layout, and a new
        // block is distinct from the old, and holds the bytes that are copied.
        unsafe {
            match [layout.size(), new_size].map(is_small) {
                [true, true] => MiMalloc.realloc(start, layout, new_size),
                [false, false] => System.realloc(start, layout, new_size),
                _ => {
                    let moved =
                        self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(start, new_size.min(layout.size()));
                        self.dealloc(start, layout);
                    }
                    moved
                }
            }
        }
    }
}
