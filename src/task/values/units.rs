//! From stored numbers to true values: marks for no data, scale, offset, axes and ranges.

use std::ops::Neg;

use crate::array::{Array, Dtype, Element, Overflow};
use crate::error::{Error, Result};
use crate::geometry::Axes;
use crate::runtime::simd::vectorized;
use crate::task::Fingerprint;

/// The most that writing a scale in decimals, multiplying and adding can move a value, relative to
/// the sizes of the numbers.
const ARITHMETIC_ERROR: f64 = 4.0 * f64::EPSILON;

/// The most that rounding to bf16, the coarsest float, moves a number, relative to its size.
const COARSEST_ROUNDING: f64 = 1.0 / 256.0;

/// Each mark for no data costs a pass over every pixel.
const MAX_MARKS: usize = 256;

/// The steps in the order that they are taken.
///
/// `scale` and `offset` hold no number, one number, or one per channel.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Units {
    /// The marks for no data. A pixel has none if all its channels equal one and the same mark.
    pub invalid: Vec<f64>,
    pub scale: Vec<f64>,
    pub offset: Vec<f64>,
    /// The stored axes of an image of vectors, unless they are `rdf`.
    pub axes: Option<Axes>,
    pub valid_range: Option<[f64; 2]>,
    pub clip: Option<[f64; 2]>,
}

/// value = stored × scale + offset, for one channel.
#[derive(Clone, Copy, PartialEq)]
struct Conversion {
    scale: f64,
    offset: f64,
}

impl Conversion {
    const NONE: Self = Self {
        scale: 1.0,
        offset: 0.0,
    };

    #[inline(always)]
    fn to_value(self, stored: f64) -> f64 {
        stored * self.scale + self.offset
    }

    fn to_stored(self, value: f64) -> f64 {
        (value - self.offset) / self.scale
    }
}

/// Units that take each number on its own, as those of most depth maps do.
#[derive(Clone, Copy)]
pub(super) struct SimpleUnits {
    /// It is NaN, which equals nothing, if there is none.
    mark: f64,
    conversion: Conversion,
}

impl SimpleUnits {
    /// Gives the bits of [`Units::apply`] in one loop, for a row that holds the stored numbers.
    /// Each value then goes through `finish`.
    pub fn apply<T: Float>(self, row: &mut [T], finish: impl Fn(T) -> T) {
        vectorized!(for number in row {
            let stored: f64 = (*number).into();
            let value = finish(T::nearest(self.conversion.to_value(stored)));
            *number = if stored == self.mark { T::NAN } else { value };
        });
    }
}

impl Units {
    /// The same units, if they have one scale, one offset, at most one mark, and nothing else.
    pub(super) fn as_simple(&self, channels: usize) -> Option<SimpleUnits> {
        let mark = match self.invalid[..] {
            [] => f64::NAN,
            [mark] if channels == 1 => mark,
            _ => return None,
        };
        let has_ranges = self.valid_range.is_some() || self.clip.is_some();
        if has_ranges || self.axes.is_some() || self.scale.len() > 1 || self.offset.len() > 1 {
            return None;
        }
        let mut conversion = self.conversion(0);
        if conversion == Conversion::NONE {
            // Adding -0.0 changes no number, whereas -0.0 + 0.0 would lose the sign.
            conversion.offset = -0.0;
        }
        Some(SimpleUnits { mark, conversion })
    }

    /// Whether the stored numbers are the values.
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// Whether some stored numbers stand for no data.
    pub fn makes_holes(&self) -> bool {
        !self.invalid.is_empty() || self.valid_range.is_some()
    }

    /// The axes, if turning them is all that there is to do. That rounds nothing in any dtype.
    pub fn only_axes(&self) -> Option<Axes> {
        let only_turning = Self {
            axes: self.axes,
            ..Self::default()
        };
        self.axes.filter(|_| *self == only_turning)
    }

    /// It leaves out the axes, which are a setting of the kind.
    pub fn fingerprint(&self) -> Fingerprint {
        let fingerprint = Fingerprint::of("Units")
            .with("invalid", self.invalid.first())
            .with("scale", &self.scale)
            .with("offset", &self.offset)
            .with("valid_range", self.valid_range)
            .with("clip", self.clip);
        match &self.invalid[..] {
            [] | [_] => fingerprint,
            [_, others @ ..] => fingerprint.with("also_invalid", others),
        }
    }

    pub fn validate(&self, channels: usize) -> Result<()> {
        validate_marks(&self.invalid, channels)?;
        for (key, numbers) in [("scale", &self.scale), ("offset", &self.offset)] {
            let fits = [0, 1, channels].contains(&numbers.len());
            if !fits || numbers.iter().any(|number| !number.is_finite()) {
                let help =
                    format!("give one finite number, or one for each of the {channels} channels");
                return Err(Error::config(format!("{key:?} cannot be {numbers:?}")).with_help(help));
            }
        }
        if self.scale.contains(&0.0) {
            return Err(Error::config("a \"scale\" of 0 would erase the data")
                .with_help("leave it out to keep the stored units"));
        }
        for (key, range) in [("valid_range", self.valid_range), ("clip", self.clip)] {
            if let Some([low, high]) = range
                && (low.is_nan() || high.is_nan() || low > high)
            {
                let cause = format!("{key:?} cannot be {:?}", [low, high]);
                return Err(Error::config(cause).with_help("write [low, high]"));
            }
        }
        Ok(())
    }

    /// Refuses the settings that would spoil the rotation of a pose.
    pub fn validate_for_pose(&self) -> Result<()> {
        let has_range = self.valid_range.is_some() || self.clip.is_some();
        if has_range || !self.offset.is_empty() {
            let cause = "a pose has no \"offset\", \"valid_range\" or \"clip\"";
            return Err(
                Error::config(cause).with_help("remove the key, or use the kind \"vector\"")
            );
        }
        if self.scale.len() > 1 {
            return Err(Error::config("a pose has only one \"scale\"")
                .with_help("give one number, which multiplies the translation"));
        }
        Ok(())
    }

    /// What one stored unit of a pose's translation is worth.
    pub fn translation_scale(&self) -> f64 {
        self.conversion(0).scale
    }

    /// The steps that apply to any value, whether it was stored or derived.
    pub fn ranges_only(&self) -> Self {
        Self {
            valid_range: self.valid_range,
            clip: self.clip,
            ..Self::default()
        }
    }

    /// These units for numbers that were rounded to `dtype` when they were stored.
    ///
    /// The mark -9999 is -10000 in f16. The end 0.1 of a range is a little more in f32, and the
    /// end 5.6 is a little more as 5600 × 0.001. Each must still be recognized.
    pub fn for_dtype(&self, dtype: Dtype) -> Result<Self> {
        let mut units = self.clone();
        for mark in &mut units.invalid {
            *mark = rounded(*mark, dtype)?;
        }
        if let Some([low, high]) = &mut units.valid_range {
            let [lowest, _] = self.values_meant_as(*low, dtype)?;
            let [_, highest] = self.values_meant_as(*high, dtype)?;
            *low = lowest;
            *high = highest;
        }
        Ok(units)
    }

    /// The range of what is read where `value` was meant, over all channels.
    fn values_meant_as(&self, value: f64, dtype: Dtype) -> Result<[f64; 2]> {
        let mut lowest = value;
        let mut highest = value;
        if !value.is_finite() {
            return Ok([lowest, highest]);
        }
        for channel in 0..self.scale.len().max(self.offset.len()).max(1) {
            let conversion = self.conversion(channel);
            let exact = conversion.to_stored(value);
            let stored = rounded(exact, dtype)?;
            // A number that the dtype can only hold as 0 or as infinity was not stored at all.
            let can_be_stored = (stored - exact).abs() <= COARSEST_ROUNDING * exact.abs();
            let read = if can_be_stored {
                conversion.to_value(stored)
            } else {
                value
            };
            let error = if conversion == Conversion::NONE {
                0.0
            } else {
                ARITHMETIC_ERROR * (value.abs() + conversion.offset.abs())
            };
            lowest = lowest.min(read - error);
            highest = highest.max(read + error);
        }
        Ok([lowest, highest])
    }

    fn conversion(&self, channel: usize) -> Conversion {
        let of_channel = |numbers: &[f64]| numbers.get(channel).or(numbers.first()).copied();
        Conversion {
            scale: of_channel(&self.scale).unwrap_or(1.0),
            offset: of_channel(&self.offset).unwrap_or(0.0),
        }
    }

    /// Whether all numbers of a camera or a pose equal one of the marks for no data.
    pub fn marks_whole(&self, stored: &Array) -> Result<bool> {
        if self.invalid.is_empty() {
            return Ok(false);
        }
        let numbers = stored.to_vec::<f64>()?;
        let fills_it = |mark: &f64| numbers.iter().all(|number| number == mark);
        Ok(self.for_dtype(stored.dtype())?.invalid.iter().any(fills_it))
    }

    /// The true colour of a pixel that has `stored` in all three channels.
    pub fn stored_color(&self, stored: f64) -> [f32; 3] {
        [0, 1, 2].map(|channel| self.conversion(channel).to_value(stored) as f32)
    }

    /// Whether a stored 0 has a negative value in some channel.
    pub fn puts_black_below_zero(&self) -> bool {
        self.offset.iter().any(|&offset| offset < 0.0)
    }

    /// Turns whole pixels of stored numbers into values.
    pub fn apply(&self, row: &mut [f64], channels: usize) {
        for &mark in &self.invalid {
            blank_marked_pixels(row, channels, mark);
        }
        self.convert(row, channels);
        if let Some(axes) = self.axes {
            turn_into_rdf(row, axes);
        }
        if let Some([low, high]) = self.valid_range {
            vectorized!([row] for value in row {
                *value = if (low..=high).contains(value) { *value } else { f64::NAN };
            });
        }
        if let Some([low, high]) = self.clip {
            vectorized!([row] for value in row {
                *value = value.clamp(low, high);
            });
        }
    }

    fn convert(&self, row: &mut [f64], channels: usize) {
        if self.scale.len() > 1 || self.offset.len() > 1 {
            let conversions: Vec<_> = (0..channels)
                .map(|channel| self.conversion(channel))
                .collect();
            for (number, conversion) in row.iter_mut().zip(conversions.iter().cycle()) {
                *number = conversion.to_value(*number);
            }
            return;
        }
        let conversion = self.conversion(0);
        if conversion != Conversion::NONE {
            vectorized!(for number in row {
                *number = conversion.to_value(*number);
            });
        }
    }

    /// Stored numbers that have these values, in f64 so that no bit of them is lost.
    pub fn invert(&self, values: Array, channels: usize) -> Result<Array> {
        if self.scale.is_empty() && self.offset.is_empty() && self.axes.is_none() {
            return Ok(values);
        }
        let mut numbers = values.to_vec::<f64>()?;
        if let Some(axes) = self.axes {
            turn_into_rdf(&mut numbers, axes.inverse());
        }
        for (index, number) in numbers.iter_mut().enumerate() {
            *number = self.conversion(index % channels).to_stored(*number);
        }
        Array::new(numbers, values.shape())
    }
}

fn validate_marks(marks: &[f64], channels: usize) -> Result<()> {
    if marks.len() > MAX_MARKS {
        let cause = format!("\"invalid\" lists more than {MAX_MARKS} numbers");
        return Err(Error::config(cause).with_help("give a \"valid_range\" instead"));
    }
    // Nobody lists an alternative twice, so a list such as [128, 128, 255] was meant as a colour.
    let is_repeated = |index: usize| marks[..index].contains(&marks[index]);
    let has_repeats = (0..marks.len()).any(is_repeated);
    let are_all_equal = marks.iter().all(|&mark| mark == marks[0]);
    if marks.len() == channels && has_repeats && !are_all_equal {
        let cause = format!(
            "\"invalid\" lists alternatives, but {marks:?} looks like one number for each channel"
        );
        let help = "list each mark once; a pixel has no data if all its channels equal one of them";
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}

/// `number` as a float dtype holds it. Integers hold exactly what was meant, so it stays for them.
pub(crate) fn rounded(number: f64, dtype: Dtype) -> Result<f64> {
    if !dtype.is_float() {
        return Ok(number);
    }
    let stored = Array::new(vec![number], [])?.cast(dtype, Overflow::Wrap)?;
    Ok(stored.to_vec()?[0])
}

/// Sets each pixel whose channels all equal `mark` to NaN.
fn blank_marked_pixels(row: &mut [f64], channels: usize, mark: f64) {
    vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
        // `&` and not `&&`, so that the loop has no branch.
        let is_marked = pixel.iter().fold(true, |all, &stored| all & (stored == mark));
        for stored in pixel {
            *stored = if is_marked { f64::NAN } else { *stored };
        }
    });
}

/// Turns each three numbers of `row` from their stored axes into `rdf`.
pub(super) fn turn_into_rdf<T: Float>(row: &mut [T], axes: Axes) {
    let vectors = row.as_chunks_mut().0;
    let are_reversed = axes.are_reversed();
    // The loop is only vectorized if the order of the channels is a constant.
    match axes.indices() {
        [0, 1, 2] => turn::<T, 0, 1, 2>(vectors, are_reversed),
        [0, 2, 1] => turn::<T, 0, 2, 1>(vectors, are_reversed),
        [1, 0, 2] => turn::<T, 1, 0, 2>(vectors, are_reversed),
        [1, 2, 0] => turn::<T, 1, 2, 0>(vectors, are_reversed),
        [2, 0, 1] => turn::<T, 2, 0, 1>(vectors, are_reversed),
        _ => turn::<T, 2, 1, 0>(vectors, are_reversed),
    }
}

/// Moves the stored x, y and z to the channels `X`, `Y` and `Z`.
fn turn<T: Float, const X: usize, const Y: usize, const Z: usize>(
    vectors: &mut [[T; 3]],
    are_reversed: [bool; 3],
) {
    vectorized!(for vector in vectors {
        let [x, y, z] = *vector;
        vector[X] = if are_reversed[0] { -x } else { x };
        vector[Y] = if are_reversed[1] { -y } else { y };
        vector[Z] = if are_reversed[2] { -z } else { z };
    });
}

/// `f32` or `f64`, the two types that rows are widened to.
pub(crate) trait Float: Neg<Output = Self> + Element + Into<f64> + PartialOrd {
    const NAN: Self;

    /// The nearest `f32`.
    fn single(self) -> f32;

    /// The nearest number to `exact`.
    fn nearest(exact: f64) -> Self;

    /// As `is_finite`, written as the comparison that vector instructions have.
    fn finite(self) -> bool;
}

macro_rules! implement_float {
    ($type:ident) => {
        impl Float for $type {
            const NAN: Self = $type::NAN;

            #[inline(always)]
            fn single(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn nearest(exact: f64) -> Self {
                exact as Self
            }

            #[inline(always)]
            fn finite(self) -> bool {
                self.abs() <= Self::MAX
            }
        }
    };
}

implement_float!(f32);
implement_float!(f64);
