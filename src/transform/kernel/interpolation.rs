//! The weights of each interpolation, with OpenCV's sampling or, to antialias, with Pillow's.

use std::f64::consts::PI;

use crate::error::{Error, Result};

/// How a resize blends pixels. On f32 input each equals `cv2.resize`, or Pillow's `resize` if it
/// is antialiased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Interpolation {
    /// The pixel under each new pixel's centre, as `INTER_NEAREST_EXACT`.
    Nearest,
    /// Two pixels along each axis.
    #[default]
    Linear,
    /// Four pixels along each axis.
    Cubic,
    /// The mean of what each new pixel covers.
    Area,
    /// Eight pixels along each axis.
    Lanczos4,
    /// Pillow's `BILINEAR`, which blends more pixels the more it shrinks. A manifest asks for it
    /// with `"antialias": true`.
    #[serde(skip)]
    AntialiasedLinear,
    /// Pillow's `BICUBIC`, likewise.
    #[serde(skip)]
    AntialiasedCubic,
}

/// The slope of the cubic weight at a distance of one pixel, in OpenCV and in Pillow.
const OPENCV_SLOPE: f64 = -0.75;
const PILLOW_SLOPE: f64 = -0.5;

/// Where the centre of a result lies in the source, when `from` pixels become `to`.
#[inline]
fn centre(position: usize, from: usize, to: usize) -> f64 {
    (position as f64 + 0.5) * from as f64 / to as f64 - 0.5
}

impl Interpolation {
    /// Whether a warp can sample with it. The others are only for resizes.
    pub(crate) fn suits_warps(self) -> bool {
        matches!(self, Self::Nearest | Self::Linear)
    }

    /// Refuses one that only resizes have.
    pub(crate) fn check_suits_warps(self) -> Result<()> {
        if self.suits_warps() {
            return Ok(());
        }
        Err(Error::config("a warp cannot take this \"interpolation\"")
            .with_help("give \"linear\" or \"nearest\""))
    }

    /// How many pixels each result blends, when `from` pixels become `to`.
    pub(super) fn taps(self, from: usize, to: usize) -> usize {
        match self {
            Self::Nearest => 1,
            Self::Linear => 2,
            Self::Cubic => 4,
            Self::Lanczos4 => 8,
            Self::Area if from.is_multiple_of(to) => from / to,
            Self::Area => from / to + 2,
            Self::AntialiasedLinear => (2 * from.max(to)).div_ceil(to),
            Self::AntialiasedCubic => (4 * from.max(to)).div_ceil(to),
        }
    }

    /// Whether some weights are negative.
    pub(super) fn overshoots(self) -> bool {
        matches!(self, Self::Cubic | Self::Lanczos4 | Self::AntialiasedCubic)
    }

    /// Fills in the source pixels and weights of one result, when `from` pixels become `to`.
    ///
    /// Both slices are [`taps`](Self::taps) long. The border pixel repeats beyond the edge,
    /// unless the interpolation is antialiased.
    #[inline]
    pub(super) fn weigh(
        self,
        position: usize,
        from: usize,
        to: usize,
        pixels: &mut [usize],
        weights: &mut [f32],
    ) {
        if self == Self::Area {
            return weigh_by_area(position, from, to, pixels, weights);
        }
        if matches!(self, Self::AntialiasedLinear | Self::AntialiasedCubic) {
            return self.weigh_antialiased(position, from, to, pixels, weights);
        }
        let centre = centre(position, from, to);
        // The centre is above −1, so this is its floor, without a call to the maths library.
        let below = (centre + 1.0) as i64 - 1;
        if self == Self::Linear {
            let fraction = centre - below as f64;
            pixels[0] = below.max(0) as usize;
            pixels[1] = ((below + 1) as usize).min(from - 1);
            weights[0] = (1.0 - fraction) as f32;
            weights[1] = fraction as f32;
            return;
        }
        let first = below as f64 - (pixels.len() / 2) as f64 + 1.0;
        let weight_of = |tap: usize| {
            let distance = (first + tap as f64 - centre).abs();
            match self {
                Self::Cubic => cubic(distance, OPENCV_SLOPE),
                _ => lanczos4(distance),
            }
        };
        // Cubic weights add up to 1 by themselves.
        let total: f64 = match self {
            Self::Cubic => 1.0,
            _ => (0..pixels.len()).map(weight_of).sum(),
        };
        for (tap, (pixel, weight)) in pixels.iter_mut().zip(weights).enumerate() {
            // The cast turns a negative position into 0.
            *pixel = ((first + tap as f64) as usize).min(from - 1);
            *weight = (weight_of(tap) / total) as f32;
        }
    }

    /// Widens the filter by as much as the image shrinks, and cuts it off at the edges.
    fn weigh_antialiased(
        self,
        position: usize,
        from: usize,
        to: usize,
        pixels: &mut [usize],
        weights: &mut [f32],
    ) {
        let is_cubic = self == Self::AntialiasedCubic;
        let widening = (from as f64 / to as f64).max(1.0);
        let reach = if is_cubic { 2.0 * widening } else { widening };
        let centre = centre(position, from, to);
        // The cast turns a negative position into 0.
        let first = (centre - reach + 1.0) as usize;
        let last = ((centre + reach) as usize).min(from - 1);
        let weight_of = |source: usize| {
            let distance = (source as f64 - centre).abs() / widening;
            if source > last {
                0.0
            } else if is_cubic {
                cubic(distance, PILLOW_SLOPE)
            } else {
                1.0 - distance
            }
        };
        let total: f64 = (first..=last).map(weight_of).sum();
        for (source, (pixel, weight)) in (first..).zip(pixels.iter_mut().zip(weights)) {
            // A spare tap has no weight, and repeats the last pixel.
            *pixel = source.min(last);
            *weight = (weight_of(source) / total) as f32;
        }
    }
}

/// Weighs each source pixel by how much of the result it covers.
#[inline]
fn weigh_by_area(
    position: usize,
    from: usize,
    to: usize,
    pixels: &mut [usize],
    weights: &mut [f32],
) {
    // A source pixel is `to` units long and a result `from`, so every boundary is a whole number.
    let start = position * from;
    let end = start + from;
    for (tap, (pixel, weight)) in pixels.iter_mut().zip(weights).enumerate() {
        let source = start / to + tap;
        let overlap_start = start.max(source * to);
        let overlap_end = end.min((source + 1) * to);
        let overlap = overlap_end.saturating_sub(overlap_start);
        *weight = (overlap as f64 / from as f64) as f32;
        // A spare tap has no weight, and repeats the last pixel that the result covers.
        *pixel = source.min((end - 1) / to);
    }
}

/// Keys's cubic weight at distance `x`, up to 2. It has the given slope at 1.
fn cubic(x: f64, slope: f64) -> f64 {
    if x <= 1.0 {
        ((slope + 2.0) * x - (slope + 3.0)) * x * x + 1.0
    } else {
        ((x - 5.0) * x + 8.0) * x * slope - 4.0 * slope
    }
}

/// The Lanczos weight at distance `x`, which is sinc(x) · sinc(x / 4).
fn lanczos4(x: f64) -> f64 {
    if x < 1e-9 {
        1.0
    } else {
        4.0 * (PI * x).sin() * (PI * x / 4.0).sin() / (PI * x).powi(2)
    }
}
