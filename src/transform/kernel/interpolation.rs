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

/// ⌊(at + ½) · from / to⌋
pub(super) fn nearest(at: usize, from: usize, to: usize) -> usize {
    ((2 * at as u64 + 1) * from as u64 / (2 * to as u64)) as usize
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

    /// Fills in the pixels and weights for result `at`. The border pixel repeats beyond the edge.
    #[inline]
    pub(super) fn weigh(
        self,
        at: usize,
        from: usize,
        to: usize,
        pixels: &mut [usize],
        weights: &mut [f32],
    ) {
        if self == Self::Area {
            // In units of 1 / to of a source pixel, where every boundary is a whole number.
            let (start, end) = (at * from, (at + 1) * from);
            for (tap, (pixel, weight)) in pixels.iter_mut().zip(weights).enumerate() {
                let source = start / to + tap;
                *weight = (end
                    .min((source + 1) * to)
                    .saturating_sub(start.max(source * to)) as f64
                    / from as f64) as f32;
                *pixel = source.min((end - 1) / to);
            }
            return;
        }
        let centre = (at as f64 + 0.5) * from as f64 / to as f64 - 0.5;
        // The centre is above −1, so this is its floor.
        let below = (centre + 1.0) as i64 - 1;
        if let (Self::Linear, [left, right], [near, far]) = (self, &mut *pixels, &mut *weights) {
            (*left, *right) = (below.max(0) as usize, ((below + 1) as usize).min(from - 1));
            (*near, *far) = (
                (1.0 - (centre - below as f64)) as f32,
                (centre - below as f64) as f32,
            );
            return;
        }
        let first = below as f64 - (pixels.len() / 2) as f64 + 1.0;
        let weight_of = |tap: usize| self.kernel((first + tap as f64 - centre).abs());
        let total: f64 = if self == Self::Lanczos4 {
            (0..pixels.len()).map(weight_of).sum()
        } else {
            1.0
        };
        for (tap, (pixel, weight)) in pixels.iter_mut().zip(weights).enumerate() {
            *pixel = ((first + tap as f64) as usize).min(from - 1);
            *weight = (weight_of(tap) / total) as f32;
        }
    }

    /// The cubic or Lanczos weight at distance `x`.
    fn kernel(self, x: f64) -> f64 {
        const A: f64 = -0.75;
        match self {
            Self::Cubic if x <= 1.0 => ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0,
            Self::Cubic => ((x - 5.0) * x + 8.0) * x * A - 4.0 * A,
            _ if x < 1e-9 => 1.0,
            _ => 4.0 * (PI * x).sin() * (PI * x / 4.0).sin() / (PI * x).powi(2),
        }
    }
}
