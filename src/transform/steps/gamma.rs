//! The step `gamma`.

use serde::Serialize;

use super::range;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::kernel::PixelOp;
use crate::transform::{Canvas, Params, Random, Step, StepInputs, Transform};

/// With this exponent, all but the brightest twentieth of the range is black already.
const LARGEST_GAMMA: f64 = 100.0;

/// Takes each value x of a colour image to white · (x / white)^γ, counting from black. An exponent
/// above 1 darkens.
#[derive(Clone, Debug)]
pub struct Gamma {
    gamma: [f64; 2],
}

impl Gamma {
    /// An exponent that is drawn evenly from `[low, high]`.
    pub fn new(gamma: [f64; 2]) -> Self {
        Self { gamma }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        Ok(Self::new(keys.required("gamma")?).into())
    }
}

#[derive(Serialize)]
struct GammaParams {
    gamma: f64,
}

impl Transform for Gamma {
    fn name(&self) -> &str {
        "gamma"
    }

    super::color_hooks!();

    fn validate(&self) -> Result<()> {
        let is_allowed = |gamma| 0.0 < gamma && gamma <= LARGEST_GAMMA;
        let help = format!("give exponents above 0 and up to {LARGEST_GAMMA}");
        range::check("gamma", self.gamma, is_allowed, &help)
    }

    fn is_random(&self) -> bool {
        range::any_is_wide([self.gamma])
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let gamma = range::draw(random, self.gamma);
        Ok(Params::new(GammaParams { gamma }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let gamma = params.get::<GammaParams>()?.gamma as f32;
        let range = canvas.color_range()?;
        canvas.apply(PixelOp::Gamma { range, gamma });
        Ok(())
    }
}
