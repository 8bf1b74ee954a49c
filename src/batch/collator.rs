//! What all batches of a loader share.

use std::sync::Arc;

use candle_core::Device;

use super::{OutputKind, Recipe};
use crate::dataset::SampleId;
use crate::error::Result;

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
pub(crate) struct BatchEntry {
    /// The dataset's number in a join.
    pub dataset: usize,
    pub sample: SampleId,
    /// How often it has come before in the epoch, so that a repeat is augmented anew.
    pub repeat: u32,
}

impl Collator {
    /// Refuses the tasks that cannot be delivered as this kind of output.
    pub fn check(&self) -> Result<()> {
        for output in &self.recipes[0].outputs {
            self.kind.check(&output.task)?;
        }
        Ok(())
    }
}
