//! One buffer for a batch, whose samples are written by different threads without zeroing it first.

use std::alloc::{Layout, alloc, dealloc};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering};

use super::pages;
use super::scratch::out_of_memory;
use super::stores::{self, Change};
use crate::error::Result;

const EMPTY: u8 = 0;
const CLAIMED: u8 = 1;
const WRITTEN: u8 = 2;
/// A buffer this large will have left the cache before anyone reads it.
const STREAMED_BYTES: usize = 1 << 20;

/// Equal slots in one allocation, which ends as a `Vec` without a copy.
pub(crate) struct Slots {
    start: NonNull<u8>,
    layout: Layout,
    slot_bytes: usize,
    states: Vec<AtomicU8>,
}

// SAFETY: `Slots` owns its allocation, and `states` gives each part of it to one thread at a time.
unsafe impl Send for Slots {}
// SAFETY: as above.
unsafe impl Sync for Slots {}

impl Slots {
    /// `count` slots of `len` elements of `size` bytes. None of the three may be 0.
    pub fn new(count: usize, len: usize, size: usize) -> Result<Self> {
        let slot_bytes = len.saturating_mul(size);
        let bytes = slot_bytes.saturating_mul(count);
        assert!(bytes > 0);
        let layout = Layout::from_size_align(bytes, size).map_err(|_| out_of_memory(bytes))?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) }).ok_or_else(|| out_of_memory(bytes))?;
        // SAFETY: this is the allocation just made, seen as uninitialized bytes.
        pages::prefer_huge(unsafe { std::slice::from_raw_parts_mut(start.as_ptr().cast(), bytes) });
        Ok(Self {
            start,
            layout,
            slot_bytes,
            states: (0..count).map(|_| AtomicU8::new(EMPTY)).collect(),
        })
    }

    /// Starts to write slot `index` anew, as `planes` equal parts that each fill from their start.
    pub fn claim(&self, index: usize, planes: usize) -> Slot<'_> {
        let state = &self.states[index];
        assert!(self.slot_bytes.is_multiple_of(planes));
        assert_ne!(
            state.swap(CLAIMED, Ordering::Acquire),
            CLAIMED,
            "a slot has one writer at a time"
        );
        // SAFETY: `index` is in range, so the slot lies in the allocation, and the swap made it ours alone.
        let memory = unsafe {
            std::slice::from_raw_parts_mut(
                self.start.as_ptr().add(index * self.slot_bytes).cast(),
                self.slot_bytes,
            )
        };
        let unwritten = memory.chunks_exact_mut(self.slot_bytes / planes).collect();
        Slot {
            unwritten,
            state,
            streamed: self.layout.size() >= STREAMED_BYTES,
            on_one_thread: PhantomData,
        }
    }

    /// All slots in order. Every one must have been written.
    pub fn into_vec<T: bytemuck::Pod>(self) -> Vec<T> {
        assert!(size_of::<T>() == self.layout.align() && align_of::<T>() == self.layout.align());
        assert!(
            self.states
                .iter()
                .all(|state| state.load(Ordering::Acquire) == WRITTEN)
        );
        let mut this = ManuallyDrop::new(self);
        drop(std::mem::take(&mut this.states));
        let len = this.layout.size() / size_of::<T>();
        // SAFETY: the global allocator gave this memory with the layout of `len` values of `T`; every byte is
        // written, as `Slot::drop` sees to; any bytes are a valid `Pod`; and `self` will not free it.
        unsafe { Vec::from_raw_parts(this.start.as_ptr().cast(), len, len) }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout, and no `Slot` outlives its borrow of `self`.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// One sample's part of a batch. Whatever is not written becomes zero.
pub(crate) struct Slot<'a> {
    unwritten: Vec<&'a mut [MaybeUninit<u8>]>,
    state: &'a AtomicU8,
    streamed: bool,
    /// Streamed writes must be settled by the thread that made them.
    on_one_thread: PhantomData<*mut ()>,
}

impl Slot<'_> {
    /// Appends to a plane.
    pub fn push<T: bytemuck::Pod>(&mut self, plane: usize, values: &[T]) {
        let bytes = bytemuck::cast_slice(values);
        let to = self.unwritten[plane]
            .split_off_mut(..bytes.len())
            .expect("rows fit their slot");
        if self.streamed {
            // SAFETY: `to` has left `unwritten`, so nothing touches it until `drop` has settled and released the slot.
            unsafe { stores::stream(bytes, to) }
        } else {
            stores::copy(bytes, to);
        }
    }

    /// Appends what `change` makes of `values`.
    ///
    /// Its arithmetic then takes no time of its own, since the processor is waiting for memory anyway.
    #[inline]
    pub fn push_changed(&mut self, plane: usize, values: &[f32], change: impl Change) {
        let to = self.unwritten[plane]
            .split_off_mut(..size_of_val(values))
            .expect("rows fit their slot");
        // SAFETY: as in `push`.
        unsafe { stores::write_changed(values, to, self.streamed, change) }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.unwritten
            .iter_mut()
            .for_each(|rest| rest.fill(MaybeUninit::new(0)));
        stores::settle();
        self.state.store(WRITTEN, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn changed_rows_of_any_alignment_know_their_places() {
        use crate::runtime::memory::TILE;
        for (width, rows) in [(1, 9), (7, 9), (61, 9), (61, 5000)] {
            crate::runtime::simd::on_every_level(|| {
                let (slots, row): (_, Vec<f32>) = (
                    Slots::new(1, width * rows, 4).unwrap(),
                    (0..width).map(|x| x as f32).collect(),
                );
                let add_place = |at: usize, vector: [f32; 8]| {
                    std::array::from_fn(|lane| vector[lane] + (100 * ((at + lane) % TILE)) as f32)
                };
                let mut slot = slots.claim(0, 1);
                (0..rows).for_each(|_| slot.push_changed(0, &row, add_place));
                drop(slot);
                let expected: Vec<f32> =
                    (0..width).map(|x| (x + 100 * (x % TILE)) as f32).collect();
                assert!(slots.into_vec::<f32>() == expected.repeat(rows));
            });
        }
    }

    #[test]
    fn streamed_rows_of_any_alignment_arrive_whole() {
        let expected: Vec<u8> = (0..STREAMED_BYTES + 5).map(|i| (i % 251) as u8).collect();
        let slots = Slots::new(1, expected.len(), 1).unwrap();
        let mut slot = slots.claim(0, 1);
        expected.chunks(37).for_each(|row| slot.push(0, row));
        drop(slot);
        assert!(slots.into_vec::<u8>() == expected);
    }
}
