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
use half::{bf16, f16};

use super::{OutputKind, WritableArray};
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::runtime::memory::{PinnedPool, Slots};
use crate::task::values::IGNORED;
use crate::transform::{
    Band, BufferFormat, IGNORED_SIGNED, OutputShape, TaskPlan, TaskTensors, convert_on_device,
};

/// A sample's position in its batch, or that of one of its frames in a task's buffers.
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

    /// The slots of this sample's frames, in the buffers of a task that has `count` for each.
    pub(super) fn of_frames(self, count: usize) -> impl Iterator<Item = Self> {
        (self.0 * count..(self.0 + 1) * count).map(Self)
    }

    /// The sample that this frame belongs to, in the buffers of a task that has `count` for each.
    pub(super) fn of_sample(self, count: usize) -> Self {
        Self(self.0 / count)
    }

    pub fn index(self) -> usize {
        self.0
    }
}

pub(super) struct BufferOptions {
    pub kind: OutputKind,
    pub pinned: Option<Arc<PinnedPool>>,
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
    /// Lists wait here until the longest is known.
    lists: Vec<(SlotId, TaskPlan, Band)>,
}

impl TaskBuffers {
    pub fn new(options: BufferOptions) -> Self {
        let state = Mutex::new(State {
            buffers: Vec::new(),
            lists: Vec::new(),
            formats: vec![None; options.slot_count],
        });
        Self { options, state }
    }

    /// Writes one sample. Any thread may, once for each slot.
    pub fn write(&self, slot: SlotId, plan: TaskPlan, source: &Band) -> Result<()> {
        if plan.list_len().is_none() {
            return self.write_now(slot, &plan, source);
        }
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.lists.push((slot, plan, source.clone()));
        Ok(())
    }

    /// Pads all lists to the longest, or to one row, and writes them.
    pub fn write_lists(&mut self) -> Result<()> {
        let lists = std::mem::take(&mut self.state().lists);
        let lengths = lists.iter().filter_map(|(_, plan, _)| plan.list_len());
        let longest = lengths.fold(1, usize::max);
        for (slot, mut plan, source) in lists {
            plan.pad_list(longest);
            self.write_now(slot, &plan, &source)?;
        }
        Ok(())
    }

    fn write_now(&self, slot: SlotId, plan: &TaskPlan, source: &Band) -> Result<()> {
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
        self.state().lists.retain(|(other, ..)| *other != slot);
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
        let buffer = Buffer::new(
            format,
            options.slot_count,
            options.is_masked,
            &options.kind,
            options.pinned.as_ref(),
        )?;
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

/// A fill is written in pieces of about this many elements.
const FILL_PIECE: usize = 1024;
static ZEROS: [u8; 8192] = [0; 8192];

/// Memory for one task of a batch, which ends as its tensors or arrays without a copy.
pub(super) struct Buffer {
    pub format: BufferFormat,
    slot_count: usize,
    is_masked: bool,
    values: Slots,
    /// `None` also if the mask is made on the device.
    mask: Option<Slots>,
}

impl Buffer {
    pub fn new(
        format: BufferFormat,
        slot_count: usize,
        is_masked: bool,
        kind: &OutputKind,
        pinned: Option<&Arc<PinnedPool>>,
    ) -> Result<Self> {
        let slots = |shape: &[usize], element_size| {
            let len = shape.iter().product();
            match (kind, pinned) {
                (OutputKind::Tensors, None) => Slots::new(slot_count, len, element_size),
                (OutputKind::Tensors, Some(pool)) => {
                    Slots::pinned(slot_count, len, element_size, pool)
                }
                (OutputKind::Arrays(pool), _) => {
                    Slots::from_pool(slot_count, len, element_size, pool)
                }
            }
        };
        let values = slots(&format.shape.values, format.dtype.size())?;
        let mut mask = None;
        if is_masked && format.left_to_device.is_none() {
            mask = Some(slots(&format.shape.mask, size_of::<u8>())?);
        }
        Ok(Self {
            format,
            slot_count,
            is_masked,
            values,
            mask,
        })
    }

    /// Runs a plan of this buffer's shape into a slot.
    pub fn write(&self, slot: SlotId, plan: &TaskPlan, source: &Band) -> Result<()> {
        let claim_values = |planes| self.values.claim(slot.index(), planes);
        let mask = self.mask.as_ref().map(|mask| mask.claim(slot.index(), 1));
        plan.write(source, &self.format, claim_values, mask)
    }

    /// Writes a slot of bytes that are 1 in these `ranges`, which are in order, and otherwise 0.
    pub fn write_ones(&self, slot: SlotId, ranges: impl Iterator<Item = std::ops::Range<usize>>) {
        let mut bytes = self.values.claim(slot.index(), 1);
        let mut done = 0;
        let len = self.format.shape.values.iter().product();
        for range in ranges.chain(std::iter::once(len..len)) {
            // Most of a batch of masks is long stretches of zeros, which bypass the cache.
            while range.start - done >= ZEROS.len() {
                bytes.push(0, &ZEROS);
                done += ZEROS.len();
            }
            bytes.push_repeated(0, 0, range.start - done);
            bytes.push_repeated(0, 1, range.len());
            done = range.end;
        }
    }

    /// Fills a slot with the numbers of `pattern` over and over, or as ignored if it holds class
    /// indices, and masks all of it.
    pub fn fill(&self, slot: SlotId, pattern: &[f32]) -> Result<()> {
        let dtype = self.format.dtype;
        let piece_len = FILL_PIECE.next_multiple_of(pattern.len());
        let piece = match dtype {
            Dtype::U32 => Array::new(vec![IGNORED; piece_len], [piece_len])?,
            Dtype::I64 => Array::new(vec![IGNORED_SIGNED; piece_len], [piece_len])?,
            _ => Array::new(pattern.repeat(piece_len / pattern.len()), [piece_len])?
                .cast(dtype, Overflow::Wrap)?,
        };
        let elements: usize = self.format.shape.values.iter().product();
        let mut values = self.values.claim(slot.index(), 1);
        for start in (0..elements).step_by(piece_len) {
            let len = piece_len.min(elements - start);
            values.push(0, &piece.bytes()[..len * dtype.size()]);
        }
        if let Some(mask) = &self.mask {
            // What is claimed and not written becomes zero.
            drop(mask.claim(slot.index(), 1));
        }
        Ok(())
    }

    /// The values and the mask, once every slot is written. Nothing is copied.
    pub fn into_arrays(self) -> (WritableArray, Option<WritableArray>) {
        let array = |dtype, shape: &[usize], slots: Slots| {
            let shape = [&[self.slot_count], shape].concat();
            WritableArray::new(dtype, shape, slots.into_block())
        };
        let shape = &self.format.shape;
        let values = array(self.format.dtype, &shape.values, self.values);
        let mask = self.mask.map(|mask| array(Dtype::Bool, &shape.mask, mask));
        (values, mask)
    }

    /// The values and the mask, once every slot is written. On the CPU, nothing is copied.
    pub fn into_tensors(self, device: &Device) -> Result<TaskTensors> {
        let batched = |shape: &[usize]| [&[self.slot_count], shape].concat();
        let shape = batched(&self.format.shape_in_buffer());
        let values = match self.format.dtype {
            Dtype::U8 => self.values.into_tensor::<u8>(shape, device),
            Dtype::U32 => self.values.into_tensor::<u32>(shape, device),
            Dtype::F64 => self.values.into_tensor::<f64>(shape, device),
            Dtype::F16 => self.values.into_tensor::<f16>(shape, device),
            Dtype::BF16 => self.values.into_tensor::<bf16>(shape, device),
            _ => self.values.into_tensor::<f32>(shape, device),
        }?;
        if let Some(format) = &self.format.left_to_device {
            return convert_on_device(&values, format, self.is_masked);
        }
        let mask_shape = batched(&self.format.shape.mask);
        let upload = |mask: Slots| mask.into_tensor::<u8>(mask_shape, device);
        let mask = self.mask.map(upload).transpose()?;
        Ok(TaskTensors { values, mask })
    }
}
