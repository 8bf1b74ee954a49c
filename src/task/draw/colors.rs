//! Giving each pixel a colour.

use super::range::fraction;
use crate::array::Array;
use crate::error::Result;
use crate::task::values::Values;

/// The colour of a pixel that has no data.
pub(crate) const NO_DATA: [u8; 3] = [0; 3];

/// Steps of this size round a circle never come back near a recent one.
const GOLDEN_RATIO_STEP: f64 = 0.618_033_988_75;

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

/// A colour for a class that was given none.
///
/// The first ten are a well-known palette. Later ones differ from their neighbours in both hue
/// and shade.
pub(crate) fn class_color(class: usize) -> [u8; 3] {
    if let Some(color) = colorous::TABLEAU10.get(class) {
        return color.as_array();
    }
    let hue = colorous::SINEBOW.eval_continuous((class as f64 * GOLDEN_RATIO_STEP).fract());
    let vivid = |channel: f32| channel * 0.9;
    let pale = |channel: f32| channel * 0.55 + 100.0;
    let dark = |channel: f32| channel * 0.55 + 20.0;
    let shade = [vivid, pale, dark][class % 3];
    hue.as_array().map(|channel| shade(channel.into()) as u8)
}
