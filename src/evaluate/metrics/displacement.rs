//! The end-point error of flow and disparity, and KITTI's share of outliers.

use super::family::{ErrorMap, Family, Tally};
use super::pair::Pair;
use crate::error::Result;
use crate::evaluate::directions::length;

/// An outlier is off by more than both of these.
const OUTLIER_PIXELS: f64 = 3.0;
const OUTLIER_SHARE: f64 = 0.05;

/// A tally has one sum, of the errors, and one count, of the outliers.
#[derive(Debug)]
pub(super) struct Displacement {
    name: &'static str,
    channels: usize,
    metrics: &'static [&'static str],
}

impl Displacement {
    pub const FLOW: Self = Self {
        name: "flow",
        channels: 2,
        metrics: &["epe", "fl_all"],
    };

    pub const DISPARITY: Self = Self {
        name: "disparity",
        channels: 1,
        metrics: &["epe", "d1"],
    };
}

impl Family for Displacement {
    fn name(&self) -> &'static str {
        self.name
    }

    fn metrics(&self) -> &'static [&'static str] {
        self.metrics
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(1, 1)
    }

    fn tally(&self, pair: &Pair, errors: &mut ErrorMap) -> Result<Tally> {
        let mut tally = self.empty_tally();
        pair.visit_all(self.channels, |pixel| {
            let parts = pixel.predicted.iter().zip(pixel.truth);
            let error = length(parts.map(|(predicted, truth)| predicted - truth));
            let true_length = length(pixel.truth.iter().copied());
            let is_outlier = error > OUTLIER_PIXELS && error / true_length > OUTLIER_SHARE;
            tally.pixels += 1;
            tally.sums[0] += error;
            tally.counts[0] += u64::from(is_outlier);
            errors.set(pixel.index, error);
            Ok(())
        })?;
        Ok(tally)
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        vec![tally.mean(tally.sums[0]), tally.share(tally.counts[0])]
    }
}
