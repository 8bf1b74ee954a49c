//! The weights of each interpolation, with OpenCV's sampling.

use std::f64::consts::PI;

/// How a resize blends pixels. Each equals `cv2.resize` on f32 input.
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
}

/// The source pixel under the centre of a result, when `from` pixels become `to`.
///
/// It is ⌊(position + ½) · from / to⌋, in whole numbers so that nothing is rounded.
pub(super) fn nearest(position: usize, from: usize, to: usize) -> usize {
    ((2 * position as u64 + 1) * from as u64 / (2 * to as u64)) as usize
}

impl Interpolation {
    /// How many pixels each result blends, when `from` pixels become `to`.
    pub(super) fn taps(self, from: usize, to: usize) -> usize {
        match self {
            Self::Nearest => 1,
            Self::Linear => 2,
            Self::Cubic => 4,
            Self::Lanczos4 => 8,
            Self::Area if from.is_multiple_of(to) => from / to,
            Self::Area => from / to + 2,
        }
    }

    /// Whether some weights are negative.
    pub(super) fn overshoots(self) -> bool {
        matches!(self, Self::Cubic | Self::Lanczos4)
    }

    /// Fills in the source pixels and weights of one result, when `from` pixels become `to`.
    ///
    /// Both slices are [`taps`](Self::taps) long. The border pixel repeats beyond the edge.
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
        let centre = (position as f64 + 0.5) * from as f64 / to as f64 - 0.5;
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
                Self::Cubic => cubic(distance),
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

/// Keys's cubic weight at distance `x`, with OpenCV's parameter.
fn cubic(x: f64) -> f64 {
    const A: f64 = -0.75;
    if x <= 1.0 {
        ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0
    } else {
        ((x - 5.0) * x + 8.0) * x * A - 4.0 * A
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
