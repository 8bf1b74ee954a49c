//! What the steps are told of a sample.

use std::ops::Range;

use super::Band;
use crate::error::Result;
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::{ColorRange, Values};

/// An image whose header has been read, but not its pixels.
pub(crate) trait UnreadImage {
    fn size(&self) -> Size;

    /// Where black and white lie, if the header tells.
    fn color_range(&self) -> Option<ColorRange>;

    /// At least these rows, for a step that has to see values.
    fn read(&self, rows: Range<usize>) -> Result<Band>;
}

/// What one task starts from.
pub(crate) enum Input<'a> {
    Unread(Box<dyn UnreadImage + 'a>),
    Values(Values),
    /// An image of which only the size is followed through the steps.
    Blank(Size),
}

pub(crate) struct TaskInput<'a> {
    pub task: &'a Task,
    pub input: Input<'a>,
}

/// The image in whose pixels a sample's cameras are given. The sample need not deliver it.
#[derive(Clone, Copy)]
pub(crate) struct CameraImage<'a> {
    pub task: &'a Task,
    pub size: Size,
}

pub(crate) struct SampleInputs<'a> {
    pub tasks: Vec<TaskInput<'a>>,
    /// `None` if there is no image, or no step that could move a camera.
    pub camera_image: Option<CameraImage<'a>>,
}
