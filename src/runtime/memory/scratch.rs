//! Working memory: byte buffers that go back to their thread's pool when dropped, and aligned rows
//! of floats.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::pages::CACHE_LINE;
use crate::error::{Error, ErrorKind, Result};

const POOLED_BUFFERS: usize = 8;

/// The system allocator recycles smaller buffers well, and larger ones are too much to keep for
/// each thread.
const POOLED_SIZES: RangeInclusive<usize> = 32 << 10..=64 << 20;

type Buffers = Vec<Vec<u8>>;

thread_local!(static POOL: RefCell<Buffers> = const { RefCell::new(Vec::new()) });

/// The pools of threads that have ended, for the threads that take their place.
///
/// A new buffer must be cleared, and often the system must first find pages for it.
#[derive(Default)]
pub(crate) struct SparePools(Mutex<Vec<Buffers>>);

impl SparePools {
    /// Runs all of a new thread's work with a spare pool, and then keeps that pool for the next.
    pub fn lend_for(&self, work: impl FnOnce()) {
        POOL.set(self.lock().pop().unwrap_or_default());
        work();
        self.lock().push(POOL.take());
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Buffers>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn out_of_memory(bytes: usize) -> Error {
    Error::new(
        ErrorKind::Memory,
        format!("there is no memory for {bytes} more bytes"),
    )
    .with_help("use fewer samples at a time, fewer threads or smaller images")
}

/// `len` zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory(len.saturating_mul(size_of::<T>())))
}

/// A buffer that may still hold an earlier sample.
///
/// Overwrite all of it, or hand on only the part that was written. Clear it first for a decoder
/// that may skip bytes, or that combines its output with what is there.
pub(crate) struct Scratch {
    buffer: Vec<u8>,
    used: Range<usize>,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        Self::for_file(len, 0)
    }

    /// A buffer for a file's bytes from `offset` on.
    ///
    /// It starts at the same position within a cache line as those bytes do in the page cache. On
    /// AMD Zen, the kernel copies at a quarter of its speed to a buffer that is 16 bytes off, as
    /// `malloc`'s are.
    pub fn for_file(len: usize, offset: u64) -> Result<Self> {
        let buffer = buffer_of_at_least(len.saturating_add(CACHE_LINE))?;
        let wanted_position = offset as usize % CACHE_LINE;
        let position = buffer.as_ptr().addr() % CACHE_LINE;
        let start = (CACHE_LINE + wanted_position - position) % CACHE_LINE;
        Ok(Self {
            buffer,
            used: start..start + len,
        })
    }

    /// Frees this thread's buffers, after a large read that will not come again.
    pub fn release_pool() {
        POOL.take();
    }

    /// Shares the contents. The buffer is reused once the last view of them is gone.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

fn buffer_of_at_least(len: usize) -> Result<Vec<u8>> {
    if !POOLED_SIZES.contains(&len) {
        return zeroed(len);
    }
    // The latest buffer that fits is the likeliest to be in the processor's cache.
    let pooled = POOL.with_borrow_mut(|pool| {
        let index = pool.iter().rposition(|buffer| buffer.len() >= len)?;
        Some(pool.remove(index))
    });
    match pooled {
        Some(buffer) => Ok(buffer),
        None => zeroed(len.next_power_of_two()),
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !POOLED_SIZES.contains(&self.buffer.len()) {
            return;
        }
        // The pool is gone while its thread ends, and then the buffer is simply freed.
        let _ = POOL.try_with(|pool| {
            let mut pool = pool.borrow_mut();
            if pool.len() == POOLED_BUFFERS {
                pool.remove(0);
            }
            pool.push(std::mem::take(&mut self.buffer));
        });
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[self.used.clone()]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.used.clone()]
    }
}

impl AsRef<[u8]> for Scratch {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

const FLOATS_PER_LINE: usize = CACHE_LINE / size_of::<f32>();

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; FLOATS_PER_LINE]);

/// Floats that start on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(crate) struct Row {
    lines: Vec<CacheLine>,
    len: usize,
}

impl Row {
    pub fn zeroed(len: usize) -> Result<Self> {
        let lines = zeroed(len.div_ceil(FLOATS_PER_LINE))?;
        Ok(Self { lines, len })
    }
}

impl Deref for Row {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Row {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_later_thread_gets_the_buffers_of_one_that_has_ended() {
        let spare = SparePools::default();
        // A new buffer would hold zeros.
        for (expected, next) in [(0, 7), (7, 9), (9, 0)] {
            let work = || {
                let mut scratch = Scratch::new(*POOLED_SIZES.start()).unwrap();
                assert_eq!(scratch[0], expected);
                scratch[0] = next;
            };
            thread::scope(|scope| scope.spawn(|| spare.lend_for(work)).join().unwrap());
        }
    }
}
