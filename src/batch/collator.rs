//! What all batches of a loader share.

use std::sync::Arc;

use candle_core::Device;

use super::collated::no_samples;
use super::{BatchInProgress, FinishedBatch, OutputKind, Recipe, SlotId};
use crate::dataset::SampleId;
use crate::error::Result;
use crate::runtime::memory;
use crate::runtime::threads::Workers;

pub(crate) struct Collator {
    /// One for each joined dataset, all with the same outputs.
    pub recipes: Vec<Arc<Recipe>>,
    pub kind: OutputKind,
    /// Arrays are always on the host.
    pub device: Device,
    /// Whether narrow values are widened and normalized on the device, where it can do that.
    pub converts_on_device: bool,
    pub seed: u64,
    pub skips_corrupt: bool,
}

/// One sample of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// The dataset's number in a join.
    pub dataset: usize,
    pub sample: SampleId,
    /// How often it has come before in the epoch, so that a repeat is augmented anew.
    pub repeat: u32,
}

impl Collator {
    /// This collator, if it can deliver all its tasks.
    pub fn checked(mut self) -> Result<Self> {
        for output in &self.recipes[0].outputs {
            self.kind.check(&output.task)?;
        }
        self.converts_on_device &= matches!(self.kind, OutputKind::Tensors);
        Ok(self)
    }

    /// Makes a batch of epoch 0 here and now. One that cannot fit in memory is refused at once.
    pub fn collate(self, entries: Vec<Entry>, workers: &Workers) -> Result<FinishedBatch> {
        if entries.is_empty() {
            return Err(no_samples());
        }
        let count = entries.len();
        let mut batch = BatchInProgress::new(Arc::new(self), 0, entries);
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
