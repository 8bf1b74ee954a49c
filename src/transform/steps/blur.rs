//! The step `blur`.

use serde::Serialize;

use super::range;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::kernel::PixelOp;
use crate::transform::{Canvas, Params, Random, Step, StepInputs, Transform};

/// The work for each pixel grows with sigma, and this much leaves nothing of a picture.
const LARGEST_SIGMA: f64 = 100.0;

/// A Gaussian blur of colour images, which reaches at least three sigmas.
///
/// Padding, and what lies beyond the edges, stay out of the blend.
#[doc(alias = "GaussianBlur")]
#[derive(Clone, Debug)]
pub struct Blur {
    sigma: [f64; 2],
}

impl Blur {
    /// A sigma in pixels that is drawn evenly from `[low, high]`.
    pub fn new(sigma: [f64; 2]) -> Self {
        Self { sigma }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        Ok(Self::new(keys.required("sigma")?).into())
    }
}

#[derive(Serialize)]
struct BlurParams {
    sigma: f64,
}

impl Transform for Blur {
    fn name(&self) -> &str {
        "blur"
    }

    super::color_hooks!();

    fn is_random(&self) -> bool {
        range::any_is_wide([self.sigma])
    }

    fn validate(&self) -> Result<()> {
        let is_allowed = |sigma| (0.0..=LARGEST_SIGMA).contains(&sigma);
        let help = format!("give from 0 to {LARGEST_SIGMA} pixels; for more, `resize` first");
        range::check("sigma", self.sigma, is_allowed, &help)
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let sigma = range::draw(random, self.sigma);
        Ok(Params::new(BlurParams { sigma }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let colors = canvas.color_range()?;
        canvas.blur(params.get::<BlurParams>()?.sigma)?;
        canvas.apply(PixelOp::ClampColors(colors));
        Ok(())
    }
}
