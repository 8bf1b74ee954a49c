//! Taking a user's own tensors through a pipeline, in the stages that a reader's samples take.

use candle_core::Tensor;

use super::buffers::{BufferOptions, TaskBuffers};
use super::{OutputKind, Sample, SlotId, mask_key};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::{
    Absent, ClipFrame, Input, Pipeline, SampleContext, SampleInputs, SampleRng, TaskInput,
    TaskPlan, TaskTensors, plan_sample,
};
use crate::wording;

impl Sample {
    /// This sample after `pipeline` and its tasks' normalization, as a reader would give it in
    /// epoch 0 of `seed`.
    ///
    /// The tensors hold true values, channels last, with NaN where there is no data or a mask says
    /// so. Each needs its task in `tasks`.
    ///
    /// ```
    /// use candle_core::{Device, Tensor};
    /// use candle_multitask::transform::{Pipeline, RandomFlip};
    /// use candle_multitask::{Flow, Sample, Task};
    ///
    /// let flow = Tensor::new(&[[[1f32, 2.], [3., 4.]]], &Device::Cpu)?;
    /// let sample = Sample::new("mine").with("flow", flow);
    /// let pipeline = Pipeline::new([RandomFlip::horizontal().probability(1.0).into()])?;
    /// let flipped = sample.transformed(&pipeline, &[Task::new(Flow::new("flow"))], 0)?;
    /// assert_eq!(flipped["flow"].to_vec3::<f32>()?, [[[-3., 4.], [-1., 2.]]]);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn transformed(&self, pipeline: &Pipeline, tasks: &[Task], seed: u64) -> Result<Self> {
        pipeline.check(tasks)?;
        let tensors = transform(self, pipeline, tasks, seed);
        Ok(self.with_tensors(tensors.map_err(|error| error.in_sample(self.id()))?))
    }
}

/// The tensors of `sample` after `pipeline`, each key with its new tensor.
fn transform(
    sample: &Sample,
    pipeline: &Pipeline,
    tasks: &[Task],
    seed: u64,
) -> Result<Vec<(String, Tensor)>> {
    refuse_unknown_keys(sample, tasks)?;
    let mut present = Vec::new();
    for task in tasks
        .iter()
        .filter(|task| sample.get(task.name()).is_some())
    {
        task.validate().map_err(task.blame())?;
        present.push(pipeline.delivering(task)?);
    }

    let mut inputs = Vec::new();
    for task in &present {
        let values = true_values(sample, task).map_err(task.blame())?;
        task.check_units_of_normalization(|| Ok(values.color_range().ok()))?;
        let input = Input::Values(values);
        inputs.push(TaskInput {
            task,
            frame: ClipFrame::OWN,
            input,
        });
    }
    let context = OwnTensors {
        sample,
        tasks: &present,
    };
    let inputs = SampleInputs {
        tasks: inputs,
        context: &context,
    };
    let rng = SampleRng::of_sample(seed, sample.id());
    let plans = plan_sample(pipeline, inputs, &Absent::default(), &rng)?.tasks;

    let mut tensors = Vec::new();
    for (task, plan) in present.iter().zip(plans) {
        let may_be_padded = task.needs_mask_for_holes() && pipeline.can_pad(task);
        let is_masked = task.is_masked(may_be_padded || sample.mask(task.name()).is_some());
        let written = write(sample, task, plan, is_masked).map_err(task.blame())?;
        tensors.push((task.name().to_owned(), written.values.get(0)?));
        if let Some(mask) = written.mask {
            tensors.push((mask_key(task.name()), mask.get(0)?));
        }
    }
    Ok(tensors)
}

fn refuse_unknown_keys(sample: &Sample, tasks: &[Task]) -> Result<()> {
    let names = tasks.iter().map(Task::name);
    for key in sample.keys() {
        if !names
            .clone()
            .any(|name| key == name || key == mask_key(name))
        {
            return Err(wording::unknown(ErrorKind::Config, "task", key, names));
        }
    }
    Ok(())
}

fn true_values(sample: &Sample, task: &Task) -> Result<Values> {
    let decoder = task.decoder();
    let values = decoder.adopt(&sample[task.name()])?;
    decoder.masked(values, sample.mask(task.name()))
}

/// A user's sample, with those of the tasks that it has.
struct OwnTensors<'a> {
    sample: &'a Sample,
    tasks: &'a [Task],
}

impl SampleContext for OwnTensors<'_> {
    fn tasks(&self) -> &[Task] {
        self.tasks
    }

    fn image_size(&self, image: &str, _: i32) -> Result<Size> {
        let size = Size::of_shape(self.sample[image].dims());
        size.ok_or_else(|| Error::shape("it is not an image").in_task(image))
    }

    fn probe(&self, name: &str, offset: i32) -> Result<Option<Input<'_>>> {
        match self.tasks.iter().find(|task| task.name() == name) {
            Some(task) if offset == 0 => Ok(Some(Input::Values(true_values(self.sample, task)?))),
            _ => Ok(None),
        }
    }
}

/// Runs a plan into a batch of one.
fn write(sample: &Sample, task: &Task, plan: TaskPlan, is_masked: bool) -> Result<TaskTensors> {
    let mut buffers = TaskBuffers::new(BufferOptions {
        kind: OutputKind::Tensors,
        slot_count: 1,
        dtype: task.dtype(),
        is_masked,
        converts_on_device: false,
        pinned: None,
        skips_samples: false,
    });
    let source = plan.source(|_| unreachable!("a user's values are in memory"))?;
    buffers.write(SlotId::new(0), plan, &source)?;
    buffers.write_lists()?;
    let shape = buffers.shapes().remove(0).expect("it has been written");
    let device = sample[task.name()].device();
    let buffers = buffers.complete(shape, |_| vec![0.0])?;
    buffers.into_tensors(device)
}
