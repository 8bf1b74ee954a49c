//! Which tasks a dataset delivers into a batch, and through which steps.

use std::sync::Arc;

use crate::dataset::{Clip, Clips, Dataset, Missing, SampleId, TaskId, example_shape};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::{Frames, Task};
use crate::transform::{ClipFrame, OutputShape, Pipeline, SampleRng, plan_shapes};

/// One task of a batch.
#[derive(Clone)]
pub(crate) struct Output {
    /// With its statistics, its layout and its frames.
    pub task: Task,
    /// The dataset that has the task, and the task's id there.
    pub dataset: Arc<Dataset>,
    pub id: TaskId,
    /// Whether only another part of a join delivers it. Then it is always filled in, even if that
    /// part is a view of the same dataset.
    pub is_borrowed: bool,
    pub is_masked: bool,
}

impl Output {
    /// The offset of each frame that it is delivered for.
    pub(super) fn offsets(&self) -> &[i32] {
        self.task.frames().map_or(&[0], Frames::offsets)
    }

    /// The length of its axis of frames, if it has one.
    pub(super) fn frame_axis(&self) -> Option<usize> {
        let frames = self.task.frames().filter(|frames| frames.has_axis());
        frames.map(|frames| frames.offsets().len())
    }

    /// The frame at a position on that axis.
    pub(super) fn frame(&self, position: usize) -> ClipFrame {
        ClipFrame::at(self.offsets(), position)
    }

    /// Whether every frame of a clip has values for it.
    pub(super) fn is_in_all_of(&self, clip: Clip) -> bool {
        let has_it = |&offset: &i32| {
            let frame = clip.frame(&self.dataset, offset);
            frame.is_some_and(|frame| self.is_in(frame))
        };
        !self.is_borrowed && self.offsets().iter().all(has_it)
    }

    /// Whether a frame of the recipe's dataset has values for it.
    pub(super) fn is_in(&self, sample: SampleId) -> bool {
        !self.is_borrowed && self.dataset.has(self.id, sample)
    }

    /// The shape of its values in some sample that has them.
    fn example_shape(&self) -> Result<Vec<usize>> {
        example_shape(&self.dataset, self.id)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Missing,
                "no sample has it, so its shape is unknown",
            )
            .with_help("leave the task out, or pack the dataset anew if this is a pack")
        })
    }
}

#[derive(Clone)]
pub(crate) struct Recipe {
    pub dataset: Arc<Dataset>,
    pub clips: Arc<Clips>,
    pub pipeline: Pipeline,
    pub outputs: Vec<Output>,
    pub missing: Missing,
}

impl Recipe {
    pub(super) fn output(&self, task: &str) -> Option<&Output> {
        self.outputs
            .iter()
            .find(|output| output.task.name() == task)
    }

    /// The shape of an output that no sample of a batch has. An image is filled in as if it had
    /// `size`, that of the sample's other images in its view.
    pub(super) fn shape_of_fill(
        &self,
        output: &Output,
        size: Option<Size>,
        rng: &SampleRng,
    ) -> Result<OutputShape> {
        if !output.task.is_image() {
            return Ok(OutputShape::of_array(&output.example_shape()?));
        }
        let size = match size {
            Some(size) => size,
            None => Size::of_shape(&output.example_shape()?)
                .ok_or_else(|| Error::shape("its example in the pack is not an image"))?,
        };
        let mut shapes = plan_shapes(&self.pipeline, &[(&output.task, size)], rng)?;
        Ok(shapes.remove(0))
    }
}
