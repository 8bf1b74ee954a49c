//! The step `noise`.

use serde::Serialize;

use super::range;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::kernel::PixelOp;
use crate::transform::{Canvas, Params, Random, Step, StepInputs, Transform};

/// Adds Gaussian noise to each channel of each pixel of a colour image.
///
/// The noise depends only on one drawn seed and the pixel's place at this step. So a later crop
/// does not change it, and only the pixels that survive are computed.
#[doc(alias = "GaussianNoise")]
#[derive(Clone, Debug)]
pub struct Noise {
    std: [f64; 2],
}

impl Noise {
    /// A standard deviation that is drawn evenly from `[low, high]`, as a share of full brightness.
    pub fn new(std: [f64; 2]) -> Self {
        Self { std }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        Ok(Self::new(keys.required("std")?).into())
    }
}

#[derive(Serialize)]
struct NoiseParams {
    std: f64,
    seed: u64,
}

impl Transform for Noise {
    fn name(&self) -> &str {
        "noise"
    }

    super::color_hooks!();

    fn validate(&self) -> Result<()> {
        let help = "give shares of full brightness from 0 to 1, such as 0.04 for 10 of 255";
        range::check("std", self.std, |std| (0.0..=1.0).contains(&std), help)
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        Ok(Params::new(NoiseParams {
            std: range::draw(random, self.std),
            seed: random.bits(),
        }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let &NoiseParams { std, seed } = params.get()?;
        let (range, std) = (canvas.color_range()?, std as f32);
        canvas.apply(PixelOp::Noise { range, std, seed });
        Ok(())
    }
}
