use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::{Canvas, Random, Step, Transform};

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

    pub(super) fn with_keys(self, keys: &mut Keys) -> Result<Step> {
        Ok(Self {
            probability: keys.optional("prob")?.unwrap_or(self.probability),
            ..self
        }
        .into())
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

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        match (random.chance(self.probability), self.vertical) {
            (true, true) => canvas.flip_vertically(),
            (true, false) => canvas.flip_horizontally(),
            (false, _) => {}
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        if (0.0..=1.0).contains(&self.probability) {
            return Ok(());
        }
        Err(
            Error::config(format!("\"prob\" cannot be {}", self.probability))
                .with_help("give a probability from 0 to 1"),
        )
    }
}
