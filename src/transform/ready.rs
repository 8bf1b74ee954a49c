//! A finished plan, which knows its shape and writes itself into a batch.

use super::canvas::Canvas;
use crate::array::Dtype;
use crate::error::Result;
use crate::runtime::memory::Slot;
use crate::task::Scaling;
use crate::transform::kernel::{Band, Finish, Pass, Writer};

/// What one sample of a task looks like in a batch's buffer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Form {
    pub shape: Vec<usize>,
    /// The shape of the mask: height and width, or nothing.
    pub size: Vec<usize>,
    pub dtype: Dtype,
    /// What is left to do on the device, if the buffer holds the stored dtype.
    pub staged: Option<Finish>,
}

pub(crate) struct Ready {
    pub form: Form,
    finish: Finish,
    channels: usize,
    /// `None` for what is no image, which is written as one pixel.
    pass: Option<Pass>,
    band: Band,
}

impl Canvas<'_> {
    fn finish(&self) -> Result<Finish> {
        let task = self.task;
        if task.has_indices() {
            return Ok(Finish::plain(Dtype::U32));
        }
        let zeroes_gaps = task.is_classification() || self.was_padded && self.geometry.color;
        let scaling = if self.scaling.is_some() {
            self.scaling.clone()
        } else {
            task.scaling()?
        };
        Ok(Finish {
            scaling: scaling.or_else(|| zeroes_gaps.then(|| Scaling::identity(task.channels()))),
            channels_first: task.delivery.channels_first,
            reversed: task.delivery.reversed,
            dtype: task.dtype,
        })
    }

    fn image_form(&self, finish: &Finish) -> Result<Form> {
        let ([height, width], channels) = (self.size(), self.task.channels());
        let shape = match finish.channels_first {
            _ if self.task.has_indices() => vec![height, width],
            true => vec![channels, height, width],
            false => vec![height, width, channels],
        };
        self.task.limits.array_size(&shape, finish.dtype.size())?;
        Ok(Form {
            shape,
            size: vec![height, width],
            dtype: finish.dtype,
            staged: None,
        })
    }

    /// The form of an image that has only been followed as a blank.
    pub(crate) fn blank_form(&self) -> Result<Form> {
        self.image_form(&self.finish()?)
    }

    /// The dtype that holds the values exactly, if it is narrower than what is delivered and candle can widen it.
    fn narrow_dtype(&self, band: &Band, finish: &Finish) -> Option<Dtype> {
        if self.task.has_indices() {
            return (self.task.channels() <= usize::from(u8::MAX)).then_some(Dtype::U8);
        }
        let dtype = band.values.stored().dtype();
        let holds = match dtype {
            Dtype::U8 => {
                band.values.is_plain()
                    && !self.pass.is_padded()
                    && self.geometry.signed == [None; 2]
            }
            Dtype::F16 | Dtype::BF16 => band.values.are_numbers() && band.values.has_stored_units(),
            _ => false,
        };
        (holds && !self.is_altered && dtype.size() < finish.dtype.size()).then_some(dtype)
    }

    /// Reads what the plan needs. With `stage`, the finish is left to the device where that saves bytes.
    pub(crate) fn into_ready(mut self, stage: bool) -> Result<Ready> {
        let mut finish = self.finish()?;
        if !self.task.is_image() {
            let values = self.run()?.expect("a blank is never written");
            let form = Form {
                shape: values.shape().to_vec(),
                size: Vec::new(),
                dtype: finish.dtype,
                staged: None,
            };
            return Ok(Ready {
                form,
                finish,
                channels: values.stored().len(),
                pass: None,
                band: Band {
                    values,
                    first_row: 0,
                },
            });
        }
        let (mut form, band) = (
            self.image_form(&finish)?,
            self.band()?.expect("a blank is never written"),
        );
        if let Some(dtype) = self.narrow_dtype(&band, &finish).filter(|_| stage) {
            let left = std::mem::replace(&mut finish, Finish::plain(dtype));
            form = Form {
                staged: Some(left),
                ..self.image_form(&finish)?
            };
        }
        Ok(Ready {
            form,
            finish,
            channels: self.task.elements_per_pixel(),
            pass: Some(self.pass),
            band,
        })
    }
}

impl Ready {
    /// How many parts of its slot fill side by side.
    pub fn planes(&self) -> usize {
        if self.finish.channels_first {
            self.channels
        } else {
            1
        }
    }

    pub fn write(&self, mut data: Slot<'_>, mask: Option<Slot<'_>>) -> Result<()> {
        let values = &self.band.values;
        let is_as_stored = values.is_plain()
            && mask.is_none()
            && self.finish == Finish::plain(values.stored().dtype());
        if let Some(rows) = self
            .pass
            .as_ref()
            .filter(|_| is_as_stored)
            .and_then(|pass| pass.stored_rows(&self.band))
        {
            rows.for_each(|row| data.push(0, row));
            return Ok(());
        }
        let width = self.pass.as_ref().map_or(1, |pass| pass.size()[1]);
        let mut writer = Writer::new(&self.finish, width, self.channels, data, mask)?;
        match &self.pass {
            Some(pass) if values.are_labels() => pass.labels(&self.band, |row| writer.labels(row)),
            Some(pass) => pass.numbers(&self.band, |row| writer.numbers(row)),
            None => values.to_f32().map(|mut all| writer.numbers(&mut all)),
        }
    }
}
