//! Normalizing a task's tensors, and undoing it.
//!
//! A [`Normalizer`] finds the task's [`Scaling`], which is a shift and a factor for each channel.

use candle_core::{DType, Device, Tensor};

use super::{ChannelOrder, Representation, Space, TaskSpec, TaskStatistics};
use crate::array::Dtype;
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// A standardized value beyond this is an outlier.
const OUTLIER: f32 = 10.0;

/// Rounding to f32 moves a value by up to 6e-8 of its size. With the centre this many spreads away
/// from 0, that is over 1e-5 of the spread.
const FAR_CENTRE: f64 = 256.0;

/// The spreads that f32 can divide by, with room for values many spreads away.
const SPREADS_IN_F32: std::ops::Range<f64> = 1e-30..1e30;

/// How values are scaled by a dataset's statistics.
///
/// In both ways, a result that is not finite becomes 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Normalization {
    /// Values stay as they are.
    #[default]
    None,
    /// (x − min) / (max − min) per channel.
    MinMax,
    /// (x − mean) / std per channel.
    Standardization,
}

/// Finds a task's scaling, and applies it to tensors.
pub(crate) struct Normalizer<'a> {
    pub(super) representation: &'a dyn Representation,
    pub(super) spec: &'a TaskSpec,
    pub(super) statistics: Option<&'a TaskStatistics>,
    /// The pipeline's `normalize` steps, which replace the method. In the stored channel order.
    pub(super) from_steps: Option<&'a Scaling>,
    pub(super) channel_order: ChannelOrder,
}

/// Applies or undoes a scaling on a tensor whose channels lie along an axis.
type Rescale = fn(&Scaling, &Tensor, usize) -> Result<Tensor>;

impl Normalizer<'_> {
    /// The method that was chosen for this task, as opposed to a reader's default.
    pub fn own_method(&self) -> Option<Normalization> {
        self.spec.normalization
    }

    pub(super) fn method(&self) -> Normalization {
        self.spec.normalization.unwrap_or_default()
    }

    fn space(&self) -> Space {
        self.spec.space.unwrap_or_default()
    }

    /// Whether a tensor of this shape has the task's channels first, as it is delivered.
    pub(super) fn has_channels_first(&self, shape: &[usize]) -> bool {
        let channels = self.representation.channels();
        let fits = matches!(*shape, [.., first, _, _] if first == channels);
        fits && self.channel_order != ChannelOrder::Last
    }

    /// Whether delivering the task takes statistics that it does not have yet.
    pub fn needs_statistics(&self) -> bool {
        self.method() != Normalization::None
            && self.statistics.is_none()
            && self.from_steps.is_none()
    }

    /// The scaling of the pipeline's `normalize` steps, if it has any for the task.
    pub fn scaling_of_steps(&self) -> Option<Scaling> {
        self.from_steps.cloned()
    }

    /// The scaling that the task is delivered with.
    pub fn scaling(&self) -> Result<Option<Scaling>> {
        match self.from_steps {
            Some(scaling) => Ok(Some(scaling.clone())),
            None => self.scaling_by(self.method()),
        }
    }

    pub(super) fn scaling_by(&self, method: Normalization) -> Result<Option<Scaling>> {
        let none = TaskStatistics::default();
        let figures = self.statistics.unwrap_or(&none);
        let (scaling, needed_figures) = match method {
            Normalization::None => return Ok(None),
            Normalization::MinMax => (min_max(figures), "min and max"),
            Normalization::Standardization => (
                standardization(figures, self.spec.outliers.unwrap_or_default()),
                "mean and std",
            ),
        };
        let channels = self.representation.channels();
        let fits = scaling.centre.len() == channels && scaling.spread.len() == channels;
        if !fits || scaling.spread.iter().any(|&spread| spread < 0.0) {
            let cause = format!("it has no valid {needed_figures} for its {channels} channels");
            let help = "give it statistics with set_normalization or a file from \
                        `multitask stats -o`";
            return Err(Error::new(ErrorKind::Statistics, cause)
                .in_task(self.representation.name())
                .with_help(help));
        }
        Ok(Some(scaling))
    }

    pub(super) fn apply(&self, method: Normalization, values: &Tensor) -> Result<Tensor> {
        let values = self.space().apply_to_tensor(values)?;
        self.rescale(&values, self.scaling_by(method)?, Scaling::apply_to_tensor)
    }

    pub(super) fn undo(&self, method: Normalization, values: &Tensor) -> Result<Tensor> {
        self.in_true_units(values, self.scaling_by(method)?)
    }

    /// Undoes the scaling that the task is delivered with.
    pub(super) fn restore(&self, values: &Tensor) -> Result<Tensor> {
        if self.spec.dtype == Some(Dtype::U8) && values.dtype() == DType::U8 {
            return Ok(values.to_dtype(DType::F32)?);
        }
        self.in_true_units(values, self.scaling()?)
    }

    fn in_true_units(&self, values: &Tensor, scaling: Option<Scaling>) -> Result<Tensor> {
        let unscaled = self.rescale(values, scaling, Scaling::undo_on_tensor)?;
        self.space().undo_on_tensor(&unscaled)
    }

    fn rescale(
        &self,
        values: &Tensor,
        scaling: Option<Scaling>,
        rescale: Rescale,
    ) -> Result<Tensor> {
        let Some(mut scaling) = scaling else {
            return Ok(values.clone());
        };
        let shape = values.dims();
        if self.has_channels_first(shape) {
            if self.channel_order == ChannelOrder::FirstReversed {
                scaling = scaling.reversed();
            }
            return rescale(&scaling, values, shape.len() - 3);
        }

        let channels = self.representation.channels();
        let fits = if self.representation.geometry().is_image() {
            channels == 1 || shape.last() == Some(&channels)
        } else {
            values.elem_count().is_multiple_of(channels)
        };
        if !fits {
            let shape = wording::shape(shape);
            let cause = format!("a tensor of shape {shape} does not have its {channels} channels");
            return Err(Error::shape(cause).in_task(self.representation.name()));
        }
        let pixels = values.reshape(((), channels))?;
        Ok(rescale(&scaling, &pixels, 1)?.reshape(shape)?)
    }
}

fn min_max(figures: &TaskStatistics) -> Scaling {
    let ranges = figures.min().iter().zip(figures.max());
    Scaling {
        centre: figures.min().to_vec(),
        spread: ranges.map(|(min, max)| max - min).collect(),
        outliers: Outliers::Keep,
    }
}

fn standardization(figures: &TaskStatistics, outliers: Outliers) -> Scaling {
    Scaling {
        centre: figures.mean().to_vec(),
        spread: figures.std().to_vec(),
        outliers,
    }
}

/// What becomes of a standardized value beyond ±10.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outliers {
    /// It becomes 0, and its pixel is masked.
    Zero,
    /// It becomes ±10.
    Clamp,
    /// It stays.
    #[default]
    Keep,
}

/// What is done about normalized values that are too large.
#[derive(Clone, Copy)]
pub(crate) struct OutlierBounds {
    /// A value beyond this, or NaN, becomes 0 and is masked.
    pub keep: f32,
    /// The values that are kept are clamped to this.
    pub clamp: f32,
}

impl Outliers {
    /// The bounds for values that are delivered as `dtype`.
    pub(crate) fn bounds(self, dtype: Dtype) -> OutlierBounds {
        // Bytes are clamped when they are rounded.
        let (_, largest) = if dtype == Dtype::U8 {
            Dtype::F32
        } else {
            dtype
        }
        .bounds();
        match self {
            Self::Zero => OutlierBounds {
                keep: OUTLIER,
                clamp: f32::MAX,
            },
            Self::Clamp => OutlierBounds {
                keep: f32::MAX,
                clamp: OUTLIER,
            },
            Self::Keep => OutlierBounds {
                keep: largest as f32,
                clamp: f32::MAX,
            },
        }
    }
}

/// One channel's scaling in f32: (x − shift) · gain + bias.
#[derive(Clone, Copy)]
pub(crate) struct ScalingLine {
    pub shift: f32,
    pub gain: f32,
    /// Makes up for the rounding of `shift`.
    pub bias: f32,
}

impl ScalingLine {
    pub const IDENTITY: Self = Self {
        shift: 0.0,
        gain: 1.0,
        bias: 0.0,
    };

    fn new(centre: f64, spread: f64) -> Self {
        let shift = centre as f32;
        let gain = (1.0 / spread) as f32;
        if !(shift.is_finite() && gain.is_finite()) {
            // A constant or empty channel is all 0, and its pixels stay valid.
            return Self {
                gain: 0.0,
                ..Self::IDENTITY
            };
        }
        let bias = ((f64::from(shift) - centre) / spread) as f32;
        Self { shift, gain, bias }
    }

    #[inline(always)]
    pub fn at(self, x: f32) -> f32 {
        (x - self.shift) * self.gain + self.bias
    }
}

/// (x − centre) / spread for each channel.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scaling {
    pub centre: Vec<f64>,
    pub spread: Vec<f64>,
    pub outliers: Outliers,
}

impl Scaling {
    /// The scaling that changes no value.
    pub fn identity(channels: usize) -> Self {
        Self {
            centre: vec![0.0; channels],
            spread: vec![1.0; channels],
            outliers: Outliers::Keep,
        }
    }

    /// Each channel's centre and spread.
    fn channels(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.centre.iter().copied().zip(self.spread.iter().copied())
    }

    fn from_channels(channels: impl Iterator<Item = (f64, f64)>, outliers: Outliers) -> Self {
        let (centre, spread) = channels.unzip();
        Self {
            centre,
            spread,
            outliers,
        }
    }

    /// This scaling, followed by `next`.
    pub fn then(&self, next: &Self) -> Self {
        let pairs = self.channels().zip(next.channels());
        let channels = pairs.map(|((centre, spread), (next_centre, next_spread))| {
            (centre + next_centre * spread, spread * next_spread)
        });
        Self::from_channels(channels, next.outliers)
    }

    /// What is left of this scaling for values that `done` has scaled already.
    pub fn left_after(&self, done: &Self) -> Self {
        let pairs = self.channels().zip(done.channels());
        let channels = pairs.map(|((centre, spread), (done_centre, done_spread))| {
            ((centre - done_centre) / done_spread, spread / done_spread)
        });
        Self::from_channels(channels, self.outliers)
    }

    /// What turns values that are scaled by `from` into those that `to` gives, unless they are
    /// the same. Without a scaling, values are true.
    pub fn between(from: Option<&Self>, to: Option<&Self>) -> Option<Self> {
        match (from, to) {
            _ if from == to => None,
            (None, _) => to.cloned(),
            (Some(from), Some(to)) => Some(to.left_after(from)),
            (Some(from), None) => Some(Self::identity(from.centre.len()).left_after(from)),
        }
    }

    /// The same scaling for channels in the opposite order.
    pub fn reversed(mut self) -> Self {
        self.centre.reverse();
        self.spread.reverse();
        self
    }

    /// The part of this scaling that must be applied in f64, because rounding the values to f32
    /// first would spoil the result. Times of day in seconds since 1970 are an example.
    pub fn part_in_f64(&self) -> Option<Self> {
        let is_spoilt = |(centre, spread): (f64, f64)| {
            let is_far = centre.abs() > FAR_CENTRE * spread;
            let is_extreme = !SPREADS_IN_F32.contains(&spread);
            spread > 0.0 && (is_far || is_extreme) || centre.abs() > SPREADS_IN_F32.end
        };
        if !self.channels().any(is_spoilt) {
            return None;
        }
        // A constant or empty channel cannot be divided. What is left of the scaling sees to it.
        let channels = self.channels().map(|(centre, spread)| {
            let centre = if centre.is_finite() { centre } else { 0.0 };
            let can_divide = spread > 0.0 && spread.is_finite();
            (centre, if can_divide { spread } else { 1.0 })
        });
        Some(Self::from_channels(channels, Outliers::Keep))
    }

    pub fn lines(&self) -> impl Iterator<Item = ScalingLine> + Clone {
        self.channels()
            .map(|(centre, spread)| ScalingLine::new(centre, spread))
    }

    /// Scales whole pixels, with their channels last.
    pub fn apply_in_f64(&self, pixels: &mut [f64]) {
        for (value, (centre, spread)) in pixels.iter_mut().zip(self.channels().cycle()) {
            *value = (*value - centre) / spread;
        }
    }

    /// The normalized f32 values of a tensor whose channels lie along `axis`.
    pub fn apply_to_tensor(&self, values: &Tensor, axis: usize) -> Result<Tensor> {
        // Metal's kernels use fast math, in which comparisons with NaN are not reliable.
        if values.device().is_metal() {
            let scaled = self.apply_to_tensor(&values.to_device(&Device::Cpu)?, axis)?;
            return Ok(scaled.to_device(values.device())?);
        }
        let Some(first) = self.part_in_f64() else {
            return Ok(self.scale_and_mask(values, axis, Dtype::F32)?.values);
        };
        let centre = per_channel(first.centre.clone(), values, axis)?;
        let spread = per_channel(first.spread.clone(), values, axis)?;
        let exact = values.to_dtype(DType::F64)?;
        let scaled = exact.broadcast_sub(&centre)?.broadcast_div(&spread)?;
        let rest = self.left_after(&first);
        Ok(rest.scale_and_mask(&scaled, axis, Dtype::F32)?.values)
    }

    /// The same for channels that are delivered in this order.
    pub fn in_order(&self, order: ChannelOrder) -> Self {
        match order {
            ChannelOrder::FirstReversed => self.clone().reversed(),
            _ => self.clone(),
        }
    }

    /// Its lines in candle's ops, without bounds.
    pub fn on_tensor(&self, values: &Tensor, axis: usize) -> Result<Tensor> {
        let column = |part: fn(ScalingLine) -> f32| {
            let numbers = self.lines().map(part).collect();
            per_channel(numbers, values, axis)
        };
        Ok(values
            .to_dtype(DType::F32)?
            .broadcast_sub(&column(|line| line.shift)?)?
            .broadcast_mul(&column(|line| line.gain)?)?
            .broadcast_add(&column(|line| line.bias)?)?)
    }

    /// Does in candle's ops what the kernel does on the host, for values to be delivered as
    /// `dtype`.
    pub fn scale_and_mask(&self, values: &Tensor, axis: usize, dtype: Dtype) -> Result<Scaled> {
        let scaled = self.on_tensor(values, axis)?;
        let bounds = self.outliers.bounds(dtype);
        let kept = scaled.abs()?.le(bounds.keep)?;
        let mut values = kept.where_cond(&scaled, &scaled.zeros_like()?)?;
        if bounds.clamp < f32::MAX {
            values = values.clamp(-bounds.clamp, bounds.clamp)?;
        }
        Ok(Scaled { values, kept })
    }

    /// The f32 values that normalize to these.
    pub fn undo_on_tensor(&self, values: &Tensor, axis: usize) -> Result<Tensor> {
        let column = |numbers: &[f64]| {
            let numbers = numbers.iter().map(|&number| number as f32).collect();
            per_channel(numbers, values, axis)
        };
        Ok(values
            .to_dtype(DType::F32)?
            .broadcast_mul(&column(&self.spread)?)?
            .broadcast_add(&column(&self.centre)?)?)
    }
}

/// Normalized f32 values, and for each whether it was kept and not set to 0.
pub(crate) struct Scaled {
    pub values: Tensor,
    pub kept: Tensor,
}

/// One number per channel, shaped to broadcast along `axis` of `like`.
fn per_channel<T: candle_core::WithDType>(
    numbers: Vec<T>,
    like: &Tensor,
    axis: usize,
) -> Result<Tensor> {
    let mut shape = vec![1; like.rank() - axis];
    shape[0] = numbers.len();
    Ok(Tensor::from_vec(numbers, shape, like.device())?)
}
