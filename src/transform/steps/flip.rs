//! The steps `random_horizontal_flip` and `random_vertical_flip`.

use serde::Serialize;

use super::range;
use crate::error::Result;
use crate::geometry::Direction;
use crate::transform::{Canvas, Motion, Params, Random, StepInputs, Transform};

/// Mirrors some samples. Flow and normals change sign, and cameras follow.
#[doc(alias("RandomHorizontalFlip", "RandomVerticalFlip"))]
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

    /// Whether it ever mirrors in this direction.
    pub(in crate::transform) fn may_reverse(&self, direction: Direction) -> bool {
        self.probability > 0.0 && self.vertical == (direction == Direction::Vertical)
    }
}

#[derive(Serialize)]
struct FlipParams {
    flips: bool,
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

    fn is_random(&self) -> bool {
        range::is_uncertain(self.probability)
    }

    fn can_pad(&self) -> bool {
        false
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let flips = random.chance(self.probability);
        Ok(Params::new(FlipParams { flips }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        match (params.get::<FlipParams>()?.flips, self.vertical) {
            (true, true) => canvas.flip_vertically(),
            (true, false) => canvas.flip_horizontally(),
            (false, _) => {}
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        range::check_probability(self.probability)
    }
}
