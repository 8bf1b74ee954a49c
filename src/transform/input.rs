//! What the steps are told of a sample.

use super::Band;
use crate::array::{Dtype, PartRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::{ColorRange, Values};

/// An image whose header has been read, but not its pixels.
pub(crate) trait UnreadImage {
    fn size(&self) -> Size;

    /// Where black and white lie, if the header tells.
    fn color_range(&self) -> Option<ColorRange>;

    /// The dtype of its file, if it has one.
    fn dtype(&self) -> Option<Dtype>;

    /// Whether it may be read as a draft.
    fn can_draft(&self) -> bool;

    /// At least these pixels, for a step that has to see values.
    fn read(&self, wanted: PartRequest) -> Result<Band>;
}

/// What one task starts from.
pub(crate) enum Input<'a> {
    Unread(Box<dyn UnreadImage + 'a>),
    Values(Values),
    /// An image of which only the size is followed through the steps.
    Blank(Size),
}

/// One frame of a clip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClipFrame {
    /// As the task's `frames` give it, before any stride.
    pub offset: i32,
    /// How often the same offset has come before in the task's `frames`.
    pub occurrence: u32,
}

impl ClipFrame {
    /// The sample's own frame.
    pub const OWN: Self = Self {
        offset: 0,
        occurrence: 0,
    };

    /// The frame at a position in a task's `frames`.
    pub fn at(offsets: &[i32], position: usize) -> Self {
        let offset = offsets[position];
        let earlier = offsets[..position].iter();
        Self {
            offset,
            occurrence: earlier.filter(|&&other| other == offset).count() as u32,
        }
    }
}

/// One task in one frame.
pub(crate) struct TaskInput<'a> {
    pub task: &'a Task,
    pub frame: ClipFrame,
    pub input: Input<'a>,
}

/// What the steps may need of a sample besides the tasks that it delivers.
///
/// Tasks go by their names, and frames by their offsets before any stride.
pub(crate) trait SampleContext {
    /// All tasks of the dataset, delivered or not.
    fn tasks(&self) -> &[Task];

    /// The stored size of an image in a frame that exists, even if the frame lacks that image.
    fn image_size(&self, image: &str, offset: i32) -> Result<Size>;

    /// What a task starts from, unless the frame lacks it or does not exist.
    fn probe(&self, task: &str, offset: i32) -> Result<Option<Input<'_>>>;

    /// The offset of the first frame that a task is, or would be, delivered for.
    fn first_offset(&self, _task: &Task) -> i32 {
        0
    }

    /// The values of a task that is no image, unless the frame lacks it or does not exist.
    fn values(&self, task: &str, offset: i32) -> Result<Option<Values>> {
        Ok(match self.probe(task, offset)? {
            Some(Input::Values(values)) => Some(values),
            _ => None,
        })
    }
}

/// The context of images of which only the sizes are known.
pub(super) struct NoFiles;

impl SampleContext for NoFiles {
    fn tasks(&self) -> &[Task] {
        &[]
    }

    fn image_size(&self, image: &str, _: i32) -> Result<Size> {
        Err(Error::new(ErrorKind::Missing, "its size is not known").in_task(image))
    }

    fn probe(&self, _: &str, _: i32) -> Result<Option<Input<'_>>> {
        Ok(None)
    }
}

pub(crate) struct SampleInputs<'a> {
    pub tasks: Vec<TaskInput<'a>>,
    pub context: &'a dyn SampleContext,
}

/// What a sample lacks, and the steps have to follow all the same.
#[derive(Default)]
pub(crate) struct Absent<'a> {
    /// The images that are filled in, each with the size that it would be stored at.
    pub images: Vec<(&'a Task, Size)>,
    /// The tasks of flow that a model may predict. Frames that have them are passed over.
    pub flows: Vec<&'a Task>,
}
