//! Pictures of a task's tensors.

use candle_core::{Device, Tensor};

use super::settings::Task;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::task::values::{IGNORED, Values};
use crate::wording;

/// Options for [`Task::plot_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PlotOptions {
    mask: Option<Tensor>,
    range: Option<[f32; 2]>,
    raw: bool,
}

impl PlotOptions {
    /// No mask, the picture's own range, and a tensor as a reader delivers it.
    pub fn new() -> Self {
        Self::default()
    }

    /// An `(H, W)` mask, such as `<task>.valid`. Pixels where it is 0 are black. `None` is no mask.
    pub fn mask<'a>(self, mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self {
            mask: mask.into().cloned(),
            ..self
        }
    }

    /// The range to spread colours over, in the task's true units. [`Task::plot_range`] gives one to share.
    pub fn range(self, range: [f32; 2]) -> Self {
        Self {
            range: Some(range),
            ..self
        }
    }

    /// The tensor is not normalized, as from `get_raw` or `load_from_disk`.
    pub fn raw(self) -> Self {
        Self { raw: true, ..self }
    }
}

impl Task {
    /// An `(H, W, 3)` u8 picture, on the CPU, of one sample's tensor as a reader delivers it or a model predicts it.
    ///
    /// Normalization is undone first, NaN is black, and of class scores the highest is shown.
    pub fn plot_fn(&self, values: &Tensor) -> Result<Tensor> {
        self.plot_with(values, &PlotOptions::new())
    }

    /// [`plot_fn`](Self::plot_fn) with a mask or a given range.
    pub fn plot_with(&self, values: &Tensor, options: &PlotOptions) -> Result<Tensor> {
        let values = self.shown(values, options).map_err(self.blame())?;
        self.draw(&values, options.range)?.to_tensor(&Device::Cpu)
    }

    /// The range that [`plot_with`](Self::plot_with) would choose, so that a prediction can be drawn in that of its truth.
    pub fn plot_range(&self, values: &Tensor, options: &PlotOptions) -> Result<[f32; 2]> {
        self.shown(values, options)
            .and_then(|values| self.representation.draw_range(&values))
            .map_err(self.blame())
    }

    pub(crate) fn draw(&self, values: &Values, range: Option<[f32; 2]>) -> Result<Array> {
        let range = range.map_or_else(|| self.representation.draw_range(values), Ok);
        range
            .and_then(|range| self.representation.draw(values, range))
            .map_err(self.blame())
    }

    /// The true values in a tensor, channels last, with no data where they are masked.
    fn shown(&self, tensor: &Tensor, options: &PlotOptions) -> Result<Values> {
        let mut array = Array::from_tensor(&if options.raw {
            tensor.clone()
        } else {
            self.restore(tensor)?
        })?;
        let channels_last = options.raw && array.shape().last() == Some(&self.channels());
        if array.shape().len() == 3 && self.has_channels_first(array.shape()) && !channels_last {
            let [channels, height, width] = [0, 1, 2].map(|axis| array.shape()[axis]);
            let plane = height * width;
            let (start, step) = if self.delivery.reversed {
                ((channels - 1) * plane, -(plane as isize))
            } else {
                (0, plane as isize)
            };
            array = array.strided(
                start,
                &[(height, width as isize), (width, 1), (channels, step)],
            )?;
        }
        self.masked(self.conform(array.into())?, options.mask.as_ref())
    }

    /// `values`, with no data where the mask is 0.
    pub(crate) fn masked(&self, values: Values, mask: Option<&Tensor>) -> Result<Values> {
        let Some(mask) = mask.filter(|_| self.is_image()) else {
            return Ok(values);
        };
        if mask.dims() != values.size()? {
            return Err(Error::shape(format!(
                "the mask has the shape {}, not {}",
                wording::shape(mask.dims()),
                wording::shape(&values.size()?)
            )));
        }
        let mask = Array::from_tensor(mask)?.to_vec::<f32>()?;
        let masked = if values.are_labels() {
            Values::new(
                values
                    .to_labels()?
                    .into_iter()
                    .zip(mask)
                    .map(|(label, valid)| if valid == 0.0 { IGNORED } else { label })
                    .collect(),
                values.size()?,
            )
        } else {
            let mut numbers = values.to_f32()?;
            numbers
                .chunks_exact_mut(self.channels())
                .zip(mask)
                .filter(|pixel| pixel.1 == 0.0)
                .for_each(|pixel| pixel.0.fill(f32::NAN));
            Values::new(numbers, values.shape())
        };
        self.conform(masked?)
    }
}
