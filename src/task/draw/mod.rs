//! Pictures of values: `(H, W, 3)` arrays of u8, black where there is no data.

pub(crate) mod lettering;
mod sheet;

pub use sheet::Sheet;
pub(crate) use sheet::{fitted, to_image};

use crate::array::Array;
use crate::error::Result;
use crate::task::values::Values;

/// Colours each pixel whose channels are all finite.
pub(crate) fn paint(values: &Values, color: impl Fn(&[f32]) -> [u8; 3]) -> Result<Array> {
    let [height, width] = values.size()?;
    let colored = |pixel: &[f32]| {
        if pixel.iter().all(|value| value.is_finite()) {
            color(pixel)
        } else {
            [0; 3]
        }
    };
    Array::new(
        values
            .to_f32()?
            .chunks_exact(values.channels())
            .flat_map(colored)
            .collect(),
        [height, width, 3],
    )
}

/// Where `value` lies in `range`, from 0 to 1.
pub(crate) fn fraction(value: f32, [low, high]: [f32; 2]) -> f32 {
    if high > low {
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    } else {
        0.5
    }
}

pub(crate) fn byte(fraction: f32) -> u8 {
    (fraction * 255.0).round() as u8
}

/// Three channels as RGB, and otherwise the first as grey.
pub(crate) fn channels(values: &Values, range: [f32; 2]) -> Result<Array> {
    paint(values, |pixel| {
        <[f32; 3]>::try_from(pixel)
            .unwrap_or([pixel[0]; 3])
            .map(|value| byte(fraction(value, range)))
    })
}

/// 0–1 or 0–255 if what [`channels`] shows lies in one of them, and otherwise its own range.
pub(crate) fn natural_range(values: &Values) -> Result<[f32; 2]> {
    let step = if values.channels() == 3 {
        1
    } else {
        values.channels()
    };
    let [low, high] = percentiles(values.to_f32()?.into_iter().step_by(step), 0.0);
    // Undoing a normalization, perhaps from half precision, lands a little outside.
    let holds = |top: &f32| low >= -0.01 * top.min(100.0) && high <= 1.005 * top;
    Ok([1.0, 255.0]
        .into_iter()
        .find(holds)
        .map_or([low, high], |top| [0.0, top]))
}

/// The finite values below and above which lies the share `tail` of them.
pub(crate) fn percentiles(values: impl Iterator<Item = f32>, tail: f64) -> [f32; 2] {
    let mut finite: Vec<f32> = values.filter(|value| value.is_finite()).collect();
    let Some(last) = finite.len().checked_sub(1) else {
        return [0.0, 1.0];
    };
    [tail, 1.0 - tail].map(|share| {
        *finite
            .select_nth_unstable_by((last as f64 * share).round() as usize, f32::total_cmp)
            .1
    })
}

/// The range of all but the lowest and highest 2% of the values.
pub(crate) fn robust_range(values: &Values) -> Result<[f32; 2]> {
    Ok(percentiles(values.to_f32()?.into_iter(), 0.02))
}

/// One channel through a perceptual colour map that has no black, so that holes stand out.
pub(crate) fn color_map(values: &Values, range: [f32; 2]) -> Result<Array> {
    paint(values, |pixel| {
        colorous::PLASMA
            .eval_continuous(fraction(pixel[0], range).into())
            .as_array()
    })
}

pub(crate) fn labels(values: &Values, colors: &[[u8; 3]]) -> Result<Array> {
    let [height, width] = values.size()?;
    let color = |class: u32| colors.get(class as usize).copied().unwrap_or([0; 3]);
    Array::new(
        values.to_labels()?.into_iter().flat_map(color).collect(),
        [height, width, 3],
    )
}

/// A colour for a class that has none: ten well-known ones, then hues that stay far from their neighbours'.
pub(crate) fn class_color(class: usize) -> [u8; 3] {
    if let Some(color) = colorous::TABLEAU10.get(class) {
        return color.as_array();
    }
    let hue = colorous::SINEBOW.eval_continuous((class as f64 * 0.618_033_988_75).fract());
    let (keep, add) = [(0.9, 0.0), (0.55, 100.0), (0.55, 20.0)][class % 3];
    hue.as_array()
        .map(|channel| (f32::from(channel) * keep + add) as u8)
}
