//! The angle between predicted and true directions, in degrees.

use super::family::{AddedInVersion2, ErrorMap, Family, ImagePair, Tally, place};
use super::options::Region;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::vector::{norm, normalize};
use crate::task::values::{SHORTEST_DIRECTION, Values};

/// A tally's counts are those of the angles below each of these, then a histogram, and then those
/// below the small ones. Saved accumulators have this order.
const THRESHOLDS: [f64; 3] = [11.25, 22.5, 30.0];
const SMALL_THRESHOLDS: [f64; 2] = [5.0, 7.5];

/// The histogram gives the median without keeping the angles. Each goes to its nearest bin.
const BINS_PER_DEGREE: usize = 100;
const BINS: usize = 180 * BINS_PER_DEGREE + 1;

/// The places of the sums in a tally.
const ANGLES: usize = 0;
const SQUARES: usize = 1;
const SUMS: usize = 2;

#[derive(Debug)]
pub(super) struct NormalMetrics {
    pub channels: usize,
}

/// The angle between two vectors, or `None` if the predicted one has no direction.
///
/// It comes from the diagonals of the rhombus of the unit vectors. The arc cosine of their product
/// would lose half its digits near 0° and 180°.
fn angle(predicted: &[f64], truth: &[f64]) -> Option<f64> {
    let predicted_length = norm(predicted.iter().copied());
    if !predicted_length.is_normal() {
        return None;
    }
    let true_length = norm(truth.iter().copied());
    let mut apart = 0.0;
    let mut together = 0.0;
    for (predicted, truth) in predicted.iter().zip(truth) {
        let predicted = predicted / predicted_length;
        let truth = truth / true_length;
        apart += (predicted - truth) * (predicted - truth);
        together += (predicted + truth) * (predicted + truth);
    }
    Some(2.0 * f64::atan2(apart.sqrt(), together.sqrt()).to_degrees())
}

#[inline]
fn is_direction(truth: &[f64]) -> bool {
    norm(truth.iter().copied()) >= f64::from(SHORTEST_DIRECTION)
}

fn no_direction(pair: &ImagePair, pixel: usize) -> Error {
    let place = place(pair.size, pixel);
    let cause = format!("the predicted normal at {place} has zero length, and so no direction");
    Error::new(ErrorKind::Corrupt, cause).with_help("predict every pixel that has truth")
}

fn add_angle(tally: &mut Tally, angle: f64) {
    tally.pixels += 1;
    tally.sums[ANGLES] += angle;
    tally.sums[SQUARES] += angle * angle;
    let (within, rest) = tally.counts.split_at_mut(THRESHOLDS.len());
    let (histogram, within_small) = rest.split_at_mut(BINS);
    for (count, threshold) in within_small.iter_mut().zip(SMALL_THRESHOLDS) {
        *count += u64::from(angle < threshold);
    }
    for (count, threshold) in within.iter_mut().zip(THRESHOLDS) {
        *count += u64::from(angle < threshold);
    }
    let bin = (angle * BINS_PER_DEGREE as f64).round() as usize;
    histogram[bin.min(BINS - 1)] += 1;
}

/// The bin of the angle that has `rank` others before it.
fn bin_of_rank(histogram: &[u64], rank: u64) -> usize {
    let mut seen = 0u64;
    for (bin, &count) in histogram.iter().enumerate() {
        seen = seen.saturating_add(count);
        if seen > rank {
            return bin;
        }
    }
    BINS - 1
}

/// Of an even number of angles it is the mean of the two in the middle, as in NumPy.
fn median(histogram: &[u64], pixels: u64) -> f64 {
    let lower = bin_of_rank(histogram, (pixels - 1) / 2);
    let upper = bin_of_rank(histogram, pixels / 2);
    (lower + upper) as f64 / (2 * BINS_PER_DEGREE) as f64
}

impl Family for NormalMetrics {
    fn name(&self) -> &'static str {
        "normals"
    }

    fn metrics(&self) -> &'static [&'static str] {
        &[
            "mean",
            "median",
            "rmse",
            "within_5",
            "within_7.5",
            "within_11.25",
            "within_22.5",
            "within_30",
        ]
    }

    fn added_in_version_2(&self) -> AddedInVersion2 {
        AddedInVersion2 {
            metrics: &["within_5", "within_7.5"],
            sums: 0,
            counts: SMALL_THRESHOLDS.len(),
        }
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(SUMS, THRESHOLDS.len() + BINS + SMALL_THRESHOLDS.len())
    }

    /// A short vector would otherwise be taken for a hole.
    fn conformed(&self, prediction: Values) -> Result<Values> {
        with_unit_length(&prediction)
    }

    fn tally(&self, pair: &ImagePair, errors: &mut ErrorMap) -> Result<Tally> {
        let mut tally = self.empty_tally();
        let whole = Region::whole(pair.size);
        pair.visit(whole, self.channels, is_direction, |pixel| {
            let Some(angle) = angle(pixel.predicted, pixel.truth) else {
                return Err(no_direction(pair, pixel.index));
            };
            add_angle(&mut tally, angle);
            errors.set(pixel.index, angle);
            Ok(())
        })?;
        Ok(tally)
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        let (within, rest) = tally.counts.split_at(THRESHOLDS.len());
        let (histogram, within_small) = rest.split_at(BINS);
        let mut figures = vec![
            tally.mean(tally.sums[ANGLES]),
            median(histogram, tally.pixels),
            tally.mean(tally.sums[SQUARES]).sqrt(),
        ];
        let counts = within_small.iter().chain(within);
        figures.extend(counts.map(|&count| tally.share(count)));
        figures
    }
}

/// Each pixel divided by its length. One that has no length becomes NaN.
pub(in crate::evaluate) fn with_unit_length(directions: &Values) -> Result<Values> {
    let mut numbers = directions.to_f64()?;
    for pixel in numbers.chunks_exact_mut(directions.channels()) {
        normalize(pixel);
    }
    Values::new(numbers, directions.shape())
}
