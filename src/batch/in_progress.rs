//! One batch while threads write its samples, each straight into its slot.

use std::sync::{Arc, OnceLock};

use super::collated::different_shapes;
use super::stages::{Failure, SampleJob, WrittenSample};
use super::task_buffers::{BufferOptions, TaskBuffers};
use super::{Batch, Collator, Entry, Output, Recipe, device};
use crate::error::{Error, Result};
use crate::runtime::threads::guarded;
use crate::transform::{Draws, OutputShape};

/// A sample's position in its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlotId(usize);

impl SlotId {
    pub fn new(index: usize) -> Self {
        Self(index)
    }

    /// The slots of a batch of `count` samples.
    pub fn all(count: usize) -> impl Iterator<Item = Self> + Clone {
        (0..count).map(Self)
    }

    pub fn index(self) -> usize {
        self.0
    }
}

pub(crate) struct BatchInProgress {
    collator: Arc<Collator>,
    epoch: u64,
    entries: Vec<Entry>,
    /// One for each output.
    buffers: Vec<TaskBuffers>,
    /// One for each slot.
    outcomes: Vec<OnceLock<Result<WrittenSample, Failure>>>,
    room_per_sample: Option<u64>,
}

impl BatchInProgress {
    pub fn new(collator: Arc<Collator>, epoch: u64, entries: Vec<Entry>) -> Self {
        let buffers_of = |(column, output): (usize, &Output)| {
            TaskBuffers::new(BufferOptions {
                slot_count: entries.len(),
                dtype: output.task.dtype(),
                is_masked: output.is_masked,
                converts_on_device: converts_on_device(&collator, &entries, column),
                skips_samples: collator.skips_corrupt,
            })
        };
        let outputs = collator.recipes[0].outputs.iter();
        Self {
            buffers: outputs.enumerate().map(buffers_of).collect(),
            outcomes: entries.iter().map(|_| OnceLock::new()).collect(),
            room_per_sample: None,
            collator,
            epoch,
            entries,
        }
    }

    /// Makes the samples fail at once if the whole batch would take more than `bytes`.
    pub(super) fn limit_memory(&mut self, bytes: u64) {
        self.room_per_sample = Some(bytes / self.len() as u64);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Takes one sample through the four stages. Any thread may, once for each slot.
    pub fn write(&self, slot: SlotId) {
        let job = SampleJob {
            recipe: self.recipe(slot),
            sample: self.entries[slot.index()].sample,
            draws: self.draws(slot),
            slot,
            buffers: &self.buffers,
            room: self.room_per_sample,
        };
        let outcome = guarded(|| Ok(job.run())).unwrap_or_else(|panic| Err(panic.into()));
        let outcome = outcome.map_err(|failure| Failure {
            error: failure.error.in_sample(self.id(slot)),
            ..failure
        });
        self.outcomes[slot.index()].get_or_init(|| outcome);
    }

    /// The error of a slot that has been written, unless there is none or the sample is skipped.
    pub(super) fn check(&self, slot: SlotId) -> Result<()> {
        match self.outcome(slot) {
            Err(failure) if !(self.collator.skips_corrupt && failure.is_bad_data) => {
                Err(failure.error.clone())
            }
            _ => Ok(()),
        }
    }

    /// The batch, on its device and with every upload complete. Every slot must be written.
    pub fn finish(mut self) -> Result<Batch> {
        let mut buffers = std::mem::take(&mut self.buffers);
        let mut batch = Batch::empty();
        for slot in self.slots() {
            self.check(slot)?;
            batch.push_sample(self.id(slot), self.entries[slot.index()].dataset);
            if let Err(failure) = self.outcome(slot) {
                batch.push_skipped(failure.error.clone());
                for buffers in &mut buffers {
                    buffers.discard(slot);
                }
            }
        }

        // Shapes come first. A sample of another shape has not been written.
        let outputs = &self.collator.recipes[0].outputs;
        let mut shapes = Vec::new();
        for (column, buffers) in buffers.iter_mut().enumerate() {
            let shape = self.common_shape(column, &buffers.shapes());
            shapes.push(shape.map_err(outputs[column].task.blame())?);
        }
        for (column, (mut buffers, shape)) in buffers.into_iter().zip(shapes).enumerate() {
            let task = &outputs[column].task;
            let present = buffers.shapes().iter().map(Option::is_some).collect();
            let fill = |slot| self.fill_value(column, slot);
            let tensors = buffers.into_tensors(shape, fill, &self.collator.device);
            batch.push_task(task.name(), tensors.map_err(task.blame())?, present);
        }
        device::finish_uploads(&self.collator.device)?;
        Ok(batch)
    }

    /// The one shape that an output has in all slots, given the shapes of those that have it.
    fn common_shape(&self, column: usize, shapes: &[Option<OutputShape>]) -> Result<OutputShape> {
        let slots = self.slots().zip(shapes);
        let mut present = slots.filter_map(|(slot, shape)| Some((slot, shape.as_ref()?)));
        let Some((first, expected)) = present.next() else {
            return self.shape_of_fills(column);
        };
        match present.find(|&(_, shape)| shape != expected) {
            None => Ok(expected.clone()),
            Some((other, shape)) => Err(different_shapes(
                (self.id(first), expected.for_messages()),
                (self.id(other), shape.for_messages()),
            )),
        }
    }

    /// The shape that an output would have in the first sound sample, if that had it.
    fn shape_of_fills(&self, column: usize) -> Result<OutputShape> {
        let is_sound = |&slot: &SlotId| self.outcome(slot).is_ok();
        let slot = self.slots().find(is_sound).unwrap_or(SlotId(0));
        let size = match self.outcome(slot) {
            Ok(written) => written.size_for_fills,
            Err(_) => None,
        };
        let recipe = self.recipe(slot);
        recipe
            .shape_of_fill(&recipe.outputs[column], size, &self.draws(slot))
            .map_err(|error: Error| error.in_sample(self.id(slot)))
    }

    fn fill_value(&self, column: usize, slot: SlotId) -> f32 {
        let recipe = self.recipe(slot);
        // NaN in a skipped sample's input would reach the weights through any mask.
        let is_skipped = self.outcome(slot).is_err();
        if is_skipped || recipe.outputs[column].task.is_classification() {
            0.0
        } else {
            recipe.missing.fill_value()
        }
    }

    fn slots(&self) -> impl Iterator<Item = SlotId> + use<> {
        SlotId::all(self.len())
    }

    fn outcome(&self, slot: SlotId) -> &Result<WrittenSample, Failure> {
        let outcome = self.outcomes[slot.index()].get();
        outcome.expect("every slot is written first")
    }

    fn recipe(&self, slot: SlotId) -> &Recipe {
        &self.collator.recipes[self.entries[slot.index()].dataset]
    }

    fn id(&self, slot: SlotId) -> &str {
        let sample = self.entries[slot.index()].sample;
        self.recipe(slot).dataset.id(sample)
    }

    fn draws(&self, slot: SlotId) -> Draws {
        let Entry {
            dataset, repeat, ..
        } = self.entries[slot.index()];
        let seed = self.collator.seed;
        Draws::new(seed, self.epoch, self.id(slot), dataset, repeat)
    }
}

/// Whether to leave an output's last steps to the device. That pays only if all samples of the
/// batch are likely to need the same ones.
fn converts_on_device(collator: &Collator, entries: &[Entry], column: usize) -> bool {
    let task = &collator.recipes[0].outputs[column].task;
    let is_alike = |entry: &Entry| {
        let output = &collator.recipes[entry.dataset].outputs[column];
        // Each dataset of a join has its own statistics.
        let has_same_scaling = task.has_indices() || entry.dataset == entries[0].dataset;
        has_same_scaling && output.is_in(entry.sample)
    };
    collator.converts_on_device
        && device::can_convert_on(&collator.device, task.dtype())
        && entries.iter().all(is_alike)
}
