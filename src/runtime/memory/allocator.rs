//! A global allocator that keeps large freed blocks for the next batch.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::{Mutex, MutexGuard};

use super::pages::{self, HUGE_PAGE};

const LARGE: usize = 256 << 10;
/// A cache line, so that a batch's rows are streamed in whole lines.
const ALIGN: usize = 64;
const KEPT_BLOCKS: usize = 64;
const KEPT_BYTES: usize = 2 << 30;

/// The system allocator, except that it keeps freed blocks of 256 KiB and more for reuse.
///
/// candle cannot say when the last view of a tensor is gone, but the allocator knows. Reusing a batch's
/// memory there saves the system from clearing new pages for each batch, and a tensor that you hold never
/// changes. At most 64 blocks and 2 GiB are kept. Install it with one line in your program:
///
/// ```
/// #[global_allocator] static ALLOCATOR: candle_multitask::BatchAllocator = candle_multitask::BatchAllocator::new();
/// # fn main() { assert_eq!(vec![1u8; 1 << 20].len(), 1 << 20); }
/// ```
#[derive(Debug)]
pub struct BatchAllocator(Mutex<Kept>);

/// Freed blocks, oldest first.
#[derive(Debug)]
struct Kept {
    blocks: [(*mut u8, Layout); KEPT_BLOCKS],
    len: usize,
    bytes: usize,
}

// SAFETY: the blocks are freed memory that no thread refers to.
unsafe impl Send for Kept {}

impl Kept {
    fn remove(&mut self, at: usize) -> (*mut u8, Layout) {
        let block = self.blocks[at];
        self.blocks.copy_within(at + 1..self.len, at);
        self.len -= 1;
        self.bytes -= block.1.size();
        block
    }

    fn free_oldest(&mut self) {
        let (block, layout) = self.remove(0);
        // SAFETY: kept blocks came from `System` with the layout kept beside them, and are unused.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The block that serves `layout`, if it is one to keep. Sizes round up by at most an eighth, so that near ones
/// share, and a block that can hold a huge page starts on one.
fn block_for(layout: Layout) -> Option<Layout> {
    let keeps = (LARGE..=KEPT_BYTES / 2).contains(&layout.size()) && layout.align() <= ALIGN;
    keeps
        .then(|| {
            layout
                .size()
                .next_multiple_of(1 << (layout.size().ilog2() - 3))
        })
        .and_then(|size| {
            Layout::from_size_align(size, if size < HUGE_PAGE { ALIGN } else { HUGE_PAGE }).ok()
        })
}

impl BatchAllocator {
    /// An allocator that keeps nothing yet.
    pub const fn new() -> Self {
        Self(Mutex::new(Kept {
            blocks: [(std::ptr::null_mut(), Layout::new::<u8>()); KEPT_BLOCKS],
            len: 0,
            bytes: 0,
        }))
    }

    /// Gives up rather than wait for long: the system allocator can always serve instead.
    fn kept(&self) -> Option<MutexGuard<'_, Kept>> {
        (0..1000).find_map(|_| self.0.try_lock().ok())
    }

    /// Tries again without the kept blocks if the system has no memory.
    fn insist(&self, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let start = allocate();
        let Some(mut kept) = start.is_null().then(|| self.kept()).flatten() else {
            return start;
        };
        (0..kept.len).for_each(|_| kept.free_oldest());
        allocate()
    }

    fn reuse(&self, block: Layout) -> Option<*mut u8> {
        let mut kept = self.kept()?;
        let at = kept.blocks[..kept.len]
            .iter()
            .rposition(|old| old.1 == block)?;
        Some(kept.remove(at).0)
    }
}

impl Default for BatchAllocator {
    fn default() -> Self {
        Self::new()
    }
}

// SAFETY: every block comes from `System` with `block_for(layout)` or else `layout`, which is at least as large and
// as aligned as asked for, and returns to it with the same. A kept block is handed out once, under the lock.
unsafe impl GlobalAlloc for BatchAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(block) = block_for(layout) else {
            // SAFETY: the caller's size is not zero.
            return self.insist(|| unsafe { System.alloc(layout) });
        };
        self.reuse(block).unwrap_or_else(|| {
            // SAFETY: a block is no smaller than what the caller asked for.
            let start = self.insist(|| unsafe { System.alloc(block) });
            if !start.is_null() {
                // SAFETY: this is the block just allocated, seen as uninitialized bytes.
                pages::prefer_huge(unsafe {
                    std::slice::from_raw_parts_mut(start.cast(), block.size())
                });
            }
            start
        })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's size is not zero, and a block from `alloc` is ours and holds that many bytes.
        unsafe {
            if block_for(layout).is_none() {
                return self.insist(|| System.alloc_zeroed(layout));
            }
            let start = self.alloc(layout);
            if !start.is_null() {
                start.write_bytes(0, layout.size());
            }
            start
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        let block = block_for(layout);
        let Some((block, mut kept)) = block.and_then(|block| Some((block, self.kept()?))) else {
            // SAFETY: this is the layout that `System` was given for `start`.
            return unsafe { System.dealloc(start, block.unwrap_or(layout)) };
        };
        while kept.len == KEPT_BLOCKS || kept.bytes + block.size() > KEPT_BYTES {
            kept.free_oldest();
        }
        let at = kept.len;
        kept.blocks[at] = (start, block);
        kept.len += 1;
        kept.bytes += block.size();
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a valid layout with this alignment.
        let resized = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        let (old, new) = (
            block_for(layout).unwrap_or(layout),
            block_for(resized).unwrap_or(resized),
        );
        if old.align() == new.align() {
            // SAFETY: `System` gave `start` with `old`, and afterwards knows it by `new`.
            return unsafe { System.realloc(start, old, new.size()) };
        }
        // SAFETY: the new block is distinct from the old, and both hold the bytes copied.
        unsafe {
            let moved = self.alloc(resized);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(start, size.min(layout.size()));
                self.dealloc(start, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_block_is_reused_cleared_and_survives_growing() {
        let (allocator, layout) = (
            BatchAllocator::new(),
            Layout::array::<u8>(LARGE + 1).unwrap(),
        );
        // SAFETY: each block is used within its size and freed once, with its layout.
        unsafe {
            let first = allocator.alloc(layout);
            first.write_bytes(7, layout.size());
            allocator.dealloc(first, layout);
            let second = allocator.alloc_zeroed(layout);
            assert_eq!((second, *second.add(LARGE)), (first, 0));
            *second = 9;
            let grown = allocator.realloc(second, layout, 4 * LARGE);
            let shrunk = allocator.realloc(grown, Layout::array::<u8>(4 * LARGE).unwrap(), 8);
            assert_eq!(*shrunk, 9);
            allocator.dealloc(shrunk, Layout::array::<u8>(8).unwrap());
        }
    }
}
