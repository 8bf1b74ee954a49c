//! The step `random_rotate90`.

use serde::Serialize;

use super::warps;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::{
    Canvas, Interpolation, Motion, Params, Random, Step, StepInputs, Transform,
};

/// Turns counter-clockwise by whole quarter turns, which blends no pixels. An odd number of them
/// swaps the height and the width.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomRotate90 {
    turns: Vec<u8>,
}

impl Default for RandomRotate90 {
    fn default() -> Self {
        let turns = vec![0, 1, 2, 3];
        Self { turns }
    }
}

impl RandomRotate90 {
    /// All four orientations are equally likely.
    pub fn new() -> Self {
        Self::default()
    }

    /// The numbers of quarter turns to draw from, each from 0 to 3.
    pub fn turns(self, turns: impl Into<Vec<u8>>) -> Self {
        let turns = turns.into();
        Self { turns }
    }

    pub(in crate::transform) fn may_turn_by_half(&self) -> bool {
        self.turns.contains(&2)
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = match keys.list("turns")? {
            Some(turns) => Self { turns },
            None => Self::new(),
        };
        Ok(step.into())
    }
}

#[derive(Serialize)]
struct TurnParams {
    turns: u8,
}

impl Transform for RandomRotate90 {
    fn name(&self) -> &str {
        "random_rotate90"
    }

    fn motion(&self) -> Motion {
        if self.turns.iter().copied().any(is_sideways) {
            Motion::Turn
        } else {
            Motion::AlongRows
        }
    }

    fn is_random(&self) -> bool {
        self.turns.windows(2).any(|pair| pair[0] != pair[1])
    }

    fn can_pad(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<()> {
        if !self.turns.is_empty() && self.turns.iter().all(|&turns| turns <= 3) {
            return Ok(());
        }
        Err(
            Error::config(format!("\"turns\" cannot be {:?}", self.turns))
                .with_help("list at least one number of quarter turns, each from 0 to 3"),
        )
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let turns = self.turns[random.below(self.turns.len())];
        Ok(Params::new(TurnParams { turns }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let &TurnParams { turns } = params.get()?;
        if turns == 0 {
            return Ok(());
        }
        let [height, width] = canvas.size();
        let size = if is_sideways(turns) {
            [width, height]
        } else {
            [height, width]
        };
        // A half turn is not done as two flips, since those would mirror the world twice.
        let warp = warps::centre_to_origin(canvas.size())
            .then(&warps::rotation(90.0 * f64::from(turns)))
            .then(&warps::origin_to_centre(size));
        canvas.warp(&warp, size, Interpolation::Nearest)
    }
}

fn is_sideways(turns: u8) -> bool {
    !turns.is_multiple_of(2)
}
