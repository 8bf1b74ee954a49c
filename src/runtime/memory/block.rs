//! One allocation, from the global allocator or from a pool that gets it back.

use std::alloc::{self, GlobalAlloc, Layout};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::slice;
use std::sync::{Arc, Weak};

use super::pages::{self, CACHE_LINE};
use super::pinned::{PinnedLoan, PinnedPool};
use super::scratch::out_of_memory;
use super::{BatchAllocator, stores};
use crate::error::Result;

/// Keeps the blocks that have been dropped for the next ones, whatever the global allocator is.
#[derive(Default)]
pub(crate) struct BlockPool(BatchAllocator);

impl Drop for BlockPool {
    fn drop(&mut self) {
        self.0.free_kept_blocks();
    }
}

/// Memory that may not have been written yet.
pub(crate) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    owner: Owner,
}

enum Owner {
    Global,
    /// It is weak so that a block which is held for long does not keep the pool's other blocks too.
    Pool(Weak<BlockPool>),
    Pinned {
        _loan: PinnedLoan,
    },
}

// SAFETY: a block owns its allocation, and gives out no reference into it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// Memory for a `Vec` whose elements have this size. `bytes` may not be 0.
    pub fn for_vec(bytes: usize, element_size: usize) -> Result<Self> {
        let layout = layout_of(bytes, element_size)?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) });
        let start = start.ok_or_else(|| out_of_memory(bytes))?;
        let mut block = Self {
            start,
            layout,
            owner: Owner::Global,
        };
        pages::prefer_huge(block.memory());
        Ok(block)
    }

    /// Memory that starts on a cache line, and goes back to `pool`. `bytes` may not be 0.
    pub fn from_pool(bytes: usize, pool: &Arc<BlockPool>) -> Result<Self> {
        let layout = layout_of(bytes, CACHE_LINE)?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { pool.0.alloc(layout) });
        Ok(Self {
            start: start.ok_or_else(|| out_of_memory(bytes))?,
            layout,
            owner: Owner::Pool(Arc::downgrade(pool)),
        })
    }

    /// Memory to upload from, which goes back to `pool`. `bytes` may not be 0.
    pub fn pinned(bytes: usize, pool: &Arc<PinnedPool>) -> Result<Self> {
        let layout = layout_of(bytes, CACHE_LINE)?;
        let (start, _loan) = pool.lend(bytes)?;
        let owner = Owner::Pinned { _loan };
        Ok(Self {
            start,
            layout,
            owner,
        })
    }

    pub(super) fn is_pinned(&self) -> bool {
        matches!(self.owner, Owner::Pinned { .. })
    }

    /// A block that starts with a copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Self::joining(&[bytes])
    }

    /// A block that starts with copies of `parts`, end to end.
    pub fn joining(parts: &[&[u8]]) -> Result<Self> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let mut block = Self::from_pool(len.max(1), &Arc::default())?;
        let mut start = 0;
        for part in parts {
            stores::copy(part, &mut block.memory()[start..][..part.len()]);
            start += part.len();
        }
        Ok(block)
    }

    /// Where it starts. That stays the same, and the memory stays valid, until it is dropped.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(super) fn len(&self) -> usize {
        self.layout.size()
    }

    /// The block as the elements that [`for_vec`](Self::for_vec) made it for.
    ///
    /// # Safety
    /// Every byte must have been written.
    pub(super) unsafe fn into_vec<T: bytemuck::Pod>(self) -> Vec<T> {
        assert!(matches!(self.owner, Owner::Global));
        assert_eq!(size_of::<T>(), self.layout.align());
        assert_eq!(align_of::<T>(), self.layout.align());
        assert!(self.len().is_multiple_of(size_of::<T>()));
        let block = ManuallyDrop::new(self);
        let len = block.len() / size_of::<T>();
        // SAFETY: the global allocator gave this memory with the layout of `len` values of `T`. The
        // caller has written every byte, and any bytes are a valid `Pod`. `block` is never dropped,
        // so only the `Vec` frees the memory.
        unsafe { Vec::from_raw_parts(block.start().cast(), len, len) }
    }

    fn memory(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: this is the block's own allocation, seen as uninitialized bytes.
        unsafe { slice::from_raw_parts_mut(self.start().cast(), self.len()) }
    }
}

fn layout_of(bytes: usize, align: usize) -> Result<Layout> {
    assert!(bytes > 0);
    Layout::from_size_align(bytes, align).map_err(|_| out_of_memory(bytes))
}

impl Drop for Block {
    fn drop(&mut self) {
        let pool = match &self.owner {
            // SAFETY: `for_vec` allocated it with this layout.
            Owner::Global => return unsafe { alloc::dealloc(self.start(), self.layout) },
            Owner::Pinned { .. } => return,
            Owner::Pool(pool) => pool,
        };
        // If the pool is gone, a new one takes the block and frees it at once.
        let pool = pool.upgrade().unwrap_or_default();
        // SAFETY: a `BatchAllocator` gave it for this layout. They all get their memory from the
        // system in the same way, so any of them can take it back.
        unsafe { pool.0.dealloc(self.start(), self.layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 1 << 20;

    #[test]
    fn a_block_is_reused_once_it_is_dropped_and_not_before() {
        let pool = Arc::default();
        let first = Block::from_pool(LARGE, &pool).unwrap();
        let held = Block::from_pool(LARGE, &pool).unwrap();
        let start = first.start();
        assert_ne!(held.start(), start);

        drop(first);
        assert_eq!(Block::from_pool(LARGE, &pool).unwrap().start(), start);
    }

    #[test]
    fn a_block_does_not_keep_its_pool() {
        let pool = Arc::default();
        let mut block = Block::from_pool(LARGE, &pool).unwrap();
        assert!(Arc::into_inner(pool).is_some());
        block.memory().fill(MaybeUninit::new(7));
    }
}
