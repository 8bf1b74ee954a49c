//! Running the steps once for a whole sample. No pixel is touched, unless a step asks for values.

use std::rc::Rc;

use super::canvas_set::{CanvasSet, Role, SampleCanvas};
use super::input::NoFiles;
use super::moves::{self, MoveKind};
use super::origin::{FirstCamera, MovedWorld};
use super::params::ReadValues;
use super::refusals::check_mirroring;
use super::rng::RngScope;
use super::step::{Op, Step, frames_on_moving_step};
use super::{
    Absent, Canvas, ClipFrame, DrawnStep, Input, Motion, OutputShape, Params, Pipeline, Random,
    SampleInputs, SampleRng, TaskInput, TaskPlan, Transform,
};
use crate::error::{Error, Result};
use crate::geometry::{Pose, Size};
use crate::task::Task;
use crate::task::values::Values;

/// The result of planning one sample.
pub(crate) struct SamplePlan {
    /// One for each input, in their order.
    pub tasks: Vec<TaskPlan>,
    /// The shape that each of [`Absent::images`] would be delivered in.
    pub fills: Vec<Result<OutputShape>>,
    pub steps: Vec<DrawnStep>,
}

/// Takes a sample through the steps. None of `inputs` may be blank.
pub(crate) fn plan_sample<'a>(
    pipeline: &'a Pipeline,
    mut inputs: SampleInputs<'a>,
    absent: &Absent<'a>,
    rng: &SampleRng,
) -> Result<SamplePlan> {
    let mut first = FirstCamera::shift_world(&mut inputs)?;
    let undelivered = first.as_mut().and_then(|it| it.undelivered.take());
    let mut planner = Planner::run(pipeline, inputs, undelivered, absent, rng)?;
    let world = first.map(|first| planner.turn_world(&first)).transpose()?;
    let fills = planner
        .set
        .fills()
        .map(|fill| fill?.image_shape())
        .collect();
    let flow_targets: Vec<_> = planner.set.flow_targets().collect();
    let steps = std::mem::take(&mut planner.steps);

    let mut tasks = Vec::new();
    for canvas in planner.into_delivered() {
        let task = canvas.task();
        tasks.extend(canvas.into_plan().map_err(task.blame())?);
    }
    for record in tasks.iter_mut().flat_map(|plan| &mut plan.record) {
        record.world = world.map(Box::new);
    }
    for (start, flow, warp) in flow_targets {
        if let Some(record) = tasks.get_mut(start).and_then(|plan| plan.record.as_mut()) {
            record.flow_targets.push((flow.to_owned(), warp));
        }
    }
    Ok(SamplePlan {
        tasks,
        fills,
        steps,
    })
}

/// The true values of the first of `inputs` after all steps.
pub(crate) fn true_values<'a>(
    pipeline: &'a Pipeline,
    inputs: SampleInputs<'a>,
    rng: &SampleRng,
) -> Result<Values> {
    let mut planner = Planner::run(pipeline, inputs, None, &Absent::default(), rng)?;
    let values = planner.set.members[0].canvas.true_values()?;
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
    pipeline: &'a Pipeline,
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
    let planner = Planner::run(pipeline, inputs, None, &Absent::default(), rng)?;
    Ok(planner.into_delivered().collect())
}

struct Planner<'a> {
    set: CanvasSet<'a>,
    /// What the delivered canvases have got so far.
    steps: Vec<DrawnStep>,
}

/// One step that holds no others, while it goes over the canvases.
struct StepRun<'a, 'step> {
    step: &'step Step,
    transform: &'step dyn Transform,
    rng: &'step SampleRng,
    /// The indices of the canvases that it is for.
    chosen: &'step [usize],
    /// One for each canvas.
    before: Vec<Progress>,
    read: Option<Rc<ReadValues>>,
    draws: Vec<Draw<'a>>,
}

/// What a step has drawn for some canvases.
struct Draw<'a> {
    scope: RngScope<'a>,
    /// The only size that it holds for, if it depends on that.
    size: Option<[usize; 2]>,
    params: Params,
    /// The numbers that `make_params` has left.
    random: Random,
    /// The indices of the delivered canvases that have got it.
    inputs: Vec<usize>,
}

/// How far a canvas had come before a step.
#[derive(Clone, Copy)]
struct Progress {
    moves: usize,
    size: [usize; 2],
}

impl<'a> Planner<'a> {
    /// Takes the tasks through all steps.
    fn run(
        pipeline: &'a Pipeline,
        inputs: SampleInputs<'a>,
        undelivered: Option<TaskInput<'a>>,
        absent: &Absent<'a>,
        rng: &SampleRng,
    ) -> Result<Self> {
        pipeline.check_has_shape()?;
        let mut planner = Self {
            set: CanvasSet::new(pipeline, inputs, undelivered, absent)?,
            steps: Vec::new(),
        };
        let everyone = planner.in_order_of_work();
        for (index, step) in pipeline.steps().iter().enumerate() {
            let planned = match &step.op {
                Op::Normalize(_) => planner.normalize(index),
                _ => planner.step(step, &[index], &rng.of_step(index), &everyone),
            };
            planned.map_err(step.blame(index))?;
        }
        planner.check_flipped_together()?;
        Ok(planner)
    }

    /// Makes the first camera, as the steps have left it, the world.
    fn turn_world(&mut self, camera: &FirstCamera<'_>) -> Result<MovedWorld> {
        let values = camera
            .index
            .map(|index| self.set.members[index].canvas.true_values());
        let matrix = values
            .transpose()?
            .flatten()
            .map(|it| it.to_f64())
            .transpose()?;
        let first = Pose::from_matrix(&matrix.unwrap_or(vec![f64::NAN; 16]));
        for SampleCanvas { canvas, .. } in &mut self.set.members {
            canvas
                .move_world(first.inverse())
                .map_err(canvas.task().blame())?;
        }
        Ok(MovedWorld {
            shift: camera.shift,
            first,
        })
    }

    fn into_delivered(self) -> impl Iterator<Item = Canvas<'a>> {
        let members = self.set.members.into_iter();
        let delivered = members.filter(|member| member.role == Role::Delivered);
        delivered.map(|member| member.canvas)
    }

    /// The canvases' indices. Flow needs its target to have moved, so targets come first. Images
    /// are next, so that an error names an image and not the camera that follows it.
    fn in_order_of_work(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.set.members.len()).collect();
        order.sort_by_key(|&index| {
            let member = &self.set.members[index];
            let is_target = matches!(member.role, Role::TargetOf(_));
            (!is_target, !member.canvas.task().is_image())
        });
        order
    }

    fn canvas(&self, index: usize) -> &Canvas<'a> {
        &self.set.members[index].canvas
    }

    fn delivered(&self) -> impl Iterator<Item = &Canvas<'a>> + Clone {
        let delivered = self
            .set
            .members
            .iter()
            .filter(|it| it.role == Role::Delivered);
        delivered.map(|member| &member.canvas)
    }

    fn normalize(&mut self, index: usize) -> Result<()> {
        let pipeline = self.set.pipeline;
        for SampleCanvas { canvas, .. } in &mut self.set.members {
            if let Some(scaling) = pipeline.normalization_at(index, canvas.task())? {
                canvas.normalize(scaling);
            }
        }
        Ok(())
    }

    /// Runs a step on those of the `candidates` that it applies to and is drawn for. `path` is its
    /// place, as in [`DrawnStep`].
    fn step(
        &mut self,
        step: &Step,
        path: &[usize],
        rng: &SampleRng,
        candidates: &[usize],
    ) -> Result<()> {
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
        chosen.retain(|&index| rng.runs(step.probability, self.scope(step, index)));

        match &step.op {
            Op::Transform(transform) => self.transform(step, path, &**transform, rng, &chosen),
            Op::OneOf(choices) => {
                for (number, inner) in choices.steps.iter().enumerate() {
                    let mut drawn = chosen.clone();
                    drawn.retain(|&index| {
                        rng.choice(&choices.weights, self.scope(step, index)) == number
                    });
                    let path = [path, &[number]].concat();
                    let planned = self.step(inner, &path, &rng.of_step(number), &drawn);
                    planned.map_err(inner.blame(number))?;
                }
                Ok(())
            }
            // The layout is the same for every sample, so the tasks know it already.
            Op::Normalize(_) | Op::Permute(_) => Ok(()),
        }
    }

    /// Who shares a draw with a canvas. In an unpaired step, a camera draws as its image does.
    fn scope(&self, step: &Step, index: usize) -> RngScope<'a> {
        let canvas = self.canvas(self.set.members[index].leader.unwrap_or(index));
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
        path: &[usize],
        transform: &dyn Transform,
        rng: &SampleRng,
        chosen: &[usize],
    ) -> Result<()> {
        if chosen.is_empty() {
            return Ok(());
        }
        // Such a step may compute some images, and all must keep the same padding.
        if matches!(step.motion(), Motion::None | Motion::Unknown) || !step.reads().is_empty() {
            self.set
                .members
                .iter_mut()
                .for_each(|it| it.canvas.close_frame());
        }
        let progress_of = |member: &SampleCanvas<'_>| Progress {
            moves: member.canvas.moves().len(),
            size: member.canvas.size(),
        };
        let mut run = StepRun {
            step,
            transform,
            rng,
            chosen,
            before: self.set.members.iter().map(progress_of).collect(),
            read: self.read_values(step, transform)?,
            draws: Vec::new(),
        };
        for &index in chosen {
            if self.set.members[index].fault.is_some() {
                continue;
            }
            match self.transform_canvas(&mut run, index) {
                Err(fault) if self.set.members[index].role == Role::StandIn => {
                    let steps = self.set.pipeline.steps_along(path).into_iter().zip(path);
                    let fault = steps.rfold(fault, |fault, (step, &at)| step.blame(at)(fault));
                    self.set.members[index].fault = Some(fault);
                }
                planned => planned?,
            }
        }
        for Draw { params, inputs, .. } in run.draws {
            if !inputs.is_empty() {
                let path = path.to_vec();
                self.steps.push(DrawnStep {
                    path,
                    params,
                    inputs,
                });
            }
        }
        self.bring_followers_along(chosen, &run.before)
    }

    /// Runs a step on one canvas, and refuses what would leave that at odds with the others.
    fn transform_canvas(&mut self, run: &mut StepRun<'a, '_>, index: usize) -> Result<()> {
        let (scope, grid) = (self.scope(run.step, index), self.set.grid);
        let SampleCanvas { canvas, role, .. } = &mut self.set.members[index];
        let (task, role) = (canvas.task(), *role);
        canvas.begin_step(run.read.clone(), run.step.motion(), grid);
        let applied = run.apply(canvas, scope, (role == Role::Delivered).then_some(index));
        canvas.end_step();

        let (step, before) = (run.step, run.before[index]);
        let canvas = self.canvas(index);
        let new_moves = canvas.moves()[before.moves..].to_vec();
        let is_cropped = (new_moves.iter()).any(|next| matches!(next.kind, MoveKind::Crop(_)));
        if is_cropped && step.paired && !step.per_frame {
            self.check_views_alike(index, run.chosen, &run.before)?;
        }
        applied.map_err(task.blame())?;
        if step.frames.is_some() && !new_moves.is_empty() {
            return Err(frames_on_moving_step());
        }
        if !new_moves.is_empty() || canvas.size() != before.size {
            check_motion(step.motion(), canvas).map_err(task.blame())?;
        }
        // Built-in steps have been checked already, but a user's own can only be checked here.
        if !canvas.is_blank() {
            for direction in moves::reversed(&new_moves) {
                let delivered: Vec<_> = self.delivered().map(Canvas::task).collect();
                check_mirroring(task, direction, self.set.context.tasks(), &delivered)?;
            }
        }
        if let Role::TargetOf(flow) = role {
            self.set.members[flow].canvas.follow_target(&new_moves);
        }
        Ok(())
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
        for SampleCanvas { canvas, .. } in &mut self.set.members {
            let task = canvas.task();
            if names.iter().any(|name| name == task.name())
                && let Some(values) = canvas.true_values().map_err(task.blame())?
            {
                read.push(task, canvas.frame(), values);
            }
        }
        Ok(Some(Rc::new(read)))
    }

    /// Moves the cameras and poses that a step has passed over, as it has moved their images.
    fn bring_followers_along(&mut self, chosen: &[usize], before: &[Progress]) -> Result<()> {
        for index in 0..self.set.members.len() {
            let Some(leader) = self.set.members[index].leader else {
                continue;
            };
            let task = self.canvas(index).task();
            if task.objects().is_some() && !self.canvas(leader).is_warp_known() {
                return Err(super::objects::moved_unseen().in_task(task.name()));
            }
            let moves = self.canvas(leader).moves()[before[leader].moves..].to_vec();
            let size = self.canvas(leader).size();
            let has_moved = !moves.is_empty() || size != before[leader].size;
            if has_moved && !chosen.contains(&index) {
                let canvas = &mut self.set.members[index].canvas;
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
            let SampleCanvas {
                canvas,
                role,
                leader,
                ..
            } = &self.set.members[index];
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
            self.set.members[index].role == Role::Delivered && self.canvas(index).task().is_image()
        };
        let extent = |index: usize| {
            let Progress { moves, size } = before[index];
            let canvas = self.canvas(index);
            let padding = moves::padding(&canvas.moves()[..moves]);
            (size, padding.map(|it| it * canvas.task().downscale()))
        };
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

impl<'a> StepRun<'a, '_> {
    /// Gives `canvas` the draw of its `scope`, which is made if this is the first to need it.
    fn apply(
        &mut self,
        canvas: &mut Canvas<'_>,
        scope: RngScope<'a>,
        input: Option<usize>,
    ) -> Result<()> {
        let size = canvas.size();
        let fits = |draw: &Draw<'_>| draw.scope == scope && draw.size.is_none_or(|it| it == size);
        let position = match self.draws.iter().rposition(fits) {
            Some(position) => position,
            None => {
                let inputs = canvas.step_inputs();
                let mut random = self.rng.numbers(scope);
                let params = self.transform.make_params(&inputs, &mut random)?;
                self.draws.push(Draw {
                    scope,
                    size: inputs.shown_size(),
                    params,
                    random,
                    inputs: Vec::new(),
                });
                self.draws.len() - 1
            }
        };
        let draw = &mut self.draws[position];
        draw.inputs.extend(input);
        if draw.params.is_none() {
            self.transform.apply(canvas, &mut draw.random.clone())
        } else {
            self.transform.transform(canvas, &draw.params)
        }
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
    Error::shape(cause).in_task(other.task().name()).with_help(
        "start the transforms with a `resize` to [height, width]; to keep an image smaller by \
             a whole factor, give it \"downscale\"",
    )
}
