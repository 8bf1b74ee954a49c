//! Each target task's loss, and its score beside that of the best constant guess.

use candle_core::{DType, Result, Tensor};
use candle_multitask::{Batch, IGNORED, Task, loss};

pub fn loss(task: &Task, prediction: &Tensor, batch: &Batch) -> Result<Tensor> {
    let (truth, geometry) = (&batch[task.name()], task.representation().geometry());
    Ok(if task.is_classification() {
        loss::cross_entropy(prediction, &labels(truth)?)?
    } else if geometry.is_unit_length() {
        loss::masked_cosine(prediction, truth, &valid(task, batch)?)?
    } else {
        loss::masked_l1(prediction, truth, &valid(task, batch)?)?
    })
}

/// Class indices, also from one-hot or soft labels.
fn labels(truth: &Tensor) -> Result<Tensor> {
    if truth.dtype() == DType::U32 {
        return Ok(truth.clone());
    }
    let best = truth.argmax(1)?;
    truth
        .max(1)?
        .gt(0f32)?
        .where_cond(&best, &Tensor::full(IGNORED, best.shape(), best.device())?)
}

/// The task's mask, or else where it is finite.
fn valid(task: &Task, batch: &Batch) -> Result<Tensor> {
    batch.mask(task.name()).map_or_else(
        || batch[task.name()].abs()?.lt(f32::INFINITY)?.min(1),
        |mask| Ok(mask.clone()),
    )
}

type Distance = fn(&[f32], &[f32]) -> f32;

/// The valid pixels of the held-out samples: what was predicted, and the truth. Labels have one channel.
#[derive(Default)]
pub struct Pixels(Vec<(Vec<f32>, Vec<f32>)>);

impl Pixels {
    pub fn add(&mut self, task: &Task, prediction: &Tensor, batch: &Batch) -> Result<()> {
        let (prediction, truth, valid) = if task.is_classification() {
            let labels = labels(&batch[task.name()])?;
            (
                prediction.argmax_keepdim(1)?,
                labels.unsqueeze(1)?,
                labels.ne(IGNORED)?,
            )
        } else {
            (
                task.restore(prediction)?,
                task.restore(&batch[task.name()])?,
                valid(task, batch)?,
            )
        };
        let rows = |values: Tensor| {
            values
                .to_dtype(DType::F32)?
                .permute((0, 2, 3, 1))?
                .flatten_to(2)?
                .to_vec2::<f32>()
        };
        let pairs = rows(prediction)?
            .into_iter()
            .zip(rows(truth)?)
            .zip(valid.flatten_all()?.to_vec1::<u8>()?);
        self.0
            .extend(pairs.filter(|(_, valid)| *valid == 1).map(|(pair, _)| pair));
        Ok(())
    }

    /// The name of the error, the model's, and that of the constant which is best on these very pixels.
    pub fn errors(&self, task: &Task) -> (&'static str, f64, f64) {
        let truths = |channel: usize| self.0.iter().map(move |(_, truth)| truth[channel]);
        let (name, constant, error): (_, Vec<f32>, Distance) = if task.is_classification() {
            let count = |class: &usize| truths(0).filter(|&label| label as usize == *class).count();
            (
                "share of wrong pixels",
                vec![(0..task.channels()).max_by_key(count).unwrap_or(0) as f32],
                |a, b| f32::from(a != b),
            )
        } else if task.representation().geometry().is_unit_length() {
            let sum = |channel| truths(channel).map(f64::from).sum::<f64>() as f32;
            (
                "1 - cosine",
                (0..task.channels()).map(sum).collect(),
                |a, b| 1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
            )
        } else {
            let distance = |a: &[f32], b: &[f32]| {
                a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / a.len() as f32
            };
            (
                "mean absolute error",
                (0..task.channels())
                    .map(|channel| median(truths(channel).collect()))
                    .collect(),
                distance,
            )
        };
        let mean = |guess: Option<&[f32]>| {
            self.0
                .iter()
                .map(|(predicted, truth)| f64::from(error(guess.unwrap_or(predicted), truth)))
                .sum::<f64>()
                / self.0.len() as f64
        };
        (name, mean(None), mean(Some(&constant)))
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn median(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f32::NAN)
}
