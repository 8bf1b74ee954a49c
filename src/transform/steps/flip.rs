//! The steps `random_horizontal_flip` and `random_vertical_flip`.

use super::range::check_probability;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{Canvas, Motion, Random, Step, Transform};

/// Mirrors some samples. Flow and normals change sign, and cameras follow.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomFlip {
    vertical: bool,
    probability: f64,
}

impl RandomFlip {
    /// Mirrors left and right in half of the samples.
    pub fn horizontal() -> Self {
        Self {
            vertical: false,
            probability: 0.5,
        }
    }

    /// Mirrors top and bottom in half of the samples.
    pub fn vertical() -> Self {
        Self {
            vertical: true,
            probability: 0.5,
        }
    }

    /// The share of samples that are mirrored.
    pub fn probability(self, probability: f64) -> Self {
        Self {
            probability,
            ..self
        }
    }

    pub(super) fn horizontal_from_keys(keys: &mut Keys) -> Result<Step> {
        Self::horizontal().with_keys(keys)
    }

    pub(super) fn vertical_from_keys(keys: &mut Keys) -> Result<Step> {
        Self::vertical().with_keys(keys)
    }

    fn with_keys(self, keys: &mut Keys) -> Result<Step> {
        let probability = keys.optional("prob")?.unwrap_or(self.probability);
        Ok(self.probability(probability).into())
    }
}

impl Transform for RandomFlip {
    fn name(&self) -> &str {
        if self.vertical {
            "random_vertical_flip"
        } else {
            "random_horizontal_flip"
        }
    }

    fn motion(&self) -> Motion {
        Motion::Flip
    }

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        if random.chance(self.probability) {
            if self.vertical {
                canvas.flip_vertically();
            } else {
                canvas.flip_horizontally();
            }
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        check_probability(self.probability)
    }
}
