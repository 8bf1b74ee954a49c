//! The loops that change colours. They leave NaN, which is padding, as it is.

use super::planes::Planes;
use super::{PixelRun, series};
use crate::array::Area;
use crate::error::Result;
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::task::values::ColorRange;
use crate::task::values::color::{hue_saturation_value, luma};

/// A change of each colour on its own, which can also run on planes.
///
/// Between `Level` and `Unlevel`, every channel runs from 0 to `white`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ColorOp {
    Level(ColorRange),
    Unlevel(ColorRange),
    Brightness { factor: f32, white: f32 },
    Contrast { factor: f32, mean: f32, white: f32 },
    Saturation { factor: f32, white: f32 },
    Hue { turn: f32, white: f32 },
}

impl ColorOp {
    pub(super) fn apply(self, colors: impl ColorRow) {
        match self {
            Self::Level(range) => colors.map(move |pixel| range.level(pixel)),
            Self::Unlevel(range) => colors.map(move |pixel| range.unlevel(pixel)),
            Self::Brightness { factor, white } => {
                colors.map(move |pixel| away_from(0.0, factor, white, pixel));
            }
            Self::Contrast {
                factor,
                mean,
                white,
            } => {
                colors.map(move |pixel| away_from(mean, factor, white, pixel));
            }
            Self::Saturation { factor, white } => {
                colors.map(move |pixel| away_from(luma(pixel), factor, white, pixel));
            }
            // The compiler finds this one too long to inline, and would then not vectorize it.
            Self::Hue { turn, white } => colors.map(
                #[inline(always)]
                move |pixel| turned(pixel.map(|value| clamped(value, white)), turn),
            ),
        }
    }
}

/// A run of colours, with its channels last or in planes.
pub(super) trait ColorRow {
    fn map(self, change: impl Fn([f32; 3]) -> [f32; 3] + Copy);
}

impl ColorRow for &mut [f32] {
    fn map(self, change: impl Fn([f32; 3]) -> [f32; 3] + Copy) {
        vectorized!(for pixel in self.as_chunks_mut().0 {
            *pixel = change(*pixel);
        });
    }
}

impl ColorRow for Planes<'_> {
    fn map(self, change: impl Fn([f32; 3]) -> [f32; 3] + Copy) {
        let [reds, greens, blues] = self;
        vectorized!(
            for ((red, green), blue) in reds.iter_mut().zip(greens).zip(blues) {
                [*red, *green, *blue] = change([*red, *green, *blue]);
            }
        );
    }
}

/// Moves a pixel away from a grey, or towards it.
#[inline(always)]
fn away_from(grey: f32, factor: f32, white: f32, pixel: [f32; 3]) -> [f32; 3] {
    pixel.map(|value| clamped(value * factor + grey * (1.0 - factor), white))
}

/// A pixel with its hue turned by a share of the full circle.
#[inline(always)]
fn turned(pixel: [f32; 3], turn: f32) -> [f32; 3] {
    let [hue, saturation, value] = hue_saturation_value(pixel);
    // Round the circle, in sixths, each channel falls, stays low, rises and stays high. They differ
    // only in where they start.
    let channel = |start: f32| {
        let sixths = start + 6.0 * (hue + turn);
        let sixths = sixths - 6.0 * (sixths / 6.0).floor();
        let drop = sixths.min(4.0 - sixths).clamp(0.0, 1.0);
        value * (1.0 - saturation * drop)
    };
    if luma(pixel).is_nan() {
        pixel
    } else {
        [channel(5.0), channel(3.0), channel(1.0)]
    }
}

pub(super) fn raise(values: &mut [f32], white: f32, gamma: f32) {
    vectorized!(for value in values {
        let share = clamped(*value / white, 1.0);
        let raised = white * series::exp(gamma * series::ln(share));
        // Black has no logarithm. It stays as it is, and so does NaN.
        *value = if share >= f32::MIN_POSITIVE {
            raised
        } else {
            *value
        };
    });
}

pub(super) fn to_grey(pixels: &mut [f32]) {
    vectorized!(for pixel in pixels.as_chunks_mut().0 {
        *pixel = [luma(*pixel); 3];
    });
}

/// Gives `color` to the pixels of a run that lie in `area` and have data.
pub(super) fn fill(pixels: &mut [f32], run: PixelRun, area: &Area, color: [f32; 3]) {
    if !area.rows.contains(&run.y()) {
        return;
    }
    for (index, pixel) in pixels.as_chunks_mut().0.iter_mut().enumerate() {
        if area.columns.contains(&run.x(index)) && has_data(*pixel) {
            *pixel = color;
        }
    }
}

/// `value`, kept between 0 and `white`. NaN stays NaN.
#[inline(always)]
fn clamped(value: f32, white: f32) -> f32 {
    // In this form, each comparison is one instruction.
    let value = if value < 0.0 { 0.0 } else { value };
    if value > white { white } else { value }
}

/// Lets `change` see `pixels` with every channel running from 0 to the white that it is given, and
/// keeps its results in that range.
pub(super) fn change_from_black(
    colors: ColorRange,
    pixels: &mut [f32],
    change: impl FnOnce(&mut [f32], f32),
) {
    let white = colors.span();
    if !colors.is_level() {
        vectorized!([pixels] for pixel in pixels.as_chunks_mut().0 {
            *pixel = colors.level(*pixel);
        });
    }
    change(pixels, white);
    vectorized!([pixels] for value in pixels {
        *value = clamped(*value, white);
    });
    if !colors.is_level() {
        vectorized!(for pixel in pixels.as_chunks_mut().0 {
            *pixel = colors.unlevel(*pixel);
        });
    }
}

/// Keeps `pixels` between black and white.
pub(crate) fn clamp_to_range(colors: ColorRange, pixels: &mut [f32]) {
    change_from_black(colors, pixels, |_, _| {});
}

/// Whether a pixel is neither padding nor a hole.
#[inline(always)]
pub(crate) fn has_data([red, green, blue]: [f32; 3]) -> bool {
    red.is_finite() & green.is_finite() & blue.is_finite()
}

/// The mean brightness of an image, without its padding.
///
/// Each column has a sum of its own, so vectors of any width give the same bits.
pub(super) struct MeanGrey {
    column_sums: Vec<f64>,
    count: u64,
}

impl MeanGrey {
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self {
            column_sums: zeroed(width)?,
            count: 0,
        })
    }

    pub fn add(&mut self, [reds, greens, blues]: Planes<'_>) {
        let sums = &mut self.column_sums[..];
        let count = vectorized!({
            let mut count = 0;
            let colors = reds.iter().zip(greens.iter()).zip(blues.iter());
            for (sum, ((&red, &green), &blue)) in sums.iter_mut().zip(colors) {
                let grey = luma([red, green, blue]);
                let is_finite = grey.abs() <= f32::MAX;
                count += u32::from(is_finite);
                *sum += f64::from(if is_finite { grey } else { 0.0 });
            }
            count
        });
        self.count += u64::from(count);
    }

    pub fn get(&self) -> f32 {
        (self.column_sums.iter().sum::<f64>() / self.count as f64) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::on_every_level;

    #[test]
    fn padding_does_not_count_in_the_mean() {
        on_every_level(|| {
            let mut reds = [2.0, f32::NAN, 0.0].repeat(25);
            let mut mean = MeanGrey::new(75).unwrap();
            mean.add([&mut reds, &mut [0.0; 75], &mut [0.0; 75]]);
            assert_eq!(mean.get(), 0.299);
        });
    }
}
