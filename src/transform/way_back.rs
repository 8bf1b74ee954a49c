//! Taking a delivered image back to its stored pixels.

use super::following::PendingMoves;
use super::kernel::{Band, Interpolation, Pass};
use super::moves::{Move, Placement, SizedWarp};
use crate::array::Array;
use crate::error::Result;
use crate::geometry::{Camera, Point, Size, Warp};
use crate::task::values::Values;
use crate::task::values::labels::best_class;
use crate::task::{Follows, Task};

const TOP_LEFT: Point = Point { x: 0, y: 0 };

/// What stands for a score of −∞, which rules a class out and must not be taken for a hole.
const LOWEST_SCORE: f32 = -1e30;

/// What the steps have done to one image, as far as undoing it needs to know.
pub(crate) struct WayBack {
    pub placement: Placement,
    pub delivered_size: Size,
    /// In the order in which the steps made them.
    pub(super) sized_warps: Vec<SizedWarp>,
    /// What the values have followed on their way out.
    pub(super) followed: PendingMoves,
    /// Whether the dataset has a pose, whose world a flip mirrors.
    pub(super) has_pose: bool,
}

impl WayBack {
    /// The way back from a resize alone.
    pub fn of_resize(stored_size: Size, delivered_size: Size) -> Self {
        let warp = Warp::resize(stored_size, delivered_size);
        let mut followed = PendingMoves::NONE;
        followed.add(&Move::Warp(warp), Camera::SQUARE_PIXELS);
        followed.add_to_target(&warp);
        Self {
            placement: Placement {
                stored_size,
                warp: Some(warp),
                zoom: 1.0,
            },
            delivered_size,
            sized_warps: vec![SizedWarp {
                warp,
                from: stored_size,
                to: delivered_size,
            }],
            followed,
            has_pose: false,
        }
    }

    /// The values at the stored size, without data where the steps left the stored pixel out.
    ///
    /// `values` cover the delivered image, at any resolution. They are checked labels, or else
    /// `(H, W, channels)` true values or class scores. Scores come back as labels.
    pub fn apply(&self, task: &Task, values: Values) -> Result<Values> {
        let Size { height, width } = self.placement.stored_size;
        let limits = task.decoder().limits();
        if !task.is_classification() {
            limits.array_size(&[height, width, task.channels()], size_of::<f32>())?;
            return self.numbers(task, values);
        }
        limits.array_size(&[height, width], size_of::<u32>())?;
        let labels = if values.are_labels() {
            self.labels(values)?
        } else {
            self.highest_scores(&values)?
        };
        let labels = Array::new(labels, [height, width])?;
        Ok(Values::labels(labels, task.channels()))
    }

    fn numbers(&self, task: &Task, values: Values) -> Result<Values> {
        let geometry = task.geometry();
        let interpolation = if geometry.is_nearest() {
            Interpolation::Nearest
        } else {
            Interpolation::Linear
        };
        let mut pass = self.pass(values.image_size()?, interpolation);
        let undoing = self.followed.undone();
        for change in undoing.changes(task, self.has_pose) {
            change.add_to(&mut pass);
        }

        let Size { height, width } = pass.size();
        let shape = [height, width, task.channels()];
        let values = Values::new(pass.all_numbers(&Band::whole(values))?, shape)?;
        if geometry.follows() != Follows::Hook || undoing.warp == Warp::IDENTITY {
            return Ok(values);
        }
        let moved = task.representation().follow_warp(values, &undoing.warp)?;
        task.decoder().conform(moved)
    }

    fn labels(&self, values: Values) -> Result<Vec<u32>> {
        let pass = self.pass(values.image_size()?, Interpolation::Nearest);
        pass.all_labels(&Band::whole(values))
    }

    /// Each row is reduced as soon as it is sampled, so all scores are never held at full size.
    fn highest_scores(&self, scores: &Values) -> Result<Vec<u32>> {
        let mut numbers = scores.to_f32()?;
        for score in &mut numbers {
            *score = score.clamp(LOWEST_SCORE, -LOWEST_SCORE);
        }
        let scores = Values::new(numbers, scores.shape())?;
        let classes = scores.shape()[2];
        let pass = self.pass(scores.image_size()?, Interpolation::Linear);
        let mut labels = Vec::with_capacity(pass.size().pixels());
        pass.numbers(&Band::whole(scores), |row| {
            labels.extend(row.chunks_exact(classes).map(best_class));
        })?;
        Ok(labels)
    }

    /// One pass that undoes each move, from the last to the first.
    ///
    /// The inverse of the whole warp would not do: it would take a pixel that was cropped away to
    /// the padding that a later step put in its place.
    fn pass(&self, size: Size, interpolation: Interpolation) -> Pass {
        let has_holes = true;
        let mut pass = Pass::new(size);
        pass.resize(self.delivered_size, interpolation, has_holes);
        for sized in self.sized_warps.iter().rev() {
            // Padding is on the right and at the bottom.
            pass.crop(TOP_LEFT, sized.to);
            let is_resize = sized.warp == Warp::resize(sized.from, sized.to);
            if is_resize && pass.can_resize(interpolation) {
                pass.resize(sized.from, interpolation, has_holes);
            } else {
                pass.warp(&sized.warp.inverse(), sized.from, interpolation, has_holes);
            }
        }
        pass.crop(TOP_LEFT, self.placement.stored_size);
        pass
    }
}
