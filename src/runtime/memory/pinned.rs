//! Page-locked memory, which a GPU copies from by itself. Locking pages is slow, so it is reused.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::Device;

use super::allocator::shared_size;
use super::block::Block;
use crate::error::Result;

/// Page-locked memory is taken from everything else on the machine.
const MOST_KEPT_BYTES: usize = 2 << 30;

/// The buffers that a loader's batches are uploaded from. For other devices than CUDA they are
/// ordinary memory.
pub(crate) struct PinnedPool {
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    device: Device,
    /// Oldest first.
    free: Mutex<Vec<PinnedMemory>>,
}

struct PinnedMemory {
    start: NonNull<u8>,
    len: usize,
    /// It frees the memory when it is dropped.
    _owner: Box<dyn Any + Send + Sync>,
}

// SAFETY: `start` is the owner's allocation, which any thread may use.
unsafe impl Send for PinnedMemory {}

/// Memory that goes back to its pool when this is dropped. No upload may still be reading it then.
pub(super) struct PinnedLoan {
    memory: Option<PinnedMemory>,
    pool: Arc<PinnedPool>,
}

impl PinnedPool {
    pub fn new(device: &Device) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            free: Mutex::default(),
        })
    }

    /// The start of at least so many bytes, on a cache line. They are valid as long as the loan.
    pub(super) fn lend(self: &Arc<Self>, bytes: usize) -> Result<(NonNull<u8>, PinnedLoan)> {
        let len = shared_size(bytes);
        let mut free = self.lock();
        let kept = free.iter().rposition(|memory| memory.len == len);
        let kept = kept.map(|index| free.remove(index));
        drop(free);
        let memory = kept.map_or_else(|| self.allocate(len), Ok)?;
        let (start, memory, pool) = (memory.start, Some(memory), self.clone());
        Ok((start, PinnedLoan { memory, pool }))
    }

    fn allocate(&self, len: usize) -> Result<PinnedMemory> {
        let owned = |start: *mut u8, _owner| PinnedMemory {
            start: NonNull::new(start).expect("a failed allocation is an error"),
            len,
            _owner,
        };
        #[cfg(feature = "cuda")]
        if let Device::Cuda(cuda) = &self.device {
            use candle_core::cuda_backend::WrapErr;
            let stream = cuda.cuda_stream();
            // SAFETY: it is read only once it has been written. Without flags it is not
            // write-combined, and so is as fast to fill as any other.
            let mut slice =
                unsafe { stream.context().alloc_pinned_with_flags::<u8>(len, 0) }.w()?;
            return Ok(owned(slice.as_mut_ptr().w()?, Box::new(slice)));
        }
        let block = Block::from_pool(len, &Arc::default())?;
        Ok(owned(block.start(), Box::new(block)))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<PinnedMemory>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for PinnedLoan {
    fn drop(&mut self) {
        let mut free = self.pool.lock();
        free.extend(self.memory.take());
        while free.iter().map(|memory| memory.len).sum::<usize>() > MOST_KEPT_BYTES {
            free.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_lent_again_only_once_it_has_come_back() -> Result<()> {
        let pool = PinnedPool::new(&Device::Cpu);
        let (first, loan) = pool.lend(1000)?;
        let (second, _held) = pool.lend(1000)?;
        assert_ne!(first, second);
        drop(loan);
        assert_eq!(pool.lock().len(), 1);
        let (again, _loan) = pool.lend(990)?;
        assert_eq!((again, pool.lock().len()), (first, 0));
        Ok(())
    }
}
