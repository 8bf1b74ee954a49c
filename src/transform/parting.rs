//! Finding the unpaired steps that move two images of a sample apart.

use super::planner::plan_blanks;
use super::step::NamedStep;
use super::{Canvas, Draws, Motion, Pipeline, Step, Warp, moves};
use crate::error::Result;
use crate::geometry::Size;
use crate::task::Task;

/// With this many draws, even a step that runs in one sample of twenty is nearly sure to show.
const DRAWS: u64 = 64;

impl Pipeline {
    /// The unpaired steps whose draws move `other` otherwise than an `image` of this stored size.
    ///
    /// The steps are tried, since a step that draws nothing, such as `resize`, does no harm.
    pub(crate) fn parting_steps(
        &self,
        image: &Task,
        size: Size,
        other: &Task,
    ) -> Result<Vec<NamedStep<'_>>> {
        let moves_unpaired = |leaf: &Step| !leaf.paired && leaf.motion() != Motion::None;
        let mut parting = Vec::new();
        for (index, step) in self.steps().iter().enumerate() {
            if !step.leaves().into_iter().any(moves_unpaired) {
                continue;
            }
            let earlier = Self::new(self.steps()[..index].iter().cloned())?;
            let before = plan_blanks(&earlier, &[(image, size)], &Draws::of_sample(0, ""))?;
            let size = Size::from(before[0].size());
            if draws_apart(step, &[(image, size), (other, size)])? {
                parting.push(step.named(index));
            }
        }
        Ok(parting)
    }
}

/// Whether a step's draws matter, and some of them move the two images differently.
fn draws_apart(step: &Step, images: &[(&Task, Size); 2]) -> Result<bool> {
    let alone = Pipeline::new([step.clone()])?;
    let warp_of = |canvas: &Canvas<'_>| moves::whole_warp(canvas.moves());
    let mut outcomes: Vec<Vec<Option<Warp>>> = Vec::new();
    for seed in 0..DRAWS {
        let canvases = plan_blanks(&alone, images, &Draws::of_sample(seed, ""))?;
        outcomes.push(canvases.iter().map(warp_of).collect());
    }
    let draws_matter = outcomes.iter().any(|warps| *warps != outcomes[0]);
    Ok(draws_matter && outcomes.iter().any(|warps| warps[0] != warps[1]))
}
