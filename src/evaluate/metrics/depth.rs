//! The errors of depth, after the crop, the range, the alignment and the clamp.

use std::f64::consts::LN_10;

use serde_json::{Map, Value, json};

use super::family::{AddedInVersion2, ErrorMap, Family, ImagePair, Tally};
use super::options::{Align, Average, Crop, DepthRange, MetricOptions, Region};
use crate::error::{Error, ErrorKind, Result};

/// Logarithms need a positive prediction, so this is its least value unless a range gives one.
const NEAREST: f64 = 0.001;

/// An aligned inverse depth may be 0 or less. Without a range, its depth is at most this, or at
/// most so many times the farthest true depth if that is more.
const FARTHEST: f64 = 1000.0;
const FARTHEST_FACTOR: f64 = 10.0;

/// The powers of 1.25 that `delta1` to `delta3` compare with. A tally has a count for each.
const DELTAS: [f64; 3] = [1.25, 1.5625, 1.953125];

/// The places of the sums in a tally.
const RELATIVE: usize = 0;
const RELATIVE_SQUARES: usize = 1;
const SQUARES: usize = 2;
const LOGS: usize = 3;
const LOG_SQUARES: usize = 4;
const ABSOLUTE_LOGS: usize = 5;
const SUMS: usize = 6;

#[derive(Debug)]
pub(super) struct DepthMetrics {
    crop: Option<Crop>,
    range: DepthRange,
    align: Option<Align>,
}

/// What a prediction is multiplied by, and what is then added to it.
struct Alignment {
    scale: f64,
    shift: f64,
    /// If the result is an inverse depth, the least that it may be.
    least_inverse: Option<f64>,
}

impl DepthMetrics {
    pub fn new(options: &MetricOptions) -> Self {
        Self {
            crop: options.crop,
            range: options.range.unwrap_or(DepthRange::POSITIVE),
            align: options.align,
        }
    }

    /// Calls `visit` with the index, the prediction and the truth of each pixel that counts.
    fn visit(&self, pair: &ImagePair, mut visit: impl FnMut(usize, f64, f64)) -> Result<()> {
        let region = match self.crop {
            Some(crop) => crop.region(pair.size)?,
            None => Region::whole(pair.size),
        };
        let is_in_range = |truth: &[f64]| self.range.contains(truth[0]);
        pair.visit(region, 1, is_in_range, |pixel| {
            visit(pixel.index, pixel.predicted[0], pixel.truth[0]);
            Ok(())
        })
    }

    fn fit(&self, pair: &ImagePair) -> Result<Alignment> {
        let Some(align) = self.align else {
            return Ok(Alignment::NONE);
        };
        let mut predictions = Vec::new();
        let mut truths = Vec::new();
        self.visit(pair, |_, predicted, truth| {
            predictions.push(predicted);
            truths.push(truth);
        })?;
        if truths.is_empty() {
            return Ok(Alignment::NONE);
        }
        match align {
            Align::Median => Alignment::of_medians(&mut predictions, &mut truths),
            Align::ScaleShift => Alignment::of_least_squares(&predictions, &truths).rising(
                "the prediction falls where the true depth rises",
                "if the model predicts inverse depth, align by inverse_scale_shift",
            ),
            Align::InverseScaleShift => self.fit_inverse(&predictions, truths).rising(
                "the prediction rises with the true depth, and inverse depth would fall",
                "if the model predicts depth, align by scale_shift",
            ),
        }
    }

    fn fit_inverse(&self, predictions: &[f64], mut truths: Vec<f64>) -> Alignment {
        let mut farthest = FARTHEST;
        for truth in &mut truths {
            farthest = farthest.max(FARTHEST_FACTOR * *truth);
            *truth = truth.recip();
        }
        if self.range.high.is_finite() {
            farthest = self.range.high;
        }
        Alignment {
            least_inverse: Some(farthest.recip()),
            ..Alignment::of_least_squares(predictions, &truths)
        }
    }

    fn clamped(&self, depth: f64) -> f64 {
        let DepthRange { low, high } = self.range;
        let low = if low > 0.0 { low } else { NEAREST.min(high) };
        depth.clamp(low, high)
    }
}

impl Alignment {
    const NONE: Self = Self {
        scale: 1.0,
        shift: 0.0,
        least_inverse: None,
    };

    #[inline]
    fn depth(&self, predicted: f64) -> f64 {
        let fitted = predicted * self.scale + self.shift;
        match self.least_inverse {
            Some(least) => fitted.max(least).recip(),
            None => fitted,
        }
    }

    /// Refuses a negative scale, which makes a fair figure of a prediction in the other space.
    fn rising(self, finding: &str, help: &str) -> Result<Self> {
        if self.scale < 0.0 {
            let cause = format!("the fitted scale is negative: {finding}");
            return Err(Error::config(cause).with_help(help));
        }
        Ok(self)
    }

    fn of_medians(predictions: &mut [f64], truths: &mut [f64]) -> Result<Self> {
        let scale = median(truths) / median(predictions);
        if scale.is_finite() {
            return Ok(Self {
                scale,
                ..Self::NONE
            });
        }
        let cause = "the median of the prediction is 0, so no scale aligns it with the truth";
        let help = "predict positive depths, or align by scale and shift";
        Err(Error::new(ErrorKind::Corrupt, cause).with_help(help))
    }

    /// It sums around the means, so that a large shift costs no precision.
    fn of_least_squares(predictions: &[f64], truths: &[f64]) -> Self {
        let predicted_mean = mean(predictions);
        let true_mean = mean(truths);
        let mut squares = 0.0;
        let mut products = 0.0;
        for (predicted, truth) in predictions.iter().zip(truths) {
            let deviation = predicted - predicted_mean;
            squares += deviation * deviation;
            products += deviation * (truth - true_mean);
        }
        // A constant has no slope, whatever rounding says, and the best fit is the truth's mean.
        let is_flat = |depths: &[f64]| depths.iter().all(|&depth| depth == depths[0]);
        let is_constant = is_flat(predictions) || is_flat(truths);
        let scale = if is_constant { 0.0 } else { products / squares };
        let shift = true_mean - scale * predicted_mean;
        Self {
            scale,
            shift,
            ..Self::NONE
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Of an even number of values it is the mean of the two in the middle, as in NumPy.
fn median(values: &mut [f64]) -> f64 {
    let count = values.len();
    let (lower, &mut middle, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if !count.is_multiple_of(2) {
        return middle;
    }
    let below = lower.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    below.midpoint(middle)
}

#[inline]
fn add_pixel(tally: &mut Tally, predicted: f64, truth: f64) {
    let difference = predicted - truth;
    let square = difference * difference;
    let ratio = predicted / truth;
    let log = ratio.ln();
    tally.pixels += 1;
    tally.sums[RELATIVE] += difference.abs() / truth;
    tally.sums[RELATIVE_SQUARES] += square / truth;
    tally.sums[SQUARES] += square;
    tally.sums[LOGS] += log;
    tally.sums[LOG_SQUARES] += log * log;
    tally.sums[ABSOLUTE_LOGS] += log.abs();
    let larger_ratio = ratio.max(truth / predicted);
    for (count, delta) in tally.counts.iter_mut().zip(DELTAS) {
        *count += u64::from(larger_ratio < delta);
    }
}

impl Family for DepthMetrics {
    fn name(&self) -> &'static str {
        "depth"
    }

    fn metrics(&self) -> &'static [&'static str] {
        &[
            "abs_rel", "sq_rel", "rmse", "rmse_log", "silog", "log10", "delta1", "delta2", "delta3",
        ]
    }

    fn added_in_version_2(&self) -> AddedInVersion2 {
        AddedInVersion2 {
            metrics: &["log10"],
            sums: 1,
            counts: 0,
        }
    }

    fn average(&self, asked: Option<Average>) -> Average {
        asked.unwrap_or(Average::Image)
    }

    fn describe(&self, settings: &mut Map<String, Value>) {
        settings.insert("crop".into(), json!(self.crop.map(Crop::name)));
        settings.insert("range".into(), json!(self.range.to_text()));
        settings.insert("align".into(), json!(self.align.map(Align::name)));
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(SUMS, DELTAS.len())
    }

    fn tally(&self, pair: &ImagePair, errors: &mut ErrorMap) -> Result<Tally> {
        let fit = self.fit(pair)?;
        let mut tally = self.empty_tally();
        self.visit(pair, |pixel, predicted, truth| {
            let predicted = self.clamped(fit.depth(predicted));
            add_pixel(&mut tally, predicted, truth);
            errors.set(pixel, (predicted - truth).abs() / truth);
        })?;
        Ok(tally)
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        let mean = |sum: usize| tally.mean(tally.sums[sum]);
        // Rounding can leave the variance of equal errors just below zero.
        let log_variance = (mean(LOG_SQUARES) - mean(LOGS) * mean(LOGS)).max(0.0);
        let mut figures = vec![
            mean(RELATIVE),
            mean(RELATIVE_SQUARES),
            mean(SQUARES).sqrt(),
            mean(LOG_SQUARES).sqrt(),
            100.0 * log_variance.sqrt(),
            mean(ABSOLUTE_LOGS) / LN_10,
        ];
        figures.extend(tally.counts.iter().map(|&count| tally.share(count)));
        figures
    }
}
