//! Which image and which camera a view goes by. A view is the tasks that share one camera.

use super::following::needs_camera;
use super::moves::{self, Move};
use super::{ClipFrame, SampleContext};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Camera, LensMap, Size, Warp};
use crate::task::values::Values;
use crate::task::{Follows, Task};

/// What images are sorted by: the one called `rgb` comes first, then other colour images. Those
/// with a `downscale` come last.
pub(crate) fn image_rank(image: &Task) -> (bool, bool, bool) {
    (
        image.downscale() > 1,
        image.name() != "rgb",
        !image.geometry().is_color(),
    )
}

/// The image in whose pixels the cameras of `view` are given.
pub(crate) fn image_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    let is_its_image = |task: &&Task| task.is_image() && task.view() == view;
    let images = tasks.iter().filter(is_its_image);
    images.min_by_key(|image| image_rank(image))
}

/// The best of the images of `view` that are delivered.
pub(super) fn delivered_image_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    let is_its_image = |task: &&Task| task.is_image() && task.is_delivered() && task.view() == view;
    let images = tasks.iter().filter(is_its_image);
    images.min_by_key(|image| image_rank(image))
}

/// The first intrinsics of `view`.
pub(crate) fn intrinsics_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    let are_its = |task: &&Task| task.geometry().is_camera() && task.view() == view;
    tasks.iter().find(are_its)
}

/// The intrinsics of `view` that may have a lens.
pub(crate) fn lens_of<'a>(tasks: &'a [Task], view: Option<&str>) -> Option<&'a Task> {
    tasks
        .iter()
        .find(|task| task.may_have_lens() && task.view() == view)
}

/// Whether any view has a pose, whose world a flip then mirrors.
pub(super) fn has_pose(tasks: &[Task]) -> bool {
    tasks.iter().any(|task| task.geometry().is_pose())
}

/// One frame of one view.
#[derive(Clone, Copy)]
pub(super) struct ViewFrame<'a> {
    context: &'a dyn SampleContext,
    pub view: Option<&'a str>,
    pub frame: ClipFrame,
    /// The frame whose camera stands in if this one has none.
    fallback: Option<ClipFrame>,
}

impl<'a> ViewFrame<'a> {
    pub fn new(context: &'a dyn SampleContext, view: Option<&'a str>, frame: ClipFrame) -> Self {
        Self {
            context,
            view,
            frame,
            fallback: None,
        }
    }

    /// The frame after `frame`, which flow points into. The dataset need not have it.
    pub fn after(context: &'a dyn SampleContext, view: Option<&'a str>, frame: ClipFrame) -> Self {
        let offset = frame.offset.saturating_add(1);
        Self {
            fallback: Some(frame),
            ..Self::new(context, view, ClipFrame { offset, ..frame })
        }
    }

    /// Whether the dataset has a pose.
    pub fn has_pose(&self) -> bool {
        has_pose(self.context.tasks())
    }

    /// The camera of an image that is stored at `size`, after `moves`.
    pub fn camera(&self, size: Size, moves: &[Move]) -> Result<Camera> {
        match self.known_camera(size, moves)? {
            Some(camera) => Ok(camera),
            // Only sizes are followed, and they do not depend on the camera.
            None if self.context.tasks().is_empty() => {
                Ok(Camera::centred(moves.last().map_or(size, |last| last.to)))
            }
            None => Err(no_intrinsics()),
        }
    }

    /// The camera that tells how `warp` turns the values of `task`, in an image that is stored at
    /// `size` and has made the `earlier` moves. It is read only if it matters.
    pub fn camera_to_turn(
        &self,
        task: &Task,
        size: Size,
        earlier: &[Move],
        warp: &Warp,
    ) -> Result<Camera> {
        if !needs_camera(task, warp) {
            return Ok(Camera::SQUARE_PIXELS);
        }
        match self.known_camera(size, earlier)? {
            Some(camera) => Ok(camera),
            None if warp.is_affine() => Ok(Camera::SQUARE_PIXELS),
            None => Err(no_intrinsics()),
        }
    }

    /// `None` if there is no camera, or one of the moves is unknown.
    fn known_camera(&self, size: Size, moves: &[Move]) -> Result<Option<Camera>> {
        if moves::whole_warp(moves).is_none() {
            return Ok(None);
        }
        let stored = match (self.stored_camera(self.frame, size)?, self.fallback) {
            (None, Some(other)) => self.stored_camera(other, size)?,
            (camera, _) => camera,
        };
        let Some(stored) = stored else {
            return Ok(None);
        };
        check_regular(stored)?;
        Ok(Some(moves::camera_after(stored, moves)))
    }

    /// The camera of this view in `frame`, fitted to an image that is stored at `size`.
    fn stored_camera(&self, frame: ClipFrame, size: Size) -> Result<Option<Camera>> {
        let tasks = self.context.tasks();
        let Some(intrinsics) = intrinsics_of(tasks, self.view) else {
            return Ok(None);
        };
        let Some(values) = self.context.values(intrinsics.name(), frame.offset)? else {
            return Ok(None);
        };
        self.fitted(&values, frame, size).map(Some)
    }

    /// The lens that `task` has been stored through at `size`, if the frame has a camera with one.
    /// It is an error if the values would be wrong once they are undistorted.
    pub fn lens(&self, task: &Task, size: Size) -> Result<Option<LensMap>> {
        let geometry = task.geometry();
        if geometry.pixel_channels() != (None, None) || geometry.follows() == Follows::Hook {
            return self.refuse_lenses(task).map(|()| None);
        }
        let is_in_pixels = task.is_image() || task.objects().is_some();
        let Some(intrinsics) = lens_of(self.context.tasks(), self.view).filter(|_| is_in_pixels)
        else {
            return Ok(None);
        };
        let values = self.context.values(intrinsics.name(), self.frame.offset)?;
        let Some((distortion, values)) = values.and_then(|it| Some((it.lens()?, it))) else {
            return Ok(None);
        };
        let camera = self.fitted(&values, self.frame, size)?;
        // A camera without data is masked, and says nothing of its images.
        if camera.matrix().is_nan() {
            return Ok(None);
        }
        check_regular(camera).map_err(intrinsics.blame())?;
        Ok(Some(LensMap { camera, distortion }))
    }

    /// Refuses a lens on any image that the values of `task` are measured in.
    fn refuse_lenses(&self, task: &Task) -> Result<()> {
        let (geometry, own) = (task.geometry(), self.frame.offset);
        for camera in self.context.tasks().iter().filter(|it| it.may_have_lens()) {
            let is_own = camera.view() == self.view;
            let is_target = camera.view().is_some() && camera.view() == task.target_view();
            let is_next = is_own && geometry.is_flow() && task.target_view().is_none();
            let here = (is_own || is_target || geometry.is_disparity()).then_some(own);
            for offset in here
                .into_iter()
                .chain(is_next.then(|| own.saturating_add(1)))
            {
                if self
                    .context
                    .values(camera.name(), offset)?
                    .is_some_and(|it| it.lens().is_some())
                {
                    let cause = format!(
                        "it is measured in pixels, which the lens of {:?} bends",
                        camera.name()
                    );
                    let help = "give those intrinsics \"lens\": \"ignore\" to keep the images as \
                                they are stored, or set \"deliver\": false on this task";
                    return Err(Error::config(cause).with_help(help));
                }
            }
        }
        Ok(())
    }

    /// The camera in `values`, fitted to an image of its view that is stored at `size`.
    fn fitted(&self, values: &Values, frame: ClipFrame, size: Size) -> Result<Camera> {
        let camera = Camera::from_matrix(&values.to_f64()?);
        let Some(image) = image_of(self.context.tasks(), self.view) else {
            return Ok(camera);
        };
        let image_size = self.context.image_size(image.name(), frame.offset)?;
        Ok(camera.resized(image_size, size))
    }
}

fn check_regular(camera: Camera) -> Result<()> {
    let matrix = Warp::from(camera.matrix());
    if matrix.is_regular() {
        return Ok(());
    }
    let cause = format!("the camera matrix {:?} has no inverse", matrix.rows());
    Err(Error::corrupt(cause)
        .with_help("give finite intrinsics, with focal lengths that are not 0"))
}

fn no_intrinsics() -> Error {
    let cause = "the step needs intrinsics, and those of this view and frame are not known";
    let help = "add an `intrinsics` task with a file for every sample, \
                and put the step before any that calls Canvas::map_to";
    Error::new(ErrorKind::Missing, cause).with_help(help)
}
