//! One buffer for a batch, whose samples are written by different threads without zeroing it first.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use candle_core::{Device, Tensor, WithDType};

use super::PinnedPool;
use super::block::{Block, BlockPool};
use super::stores::{self, Change};
use crate::error::Result;

// The states of a slot.
const EMPTY: u8 = 0;
const CLAIMED: u8 = 1;
const WRITTEN: u8 = 2;

/// A buffer this large will have left the cache before anyone reads it, so it is written with
/// streaming stores.
const STREAMED_BYTES: usize = 1 << 20;

/// Equal slots in one block, which is handed on without a copy.
pub(crate) struct Slots {
    block: Block,
    slot_bytes: usize,
    /// They give each slot to one thread at a time.
    states: Vec<AtomicU8>,
}

impl Slots {
    /// `count` slots of `len` elements of `size` bytes, to end as a `Vec`. None of the three may be
    /// 0.
    pub fn new(count: usize, len: usize, size: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size).saturating_mul(count);
        Ok(Self::dividing(Block::for_vec(bytes, size)?, count))
    }

    /// As [`new`](Self::new), to end as a block that goes back to `pool`.
    pub fn from_pool(count: usize, len: usize, size: usize, pool: &Arc<BlockPool>) -> Result<Self> {
        let bytes = len.saturating_mul(size).saturating_mul(count);
        Ok(Self::dividing(Block::from_pool(bytes, pool)?, count))
    }

    /// As [`new`](Self::new), to be uploaded from memory that goes back to `pool`.
    pub fn pinned(count: usize, len: usize, size: usize, pool: &Arc<PinnedPool>) -> Result<Self> {
        let bytes = len.saturating_mul(size).saturating_mul(count);
        Ok(Self::dividing(Block::pinned(bytes, pool)?, count))
    }

    fn dividing(block: Block, count: usize) -> Self {
        Self {
            slot_bytes: block.len() / count,
            block,
            states: (0..count).map(|_| AtomicU8::new(EMPTY)).collect(),
        }
    }

    /// Starts to write slot `index` anew, as `planes` equal parts that each fill from their start.
    pub fn claim(&self, index: usize, planes: usize) -> Slot<'_> {
        assert!(self.slot_bytes.is_multiple_of(planes));
        let state = &self.states[index];
        let previous = state.swap(CLAIMED, Ordering::Acquire);
        assert_ne!(previous, CLAIMED, "a slot has one writer at a time");
        // SAFETY: `index` is in range, so the slot lies in the allocation, and the swap has made it
        // ours alone.
        let memory = unsafe {
            let start = self.block.start().add(index * self.slot_bytes);
            slice::from_raw_parts_mut(start.cast(), self.slot_bytes)
        };
        Slot {
            unwritten: memory.chunks_exact_mut(self.slot_bytes / planes).collect(),
            state,
            streamed: self.block.len() >= STREAMED_BYTES,
            on_one_thread: PhantomData,
        }
    }

    /// All slots in order. Every one must have been written.
    pub fn into_block(self) -> Block {
        for state in &self.states {
            assert_eq!(state.load(Ordering::Acquire), WRITTEN);
        }
        self.block
    }

    /// As [`into_block`](Self::into_block), for slots from [`new`](Self::new).
    pub fn into_vec<T: bytemuck::Pod>(self) -> Vec<T> {
        let block = self.into_block();
        // SAFETY: every slot is written, and `Slot::drop` has seen to it that all its bytes are.
        unsafe { block.into_vec() }
    }

    /// The same as a tensor, also for [pinned](Self::pinned) slots. Others are not copied on the
    /// CPU.
    pub fn into_tensor<T: bytemuck::Pod + WithDType>(
        self,
        shape: Vec<usize>,
        device: &Device,
    ) -> Result<Tensor> {
        if !self.block.is_pinned() {
            return Ok(Tensor::from_vec(self.into_vec::<T>(), shape, device)?);
        }
        let block = self.into_block();
        // SAFETY: all bytes are written, as above, and `block` outlives the slice.
        let bytes = unsafe { slice::from_raw_parts(block.start(), block.len()) };
        let tensor = Tensor::from_slice(bytemuck::cast_slice::<u8, T>(bytes), shape, device);
        // From pinned memory, CUDA goes on copying after the call. The next batch must not write
        // yet.
        if device.is_cuda() {
            device.synchronize()?;
        }
        Ok(tensor?)
    }
}

/// One sample's part of a batch. Whatever is not written becomes zero.
pub(crate) struct Slot<'a> {
    /// The rest of each plane. Bytes leave it only once they are written, so that `drop` zeroes
    /// those of a write that panicked.
    unwritten: Vec<&'a mut [MaybeUninit<u8>]>,
    state: &'a AtomicU8,
    streamed: bool,
    /// Streaming stores must be completed by the thread that made them.
    on_one_thread: PhantomData<*mut ()>,
}

impl Slot<'_> {
    /// Appends to a plane.
    pub fn push<T: bytemuck::Pod>(&mut self, plane: usize, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let to = &mut self.unwritten[plane][..bytes.len()];
        if self.streamed {
            // SAFETY: `to` leaves `unwritten` below, so nothing touches it before `drop` fences.
            unsafe { stores::stream(bytes, to) }
        } else {
            stores::copy(bytes, to);
        }
        self.mark_written(plane, bytes.len());
    }

    /// Appends one byte, `len` times.
    #[inline]
    pub fn push_repeated(&mut self, plane: usize, byte: u8, len: usize) {
        self.unwritten[plane][..len].fill(MaybeUninit::new(byte));
        self.mark_written(plane, len);
    }

    /// Appends what `change` makes of `values`.
    ///
    /// Its arithmetic takes no time of its own here, since the processor is waiting for memory.
    #[inline]
    pub fn push_changed(&mut self, plane: usize, values: &[f32], change: impl Change) {
        let len = size_of_val(values);
        let to = &mut self.unwritten[plane][..len];
        // After a panic in `change`, the slot may still be pushed to, at these same bytes.
        let fence_on_panic = FenceOnDrop;
        // SAFETY: `to` leaves `unwritten` below, so nothing touches it before `drop` fences. If
        // `change` panics instead, `fence_on_panic` fences.
        unsafe { stores::write_changed(values, to, self.streamed, change) }
        std::mem::forget(fence_on_panic);
        self.mark_written(plane, len);
    }

    /// Whether its stores bypass the processor's cache.
    pub fn is_streamed(&self) -> bool {
        self.streamed
    }

    #[inline]
    fn mark_written(&mut self, plane: usize, len: usize) {
        let rest = std::mem::take(&mut self.unwritten[plane]);
        self.unwritten[plane] = &mut rest[len..];
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        stores::fence();
        for rest in &mut self.unwritten {
            rest.fill(MaybeUninit::new(0));
        }
        self.state.store(WRITTEN, Ordering::Release);
    }
}

struct FenceOnDrop;

impl Drop for FenceOnDrop {
    fn drop(&mut self) {
        stores::fence();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::runtime::memory::TILE;
    use crate::runtime::simd::{LANES, on_every_level};

    #[test]
    fn planes_fill_in_order_and_the_rest_is_zero() {
        let slots = Slots::new(2, 4, 4).unwrap();
        let mut second = slots.claim(1, 2);
        second.push(1, &[7u32]);
        second.push(0, &[5u32, 6]);
        drop(second);
        slots.claim(0, 1).push(0, &[1u32, 2, 3]);
        assert_eq!(slots.into_vec::<u32>(), [1, 2, 3, 0, 5, 6, 7, 0]);
    }

    fn add_position(position: usize, vector: [f32; LANES]) -> [f32; LANES] {
        std::array::from_fn(|lane| vector[lane] + (100 * ((position + lane) % TILE)) as f32)
    }

    #[test]
    fn changed_rows_of_any_alignment_know_their_positions() {
        for (width, rows) in [(1, 9), (7, 9), (61, 9), (61, 5000)] {
            let row: Vec<f32> = (0..width).map(|x| x as f32).collect();
            let expected: Vec<f32> = (0..width).map(|x| (x + 100 * (x % TILE)) as f32).collect();
            on_every_level(|| {
                let slots = Slots::new(1, width * rows, 4).unwrap();
                let mut slot = slots.claim(0, 1);
                for _ in 0..rows {
                    slot.push_changed(0, &row, add_position);
                }
                drop(slot);
                assert!(slots.into_vec::<f32>() == expected.repeat(rows));
            });
        }
    }

    #[test]
    fn streamed_rows_of_any_alignment_arrive_whole() {
        let expected: Vec<u8> = (0..STREAMED_BYTES + 5)
            .map(|index| (index % 251) as u8)
            .collect();
        let slots = Slots::new(1, expected.len(), 1).unwrap();
        let mut slot = slots.claim(0, 1);
        for row in expected.chunks(37) {
            slot.push(0, row);
        }
        drop(slot);
        assert!(slots.into_vec::<u8>() == expected);
    }

    #[test]
    fn a_row_whose_change_panics_becomes_zero() {
        for len in [100, STREAMED_BYTES / 4] {
            // The sevens stand for whatever the memory held before.
            let slots = Slots::new(1, len, 4).unwrap();
            slots.claim(0, 1).push(0, &vec![7f32; len]);

            let calls = Cell::new(0);
            let panic_midway = |_: usize, vector: [f32; LANES]| {
                calls.set(calls.get() + 1);
                assert!(calls.get() < 4);
                vector
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let mut slot = slots.claim(0, 1);
                slot.push(0, &[1f32, 2.0]);
                slot.push_changed(0, &[3.0; 80], panic_midway);
            }));
            assert!(outcome.is_err());

            let mut expected = vec![0.0; len];
            expected[..2].copy_from_slice(&[1.0, 2.0]);
            assert!(slots.into_vec::<f32>() == expected);
        }
    }
}
