//! Memory without page-fault storms. Every `unsafe` block of the crate is in this folder.
//!
//! Filling fresh memory costs more than all the arithmetic done on it, so read buffers are reused,
//! batch buffers ask for huge pages, and an optional allocator keeps freed batches for the next ones.
#![allow(unsafe_code)]

mod allocator;
mod available;
mod pages;
mod row;
mod scratch;
mod slots;
mod stores;

pub use allocator::BatchAllocator;
pub(crate) use available::available_bytes;
pub(crate) use pages::prefetch;
pub(crate) use row::Row;
pub(crate) use scratch::{Scratch, zeroed};
pub(crate) use slots::{Slot, Slots};
pub(crate) use stores::TILE;
