use super::{Sides, Size};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::{Canvas, Interpolation, Random, Step, Transform};

/// Resizes to `[height, width]`, or so that the shorter edge has a given length and the longer is rounded down.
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
        Ok(Self::new(Size::from_keys(keys)?)
            .interpolation(keys.optional("interpolation")?.unwrap_or_default())
            .into())
    }
}

impl Transform for Resize {
    super::sized!("resize");

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let now = canvas.size();
        let size = match self.size.0 {
            Sides::One(shorter) => {
                now.map(|side| side.saturating_mul(shorter) / now[0].min(now[1]))
            }
            Sides::Both(size) => size,
        };
        canvas.resize(size, self.interpolation)
    }

    fn needs_equal_sizes(&self) -> bool {
        matches!(self.size.0, Sides::One(_))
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

    /// Whether depth is divided by the zoom, as if the scene had come closer.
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
        let zoom = random.uniform(self.scale[0], self.scale[1]);
        canvas.resize(
            canvas
                .size()
                .map(|side| ((side as f64 * zoom).round() as usize).max(1)),
            self.interpolation,
        )?;
        if self.scale_depth && canvas.representation().geometry().distance {
            (0..canvas.representation().channels())
                .for_each(|channel| canvas.multiply([(Some(channel), (1.0 / zoom) as f32)]));
        }
        Ok(())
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
