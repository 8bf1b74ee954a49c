//! Storing any values of an image as nearly as a task's encoding allows, as predictions are.

use super::steps::{
    OutOfRange, Quantizer, describe_pixel, neighbour, quantize, round, store, undo_selection,
    undo_units,
};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::vector;
use crate::task::Decoder;
use crate::task::channel_keys::Combination;
use crate::task::values::labels::LabelRules;
use crate::task::values::{IGNORED, Values};

/// A direction whose length is this near to 1 keeps its bits.
const LENGTH_ERROR: f64 = 1e-6;

/// In pixels. Virtual KITTI's step is this large in an image that is 2048 pixels wide.
const COARSEST_FLOW_STEP: f64 = 1.0 / 16.0;

const USE_TRUE_UNITS: &str = "write npy files in true units, as the writer does by default";

/// What a task's keys leave open about its stored arrays.
#[derive(Clone, Copy)]
pub(crate) struct StoredForm {
    pub dtype: Dtype,
    /// The length of the third axis, if a dataset's files have one.
    pub channels: Option<usize>,
    /// Whether labels are stored as their colours.
    pub has_colors: bool,
}

impl StoredForm {
    /// Arrays of this dtype, with no more channels than the task needs.
    pub fn of_dtype(dtype: Dtype) -> Self {
        Self {
            dtype,
            channels: None,
            has_colors: false,
        }
    }

    /// An encoded `(H, W, channels)` image with the channels that the dataset's files have.
    pub(super) fn with_file_channels(self, decoder: Decoder<'_>, array: Array) -> Result<Array> {
        let selects = decoder.storage.selection.is_some();
        match (array.shape(), self.channels) {
            (&[height, width, 1], None) => array.reshape([height, width]),
            (&[_, _, count], Some(wanted)) if selects && wanted > count => {
                with_unselected_channels(&array, wanted)
            }
            _ => Ok(array),
        }
    }
}

/// Adds the channels after the last one that is selected.
fn with_unselected_channels(array: &Array, wanted: usize) -> Result<Array> {
    const ALPHA: usize = 3;
    let count = array.shape()[2];
    let dtype = array.dtype();
    let (_, opaque) = dtype.bounds();
    let is_picture = matches!(dtype, Dtype::U8 | Dtype::U16);
    let mut numbers = Vec::new();
    for pixel in array.to_vec::<f64>()?.chunks_exact(count) {
        numbers.extend_from_slice(pixel);
        for channel in count..wanted {
            let is_alpha = is_picture && channel == ALPHA;
            numbers.push(if is_alpha { opaque } else { pixel[0] });
        }
    }
    let shape = [array.shape()[0], array.shape()[1], wanted];
    round(numbers, &shape, dtype, OutOfRange::Clamp)
}

/// All that a task's arrays of one form can hold. It is made once for all its files.
pub(crate) struct Codebook {
    pub(super) form: StoredForm,
    /// `None` if the task has no classes.
    pub(super) labels: Option<LabelTable>,
}

impl Codebook {
    pub fn new(decoder: Decoder<'_>, form: StoredForm) -> Result<Self> {
        let labels = match decoder.label_rules() {
            Some(rules) if form.has_colors => Some(LabelTable::of_colors(rules)?),
            Some(rules) => Some(LabelTable::of_indices(decoder, rules, form.dtype)?),
            None => None,
        };
        Ok(Self { form, labels })
    }
}

/// Rounds and clamps one image of numbers.
pub(super) struct NearestQuantizer<'a> {
    decoder: Decoder<'a>,
    dtype: Dtype,
    values: &'a Values,
}

impl<'a> NearestQuantizer<'a> {
    pub fn new(decoder: Decoder<'a>, dtype: Dtype, values: &'a Values) -> Self {
        Self {
            decoder,
            dtype,
            values,
        }
    }

    /// An `(H, W, channels)` array that has data exactly where the values have.
    pub fn encode(&self) -> Result<Array> {
        let shape = self.values.shape();
        self.decoder.limits().array_size(shape, size_of::<f64>())?;
        let wanted = Array::new(self.admissible()?, shape)?;
        let numbers = self.raw_numbers_of(wanted.clone())?;
        let mut wanted = wanted.to_vec::<f32>()?;
        if !self.dtype.is_float() {
            // Infinity is stored as the last number, which must not be the mark for holes either.
            for value in &mut wanted {
                *value = value.clamp(f32::MIN, f32::MAX);
            }
        }
        quantize(self, numbers, shape, &wanted)
    }

    fn channels(&self) -> usize {
        self.decoder.representation.channels()
    }

    /// Whether the kind does the rounding, and has its own way to mark holes.
    fn kind_encodes(&self) -> bool {
        self.decoder.representation.quantizes()
    }

    /// The weights, if they pack a number into the digits of several channels.
    fn digits(&self) -> Option<&Combination> {
        let combination = self.decoder.storage.combination.as_ref();
        combination.filter(|_| !self.dtype.is_float())
    }

    /// The nearest values that the task can deliver.
    fn admissible(&self) -> Result<Vec<f64>> {
        let mut numbers = self.values.to_f64()?;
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
        let mut numbers = undo_units(self.decoder, values)?.to_vec::<f64>()?;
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
            if let Ok(stored) = store(self, candidate.clone(), &shape)
                && self.decoder.decode(stored)?.to_f32()?[0].is_nan()
            {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}

impl Quantizer for NearestQuantizer<'_> {
    fn decoder(&self) -> Decoder<'_> {
        self.decoder
    }

    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn mark_holes(&self, numbers: &mut [f64]) -> Result<()> {
        let is_hole = |pixel: &[f64]| pixel.iter().all(|number| number.is_nan());
        let Some(first) = numbers.chunks_exact(self.channels()).position(is_hole) else {
            return Ok(());
        };
        let Some(mark) = self.hole()? else {
            let pixel = describe_pixel(self.values, first)?;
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

    fn undo_kind(&self, numbers: Vec<f64>, shape: &[usize]) -> Result<Array> {
        if self.kind_encodes() {
            let raw = Values::new(numbers, shape)?;
            self.decoder.representation.encode(&raw)
        } else if self.decoder.storage.combination.is_some() {
            // It is the digits of a sum that are rounded.
            Array::new(numbers, shape)
        } else {
            round(numbers, shape, self.dtype, OutOfRange::Clamp)
        }
    }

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

    fn refuse_weights(&self) -> Error {
        cannot_hold("the weights of its \"combine\" cannot give some of these values")
    }

    fn refuse_lost_pixel(&self, pixel: usize) -> Error {
        match describe_pixel(self.values, pixel) {
            Ok(pixel) => cannot_hold(&format!(
                "{pixel}, and every stored number near that is read as a hole"
            )),
            Err(error) => error,
        }
    }
}

fn cannot_hold(cause: &str) -> Error {
    Error::new(ErrorKind::Unsupported, cause).with_help(USE_TRUE_UNITS)
}

/// A direction without a finite length other than 0 has no data.
fn make_unit_length(direction: &mut [f64]) {
    let length = vector::norm(direction.iter().copied());
    if length == 0.0 || !length.is_finite() {
        direction.fill(f64::NAN);
    } else if (length - 1.0).abs() > LENGTH_ERROR {
        for part in direction {
            *part /= length;
        }
    }
}

/// The stored pixel that stands for each class. Each is an array of shape `(1, 1, channels)`, or
/// `None` if nothing stands for it.
pub(super) struct LabelTable {
    classes: Vec<Option<Array>>,
    ignored: Option<Array>,
    dtype: Dtype,
}

impl LabelTable {
    fn of_indices(decoder: Decoder<'_>, rules: &LabelRules, dtype: Dtype) -> Result<Self> {
        let mut classes = Vec::new();
        for class in 0..decoder.representation.channels() as u32 {
            classes.push(first_stored(decoder, dtype, &labels_of(class, rules))?);
        }
        let ignored = first_stored(decoder, dtype, &ignored_labels(rules))?;
        Ok(Self {
            classes,
            ignored,
            dtype,
        })
    }

    fn of_colors(rules: &LabelRules) -> Result<Self> {
        let pixel = |color: &[u8; 3]| Array::new(color.to_vec(), [1, 1, 3]);
        let mut classes = Vec::new();
        for (class, color) in rules.colors.iter().enumerate() {
            // A colour is read as the first class that has it.
            let is_own = !rules.colors[..class].contains(color);
            classes.push(is_own.then(|| pixel(color)).transpose()?);
        }
        let ignored = rules.ignored_color().map(pixel).transpose()?;
        Ok(Self {
            classes,
            ignored,
            dtype: Dtype::U8,
        })
    }

    /// The `(H, W, channels)` array of labels, or of the highest of scores.
    pub fn encode(&self, values: &Values) -> Result<Array> {
        let [height, width] = values.size()?;
        let mut bytes = Vec::new();
        let mut channels = 1;
        for (index, label) in values.to_labels()?.into_iter().enumerate() {
            let pixel = self.classes.get(label as usize).unwrap_or(&self.ignored);
            let Some(pixel) = pixel else {
                return Err(no_stored_label(&describe_pixel(values, index)?, label));
            };
            channels = pixel.len();
            bytes.extend_from_slice(pixel.bytes());
        }
        Array::from_bytes(self.dtype, vec![height, width, channels], bytes.into())
    }
}

/// The stored labels of a class, lowest first.
fn labels_of(class: u32, rules: &LabelRules) -> Vec<i64> {
    let Some(map) = &rules.map else {
        return vec![i64::from(class).saturating_sub(rules.offset)];
    };
    let has_class = |label: &i64| map[label] == class && !rules.ignore.contains(label);
    map.keys().copied().filter(has_class).collect()
}

/// The stored labels that are ignored, starting with those that the task names.
fn ignored_labels(rules: &LabelRules) -> Vec<i64> {
    let mut labels = rules.ignore.clone();
    if let Some(map) = &rules.map {
        labels.extend((0..).find(|label| !map.contains_key(label)));
    }
    labels
}

/// The pixel of the first of `labels` that can be stored.
fn first_stored(decoder: Decoder<'_>, dtype: Dtype, labels: &[i64]) -> Result<Option<Array>> {
    for &label in labels {
        if let Some(pixel) = stored_pixel(decoder, dtype, label)? {
            return Ok(Some(pixel));
        }
    }
    Ok(None)
}

fn stored_pixel(decoder: Decoder<'_>, dtype: Dtype, label: i64) -> Result<Option<Array>> {
    let storage = decoder.storage;
    let mut number = label as f64;
    if let Some(threshold) = storage.threshold {
        let (_, highest) = dtype.bounds();
        let brightness = threshold.invert(&Array::new(vec![number], [1])?)?;
        number = brightness.to_vec::<f64>()?[0].ceil();
        // A mask of booleans has 1 for white.
        if number > highest && threshold.0 <= highest {
            number = highest;
        }
    }
    let channels = match &storage.combination {
        Some(combination) => combination.pixel_for(number, dtype),
        None => Some(vec![number]),
    };
    let Some(channels) = channels.filter(|channels| fit(channels, dtype)) else {
        return Ok(None);
    };
    let shape = [1, 1, channels.len()];
    let pixel = Array::new(channels, shape)?.cast(dtype, Overflow::Wrap)?;
    undo_selection(decoder, pixel).map(Some)
}

fn fit(numbers: &[f64], dtype: Dtype) -> bool {
    let (lowest, highest) = dtype.bounds();
    let fits = |number: &f64| (lowest..=highest).contains(number);
    numbers.iter().all(fits)
}

fn no_stored_label(pixel: &str, label: u32) -> Error {
    let what = if label == IGNORED {
        "a pixel without a class"
    } else {
        "that class"
    };
    let cause = format!("{pixel}, but this encoding has no label for {what}");
    let help = "write class indices in the format that the writer chooses by default";
    Error::new(ErrorKind::Label, cause).with_help(help)
}
