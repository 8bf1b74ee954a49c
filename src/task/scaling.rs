//! Normalization as a line per channel.

use crate::array::Dtype;

/// What becomes of a standardized value beyond ±10.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outliers {
    /// It becomes 0, and its pixel is masked.
    #[default]
    Zero,
    /// It becomes ±10.
    Clamp,
    /// It stays.
    Keep,
}

const OUTLIER: f32 = 10.0;

/// (x − centre) / spread for each channel. A result that is not finite becomes 0.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scaling {
    pub centre: Vec<f64>,
    pub spread: Vec<f64>,
    pub outliers: Outliers,
}

/// A channel's line in f32: (x − shift) · gain + bias.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub shift: f32,
    pub gain: f32,
    /// Makes up for the rounding of `shift`, which is a third of the spread for data such as 1e6 ± 0.1.
    pub bias: f32,
}

impl Line {
    pub const IDENTITY: Self = Self {
        shift: 0.0,
        gain: 1.0,
        bias: 0.0,
    };

    #[inline(always)]
    pub fn at(self, x: f32) -> f32 {
        (x - self.shift) * self.gain + self.bias
    }
}

impl Scaling {
    /// Changes nothing, except that what is not finite becomes 0.
    pub fn identity(channels: usize) -> Self {
        Self {
            centre: vec![0.0; channels],
            spread: vec![1.0; channels],
            outliers: Outliers::Keep,
        }
    }

    /// This, followed by `next`.
    pub fn then(&self, next: &Self) -> Self {
        let channels = 0..self.centre.len();
        Self {
            centre: channels
                .clone()
                .map(|c| self.centre[c] + next.centre[c] * self.spread[c])
                .collect(),
            spread: channels.map(|c| self.spread[c] * next.spread[c]).collect(),
            outliers: next.outliers,
        }
    }

    pub fn reversed(mut self) -> Self {
        self.centre.reverse();
        self.spread.reverse();
        self
    }

    pub fn lines(&self) -> impl Iterator<Item = Line> + Clone {
        self.centre
            .iter()
            .zip(&self.spread)
            .map(|(&centre, &spread)| {
                let (shift, gain) = (centre as f32, (1.0 / spread) as f32);
                // A constant or empty channel is all 0, and its pixels stay valid.
                if !(shift.is_finite() && gain.is_finite()) {
                    return Line {
                        shift: 0.0,
                        gain: 0.0,
                        bias: 0.0,
                    };
                }
                Line {
                    shift,
                    gain,
                    bias: ((f64::from(shift) - centre) / spread) as f32,
                }
            })
    }
}

impl Outliers {
    /// The size beyond which a result of `dtype` is masked, and the size to which the rest are clamped.
    pub(crate) fn bounds(self, dtype: Dtype) -> (f32, f32) {
        match self {
            Self::Zero => (OUTLIER, f32::MAX),
            Self::Clamp => (f32::MAX, OUTLIER),
            Self::Keep => (dtype.bounds().1 as f32, f32::MAX),
        }
    }
}
