//! Which samples and tasks of a dataset are used, and how they are augmented.

use std::path::Path;

use candle_core::Device;
use candle_multitask::transform::{
    ColorJitter, Permute, RandomCrop, RandomFlip, RandomResize, Resize, Step,
};
use candle_multitask::{MultiTaskReader, Normalization, Representation, Result, Split, Task};

use crate::model::STRIDE;

/// The task that the model sees.
pub const INPUT: &str = "rgb";

const SIZE: [usize; 2] = [12 * STRIDE, 16 * STRIDE];
const CROP: [usize; 2] = [10 * STRIDE, 12 * STRIDE];

/// Both readers have [`INPUT`] as their first task, and the targets after it.
pub struct Readers {
    pub training: MultiTaskReader,
    pub held_out: MultiTaskReader,
}

pub fn open(root: &Path, device: &Device) -> Result<Readers> {
    let builder = MultiTaskReader::builder(root)
        .manifest()
        .normalization(Normalization::Standardization)
        .device(device);
    let mut whole = builder.clone().build()?;
    let own_split = held_out_split(&whole);
    if own_split.is_none() {
        whole = builder
            .define_split("train", every_fifth(&whole, false))
            .define_split("val", every_fifth(&whole, true))
            .build()?;
    }

    let targets = whole.representations().filter(|task| is_target(*task));
    let mut tasks = vec![INPUT];
    tasks.extend(targets.map(|task| task.name()));
    let reader = whole.with_tasks(tasks)?;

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

/// Every fifth sample if `held_out`, and otherwise all the rest.
fn every_fifth(reader: &MultiTaskReader, held_out: bool) -> Split {
    let numbered = reader.ids().enumerate();
    let chosen = numbered.filter(|(index, _)| (index % 5 == 4) == held_out);
    Split::ids(chosen.map(|(_, id)| id))
}

/// Flow is not a target, since it cannot be told from one frame.
fn is_target(task: &dyn Representation) -> bool {
    let geometry = task.geometry();
    geometry.is_image() && !geometry.is_color() && task.kind() != "Flow" && task.name() != INPUT
}
