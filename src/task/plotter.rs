//! Pictures of a task's tensors.

use candle_core::{Device, Tensor};

use super::draw::{Drawing, Scale};
use super::normalizer::Normalizer;
use super::values::Values;
use super::{ChannelOrder, Decoder};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::wording;

/// Options for [`Task::plot_with`](crate::Task::plot_with).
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

    /// An `(H, W)` mask, such as `<task>.valid`. Pixels where it is 0 are black. The mask of a list
    /// is `(N,)`, and leaves rows out. `None` is no mask.
    pub fn mask<'a>(self, mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self {
            mask: mask.into().cloned(),
            ..self
        }
    }

    /// The range to spread colours over, in the task's true units.
    /// [`Task::plot_range`](crate::Task::plot_range) gives one to share.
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

/// Turns a task's tensors back into true values, and has its representation draw them.
pub(crate) struct Plotter<'a> {
    pub(super) decoder: Decoder<'a>,
    pub(super) normalizer: Normalizer<'a>,
    /// Whether the task is a measurement that can have holes.
    pub(super) has_holes: bool,
}

impl Plotter<'_> {
    pub(super) fn plot(&self, tensor: &Tensor, options: &PlotOptions) -> Result<Tensor> {
        let values = self.true_values(tensor, options)?;
        self.draw(&values, options.range)?.to_tensor(&Device::Cpu)
    }

    pub(super) fn range(&self, tensor: &Tensor, options: &PlotOptions) -> Result<[f32; 2]> {
        self.own_range(&self.true_values(tensor, options)?)
    }

    /// An `(H, W, 3)` u8 picture of true values.
    pub fn draw(&self, values: &Values, range: Option<[f32; 2]>) -> Result<Array> {
        let representation = self.decoder.representation;
        let draw = || {
            let range = match range {
                Some(range) => range,
                None => self.own_range(values)?,
            };
            representation.draw(values, range)
        };
        draw().map_err(|error| error.in_task(representation.name()))
    }

    /// A picture of true values with its scale, if one can be given. An image has been thinned from
    /// one of `size`.
    pub fn draw_with_scale(
        &self,
        values: &Values,
        size: Option<Size>,
        range: [f32; 2],
    ) -> Result<(Drawing, Option<Scale>)> {
        let drawing = Drawing::new(&self.draw(values, Some(range))?, values, size)?;
        let draw = |made_up| self.draw(&self.decoder.conform(made_up)?, Some(range));
        let scale = Scale::of(self.decoder.representation, values, &drawing, range, draw)?;
        Ok((drawing, scale))
    }

    /// The range that the colours of these true values are spread over, unless one is given.
    pub fn own_range(&self, values: &Values) -> Result<[f32; 2]> {
        if let Some(colors) = self.decoder.storage.given_color_range() {
            return Ok(range_between(colors.black(), colors.white()));
        }
        let representation = self.decoder.representation;
        let units = &self.decoder.storage.units;
        if !(representation.geometry().is_color() && units.puts_black_below_zero()) {
            return representation.draw_range(values);
        }
        // A bright picture does not show where black is, but its stored numbers do.
        let stored = units.invert(values.to_array()?, values.channels())?;
        let [low, high] = representation.draw_range(&stored.into())?;
        let blacks = units.stored_color(low.into());
        let whites = units.stored_color(high.into());
        Ok(range_between(blacks, whites))
    }

    /// The true values in a tensor, channels last, with no data where they are masked.
    pub fn true_values(&self, tensor: &Tensor, options: &PlotOptions) -> Result<Values> {
        let values = if options.raw {
            self.arranged(tensor, options)?
        } else {
            self.arranged(&self.normalizer.restore(tensor)?, options)?
        };
        if let Some(mask) = &options.mask
            && self.decoder.representation.geometry().is_list()
        {
            return self.decoder.conform(without_padding(&values, mask)?);
        }
        if options.mask.is_none() && !options.raw && self.takes_zero_for_holes()? {
            let delivered = self.arranged(tensor, options)?.to_f32()?;
            let pixels = delivered.chunks_exact(values.channels());
            let has_data = |pixel: &[f32]| f32::from(pixel.iter().any(|&value| value != 0.0));
            let mask: Vec<f32> = pixels.map(has_data).collect();
            return self.decoder.blank(&values, &mask);
        }
        self.decoder.masked(values, options.mask.as_ref())
    }

    /// Whether a delivered pixel of only zeros is a hole. Flow of 0 is as often a point at rest.
    fn takes_zero_for_holes(&self) -> Result<bool> {
        let geometry = self.decoder.representation.geometry();
        let is_never_zero =
            geometry.is_distance() || geometry.is_unit_length() || geometry.has_points();
        Ok(self.has_holes && (is_never_zero || self.normalizer.scaling()?.is_some()))
    }

    /// A tensor's numbers in the task's shape.
    fn arranged(&self, tensor: &Tensor, options: &PlotOptions) -> Result<Values> {
        let mut array = Array::from_tensor(tensor)?;
        let shape = array.shape();
        let is_as_loaded =
            options.raw && shape.last() == Some(&self.decoder.representation.channels());
        if shape.len() == 3 && self.normalizer.has_channels_first(shape) && !is_as_loaded {
            array = with_channels_last(&array, self.normalizer.channel_order)?;
        }
        self.decoder.conform(array.into())
    }
}

/// The rows of a list whose entry in `mask` is not 0.
fn without_padding(list: &Values, mask: &Tensor) -> Result<Values> {
    if mask.dims() != &list.shape()[..1] {
        return Err(Error::shape(format!(
            "the mask has the shape {}, but the list has {}",
            wording::shape(mask.dims()),
            wording::counted(list.shape()[0], "row")
        )));
    }
    let mask: Vec<f32> = Array::from_tensor(mask)?.to_vec()?;
    let channels = list.channels();
    let mut kept = Vec::new();
    for (row, valid) in list.to_f32()?.chunks_exact(channels).zip(mask) {
        if valid != 0.0 {
            kept.extend_from_slice(row);
        }
    }
    let rows = kept.len() / channels;
    Values::new(kept, [rows, channels])
}

/// From the darkest channel of black to the brightest of white.
fn range_between(black: [f32; 3], white: [f32; 3]) -> [f32; 2] {
    [
        black.into_iter().fold(f32::INFINITY, f32::min),
        white.into_iter().fold(f32::NEG_INFINITY, f32::max),
    ]
}

/// A `(C, H, W)` array as `(H, W, C)`, with its channels in their stored order.
fn with_channels_last(array: &Array, order: ChannelOrder) -> Result<Array> {
    let [channels, height, width] = [0, 1, 2].map(|axis| array.shape()[axis]);
    if order != ChannelOrder::FirstReversed {
        return array.transposed(&[1, 2, 0]);
    }
    let plane = height * width;
    let last_plane = (channels - 1) * plane;
    let axes = [
        (height, width as isize),
        (width, 1),
        (channels, -(plane as isize)),
    ];
    array.strided(last_plane, &axes)
}
