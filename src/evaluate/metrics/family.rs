//! What the metrics of all kinds have in common.

use std::fmt::Debug;

use serde_json::{Map, Value};

use super::options::Average;
use super::pair::Pair;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::values::Values;

/// No number of images can make sums of this size overflow.
pub(super) const LARGEST_SUM: f64 = 1e200;

/// The metrics that one sort of task is scored by.
pub(super) trait Family: Debug + Send + Sync {
    /// Saved accumulators store this name, so it never changes.
    fn name(&self) -> &'static str;

    /// The names of the [`figures`](Self::figures), in their order.
    fn metrics(&self) -> &'static [&'static str];

    fn added_in_version_2(&self) -> Added {
        Added::default()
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
    fn tally(&self, pair: &Pair, errors: &mut ErrorMap) -> Result<Tally>;

    /// The metrics of a tally that has pixels.
    fn figures(&self, tally: &Tally) -> Vec<f64>;

    /// A warning, if the `clues` of all tallies show that another form would fit far better.
    fn doubt(&self, _clues: &[f64]) -> Option<String> {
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
pub(super) struct Added {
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
    pub clues: Vec<f64>,
}

impl Tally {
    pub fn zeros(sums: usize, counts: usize) -> Self {
        Self {
            pixels: 0,
            sums: vec![0.0; sums],
            counts: vec![0; counts],
            clues: Vec::new(),
        }
    }

    pub fn with_clues(self, clues: usize) -> Self {
        let clues = vec![0.0; clues];
        Self { clues, ..self }
    }

    pub fn mean(&self, sum: f64) -> f64 {
        sum / self.pixels as f64
    }

    pub fn share(&self, count: u64) -> f64 {
        self.mean(count as f64)
    }

    /// Refuses sums that have overflowed, or that could when more are added.
    pub fn checked(self) -> Result<Self> {
        let mut sums = self.sums.iter().chain(&self.clues);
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
