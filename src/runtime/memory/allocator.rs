//! A global allocator that keeps large freed blocks for the next batch.

use std::alloc::{GlobalAlloc, Layout};
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

use super::SmallBlockAllocator;
use super::pages::{self, CACHE_LINE, HUGE_PAGE};

const MOST_KEPT_BLOCKS: usize = 64;
const MOST_KEPT_BYTES: usize = 2 << 30;

/// The sizes of the blocks that are kept.
const KEPT_SIZES: RangeInclusive<usize> = 256 << 10..=MOST_KEPT_BYTES / 2;

/// Sizes are rounded up to one of this many steps between two powers of two, so that batches of
/// changing shapes share their blocks. The pages that no batch reaches cost nothing.
const STEPS_PER_DOUBLING: usize = 2;
const LOCK_ATTEMPTS: usize = 1000;

/// The system allocator, except that it keeps freed blocks of 256 KiB and more for reuse, and takes
/// small ones from mimalloc.
///
/// candle cannot say when the last view of a tensor is gone, but the allocator knows. Reusing a
/// batch's memory there saves the system from clearing new pages for each batch, and a tensor that
/// you hold never changes. At most 64 blocks and 2 GiB are kept. Install it in your program:
///
/// ```
/// use candle_multitask::BatchAllocator;
///
/// #[global_allocator]
/// static ALLOCATOR: BatchAllocator = BatchAllocator::new();
/// # fn main() { assert_eq!(vec![1u8; 1 << 20].len(), 1 << 20); }
/// ```
#[derive(Debug)]
pub struct BatchAllocator(Mutex<KeptBlocks>);

/// Memory that came from the inner allocator, [`SmallBlockAllocator`], with this layout.
#[derive(Clone, Copy, Debug)]
struct KeptBlock {
    start: *mut u8,
    layout: Layout,
}

/// Freed blocks, oldest first. They are in an array, because an allocator cannot use a `Vec`.
#[derive(Debug)]
struct KeptBlocks {
    blocks: [KeptBlock; MOST_KEPT_BLOCKS],
    len: usize,
    bytes: usize,
}

// SAFETY: the blocks are freed memory that no thread refers to.
unsafe impl Send for KeptBlocks {}

impl KeptBlocks {
    const fn new() -> Self {
        let unused = KeptBlock {
            start: std::ptr::null_mut(),
            layout: Layout::new::<u8>(),
        };
        Self {
            blocks: [unused; MOST_KEPT_BLOCKS],
            len: 0,
            bytes: 0,
        }
    }

    /// Keeps a block that nothing refers to, in place of the oldest ones if there is no room.
    fn push(&mut self, block: KeptBlock) {
        let size = block.layout.size();
        while self.len == MOST_KEPT_BLOCKS || self.bytes + size > MOST_KEPT_BYTES {
            self.free_oldest();
        }
        self.blocks[self.len] = block;
        self.len += 1;
        self.bytes += size;
    }

    /// Takes out the newest block of this layout.
    fn take(&mut self, layout: Layout) -> Option<KeptBlock> {
        let index = self.blocks[..self.len]
            .iter()
            .rposition(|block| block.layout == layout)?;
        Some(self.remove(index))
    }

    fn remove(&mut self, index: usize) -> KeptBlock {
        let block = self.blocks[index];
        self.blocks.copy_within(index + 1..self.len, index);
        self.len -= 1;
        self.bytes -= block.layout.size();
        block
    }

    fn free_oldest(&mut self) {
        let block = self.remove(0);
        // SAFETY: a kept block came from the inner allocator with its layout, and nothing refers to
        // it.
        unsafe { SmallBlockAllocator.dealloc(block.start, block.layout) }
    }

    fn free_all(&mut self) {
        while self.len > 0 {
            self.free_oldest();
        }
    }
}

/// The size of the blocks that serve requests of about so many bytes, which is not 0.
pub(super) fn shared_size(bytes: usize) -> usize {
    bytes.next_multiple_of((1usize << bytes.ilog2()).div_ceil(STEPS_PER_DOUBLING))
}

/// The layout of the block that serves a request, if the request is of a kind that is kept.
fn kept_layout(request: Layout) -> Option<Layout> {
    if !KEPT_SIZES.contains(&request.size()) || request.align() > CACHE_LINE {
        return None;
    }
    let size = shared_size(request.size());
    // A batch's rows are streamed in whole cache lines, and only aligned pages can be huge.
    let align = if size < HUGE_PAGE {
        CACHE_LINE
    } else {
        HUGE_PAGE
    };
    Layout::from_size_align(size, align).ok()
}

/// The layout that the inner allocator is given for a request.
fn system_layout(request: Layout) -> Layout {
    kept_layout(request).unwrap_or(request)
}

impl BatchAllocator {
    /// An allocator that keeps nothing yet.
    pub const fn new() -> Self {
        Self(Mutex::new(KeptBlocks::new()))
    }

    /// Returns the blocks that it keeps to the system.
    pub(super) fn free_kept_blocks(&mut self) {
        if let Ok(kept) = self.0.get_mut() {
            kept.free_all();
        }
    }

    /// Gives up rather than wait for long, since the system allocator can always serve instead.
    fn try_lock(&self) -> Option<MutexGuard<'_, KeptBlocks>> {
        (0..LOCK_ATTEMPTS).find_map(|_| self.0.try_lock().ok())
    }

    fn reuse(&self, layout: Layout) -> Option<KeptBlock> {
        self.try_lock()?.take(layout)
    }

    /// Calls `allocate`. If the system has no memory, frees the kept blocks and calls it again.
    fn with_retry(&self, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let start = allocate();
        if start.is_null()
            && let Some(mut kept) = self.try_lock()
        {
            kept.free_all();
            return allocate();
        }
        start
    }
}

impl Default for BatchAllocator {
    fn default() -> Self {
        Self::new()
    }
}

// SAFETY: every block comes from the inner allocator with `system_layout(request)`, which is at
// least as large and as aligned as the request, and returns to it with the same layout. A kept
// block is handed out once, under the lock.
unsafe impl GlobalAlloc for BatchAllocator {
    unsafe fn alloc(&self, request: Layout) -> *mut u8 {
        let Some(layout) = kept_layout(request) else {
            // SAFETY: the caller's size is not zero.
            return self.with_retry(|| unsafe { SmallBlockAllocator.alloc(request) });
        };
        if let Some(block) = self.reuse(layout) {
            return block.start;
        }
        // SAFETY: the size is no smaller than the caller's.
        let start = self.with_retry(|| unsafe { SmallBlockAllocator.alloc(layout) });
        if !start.is_null() {
            // SAFETY: this is the block just allocated, seen as uninitialized bytes.
            let memory = unsafe { std::slice::from_raw_parts_mut(start.cast(), layout.size()) };
            pages::prefer_huge(memory);
        }
        start
    }

    unsafe fn alloc_zeroed(&self, request: Layout) -> *mut u8 {
        if kept_layout(request).is_none() {
            // SAFETY: the caller's size is not zero.
            return self.with_retry(|| unsafe { SmallBlockAllocator.alloc_zeroed(request) });
        }
        // SAFETY: the caller's size is not zero.
        let start = unsafe { self.alloc(request) };
        if !start.is_null() {
            // SAFETY: the block is ours, and holds that many bytes.
            unsafe { start.write_bytes(0, request.size()) };
        }
        start
    }

    unsafe fn dealloc(&self, start: *mut u8, request: Layout) {
        if let Some(layout) = kept_layout(request)
            && let Some(mut kept) = self.try_lock()
        {
            kept.push(KeptBlock { start, layout });
        } else {
            // SAFETY: this is the layout that the inner allocator was given for `start`.
            unsafe { SmallBlockAllocator.dealloc(start, system_layout(request)) }
        }
    }

    unsafe fn realloc(&self, start: *mut u8, request: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `new_size` makes a valid layout with this alignment.
        let new_request = unsafe { Layout::from_size_align_unchecked(new_size, request.align()) };
        let old_layout = system_layout(request);
        let new_layout = system_layout(new_request);
        if old_layout.align() == new_layout.align() {
            // SAFETY: the inner allocator gave `start` with `old_layout`, and now knows it by
            // `new_layout`.
            return unsafe { SmallBlockAllocator.realloc(start, old_layout, new_layout.size()) };
        }
        // SAFETY: the new block is distinct from the old, and both hold the bytes copied.
        unsafe {
            let moved = self.alloc(new_request);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(start, new_size.min(request.size()));
                self.dealloc(start, request);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    const LARGE: usize = *KEPT_SIZES.start();

    fn bytes(size: usize) -> Layout {
        Layout::array::<u8>(size).unwrap()
    }

    #[test]
    fn a_freed_block_is_reused_cleared_and_survives_growing() {
        let allocator = BatchAllocator::new();
        let layout = bytes(LARGE + 1);
        // SAFETY: each block is used within its size and freed once, with its layout.
        unsafe {
            let first = allocator.alloc(layout);
            first.write_bytes(7, layout.size());
            allocator.dealloc(first, layout);

            let second = allocator.alloc_zeroed(layout);
            assert_eq!(second, first);
            assert_eq!(*second.add(LARGE), 0);

            *second = 9;
            let grown = allocator.realloc(second, layout, 4 * LARGE);
            let shrunk = allocator.realloc(grown, bytes(4 * LARGE), 8);
            assert_eq!(*shrunk, 9);
            allocator.dealloc(shrunk, bytes(8));
        }
    }

    #[test]
    fn a_thread_that_cannot_get_the_lock_is_served_by_the_system() {
        let allocator = BatchAllocator::new();
        let kept = allocator.0.lock().unwrap();
        // SAFETY: the block is used within its size and freed once, with its layout.
        unsafe {
            let start = allocator.alloc_zeroed(bytes(LARGE));
            assert_eq!(*start.add(LARGE - 1), 0);
            allocator.dealloc(start, bytes(LARGE));
        }
        assert_eq!(kept.len, 0);
    }

    /// Holds several blocks at once, marks both ends of each, and checks that no other thread has
    /// written to them by the time that they are resized and freed.
    fn use_blocks(allocator: &BatchAllocator, mark: u8, round: usize) {
        let sizes: [usize; 12] = std::array::from_fn(|index| LARGE * (1 + (round + index) % 9));
        // SAFETY: each block is used within its size and freed once, with its layout.
        unsafe {
            let starts = sizes.map(|size| {
                let start = allocator.alloc(bytes(size));
                *start = mark;
                *start.add(size - 1) = mark;
                start
            });
            thread::yield_now();
            for (index, (mut start, mut size)) in starts.into_iter().zip(sizes).enumerate() {
                assert_eq!([*start, *start.add(size - 1)], [mark; 2]);
                if index == 0 {
                    start = allocator.realloc(start, bytes(size), size + LARGE);
                    assert_eq!([*start, *start.add(size - 1)], [mark; 2]);
                    size += LARGE;
                }
                allocator.dealloc(start, bytes(size));
            }
        }
    }

    #[test]
    fn contending_threads_never_share_a_block() {
        const THREADS: u8 = 12;
        let allocator = &BatchAllocator::new();
        let start_together = &Barrier::new(THREADS.into());
        thread::scope(|scope| {
            for mark in 1..=THREADS {
                scope.spawn(move || {
                    start_together.wait();
                    for round in 0..100 {
                        use_blocks(allocator, mark, round);
                    }
                });
            }
        });

        let mut kept = allocator.0.lock().unwrap();
        let blocks = &kept.blocks[..kept.len];
        let distinct: std::collections::HashSet<_> =
            blocks.iter().map(|block| block.start).collect();
        assert!(!blocks.is_empty());
        assert_eq!(distinct.len(), blocks.len());
        assert_eq!(
            kept.bytes,
            blocks
                .iter()
                .map(|block| block.layout.size())
                .sum::<usize>()
        );
        kept.free_all();
    }
}
