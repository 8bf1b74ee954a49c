//! Where a canvas stands in its sample.

use crate::error::Result;
use crate::geometry::{Camera, Size};
use crate::transform::{ClipFrame, SampleContext, views};

/// One frame of one view.
#[derive(Clone, Copy)]
pub(in crate::transform) struct Place<'a> {
    context: &'a dyn SampleContext,
    pub view: Option<&'a str>,
    pub frame: ClipFrame,
    /// The frame whose camera stands in if this one has none.
    stand_in: Option<ClipFrame>,
}

impl<'a> Place<'a> {
    pub fn new(context: &'a dyn SampleContext, view: Option<&'a str>, frame: ClipFrame) -> Self {
        Self {
            context,
            view,
            frame,
            stand_in: None,
        }
    }

    /// The frame after `frame`, which flow points into. The dataset need not have it.
    pub fn after(context: &'a dyn SampleContext, view: Option<&'a str>, frame: ClipFrame) -> Self {
        let offset = frame.offset.saturating_add(1);
        Self {
            stand_in: Some(frame),
            ..Self::new(context, view, ClipFrame { offset, ..frame })
        }
    }

    /// Whether the dataset has a pose.
    pub fn has_pose(&self) -> bool {
        views::has_pose(self.context.tasks())
    }

    /// Whether only the sizes of the sample are known.
    pub fn has_no_files(&self) -> bool {
        self.context.tasks().is_empty()
    }

    /// Its camera before any step, fitted to an image that is stored at `size`.
    pub fn stored_camera(&self, size: Size) -> Result<Option<Camera>> {
        let camera_in =
            |frame: ClipFrame| views::stored_camera(self.context, self.view, frame.offset, size);
        match (camera_in(self.frame)?, self.stand_in) {
            (None, Some(other)) => camera_in(other),
            (camera, _) => Ok(camera),
        }
    }
}
