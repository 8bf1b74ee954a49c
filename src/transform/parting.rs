//! Finding the steps that move two images of a sample apart, by `paired` or by `keys`.

use super::planner::plan_blanks;
use super::step::NamedStep;
use super::{Canvas, Motion, Pipeline, SampleRng, Step, moves};
use crate::error::Result;
use crate::geometry::{Size, Warp};
use crate::task::Task;

/// With this many draws, even a step that runs in one sample of twenty is nearly sure to show.
const DRAWS: u64 = 64;
/// Two sizes round differently, which moves a place by less than this many pixels.
const ROUNDING: f64 = 0.75;

/// Two images of one view, each with its stored size.
type Images<'a> = [(&'a Task, Size); 2];

impl Pipeline {
    /// The steps that leave the second image out of line with the first.
    ///
    /// The steps are tried, since it does no harm to resize one image alone, or to do the same to
    /// each in a step of its own.
    pub(crate) fn parting_steps(&self, images: Images<'_>) -> Result<Vec<NamedStep<'_>>> {
        let [(first, _), (second, _)] = images;
        let may_part = |leaf: &Step| {
            let is_for_one = leaf.applies_to(first) != leaf.applies_to(second);
            leaf.motion() != Motion::None && (!leaf.paired || is_for_one)
        };
        let mut parting = Vec::new();
        if !self.leaves().any(may_part) || !self.moves_apart(images)? {
            return Ok(parting);
        }
        for (index, step) in self.steps().iter().enumerate() {
            if !step.leaves().into_iter().any(may_part) {
                continue;
            }
            let earlier = Self::new(self.steps()[..index].iter().cloned())?;
            let before = plan_blanks(&earlier, &images, &SampleRng::of_sample(0, ""))?;
            let reached = [0, 1].map(|image| {
                (
                    images[image].0,
                    Size::from(before[image].size()).rescaled(images[image].0.downscale(), 1),
                )
            });
            if Self::new([step.clone()])?.moves_apart(reached)? {
                parting.push(step.named(index));
            }
        }
        Ok(parting)
    }

    fn moves_apart(&self, images: Images<'_>) -> Result<bool> {
        for seed in 0..DRAWS {
            let canvases = plan_blanks(self, &images, &SampleRng::of_sample(seed, ""))?;
            if !are_in_line([&canvases[0], &canvases[1]], [images[0].1, images[1].1]) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether both show one place at each pixel, either as they are or when scaled to one size.
fn are_in_line(canvases: [&Canvas<'_>; 2], stored: [Size; 2]) -> bool {
    let warps = canvases.map(|canvas| moves::whole_warp(canvas.moves()));
    let [Some(first), Some(second)] = warps else {
        return warps[0] == warps[1];
    };
    let delivered = canvases.map(|it| Size::from(it.size()).rescaled(it.task().downscale(), 1));
    let as_it_is = Warp::resize(stored[0], stored[1]).then(&second);
    let scaled = as_it_is.then(&Warp::resize(delivered[1], delivered[0]));
    let zoom = delivered[0].width as f64 / delivered[1].width as f64;

    let [right, bottom] = [stored[0].width, stored[0].height].map(|side| side as f64 - 1.0);
    let corners = [[0.0, 0.0], [right, 0.0], [0.0, bottom], [right, bottom]];
    let agrees = |other: Warp| {
        corners.iter().all(|&[x, y]| {
            let ([x, y], [other_x, other_y]) = (first.apply(x, y), other.apply(x, y));
            (x - other_x).hypot(y - other_y) < ROUNDING * zoom.max(1.0)
        })
    };
    agrees(as_it_is) || agrees(scaled)
}
