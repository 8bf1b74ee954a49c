//! One task of one sample while steps plan their work on it.

use std::cell::Cell;
use std::rc::Rc;

use super::array_plan::ArrayPlan;
use super::image_plan::{ImagePlan, Original};
use super::kernel::PixelOp;
use super::moves::{self, Move, MoveKind, Placement};
use super::objects::MovedObjects;
use super::origin::{self, is_image_of_world};
use super::params::ReadValues;
use super::plan::PlannedImage;
use super::refusals::{check_can_come_closer, check_can_turn};
use super::views::ViewFrame;
use super::{ClipFrame, Input, Interpolation, Motion, OutputShape, PixelRun, StepInputs, TaskPlan};
use crate::array::Dtype;
use crate::error::{Error, Result};
use crate::geometry::{Camera, Direction, LensMap, Point, Pose, Size, Warp};
use crate::io::annotations::ObjectList;
use crate::task::kinds::Objects;
use crate::task::values::{ColorRange, Values};
use crate::task::{Follows, Representation, Scaling, Task};

/// Planning takes memory for each position along an axis, however thin the image.
const LONGEST_SIDE: usize = 1 << 20;

/// One task in one frame of a sample, as a [`Transform`](super::Transform) sees it.
///
/// Crops, flips, padding, resizes, warps and [`map_pixels`](Self::map_pixels) only add to a plan,
/// which later runs as one pass. Each does what the task's [`Geometry`](crate::Geometry) asks for:
/// flow is scaled, cameras follow, and labels are never blended.
///
/// | To | Call |
/// |---|---|
/// | Move pixels | `crop`, `pad`, `resize`, `come_closer`, `warp` or a flip |
/// | Change each pixel in the pass | `map_pixels`, `map_true_pixels` or `map_true_pixels_at` |
/// | Look before deciding | `intrinsics`, `color_range`, `true_values` or `values_of` |
/// | Drop rows of a list | `retain_rows` |
/// | Do anything else | `map`, `map_true` or `map_to` |
pub struct Canvas<'a> {
    task: &'a Task,
    content: Content<'a>,
    place: ViewFrame<'a>,
    stored_size: Size,
    size: Size,
    /// How many pixels of the main image one of its own counts as: the task's `downscale`, except
    /// in a step that moves no pixel. All fields are in its own pixels.
    scale: usize,
    /// What every crop and size of the sample has to be a multiple of.
    grid: usize,
    /// It comes before all moves.
    lens: Option<Box<LensMap>>,
    /// Whether a step has run for which the undistorted image may have been computed.
    is_frame_closed: bool,
    /// What the steps have done to the pixels so far.
    moves: Vec<Move>,
    /// Whether `moves` tell where every pixel came from.
    is_warp_known: bool,
    /// Whether the image that flow points into moves as this one does.
    target_moves_along: bool,
    /// The `normalize` steps so far. They wait for the end, unless a user's step has to see them.
    normalization: Option<Scaling>,
    /// What the present step has asked to read.
    read: Option<Rc<ReadValues>>,
    /// Whether the latest step has asked for the intrinsics.
    has_shown_intrinsics: Cell<bool>,
}

enum Content<'a> {
    Image(Box<ImagePlan<'a>>),
    Array(Box<ArrayPlan<'a>>),
    /// As they are stored. They follow all moves at once.
    Objects(&'a Objects, ObjectList),
    /// An image of which only the size is followed.
    Blank,
}

impl<'a> Canvas<'a> {
    /// The canvas of an image, or of another array that belongs to one of `image_size`.
    pub(super) fn new(
        task: &'a Task,
        input: Input<'a>,
        place: ViewFrame<'a>,
        image_size: Size,
    ) -> Result<Self> {
        let has_pose = task.geometry().follows() == Follows::WorldFrame && place.has_pose();
        let image = |original, size| {
            Content::Image(Box::new(ImagePlan::new(task, original, size, has_pose)))
        };
        let (mut content, size) = match input {
            Input::Blank(size) => (Content::Blank, size),
            Input::Unread(unread) => {
                let size = unread.size();
                (image(Original::Unread(unread), size), size)
            }
            Input::Values(values) if task.is_image() => {
                let size = values.image_size()?;
                (image(Original::Values(values), size), size)
            }
            Input::Values(values) => match task.objects() {
                Some(kind) => {
                    let list = values.to_object_list()?;
                    let size = list.size;
                    (Content::Objects(kind, list), size)
                }
                None => (
                    Content::Array(Box::new(ArrayPlan::new(task, values))),
                    image_size,
                ),
            },
        };
        let is_blank = matches!(content, Content::Blank);
        let lens = if is_blank {
            None
        } else {
            place.lens(task, size)?
        };
        if let (Some(lens), Content::Image(image)) = (lens, &mut content) {
            image.undistort(lens);
        }
        Ok(Self {
            scale: task.downscale(),
            grid: 1,
            lens: lens.map(Box::new),
            is_frame_closed: false,
            task,
            content,
            place,
            stored_size: size,
            size,
            moves: Vec::new(),
            is_warp_known: true,
            target_moves_along: true,
            normalization: None,
            read: None,
            has_shown_intrinsics: Cell::new(false),
        })
    }

    /// What the task's data means.
    pub fn representation(&self) -> &dyn Representation {
        self.task.representation()
    }

    /// The height and width so far. For a camera, those of its image.
    ///
    /// An image with a [`downscale`](Task::with_downscale) tells and takes sizes and warps in the
    /// pixels of its main image, unless the step declares [`Motion::None`].
    pub fn size(&self) -> [usize; 2] {
        self.size.rescaled(1, self.scale).into()
    }

    pub(super) fn grid(&self) -> usize {
        self.grid
    }

    /// A `what` that a step has given, in its own pixels.
    fn in_own_pixels(&self, what: &str, given: [usize; 2]) -> Result<[usize; 2]> {
        let scale = self.scale;
        if given.iter().all(|it| it.is_multiple_of(scale)) {
            return Ok(given.map(|it| it / scale));
        }
        let cause = format!("its \"downscale\" {scale} does not divide the {what} {given:?}");
        Err(Error::config(cause).with_help(format!("give the step multiples of {scale}")))
    }

    /// From now on, no warp shows more of what a lens has seen.
    pub(super) fn close_frame(&mut self) {
        self.is_frame_closed = true;
    }

    /// Takes a pose, or an image in the world's frame, through a rigid motion.
    pub(super) fn move_world(&mut self, motion: Pose) -> Result<()> {
        if is_image_of_world(self.task) {
            origin::operations(self.task, motion).for_each(|op| self.apply(op));
        }
        if !self.task.geometry().is_pose() {
            return Ok(());
        }
        self.map_true(|pose| {
            Values::new(
                (motion * Pose::from_matrix(&pose.to_f64()?)).to_matrix(),
                [4, 4],
            )
        })
    }

    pub(super) fn task(&self) -> &'a Task {
        self.task
    }

    pub(super) fn frame(&self) -> ClipFrame {
        self.place.frame
    }

    pub(super) fn view(&self) -> Option<&'a str> {
        self.place.view
    }

    pub(super) fn moves(&self) -> &[Move] {
        &self.moves
    }

    pub(super) fn is_warp_known(&self) -> bool {
        self.is_warp_known
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(self.content, Content::Blank)
    }

    /// Gives a camera or the like the stored size of the image that it follows.
    pub(super) fn belong_to_image(&mut self, size: Size) {
        self.stored_size = size;
        self.size = size;
    }

    /// From now on, the image that flow points into only moves through `follow_target`.
    pub(super) fn part_from_target(&mut self) {
        self.target_moves_along = false;
    }

    /// Prepares for a step, which may look at the values in `read`.
    pub(super) fn begin_step(&mut self, read: Option<Rc<ReadValues>>, motion: Motion, grid: usize) {
        if motion == Motion::None {
            self.scale = 1;
        }
        self.grid = grid;
        self.read = read;
        self.has_shown_intrinsics.set(false);
    }

    /// What the present step may look at while it draws.
    pub(super) fn step_inputs(&self) -> StepInputs<'_> {
        StepInputs::new(self.size(), self.grid, self.frame(), self.read.as_deref())
    }

    pub(super) fn end_step(&mut self) {
        self.scale = self.task.downscale();
        self.read = None;
    }

    /// Whether this is flow whose target has moved along with it, although the last step has gone
    /// by the camera. The target has a camera of its own.
    pub(super) fn lacks_camera_of_target(&self) -> bool {
        let is_flow = self.task.geometry().is_flow() && !self.is_blank();
        is_flow && self.target_moves_along && self.has_shown_intrinsics.get()
    }

    pub(super) fn normalize(&mut self, scaling: Scaling) {
        self.normalization = Some(match &self.normalization {
            Some(earlier) => earlier.then(&scaling),
            None => scaling,
        });
    }

    /// The shape that an image is delivered in.
    pub(super) fn image_shape(&self) -> Result<OutputShape> {
        OutputShape::of_image(self.task, self.size)
    }

    /// The plan once no step is left. A blank has none.
    pub(super) fn into_plan(self) -> Result<Option<TaskPlan>> {
        Ok(match self.content {
            Content::Image(image) => {
                let forgoes_draft = image.forgoes_draft;
                let mut image = image.finish()?;
                let record = PlannedImage {
                    forgoes_draft,
                    placement: Placement {
                        stored_size: self.stored_size,
                        warp: moves::whole_warp(&self.moves).filter(|_| self.is_warp_known),
                        zoom: moves::whole_zoom(&self.moves),
                    },
                    downscale: self.task.downscale(),
                    lens: self.lens,
                    world: None,
                    moves: self.moves,
                    ops: std::mem::take(&mut image.ops),
                    flow_targets: Vec::new(),
                };
                Some(TaskPlan::of_image(self.task, image, record)?)
            }
            Content::Array(mut array) => {
                let values = array.values(&self.moves, None)?;
                Some(TaskPlan::of_array(self.task, values)?)
            }
            Content::Objects(kind, list) => {
                let moved = MovedObjects::new(kind, &list, self.lens.as_deref(), &self.moves)?;
                moved.check_fits(self.task, kind)?;
                Some(TaskPlan::of_objects(kind, moved))
            }
            Content::Blank => None,
        })
    }
}

/// `size`, if an image may have it on the way. Its bytes count only where it is really made.
fn checked(size: Size) -> Result<Size> {
    let sides = 1..=LONGEST_SIDE;
    if sides.contains(&size.height) && sides.contains(&size.width) {
        return Ok(size);
    }
    Err(Error::shape(format!("the image would be {size}"))
        .with_help(format!("keep each side from 1 to {LONGEST_SIDE}")))
}

/// Where the pixels go.
impl Canvas<'_> {
    /// Keeps the part of `size` whose top left corner is at `[x, y]`. It must lie inside the image.
    pub fn crop(&mut self, [x, y]: [usize; 2], size: [usize; 2]) -> Result<()> {
        let geometry = self.task.geometry();
        // A plain vector or list has no image that the part could lie inside.
        if !geometry.is_image() && !geometry.follows_an_image() {
            return Ok(());
        }
        let (size, whole) = (Size::from(size), Size::from(self.size()));
        if size.is_empty() || !size.fits_at(Point { x, y }, whole) {
            let cause = format!("a crop of {size} at [{x}, {y}] does not fit an image of {whole}");
            let help = "add a `pad` or `resize` step before it, or crop less";
            return Err(Error::shape(cause).with_help(help));
        }
        let size = self.in_own_pixels("size", size.into())?.into();
        let [x, y] = self.in_own_pixels("corner", [x, y])?;
        let corner = Point { x, y };
        if let Content::Image(image) = &mut self.content {
            image.crop(corner, size);
        }
        self.note(MoveKind::Crop(corner), size);
        Ok(())
    }

    /// Grows to at least `size`, with pixels that have no data on the right and at the bottom.
    pub fn pad(&mut self, size: [usize; 2]) -> Result<()> {
        let padded = checked(Size::from(self.size()).at_least(size.into()))?;
        let padded = self.in_own_pixels("size", padded.into())?.into();
        if let Content::Image(image) = &mut self.content {
            image.pad(padded);
        }
        if padded != self.size {
            self.note(MoveKind::Pad, padded);
        }
        Ok(())
    }

    /// Mirrors left and right.
    pub fn flip_horizontally(&mut self) {
        self.flip(Direction::Horizontal);
    }

    /// Mirrors top and bottom.
    pub fn flip_vertically(&mut self) {
        self.flip(Direction::Vertical);
    }

    fn flip(&mut self, direction: Direction) {
        if let Content::Image(image) = &mut self.content {
            image.flip(direction);
        }
        self.note(MoveKind::Flip(direction), self.size);
    }

    /// Resizes to `[height, width]`.
    pub fn resize(&mut self, size: [usize; 2], interpolation: Interpolation) -> Result<()> {
        let size = self.resize_pixels(size, interpolation)?;
        self.note(MoveKind::Resize(interpolation), size);
        Ok(())
    }

    /// The same, for a step that has the key `draft`.
    pub(super) fn resize_or_draft(
        &mut self,
        size: [usize; 2],
        interpolation: Interpolation,
        draft: bool,
    ) -> Result<()> {
        let size = self.new_size(size)?;
        if let Content::Image(image) = &mut self.content {
            image.resize_or_draft(size, interpolation, draft)?;
        }
        self.note(MoveKind::Resize(interpolation), size);
        Ok(())
    }

    /// Resizes as if the same camera had come `zoom` times as close.
    ///
    /// `size` is the present size times `zoom`, rounded. Depth is divided by the zoom, the focal
    /// lengths stay, and normals in the camera's frame turn to fit.
    pub fn come_closer(
        &mut self,
        zoom: f64,
        size: [usize; 2],
        interpolation: Interpolation,
    ) -> Result<()> {
        if !(zoom > 0.0 && zoom.is_finite()) {
            return Err(Error::config(format!("the zoom cannot be {zoom}"))
                .with_help("give Canvas::come_closer a finite zoom above 0"));
        }
        if !self.is_blank() {
            check_can_come_closer(self.task)?;
        }
        let size = self.resize_pixels(size, interpolation)?;
        self.note(
            MoveKind::Closer {
                zoom,
                interpolation,
            },
            size,
        );
        Ok(())
    }

    fn resize_pixels(&mut self, size: [usize; 2], interpolation: Interpolation) -> Result<Size> {
        let size = self.new_size(size)?;
        if let Content::Image(image) = &mut self.content {
            image.resize(size, interpolation)?;
        }
        Ok(size)
    }

    fn new_size(&self, size: [usize; 2]) -> Result<Size> {
        self.in_own_pixels("size", checked(size.into())?.into())
            .map(Size::from)
    }

    /// Moves each pixel by `warp` into an image of `size`, which is padded where none arrives.
    ///
    /// `interpolation` is linear or nearest. A warp that mirrors counts as a horizontal flip. One
    /// that is not affine needs intrinsics if there are depths, normals, points or poses.
    ///
    /// ```
    /// use candle_multitask::Result;
    /// use candle_multitask::transform::{Canvas, Interpolation, Motion, Random, Transform, Warp};
    ///
    /// struct Transpose;
    ///
    /// impl Transform for Transpose {
    ///     fn name(&self) -> &str { "transpose" }
    ///     fn motion(&self) -> Motion { Motion::Turn }
    ///
    ///     fn apply(&self, canvas: &mut Canvas, _: &mut Random) -> Result<()> {
    ///         let [height, width] = canvas.size();
    ///         let swap = Warp::new([[0., 1., 0.], [1., 0., 0.], [0., 0., 1.]]);
    ///         canvas.warp(&swap, [width, height], Interpolation::Nearest)
    ///     }
    /// }
    /// ```
    pub fn warp(
        &mut self,
        warp: &Warp,
        size: [usize; 2],
        interpolation: Interpolation,
    ) -> Result<()> {
        interpolation.check_suits_warps()?;
        let warp = usable(warp)?.rescaled(self.scale, 1);
        let size = self.new_size(size)?;
        if !warp.keeps_rows() && !self.is_blank() {
            check_can_turn(self.task)?;
        }
        let camera = self.camera_to_turn(&warp)?;
        let is_open =
            self.lens.is_some() && !self.is_frame_closed && moves::keep_whole_frame(&self.moves);
        if let Content::Image(image) = &mut self.content {
            image.warp(&warp, size, interpolation, is_open)?;
        }
        let next = self.move_to(MoveKind::Warp(warp, interpolation), size);
        self.record(Move { is_open, ..next }, camera);
        Ok(())
    }

    /// The matrix of its view's camera as it stands, by rows and in the pixels of this canvas.
    ///
    /// A step that moves flow by it has to declare
    /// [`Motion::CameraTurn`]. The step is then also called
    /// for the image that the flow points into, with the camera of that image.
    pub fn intrinsics(&self) -> Result<[[f64; 3]; 3]> {
        self.has_shown_intrinsics.set(true);
        let mut camera = self.place.camera(self.stored_size, &self.moves)?;
        if self.scale > 1 {
            camera = camera.resized(self.size, self.size().into());
        }
        Ok(Warp::from(camera.matrix()).rows())
    }

    /// The camera that tells how `warp` turns this task's values.
    fn camera_to_turn(&self, warp: &Warp) -> Result<Camera> {
        if self.is_blank() {
            return Ok(Camera::SQUARE_PIXELS);
        }
        (self.place).camera_to_turn(self.task, self.stored_size, &self.moves, warp)
    }

    fn move_to(&self, kind: MoveKind, to: Size) -> Move {
        let from = self.size;
        Move {
            kind,
            from,
            to,
            is_open: false,
        }
    }

    /// Notes a move that does not depend on the camera.
    fn note(&mut self, kind: MoveKind, size: Size) {
        self.record(self.move_to(kind, size), Camera::SQUARE_PIXELS);
    }

    /// Notes a move. The values follow when they are next looked at.
    fn record(&mut self, next: Move, camera: Camera) {
        match &mut self.content {
            Content::Image(image) => image.pending.add(&next, camera),
            Content::Array(array) => array.pending.add(&next, camera),
            Content::Objects(..) | Content::Blank => {}
        }
        if self.target_moves_along {
            self.follow_target(&[next]);
        }
        self.moves.push(next);
        self.size = next.to;
    }

    /// Notes moves of the image that flow points into.
    pub(super) fn follow_target(&mut self, moves: &[Move]) {
        if let Content::Image(image) = &mut self.content {
            for warp in moves.iter().filter_map(Move::warp) {
                image.pending.add_to_target(&warp);
            }
        }
    }

    /// Lets a camera or the like follow its image through a step that was not called for it.
    pub(super) fn follow(&mut self, moves: &[Move], size: Size) -> Result<()> {
        for &next in moves {
            let Some(warp) = next.warp() else {
                if self.task.geometry().is_pose() {
                    // A new size alone does not turn a camera.
                    self.moves.push(next);
                    continue;
                }
                let cause = "the step changes the size of the camera's image, and does not say how";
                let help = "let the step apply to the camera too, and move the camera there";
                return Err(Error::config(cause).with_help(help));
            };
            if let MoveKind::Closer { .. } = next.kind {
                check_can_come_closer(self.task)?;
            }
            let camera = self.camera_to_turn(&warp)?;
            self.record(next, camera);
        }
        self.size = size;
        Ok(())
    }
}

/// The same warp with 1 as its last entry if it is affine, or an error if it is singular.
fn usable(warp: &Warp) -> Result<Warp> {
    if !warp.is_regular() {
        let cause = format!("the warp {:?} is singular", warp.rows());
        return Err(Error::config(cause).with_help("give finite numbers, and a zoom that is not 0"));
    }
    if !warp.is_affine() {
        return Ok(*warp);
    }
    let last = warp.rows()[2][2];
    Ok(Warp::new(
        warp.rows().map(|row| row.map(|entry| entry / last)),
    ))
}

/// What the values are, and what becomes of them.
impl Canvas<'_> {
    /// Changes each pixel on its own, inside the one pass.
    ///
    /// `change` gets runs of whole pixels with their channels last, after any `normalize` steps so
    /// far. Labels, cameras and vectors have no such pixels and are left alone.
    pub fn map_pixels(
        &mut self,
        change: impl Fn(&mut [f32]) + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some(image) = self.content.image_of_numbers(self.task) {
            image.apply(self.normalization.as_ref(), PixelOp::function(change));
        }
        Ok(())
    }

    /// As [`map_pixels`](Self::map_pixels), but on true values, whatever `normalize` steps came
    /// before. The built-in steps work this way.
    pub fn map_true_pixels(&mut self, change: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        self.apply(PixelOp::function(change));
    }

    /// As [`map_true_pixels`](Self::map_true_pixels), for a change that depends on where the pixels
    /// are in the image as it stands now.
    pub fn map_true_pixels_at(
        &mut self,
        change: impl Fn(&mut [f32], PixelRun) + Send + Sync + 'static,
    ) {
        self.apply(PixelOp::function_of_place(change));
    }

    /// Adds an operation on the true values of an image of numbers.
    pub(super) fn apply(&mut self, op: PixelOp) {
        if let Some(image) = self.content.image_of_numbers(self.task) {
            image.apply(None, op);
        }
    }

    /// Blurs a colour image, which runs the plan so far.
    pub(super) fn blur(&mut self, sigma: f64) -> Result<()> {
        let image = self.content.image_of_numbers(self.task);
        image.map_or(Ok(()), |image| image.blur(sigma))
    }

    /// Drops the rows of a [list](crate::Geometry::list) whose true values `keep` does not accept.
    /// Any other task is left alone.
    pub fn retain_rows(&mut self, mut keep: impl FnMut(&[f64]) -> bool) -> Result<()> {
        if !self.task.geometry().is_list() {
            return Ok(());
        }
        let channels = self.task.channels();
        self.map_true(|list| {
            let numbers = list.to_f64()?;
            let rows = numbers.chunks_exact(channels).filter(|row| keep(row));
            let kept: Vec<f64> = rows.flatten().copied().collect();
            let shape = [kept.len() / channels, channels];
            Values::new(kept, shape)
        })
    }

    /// The mean brightness of a colour image as it is by now, without its padding. It is NaN where
    /// there are no pixels to change.
    pub(super) fn mean_grey(&mut self) -> Result<f32> {
        match self.content.image_of_numbers(self.task) {
            Some(image) => image.mean_grey(),
            None => Ok(f32::NAN),
        }
    }

    /// Runs the plan so far and gives its true values, for a step that depends on them.
    ///
    /// It is `None` where only the size is followed, as for a task that the sample lacks.
    pub fn true_values(&mut self) -> Result<Option<Values>> {
        self.content.values(self.lens.as_deref(), &self.moves, None)
    }

    /// The true values that another task had in this frame before this step.
    ///
    /// The step has to name the task in [`Transform::reads`](crate::transform::Transform::reads).
    /// It is `None` if the frame lacks the task, or where only sizes are followed.
    pub fn values_of(&self, task: &str) -> Option<&Values> {
        self.read.as_ref()?.in_frame(task, self.frame())
    }

    /// As [`values_of`](Self::values_of), but the same for all frames that share this draw: those
    /// of frame 0, unless the step draws for each frame. Decide by these where pixels go.
    pub fn shared_values_of(&self, task: &str) -> Option<&Values> {
        self.step_inputs().values_of(task)
    }

    /// Runs the plan so far and replaces the values by anything of the same height and width.
    ///
    /// `change` sees them after any `normalize` steps so far.
    pub fn map(&mut self, change: impl FnOnce(Values) -> Result<Values>) -> Result<()> {
        let scaling = self.normalization.clone();
        self.replace_values(self.size, scaling.as_ref(), change)
    }

    /// As [`map`](Self::map), but on true values, whatever `normalize` steps came before.
    pub fn map_true(&mut self, change: impl FnOnce(Values) -> Result<Values>) -> Result<()> {
        self.replace_values(self.size, None, change)
    }

    /// As [`map`](Self::map), for a change that moves pixels or gives images of another `size`.
    ///
    /// Moving the camera is up to `change`, and the image's warp is unknown afterwards. Prefer
    /// [`warp`](Self::warp) where that can do it.
    pub fn map_to(
        &mut self,
        size: [usize; 2],
        change: impl FnOnce(Values) -> Result<Values>,
    ) -> Result<()> {
        let size = self.new_size(size)?;
        let scaling = self.normalization.clone();
        self.replace_values(size, scaling.as_ref(), change)?;
        if size != self.size && self.task.is_image() {
            self.moves.push(self.move_to(MoveKind::Unknown, size));
        }
        self.is_warp_known = false;
        self.size = size;
        Ok(())
    }

    /// `change` sees the values as `scaling` gives them, and must give images of `size`.
    fn replace_values(
        &mut self,
        size: Size,
        scaling: Option<&Scaling>,
        change: impl FnOnce(Values) -> Result<Values>,
    ) -> Result<()> {
        let Some(values) = self
            .content
            .values(self.lens.as_deref(), &self.moves, scaling)?
        else {
            return Ok(());
        };
        let changed = self.task.decoder().conform(change(values)?)?;
        let expected: [usize; 2] = size.into();
        if self.task.is_image() && changed.size()? != expected {
            let found = changed.size()?;
            let cause = format!("the step gave the size {found:?}, not {expected:?}");
            return Err(Error::shape(cause).with_help("declare the size with Canvas::map_to"));
        }
        match &mut self.content {
            Content::Image(image) => image.replace(changed, size),
            Content::Array(array) => array.replace(changed),
            Content::Objects(..) => {
                let help = "let the step apply only to images; objects follow theirs by themselves";
                return Err(Error::config("a step cannot replace objects").with_help(help));
            }
            Content::Blank => {}
        }
        Ok(())
    }

    /// Where black and white lie in the true values of a colour image. For others, 0 and 255.
    pub fn color_range(&mut self) -> Result<ColorRange> {
        match &mut self.content {
            Content::Image(image) if self.task.geometry().is_color() => image.color_range(),
            _ => Ok(ColorRange::BYTES),
        }
    }

    /// Whether it is an image that was stored with 8 bits.
    pub(crate) fn was_stored_as_bytes(&self) -> bool {
        matches!(&self.content, Content::Image(image) if image.stored_dtype() == Some(Dtype::U8))
    }

    /// The value of full brightness in the first channel of a colour image.
    /// [`color_range`](Self::color_range) also tells black, which need not be 0.
    pub fn white(&mut self) -> Result<f32> {
        Ok(self.color_range()?.white()[0])
    }
}

impl<'a> Content<'a> {
    /// The plan of its pixels, unless it has none or they are the labels of `task`.
    fn image_of_numbers(&mut self, task: &Task) -> Option<&mut ImagePlan<'a>> {
        match self {
            Self::Image(image) if !task.has_labels() => Some(image),
            _ => None,
        }
    }

    fn values(
        &mut self,
        lens: Option<&LensMap>,
        moves: &[Move],
        scaling: Option<&Scaling>,
    ) -> Result<Option<Values>> {
        match self {
            Self::Image(image) => image.values(scaling).map(Some),
            Self::Array(array) => array.values(moves, scaling).map(Some),
            Self::Objects(kind, list) => Ok(Some(
                MovedObjects::new(kind, list, lens, moves)?
                    .into_list()
                    .to_array()?
                    .into(),
            )),
            Self::Blank => Ok(None),
        }
    }
}
