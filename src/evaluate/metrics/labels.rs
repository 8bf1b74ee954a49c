//! Intersection over union, and the share of right pixels.
//!
//! These need only the diagonal of the confusion matrix and the sums of its rows and columns, so
//! that is all that is counted.

use serde_json::{Map, Value, json};

use super::family::{ErrorMap, Family, Tally};
use super::label_bytes;
use super::label_values::{Label, LabelImage};
use super::options::Average;
use super::pair::{IgnoredLabels, Pair, place};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Classes;
use crate::task::values::{IGNORED, Values};

/// Each class has three counts in a tally, at these offsets.
const COUNTS_PER_CLASS: usize = 3;
const TRUE: usize = 0;
const PREDICTED: usize = 1;
const RIGHT: usize = 2;

/// A tally's clues count the pixels that are right, one class too high, one too low, and all.
const RIGHT_PIXELS: usize = 0;
const ONE_ABOVE: usize = 1;
const ONE_BELOW: usize = 2;
const PIXELS: usize = 3;
const CLUES: usize = 4;

/// How one class has fared.
#[derive(Clone, Debug)]
pub(crate) struct ClassRow {
    pub name: String,
    /// `None` if the class is in neither the truth nor the prediction.
    pub iou: Option<f64>,
    /// The share of its true pixels that were found, or `None` if it has none.
    pub accuracy: Option<f64>,
    /// How many pixels of the truth it has.
    pub pixels: u64,
    /// How many pixels with valid truth were predicted as this class.
    pub predicted_pixels: u64,
}

pub(super) fn rows(classes: &Classes, counts: &[u64]) -> Vec<ClassRow> {
    let mut rows = Vec::new();
    for (name, class) in classes.names().iter().zip(counts.chunks(COUNTS_PER_CLASS)) {
        rows.push(ClassRow {
            name: name.clone(),
            iou: iou(class),
            accuracy: accuracy(class),
            pixels: class[TRUE],
            predicted_pixels: class[PREDICTED],
        });
    }
    rows
}

fn iou(class: &[u64]) -> Option<f64> {
    let right = class[RIGHT] as f64;
    share(right, class[TRUE] as f64 + class[PREDICTED] as f64 - right)
}

fn accuracy(class: &[u64]) -> Option<f64> {
    share(class[RIGHT] as f64, class[TRUE] as f64)
}

/// The mean of a figure over the classes that have it.
fn mean_of_classes(tally: &Tally, figure: fn(&[u64]) -> Option<f64>) -> f64 {
    let classes = tally.counts.chunks(COUNTS_PER_CLASS);
    let figures: Vec<f64> = classes.filter_map(figure).collect();
    figures.iter().sum::<f64>() / figures.len() as f64
}

/// One of the counts, summed over the classes.
fn total(tally: &Tally, offset: usize) -> u64 {
    tally.counts[offset..]
        .iter()
        .step_by(COUNTS_PER_CLASS)
        .sum()
}

fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

fn pixel_accuracy(tally: &Tally) -> f64 {
    let classes = tally.counts.chunks(COUNTS_PER_CLASS);
    tally.mean(classes.map(|class| class[RIGHT] as f64).sum())
}

#[derive(Debug)]
pub(super) struct Labels {
    classes: usize,
    /// A hash of the names in their order, which stands for them when accumulators are merged.
    names: String,
}

impl Labels {
    pub fn new(classes: &Classes) -> Self {
        let names = json!(classes.names()).to_string();
        Self {
            classes: classes.len(),
            names: format!("{:016x}", twox_hash::XxHash3_64::oneshot(names.as_bytes())),
        }
    }

    /// The tally of labels that are both stored as bytes. It is `None` for any others, and if a
    /// label is no class, since only a walk over the pixels can say where that is.
    fn tally_bytes(&self, prediction: &LabelImage, truth: &LabelImage) -> Option<Tally> {
        let pairs = label_bytes::count(prediction.bytes()?, truth.checked_bytes()?, self.classes)?;
        let mut tally = self.empty_tally();
        for pair in pairs {
            let predicted = prediction.meaning(u32::from(pair.predicted));
            if predicted.is_fault() {
                return None;
            }
            count(&mut tally, predicted, usize::from(pair.truth), pair.pixels);
        }
        Some(tally)
    }

    fn tally_pixels(
        &self,
        pair: &Pair,
        prediction: &LabelImage,
        truth: &LabelImage,
        errors: &mut ErrorMap,
    ) -> Result<Tally> {
        let size = pair.size;
        let predicted_codes = prediction.codes()?;
        let true_codes = truth.codes()?;
        let mut tally = self.empty_tally();
        for (pixel, (&predicted, &actual)) in predicted_codes.iter().zip(&true_codes).enumerate() {
            let class = match truth.meaning(actual) {
                Label::Class(class) => class,
                Label::Ignored | Label::NotFinite => continue,
                Label::Unknown => return Err(self.no_class("true", truth, size, pixel)),
            };
            let predicted = prediction.meaning(predicted);
            match predicted {
                Label::NotFinite => return Err(pair.not_finite(pixel)),
                Label::Unknown => return Err(self.no_class("predicted", prediction, size, pixel)),
                Label::Class(_) | Label::Ignored => count(&mut tally, predicted, class, 1),
            }
            errors.set(pixel, f64::from(predicted != Label::Class(class)));
        }
        Ok(tally)
    }

    /// Refuses ignored labels at pixels with truth, unless the model has chosen them.
    fn check_ignored(&self, tally: &Tally, ignored: IgnoredLabels) -> Result<()> {
        let count = tally.pixels - total(tally, PREDICTED);
        if count == 0 {
            return Ok(());
        }
        let lacks_class_1 = self.classes == 2 && tally.counts[COUNTS_PER_CLASS + PREDICTED] == 0;
        let error = if ignored.may_be_white && lacks_class_1 {
            let cause =
                "the prediction is a mask of 0 and 255, where 255 may be class 1 or no class";
            Error::new(ErrorKind::Label, cause).with_help(
                "give 0 and 1, or give such files a manifest of their own with \"threshold\": 128, \
                 or with \"ignore\": 255 if that is meant",
            )
        } else if ignored.are_gaps {
            let cause = format!(
                "the prediction does not cover {count} pixels that have a true label, as after a \
                 crop or where scores are NaN"
            );
            Error::new(ErrorKind::Label, cause).with_help(
                "predict a class for each: resize in place of a crop, or use sliding windows",
            )
        } else {
            return Ok(());
        };
        Err(error)
    }

    fn no_class(&self, side: &str, labels: &LabelImage, size: Size, pixel: usize) -> Error {
        let label = labels.stored_at(pixel);
        let place = place(size, pixel);
        let classes = self.classes;
        let cause = format!("the {side} label {label} at {place} is none of the {classes} classes");
        Error::new(ErrorKind::Label, cause).with_help(
            "give class indices from 0; files of a dataset's own label ids need a manifest with \
             its \"map\" or \"ignore\"",
        )
    }
}

/// An ignored prediction misses the true class, and is held against no other.
#[inline]
fn count(tally: &mut Tally, predicted: Label, truth: usize, pixels: u64) {
    tally.pixels += pixels;
    tally.counts[truth * COUNTS_PER_CLASS + TRUE] += pixels;
    if let Label::Class(predicted) = predicted {
        tally.counts[predicted * COUNTS_PER_CLASS + PREDICTED] += pixels;
        if predicted == truth {
            tally.counts[truth * COUNTS_PER_CLASS + RIGHT] += pixels;
        } else if predicted.abs_diff(truth) == 1 {
            let clue = if predicted > truth {
                ONE_ABOVE
            } else {
                ONE_BELOW
            };
            tally.clues[clue] += pixels as f64;
        }
    }
}

impl Family for Labels {
    fn name(&self) -> &'static str {
        "labels"
    }

    fn metrics(&self) -> &'static [&'static str] {
        &["miou", "pixel_accuracy", "mean_class_accuracy"]
    }

    fn average(&self, _asked: Option<Average>) -> Average {
        Average::Pixel
    }

    fn describe(&self, settings: &mut Map<String, Value>) {
        settings.insert("class_names".into(), json!(self.names));
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(0, self.classes * COUNTS_PER_CLASS).with_clues(CLUES)
    }

    /// Plain indices may hold 255, which only scoring takes for ignored.
    fn conformed(&self, prediction: Values) -> Result<Values> {
        if !prediction.are_numbers() || prediction.channels() > 1 {
            return Ok(prediction);
        }
        let size = prediction.image_size()?;
        let image = LabelImage::new(&prediction, self.classes);
        let mut labels = image.codes()?;
        for (pixel, label) in labels.iter_mut().enumerate() {
            match image.meaning(*label) {
                Label::Class(_) => {}
                Label::Ignored => *label = IGNORED,
                Label::NotFinite | Label::Unknown => {
                    return Err(self.no_class("predicted", &image, size, pixel));
                }
            }
        }
        let labels = Array::new(labels, [size.height, size.width])?;
        Ok(Values::labels(labels, self.classes))
    }

    fn tally(&self, pair: &Pair, errors: &mut ErrorMap) -> Result<Tally> {
        let prediction = LabelImage::new(&pair.prediction, self.classes);
        let truth = LabelImage::new(&pair.truth, self.classes);
        let mut tally = if !errors.is_wanted()
            && let Some(tally) = self.tally_bytes(&prediction, &truth)
        {
            tally
        } else {
            self.tally_pixels(pair, &prediction, &truth, errors)?
        };
        self.check_ignored(&tally, pair.ignored)?;
        tally.clues[RIGHT_PIXELS] = total(&tally, RIGHT) as f64;
        tally.clues[PIXELS] = tally.pixels as f64;
        Ok(tally)
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        vec![
            mean_of_classes(tally, iou),
            pixel_accuracy(tally),
            mean_of_classes(tally, accuracy),
        ]
    }

    fn doubt(&self, clues: &[f64]) -> Option<String> {
        let (clue, side) = if clues[ONE_ABOVE] > clues[ONE_BELOW] {
            (ONE_ABOVE, "above")
        } else {
            (ONE_BELOW, "below")
        };
        let shifted = clues[clue] / clues[PIXELS];
        let right = clues[RIGHT_PIXELS] / clues[PIXELS];
        // Guessing among many classes gets neither share near a quarter.
        (shifted > 0.25 && shifted > 2.0 * right).then(|| {
            format!(
                "the labels would fit far better shifted by one: {:.1}% are right, and {:.1}% are \
                 one {side} the truth; check that both count their classes from the same index",
                100.0 * right,
                100.0 * shifted
            )
        })
    }

    fn error_name(&self) -> &'static str {
        "wrong_pixels"
    }

    fn error(&self, tally: &Tally) -> f64 {
        1.0 - pixel_accuracy(tally)
    }
}
