//! The step `gamma`.

use super::color::{change_from_black, clamped, color_hooks};
use super::{range, series};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::runtime::simd::vectorized;
use crate::transform::{Canvas, Random, Step, Transform};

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

impl Transform for Gamma {
    fn name(&self) -> &str {
        "gamma"
    }

    color_hooks!();

    fn validate(&self) -> Result<()> {
        let is_allowed = |gamma| 0.0 < gamma && gamma <= LARGEST_GAMMA;
        let help = format!("give exponents above 0 and up to {LARGEST_GAMMA}");
        range::check("gamma", self.gamma, is_allowed, &help)
    }

    fn is_random(&self) -> bool {
        range::any_is_wide([self.gamma])
    }

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        let gamma = range::draw(random, self.gamma) as f32;
        let colors = canvas.color_range()?;
        canvas.map_true_pixels(move |pixels| {
            change_from_black(colors, pixels, |values, white| raise(values, white, gamma));
        });
        Ok(())
    }
}

fn raise(values: &mut [f32], white: f32, gamma: f32) {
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
