//! Losses that know about masks, class weights, and an upsampling that keeps gradients.
//!
//! Each loss is an f32 scalar: the mean over what is valid, and 0 if nothing is. What is masked
//! never reaches a gradient, even if it is NaN. Clips have their frames after the samples, as
//! batches do: `(B, T, C, H, W)` with a mask or labels of `(B, T, H, W)`.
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

use crate::array::fold_axis;
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::upsampled;
use crate::task::TaskStatistics;
use crate::task::values::IGNORED;
use crate::wording::shape;

/// Added to a squared length, so that the gradient of a zero vector's length is finite.
const TINY: f64 = 1e-12;
/// Probabilities in half precision may add up to this.
const LARGEST_SUM: f32 = 1.02;
/// Depths are raised to this before their logarithm is taken.
const SMALLEST_DEPTH: f32 = 1e-6;

/// Cross-entropy of `(B, [T,] C, H, W)` logits and `(B, [T,] H, W)` u32 labels, over the pixels
/// that are not [`IGNORED`]. For a [`Label`](crate::Label), they are `(B, C)` and `(B)`.
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let losses = negative_log_likelihoods(logits, labels)?;
    mean(&losses, &labels.ne(IGNORED)?)
}

/// [`cross_entropy`] with a weight per class.
///
/// As in PyTorch, it is divided by the sum of the pixels' weights.
pub fn weighted_cross_entropy(
    logits: &Tensor,
    labels: &Tensor,
    weights: &Tensor,
) -> Result<Tensor> {
    let losses = negative_log_likelihoods(logits, labels)?;
    if weights.dims() != [logits.dim(channel_axis_before(labels))?] {
        return Err(Error::shape(format!(
            "weights of shape {} do not fit logits of shape {}",
            shape(weights.dims()),
            shape(logits.dims())
        )));
    }
    let class_weights = weights.to_dtype(DType::F32)?.contiguous()?;
    let flat_labels = labels.flatten_all()?.contiguous()?;
    // `gather` gives 0 for an ignored label.
    let pixel_weights = class_weights
        .gather(&flat_labels, 0)?
        .reshape(labels.shape())?;
    mean(&(losses * &pixel_weights)?, &pixel_weights)
}

/// Cross-entropy of `(B, [T,] C, H, W)` logits and probabilities of the same shape, such as one-hot
/// or soft labels. A pixel counts by the sum of its probabilities, which is 0 where it is ignored.
pub fn soft_cross_entropy(logits: &Tensor, probabilities: &Tensor) -> Result<Tensor> {
    if logits.dims() != probabilities.dims() || logits.rank() < 2 {
        let (found, expected) = (shape(logits.dims()), shape(probabilities.dims()));
        let cause = format!("logits of shape {found} do not fit probabilities of shape {expected}");
        return Err(Error::shape(cause).with_help("give both as (B, [T,] C, H, W)"));
    }
    let class_axis = logits.rank().saturating_sub(3).max(1);
    let probabilities = probabilities.to_dtype(DType::F32)?;
    let sums = fold_axis(&probabilities, class_axis, Tensor::add)?;
    if any(&sums.gt(LARGEST_SUM)?)? || any(&probabilities.lt(0f32)?)? {
        let cause = format!("the targets are no probabilities along axis {class_axis}");
        let help = "deliver one-hot labels with their classes first, by a `permute` step";
        return Err(Error::config(cause).with_help(help));
    }
    let logits = zero_where_invalid(logits, &sums.gt(0f32)?)?;
    let (lowered, log_total) = log_softmax_in_parts(&logits, class_axis)?;
    let expected = fold_axis(&(lowered * probabilities)?, class_axis, Tensor::add)?;
    mean(&((log_total * &sums)? - expected)?, &sums)
}

/// Cross-entropy of `(B, [T,] 1, H, W)` logits for class 1, and `(B, [T,] H, W)` u32 labels of two
/// classes, over the pixels that are not [`IGNORED`].
#[doc(alias = "binary_cross_entropy_with_logits")]
pub fn binary_cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let class_axis = class_axis_of(logits, labels)?;
    check_labels(labels, 2)?;
    if logits.dim(class_axis)? != 1 {
        let cause = format!(
            "logits of shape {} have several channels",
            shape(logits.dims())
        );
        return Err(Error::shape(cause).with_help("give one, or use `cross_entropy`"));
    }
    cross_entropy(&against_zero(logits, class_axis)?, labels)
}

/// As [`binary_cross_entropy`], for a target from 0 to 1, such as a map of edges. Shapes are as for
/// [`masked_l1`].
pub fn masked_binary_cross_entropy(
    logits: &Tensor,
    target: &Tensor,
    valid: &Tensor,
) -> Result<Tensor> {
    let masked = Masked::new(logits, target, valid)?;
    let target = &masked.target;
    if any(&target.lt(0f32)?)? || any(&target.gt(LARGEST_SUM)?)? {
        let help = "scale the task to that range, and set its \"normalization\" to \"none\"";
        return Err(Error::config("the target does not lie from 0 to 1").with_help(help));
    }
    let both = against_zero(&masked.prediction.unsqueeze(0)?, 0)?;
    let (lowered, log_total) = log_softmax_in_parts(&both, 0)?;
    let log_of = |class: usize| lowered.get(class)? - log_total.get(0)?;
    let losses = ((target - 1.0)? * log_of(0)?)?.sub(&(target * log_of(1)?)?)?;
    let valid = masked.valid.broadcast_as(losses.shape())?;
    mean(&zero_where_invalid(&losses, &valid)?, &valid)
}

/// One channel of logits as two, whose softmax is the sigmoid and its complement.
fn against_zero(logits: &Tensor, axis: usize) -> Result<Tensor> {
    Ok(Tensor::cat(&[&logits.zeros_like()?, logits], axis)?)
}

/// The soft Dice loss: 1 − 2 Σ p·g / (Σ p + Σ g), as a mean over the classes that the labels have.
///
/// The sums are over the pixels of the whole batch that are not [`IGNORED`]. Shapes are as for
/// [`cross_entropy`]. One channel holds the logits of class 1, which then is the only one to count.
pub fn dice(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let class_axis = class_axis_of(logits, labels)?;
    let channels = logits.dim(class_axis)?;
    check_labels(labels, channels.max(2))?;
    let labels = labels.unsqueeze(class_axis)?;
    let valid = labels.ne(IGNORED)?;
    let mut logits = zero_where_invalid(logits, &valid)?;
    let first = usize::from(channels == 1);
    if channels == 1 {
        logits = against_zero(&logits, class_axis)?;
    }
    let (lowered, log_total) = log_softmax_in_parts(&logits, class_axis)?;
    let log_totals = Tensor::cat(&vec![log_total; channels], class_axis)?;
    let probabilities = (lowered.narrow(class_axis, first, channels)? - log_totals)?.exp()?;

    let by_class = |values: &Tensor| values.transpose(0, class_axis)?.flatten_from(1);
    let predicted = by_class(&zero_where_invalid(&probabilities, &valid)?)?;
    let classes = Tensor::arange(first as u32, (first + channels) as u32, labels.device())?;
    let truth = by_class(&labels)?.broadcast_eq(&classes.unsqueeze(1)?)?;
    let truth = truth.to_dtype(DType::F32)?;
    let occurs = truth.sum(1)?.gt(0f32)?;
    let totals = (predicted.sum(1)? + truth.sum(1)?)?;
    let totals = occurs.where_cond(&totals, &totals.ones_like()?)?;
    let scores = (((predicted * truth)?.sum(1)? * 2.0)? / totals)?;
    mean(&zero_where_invalid(&(1.0 - scores)?, &occurs)?, &occurs)
}

/// Enlarges the last two axes to `[height, width]` and keeps gradients, which candle's own bilinear
/// resize does not. It equals PyTorch's `interpolate` in the mode `bilinear`.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use candle_multitask::loss;
///
/// let coarse = Tensor::new(&[[0f32, 4.]], &Device::Cpu)?;
/// assert_eq!(loss::upsample(&coarse, [1, 4])?.to_vec2::<f32>()?, [[0., 1., 3., 4.]]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[doc(alias = "interpolate")]
pub fn upsample(values: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let grows = match *values.dims() {
        [.., height, width] => height <= size[0] && width <= size[1],
        _ => false,
    };
    if !grows || values.elem_count() == 0 || !values.dtype().is_float() {
        let (dtype, found) = (values.dtype().as_str(), shape(values.dims()));
        let cause = format!("{dtype} values of shape {found} cannot be enlarged to {size:?}");
        return Err(Error::shape(cause).with_help("give floats that end in a height and a width"));
    }
    let enlarged = upsampled(
        &values.to_dtype(DType::F32)?,
        values.rank() - 2,
        size.into(),
    )?;
    Ok(enlarged.to_dtype(values.dtype())?)
}

/// Refuses a label that is neither ignored nor one of the classes.
fn check_labels(labels: &Tensor, classes: usize) -> Result<()> {
    if any(&(labels.ge(classes as u32)? * labels.ne(IGNORED)?)?)? {
        let cause = format!("the labels have more than the {classes} classes of the logits");
        let help = "give logits for every class, or gather the classes with a `remap` task";
        return Err(Error::new(ErrorKind::Label, cause).with_help(help));
    }
    Ok(())
}

/// Whether any of the flags is set. This waits for the device.
fn any(flags: &Tensor) -> Result<bool> {
    Ok(flags.to_dtype(DType::F32)?.sum_all()?.to_scalar::<f32>()? > 0.0)
}

/// The axis of the logits that the labels lack, if the two fit.
fn class_axis_of(logits: &Tensor, labels: &Tensor) -> Result<usize> {
    if labels.dtype() != DType::U32 || !matches_without_channel_axis(logits, labels) {
        return Err(Error::shape(format!(
            "logits of shape {} do not fit {} labels of shape {}",
            shape(logits.dims()),
            labels.dtype().as_str(),
            shape(labels.dims())
        ))
        .with_help("give (B, [T,] C, H, W) logits and (B, [T,] H, W) u32 labels"));
    }
    Ok(channel_axis_before(labels))
}

/// −log p of each pixel's class, and 0 where it is ignored.
fn negative_log_likelihoods(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let class_axis = class_axis_of(logits, labels)?;
    let labels = labels.unsqueeze(class_axis)?.contiguous()?;
    let logits = zero_where_invalid(logits, &labels.ne(IGNORED)?)?;
    let (lowered, log_total) = log_softmax_in_parts(&logits, class_axis)?;
    let losses = (log_total - lowered.contiguous()?.gather(&labels, class_axis)?)?;
    Ok(zero_where_invalid(&losses, &labels.ne(IGNORED)?)?.squeeze(class_axis)?)
}

/// The logits less their largest, and what log-softmax subtracts from those. Broadcasting the
/// second would put a reduction over the classes into the backward pass.
fn log_softmax_in_parts(logits: &Tensor, axis: usize) -> Result<(Tensor, Tensor)> {
    let largest = fold_axis(&logits.detach(), axis, |a, b| a.maximum(b))?;
    let lowered = logits.broadcast_sub(&largest)?;
    let total = fold_axis(&lowered.exp()?, axis, Tensor::add)?;
    Ok((lowered, total.log()?))
}

/// The mean absolute error over valid values.
///
/// `valid` is a task's mask: `(B, [T,] H, W)` for images with the channels before or after H and W,
/// `(B, [T])` for vectors, and `(B, [T,] N)` for lists.
///
/// It may also have an axis of length 1 in place of the channels. That is needed where C, H and W
/// are all equal, and so for clips of lists, whose T, N and C may be.
pub fn masked_l1(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let masked = Masked::new(prediction, target, valid)?;
    let errors = (masked.prediction - masked.target)?.abs()?;
    mean(&errors, &masked.valid.broadcast_as(errors.shape())?)
}

/// The mean squared error over valid values. Shapes are as for [`masked_l1`].
#[doc(alias("mse", "masked_l2"))]
pub fn masked_mse(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let masked = Masked::new(prediction, target, valid)?;
    let errors = (masked.prediction - masked.target)?.sqr()?;
    mean(&errors, &masked.valid.broadcast_as(errors.shape())?)
}

/// The mean of 1 − cos between predicted and true directions, over valid pixels.
///
/// Shapes are as for [`masked_l1`].
pub fn masked_cosine(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let masked = Masked::new(prediction, target, valid)?;
    let axis = masked.vector_axis()?;
    let length = |vectors: &Tensor| (fold_axis(&vectors.sqr()?, axis, Tensor::add)? + TINY)?.sqrt();

    let dot_products = fold_axis(&(&masked.prediction * &masked.target)?, axis, Tensor::add)?;
    let lengths = (length(&masked.prediction)? * length(&masked.target)?)?;
    let cosines = (dot_products / lengths)?;
    let losses = zero_where_invalid(&(1.0 - cosines)?, &masked.valid)?;
    mean(&losses, &masked.valid.broadcast_as(losses.shape())?)
}

/// The scale-invariant error of Eigen et al.: √(mean d² − λ · (mean d)²), with d = ln p − ln g.
///
/// The means are over the valid pixels of the whole batch, and λ is `variance_weight`, from 0 to 1.
/// With 0.5 it is the loss of Depth Anything V2, and with 0.85 a tenth of that of BTS.
///
/// Both depths are in true units, as [`Task::restore`](crate::Task::restore) gives them. A valid
/// target below 0 is refused, and one of 0 does not count. A prediction below 1e-6 counts as 1e-6
/// and gets no gradient, so the model should end in an exponential or the like. Shapes are as for
/// [`masked_l1`].
///
/// ```
/// use candle_core::{Device, Tensor};
/// use candle_multitask::loss;
///
/// let target = Tensor::new(&[[[[1f32, 4.]]]], &Device::Cpu)?;
/// let valid = Tensor::new(&[[[1u8, 1]]], &Device::Cpu)?;
/// let twice_as_far = loss::masked_silog(&(&target * 2.0)?, &target, &valid, 1.0)?;
/// assert!(twice_as_far.to_scalar::<f32>()? < 1e-6);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
pub fn masked_silog(
    prediction: &Tensor,
    target: &Tensor,
    valid: &Tensor,
    variance_weight: f64,
) -> Result<Tensor> {
    if !(0.0..=1.0).contains(&variance_weight) {
        let cause = format!("the variance weight cannot be {variance_weight}");
        return Err(Error::config(cause).with_help("give one from 0 to 1, such as 0.5 or 0.85"));
    }
    let masked = Masked::new(prediction, target, valid)?;
    // A target that is masked is 0 by now.
    check_true_depths(&masked.target)?;
    let counts = masked.target.gt(0f32)?;
    let errors = (log_of_depths(&masked.prediction)? - log_of_depths(&masked.target)?)?;
    let errors = zero_where_invalid(&errors, &counts)?;

    // Written as variance + (1 − λ) · mean², which rounding cannot make negative.
    let mean_error = mean(&errors, &counts)?;
    let deviations = zero_where_invalid(&errors.broadcast_sub(&mean_error)?, &counts)?;
    let variance = mean(&deviations.sqr()?, &counts)?;
    root(&(variance + (mean_error.sqr()? * (1.0 - variance_weight))?)?)
}

/// Standardized depths are negative in half of their pixels, which would silently not count.
fn check_true_depths(depths: &Tensor) -> Result<()> {
    if any(&depths.lt(0f32)?)? {
        let cause = "the target has negative depths, so it is not in true units";
        let help = "give the prediction and the target to `Task::restore` first";
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}

fn log_of_depths(depths: &Tensor) -> Result<Tensor> {
    let smallest = Tensor::full(SMALLEST_DEPTH, depths.shape(), depths.device())?;
    let is_too_small = depths.lt(SMALLEST_DEPTH)?;
    Ok(is_too_small.where_cond(&smallest, depths)?.log()?)
}

/// The end-point error of flow: the mean length of the difference, over valid pixels.
///
/// It is in the units of its arguments, which are pixels after
/// [`Task::restore`](crate::Task::restore). Shapes are as for [`masked_l1`].
///
/// ```
/// use candle_core::{Device, Tensor};
/// use candle_multitask::loss;
///
/// let target = Tensor::new(&[[[[3f32]], [[4.]]]], &Device::Cpu)?;
/// let valid = Tensor::new(&[[[1u8]]], &Device::Cpu)?;
/// let error = loss::masked_epe(&target.zeros_like()?, &target, &valid)?;
/// assert_eq!(error.to_scalar::<f32>()?, 5.0);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
pub fn masked_epe(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let masked = Masked::new(prediction, target, valid)?;
    let axis = masked.vector_axis()?;
    let squares = (masked.prediction - masked.target)?.sqr()?;
    let lengths = root(&fold_axis(&squares, axis, Tensor::add)?)?;
    mean(&lengths, &masked.valid.broadcast_as(lengths.shape())?)
}

/// The square root, with a gradient of 0 at 0, where it would be infinite.
fn root(squares: &Tensor) -> Result<Tensor> {
    let is_not_zero = squares.ne(0f32)?;
    let roots = is_not_zero
        .where_cond(squares, &squares.ones_like()?)?
        .sqrt()?;
    zero_where_invalid(&roots, &is_not_zero)
}

/// A prediction and its target as f32, with 0 where they are masked.
struct Masked {
    prediction: Tensor,
    target: Tensor,
    /// The mask, shaped to broadcast over them.
    valid: Tensor,
    /// The one axis that the mask lacks, if it lacks just one.
    channel_axis: Option<usize>,
}

impl Masked {
    fn new(prediction: &Tensor, target: &Tensor, valid: &Tensor) -> Result<Self> {
        let Some((mask_shape, channel_axis)) =
            fit_mask(target, valid)?.filter(|_| prediction.dims() == target.dims())
        else {
            return Err(Error::shape(format!(
                "a prediction {}, a target {} and a mask {} do not fit",
                shape(prediction.dims()),
                shape(target.dims()),
                shape(valid.dims())
            ))
            .with_help("give the prediction the shape of the task, and the mask as delivered"));
        };
        let valid = valid.ne(0u8)?.reshape(mask_shape)?;
        Ok(Self {
            prediction: zero_where_invalid(prediction, &valid)?,
            target: zero_where_invalid(target, &valid)?,
            valid,
            channel_axis,
        })
    }

    /// The axis along which the components of each vector lie.
    fn vector_axis(&self) -> Result<usize> {
        self.channel_axis.ok_or_else(|| {
            let target = shape(self.target.dims());
            let cause = format!("the mask does not tell which axis of {target} has the channels");
            Error::shape(cause).with_help("give a mask with all axes of the target but that one")
        })
    }
}

/// The shape in which `valid` broadcasts over `target`, and the one axis that it lacks, if it lacks
/// just one. It is `None` if the two do not fit.
fn fit_mask(target: &Tensor, valid: &Tensor) -> Result<Option<(Vec<usize>, Option<usize>)>> {
    let (sides, mut mask) = (target.dims(), valid.dims().to_vec());
    if mask.len() == sides.len() {
        let lacking: Vec<_> = (0..mask.len())
            .filter(|&it| mask[it] != sides[it])
            .collect();
        return Ok(match lacking[..] {
            [] => Some((mask, None)),
            [axis] if mask[axis] == 1 => Some((mask, Some(axis))),
            _ => None,
        });
    }
    // The mask of a clip of vectors has two axes too, and those are always the leading ones.
    let are_first = mask.len() > 2 && matches_without_channel_axis(target, valid);
    let are_last = sides.starts_with(&mask);
    if are_first && are_last && sides.last() != Some(&1) {
        let cause = format!("the channels of {} could be first or last", shape(sides));
        return Err(Error::shape(cause)
            .with_help("give the mask an axis of length 1 in their place, with `unsqueeze`"));
    }
    let axis = if are_first {
        channel_axis_before(valid)
    } else {
        mask.len()
    };
    let lacks_one = sides.len() == mask.len() + 1;
    mask.splice(
        axis..axis,
        vec![1; sides.len().saturating_sub(valid.rank())],
    );
    Ok((are_first || are_last).then_some((mask, lacks_one.then_some(axis))))
}

/// Where channels that come first lie in the values that `per_pixel` belongs to: before the height
/// and the width, but never before the samples.
fn channel_axis_before(per_pixel: &Tensor) -> usize {
    per_pixel.rank().saturating_sub(2).max(1)
}

/// Whether `values` is `(B, [T,] C, …)` and `per_pixel` is `(B, [T,] …)`.
fn matches_without_channel_axis(values: &Tensor, per_pixel: &Tensor) -> bool {
    match values
        .dims()
        .split_at_checked(channel_axis_before(per_pixel))
    {
        Some((leading, [_channels, size @ ..])) => [leading, size].concat() == per_pixel.dims(),
        _ => false,
    }
}

/// This selects and does not multiply, since 0 · NaN is NaN.
fn zero_where_invalid(values: &Tensor, valid: &Tensor) -> Result<Tensor> {
    let values = values.to_dtype(DType::F32)?;
    let valid = valid.broadcast_as(values.shape())?.contiguous()?;
    Ok(valid.where_cond(&values, &values.zeros_like()?)?)
}

/// The sum of the losses over the sum of the weights, or over 1 if that is 0.
fn mean(losses: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let total = weights.to_dtype(DType::F32)?.sum_all()?;
    // An `if` on the total would have to wait for the device.
    let one_if_zero = total.eq(0f32)?.to_dtype(DType::F32)?;
    let divisor = (total + one_if_zero)?.detach();
    Ok((losses.sum_all()? / divisor)?)
}

/// How [`class_weights`] favours rare classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weighting {
    /// Every class weighs the same in all: the mean count over the class's count.
    InverseFrequency,
    /// The median frequency over the class's, as in Eigen and Fergus. A class's frequency is its
    /// share of the pixels of those images that contain it.
    MedianFrequency,
    /// 1 / ln(1.02 + share), as in ENet, which stays below 51 however rare a class is.
    InverseLog,
}

/// An f32 weight per class for [`weighted_cross_entropy`].
///
/// A class that never occurs gets 0, and counts in no mean or median.
pub fn class_weights(
    statistics: &TaskStatistics,
    weighting: Weighting,
    device: &Device,
) -> Result<Tensor> {
    let amounts: Vec<f64> = match weighting {
        Weighting::MedianFrequency => frequencies(statistics)?,
        _ => statistics
            .class_counts()
            .iter()
            .map(|&count| count as f64)
            .collect(),
    };
    let mut occurring = amounts.clone();
    occurring.retain(|&amount| amount > 0.0);
    if occurring.is_empty() {
        let cause = "the statistics have no labelled pixel";
        let help = "give those of a task with classes";
        return Err(Error::new(ErrorKind::Statistics, cause).with_help(help));
    }
    occurring.sort_by(f64::total_cmp);
    let classes = occurring.len();
    let total: f64 = occurring.iter().sum();
    let mean = total / classes as f64;
    let median = occurring[(classes - 1) / 2].midpoint(occurring[classes / 2]);

    let weight = |amount: f64| match weighting {
        _ if amount == 0.0 => 0.0,
        Weighting::InverseFrequency => mean / amount,
        Weighting::MedianFrequency => median / amount,
        Weighting::InverseLog => 1.0 / (1.02 + amount / total).ln(),
    };
    let weights = amounts.into_iter().map(|amount| weight(amount) as f32);
    Ok(Tensor::from_iter(weights, device)?)
}

/// Each class's share of the pixels of the images that contain it.
fn frequencies(statistics: &TaskStatistics) -> Result<Vec<f64>> {
    let (counts, pixels) = (statistics.class_counts(), statistics.image_pixels());
    let pairs = counts.iter().zip(pixels);
    if counts.len() != pixels.len() || pairs.clone().any(|(count, pixels)| count > pixels) {
        let cause = "the statistics have no \"image_pixels\" that fit their classes, which median \
                     frequencies need";
        let help = "compute them again with `MultiTaskReader::statistics` or `multitask stats -o`";
        return Err(Error::new(ErrorKind::Statistics, cause).with_help(help));
    }
    let share = |(&count, &pixels): (&u64, &u64)| count as f64 / pixels.max(1) as f64;
    Ok(pairs.map(share).collect())
}
