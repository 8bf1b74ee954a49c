//! Losses that know about masks, and class weights.
//!
//! Each loss is an f32 scalar: the mean over what is valid, and 0 if nothing is. What is masked never reaches a
//! gradient, even if it is NaN.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use candle_multitask::loss;
//!
//! let prediction = Tensor::new(&[[[[1f32, 5.]]]], &Device::Cpu)?;
//! let target = Tensor::new(&[[[[3f32, f32::NAN]]]], &Device::Cpu)?;
//! let valid = Tensor::new(&[[[1u8, 0]]], &Device::Cpu)?;
//! assert_eq!(loss::masked_l1(&prediction, &target, &valid)?.to_scalar::<f32>()?, 2.0);
//! # Ok::<(), candle_multitask::Error>(())
//! ```

use candle_core::{DType, Device, Tensor};

use crate::dataset::statistics::TaskStatistics;
use crate::error::{Error, ErrorKind, Result};
use crate::task::values::IGNORED;
use crate::wording::shape;

/// Cross-entropy of `(B, C, H, W)` logits and `(B, H, W)` u32 labels, over the pixels that are not [`IGNORED`].
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    mean(&surprise(logits, labels)?, &labels.ne(IGNORED)?)
}

/// [`cross_entropy`] with a weight per class. As in PyTorch, it is divided by the sum of the pixels' weights.
pub fn weighted_cross_entropy(
    logits: &Tensor,
    labels: &Tensor,
    weights: &Tensor,
) -> Result<Tensor> {
    let surprise = surprise(logits, labels)?;
    if weights.dims() != [logits.dim(1)?] {
        return Err(Error::shape(format!(
            "weights of shape {} do not fit logits of shape {}",
            shape(weights.dims()),
            shape(logits.dims())
        )));
    }
    let weights = weights
        .to_dtype(DType::F32)?
        .contiguous()?
        .gather(&labels.flatten_all()?.contiguous()?, 0)?
        .reshape(labels.shape())?;
    mean(&(surprise * &weights)?, &weights)
}

/// −log p of each pixel's class, and 0 where it is ignored.
fn surprise(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    if labels.dtype() != DType::U32 || without_channels(logits) != Some(labels.dims().to_vec()) {
        let (labels, dtype) = (shape(labels.dims()), labels.dtype().as_str());
        return Err(Error::shape(format!(
            "logits of shape {} do not fit {dtype} labels of shape {labels}",
            shape(logits.dims())
        ))
        .with_help("give (B, C, H, W) logits and (B, H, W) u32 labels"));
    }
    let logits = only_valid(logits, &labels.ne(IGNORED)?.unsqueeze(1)?)?;
    Ok(candle_nn::ops::log_softmax(&logits, 1)?
        .contiguous()?
        .gather(&labels.unsqueeze(1)?.contiguous()?, 1)?
        .squeeze(1)?
        .neg()?)
}

/// The mean absolute error over valid values.
///
/// `valid` is a task's mask: `(B, H, W)` for `(B, C, H, W)` or `(B, H, W, C)` images, and `(B,)` for vectors.
/// If both fit, as when C, H and W are equal, the channels are taken to be first.
pub fn masked_l1(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let (prediction, target, valid, _) = masked(prediction, target, valid)?;
    mean(
        &(&prediction - target)?.abs()?,
        &valid.broadcast_as(prediction.shape())?,
    )
}

/// The mean of 1 − cos between predicted and true directions over valid pixels. Shapes are as for [`masked_l1`].
pub fn masked_cosine(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let (prediction, target, valid, channels) = masked(prediction, target, valid)?;
    // The small term keeps the gradient of a zero vector's length finite.
    let length = |vectors: &Tensor| (vectors.sqr()?.sum_keepdim(channels)? + 1e-12)?.sqrt();
    let cosine = ((&prediction * &target)?.sum_keepdim(channels)?
        / (length(&prediction)? * length(&target)?)?)?;
    mean(
        &only_valid(&(1.0 - &cosine)?, &valid)?,
        &valid.broadcast_as(cosine.shape())?,
    )
}

fn without_channels(values: &Tensor) -> Option<Vec<usize>> {
    let [batch, _, rest @ ..] = values.dims() else {
        return None;
    };
    Some([&[*batch], rest].concat())
}

/// Both tensors with 0 where they are masked, the mask shaped to broadcast over them, and the axis of their channels.
fn masked(
    prediction: &Tensor,
    target: &Tensor,
    valid: &Tensor,
) -> Result<(Tensor, Tensor, Tensor, usize)> {
    let (dims, mut mask) = (target.dims(), valid.dims().to_vec());
    let channels_first = without_channels(target).as_ref() == Some(&mask);
    if prediction.dims() != dims || !(channels_first || dims.starts_with(&mask)) {
        let shapes = [prediction, target, valid].map(|tensor| shape(tensor.dims()));
        return Err(Error::shape(format!(
            "a prediction {}, a target {} and a mask {} do not fit",
            shapes[0], shapes[1], shapes[2]
        )));
    }
    if channels_first {
        mask.insert(1, 1)
    } else {
        mask.resize(dims.len(), 1)
    }
    let valid = valid.ne(0u8)?.reshape(mask)?;
    Ok((
        only_valid(prediction, &valid)?,
        only_valid(target, &valid)?,
        valid,
        if channels_first {
            1
        } else {
            dims.len().saturating_sub(1)
        },
    ))
}

/// Selects and does not multiply, since 0 · NaN is NaN.
fn only_valid(values: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let values = values.to_dtype(DType::F32)?;
    Ok(valid
        .broadcast_as(values.shape())?
        .contiguous()?
        .where_cond(&values, &values.zeros_like()?)?)
}

fn mean(losses: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let total = weights.to_dtype(DType::F32)?.sum_all()?;
    let divisor = (&total + total.eq(0f32)?.to_dtype(DType::F32)?)?;
    Ok((losses.sum_all()? / divisor.detach())?)
}

/// How [`class_weights`] favours rare classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weighting {
    /// Every class weighs the same in all: the mean count over the class's count.
    InverseFrequency,
    /// The median count over the class's count.
    MedianFrequency,
    /// 1 / ln(1.02 + share), as in ENet, which stays below 51 however rare a class is.
    InverseLog,
}

/// An f32 weight per class for [`weighted_cross_entropy`]. A class that never occurs gets 0, and counts in no mean or median.
pub fn class_weights(
    statistics: &TaskStatistics,
    weighting: Weighting,
    device: &Device,
) -> Result<Tensor> {
    let mut seen: Vec<f64> = statistics
        .class_counts()
        .iter()
        .filter(|&&count| count > 0)
        .map(|&count| count as f64)
        .collect();
    if seen.is_empty() {
        return Err(Error::new(
            ErrorKind::Statistics,
            "the statistics have no labelled pixel",
        )
        .with_help("give those of a task with classes"));
    }
    seen.sort_by(f64::total_cmp);
    let (total, median) = (
        seen.iter().sum::<f64>(),
        seen[(seen.len() - 1) / 2].midpoint(seen[seen.len() / 2]),
    );
    let weight = |count: f64| match weighting {
        _ if count == 0.0 => 0.0,
        Weighting::InverseFrequency => total / seen.len() as f64 / count,
        Weighting::MedianFrequency => median / count,
        Weighting::InverseLog => 1.0 / (1.02 + count / total).ln(),
    };
    Ok(Tensor::from_iter(
        statistics
            .class_counts()
            .iter()
            .map(|&count| weight(count as f64) as f32),
        device,
    )?)
}
