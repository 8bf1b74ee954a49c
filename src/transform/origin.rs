//! The key `origin`: making a sample's first camera its world.
//!
//! The world is shifted to that camera in f64 before the steps, so that a scene far from the stored
//! origin loses nothing to f32. It is turned after the steps, once the camera is known.

use glam::DVec3;

use super::kernel::PixelOp;
use super::{ClipFrame, Input, SampleInputs, TaskInput};
use crate::array::Area;
use crate::error::Result;
use crate::geometry::Pose;
use crate::task::values::Values;
use crate::task::{Follows, Scaling, Task};

/// How the world of one sample was moved, besides being mirrored.
#[derive(Clone, Copy, Debug)]
pub(super) struct MovedWorld {
    /// The stored position of the first camera.
    pub shift: DVec3,
    /// That camera after the shift and the steps. It is NaN if it has no data.
    pub first: Pose,
}

/// The first camera of a sample whose inputs have been shifted to it.
pub(super) struct FirstCamera<'a> {
    pub shift: DVec3,
    /// The index of its canvas, if the sample has that pose.
    pub index: Option<usize>,
    /// It follows the inputs, if it is not among them.
    pub undelivered: Option<TaskInput<'a>>,
}

impl<'a> FirstCamera<'a> {
    /// `None` unless a pose has an `origin`, and anything lies in its world.
    pub fn shift_world(inputs: &mut SampleInputs<'a>) -> Result<Option<Self>> {
        let (context, tasks) = (inputs.context, inputs.context.tasks());
        let Some(pose) = tasks.iter().find(|task| task.spec().origin.is_some()) else {
            return Ok(None);
        };
        let is_delivered = inputs.tasks.iter().any(|it| it.task.geometry().is_pose());
        if !is_delivered && !tasks.iter().any(is_image_of_world) {
            return Ok(None);
        }
        let frame = ClipFrame {
            offset: context.first_offset(pose),
            occurrence: 0,
        };
        let mut first = Self {
            shift: DVec3::ZERO,
            index: None,
            undelivered: None,
        };
        let Some(values) = context.values(pose.name(), frame.offset)? else {
            return Ok(Some(first));
        };
        let stored = Pose::from_matrix(&values.to_f64()?);
        if !stored.is_finite() {
            return Ok(Some(first));
        }
        let is_it = |it: &TaskInput<'_>| it.task.name() == pose.name() && it.frame == frame;
        let index = inputs.tasks.iter().position(is_it);
        first.shift = stored.translation;
        first.index = index.or(Some(inputs.tasks.len()));
        first.undelivered = index.is_none().then(|| TaskInput {
            task: pose,
            frame,
            input: Input::Values(values),
        });
        for input in inputs.tasks.iter_mut().chain(&mut first.undelivered) {
            shift(input, stored.translation).map_err(input.task.blame())?;
        }
        Ok(Some(first))
    }
}

pub(crate) fn is_image_of_world(task: &Task) -> bool {
    task.geometry().follows() == Follows::WorldFrame
}

fn shift(TaskInput { task, input, .. }: &mut TaskInput<'_>, by: DVec3) -> Result<()> {
    let has_points = is_image_of_world(task) && task.geometry().has_points();
    *input = Input::Values(match &*input {
        Input::Values(values) if task.geometry().is_pose() => {
            let mut pose = Pose::from_matrix(&values.to_f64()?);
            pose.translation -= by;
            task.decoder()
                .conform(Values::new(pose.to_matrix(), [4, 4])?)?
        }
        Input::Values(values) if has_points => values.clone().scaled(&subtracting(by)),
        Input::Unread(image) if has_points => {
            let whole = Area::whole(image.size().height, image.size().width);
            image.read(whole.into())?.values.scaled(&subtracting(by))
        }
        _ => return Ok(()),
    });
    Ok(())
}

pub(super) fn subtracting(point: DVec3) -> Scaling {
    Scaling {
        centre: point.to_array().into(),
        ..Scaling::identity(3)
    }
}

/// What takes the points or the directions of `task` through a rigid motion.
pub(super) fn operations(task: &Task, motion: Pose) -> impl Iterator<Item = PixelOp> {
    let rows = motion.rotation.transpose().as_mat3().to_cols_array_2d();
    let is_shifted = task.geometry().has_points() && motion.translation != DVec3::ZERO;
    let shift = is_shifted.then(|| PixelOp::Scale(subtracting(-motion.translation)));
    [PixelOp::TurnVectors(rows)].into_iter().chain(shift)
}
