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

use super::buffer::Buffer;
use super::{OutputKind, SlotId};
use crate::array::Dtype;
use crate::error::Result;
use crate::transform::{Band, BufferFormat, OutputShape, TaskPlan, TaskTensors};

pub(super) struct BufferOptions {
    pub kind: OutputKind,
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
        let on_host = || BufferFormat::finished(plan.shape.clone(), self.options.dtype);
        let format = format.unwrap_or_else(on_host);

        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.formats[slot.index()] = Some(format.clone());
        let has_other_shape = |buffer: &Arc<Buffer>| buffer.format.shape != format.shape;
        if !self.options.skips_samples && state.buffers.iter().any(has_other_shape) {
            return Ok(());
        }
        let buffer = state.buffer_for(format, &self.options)?;
        drop(state);
        buffer.write(slot, plan, source)
    }

    /// What one sample of this shape takes.
    pub fn bytes_for(&self, shape: &OutputShape) -> usize {
        shape.bytes(self.options.dtype, self.options.is_masked)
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

    /// Completes the buffers, given the one `shape` of all samples. A slot without a sample gets
    /// its `fill`.
    pub fn complete(
        self,
        shape: OutputShape,
        fill: impl Fn(SlotId) -> Vec<f32>,
    ) -> Result<CompleteBuffers> {
        let options = self.options;
        let mut state = self
            .state
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);

        // Fills come after normalization, so they belong in a buffer that the device leaves alone.
        let finished = BufferFormat::finished(shape, options.dtype);
        if state.formats.contains(&None) {
            state.buffer_for(finished.clone(), &options)?;
        }
        let formats = state.formats.iter();
        let formats: Vec<_> = formats
            .map(|format| format.as_ref().unwrap_or(&finished))
            .collect();

        let mut buffers = Vec::new();
        for buffer in state.buffers {
            if !formats.contains(&&buffer.format) {
                continue;
            }
            for slot in SlotId::all(options.slot_count) {
                if state.formats[slot.index()].as_ref() != Some(&buffer.format) {
                    buffer.fill(slot, &fill(slot))?;
                }
            }
            buffers.push(Arc::into_inner(buffer).expect("no thread is still writing"));
        }
        let holder_of = |format: &BufferFormat| {
            let holder = buffers.iter().position(|buffer| buffer.format == *format);
            holder.expect("every format has a buffer")
        };
        let holders = formats.into_iter().map(holder_of).collect();
        Ok(CompleteBuffers { buffers, holders })
    }
}

/// The buffers of one task, with every slot written.
pub(super) struct CompleteBuffers {
    buffers: Vec<Buffer>,
    /// For each slot, the index of the buffer that holds its sample.
    holders: Vec<usize>,
}

impl CompleteBuffers {
    pub fn into_tensors(self, device: &Device) -> Result<TaskTensors> {
        let mut parts = Vec::new();
        for buffer in self.buffers {
            parts.push(buffer.into_tensors(device)?);
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        stitch(self.holders.iter().map(|&holder| &parts[holder]))
    }

    /// The one buffer that there is if nothing is left to a device.
    pub fn into_only_buffer(mut self) -> Buffer {
        assert_eq!(self.buffers.len(), 1);
        self.buffers.remove(0)
    }
}

impl State {
    fn buffer_for(&mut self, format: BufferFormat, options: &BufferOptions) -> Result<Arc<Buffer>> {
        if let Some(buffer) = self.buffers.iter().find(|buffer| buffer.format == format) {
            return Ok(buffer.clone());
        }
        let buffer = Buffer::new(format, options.slot_count, options.is_masked, &options.kind)?;
        let buffer = Arc::new(buffer);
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
