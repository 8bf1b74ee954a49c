//! Taking a user's own tensors through a pipeline, in the stages that a reader's samples take.

use candle_core::Tensor;

use super::task_buffers::{BufferOptions, TaskBuffers};
use super::{Sample, SlotId, mask_key};
use crate::dataset::images_by_preference;
use crate::error::{ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::{
    CameraImage, Draws, Input, Pipeline, SampleInputs, TaskInput, TaskPlan, TaskTensors,
    plan_sample,
};
use crate::wording;

/// The tensors of `sample` after `pipeline`, each key with its new tensor.
pub(super) fn transform(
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
        let input = Input::Values(true_values(sample, task).map_err(task.blame())?);
        inputs.push(TaskInput { task, input });
    }
    let inputs = SampleInputs {
        tasks: inputs,
        camera_image: camera_image(sample, pipeline, &present)?,
    };
    let plans = plan_sample(pipeline, inputs, &Draws::of_sample(seed, sample.id()))?;

    let mut tensors = Vec::new();
    for (task, plan) in present.iter().zip(plans) {
        let written = write(sample, task, &plan).map_err(task.blame())?;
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

/// The best image among the sample's `tasks`, if its cameras need one.
fn camera_image<'a>(
    sample: &Sample,
    pipeline: &Pipeline,
    tasks: &'a [Task],
) -> Result<Option<CameraImage<'a>>> {
    let images = images_by_preference(tasks.iter().map(|task| (task, task)));
    let image = images.first().copied();
    if !pipeline.moves_cameras(tasks, image)? {
        return Ok(None);
    }
    Ok(image.and_then(|task| {
        let size = Size::of_shape(sample[task.name()].dims())?;
        Some(CameraImage { task, size })
    }))
}

/// Runs a plan into a batch of one.
fn write(sample: &Sample, task: &Task, plan: &TaskPlan) -> Result<TaskTensors> {
    let buffers = TaskBuffers::new(BufferOptions {
        slot_count: 1,
        dtype: task.dtype(),
        is_masked: task.is_masked(sample.mask(task.name()).is_some()),
        converts_on_device: false,
        skips_samples: false,
    });
    let source = plan.source(|_| unreachable!("a user's values are in memory"))?;
    buffers.write(SlotId::new(0), plan, &source)?;
    let device = sample[task.name()].device();
    buffers.into_tensors(plan.shape.clone(), |_| 0.0, device)
}
