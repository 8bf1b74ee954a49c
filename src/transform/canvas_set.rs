//! The canvases of one sample: one for each input, and those that only serve others.

use std::collections::BTreeMap;

use super::input::NoFiles;
use super::moves;
use super::views::{self, ViewFrame, image_rank};
use super::{
    Absent, Canvas, ClipFrame, Input, Interpolation, Pipeline, SampleContext, SampleInputs, Step,
    TaskInput,
};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Size, Warp};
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
    /// A blank for an image that the sample lacks, or for the target of flow that it lacks. A fault
    /// of it matters only once it is asked for.
    StandIn,
}

pub(super) struct SampleCanvas<'a> {
    pub canvas: Canvas<'a>,
    pub role: Role,
    /// The index of the image that this canvas follows, if it is a camera or the like.
    pub leader: Option<usize>,
    /// Why a stand-in has left the steps.
    pub fault: Option<Error>,
}

/// Flow that starts on a delivered canvas, whether the sample has that flow or a model may give it.
struct FlowEnds<'a> {
    flow: &'a Task,
    start: usize,
    /// The index of the canvas that it points into. That is `start` if the two move alike.
    target: Result<usize>,
}

pub(super) struct CanvasSet<'a> {
    /// Those of the inputs in their order, and then the others.
    pub members: Vec<SampleCanvas<'a>>,
    /// The stand-in for each of [`Absent::images`].
    fills: Vec<usize>,
    flows: Vec<FlowEnds<'a>>,
    /// The least common multiple of all `downscale`s.
    pub grid: usize,
    pub pipeline: &'a Pipeline,
    pub context: &'a dyn SampleContext,
}

impl<'a> CanvasSet<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        inputs: SampleInputs<'a>,
        undelivered: Option<TaskInput<'a>>,
        absent: &Absent<'a>,
    ) -> Result<Self> {
        let tasks = inputs
            .tasks
            .iter()
            .map(|it| it.task)
            .chain(inputs.context.tasks());
        let with_factor = |grid: usize, factor: usize| {
            let mut multiples = (1..=factor).map(|it| grid.saturating_mul(it));
            multiples
                .find(|it| it.is_multiple_of(factor))
                .unwrap_or(grid)
        };
        let mut set = Self {
            grid: tasks.map(Task::downscale).fold(1, with_factor),
            members: Vec::new(),
            fills: Vec::new(),
            flows: Vec::new(),
            pipeline,
            context: inputs.context,
        };
        for input in inputs.tasks {
            set.add(input.task, input.frame, input.input, Role::Delivered)?;
        }
        if let Some(input) = undelivered {
            set.add(input.task, input.frame, input.input, Role::Read)?;
        }
        set.add_read_tasks()?;
        for index in 0..set.members.len() {
            let task = set.members[index].canvas.task();
            if task.geometry().is_camera() {
                set.check_image_is_known(index).map_err(task.blame())?;
            }
            if task.geometry().follows_an_image() {
                set.give_leader(index).map_err(task.blame())?;
            } else if task.geometry().is_flow() && !set.members[index].canvas.is_blank() {
                set.give_target(index).map_err(task.blame())?;
            }
        }
        for flow in &absent.flows {
            set.add_targets_of_absent(flow);
        }
        for &(task, size) in &absent.images {
            let place = ViewFrame::new(&NoFiles, task.view(), ClipFrame::OWN);
            let blank = Canvas::new(task, Input::Blank(size), place, size)?;
            let index = set.push(blank, Role::StandIn);
            set.fills.push(index);
        }
        Ok(set)
    }

    /// The stand-in for each of [`Absent::images`].
    pub fn fills(&self) -> impl Iterator<Item = Result<&Canvas<'a>>> {
        self.fills.iter().map(|&index| self.sound_canvas(index))
    }

    /// For each flow: the index of its start, its name, and the warp of the image at its end.
    pub fn flow_targets(&self) -> impl Iterator<Item = (usize, &'a str, Result<Warp>)> {
        self.flows.iter().map(|ends| {
            let target = ends.target.clone().and_then(|it| self.sound_canvas(it));
            let warp = target.map(|target| moves::known_warp(target.moves()));
            (ends.start, ends.flow.name(), warp)
        })
    }

    fn sound_canvas(&self, index: usize) -> Result<&Canvas<'a>> {
        let SampleCanvas { canvas, fault, .. } = &self.members[index];
        fault.clone().map_or(Ok(canvas), Err)
    }

    fn add(
        &mut self,
        task: &'a Task,
        frame: ClipFrame,
        input: Input<'a>,
        role: Role,
    ) -> Result<usize> {
        let place = ViewFrame::new(self.context, task.view(), frame);
        let canvas = Canvas::new(task, input, place, NO_IMAGE).map_err(task.blame())?;
        self.check_downscale(&canvas).map_err(task.blame())?;
        Ok(self.push(canvas, role))
    }

    fn check_downscale(&self, canvas: &Canvas<'_>) -> Result<()> {
        let factor = canvas.task().downscale();
        let main = (factor > 1).then(|| views::image_of(self.context.tasks(), canvas.view()));
        let Some(main) = main.flatten().filter(|main| main.downscale() == 1) else {
            return Ok(());
        };
        let size = self
            .context
            .image_size(main.name(), canvas.frame().offset)?;
        if size == canvas.size().into() {
            return Ok(());
        }
        let own = Size::from(canvas.size()).rescaled(factor, 1);
        let cause = format!(
            "it is {own}, which is not 1/{factor} of the {size} of {:?}",
            main.name()
        );
        Err(Error::config(cause).with_help(format!(
            "correct \"downscale\", or cut the large images to multiples of {factor}"
        )))
    }

    fn push(&mut self, canvas: Canvas<'a>, role: Role) -> usize {
        self.members.push(SampleCanvas {
            canvas,
            role,
            leader: None,
            fault: None,
        });
        self.members.len() - 1
    }

    /// Adds the tasks that steps read, in each frame for which they are not delivered.
    fn add_read_tasks(&mut self) -> Result<()> {
        let context = self.context;
        for name in self.pipeline.read_tasks() {
            let is_it = |task: &Task| task.name() == name;
            let is_there = self.members.iter().any(|it| is_it(it.canvas.task()));
            let reads_each =
                |step: &Step| step.per_frame && step.reads().iter().any(|it| it == name);
            let task = context.tasks().iter().find(|task| is_it(task));
            let Some(task) = task.filter(|_| !is_there || self.pipeline.leaves().any(reads_each))
            else {
                continue;
            };
            let mut frames: Vec<ClipFrame> =
                self.members.iter().map(|it| it.canvas.frame()).collect();
            frames.sort();
            frames.dedup();
            let delivered = self.members.iter().filter(|it| is_it(it.canvas.task()));
            frames.retain(|&frame| delivered.clone().all(|it| it.canvas.frame() != frame));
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
        let is_image = |member: &SampleCanvas<'_>| {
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

    /// Lets the flow with this index follow the image that it points into.
    fn give_target(&mut self, start: usize) -> Result<()> {
        let flow = self.members[start].canvas.task();
        let mut target = start;
        if let Some(blank) = self.target_of(start, flow.target_view())? {
            let canvas = &mut self.members[start].canvas;
            canvas.part_from_target();
            canvas.follow_target(blank.moves());
            target = self.push(blank, Role::TargetOf(start));
        }
        let target = Ok(target);
        self.flows.push(FlowEnds {
            flow,
            start,
            target,
        });
        Ok(())
    }

    /// Follows what a prediction of `flow` would point into, in each frame that lacks that flow.
    /// It would start in the best image of its view.
    fn add_targets_of_absent(&mut self, flow: &'a Task) {
        let mut starts = BTreeMap::new();
        for (index, SampleCanvas { canvas, role, .. }) in self.members.iter().enumerate() {
            let (task, frame) = (canvas.task(), canvas.frame());
            let has_frame = flow
                .frames()
                .is_none_or(|it| it.offsets().contains(&frame.offset));
            if *role == Role::Delivered
                && task.is_image()
                && task.view() == flow.view()
                && has_frame
            {
                let is_another = task.name() != flow.name();
                let candidate = (is_another, image_rank(task), index);
                let best = starts.entry(frame).or_insert(candidate);
                *best = candidate.min(*best);
            }
        }
        for (_, _, start) in starts.into_values().filter(|&(is_another, ..)| is_another) {
            let blank = self.target_of(start, flow.target_view());
            let target = blank.map(|it| it.map_or(start, |blank| self.push(blank, Role::StandIn)));
            self.flows.push(FlowEnds {
                flow,
                start,
                target,
            });
        }
    }

    /// A blank for the image that flow on a canvas points into, if the steps may move the two
    /// differently.
    fn target_of(&self, index: usize, target_view: Option<&'a str>) -> Result<Option<Canvas<'a>>> {
        let flow = &self.members[index].canvas;
        let task = flow.task();
        let parted_image = target_view.and_then(|view| self.parted_image(task.view(), view));
        if parted_image.is_none() && !self.pipeline.may_move(task) {
            return Ok(None);
        }
        let place = match target_view {
            None => ViewFrame::after(self.context, task.view(), flow.frame()),
            Some(view) => ViewFrame::new(self.context, Some(view), flow.frame()),
        };
        let size = self.size_at(flow, &place)?;
        let is_alike = parted_image.is_none() && size == flow.size().into();
        if is_alike && !self.pipeline.may_move_frames_apart() {
            return Ok(None);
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
        Ok(Some(target))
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
    fn size_at(&self, flow: &Canvas<'_>, place: &ViewFrame<'_>) -> Result<Size> {
        let size = Size::from(flow.size());
        let tasks = self.context.tasks();
        let offset = place.frame.offset;
        let own_image = views::image_of(tasks, flow.view());
        let mut other_image = views::image_of(tasks, place.view);
        let is_there = |it: &SampleCanvas<'_>| {
            it.role == Role::Delivered && it.canvas.frame().offset == offset
        };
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
