//! The canvases of one sample: one for each input, and those that only serve others.

use super::canvas::Place;
use super::{
    Canvas, ClipFrame, Input, Interpolation, Motion, Pipeline, SampleContext, SampleInputs, Step,
    views,
};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;

/// The size of the canvas of something that belongs to no image.
const NO_IMAGE: Size = Size {
    height: 1,
    width: 1,
};

/// Why a canvas is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Delivered,
    /// A step reads its values.
    Read,
    /// A blank, which cameras or poses follow.
    Followed,
    /// A blank for the image that the flow on the canvas with this index points into.
    TargetOf(usize),
}

pub(super) struct Member<'a> {
    pub canvas: Canvas<'a>,
    pub role: Role,
    /// The index of the image that this canvas follows, if it is a camera or the like.
    pub leader: Option<usize>,
}

struct Layout<'a, 'b> {
    members: Vec<Member<'a>>,
    pipeline: &'b Pipeline,
    context: &'a dyn SampleContext,
}

/// The canvases of `inputs` in their order, and then the others.
pub(super) fn lay_out<'a>(
    pipeline: &Pipeline,
    inputs: SampleInputs<'a>,
) -> Result<Vec<Member<'a>>> {
    let mut layout = Layout {
        members: Vec::new(),
        pipeline,
        context: inputs.context,
    };
    for input in inputs.tasks {
        layout.add(input.task, input.frame, input.input, Role::Delivered)?;
    }
    layout.add_read_tasks()?;
    for index in 0..layout.members.len() {
        let task = layout.members[index].canvas.task();
        if task.geometry().is_camera() {
            layout.check_image_is_known(index).map_err(task.blame())?;
        }
        if task.geometry().follows_an_image() {
            layout.give_leader(index).map_err(task.blame())?;
        } else if task.geometry().is_flow() && !layout.members[index].canvas.is_blank() {
            layout
                .add_target(index, task.target_view())
                .map_err(task.blame())?;
        }
    }
    Ok(layout.members)
}

/// Adds what `flow` would point into, if it were on each of the canvases with these indices.
pub(super) fn with_targets<'a>(
    members: Vec<Member<'a>>,
    pipeline: &Pipeline,
    context: &'a dyn SampleContext,
    flow: &'a Task,
    indices: &[usize],
) -> Result<Vec<Member<'a>>> {
    let mut layout = Layout {
        members,
        pipeline,
        context,
    };
    for &index in indices {
        let canvas = &layout.members[index].canvas;
        let has_its_target = canvas.task().name() == flow.name() && !canvas.is_blank();
        if !has_its_target {
            layout.add_target(index, flow.target_view())?;
        }
    }
    Ok(layout.members)
}

impl<'a> Layout<'a, '_> {
    fn add(
        &mut self,
        task: &'a Task,
        frame: ClipFrame,
        input: Input<'a>,
        role: Role,
    ) -> Result<usize> {
        let place = Place::new(self.context, task.view(), frame);
        let canvas = Canvas::new(task, input, place, NO_IMAGE).map_err(task.blame())?;
        Ok(self.push(canvas, role))
    }

    fn push(&mut self, canvas: Canvas<'a>, role: Role) -> usize {
        self.members.push(Member {
            canvas,
            role,
            leader: None,
        });
        self.members.len() - 1
    }

    /// Adds the tasks that steps read and that are not delivered, in every frame of the sample.
    fn add_read_tasks(&mut self) -> Result<()> {
        let context = self.context;
        for name in self.pipeline.read_tasks() {
            let is_it = |task: &Task| task.name() == name;
            let is_there = self.members.iter().any(|it| is_it(it.canvas.task()));
            let task = context.tasks().iter().find(|task| is_it(task));
            let Some(task) = task.filter(|_| !is_there) else {
                continue;
            };
            let mut frames: Vec<ClipFrame> =
                self.members.iter().map(|it| it.canvas.frame()).collect();
            frames.sort();
            frames.dedup();
            for frame in frames {
                if let Some(input) = context.probe(name, frame.offset)? {
                    self.add(task, frame, input, Role::Read)?;
                }
            }
        }
        Ok(())
    }

    /// Refuses a second camera in a view whose images differ in size. It is surely meant for
    /// another image than the first, and both would be read in the pixels of the main one.
    fn check_image_is_known(&self, camera: usize) -> Result<()> {
        let camera = &self.members[camera].canvas;
        let first = views::intrinsics_of(self.context.tasks(), camera.view());
        let Some(first) = first.filter(|first| first.name() != camera.task().name()) else {
            return Ok(());
        };
        let canvases = self.members.iter().filter(|it| it.role == Role::Delivered);
        let mut images = canvases.map(|member| &member.canvas).filter(|it| {
            it.task().is_image() && it.view() == camera.view() && it.frame() == camera.frame()
        });
        let size = images.next().map(Canvas::size);
        if images.all(|image| Some(image.size()) == size) {
            return Ok(());
        }
        let cause = format!(
            "it shares a view with the camera {:?} and with images of different sizes, so it is \
             not known in whose pixels it is given",
            first.name()
        );
        Err(Error::config(cause)
            .with_help("give each camera and its images a \"view\" of their own"))
    }

    /// Lets a camera or the like follow the image of its view, if any step could move the two.
    fn give_leader(&mut self, index: usize) -> Result<()> {
        let task = self.members[index].canvas.task();
        let frame = self.members[index].canvas.frame();
        let tasks = self.context.tasks();
        let Some(image) = views::image_of(tasks, task.view()) else {
            // A pose has to be mirrored with the images of other views.
            let is_moved = |other: &Task| other.is_image() && self.pipeline.may_move(other);
            let is_left_behind = task.geometry().is_pose() && tasks.iter().any(is_moved);
            if self.pipeline.may_move(task) || is_left_behind {
                return Err(no_image_to_follow());
            }
            return Ok(());
        };
        if !self.pipeline.may_move(task) && !self.pipeline.may_move(image) {
            return Ok(());
        }

        let size = self.context.image_size(image.name(), frame.offset)?;
        let is_image = |member: &Member<'_>| {
            let canvas = &member.canvas;
            let is_target = matches!(member.role, Role::TargetOf(_));
            !is_target && canvas.task().name() == image.name() && canvas.frame() == frame
        };
        let leader = match self.members.iter().position(is_image) {
            Some(leader) => leader,
            None => self.add(image, frame, Input::Blank(size), Role::Followed)?,
        };
        self.members[index].canvas.belong_to_image(size);
        self.members[index].leader = Some(leader);
        Ok(())
    }

    /// Adds the image that flow points into, if the steps may move it and the flow differently.
    fn add_target(&mut self, index: usize, target_view: Option<&'a str>) -> Result<()> {
        let flow = &self.members[index].canvas;
        let task = flow.task();
        let parted_image = target_view.and_then(|view| self.parted_image(task.view(), view));
        if parted_image.is_none() && !self.pipeline.may_move(task) {
            return Ok(());
        }
        let place = match target_view {
            None => Place::after(self.context, task.view(), flow.frame()),
            Some(view) => Place::new(self.context, Some(view), flow.frame()),
        };
        let size = self.size_at(flow, &place)?;
        let draws_per_frame = |step: &Step| step.per_frame && step.motion() != Motion::None;
        let moves_along = parted_image.is_none()
            && size == flow.size().into()
            && !self.pipeline.turns_cameras()
            && !self.pipeline.leaves().any(draws_per_frame);
        if moves_along {
            return Ok(());
        }

        let mut target = Canvas::new(
            parted_image.unwrap_or(task),
            Input::Blank(size),
            place,
            size,
        )?;
        if let Some(image) = parted_image {
            // The flow may be stored at another scale than the image.
            let stored = self.context.image_size(image.name(), place.frame.offset)?;
            target.resize(stored.into(), Interpolation::Nearest)?;
        }
        let flow = &mut self.members[index].canvas;
        flow.part_from_target();
        flow.follow_target(target.moves());
        self.push(target, Role::TargetOf(index));
        Ok(())
    }

    /// The image of `target_view`, if some step treats it otherwise than the image of `view`.
    /// While steps treat the two alike, flow keeps both of its ends in its own pixels.
    fn parted_image(&self, view: Option<&str>, target_view: &str) -> Option<&'a Task> {
        let tasks = self.context.tasks();
        let own = views::delivered_image_of(tasks, view)?;
        let target = views::delivered_image_of(tasks, Some(target_view))?;
        self.pipeline.may_part(own, target).then_some(target)
    }

    /// The size that `flow` would be stored at in another place, going by the images there.
    /// A frame that the sample does not have is looked at only for the sake of its camera.
    fn size_at(&self, flow: &Canvas<'_>, place: &Place<'_>) -> Result<Size> {
        let size = Size::from(flow.size());
        let tasks = self.context.tasks();
        let offset = place.frame.offset;
        let own_image = views::image_of(tasks, flow.view());
        let mut other_image = views::image_of(tasks, place.view);
        let is_there =
            |it: &Member<'_>| it.role == Role::Delivered && it.canvas.frame().offset == offset;
        if let Some(image) = other_image
            && !self.members.iter().any(is_there)
            && !(self.pipeline.turns_cameras()
                && self.context.probe(image.name(), offset)?.is_some())
        {
            other_image = None;
        }
        let (Some(own_image), Some(other_image)) = (own_image, other_image) else {
            return Ok(size);
        };
        let own = self
            .context
            .image_size(own_image.name(), flow.frame().offset)?;
        let other = self
            .context
            .image_size(other_image.name(), place.frame.offset)?;
        Ok(Size {
            height: (other.height * size.height).div_ceil(own.height),
            width: (other.width * size.width).div_ceil(own.width),
        })
    }
}

fn no_image_to_follow() -> Error {
    let cause = "a camera needs an image to follow through transforms, and the sample has none";
    let help = "add the image's task, give it the same \"view\", \
                or leave the camera out of the steps with \"keys\"";
    Error::new(ErrorKind::Missing, cause).with_help(help)
}
