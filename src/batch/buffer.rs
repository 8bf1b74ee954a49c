//! Memory for one task of a batch, which ends as its tensors or arrays without a copy.

use candle_core::{Device, Tensor};
use half::{bf16, f16};

use super::{OutputKind, SlotId, WritableArray};
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::runtime::memory::Slots;
use crate::task::values::IGNORED;
use crate::transform::{
    Band, BufferFormat, IGNORED_SIGNED, TaskPlan, TaskTensors, convert_on_device,
};

/// A fill is written in pieces of about this many elements.
const FILL_PIECE: usize = 1024;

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
    ) -> Result<Self> {
        let slots = |shape: &[usize], element_size| {
            let len = shape.iter().product();
            match kind {
                OutputKind::Tensors => Slots::new(slot_count, len, element_size),
                OutputKind::Arrays(pool) => Slots::from_pool(slot_count, len, element_size, pool),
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
            Dtype::U8 => Tensor::from_vec(self.values.into_vec::<u8>(), shape, device),
            Dtype::U32 => Tensor::from_vec(self.values.into_vec::<u32>(), shape, device),
            Dtype::F16 => Tensor::from_vec(self.values.into_vec::<f16>(), shape, device),
            Dtype::BF16 => Tensor::from_vec(self.values.into_vec::<bf16>(), shape, device),
            _ => Tensor::from_vec(self.values.into_vec::<f32>(), shape, device),
        }?;
        if let Some(format) = &self.format.left_to_device {
            return convert_on_device(&values, format, self.is_masked);
        }
        let mask_shape = batched(&self.format.shape.mask);
        let upload = |mask: Slots| Tensor::from_vec(mask.into_vec::<u8>(), mask_shape, device);
        let mask = self.mask.map(upload).transpose()?;
        Ok(TaskTensors { values, mask })
    }
}
