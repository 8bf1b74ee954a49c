//! Reading the frames of one clip, each through a reader of its own.

use std::cell::OnceCell;

use super::{Clip, Clips, SampleReader};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::transform::{Input, SampleContext};

pub(crate) struct ClipReader<'a> {
    clips: &'a Clips,
    clip: Clip,
    /// One for each offset of the clip's shape.
    frames: Vec<FrameReaders<'a>>,
}

/// Each is made when it is first needed, and is `None` if there is no such frame.
#[derive(Default)]
struct FrameReaders<'a> {
    own: OnceCell<Option<SampleReader<'a>>>,
    /// That of the frame after it, where the clip does not have that. Flow points into it.
    next: OnceCell<Option<SampleReader<'a>>>,
}

impl<'a> ClipReader<'a> {
    pub fn new(clips: &'a Clips, clip: Clip) -> Self {
        let offsets = clips.shape().offsets().iter();
        Self {
            clips,
            clip,
            frames: offsets.map(|_| FrameReaders::default()).collect(),
        }
    }

    /// The reader of the frame at an offset of the clip, or at one more than such an offset.
    ///
    /// The latter may lie outside the split, since flow still points into it.
    pub fn frame(&self, offset: i32) -> Option<&SampleReader<'a>> {
        let offsets = self.clips.shape().offsets();
        let reader = match offsets.binary_search(&offset) {
            Ok(index) => &self.frames[index].own,
            Err(_) => &self.frames[offsets.binary_search(&offset.checked_sub(1)?).ok()?].next,
        };
        let open = || {
            let dataset = self.clips.dataset();
            let frame = self.clip.frame(dataset, offset)?;
            Some(SampleReader::new(dataset, frame))
        };
        reader.get_or_init(open).as_ref()
    }
}

impl SampleContext for ClipReader<'_> {
    fn tasks(&self) -> &[Task] {
        &self.clips.dataset().graph.tasks
    }

    fn image_size(&self, image: &str, offset: i32) -> Result<Size> {
        let Some(frame) = self.frame(offset) else {
            let cause = format!("the sample has no frame {offset}");
            return Err(Error::new(ErrorKind::Missing, cause).in_task(image));
        };
        frame.camera_image_size(frame.dataset().graph.find(image)?)
    }

    fn probe(&self, task: &str, offset: i32) -> Result<Option<Input<'_>>> {
        let dataset = self.clips.dataset();
        let task = dataset.graph.find(task)?;
        match self.frame(offset) {
            Some(frame) if dataset.has(task, frame.id()) => frame.probe(task).map(Some),
            _ => Ok(None),
        }
    }
}
