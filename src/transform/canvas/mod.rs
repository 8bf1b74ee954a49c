//! One task of one sample while steps plan their work on it.
//!
//! `moving.rs` has what a step can do to where the pixels are, and `changing.rs` what it can do to
//! their values. `retracing.rs` gives the way back from where the pixels went.

mod changing;
mod moving;
mod place;
mod read_values;
mod retracing;

use std::cell::Cell;
use std::rc::Rc;

pub(super) use place::Place;
pub(super) use read_values::ReadValues;

use super::array_plan::ArrayPlan;
use super::image_plan::{ImagePlan, Original};
use super::moves::{self, Move, Placement, SizedWarp};
use super::{ClipFrame, Input, OutputShape, TaskPlan};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::task::{Follows, Representation, Scaling, Task};

/// Planning takes memory for each position along an axis, however thin the image.
const LONGEST_SIDE: usize = 1 << 20;

/// One task in one frame of a sample, as a [`Transform`](super::Transform) sees it.
///
/// Crops, flips, padding, resizes, warps and [`map_pixels`](Self::map_pixels) only add to a plan,
/// which later runs as one pass. Each does what the task's [`Geometry`](crate::Geometry) asks for:
/// flow is scaled, cameras follow, and labels are never blended.
pub struct Canvas<'a> {
    task: &'a Task,
    content: Content<'a>,
    place: Place<'a>,
    stored_size: Size,
    size: Size,
    /// What the steps have done to the pixels so far.
    moves: Vec<Move>,
    /// The same with their sizes, if the way back has been asked for.
    sized_warps: Option<Vec<SizedWarp>>,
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
    /// Whether the latest step has cropped it.
    was_cropped: bool,
    /// The rows and the columns that all padding so far has added.
    padding: [usize; 2],
}

enum Content<'a> {
    Image(Box<ImagePlan<'a>>),
    Array(Box<ArrayPlan<'a>>),
    /// An image of which only the size is followed.
    Blank,
}

impl<'a> Canvas<'a> {
    /// The canvas of an image, or of another array that belongs to one of `image_size`.
    pub(super) fn new(
        task: &'a Task,
        input: Input<'a>,
        place: Place<'a>,
        image_size: Size,
    ) -> Result<Self> {
        let has_pose = task.geometry().follows() == Follows::WorldFrame && place.has_pose();
        let image = |original, size| {
            Content::Image(Box::new(ImagePlan::new(task, original, size, has_pose)))
        };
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
            place,
            stored_size: size,
            size,
            moves: Vec::new(),
            sized_warps: None,
            is_warp_known: true,
            target_moves_along: true,
            normalization: None,
            read: None,
            has_shown_intrinsics: Cell::new(false),
            was_cropped: false,
            padding: [0, 0],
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

    pub(super) fn was_cropped(&self) -> bool {
        self.was_cropped
    }

    pub(super) fn padding(&self) -> [usize; 2] {
        self.padding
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
    pub(super) fn begin_step(&mut self, read: Option<Rc<ReadValues>>) {
        self.read = read;
        self.has_shown_intrinsics.set(false);
        self.was_cropped = false;
    }

    pub(super) fn end_step(&mut self) {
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

    fn placement(&self) -> Placement {
        Placement {
            stored_size: self.stored_size,
            warp: moves::whole_warp(&self.moves).filter(|_| self.is_warp_known),
            zoom: moves::whole_zoom(&self.moves),
        }
    }

    /// The plan once no step is left. A blank has none.
    pub(super) fn into_plan(self) -> Result<Option<TaskPlan>> {
        let placement = self.placement();
        Ok(match self.content {
            Content::Image(image) => {
                Some(TaskPlan::of_image(self.task, image.finish()?, placement)?)
            }
            Content::Array(mut array) => {
                let values = array.values(&self.moves, None)?;
                Some(TaskPlan::of_array(self.task, values)?)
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
