//! Giving each pixel a colour.

use super::range::fraction;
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
