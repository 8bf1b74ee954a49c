//! The absolute and the squared error, for images that declare nothing more particular.

use super::family::{ErrorMap, Family, ImagePair, Tally};
use crate::error::Result;

/// The places of the sums in a tally. Each pixel adds the mean of its channels.
const ABSOLUTE: usize = 0;
const SQUARES: usize = 1;
const SUMS: usize = 2;

#[derive(Debug)]
pub(super) struct NumberMetrics {
    pub channels: usize,
}

impl Family for NumberMetrics {
    fn name(&self) -> &'static str {
        "numbers"
    }

    fn metrics(&self) -> &'static [&'static str] {
        &["mae", "rmse"]
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(SUMS, 0)
    }

    fn tally(&self, pair: &ImagePair, errors: &mut ErrorMap) -> Result<Tally> {
        let mut tally = self.empty_tally();
        let channels = self.channels as f64;
        pair.visit_all(self.channels, |pixel| {
            let mut absolute = 0.0;
            let mut squares = 0.0;
            for (predicted, truth) in pixel.predicted.iter().zip(pixel.truth) {
                let difference = predicted - truth;
                absolute += difference.abs();
                squares += difference * difference;
            }
            tally.pixels += 1;
            tally.sums[ABSOLUTE] += absolute / channels;
            tally.sums[SQUARES] += squares / channels;
            errors.set(pixel.index, absolute / channels);
            Ok(())
        })?;
        Ok(tally)
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        let mean_square = tally.mean(tally.sums[SQUARES]);
        vec![tally.mean(tally.sums[ABSOLUTE]), mean_square.sqrt()]
    }
}
