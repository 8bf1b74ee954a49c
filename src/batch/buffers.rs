//! One task's memory in a batch, which ends as its tensors.

use candle_core::{Device, Tensor};

use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::runtime::memory::Slots;
use crate::task::values::IGNORED;
use crate::transform::kernel::finish_on_device;
use crate::transform::{Form, Ready};

pub(super) struct Buffers {
    pub form: Form,
    count: usize,
    masked: bool,
    data: Slots,
    /// None if the mask is made on the device.
    mask: Option<Slots>,
}

impl Buffers {
    pub fn new(form: Form, count: usize, masked: bool) -> Result<Self> {
        let data = Slots::new(count, form.shape.iter().product(), form.dtype.size())?;
        let mask = (masked && form.staged.is_none())
            .then(|| Slots::new(count, form.size.iter().product(), 1))
            .transpose()?;
        Ok(Self {
            form,
            count,
            masked,
            data,
            mask,
        })
    }

    /// `ready` must have this form.
    pub fn write(&self, slot: usize, ready: &Ready) -> Result<()> {
        ready.write(
            self.data.claim(slot, ready.planes()),
            self.mask.as_ref().map(|mask| mask.claim(slot, 1)),
        )
    }

    /// Fills a slot with `value`, or as ignored if it holds class indices, and masks all of it.
    pub fn fill(&self, slot: usize, value: f32) -> Result<()> {
        const RUN: usize = 1024;
        let run = match self.form.dtype {
            Dtype::U32 => Array::new(vec![IGNORED; RUN], [RUN])?,
            dtype => Array::new(vec![value; RUN], [RUN])?.cast(dtype, Overflow::Wrap)?,
        };
        let (mut data, len) = (
            self.data.claim(slot, 1),
            self.form.shape.iter().product::<usize>(),
        );
        (0..len).step_by(RUN).for_each(|start| {
            data.push(
                0,
                &run.bytes()[..RUN.min(len - start) * self.form.dtype.size()],
            )
        });
        drop(self.mask.as_ref().map(|mask| mask.claim(slot, 1)));
        Ok(())
    }

    /// The values and the mask, once every slot is written. On the CPU, nothing is copied.
    pub fn into_tensors(self, device: &Device) -> Result<(Tensor, Option<Tensor>)> {
        let batched = |shape: &[usize]| [&[self.count], shape].concat();
        let shape = batched(&self.form.shape);
        let data = match self.form.dtype {
            Dtype::U8 => Tensor::from_vec(self.data.into_vec::<u8>(), shape, device),
            Dtype::U32 => Tensor::from_vec(self.data.into_vec::<u32>(), shape, device),
            Dtype::F16 => Tensor::from_vec(self.data.into_vec::<half::f16>(), shape, device),
            Dtype::BF16 => Tensor::from_vec(self.data.into_vec::<half::bf16>(), shape, device),
            _ => Tensor::from_vec(self.data.into_vec::<f32>(), shape, device),
        }?;
        match &self.form.staged {
            Some(finish) => finish_on_device(&data, finish, self.masked),
            None => Ok((
                data,
                self.mask
                    .map(|mask| {
                        Tensor::from_vec(mask.into_vec::<u8>(), batched(&self.form.size), device)
                    })
                    .transpose()?,
            )),
        }
    }
}
