//! What all families of metrics have in common: the trait, the pair of images that they walk over,
//! and the tally that they sum it into.

use std::fmt::Debug;

use serde_json::{Map, Value};

use super::options::{Average, Region};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;
use crate::wording;

/// No number of images can make sums of this size overflow.
pub(super) const LARGEST_SUM: f64 = 1e200;

/// The metrics that one sort of task is scored by.
pub(super) trait Family: Debug + Send + Sync {
    /// Saved accumulators store this name, so it never changes.
    fn name(&self) -> &'static str;

    /// The names of the [`figures`](Self::figures), in their order.
    fn metrics(&self) -> &'static [&'static str];

    fn added_in_version_2(&self) -> AddedInVersion2 {
        AddedInVersion2::default()
    }

    fn average(&self, asked: Option<Average>) -> Average {
        asked.unwrap_or(Average::Pixel)
    }

    /// Adds whatever else changes the figures, and so must be equal in a merge.
    fn describe(&self, _settings: &mut Map<String, Value>) {}

    fn empty_tally(&self) -> Tally;

    /// A prediction that is about to be resized, in the form that its task's own values have.
    fn conformed(&self, prediction: Values) -> Result<Values> {
        Ok(prediction)
    }

    /// Sums up one image, and notes the error of each pixel that counts.
    fn tally(&self, pair: &ImagePair, errors: &mut ErrorMap) -> Result<Tally>;

    /// The metrics of a tally that has pixels.
    fn figures(&self, tally: &Tally) -> Vec<f64>;

    /// A warning, if the `diagnostics` of all tallies show that another form would fit far better.
    fn warning(&self, _clues: &[f64]) -> Option<String> {
        None
    }

    fn error_name(&self) -> &'static str {
        self.metrics()[0]
    }

    /// The mean error of the pixels, by which images are ranked.
    fn error(&self, tally: &Tally) -> f64 {
        self.figures(tally)[0]
    }
}

/// What a saved accumulator of version 1 lacks.
#[derive(Default)]
pub(super) struct AddedInVersion2 {
    pub metrics: &'static [&'static str],
    /// How many of a tally's sums and counts, at their ends.
    pub sums: usize,
    pub counts: usize,
}

/// The sums and counts of some pixels. Each family says what they stand for.
pub(super) struct Tally {
    /// How many pixels count.
    pub pixels: u64,
    pub sums: Vec<f64>,
    pub counts: Vec<u64>,
    /// Sums that only warnings go by. They are pooled whatever the average.
    pub diagnostics: Vec<f64>,
    /// Of objects, which have no sums.
    pub matches: Vec<std::sync::Arc<super::objects::ImageMatches>>,
}

impl Tally {
    pub fn zeros(sums: usize, counts: usize) -> Self {
        Self {
            pixels: 0,
            sums: vec![0.0; sums],
            counts: vec![0; counts],
            diagnostics: Vec::new(),
            matches: Vec::new(),
        }
    }

    pub fn with_diagnostics(self, diagnostics: usize) -> Self {
        let diagnostics = vec![0.0; diagnostics];
        Self {
            diagnostics,
            ..self
        }
    }

    pub fn mean(&self, sum: f64) -> f64 {
        sum / self.pixels as f64
    }

    pub fn share(&self, count: u64) -> f64 {
        self.mean(count as f64)
    }

    /// Refuses sums that have overflowed, or that could when more are added.
    pub fn checked(self) -> Result<Self> {
        let mut sums = self.sums.iter().chain(&self.diagnostics);
        if sums.all(|sum| sum.abs() <= LARGEST_SUM) {
            return Ok(self);
        }
        let error = Error::new(ErrorKind::Limit, "the errors are too large to be summed");
        Err(error.with_help("check that the prediction and the truth are in true units"))
    }
}

/// The error of each pixel of an image, if somebody wants to see them.
pub(super) struct ErrorMap(Vec<f32>);

impl ErrorMap {
    pub fn new(size: Size) -> Self {
        Self(vec![f32::NAN; size.pixels()])
    }

    pub fn unwanted() -> Self {
        Self(Vec::new())
    }

    pub fn is_wanted(&self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    pub fn set(&mut self, pixel: usize, error: f64) {
        if let Some(entry) = self.0.get_mut(pixel) {
            *entry = error as f32;
        }
    }

    pub fn into_values(self, size: Size) -> Result<Values> {
        Values::new(self.0, [size.height, size.width, 1])
    }
}

/// Two images of one size, each with the channels of their task.
pub(super) struct ImagePair {
    pub prediction: Values,
    pub truth: Values,
    pub size: Size,
    pub ignored: IgnoredLabels,
}

/// What is known of the labels that a prediction ignores. With neither, they count as wrong.
#[derive(Clone, Copy, Default)]
pub(crate) struct IgnoredLabels {
    /// Whether they are pixels that the model did not see.
    pub are_gaps: bool,
    /// Whether they were given as 255, which nothing has declared as the mark for no class.
    pub may_be_white: bool,
}

/// One pixel whose truth is valid and whose prediction is finite.
pub(super) struct ScoredPixel<'a> {
    /// Its place in row-major order.
    pub index: usize,
    pub predicted: &'a [f64],
    pub truth: &'a [f64],
}

impl ImagePair {
    /// Visits, in row-major order, each pixel of `region` whose truth is finite and `is_valid`.
    #[inline(always)]
    pub fn visit(
        &self,
        region: Region,
        channels: usize,
        is_valid: impl Fn(&[f64]) -> bool,
        mut visit: impl FnMut(ScoredPixel<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut predicted_row = vec![0.0; region.columns.len() * channels];
        let mut true_row = predicted_row.clone();
        for row in region.rows {
            let first = row * self.size.width + region.columns.start;
            self.prediction.read(first * channels, &mut predicted_row);
            self.truth.read(first * channels, &mut true_row);
            let predictions = predicted_row.chunks_exact(channels);
            let pixels = predictions.zip(true_row.chunks_exact(channels));
            for (index, (predicted, truth)) in (first..).zip(pixels) {
                if !are_finite(truth) || !is_valid(truth) {
                    continue;
                }
                if !are_finite(predicted) {
                    return Err(self.not_finite(index));
                }
                visit(ScoredPixel {
                    index,
                    predicted,
                    truth,
                })?;
            }
        }
        Ok(())
    }

    /// As [`visit`](Self::visit), for each pixel of the image whose truth is finite.
    pub fn visit_all(
        &self,
        channels: usize,
        visit: impl FnMut(ScoredPixel<'_>) -> Result<()>,
    ) -> Result<()> {
        self.visit(Region::whole(self.size), channels, |_| true, visit)
    }

    pub fn not_finite(&self, pixel: usize) -> Error {
        let place = place(self.size, pixel);
        let cause = format!("the prediction is not finite at {place}, where the truth is valid");
        Error::new(ErrorKind::Corrupt, cause).with_help(
            "predict every pixel that has truth; if the model saw only a crop, use sliding \
             windows; behind a lens, score with `add_batch` or set \"lens\": \"ignore\"",
        )
    }
}

/// Where a pixel is, for a message.
pub(super) fn place(size: Size, pixel: usize) -> String {
    format!("row {}, column {}", pixel / size.width, pixel % size.width)
}

#[inline]
fn are_finite(pixel: &[f64]) -> bool {
    pixel.iter().all(|value| value.is_finite())
}

/// The size of an image, if it has the task's channels. `side` says which image it is.
pub(super) fn checked_size(task: &Task, values: &Values, side: &str) -> Result<Size> {
    let channels = task.channels();
    let has_channels = match *values.shape() {
        [_, _] | [_, _, 1] => task.has_one_number_per_pixel(),
        [_, _, found] => found == channels,
        _ => false,
    };
    if has_channels && !values.shape().contains(&0) {
        return values.image_size();
    }
    let expected = if task.is_classification() {
        format!("(H, W) or (H, W, {channels})")
    } else {
        format!("(H, W, {channels})")
    };
    let shape = wording::shape(values.shape());
    let cause = format!("the {side} has the shape {shape}, not {expected}");
    Err(Error::shape(cause).with_help("give one image, with its channels last"))
}
