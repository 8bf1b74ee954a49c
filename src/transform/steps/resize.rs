//! The steps `resize` and `random_resize`.

use super::Size;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::{Canvas, Interpolation, Random, Step, Transform};

/// Resizes to `[height, width]`, or so that the shorter edge has a given length and the longer is
/// rounded down.
#[derive(Clone, Debug)]
#[must_use]
pub struct Resize {
    size: Size,
    interpolation: Interpolation,
}

impl Resize {
    /// A linear resize.
    pub fn new(size: impl Into<Size>) -> Self {
        Self {
            size: size.into(),
            interpolation: Interpolation::Linear,
        }
    }

    /// How pixels blend. Labels always take the nearest.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self {
            interpolation,
            ..self
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let size: Size = keys.required("size")?;
        let interpolation = keys.optional("interpolation")?.unwrap_or_default();
        Ok(Self::new(size).interpolation(interpolation).into())
    }
}

impl Transform for Resize {
    fn name(&self) -> &str {
        "resize"
    }

    fn validate(&self) -> Result<()> {
        self.size.validate()
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let [height, width] = canvas.size();
        let size = match self.size.single() {
            Some(shorter) => {
                [height, width].map(|side| side.saturating_mul(shorter) / height.min(width))
            }
            None => self.size.sides(),
        };
        canvas.resize(size, self.interpolation)
    }

    fn needs_equal_sizes(&self) -> bool {
        self.size.single().is_some()
    }
}

/// Zooms by a factor drawn evenly from a range. Each edge is rounded to the nearest pixel.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomResize {
    scale: [f64; 2],
    scale_depth: bool,
    interpolation: Interpolation,
}

impl RandomResize {
    /// A linear zoom by `[low, high]`.
    pub fn new(scale: [f64; 2]) -> Self {
        Self {
            scale,
            scale_depth: false,
            interpolation: Interpolation::Linear,
        }
    }

    /// Whether the zoom stands for the same camera coming closer. Depth is then divided by it, the
    /// focal lengths stay, and normals turn to fit.
    pub fn scale_depth(self, scale_depth: bool) -> Self {
        Self {
            scale_depth,
            ..self
        }
    }

    /// How pixels blend. Labels always take the nearest.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self {
            interpolation,
            ..self
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = Self::new(keys.required("scale")?)
            .scale_depth(keys.optional("scale_depth")?.unwrap_or(false));
        Ok(step
            .interpolation(keys.optional("interpolation")?.unwrap_or_default())
            .into())
    }
}

impl Transform for RandomResize {
    fn name(&self) -> &str {
        "random_resize"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        let [low, high] = self.scale;
        let zoom = random.uniform(low, high);
        let zoomed = |side: usize| ((side as f64 * zoom).round() as usize).max(1);
        let size = canvas.size().map(zoomed);
        if self.scale_depth {
            canvas.come_closer(zoom, size, self.interpolation)
        } else {
            canvas.resize(size, self.interpolation)
        }
    }

    fn validate(&self) -> Result<()> {
        let [low, high] = self.scale;
        if 0.0 < low && low <= high && high.is_finite() {
            return Ok(());
        }
        Err(
            Error::config(format!("\"scale\" cannot be {:?}", self.scale))
                .with_help("give [low, high], both above 0"),
        )
    }
}
