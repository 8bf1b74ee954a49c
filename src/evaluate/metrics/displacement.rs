//! The end-point error of flow and disparity, and the shares of pixels that are far off.

use serde_json::{Map, Value, json};

use super::family::{AddedInVersion2, ErrorMap, Family, ImagePair, Tally};
use super::options::{DepthRange, Region};
use crate::error::Result;

/// KITTI's outliers are off by more than both of these.
const OUTLIER_PIXELS: f64 = 3.0;
const OUTLIER_SHARE: f64 = 0.05;

/// A tally counts the outliers, and then the errors of more than each of these.
const BAD_PIXELS: [f64; 4] = [1.0, 2.0, 3.0, 5.0];

/// Another scale fits far better if it leaves less than this share of the squared error.
const FAR_BETTER: f64 = 0.25;
/// A scale within this factor of 1 is a model's own bias, and no other unit.
const LEAST_FACTOR: f64 = 1.2;

/// Disparity has one channel, and flow has two.
///
/// A tally has one sum, of the errors. Its diagnostics are the sums of p·p, p·g and g·g.
#[derive(Debug)]
pub(super) struct DisplacementMetrics<const CHANNELS: usize> {
    name: &'static str,
    metrics: &'static [&'static str],
    range: Option<DepthRange>,
}

impl DisplacementMetrics<2> {
    pub const FLOW: Self = Self {
        name: "flow",
        metrics: &["epe", "fl_all", "bad1", "bad2", "bad3", "bad5"],
        range: None,
    };
}

impl DisplacementMetrics<1> {
    pub fn disparity(range: Option<DepthRange>) -> Self {
        Self {
            name: "disparity",
            metrics: &["epe", "d1", "bad1", "bad2", "bad3", "bad5"],
            range,
        }
    }
}

impl<const CHANNELS: usize> Family for DisplacementMetrics<CHANNELS> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn metrics(&self) -> &'static [&'static str] {
        self.metrics
    }

    fn added_in_version_2(&self) -> AddedInVersion2 {
        AddedInVersion2 {
            metrics: &self.metrics[2..],
            sums: 0,
            counts: BAD_PIXELS.len(),
        }
    }

    fn describe(&self, settings: &mut Map<String, Value>) {
        if let Some(range) = self.range {
            settings.insert("range".into(), json!(range.to_text()));
        }
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(1, 1 + BAD_PIXELS.len()).with_diagnostics(3)
    }

    fn tally(&self, pair: &ImagePair, errors: &mut ErrorMap) -> Result<Tally> {
        let mut pixels = 0;
        let mut sum = 0.0;
        let mut counts = [0; 1 + BAD_PIXELS.len()];
        let mut diagnostics = [0.0; 3];
        let is_in_range = |truth: &[f64]| self.range.is_none_or(|range| range.contains(truth[0]));
        pair.visit(Region::whole(pair.size), CHANNELS, is_in_range, |pixel| {
            let mut square = 0.0;
            let mut true_square = 0.0;
            for channel in 0..CHANNELS {
                let (predicted, truth) = (pixel.predicted[channel], pixel.truth[channel]);
                square += (predicted - truth) * (predicted - truth);
                true_square += truth * truth;
                diagnostics[0] += predicted * predicted;
                diagnostics[1] += predicted * truth;
            }
            diagnostics[2] += true_square;
            let error = f64::sqrt(square);
            pixels += 1;
            sum += error;
            if error > OUTLIER_PIXELS {
                counts[0] += u64::from(error / f64::sqrt(true_square) > OUTLIER_SHARE);
            }
            for (count, bad) in counts[1..].iter_mut().zip(BAD_PIXELS) {
                *count += u64::from(error > bad);
            }
            errors.set(pixel.index, error);
            Ok(())
        })?;
        Ok(Tally {
            matches: Vec::new(),
            pixels,
            sums: vec![sum],
            counts: counts.into(),
            diagnostics: diagnostics.into(),
        })
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        let mut figures = vec![tally.mean(tally.sums[0])];
        figures.extend(tally.counts.iter().map(|&count| tally.share(count)));
        figures
    }

    fn warning(&self, diagnostics: &[f64]) -> Option<String> {
        let &[predicted, product, truth] = diagnostics else {
            return None;
        };
        let scale = product / predicted;
        let error = predicted - 2.0 * product + truth;
        let fits_better = truth - scale * product < FAR_BETTER * error;
        let is_near_one = (LEAST_FACTOR.recip()..LEAST_FACTOR).contains(&scale);
        (fits_better && product != 0.0 && !is_near_one).then(|| {
            format!(
                "the predictions would fit far better at {scale:.3} times their scale; check their \
                 sign, and that their unit is a pixel of their own image"
            )
        })
    }
}
