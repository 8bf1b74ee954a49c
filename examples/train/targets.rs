//! The tasks that the model predicts, and the loss of each.

use candle_core::{DType, Result, Tensor};
use candle_multitask::{Batch, IGNORED, Task, loss};

/// Flow alone needs a second frame.
pub fn is_flow(task: &Task) -> bool {
    task.representation().kind() == "Flow"
}

pub fn loss(task: &Task, prediction: &Tensor, batch: &Batch) -> Result<Tensor> {
    let truth = &batch[task.name()];
    let loss = if task.is_classification() {
        loss::cross_entropy(prediction, &labels(truth)?)?
    } else if task.representation().geometry().is_unit_length() {
        loss::masked_cosine(prediction, truth, &valid(task, batch)?)?
    } else {
        loss::masked_l1(prediction, truth, &valid(task, batch)?)?
    };
    Ok(loss)
}

/// Class indices, also from one-hot or soft labels.
fn labels(truth: &Tensor) -> Result<Tensor> {
    if truth.dtype() == DType::U32 {
        return Ok(truth.clone());
    }
    let best = truth.argmax(1)?;
    let is_labelled = truth.max(1)?.gt(0f32)?;
    let ignored = Tensor::full(IGNORED, best.shape(), best.device())?;
    is_labelled.where_cond(&best, &ignored)
}

/// The task's mask, or else the pixels whose channels are all finite.
fn valid(task: &Task, batch: &Batch) -> Result<Tensor> {
    match batch.mask(task.name()) {
        Some(mask) => Ok(mask.clone()),
        None => batch[task.name()].abs()?.lt(f32::INFINITY)?.min(1),
    }
}
