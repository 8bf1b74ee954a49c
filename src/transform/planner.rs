//! Running the steps once for a whole sample. No pixel is touched, unless a step asks for values.

use super::step::{Op, Step};
use super::{
    CameraImage, Canvas, Input, OutputShape, Pipeline, SampleInputs, TaskInput, TaskPlan, Transform,
};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::runtime::digest::Digest;
use crate::runtime::random::{Extreme, Random};
use crate::task::Task;

/// The size of the canvas of something that belongs to no image.
const NO_IMAGE: Size = Size {
    height: 1,
    width: 1,
};

/// All random numbers of one sample in one epoch.
#[derive(Clone)]
pub(crate) struct Draws {
    key: Digest,
    extreme: Option<Extreme>,
}

impl Draws {
    /// `dataset` is the sample's number in a join, and `repeat` counts how often it has come before
    /// in the epoch.
    pub fn new(seed: u64, epoch: u64, id: &str, dataset: usize, repeat: u32) -> Self {
        let key = Digest::default()
            .text("transform")
            .numbers([seed, epoch])
            .text(id)
            .numbers([dataset as u64, repeat.into()]);
        Self { key, extreme: None }
    }

    /// Those of a sample that is on its own, in epoch 0.
    pub fn of_sample(seed: u64, id: &str) -> Self {
        Self::new(seed, 0, id, 0, 0)
    }

    /// Draws that take one end of every range, to find what only some epochs would.
    pub fn at_extreme(self, extreme: Extreme) -> Self {
        let extreme = Some(extreme);
        Self { extreme, ..self }
    }

    /// The numbers of the step at `index`. In a paired step, `task` is empty.
    fn of_step(&self, index: usize, task: &str) -> Random {
        let random = Random::new(&self.key.clone().number(index as u64).text(task));
        match self.extreme {
            Some(extreme) => random.at_extreme(extreme),
            None => random,
        }
    }
}

/// The plan of each task, in the order of `inputs`, none of which may be blank.
pub(crate) fn plan_sample(
    pipeline: &Pipeline,
    inputs: SampleInputs<'_>,
    draws: &Draws,
) -> Result<Vec<TaskPlan>> {
    let mut plans = Vec::new();
    for canvas in Planner::run(pipeline, inputs, draws)? {
        let task = canvas.task();
        plans.extend(canvas.into_plan().map_err(task.blame())?);
    }
    Ok(plans)
}

/// The shapes in which images of these sizes would be delivered. It takes no pixels.
pub(crate) fn plan_shapes(
    pipeline: &Pipeline,
    images: &[(&Task, Size)],
    draws: &Draws,
) -> Result<Vec<OutputShape>> {
    let blank = |&(task, size)| TaskInput {
        task,
        input: Input::Blank(size),
    };
    let inputs = SampleInputs {
        tasks: images.iter().map(blank).collect(),
        camera_image: None,
    };
    let canvases = Planner::run(pipeline, inputs, draws)?;
    let shape_of = |canvas: &Canvas<'_>| canvas.image_shape().map_err(canvas.task().blame());
    canvases.iter().map(shape_of).collect()
}

struct Planner<'a, 'b> {
    /// One for each task, and then one for the cameras' image if that is not among them.
    canvases: Vec<Canvas<'a>>,
    task_count: usize,
    /// The canvas that cameras follow.
    camera_image: Option<usize>,
    draws: &'b Draws,
}

impl<'a, 'b> Planner<'a, 'b> {
    /// Takes the tasks through all steps, and gives their canvases.
    fn run(
        pipeline: &Pipeline,
        inputs: SampleInputs<'a>,
        draws: &'b Draws,
    ) -> Result<Vec<Canvas<'a>>> {
        let mut planner = Self::new(inputs, draws)?;
        for (index, step) in pipeline.steps().iter().enumerate() {
            let planned = match &step.op {
                Op::Transform(transform) => planner.transform(index, step, &**transform),
                Op::Normalize(_) => planner.normalize(pipeline, index),
                // The layout is the same for every sample, so the tasks know it already.
                Op::Permute(_) => Ok(()),
            };
            planned.map_err(step.blame(index))?;
        }
        planner.canvases.truncate(planner.task_count);
        Ok(planner.canvases)
    }

    fn new(inputs: SampleInputs<'a>, draws: &'b Draws) -> Result<Self> {
        let mut canvases = Vec::new();
        for TaskInput { task, input } in inputs.tasks {
            let image_size = match inputs.camera_image {
                Some(image) if task.geometry().is_camera() => image.size,
                _ => NO_IMAGE,
            };
            canvases.push(Canvas::new(task, input, image_size).map_err(task.blame())?);
        }
        let task_count = canvases.len();

        let mut camera_image = None;
        if let Some(CameraImage { task, size }) = inputs.camera_image {
            let is_it = |canvas: &Canvas<'_>| canvas.task().name() == task.name();
            let index = canvases.iter().position(is_it).unwrap_or(task_count);
            if index == task_count {
                canvases.push(Canvas::new(task, Input::Blank(size), size)?);
            }
            camera_image = Some(index);
        }
        Ok(Self {
            canvases,
            task_count,
            camera_image,
            draws,
        })
    }

    fn normalize(&mut self, pipeline: &Pipeline, index: usize) -> Result<()> {
        for canvas in &mut self.canvases {
            if let Some(scaling) = pipeline.normalization_at(index, canvas.task())? {
                canvas.normalize(scaling);
            }
        }
        Ok(())
    }

    fn transform(&mut self, index: usize, step: &Step, transform: &dyn Transform) -> Result<()> {
        if step.paired && transform.needs_equal_sizes() {
            self.check_equal_sizes(step)?;
        }
        let image_before = self.camera_image.map(|image| {
            let canvas = &self.canvases[image];
            (canvas.moves().len(), canvas.size())
        });

        for canvas in self.images_first() {
            let task = self.canvases[canvas].task();
            if step.applies_to(task) {
                let draws_as = if step.paired { "" } else { self.draws_as(task) };
                let mut random = self.draws.of_step(index, draws_as);
                transform
                    .apply(&mut self.canvases[canvas], &mut random)
                    .map_err(task.blame())?;
            }
        }

        if let (Some(image), Some((moves, size))) = (self.camera_image, image_before) {
            self.bring_cameras_along(step, image, moves, size)?;
        }
        Ok(())
    }

    /// The canvases' indices, so that an error names an image and not the camera that follows it.
    fn images_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.canvases.len()).collect();
        order.sort_by_key(|&canvas| !self.canvases[canvas].task().is_image());
        order
    }

    /// The task whose numbers `task` gets in an unpaired step. A camera gets those of its image.
    fn draws_as(&self, task: &'a Task) -> &'a str {
        match self.camera_image {
            Some(image) if task.geometry().is_camera() => self.canvases[image].task().name(),
            _ => task.name(),
        }
    }

    /// Moves the cameras that a step has passed over, as it has moved their image.
    fn bring_cameras_along(
        &mut self,
        step: &Step,
        image: usize,
        moves_before: usize,
        size_before: [usize; 2],
    ) -> Result<()> {
        let moves = self.canvases[image].moves()[moves_before..].to_vec();
        let size = self.canvases[image].size();
        if moves.is_empty() && size == size_before {
            return Ok(());
        }
        for canvas in &mut self.canvases {
            let task = canvas.task();
            if task.geometry().is_camera() && !step.applies_to(task) {
                canvas.follow(&moves, size.into()).map_err(task.blame())?;
            }
        }
        Ok(())
    }

    /// One draw on images of different sizes would put them out of line without a word.
    fn check_equal_sizes(&self, step: &Step) -> Result<()> {
        let mut sharing = self
            .images_first()
            .into_iter()
            .filter(|&canvas| canvas < self.task_count)
            .map(|canvas| &self.canvases[canvas])
            .filter(|canvas| step.applies_to(canvas.task()))
            .filter(|canvas| !canvas.task().geometry().is_fixed());
        let Some(first) = sharing.next() else {
            return Ok(());
        };
        let Some(other) = sharing.find(|canvas| canvas.size() != first.size()) else {
            return Ok(());
        };
        let cause = format!(
            "it is {}, but {:?} is {}",
            Size::from(other.size()),
            first.task().name(),
            Size::from(first.size())
        );
        Err(Error::shape(cause)
            .in_task(other.task().name())
            .with_help("start the transforms with a `resize` to [height, width]"))
    }
}
