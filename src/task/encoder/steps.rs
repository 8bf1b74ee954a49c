//! The steps of encoding, which all policies share, and the check that their result reads back.
//!
//! *Raw* numbers are those that a kind's `decode` gives, and that the units are applied to.

use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, Result};
use crate::task::Decoder;
use crate::task::values::Values;
use crate::wording;

/// How far blending in f32 may move a number, relative to its size.
pub(super) const BLENDING_ERROR: f64 = 1e-6;

/// Inverting a pose twice in f64 moves its numbers by less than this share of the largest.
const POSE_ERROR: f32 = 1e-12;

/// What a policy that rounds an image decides for itself. [`quantize`] does the rest.
pub(super) trait Quantizer {
    fn decoder(&self) -> Decoder<'_>;

    /// The dtype of the file.
    fn dtype(&self) -> Dtype;

    /// Gives each pixel without data the raw numbers that are read as a hole.
    fn mark_holes(&self, numbers: &mut [f64]) -> Result<()>;

    /// Rounds raw numbers, and undoes the kind's `decode`.
    fn undo_kind(&self, numbers: Vec<f64>, shape: &[usize]) -> Result<Array>;

    /// As [`neighbour`], among the raw numbers that can be stored.
    fn beside(&self, exact: f64, direction: f64) -> f64;

    /// The error for values that no digits of a `combine` add up to.
    fn refuse_weights(&self) -> Error;

    /// The error for a pixel near whose value every stored number is read as a hole.
    fn refuse_lost_pixel(&self, pixel: usize) -> Error;
}

/// The stored array of an image's raw `numbers`, which has data wherever `wanted` is finite.
///
/// Rounding may land on a mark for no data, or just outside the valid range. Such pixels try the
/// number on the other side of their exact one, and then the one on this side.
pub(super) fn quantize(
    quantizer: &dyn Quantizer,
    mut exact: Vec<f64>,
    shape: &[usize],
    wanted: &[f32],
) -> Result<Array> {
    let decoder = quantizer.decoder();
    let channels = decoder.representation.channels();
    quantizer.mark_holes(&mut exact)?;
    let mut numbers = exact.clone();
    let mut directions = [1.0, -1.0].into_iter();
    loop {
        let array = store(quantizer, numbers.clone(), shape)?;
        let found = decoder.decode(array.clone())?.to_f32()?;
        let lost = pixels_that_lost_data(wanted, &found, channels);
        let Some(&first) = lost.first() else {
            return Ok(array);
        };
        let Some(direction) = directions.next() else {
            return Err(quantizer.refuse_lost_pixel(first));
        };
        for pixel in lost {
            for index in pixel * channels..(pixel + 1) * channels {
                if wanted[index].is_finite() {
                    numbers[index] = quantizer.beside(exact[index], direction);
                }
            }
        }
    }
}

fn pixels_that_lost_data(wanted: &[f32], found: &[f32], channels: usize) -> Vec<usize> {
    let mut lost = Vec::new();
    for (index, (wanted, found)) in wanted.iter().zip(found).enumerate() {
        if wanted.is_finite() && !found.is_finite() {
            lost.push(index / channels);
        }
    }
    lost.dedup();
    lost
}

/// The stored array of raw numbers, whatever it is read back as.
pub(super) fn store(
    quantizer: &dyn Quantizer,
    numbers: Vec<f64>,
    shape: &[usize],
) -> Result<Array> {
    let channels = quantizer.undo_kind(numbers, shape)?;
    undo_channel_keys(quantizer.decoder(), channels, Some(quantizer))
}

/// The raw numbers of values. They are not finite where there is no data.
pub(super) fn undo_units(decoder: Decoder<'_>, values: Array) -> Result<Array> {
    let channels = decoder.representation.channels();
    decoder.units().invert(values, channels)
}

/// Undoes `threshold`, `combine` and `select`. With a quantizer, a sum is spread over channels of
/// its dtype, and without one it stays exact.
pub(super) fn undo_channel_keys(
    decoder: Decoder<'_>,
    mut array: Array,
    quantizer: Option<&dyn Quantizer>,
) -> Result<Array> {
    if let Some(threshold) = decoder.storage.threshold {
        array = threshold.invert(&array)?;
    }
    if let Some(combination) = &decoder.storage.combination {
        array = match quantizer {
            Some(quantizer) => combination
                .shares_in(quantizer.dtype(), &array, decoder.limits())?
                .ok_or_else(|| quantizer.refuse_weights())?,
            None => combination.invert(&array, decoder.is_image(), decoder.limits())?,
        };
    }
    undo_selection(decoder, array)
}

pub(super) fn undo_selection(decoder: Decoder<'_>, kept: Array) -> Result<Array> {
    match &decoder.storage.selection {
        Some(selection) => selection.invert(kept, decoder.is_image(), decoder.limits()),
        None => Ok(kept),
    }
}

/// What [`round`] does with a number beyond the range of its dtype.
#[derive(Clone, Copy)]
pub(super) enum OutOfRange {
    /// It becomes the nearest bound, unless it is an infinity that the dtype has.
    Clamp,
    /// It is this error if the dtype is an integer, and otherwise becomes infinite.
    Refuse(fn(&str) -> Error),
}

/// The nearest numbers that `dtype` has.
pub(super) fn round(
    mut numbers: Vec<f64>,
    shape: &[usize],
    dtype: Dtype,
    out_of_range: OutOfRange,
) -> Result<Array> {
    let (lowest, highest) = dtype.bounds();
    let is_integer = !dtype.is_float();
    for number in &mut numbers {
        if is_integer {
            *number = number.round();
        }
        match out_of_range {
            OutOfRange::Clamp if is_integer || number.is_finite() => {
                *number = number.clamp(lowest, highest);
            }
            OutOfRange::Refuse(error) if is_integer && !(lowest..=highest).contains(number) => {
                return Err(error(&format!("{number} does not fit its {dtype}")));
            }
            _ => {}
        }
    }
    Array::new(numbers, shape)?.cast(dtype, Overflow::Wrap)
}

/// The smallest change of `number` that `dtype` is sure to keep, and that blending does not make.
pub(super) fn step(number: f64, dtype: Dtype) -> f64 {
    let (relative, least) = match dtype {
        Dtype::F16 => (half::f16::EPSILON.into(), half::f16::MIN_POSITIVE.into()),
        Dtype::BF16 => (half::bf16::EPSILON.into(), f32::MIN_POSITIVE.into()),
        Dtype::F32 | Dtype::F64 => (BLENDING_ERROR, f32::MIN_POSITIVE.into()),
        _ => return 1.0,
    };
    (number.abs() * relative).max(least)
}

/// A number of `dtype` beside the one that `exact` is rounded to. With a `direction` of 1 it is on
/// the side of `exact`, and with −1 on the other.
pub(super) fn neighbour(exact: f64, direction: f64, dtype: Dtype) -> f64 {
    let nearest = if dtype.is_float() {
        exact
    } else {
        exact.round()
    };
    let side = if exact < nearest { -1.0 } else { 1.0 };
    let (lowest, highest) = dtype.bounds();
    (nearest + direction * side * step(nearest, dtype)).clamp(lowest, highest)
}

/// Whether `stored` is read back as exactly the values `wanted`.
pub(super) fn decodes_to(decoder: Decoder<'_>, stored: &Array, wanted: &Values) -> Result<bool> {
    let Ok(found) = decoder.decode(stored.clone()) else {
        return Ok(false);
    };
    let numbers = wanted.to_f32()?;
    let tolerance = if decoder.is_pose() {
        POSE_ERROR * numbers.iter().map(|entry| entry.abs()).fold(0.0, f32::max)
    } else {
        0.0
    };
    let mut pairs = found.to_f32()?.into_iter().zip(numbers);
    Ok(found.shape() == wanted.shape() && pairs.all(|(a, b)| are_near(a, b, tolerance)))
}

/// The first pixel of `wanted` that `stored` misses by more than `tolerance`, in words.
pub(super) fn first_mismatch(
    decoder: Decoder<'_>,
    stored: &Array,
    wanted: &Values,
    tolerance: f32,
) -> Result<Option<String>> {
    let found = decoder.decode(stored.clone())?;
    if found.shape() != wanted.shape() {
        let shape = wording::shape(found.shape());
        return Ok(Some(format!("they would be read with the shape {shape}")));
    }
    let mut pairs = wanted.to_f32()?.into_iter().zip(found.to_f32()?);
    let Some(index) = pairs.position(|(a, b)| !are_near(a, b, tolerance)) else {
        return Ok(None);
    };
    let pixel = index / wanted.channels();
    let given = if decoder.is_image() {
        describe_pixel(wanted, pixel)?
    } else if decoder.is_list() {
        format!("row {pixel} is {}", value_at(wanted, pixel)?)
    } else {
        format!("element {pixel} is {}", value_at(wanted, pixel)?)
    };
    let read = value_at(&found, pixel)?;
    Ok(Some(format!("{given}, and would be read as {read}")))
}

/// Whether two numbers differ by `tolerance` at most. NaN is near NaN, and infinity near itself.
fn are_near(a: f32, b: f32, tolerance: f32) -> bool {
    a == b || (a - b).abs() <= tolerance || a.is_nan() && b.is_nan()
}

/// The place and the value of an image's pixel, which is counted in row-major order.
pub(super) fn describe_pixel(image: &Values, pixel: usize) -> Result<String> {
    let width = image.image_size()?.width;
    let row = pixel / width;
    let column = pixel % width;
    let value = value_at(image, pixel)?;
    Ok(format!(
        "the pixel at row {row}, column {column} is {value}"
    ))
}

fn value_at(values: &Values, pixel: usize) -> Result<String> {
    let channels = values.channels();
    let numbers = values.to_f32()?;
    Ok(match &numbers[pixel * channels..][..channels] {
        [label] if label.is_nan() && values.are_labels() => "ignored".to_owned(),
        [number] => number.to_string(),
        several => format!("{several:?}"),
    })
}
