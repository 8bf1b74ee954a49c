//! From stored numbers to values: no-data marks, scale, offset and ranges.

use crate::array::{Array, Dtype, Element, Overflow};
use crate::error::{Error, Result};
use crate::runtime::simd::vectorized;

/// The two types that rows are widened to.
pub(crate) trait Float: Element + Into<f64> + PartialOrd {
    const NAN: Self;
    fn single(self) -> f32;
    fn finite(self) -> bool;
}

macro_rules! float {
    ($($type:ident),*) => {$(
        impl Float for $type {

            const NAN: Self = $type::NAN;

            #[inline(always)]
            fn single(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn finite(self) -> bool {
                self.abs() <= Self::MAX
            }
        }
    )*};
}
float!(f32, f64);

/// The steps in the order they are taken. `scale` and `offset` hold no number, one, or one per channel.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Units {
    pub invalid: Option<f64>,
    pub scale: Vec<f64>,
    pub offset: Vec<f64>,
    pub valid_range: Option<[f64; 2]>,
    pub clip: Option<[f64; 2]>,
}

impl Units {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    pub fn validate(&self, channels: usize) -> Result<()> {
        for (key, numbers) in [("scale", &self.scale), ("offset", &self.offset)] {
            if ![0, 1, channels].contains(&numbers.len())
                || numbers.iter().any(|number| !number.is_finite())
            {
                return Err(
                    Error::config(format!("{key:?} cannot be {numbers:?}")).with_help(format!(
                        "give one finite number, or one for each of the {channels} channels"
                    )),
                );
            }
        }
        if self.scale.contains(&0.0) {
            return Err(Error::config("a \"scale\" of 0 would erase the data")
                .with_help("leave it out to keep the stored units"));
        }
        for (key, range) in [("valid_range", self.valid_range), ("clip", self.clip)] {
            if let Some(range) =
                range.filter(|[low, high]| low.partial_cmp(high).is_none_or(|order| order.is_gt()))
            {
                return Err(Error::config(format!("{key:?} cannot be {range:?}"))
                    .with_help("write [low, high]"));
            }
        }
        Ok(())
    }

    /// The steps that apply to a value, whether it was stored or derived.
    pub fn ranges(&self) -> Self {
        Self {
            valid_range: self.valid_range,
            clip: self.clip,
            ..Self::default()
        }
    }

    /// With `invalid` rounded as it was when it was stored: -9999 is -10000 in f16.
    pub fn for_dtype(&self, dtype: Dtype) -> Result<Self> {
        let rounded = |mark| {
            Array::new::<f64>(vec![mark], [])?
                .cast(dtype, Overflow::Wrap)?
                .to_vec()
                .map(|marks| marks[0])
        };
        let invalid = if dtype.is_float() {
            self.invalid.map(rounded).transpose()?
        } else {
            self.invalid
        };
        Ok(Self {
            invalid,
            ..self.clone()
        })
    }

    fn line(&self, channel: usize) -> (f64, f64) {
        let of = |numbers: &[f64], none| {
            numbers
                .get(channel)
                .or(numbers.first())
                .copied()
                .unwrap_or(none)
        };
        (of(&self.scale, 1.0), of(&self.offset, 0.0))
    }

    /// The value of full brightness, for the dtypes that have one.
    pub fn white(&self, dtype: Dtype) -> Option<f32> {
        let stored = match dtype {
            Dtype::Bool | Dtype::U8 | Dtype::U16 => dtype.bounds().1,
            _ => return None,
        };
        let (scale, offset) = self.line(0);
        Some((stored * scale + offset) as f32)
    }

    /// Turns whole pixels of stored numbers into values.
    pub fn apply(&self, row: &mut [f64], channels: usize) {
        if let Some(mark) = self.invalid {
            vectorized!([row] channels => for pixel in row.chunks_exact_mut(channels) {
                let invalid = pixel.iter().fold(true, |all, &stored| all & (stored == mark));
                pixel.iter_mut().for_each(|stored| *stored = if invalid { f64::NAN } else { *stored });
            });
        }
        if self.scale.len() > 1 || self.offset.len() > 1 {
            let lines: Vec<_> = (0..channels).map(|channel| self.line(channel)).collect();
            row.iter_mut()
                .zip(lines.iter().cycle())
                .for_each(|(value, (scale, offset))| *value = *value * scale + offset);
        } else if self.line(0) != (1.0, 0.0) {
            let (scale, offset) = self.line(0);
            vectorized!([row] row.iter_mut().for_each(|value| *value = *value * scale + offset));
        }
        if let Some([low, high]) = self.valid_range {
            vectorized!(
                [row] row.iter_mut().for_each(|value| *value = if (low..=high).contains(value) { *value } else { f64::NAN })
            );
        }
        if let Some([low, high]) = self.clip {
            vectorized!([row] row.iter_mut().for_each(|value| *value = value.clamp(low, high)));
        }
    }

    /// Stored numbers that have these values, in f64 so that no bit of them is lost.
    pub fn invert(&self, values: Array, channels: usize) -> Result<Array> {
        if self.scale.is_empty() && self.offset.is_empty() {
            return Ok(values);
        }
        let mut numbers = values.to_vec::<f64>()?;
        for (index, number) in numbers.iter_mut().enumerate() {
            let (scale, offset) = self.line(index % channels);
            *number = (*number - offset) / scale;
        }
        Array::new(numbers, values.shape())
    }
}
