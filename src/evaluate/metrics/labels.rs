//! Intersection over union, and the share of right pixels.
//!
//! These need only the diagonal of the confusion matrix and the sums of its rows and columns, so
//! that is all that is counted.

use serde_json::{Map, Value, json};

use super::family::{ErrorMap, Family, IgnoredLabels, ImagePair, Tally, place};
use super::options::Average;
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Classes;
use crate::task::values::labels::best_class;
use crate::task::values::{IGNORED, Values};

/// Each class has three counts in a tally, at these offsets.
const COUNTS_PER_CLASS: usize = 3;
const TRUE: usize = 0;
const PREDICTED: usize = 1;
const RIGHT: usize = 2;

/// A tally's diagnostics count the pixels that are right, one class too high, one too low, and all.
const RIGHT_PIXELS: usize = 0;
const ONE_ABOVE: usize = 1;
const ONE_BELOW: usize = 2;
const PIXELS: usize = 3;
const DIAGNOSTICS: usize = 4;

#[derive(Debug)]
pub(super) struct LabelMetrics {
    classes: usize,
    /// A hash of the names in their order, which stands for them when accumulators are merged.
    names: String,
    /// Whether each image is the one pixel that stands for the label of a sample.
    is_of_samples: bool,
}

impl LabelMetrics {
    pub fn new(classes: &Classes, is_of_samples: bool) -> Self {
        let names = json!(classes.names()).to_string();
        Self {
            is_of_samples,
            classes: classes.len(),
            names: format!("{:016x}", twox_hash::XxHash3_64::oneshot(names.as_bytes())),
        }
    }

    /// The tally of labels that are both stored as bytes. It is `None` for any others, and if a
    /// label is no class, since only a walk over the pixels can say where that is.
    fn tally_bytes(&self, prediction: &LabelImage, truth: &LabelImage) -> Option<Tally> {
        let pairs = count_byte_pairs(prediction.bytes()?, truth.checked_bytes()?, self.classes)?;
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
        pair: &ImagePair,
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
                "predict a class for each: resize in place of a crop, or use sliding windows; \
                 behind a lens, score with `add_batch` or set \"lens\": \"ignore\"",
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

impl Family for LabelMetrics {
    fn name(&self) -> &'static str {
        if self.is_of_samples {
            "label"
        } else {
            "labels"
        }
    }

    fn metrics(&self) -> &'static [&'static str] {
        match self.is_of_samples {
            true => &["accuracy", "mean_class_accuracy"],
            false => &["miou", "pixel_accuracy", "mean_class_accuracy"],
        }
    }

    fn average(&self, _asked: Option<Average>) -> Average {
        Average::Pixel
    }

    fn describe(&self, settings: &mut Map<String, Value>) {
        settings.insert("class_names".into(), json!(self.names));
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(0, self.classes * COUNTS_PER_CLASS).with_diagnostics(DIAGNOSTICS)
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

    fn tally(&self, pair: &ImagePair, errors: &mut ErrorMap) -> Result<Tally> {
        let prediction = LabelImage::new(&pair.prediction, self.classes);
        let truth = LabelImage::new(&pair.truth, self.classes);
        let mut tally = if !errors.is_wanted()
            && !self.is_of_samples
            && let Some(tally) = self.tally_bytes(&prediction, &truth)
        {
            tally
        } else {
            self.tally_pixels(pair, &prediction, &truth, errors)?
        };
        self.check_ignored(&tally, pair.ignored)?;
        tally.diagnostics[RIGHT_PIXELS] = total(&tally, RIGHT) as f64;
        tally.diagnostics[PIXELS] = tally.pixels as f64;
        Ok(tally)
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        let miou = (!self.is_of_samples).then(|| mean_of_classes(tally, iou));
        let accuracies = [pixel_accuracy(tally), mean_of_classes(tally, accuracy)];
        miou.into_iter().chain(accuracies).collect()
    }

    fn warning(&self, diagnostics: &[f64]) -> Option<String> {
        let (diagnostic, side) = if diagnostics[ONE_ABOVE] > diagnostics[ONE_BELOW] {
            (ONE_ABOVE, "above")
        } else {
            (ONE_BELOW, "below")
        };
        let shifted = diagnostics[diagnostic] / diagnostics[PIXELS];
        let right = diagnostics[RIGHT_PIXELS] / diagnostics[PIXELS];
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
        if self.is_of_samples {
            "wrong"
        } else {
            "wrong_pixels"
        }
    }

    fn error(&self, tally: &Tally) -> f64 {
        1.0 - pixel_accuracy(tally)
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
            let diagnostic = if predicted > truth {
                ONE_ABOVE
            } else {
                ONE_BELOW
            };
            tally.diagnostics[diagnostic] += pixels as f64;
        }
    }
}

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

/// The codes of pixels that have no index. No task has this many classes.
const NOT_FINITE: u32 = IGNORED - 1;
const NO_INDEX: u32 = IGNORED - 2;

/// What files of bytes hold for [`IGNORED`], unless it is a class.
pub(in crate::evaluate) const IGNORED_BYTE: u32 = 255;

pub(in crate::evaluate) fn has_ignored_byte(indices: &Array) -> Result<bool> {
    if indices.dtype() == Dtype::U8 {
        return Ok(indices.bytes().contains(&u8::MAX));
    }
    Ok(indices.to_vec::<f32>()?.contains(&f32::from(u8::MAX)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    Class(usize),
    Ignored,
    NotFinite,
    Unknown,
}

impl Label {
    fn is_fault(self) -> bool {
        matches!(self, Self::NotFinite | Self::Unknown)
    }
}

/// Labels that a task has decoded, or plain numbers that are indices or scores.
struct LabelImage<'a> {
    values: &'a Values,
    classes: usize,
    /// Decoded labels are ignored from the number of their classes up.
    first_ignored: u32,
}

impl<'a> LabelImage<'a> {
    fn new(values: &'a Values, classes: usize) -> Self {
        let first_ignored = values.classes().map_or(IGNORED, |count| count as u32);
        Self {
            values,
            classes,
            first_ignored,
        }
    }

    /// The code of each pixel, if they are stored as one byte each.
    fn bytes(&self) -> Option<&'a [u8]> {
        let values = self.values;
        let are_indices = values.are_labels() || values.is_plain() && values.channels() == 1;
        let stored = values.stored();
        (are_indices && stored.dtype() == Dtype::U8).then(|| stored.bytes())
    }

    /// As [`bytes`](Self::bytes), if every byte is known to be a class or ignored.
    fn checked_bytes(&self) -> Option<&'a [u8]> {
        self.bytes()
            .filter(|_| self.values.are_labels_of(self.classes))
    }

    /// The code of each pixel, for [`meaning`](Self::meaning).
    fn codes(&self) -> Result<Vec<u32>> {
        let values = self.values;
        if !values.are_numbers() {
            return values.to_labels();
        }
        match *values.shape() {
            [_, _] | [_, _, 1] => Ok(values.to_f64()?.into_iter().map(code_of_index).collect()),
            _ => Ok(self.codes_of_scores()),
        }
    }

    /// It widens a row at a time, since the scores of many classes are large.
    fn codes_of_scores(&self) -> Vec<u32> {
        let shape = self.values.shape();
        let mut scores = vec![0.0f32; shape[1] * self.classes];
        let mut codes = Vec::with_capacity(shape[0] * shape[1]);
        for row in 0..shape[0] {
            self.values.read(row * scores.len(), &mut scores);
            codes.extend(scores.chunks_exact(self.classes).map(code_of_scores));
        }
        codes
    }

    #[inline]
    fn meaning(&self, code: u32) -> Label {
        if code >= self.first_ignored {
            return Label::Ignored;
        }
        if (code as usize) < self.classes {
            return Label::Class(code as usize);
        }
        match code {
            IGNORED_BYTE => Label::Ignored,
            NOT_FINITE => Label::NotFinite,
            _ => Label::Unknown,
        }
    }

    /// The index that a pixel holds, for a message.
    fn stored_at(&self, pixel: usize) -> f64 {
        let mut index = [0.0];
        self.values.read(pixel, &mut index);
        index[0]
    }
}

fn code_of_index(index: f64) -> u32 {
    let code = index as u32;
    if !index.is_finite() {
        NOT_FINITE
    } else if f64::from(code) == index && code != NOT_FINITE {
        code
    } else {
        NO_INDEX
    }
}

fn code_of_scores(scores: &[f32]) -> u32 {
    let best = best_class(scores);
    if best == IGNORED && scores.iter().any(|score| !score.is_finite()) {
        return NOT_FINITE;
    }
    best
}

/// Labels come in large regions, so most blocks of this many pixels hold a single pair.
const BLOCK: usize = 16;

/// Neighbouring pixels go to different copies of a count. With one copy, each addition would wait
/// for the one before it.
const COPIES: usize = 4;

const BYTE_VALUES: usize = 256;

/// The counts of all predictions for one true label.
type ByteCounts = [[u32; COPIES]; BYTE_VALUES];

/// How many pixels have one true class and one predicted byte.
struct BytePair {
    predicted: u8,
    truth: u8,
    pixels: u64,
}

/// Counts pairs of labels that are stored as bytes, as they are in most PNG files, less those whose
/// truth is `classes` or more. It is `None` for an image that is too large for the counts.
fn count_byte_pairs(prediction: &[u8], truth: &[u8], classes: usize) -> Option<Vec<BytePair>> {
    u32::try_from(truth.len()).ok()?;
    let classes = classes.min(BYTE_VALUES);
    // The last row takes all pixels whose truth is ignored.
    let mut table: Vec<ByteCounts> = vec![[[0; COPIES]; BYTE_VALUES]; classes + 1];
    let (predicted_blocks, predicted_rest) = prediction.as_chunks::<BLOCK>();
    let (true_blocks, true_rest) = truth.as_chunks::<BLOCK>();
    for (predicted, actual) in predicted_blocks.iter().zip(true_blocks) {
        count_block(&mut table, predicted, actual);
    }
    count_pixels(&mut table, predicted_rest, true_rest);
    Some(occurring_pairs(&table[..classes]))
}

#[inline(always)]
fn row_of(table: &mut [ByteCounts], truth: u8) -> &mut ByteCounts {
    let ignored = table.len() - 1;
    &mut table[usize::from(truth).min(ignored)]
}

#[inline(always)]
fn is_uniform(block: &[u8; BLOCK]) -> bool {
    *block == [block[0]; BLOCK]
}

#[inline(always)]
fn count_block(table: &mut [ByteCounts], prediction: &[u8; BLOCK], truth: &[u8; BLOCK]) {
    if !is_uniform(truth) {
        return count_pixels(table, prediction, truth);
    }
    let row = row_of(table, truth[0]);
    if is_uniform(prediction) {
        row[usize::from(prediction[0])][0] += BLOCK as u32;
        return;
    }
    for (pixel, &predicted) in prediction.iter().enumerate() {
        row[usize::from(predicted)][pixel % COPIES] += 1;
    }
}

#[inline(always)]
fn count_pixels(table: &mut [ByteCounts], prediction: &[u8], truth: &[u8]) {
    for (pixel, (&predicted, &actual)) in prediction.iter().zip(truth).enumerate() {
        row_of(table, actual)[usize::from(predicted)][pixel % COPIES] += 1;
    }
}

fn occurring_pairs(table: &[ByteCounts]) -> Vec<BytePair> {
    let mut pairs = Vec::new();
    for (truth, row) in (0..=u8::MAX).zip(table) {
        for (predicted, copies) in (0..=u8::MAX).zip(row) {
            if *copies != [0; COPIES] {
                pairs.push(BytePair {
                    predicted,
                    truth,
                    pixels: copies.iter().copied().map(u64::from).sum(),
                });
            }
        }
    }
    pairs
}
