//! The stored pixel that stands for each class.

use super::StoredForm;
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Decoder;
use crate::task::decoder::mismatch::describe_pixel;
use crate::task::values::labels::LabelRules;
use crate::task::values::{IGNORED, Values};

/// Each pixel is an array of shape `(1, 1, channels)`, or `None` if nothing stands for it.
pub(super) struct LabelTable {
    classes: Vec<Option<Array>>,
    ignored: Option<Array>,
    dtype: Dtype,
}

impl LabelTable {
    /// `None` if the task has no labels.
    pub fn new(decoder: Decoder<'_>, form: StoredForm) -> Result<Option<Self>> {
        let Some(rules) = decoder.label_rules() else {
            return Ok(None);
        };
        let dtype = form.dtype;
        if form.has_colors {
            return Self::of_colors(rules).map(Some);
        }
        let mut classes = Vec::new();
        for class in 0..decoder.representation.channels() as u32 {
            classes.push(first_stored(decoder, dtype, &labels_of(class, rules))?);
        }
        let ignored = first_stored(decoder, dtype, &ignored_labels(rules))?;
        Ok(Some(Self {
            classes,
            ignored,
            dtype,
        }))
    }

    fn of_colors(rules: &LabelRules) -> Result<Self> {
        let pixel = |color: &[u8; 3]| Array::new(color.to_vec(), [1, 1, 3]);
        let mut classes = Vec::new();
        for (class, color) in rules.colors.iter().enumerate() {
            // A colour is read as the first class that has it.
            let is_own = !rules.colors[..class].contains(color);
            classes.push(is_own.then(|| pixel(color)).transpose()?);
        }
        let ignored = ignored_color(rules).map(pixel).transpose()?;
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

/// The colour that is read as ignored, if there is one.
pub(super) fn ignored_color(rules: &LabelRules) -> Option<&[u8; 3]> {
    let of_class = |&label: &i64| rules.colors.get(usize::try_from(label).ok()?);
    let listed = rules.ignore_colors.first();
    listed.or_else(|| rules.ignore.iter().find_map(of_class))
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
    let mut pixel = Array::new(channels, shape)?.cast(dtype, Overflow::Wrap)?;
    if let Some(selection) = &storage.selection {
        let is_image = true;
        pixel = selection.invert(pixel, is_image, decoder.limits())?;
    }
    Ok(Some(pixel))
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
