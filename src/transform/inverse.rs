//! Taking a delivered image back to its stored pixels.

use super::following::PendingMoves;
use super::kernel::{Band, Interpolation, Pass};
use super::moves::{Move, Placement, SizedWarp};
use crate::array::Array;
use crate::error::Result;
use crate::geometry::{Camera, Direction, Point, Size, Warp};
use crate::task::values::Values;
use crate::task::values::labels::best_class;
use crate::task::{Follows, Task};

const TOP_LEFT: Point = Point { x: 0, y: 0 };

/// Any prediction may have NaN, which stays out of blends.
const HAS_HOLES: bool = true;

/// What the steps have done to one image, as far as undoing it needs to know.
pub(crate) struct InverseTransform {
    pub placement: Placement,
    pub delivered_size: Size,
    /// In the order in which the steps made them.
    pub(super) sized_warps: Vec<SizedWarp>,
    /// What the values have followed on their way out.
    pub(super) followed: PendingMoves,
    /// Whether the dataset has a pose, whose world a flip mirrors.
    pub(super) has_pose: bool,
}

impl InverseTransform {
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
    /// `(H, W, channels)` true values or class scores that are finite or NaN. Scores come back as
    /// labels.
    pub fn apply(&self, task: &Task, values: Values) -> Result<Values> {
        let Size { height, width } = self.placement.stored_size;
        let limits = task.decoder().limits();
        if !task.has_labels() {
            limits.array_size(&[height, width, task.channels()], size_of::<f32>())?;
            return self.numbers(task, values);
        }
        limits.array_size(&[height, width], size_of::<u32>())?;
        let classes = values.classes().unwrap_or(task.channels());
        let labels = if values.are_labels() {
            self.labels(values)?
        } else {
            self.highest_scores(&values)?
        };
        let labels = Array::new(labels, [height, width])?;
        Ok(Values::labels(labels, classes))
    }

    /// Whether some stored pixel is not in the delivered image.
    pub fn leaves_pixels_out(&self) -> bool {
        self.linear_pass(self.delivered_size).is_padded()
    }

    fn numbers(&self, task: &Task, mut values: Values) -> Result<Values> {
        let geometry = task.geometry();
        let run = |pass: &Pass, values| {
            let Size { height, width } = pass.size();
            let shape = [height, width, task.channels()];
            Values::new(pass.all_numbers(&Band::whole(values))?, shape)
        };
        let mut pass = if geometry.is_nearest() {
            let (earlier, last) = self.nearest_passes(values.image_size()?);
            for pass in &earlier {
                values = run(pass, values)?;
            }
            last
        } else {
            self.linear_pass(values.image_size()?)
        };
        let undoing = self.followed.undone();
        for change in undoing.changes(task, self.has_pose) {
            change.add_to(&mut pass);
        }

        let values = run(&pass, values)?;
        if geometry.follows() != Follows::Hook || undoing.warp == Warp::IDENTITY {
            return Ok(values);
        }
        let moved = task.representation().follow_warp(values, &undoing.warp)?;
        task.decoder().conform(moved)
    }

    fn labels(&self, mut values: Values) -> Result<Vec<u32>> {
        let classes = values.classes().unwrap_or_default();
        let (earlier, last) = self.nearest_passes(values.image_size()?);
        for pass in &earlier {
            let Size { height, width } = pass.size();
            let labels = pass.all_labels(&Band::whole(values))?;
            values = Values::labels(Array::new(labels, [height, width])?, classes);
        }
        last.all_labels(&Band::whole(values))
    }

    /// Each row is reduced as soon as it is sampled, so all scores are never held at full size.
    fn highest_scores(&self, scores: &Values) -> Result<Vec<u32>> {
        let scores = Values::from(scores.to_array()?);
        let classes = scores.shape()[2];
        let pass = self.linear_pass(scores.image_size()?);
        let mut labels = Vec::with_capacity(pass.size().pixels());
        pass.numbers(&Band::whole(scores), |row| {
            labels.extend(row.chunks_exact(classes).map(best_class));
        })?;
        Ok(labels)
    }

    /// The pass from an image of `size` that covers the delivered one.
    fn linear_pass(&self, size: Size) -> Pass {
        let mut pass = self.covering(size, Interpolation::Linear);
        for sized in self.sized_warps.iter().rev() {
            undo(&mut pass, sized, Interpolation::Linear);
        }
        pass.crop(TOP_LEFT, self.placement.stored_size);
        pass
    }

    /// Likewise, the passes before the last one, and the last.
    ///
    /// Until a step warps, each resize picks its own nearest pixels. The whole warp rounds only
    /// once, so after two resizes it would often find the label of a neighbour. Those are undone
    /// in a pass each.
    fn nearest_passes(&self, size: Size) -> (Vec<Pass>, Pass) {
        let unwarped = || self.sized_warps.iter().take_while(|it| is_along_axes(it));
        let resizes = unwarped().filter(|it| is_resize(it) && it.from != it.to);
        let one_by_one = if resizes.count() > 1 {
            unwarped().count()
        } else {
            0
        };

        let mut earlier = Vec::new();
        let mut pass = self.covering(size, Interpolation::Nearest);
        for (index, sized) in self.sized_warps.iter().enumerate().rev() {
            if index < one_by_one && is_resize(sized) {
                let next = Pass::new(pass.size());
                earlier.push(std::mem::replace(&mut pass, next));
            }
            undo(&mut pass, sized, Interpolation::Nearest);
        }
        pass.crop(TOP_LEFT, self.placement.stored_size);
        (earlier, pass)
    }

    fn covering(&self, size: Size, interpolation: Interpolation) -> Pass {
        let mut pass = Pass::new(size);
        pass.resize(self.delivered_size, interpolation, HAS_HOLES);
        pass
    }
}

/// Adds the inverse of one move.
///
/// The inverse of the whole warp would not do: it would take a pixel that was cropped away to the
/// padding that a later step put in its place.
fn undo(pass: &mut Pass, sized: &SizedWarp, interpolation: Interpolation) {
    // Padding is on the right and at the bottom.
    pass.crop(TOP_LEFT, sized.to);
    if is_resize(sized) && pass.can_resize(interpolation) {
        pass.resize(sized.from, interpolation, HAS_HOLES);
    } else {
        pass.warp(&sized.warp.inverse(), sized.from, interpolation, HAS_HOLES);
    }
}

fn is_resize(sized: &SizedWarp) -> bool {
    sized.warp == Warp::resize(sized.from, sized.to)
}

/// Whether it is a resize, a flip or a crop.
fn is_along_axes(sized: &SizedWarp) -> bool {
    let is_flip = |direction| sized.warp == Warp::flip(direction, sized.from);
    let [x, y] = sized.warp.apply(0.0, 0.0).map(|shift| (-shift) as usize);
    is_resize(sized)
        || is_flip(Direction::Horizontal)
        || is_flip(Direction::Vertical)
        || sized.warp == Warp::crop(Point { x, y })
}
