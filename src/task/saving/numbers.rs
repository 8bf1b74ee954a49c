//! The stored numbers that are nearest to true values.

use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Decoder;
use crate::task::decoder::mismatch::describe_pixel;
use crate::task::decoder::rounding::{Rounded, neighbour};
use crate::task::kinds::Flow;
use crate::task::storage::Combination;
use crate::task::values::Values;

/// A direction whose length is this near to 1 keeps its bits.
const LENGTH_ERROR: f64 = 1e-6;

/// In pixels. Virtual KITTI's step is this large in an image that is 2048 pixels wide.
const COARSEST_FLOW_STEP: f64 = 1.0 / 16.0;

const USE_TRUE_UNITS: &str = "write npy files in true units, as the writer does by default";

/// An `(H, W, channels)` array of `dtype` that has data exactly where `values` have.
pub(super) fn encode(decoder: Decoder<'_>, dtype: Dtype, values: &Values) -> Result<Array> {
    let encoder = Encoder { decoder, dtype };
    let shape = values.shape();
    decoder.limits().array_size(shape, size_of::<f64>())?;
    let wanted = Array::new(encoder.admissible(values)?, shape)?;
    let mut numbers = encoder.raw_numbers_of(wanted.clone())?;
    encoder.mark_holes(&mut numbers, values)?;

    let mut wanted = wanted.to_vec::<f32>()?;
    if !dtype.is_float() {
        // Infinity is stored as the last number, which must not be the mark for holes either.
        for value in &mut wanted {
            *value = value.clamp(f32::MIN, f32::MAX);
        }
    }
    let beside = |exact, direction| encoder.beside(exact, direction);
    let store = |numbers| encoder.store(numbers, shape);
    match decoder.round_keeping_data(&numbers, &wanted, beside, store)? {
        Rounded::Whole(array) => Ok(array),
        Rounded::Lost { pixel } => {
            let pixel = describe_pixel(values, pixel)?;
            let cause = format!("{pixel}, and every stored number near that is read as a hole");
            Err(Error::new(ErrorKind::Unsupported, cause).with_help(USE_TRUE_UNITS))
        }
    }
}

/// The nearest numbers that `dtype` has.
pub(super) fn nearest_in(dtype: Dtype, mut numbers: Vec<f64>, shape: &[usize]) -> Result<Array> {
    let (lowest, highest) = dtype.bounds();
    for number in &mut numbers {
        if !dtype.is_float() {
            *number = number.round().clamp(lowest, highest);
        } else if number.is_finite() {
            *number = number.clamp(lowest, highest);
        }
    }
    Array::new(numbers, shape)?.cast(dtype, Overflow::Wrap)
}

/// *Raw* numbers are those that the task's units are applied to.
struct Encoder<'a> {
    decoder: Decoder<'a>,
    dtype: Dtype,
}

impl Encoder<'_> {
    fn channels(&self) -> usize {
        self.decoder.representation.channels()
    }

    /// Whether the kind does the rounding, and has its own way to mark holes.
    fn kind_encodes(&self) -> bool {
        Flow::encoding_of(self.decoder.representation).is_some()
    }

    /// The weights, if they pack a number into the digits of several channels.
    fn digits(&self) -> Option<&Combination> {
        let combination = self.decoder.storage.combination.as_ref();
        combination.filter(|_| !self.dtype.is_float())
    }

    /// The nearest values that the task can deliver.
    fn admissible(&self, values: &Values) -> Result<Vec<f64>> {
        let mut numbers = values.to_f64()?;
        let are_directions = self.decoder.representation.geometry().is_unit_length();
        for pixel in numbers.chunks_exact_mut(self.channels()) {
            if are_directions {
                make_unit_length(pixel);
            }
            // Integers can only mark a whole pixel.
            if !self.dtype.is_float() && pixel.iter().any(|number| number.is_nan()) {
                pixel.fill(f64::NAN);
            }
        }
        let units = &self.decoder.storage.units;
        for [low, high] in [units.clip, units.valid_range].into_iter().flatten() {
            for number in &mut numbers {
                *number = number.clamp(low, high);
            }
        }
        Ok(numbers)
    }

    fn raw_numbers_of(&self, values: Array) -> Result<Vec<f64>> {
        let raw = self.decoder.units().invert(values, self.channels())?;
        let mut numbers = raw.to_vec::<f64>()?;
        if !self.dtype.is_float() && !self.kind_encodes() {
            let (lowest, highest) = match self.digits() {
                Some(combination) => combination.bounds(self.dtype),
                None => self.dtype.bounds(),
            };
            for number in &mut numbers {
                *number = number.clamp(lowest, highest);
            }
        }
        Ok(numbers)
    }

    /// Gives each pixel without data the numbers that are read as a hole.
    fn mark_holes(&self, numbers: &mut [f64], values: &Values) -> Result<()> {
        let is_hole = |pixel: &[f64]| pixel.iter().all(|number| number.is_nan());
        let Some(first) = numbers.chunks_exact(self.channels()).position(is_hole) else {
            return Ok(());
        };
        let Some(mark) = self.hole()? else {
            let pixel = describe_pixel(values, first)?;
            let cause = format!("{pixel}, but this encoding has no mark for a pixel without data");
            let help = format!("predict every pixel, or {USE_TRUE_UNITS}");
            return Err(Error::new(ErrorKind::Unsupported, cause).with_help(help));
        };
        for pixel in numbers.chunks_exact_mut(self.channels()) {
            if is_hole(pixel) {
                pixel.copy_from_slice(&mark);
            }
        }
        Ok(())
    }

    /// The raw numbers of a pixel that is read as a hole. The task's own marks come first.
    fn hole(&self) -> Result<Option<Vec<f64>>> {
        let channels = self.channels();
        let filled = |number: f64| vec![number; channels];
        if self.kind_encodes() {
            return Ok(Some(filled(f64::NAN)));
        }
        let marks = self.decoder.storage.units.invalid.iter().copied();
        let mut candidates: Vec<Vec<f64>> = marks.map(filled).collect();
        let shape = [1, 1, channels];
        if self.dtype.is_float() {
            candidates.push(filled(f64::NAN));
        } else {
            // A direction without length is a hole, and so is a value outside the valid range.
            for value in [0.0, f64::MIN, f64::MAX] {
                candidates.push(self.raw_numbers_of(Array::new(filled(value), shape)?)?);
            }
        }
        for candidate in candidates {
            if let Ok(stored) = self.store(candidate.clone(), &shape)
                && self.decoder.decode(stored)?.to_f32()?[0].is_nan()
            {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// As [`neighbour`], among the raw numbers that can be stored.
    fn beside(&self, exact: f64, direction: f64) -> f64 {
        if let Some(combination) = self.digits() {
            let step = combination.step();
            let (lowest, highest) = combination.bounds(self.dtype);
            let next = neighbour(exact / step, direction, Dtype::I64) * step;
            return next.clamp(lowest, highest);
        }
        if self.kind_encodes() {
            return exact + direction * COARSEST_FLOW_STEP;
        }
        neighbour(exact, direction, self.dtype)
    }

    /// The stored array of raw numbers.
    fn store(&self, numbers: Vec<f64>, shape: &[usize]) -> Result<Array> {
        let storage = self.decoder.storage;
        let limits = self.decoder.limits();
        let mut array = if self.kind_encodes() {
            let raw = Values::new(numbers, shape)?;
            self.decoder.representation.encode(&raw)?
        } else if let Some(combination) = &storage.combination {
            let shares = combination.shares_in(self.dtype, &Array::new(numbers, shape)?, limits)?;
            shares.ok_or_else(|| {
                let cause = "the weights of its \"combine\" cannot give some of these values";
                Error::new(ErrorKind::Unsupported, cause).with_help(USE_TRUE_UNITS)
            })?
        } else {
            nearest_in(self.dtype, numbers, shape)?
        };
        if let Some(selection) = &storage.selection {
            let is_image = true;
            array = selection.invert(array, is_image, limits)?;
        }
        Ok(array)
    }
}

/// A direction without a finite length other than 0 has no data.
fn make_unit_length(direction: &mut [f64]) {
    let length = direction.iter().map(|part| part * part).sum::<f64>().sqrt();
    if length == 0.0 || !length.is_finite() {
        direction.fill(f64::NAN);
    } else if (length - 1.0).abs() > LENGTH_ERROR {
        for part in direction {
            *part /= length;
        }
    }
}
