//! One task of one sample while steps plan their work on it.

use super::array_plan::{ArrayPlan, Move};
use super::image_plan::{ImagePlan, Original};
use super::{Input, Interpolation, OutputShape, TaskPlan};
use crate::error::{Error, Result};
use crate::geometry::{Direction, Point, Size, Warp};
use crate::task::values::{ColorRange, Values};
use crate::task::{Representation, Scaling, Task};

/// Planning takes memory for each position along an axis, however thin the image.
const LONGEST_SIDE: usize = 1 << 20;

/// One task of one sample, as a [`Transform`](super::Transform) sees it.
///
/// Crops, flips, padding, resizes and [`map_pixels`](Self::map_pixels) only add to a plan, which
/// later runs as one pass. Each does what the task's [`Geometry`](crate::Geometry) asks for: flow
/// is scaled, cameras follow, and labels are never blended.
pub struct Canvas<'a> {
    task: &'a Task,
    content: Content<'a>,
    size: Size,
    /// What the steps have done to the pixels so far, for cameras to follow.
    moves: Vec<Move>,
    /// The `normalize` steps so far. They wait for the end, unless a user's step has to see them.
    normalization: Option<Scaling>,
}

enum Content<'a> {
    Image(Box<ImagePlan<'a>>),
    Array(Box<ArrayPlan<'a>>),
    /// An image of which only the size is followed.
    Blank,
}

impl<'a> Canvas<'a> {
    /// The canvas of an image, or of a camera or vector that belongs to one of `image_size`.
    pub(super) fn new(task: &'a Task, input: Input<'a>, image_size: Size) -> Result<Self> {
        let image = |original, size| Content::Image(Box::new(ImagePlan::new(task, original, size)));
        let (content, size) = match input {
            Input::Blank(size) => (Content::Blank, size),
            Input::Unread(unread) => {
                let size = unread.size();
                (image(Original::Unread(unread), size), size)
            }
            Input::Values(values) if task.is_image() => {
                let size = values.image_size()?;
                (image(Original::Values(values), size), size)
            }
            Input::Values(values) => {
                let array = Box::new(ArrayPlan::new(task, values));
                (Content::Array(array), image_size)
            }
        };
        Ok(Self {
            task,
            content,
            size,
            moves: Vec::new(),
            normalization: None,
        })
    }

    /// What the task's data means.
    pub fn representation(&self) -> &dyn Representation {
        self.task.representation()
    }

    /// The height and width so far. For a camera, those of its image.
    pub fn size(&self) -> [usize; 2] {
        self.size.into()
    }

    /// Keeps the part of `size` whose top left corner is at `[x, y]`. It must lie inside the image.
    pub fn crop(&mut self, [x, y]: [usize; 2], size: [usize; 2]) -> Result<()> {
        if self.task.geometry().is_fixed() {
            return Ok(());
        }
        let corner = Point { x, y };
        let size = Size::from(size);
        if size.is_empty() || !size.fits_at(corner, self.size) {
            let whole = self.size;
            let cause = format!("a crop of {size} at [{x}, {y}] does not fit an image of {whole}");
            let help = "add a `pad` or `resize` step before it, or crop less";
            return Err(Error::shape(cause).with_help(help));
        }
        if let Content::Image(image) = &mut self.content {
            image.crop(corner, size);
        }
        self.moves.push(Move::Warp(Warp::crop(corner)));
        self.size = size;
        Ok(())
    }

    /// Grows to at least `size`, with pixels that have no data on the right and at the bottom.
    pub fn pad(&mut self, size: [usize; 2]) -> Result<()> {
        self.size = checked(self.size.at_least(size.into()))?;
        if let Content::Image(image) = &mut self.content {
            image.pad(self.size);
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
        let warp = Warp::flip(direction, self.size);
        self.moves.push(Move::Warp(warp));
    }

    /// Resizes to `[height, width]`.
    pub fn resize(&mut self, size: [usize; 2], interpolation: Interpolation) -> Result<()> {
        let warp = self.resize_pixels(size.into(), interpolation)?;
        self.moves.push(Move::Warp(warp));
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
        let warp = self.resize_pixels(size.into(), interpolation)?;
        if let Content::Image(image) = &mut self.content {
            image.come_closer(zoom);
        }
        self.moves.push(Move::Closer(warp));
        Ok(())
    }

    fn resize_pixels(&mut self, size: Size, interpolation: Interpolation) -> Result<Warp> {
        let warp = Warp::resize(self.size, checked(size)?);
        if let Content::Image(image) = &mut self.content {
            image.resize(size, interpolation)?;
        }
        self.size = size;
        Ok(warp)
    }

    /// Changes each pixel on its own, inside the one pass.
    ///
    /// `change` gets runs of whole pixels with their channels last, after any `normalize` steps so
    /// far. Labels, cameras and vectors have no such pixels and are left alone.
    pub fn map_pixels(
        &mut self,
        change: impl Fn(&mut [f32]) + Send + Sync + 'static,
    ) -> Result<()> {
        if let Content::Image(image) = &mut self.content
            && !self.task.is_classification()
        {
            image.change_pixels(self.normalization.as_ref(), change);
        }
        Ok(())
    }

    /// As [`map_pixels`](Self::map_pixels), but on true values, whatever `normalize` steps came
    /// before. The built-in steps work this way.
    pub fn map_true_pixels(&mut self, change: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        if let Content::Image(image) = &mut self.content
            && !self.task.is_classification()
        {
            image.change_pixels(None, change);
        }
    }

    /// Runs the plan so far and gives its true values, for a step that depends on them.
    ///
    /// It is `None` where only the size is followed, as for a task that the sample lacks.
    pub fn true_values(&mut self) -> Result<Option<Values>> {
        self.content.values(&self.moves, None)
    }

    /// Runs the plan so far and replaces the values by anything of the same height and width.
    ///
    /// `change` sees them after any `normalize` steps so far.
    pub fn map(&mut self, change: impl FnOnce(Values) -> Result<Values>) -> Result<()> {
        self.map_to(self.size(), change)
    }

    /// As [`map`](Self::map), for a change that gives images of another `size`.
    /// Moving the camera is up to `change`.
    pub fn map_to(
        &mut self,
        size: [usize; 2],
        change: impl FnOnce(Values) -> Result<Values>,
    ) -> Result<()> {
        let new_size = checked(size.into())?;
        let scaling = self.normalization.as_ref();
        if let Some(values) = self.content.values(&self.moves, scaling)? {
            let changed = self.task.decoder().conform(change(values)?)?;
            if self.task.is_image() && changed.size()? != size {
                let found = changed.size()?;
                let cause = format!("the step gave the size {found:?}, not {size:?}");
                return Err(Error::shape(cause).with_help("declare the size with Canvas::map_to"));
            }
            match &mut self.content {
                Content::Image(image) => image.replace(changed, new_size),
                Content::Array(array) => array.replace(changed),
                Content::Blank => {}
            }
        }
        if new_size != self.size && self.task.is_image() {
            self.moves.push(Move::Unknown);
        }
        self.size = new_size;
        Ok(())
    }

    /// Where black and white lie in the true values of a colour image. For others, 0 and 255.
    pub fn color_range(&mut self) -> Result<ColorRange> {
        match &mut self.content {
            Content::Image(image) if self.task.geometry().is_color() => image.color_range(),
            _ => Ok(ColorRange::BYTES),
        }
    }

    /// The value of full brightness in the first channel of a colour image.
    /// [`color_range`](Self::color_range) also tells black, which need not be 0.
    pub fn white(&mut self) -> Result<f32> {
        Ok(self.color_range()?.white()[0])
    }

    pub(super) fn task(&self) -> &'a Task {
        self.task
    }

    pub(super) fn moves(&self) -> &[Move] {
        &self.moves
    }

    pub(super) fn normalize(&mut self, scaling: Scaling) {
        self.normalization = Some(match &self.normalization {
            Some(earlier) => earlier.then(&scaling),
            None => scaling,
        });
    }

    /// Lets a camera follow its image through a step that was not called for the camera itself.
    pub(super) fn follow(&mut self, moves: &[Move], size: Size) -> Result<()> {
        if moves.iter().any(|next| matches!(next, Move::Unknown)) {
            let cause = "the step changes the size of the camera's image, and does not say how";
            let help = "let the step apply to the camera too, and move the camera there";
            return Err(Error::config(cause).with_help(help));
        }
        self.moves.extend(moves);
        self.size = size;
        Ok(())
    }

    /// The shape that an image is delivered in.
    pub(super) fn image_shape(&self) -> Result<OutputShape> {
        OutputShape::of_image(self.task, self.size)
    }

    /// The plan once no step is left. A blank has none.
    pub(super) fn into_plan(self) -> Result<Option<TaskPlan>> {
        Ok(match self.content {
            Content::Image(image) => Some(TaskPlan::of_image(self.task, image.finish()?)?),
            Content::Array(mut array) => {
                let values = array.values(&self.moves, None)?;
                Some(TaskPlan::of_array(self.task, values)?)
            }
            Content::Blank => None,
        })
    }
}

impl Content<'_> {
    fn values(&mut self, moves: &[Move], scaling: Option<&Scaling>) -> Result<Option<Values>> {
        match self {
            Self::Image(image) => image.values(scaling).map(Some),
            Self::Array(array) => array.values(moves, scaling).map(Some),
            Self::Blank => Ok(None),
        }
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
