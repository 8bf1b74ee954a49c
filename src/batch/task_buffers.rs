//! One task of a batch while threads write its samples.
//!
//! A clip has a slot for each of its frames, and each frame counts as a sample here.
//!
//! Nearly always all samples have one format, and there is one buffer. A sample in another format
//! gets a buffer of its own, so nothing is written twice and the result does not depend on which
//! sample came first. That happens when files differ in the dtype that would cross to a device, or
//! when a sample of another size later turns out to be corrupt.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{Device, Tensor};

use super::SlotId;
use super::buffer::Buffer;
use crate::array::Dtype;
use crate::error::Result;
use crate::transform::{Band, BufferFormat, OutputShape, TaskPlan, TaskTensors};

#[derive(Clone, Copy)]
pub(super) struct BufferOptions {
    pub slot_count: usize,
    /// The dtype that is delivered.
    pub dtype: Dtype,
    pub is_masked: bool,
    /// Whether values may cross to the device in a narrower dtype.
    pub converts_on_device: bool,
    /// Whether samples may be skipped. If not, a second shape is an error, and needs no buffer.
    pub skips_samples: bool,
}

pub(super) struct TaskBuffers {
    options: BufferOptions,
    state: Mutex<State>,
}

struct State {
    buffers: Vec<Arc<Buffer>>,
    /// For each slot, the format that its sample has, if it has the task.
    formats: Vec<Option<BufferFormat>>,
}

impl TaskBuffers {
    pub fn new(options: BufferOptions) -> Self {
        let state = Mutex::new(State {
            buffers: Vec::new(),
            formats: vec![None; options.slot_count],
        });
        Self { options, state }
    }

    /// Writes one sample. Any thread may, once for each slot.
    pub fn write(&self, slot: SlotId, plan: &TaskPlan, source: &Band) -> Result<()> {
        let mut format = None;
        if self.options.converts_on_device {
            format = plan.device_format(source, self.options.is_masked);
        }
        let format = format.unwrap_or_else(|| plan.host_format());

        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.formats[slot.index()] = Some(format.clone());
        let has_other_shape = |buffer: &Arc<Buffer>| buffer.format.shape != format.shape;
        if !self.options.skips_samples && state.buffers.iter().any(has_other_shape) {
            return Ok(());
        }
        let buffer = state.buffer_for(format, self.options)?;
        drop(state);
        buffer.write(slot, plan, source)
    }

    fn state(&mut self) -> &mut State {
        self.state.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets what a sample that is skipped has written.
    pub fn discard(&mut self, slot: SlotId) {
        self.state().formats[slot.index()] = None;
    }

    /// For each slot, the shape of its sample, if that has the task.
    pub fn shapes(&mut self) -> Vec<Option<OutputShape>> {
        let formats = self.state().formats.iter();
        let shape_of = |format: &Option<BufferFormat>| Some(format.as_ref()?.shape.clone());
        formats.map(shape_of).collect()
    }

    /// The tensors, given the one `shape` of all samples. A slot without a sample gets its `fill`.
    pub fn into_tensors(
        self,
        shape: OutputShape,
        fill: impl Fn(SlotId) -> f32,
        device: &Device,
    ) -> Result<TaskTensors> {
        let options = self.options;
        let mut state = self
            .state
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);

        // Fills come after normalization, so they belong in a buffer that the device leaves alone.
        let finished = BufferFormat::finished(shape, options.dtype);
        if state.formats.contains(&None) {
            state.buffer_for(finished.clone(), options)?;
        }
        let format_of = |slot: SlotId| state.formats[slot.index()].as_ref().unwrap_or(&finished);
        let slots = SlotId::all(options.slot_count);

        let mut parts = Vec::new();
        for buffer in state.buffers {
            if !slots.clone().any(|slot| *format_of(slot) == buffer.format) {
                continue;
            }
            for slot in slots.clone() {
                if state.formats[slot.index()].as_ref() != Some(&buffer.format) {
                    buffer.fill(slot, fill(slot))?;
                }
            }
            let buffer = Arc::into_inner(buffer).expect("no thread is still writing");
            parts.push((buffer.format.clone(), buffer.into_tensors(device)?));
        }
        if parts.len() == 1 {
            let (_, tensors) = parts.remove(0);
            return Ok(tensors);
        }
        let part_of = |slot| {
            let part = parts.iter().find(|(format, _)| format == format_of(slot));
            let (_, tensors) = part.expect("every format has a buffer");
            tensors
        };
        stitch(slots.map(part_of))
    }
}

impl State {
    fn buffer_for(&mut self, format: BufferFormat, options: BufferOptions) -> Result<Arc<Buffer>> {
        if let Some(buffer) = self.buffers.iter().find(|buffer| buffer.format == format) {
            return Ok(buffer.clone());
        }
        let buffer = Arc::new(Buffer::new(format, options.slot_count, options.is_masked)?);
        self.buffers.push(buffer.clone());
        Ok(buffer)
    }
}

/// One batch that takes its first sample from the first of `sources`, and so on.
fn stitch<'a>(sources: impl Iterator<Item = &'a TaskTensors>) -> Result<TaskTensors> {
    let mut values = Vec::new();
    let mut masks = Vec::new();
    for (index, source) in sources.enumerate() {
        values.push(source.values.get(index)?);
        if let Some(mask) = &source.mask {
            masks.push(mask.get(index)?);
        }
    }
    let mask = match masks[..] {
        [] => None,
        _ => Some(Tensor::stack(&masks, 0)?),
    };
    let values = Tensor::stack(&values, 0)?;
    Ok(TaskTensors { values, mask })
}
