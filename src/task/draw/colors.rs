//! Giving each pixel a colour, and choosing the range of values that the colours are spread over.

use crate::array::Array;
use crate::error::Result;
use crate::task::values::Values;

/// The colour of a pixel that has no data.
pub(crate) const NO_DATA: [u8; 3] = [0; 3];

/// Colours each pixel whose channels are all finite.
pub fn paint(values: &Values, color: impl Fn(&[f32]) -> [u8; 3]) -> Result<Array> {
    let [height, width] = values.size()?;
    let color_if_finite = |pixel: &[f32]| {
        if pixel.iter().all(|value| value.is_finite()) {
            color(pixel)
        } else {
            NO_DATA
        }
    };
    let numbers = values.to_f32()?;
    let pixels = numbers.chunks_exact(values.channels());
    Array::new(
        pixels.flat_map(color_if_finite).collect(),
        [height, width, 3],
    )
}

/// A brightness from 0 to 1 as one from 0 to 255.
pub(crate) fn byte(fraction: f32) -> u8 {
    (fraction * 255.0).round() as u8
}

/// Three channels as RGB. Of any other number of channels, the first as grey.
pub(crate) fn channels(values: &Values, range: [f32; 2]) -> Result<Array> {
    paint(values, |pixel| {
        let shown = match *pixel {
            [red, green, blue] => [red, green, blue],
            _ => [pixel[0]; 3],
        };
        shown.map(|value| byte(fraction(value, range)))
    })
}

/// One channel through a perceptual colour map that has no black, so that holes stand out.
pub fn color_map(values: &Values, range: [f32; 2]) -> Result<Array> {
    paint(values, |pixel| {
        let position = fraction(pixel[0], range);
        colorous::PLASMA.eval_continuous(position.into()).as_array()
    })
}

/// Each label in the colour of its class.
pub(crate) fn labels(values: &Values, colors: &[[u8; 3]]) -> Result<Array> {
    let [height, width] = values.size()?;
    let color = |class: u32| colors.get(class as usize).copied().unwrap_or(NO_DATA);
    let labels = values.to_labels()?.into_iter();
    Array::new(labels.flat_map(color).collect(), [height, width, 3])
}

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
/// Only the channels that [`channels`] shows count.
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
