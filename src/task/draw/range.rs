//! The range of values that a picture spreads its colours over.

use crate::error::Result;
use crate::task::values::Values;

/// The share of values at each end that [`robust_range`] leaves out.
const OUTLIER_SHARE: f64 = 0.02;

/// If all values but the outliers span less than this share of the whole range, the outliers
/// would leave the picture black. They are then left out of the range.
const DARKEST_BULK: f32 = 0.1;

/// Where `value` lies in the range, from 0 to 1.
pub(crate) fn fraction(value: f32, [low, high]: [f32; 2]) -> f32 {
    if high > low {
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    } else {
        0.5
    }
}

/// 0–1 or 0–255 if the values reach into the upper half of one of them, and otherwise their own
/// range. Depths of a few metres lie within 0–255 too, but would be black on that scale.
///
/// Only the channels that [`channels`](super::channels) shows count.
pub(crate) fn natural_range(values: &Values) -> Result<[f32; 2]> {
    let step = match values.channels() {
        3 => 1,
        channels => channels,
    };
    let numbers = values.to_f32()?;
    let shown = numbers.iter().copied().step_by(step);
    let whole = percentiles(shown.clone(), 0.0);
    // A few high probabilities are no outliers, and zeros alone have nothing to stretch.
    if fills(whole, 1.0) || whole == [0.0, 0.0] {
        return Ok([0.0, 1.0]);
    }
    let bulk = percentiles(shown, OUTLIER_SHARE);
    if span(bulk) > 0.0 && span(bulk) < DARKEST_BULK * span(whole) {
        return Ok(bulk);
    }
    if fills(whole, 255.0) {
        return Ok([0.0, 255.0]);
    }
    Ok(whole)
}

/// Whether a range lies between 0 and `top`, and reaches at least half way up.
fn fills([low, high]: [f32; 2], top: f32) -> bool {
    // Undoing a normalization, perhaps from half precision, lands a little outside.
    let lowest = -0.01 * top.min(100.0);
    let highest = 1.005 * top;
    low >= lowest && (top / 2.0..=highest).contains(&high)
}

fn span([low, high]: [f32; 2]) -> f32 {
    high - low
}

/// The range of all but the lowest and highest 2% of the values.
pub fn robust_range(values: &Values) -> Result<[f32; 2]> {
    Ok(percentiles(values.to_f32()?.into_iter(), OUTLIER_SHARE))
}

/// The range of the finite values without the share `tail` at each end, or 0–1 if there are none.
pub fn percentiles(values: impl Iterator<Item = f32>, tail: f64) -> [f32; 2] {
    let mut finite: Vec<f32> = values.filter(|value| value.is_finite()).collect();
    let Some(last) = finite.len().checked_sub(1) else {
        return [0.0, 1.0];
    };
    let tail = tail.clamp(0.0, 0.5);
    [tail, 1.0 - tail].map(|share| {
        let rank = (last as f64 * share).round() as usize;
        let (_below, value, _above) = finite.select_nth_unstable_by(rank, f32::total_cmp);
        *value
    })
}
