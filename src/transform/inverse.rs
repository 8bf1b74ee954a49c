//! Taking a delivered image back to its stored pixels.

use super::following::PendingMoves;
use super::kernel::{Band, Interpolation, Pass, PixelOp};
use super::moves::{self, Move, MoveKind};
use super::objects::{Route, Stage, passes_of_labels};
use super::origin::{self, MovedWorld, is_image_of_world};
use super::refusals::{check_can_come_closer, check_can_turn, check_mirroring};
use super::views::ViewFrame;
use super::{ClipFrame, Pipeline, PlannedImage, SampleContext};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::polygon::rectangle;
use crate::geometry::runs::Runs;
use crate::geometry::{Camera, Direction, LensMap, Point, Size, Warp};
use crate::io::annotations::Object;
use crate::task::kinds::Objects;
use crate::task::values::Values;
use crate::task::values::labels::best_class;
use crate::task::{Follows, Task};

const TOP_LEFT: Point = Point { x: 0, y: 0 };

/// Any prediction may have NaN, which stays out of blends.
const HAS_HOLES: bool = true;

/// What the steps have done to one image, as far as undoing it needs to know.
pub(crate) struct InverseTransform {
    pub stored_size: Size,
    pub delivered_size: Size,
    /// In the order in which the steps made them.
    sized_warps: Vec<SizedWarp>,
    /// What the values have followed on their way out.
    followed: PendingMoves,
    /// Whether the dataset has a pose, whose world a flip mirrors.
    has_pose: bool,
    lens: Option<LensMap>,
    /// Whether the first warp may have shown what the lens has seen outside the undistorted image.
    is_open: bool,
    /// Only for an image in the world's frame.
    world: Option<MovedWorld>,
    /// What the steps did to labels, if that leaves padding which the way back could sample.
    padding_passes: Vec<Pass>,
}

/// A move, with the size of the image just before and just after it.
struct SizedWarp {
    warp: Warp,
    from: Size,
    to: Size,
}

impl InverseTransform {
    /// For values of `task` that `pipeline` has moved as it has `image`, which is of the same view.
    /// `context` is asked only for the camera of `frame`, if the values turn with that.
    pub fn new(
        task: &Task,
        image: &PlannedImage,
        pipeline: &Pipeline,
        context: &dyn SampleContext,
        frame: ClipFrame,
    ) -> Result<Self> {
        let image = &image.at_downscale(task.downscale());
        let lens = image.lens.as_deref().copied();
        let world = image
            .world
            .as_deref()
            .copied()
            .filter(|_| is_image_of_world(task));
        let mut origins = context
            .tasks()
            .iter()
            .filter(|it| it.spec().origin.is_some());
        if world.is_some() && origins.any(Task::is_absent) {
            let cause =
                "it is in the frame of the first camera, whose pose is not among the inputs";
            let help = "undo only its normalization, with `Task::restore`";
            return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
        }
        let own_warp = image.placement.warp()?;
        let stored_size = image.placement.stored_size;
        for direction in moves::reversed(&image.moves) {
            check_mirroring(task, direction, &[], &[])?;
        }
        let place = ViewFrame::new(context, task.view(), frame);
        // It refuses the kinds that cannot go through a lens.
        place.lens(task, stored_size)?;
        let mut followed = PendingMoves::NONE;
        let mut sized_warps = Vec::new();
        for (index, next) in image.moves.iter().enumerate() {
            // Undoing the move before it crops the padding away.
            let Some(mut warp) = next.warp().filter(|_| next.kind != MoveKind::Pad) else {
                continue;
            };
            if !warp.keeps_rows() {
                check_can_turn(task)?;
            }
            if let MoveKind::Closer { .. } = next.kind {
                check_can_come_closer(task)?;
            }
            let earlier = &image.moves[..index];
            followed.add(
                next,
                place.camera_to_turn(task, stored_size, earlier, &warp)?,
            );
            let Move { mut from, to, .. } = *next;
            if next.is_open {
                // The edges of the images before it have cut nothing off.
                sized_warps.clear();
                (warp, from) = (moves::known_warp(&image.moves[..=index]), stored_size);
            }
            sized_warps.push(SizedWarp { warp, from, to });
        }

        let may_point_elsewhere = task.target_view().is_some() || pipeline.may_move_frames_apart();
        let mut targets = image.flow_targets.iter();
        followed.add_to_target(&match targets.find(|(flow, _)| flow == task.name()) {
            Some((_, warp)) => warp.clone()?,
            None if task.geometry().is_flow() && may_point_elsewhere => return Err(no_target()),
            None => own_warp,
        });
        let last_pads = image
            .moves
            .iter()
            .rev()
            .take_while(|it| it.kind == MoveKind::Pad);
        let passes = |moves| passes_of_labels(stored_size, lens.as_ref(), moves);
        let before_pads = passes(&image.moves[..image.moves.len() - last_pads.count()]);
        let has_padding = before_pads.iter().any(Pass::is_padded);
        Ok(Self {
            padding_passes: if has_padding {
                passes(&image.moves)
            } else {
                Vec::new()
            },
            stored_size,
            delivered_size: image.delivered_size(),
            sized_warps,
            followed,
            has_pose: place.has_pose(),
            lens,
            is_open: moves::count_while_open(&image.moves) > 0,
            world,
        })
    }

    /// The inverse of a resize alone.
    pub fn of_resize(from: Size, to: Size) -> Self {
        let warp = Warp::resize(from, to);
        let kind = MoveKind::Resize(Interpolation::Linear);
        let mut followed = PendingMoves::NONE;
        followed.add(
            &Move {
                kind,
                from,
                to,
                is_open: false,
            },
            Camera::SQUARE_PIXELS,
        );
        followed.add_to_target(&warp);
        Self {
            stored_size: from,
            delivered_size: to,
            sized_warps: vec![SizedWarp { warp, from, to }],
            followed,
            has_pose: false,
            lens: None,
            is_open: false,
            world: None,
            padding_passes: Vec::new(),
        }
    }

    /// The values at the stored size, without data where the steps left the stored pixel out.
    ///
    /// `values` cover the delivered image, at any resolution. They are checked labels, or else
    /// `(H, W, channels)` true values or class scores that are finite or NaN. Scores come back as
    /// labels.
    pub fn apply(&self, task: &Task, values: Values) -> Result<Values> {
        let Size { height, width } = self.stored_size;
        let limits = task.decoder().limits();
        let values = self.extended_into_padding(values)?;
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

    /// No loss trains what a model gives for padding. So beside the image, that is replaced by the
    /// nearest pixel of the image. A coarse output is trained as a whole, and stays as it is.
    fn extended_into_padding(&self, values: Values) -> Result<Values> {
        const REACH: isize = 2;
        if self.padding_passes.is_empty() || values.image_size()? != self.delivered_size {
            return Ok(values);
        }
        let (mut size, mut marks) = (self.stored_size, vec![0u32; self.stored_size.pixels()]);
        for pass in &self.padding_passes {
            let labels = Values::labels(Array::new(marks, [size.height, size.width])?, 1);
            (size, marks) = (pass.size(), pass.all_labels(&Band::whole(labels))?);
        }
        let mut around =
            Vec::from_iter((-REACH..=REACH).flat_map(|y| (-REACH..=REACH).map(move |x| [x, y])));
        around.sort_by_key(|[x, y]| x * x + y * y);
        let array = match values.classes() {
            Some(_) => values.stored().clone(),
            None => values.to_array()?,
        };
        let mut bytes = array.bytes().to_vec();
        let len = bytes.len() / marks.len();
        for pixel in (0..marks.len()).filter(|&pixel| marks[pixel] != 0) {
            let with_data = |&[right, down]: &[isize; 2]| {
                let x = (pixel % size.width).checked_add_signed(right)?;
                let other = (pixel / size.width).checked_add_signed(down)? * size.width + x;
                (x < size.width && marks.get(other) == Some(&0)).then_some(other)
            };
            if let Some(other) = around.iter().find_map(with_data) {
                bytes.copy_within(other * len..(other + 1) * len, pixel * len);
            }
        }
        let array = Array::from_bytes(array.dtype(), array.shape().to_vec(), bytes.into())?;
        Ok(match values.classes() {
            Some(classes) => Values::labels(array, classes),
            None => array.into(),
        })
    }

    /// The rows of each of `(N, H, W)` masks at the stored size: where its blend is over
    /// `threshold`.
    pub fn masks(&self, masks: &Array, threshold: f32) -> Result<Vec<Runs>> {
        let (count, size) = (
            masks.shape()[0],
            Size::of_shape(&masks.shape()[1..]).unwrap_or_default(),
        );
        let pass = self.linear_pass(size);
        let restore = |index: usize| {
            let mask = masks
                .rows(index..index + 1)
                .reshape([size.height, size.width, 1])?;
            let (mut rows, mut y) = (Runs::default(), 0);
            pass.numbers(&Band::whole(mask.into()), |row| {
                rows.push_pixels((y, 0), row, |&number| number > threshold);
                y += 1;
            })?;
            Ok(rows)
        };
        (0..count).map(restore).collect()
    }

    /// Takes boxes and keypoints back, and drops the objects that lie in no stored pixel.
    pub fn move_objects(&self, kind: &Objects, objects: &mut Vec<Object>) -> Result<()> {
        let (open, closed) = self.sized_warps.split_at(self.is_open.into());
        let back = |it: &SizedWarp| {
            [
                Stage::Warp(Warp::IDENTITY, it.to),
                Stage::Warp(it.warp.inverse(), it.from),
            ]
        };
        let mut stages = Vec::from_iter(closed.iter().rev().flat_map(back));
        if let Some(lens) = self.lens {
            let (warp, size) = open
                .first()
                .map_or((Warp::IDENTITY, self.stored_size), |it| (it.warp, it.to));
            stages.extend([
                Stage::Warp(Warp::IDENTITY, size),
                Stage::Distort(warp.inverse(), lens),
            ]);
        }
        stages.push(Stage::Warp(Warp::IDENTITY, self.stored_size));
        let route = Route::new(self.delivered_size, stages.into_iter());
        let has_keypoints = objects.iter().any(|object| !object.keypoints.is_empty());
        let swapped = if has_keypoints {
            route.swapped_pairs(kind)?
        } else {
            Vec::new()
        };
        objects.retain_mut(|object| {
            for point in object
                .keypoints
                .iter_mut()
                .filter(|point| **point != [0.0; 3])
            {
                let moved = route.uncut([point[0] + 0.5, point[1] + 0.5]);
                *point = moved.map_or([0.0; 3], |[x, y]| [x - 0.5, y - 0.5, point[2]]);
            }
            if !object.keypoints.is_empty() {
                swapped
                    .iter()
                    .for_each(|&[left, right]| object.keypoints.swap(left, right));
            }
            let corners = route.corners(object.corners().map(rectangle).as_slice());
            corners
                .inspect(|&corners| object.set_corners(corners))
                .is_some()
        });
        Ok(())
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
        let to_world = self
            .world
            .iter()
            .flat_map(|it| origin::operations(task, it.first));
        let mut tilt = None;
        for op in to_world.chain(undoing.operations(task, self.has_pose)) {
            match op {
                // It goes by undistorted pixels, which the result does not have.
                PixelOp::TurnDepth { back, .. } if self.lens.is_some() => tilt = Some(back),
                op => pass.push(op),
            }
        }
        let mut values = run(&pass, values)?;
        if let Some((back, lens)) = tilt.zip(self.lens) {
            values = turned_depth(&values, &back, &lens)?;
        }
        if let Some(world) = self.world.filter(|_| geometry.has_points()) {
            values = values.scaled(&origin::subtracting(-world.shift));
        }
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
        self.end_pass(pass, Interpolation::Linear)
    }

    fn end_pass(&self, mut pass: Pass, interpolation: Interpolation) -> Pass {
        pass.crop(TOP_LEFT, self.stored_size);
        if let Some(lens) = self.lens {
            if self.is_open {
                pass.open_frame();
            }
            pass.distort(lens, interpolation, HAS_HOLES);
        }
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
        let one_by_one = if resizes.count() > 1 && self.lens.is_none() {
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
        (earlier, self.end_pass(pass, Interpolation::Nearest))
    }

    fn covering(&self, size: Size, interpolation: Interpolation) -> Pass {
        let mut pass = Pass::new(size);
        pass.resize(self.delivered_size, interpolation, HAS_HOLES);
        pass
    }
}

/// What [`PixelOp::TurnDepth`] does, for depths that are stored through a lens.
fn turned_depth(values: &Values, back: &Warp, lens: &LensMap) -> Result<Values> {
    let (width, channels) = (values.image_size()?.width, values.channels());
    let to_ratio = (back.matrix * lens.camera.matrix()).row(2);
    let mut depths = values.to_f32()?;
    for (y, row) in depths.chunks_exact_mut(width * channels).enumerate() {
        for (pixel, [x, y]) in row
            .chunks_exact_mut(channels)
            .zip(lens.rays_of_row(y, width))
        {
            let ratio = to_ratio.dot([x, y, 1.0].into()) as f32;
            pixel.iter_mut().for_each(|depth| *depth /= ratio);
        }
    }
    Values::new(depths, values.shape())
}

fn no_target() -> Error {
    let cause = "the batch does not know how the image that it points into was moved";
    Error::new(ErrorKind::Missing, cause)
        .with_help("take the batch from a reader that describes this flow, in the same frames")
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
