//! A batch that a reader makes while its caller waits, as opposed to one that a loader makes ahead.

use std::sync::Arc;

use super::collated::no_samples;
use super::{BatchEntry, BatchInProgress, Collator, FinishedBatch, SlotId};
use crate::error::Result;
use crate::runtime::memory;
use crate::runtime::threads::Workers;

impl Collator {
    /// Makes a batch of epoch 0 here and now. One that cannot fit in memory is refused at once.
    pub fn collate(self, entries: Vec<BatchEntry>, workers: &Workers) -> Result<FinishedBatch> {
        self.collate_in(0, entries, workers)
    }

    /// The same for any epoch.
    pub fn collate_in(
        self,
        epoch: u64,
        entries: Vec<BatchEntry>,
        workers: &Workers,
    ) -> Result<FinishedBatch> {
        if entries.is_empty() {
            return Err(no_samples());
        }
        let count = entries.len();
        let mut batch = BatchInProgress::new(Arc::new(self), epoch, entries);
        if count > 1
            && let Some(bytes) = memory::available_bytes()
        {
            batch.limit_memory(bytes);
        }
        let write = |index| {
            let slot = SlotId::new(index);
            batch.write(slot);
            batch.check(slot)
        };
        workers.run("samples", count, write, |_, ()| Ok(()))?;
        batch.finish()
    }
}
