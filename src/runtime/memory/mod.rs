//! Buffers that are cheap to fill. Every `unsafe` block of the crate is in this folder.
//!
//! The page faults of fresh memory cost more than all the arithmetic done on it. So read buffers
//! are reused, batch buffers ask for huge pages, and an optional allocator keeps freed batches for
//! the next ones.
#![allow(unsafe_code)]

mod allocator;
mod available;
mod block;
mod pages;
mod pinned;
mod scratch;
mod slots;
mod small;
mod stores;

pub use allocator::BatchAllocator;
pub(crate) use available::available_bytes;
pub(crate) use block::{Block, BlockPool};
pub(crate) use pages::prefetch;
pub(crate) use pinned::PinnedPool;
pub(crate) use scratch::{Row, Scratch, SparePools, zeroed};
pub(crate) use slots::{Slot, Slots};
pub use small::SmallBlockAllocator;
pub(crate) use stores::TILE;
