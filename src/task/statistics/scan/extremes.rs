//! Channels of values such as 1e200 and 1e-200, whose squares do not fit an `f64`.

use crate::task::statistics::moments::{Moments, from_units};
use crate::task::values::Values;

/// Measures the mean and spread again, in its own unit, for each channel whose squares may have
/// overflowed or underflowed. Such data is rare, so this takes two plain passes.
pub(super) fn rescan(values: &Values, moments: &mut [Moments]) {
    let units: Vec<f64> = moments.iter().map(Moments::unit).collect();
    if units.iter().all(|&unit| unit == 1.0) {
        return;
    }
    // Sum around the minimum, so that the mean of equal values is exact.
    let lows: Vec<f64> = (0..units.len())
        .map(|channel| moments[channel].min / units[channel])
        .collect();
    let sums = sum_by_channel(values, |channel, value| {
        value / units[channel] - lows[channel]
    });
    let means: Vec<f64> = (0..units.len())
        .map(|channel| lows[channel] + sums[channel] / moments[channel].count as f64)
        .collect();
    let spreads = sum_by_channel(values, |channel, value| {
        (value / units[channel] - means[channel]).powi(2)
    });
    for (channel, moments) in moments.iter_mut().enumerate() {
        if units[channel] != 1.0 {
            moments.mean = from_units(means[channel], units[channel]);
            moments.spread = spreads[channel];
        }
    }
}

/// For each channel, the sum of `term(channel, value)` over its finite values.
fn sum_by_channel(values: &Values, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    let len = values.stored().len();
    let channels = values.channels();
    let mut sums = vec![0.0; channels];
    let mut buffer = vec![0.0f64; values.run().min(len)];
    for start in (0..len).step_by(values.run()) {
        let run = &mut buffer[..values.run().min(len - start)];
        values.read(start, run);
        for (index, &value) in run.iter().enumerate() {
            if value.is_finite() {
                sums[index % channels] += term(index % channels, value);
            }
        }
    }
    sums
}
