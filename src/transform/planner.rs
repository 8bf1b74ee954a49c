//! Running the steps once for a whole sample. No pixel is touched, unless a step asks for values.

use std::rc::Rc;

use super::canvas::ReadValues;
use super::input::NoFiles;
use super::layout::{Member, Role, lay_out, with_targets};
use super::rng::RngScope;
use super::step::{Op, Step, frames_on_moving_step};
use super::{
    Canvas, ClipFrame, Input, InverseTransform, Motion, OutputShape, Pipeline, SampleInputs,
    SampleRng, TaskInput, TaskPlan, Transform, mirroring, moves,
};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;

/// The plan of each task, in the order of `inputs`, none of which may be blank.
pub(crate) fn plan_sample(
    pipeline: &Pipeline,
    inputs: SampleInputs<'_>,
    rng: &SampleRng,
) -> Result<Vec<TaskPlan>> {
    let mut plans = Vec::new();
    for canvas in Planner::run(pipeline, inputs, rng)? {
        let task = canvas.task();
        plans.extend(canvas.into_plan().map_err(task.blame())?);
    }
    Ok(plans)
}

/// The true values of the first of `inputs` after all steps.
pub(crate) fn true_values(
    pipeline: &Pipeline,
    inputs: SampleInputs<'_>,
    rng: &SampleRng,
) -> Result<Values> {
    let values = Planner::run(pipeline, inputs, rng)?[0].true_values()?;
    values.ok_or_else(|| Error::shape("only the size of the image is known"))
}

/// The shapes in which images of these sizes would be delivered. It takes no pixels.
pub(crate) fn plan_shapes(
    pipeline: &Pipeline,
    images: &[(&Task, Size)],
    rng: &SampleRng,
) -> Result<Vec<OutputShape>> {
    let canvases = plan_blanks(pipeline, images, rng)?;
    let shape_of = |canvas: &Canvas<'_>| canvas.image_shape().map_err(canvas.task().blame());
    canvases.iter().map(shape_of).collect()
}

/// The canvases of images of these sizes after all steps, in their order.
pub(super) fn plan_blanks<'a>(
    pipeline: &Pipeline,
    images: &[(&'a Task, Size)],
    rng: &SampleRng,
) -> Result<Vec<Canvas<'a>>> {
    let blank = |&(task, size)| TaskInput {
        task,
        frame: ClipFrame::OWN,
        input: Input::Blank(size),
    };
    let inputs = SampleInputs {
        tasks: images.iter().map(blank).collect(),
        context: &NoFiles,
    };
    Planner::run(pipeline, inputs, rng)
}

/// The ways back for `task`, if it moves as the inputs with the indices `carriers` do.
pub(crate) fn plan_ways_back<'a>(
    pipeline: &Pipeline,
    inputs: SampleInputs<'a>,
    rng: &SampleRng,
    task: &'a Task,
    carriers: &[usize],
) -> Result<Vec<InverseTransform>> {
    let context = inputs.context;
    let mut members = lay_out(pipeline, inputs)?;
    if task.geometry().is_flow() {
        members = with_targets(members, pipeline, context, task, carriers)?;
    }
    for &index in carriers {
        members[index].canvas.prepare_way_back();
    }
    let mut planner = Planner {
        members,
        tasks: context.tasks(),
    };
    planner.run_steps(pipeline, rng)?;

    let inverse = |&index: &usize| {
        let is_target = |member: &Member<'_>| member.role == Role::TargetOf(index);
        let target = planner.members.iter().rposition(is_target).unwrap_or(index);
        planner.canvas(index).inverse(task, planner.canvas(target))
    };
    carriers.iter().map(inverse).collect()
}

struct Planner<'a> {
    members: Vec<Member<'a>>,
    /// All tasks of the dataset.
    tasks: &'a [Task],
}

/// How far a canvas had come before a step.
#[derive(Clone, Copy)]
struct Progress {
    moves: usize,
    size: [usize; 2],
    padding: [usize; 2],
}

impl<'a> Planner<'a> {
    /// Takes the tasks through all steps, and gives their canvases.
    fn run(
        pipeline: &Pipeline,
        inputs: SampleInputs<'a>,
        rng: &SampleRng,
    ) -> Result<Vec<Canvas<'a>>> {
        let mut planner = Self {
            tasks: inputs.context.tasks(),
            members: lay_out(pipeline, inputs)?,
        };
        planner.run_steps(pipeline, rng)?;
        planner.check_flipped_together()?;

        let members = planner.members.into_iter();
        let delivered = members.filter(|member| member.role == Role::Delivered);
        Ok(delivered.map(|member| member.canvas).collect())
    }

    fn run_steps(&mut self, pipeline: &Pipeline, rng: &SampleRng) -> Result<()> {
        let everyone = self.in_order_of_work();
        for (index, step) in pipeline.steps().iter().enumerate() {
            let planned = match &step.op {
                Op::Normalize(_) => self.normalize(pipeline, index),
                _ => self.step(step, &rng.of_step(index), &everyone),
            };
            planned.map_err(step.blame(index))?;
        }
        Ok(())
    }

    /// The canvases' indices. Flow needs its target to have moved, so targets come first. Images
    /// are next, so that an error names an image and not the camera that follows it.
    fn in_order_of_work(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.members.len()).collect();
        order.sort_by_key(|&index| {
            let member = &self.members[index];
            let is_target = matches!(member.role, Role::TargetOf(_));
            (!is_target, !member.canvas.task().is_image())
        });
        order
    }

    fn canvas(&self, index: usize) -> &Canvas<'a> {
        &self.members[index].canvas
    }

    fn delivered(&self) -> impl Iterator<Item = &Canvas<'a>> + Clone {
        let delivered = self.members.iter().filter(|it| it.role == Role::Delivered);
        delivered.map(|member| &member.canvas)
    }

    fn normalize(&mut self, pipeline: &Pipeline, index: usize) -> Result<()> {
        for Member { canvas, .. } in &mut self.members {
            if let Some(scaling) = pipeline.normalization_at(index, canvas.task())? {
                canvas.normalize(scaling);
            }
        }
        Ok(())
    }

    /// Runs a step on those of the `candidates` that it applies to and is drawn for.
    fn step(&mut self, step: &Step, rng: &SampleRng, candidates: &[usize]) -> Result<()> {
        let mut chosen = candidates.to_vec();
        chosen.retain(|&index| {
            let canvas = self.canvas(index);
            step.applies_to(canvas.task()) && step.applies_in(canvas.frame())
        });
        if let Op::Transform(transform) = &step.op
            && step.paired
            && transform.needs_equal_sizes()
        {
            self.check_equal_sizes(&chosen)?;
        }
        chosen.retain(|&index| rng.runs(step.probability, self.sharers(step, index)));

        match &step.op {
            Op::Transform(transform) => self.transform(step, &**transform, rng, &chosen),
            Op::OneOf(choices) => {
                for (number, inner) in choices.steps.iter().enumerate() {
                    let mut drawn = chosen.clone();
                    drawn.retain(|&index| {
                        rng.choice(&choices.weights, self.sharers(step, index)) == number
                    });
                    let planned = self.step(inner, &rng.of_step(number), &drawn);
                    planned.map_err(inner.blame(number))?;
                }
                Ok(())
            }
            // The layout is the same for every sample, so the tasks know it already.
            Op::Normalize(_) | Op::Permute(_) => Ok(()),
        }
    }

    /// Who shares a draw with a canvas. In an unpaired step, a camera draws as its image does.
    fn sharers(&self, step: &Step, index: usize) -> RngScope<'a> {
        let canvas = self.canvas(self.members[index].leader.unwrap_or(index));
        RngScope {
            task: if step.paired {
                ""
            } else {
                canvas.task().name()
            },
            frame: step.per_frame.then(|| (canvas.frame(), canvas.view())),
        }
    }

    fn transform(
        &mut self,
        step: &Step,
        transform: &dyn Transform,
        rng: &SampleRng,
        chosen: &[usize],
    ) -> Result<()> {
        if chosen.is_empty() {
            return Ok(());
        }
        let progress_of = |member: &Member<'_>| Progress {
            moves: member.canvas.moves().len(),
            size: member.canvas.size(),
            padding: member.canvas.padding(),
        };
        let before: Vec<Progress> = self.members.iter().map(progress_of).collect();
        let read = self.read_values(step, transform)?;

        for &index in chosen {
            let mut random = rng.numbers(self.sharers(step, index));
            let canvas = &mut self.members[index].canvas;
            let task = canvas.task();
            canvas.begin_step(read.clone());
            let applied = transform.apply(canvas, &mut random);
            canvas.end_step();
            if canvas.was_cropped() && step.paired && !step.per_frame {
                self.check_views_alike(index, chosen, &before)?;
            }
            applied.map_err(task.blame())?;

            let canvas = self.canvas(index);
            let new_moves = canvas.moves()[before[index].moves..].to_vec();
            if step.frames.is_some() && !new_moves.is_empty() {
                return Err(frames_on_moving_step());
            }
            if !new_moves.is_empty() || canvas.size() != before[index].size {
                check_motion(step.motion(), canvas).map_err(task.blame())?;
            }
            // Built-in steps have been checked already, but a user's own can only be checked here.
            if !canvas.is_blank() {
                for direction in moves::reversed(&new_moves) {
                    let delivered: Vec<_> = self.delivered().map(Canvas::task).collect();
                    mirroring::check(task, direction, self.tasks, &delivered)?;
                }
            }
            if let Role::TargetOf(flow) = self.members[index].role {
                self.members[flow].canvas.follow_target(&new_moves);
            }
        }
        self.bring_followers_along(chosen, &before)
    }

    /// The true values, as they stand, of the tasks that a step reads.
    fn read_values(
        &mut self,
        step: &Step,
        transform: &dyn Transform,
    ) -> Result<Option<Rc<ReadValues>>> {
        let names = transform.reads();
        if names.is_empty() {
            return Ok(None);
        }
        let mut read = ReadValues::new(step.per_frame);
        for Member { canvas, .. } in &mut self.members {
            let task = canvas.task();
            if names.iter().any(|name| name == task.name())
                && let Some(values) = canvas.true_values().map_err(task.blame())?
            {
                read.push(task.name(), canvas.frame(), values);
            }
        }
        Ok(Some(Rc::new(read)))
    }

    /// Moves the cameras and poses that a step has passed over, as it has moved their images.
    fn bring_followers_along(&mut self, chosen: &[usize], before: &[Progress]) -> Result<()> {
        for index in 0..self.members.len() {
            let Some(leader) = self.members[index].leader else {
                continue;
            };
            let moves = self.canvas(leader).moves()[before[leader].moves..].to_vec();
            let size = self.canvas(leader).size();
            let has_moved = !moves.is_empty() || size != before[leader].size;
            if has_moved && !chosen.contains(&index) {
                let canvas = &mut self.members[index].canvas;
                let task = canvas.task();
                canvas.follow(&moves, size.into()).map_err(task.blame())?;
            }
        }
        Ok(())
    }

    /// One draw on images of different sizes would put them out of line without a word.
    /// Only those of one view in one frame have to be in line.
    fn check_equal_sizes(&self, sharing: &[usize]) -> Result<()> {
        let mut firsts: Vec<&Canvas<'_>> = Vec::new();
        for &index in sharing {
            let Member {
                canvas,
                role,
                leader,
            } = &self.members[index];
            // A camera learns the size of its image only if some step may move the two.
            let is_led_camera = canvas.task().geometry().is_camera() && leader.is_some();
            let has_size = canvas.task().is_image() || is_led_camera;
            if !matches!(role, Role::Delivered | Role::Read) || !has_size {
                continue;
            }
            let is_beside = |first: &&&Canvas<'_>| {
                first.frame() == canvas.frame() && first.view() == canvas.view()
            };
            match firsts.iter().find(is_beside) {
                None => firsts.push(canvas),
                Some(first) if first.size() == canvas.size() => {}
                Some(first) => return Err(different_sizes(first, canvas)),
            }
        }
        Ok(())
    }

    /// One crop shows different places in views of different sizes, even if padding has made up
    /// the difference.
    fn check_views_alike(
        &self,
        cropped: usize,
        sharing: &[usize],
        before: &[Progress],
    ) -> Result<()> {
        let is_image = |index: usize| {
            self.members[index].role == Role::Delivered && self.canvas(index).task().is_image()
        };
        let extent = |index: usize| (before[index].size, before[index].padding);
        let canvas = self.canvas(cropped);
        let differs = |&&other: &&usize| {
            extent(other) != extent(cropped)
                && is_image(other)
                && self.canvas(other).frame() == canvas.frame()
                && self.canvas(other).view() != canvas.view()
        };
        let Some(&other) = sharing.iter().find(differs).filter(|_| is_image(cropped)) else {
            return Ok(());
        };
        let name = self.canvas(other).task().name();
        let [size, other_size] = [cropped, other].map(|index| Size::from(before[index].size));
        let difference = if size == other_size {
            format!("only padding has given it the size of {name:?}")
        } else {
            format!("it is {size}, but {name:?} is {other_size}")
        };
        let cause = format!("one crop would show different places in two views: {difference}");
        let help = "start the transforms with a `resize` to [height, width]; if the cameras are \
                    unrelated, give the crop \"per_frame\": true";
        Err(Error::shape(cause)
            .in_task(canvas.task().name())
            .with_help(help))
    }

    /// A flip mirrors the world of a pose, and a sample has only one world. The built-in flips are
    /// checked when the pipeline is built, and a user's own can only be checked here.
    fn check_flipped_together(&self) -> Result<()> {
        let mut canvases = self.delivered();
        let is_pose = |canvas: &&Canvas<'_>| canvas.task().geometry().is_pose();
        let Some(pose) = canvases.clone().find(is_pose) else {
            return Ok(());
        };
        let mirror = moves::mirror(pose.moves());
        let differs = |canvas: &&Canvas<'_>| {
            (canvas.task().is_image() || is_pose(canvas)) && moves::mirror(canvas.moves()) != mirror
        };
        let Some(other) = canvases.find(differs) else {
            return Ok(());
        };
        let cause = format!("it was not flipped together with {:?}", pose.task().name());
        Err(Error::config(cause)
            .in_task(other.task().name())
            .with_help("with a pose, let every flip be paired and apply to all tasks and frames"))
    }
}

/// Refuses a step that has moved `canvas` in a way that it has not declared. The canvases were laid
/// out by what it declared, so some would be left behind.
fn check_motion(declared: Motion, canvas: &Canvas<'_>) -> Result<()> {
    if declared == Motion::None {
        let help = "let Transform::motion say how it moves them, so that cameras can follow";
        return Err(Error::config("it moves pixels, but declares Motion::None").with_help(help));
    }
    if canvas.lacks_camera_of_target() {
        let cause = "it moves flow by its intrinsics, and the image that the flow points into may \
                     have others";
        let help = "let Transform::motion give Motion::CameraTurn";
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}

fn different_sizes(first: &Canvas<'_>, other: &Canvas<'_>) -> Error {
    let cause = format!(
        "it is {}, but {:?} is {}",
        Size::from(other.size()),
        first.task().name(),
        Size::from(first.size())
    );
    Error::shape(cause)
        .in_task(other.task().name())
        .with_help("start the transforms with a `resize` to [height, width]")
}
