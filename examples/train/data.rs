//! Which samples and tasks of a dataset are used, and how they are augmented.

use std::path::Path;

use candle_core::Device;
use candle_multitask::transform::{
    ColorJitter, Permute, RandomCrop, RandomFlip, RandomResize, Resize, Step,
};
use candle_multitask::{MultiTaskReader, Normalization, ReaderBuilder, Result, Split, Task};

use crate::input::INPUT;
use crate::model::STRIDE;
use crate::targets::is_flow;

const SIZE: [usize; 2] = [12 * STRIDE, 16 * STRIDE];
const CROP: [usize; 2] = [10 * STRIDE, 12 * STRIDE];

/// Both readers have [`INPUT`] as their first task, and the targets after it.
pub struct Readers {
    pub training: MultiTaskReader,
    pub held_out: MultiTaskReader,
}

pub fn open(root: &Path, allows_flow: bool, device: &Device) -> Result<Readers> {
    let mut builder = MultiTaskReader::builder(root)
        .manifest()
        .normalization(Normalization::Standardization)
        .device(device);
    let whole = builder.clone().build()?;
    let mut targets: Vec<Task> = whole.described_tasks().filter(is_target).collect();
    if !allows_flow {
        targets.retain(|task| !is_flow(task));
    }
    let needs_pairs = targets.iter().any(is_flow);

    let own_split = held_out_split(&whole);
    if own_split.is_none() {
        builder = with_a_fifth_held_out(builder, &whole, needs_pairs);
    }
    if needs_pairs && let Some(input) = whole.described_tasks().find(|task| task.name() == INPUT) {
        builder = builder.task(input.with_frames([0, 1]));
    }

    let mut tasks = vec![INPUT];
    tasks.extend(targets.iter().map(Task::name));
    let reader = builder.build()?.with_tasks(tasks)?;
    let mut training = reader.split("train")?;
    let mut held_out = reader.split(own_split.unwrap_or("val"))?;
    training.set_transforms([
        Resize::new(SIZE).into(),
        RandomResize::new([0.9, 1.2]).into(),
        RandomCrop::new(CROP).into(),
        RandomFlip::horizontal().into(),
        ColorJitter::new().brightness(0.2).saturation(0.1).into(),
        Permute::new().into(),
    ])?;
    held_out.set_transforms([Step::from(Resize::new(SIZE)), Permute::new().into()])?;
    Ok(Readers { training, held_out })
}

/// The tasks that the model predicts, in the order of its heads.
pub fn targets(reader: &MultiTaskReader) -> Result<Vec<&Task>> {
    Ok(reader.tasks()?.skip(1).collect())
}

/// The split to evaluate on, if the dataset has one and a training split too.
fn held_out_split(reader: &MultiTaskReader) -> Option<&'static str> {
    let has_split = |name: &str| reader.splits().any(|(split, _)| split == name);
    if !has_split("train") {
        return None;
    }
    let usual_names = ["val", "validation", "test"];
    usual_names.into_iter().find(|name| has_split(name))
}

/// Defines the splits `train` and `val`. Every fifth sample is held out, or the last fifth if the
/// model `needs_pairs`, since a pair never crosses from one split to another.
fn with_a_fifth_held_out(
    builder: ReaderBuilder,
    reader: &MultiTaskReader,
    needs_pairs: bool,
) -> ReaderBuilder {
    let mut training = Vec::new();
    let mut held_out = Vec::new();
    for (index, id) in reader.ids().enumerate() {
        let is_held_out = if needs_pairs {
            index >= reader.len() * 4 / 5
        } else {
            index % 5 == 4
        };
        if is_held_out {
            held_out.push(id);
        } else {
            training.push(id);
        }
    }
    builder
        .define_split("train", Split::ids(training))
        .define_split("val", Split::ids(held_out))
}

fn is_target(task: &Task) -> bool {
    let geometry = task.representation().geometry();
    task.is_delivered() && geometry.is_image() && !geometry.is_color() && task.name() != INPUT
}
