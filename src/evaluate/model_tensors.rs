//! The tensors that a model takes and gives: where their pixels are, and how they are averaged.

use candle_core::{DType, Tensor};

use super::channel_axis;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::{ChannelOrder, Follows, Scaling, Task};
use crate::wording;

/// A batch of class indices or masks has this many axes, and one of clips has one more.
const INDICES_RANK: usize = 3;
/// A direction is divided by at least this, so that one of no length stays as it is.
const LEAST_DIVISOR: f64 = 1e-20;

/// The tasks that a model takes and those that it predicts, as a reader delivers them.
#[derive(Clone, Debug)]
pub(super) struct ModelSignature {
    pub inputs: Vec<Task>,
    pub heads: Vec<Task>,
}

impl ModelSignature {
    pub fn new(inputs: &[&Task], heads: &[&Task]) -> Self {
        Self {
            inputs: inputs.iter().copied().cloned().collect(),
            heads: heads.iter().copied().cloned().collect(),
        }
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.inputs.iter().chain(&self.heads)
    }

    /// Checks the tasks, and pairs each input with its tensor. There is at least one.
    pub fn inputs(&self, tensors: &[Tensor]) -> Result<Vec<TaskTensor<'_>>> {
        if self.inputs.is_empty() || self.heads.is_empty() {
            return Err(Error::config("a model needs an input and a head")
                .with_help("list at least one task for each"));
        }
        for task in self.tasks() {
            check_is_plain_image(task)?;
        }
        check_count(&self.inputs, tensors, "the inputs are")?;
        let pairs = self.inputs.iter().zip(tensors);
        pairs
            .map(|(task, it)| TaskTensor::of_input(task, it))
            .collect()
    }

    /// Pairs each head with the tensor that the model has returned for it.
    pub fn heads(&self, tensors: &[Tensor]) -> Result<Vec<TaskTensor<'_>>> {
        check_count(&self.heads, tensors, "the model has returned")?;
        let pairs = self.heads.iter().zip(tensors);
        pairs
            .map(|(task, it)| TaskTensor::of_head(task, it))
            .collect()
    }
}

fn check_is_plain_image(task: &Task) -> Result<()> {
    if task.is_image() && task.geometry().follows() != Follows::Hook {
        return Ok(());
    }
    if task.geometry().is_list() {
        let cause = "it is a list, whose rows windows and flips can neither move nor average";
        let error = Error::new(ErrorKind::Unsupported, cause).with_help("leave it out");
        return Err(error.in_task(task.name()));
    }
    let cause = "windows and flips only work on images that have no warp hook";
    let help = "leave it out, and let the closure capture it if it does not change with the pixels";
    Err(Error::new(ErrorKind::Unsupported, cause)
        .in_task(task.name())
        .with_help(help))
}

fn check_count(tasks: &[Task], tensors: &[Tensor], subject: &str) -> Result<()> {
    if tasks.len() == tensors.len() {
        return Ok(());
    }
    let names = wording::list(tasks.iter().map(|task| format!("{:?}", task.name())));
    let cause = format!("{subject} {} tensors for {names}", tensors.len());
    Err(Error::shape(cause).with_help("give one tensor for each task, in the same order"))
}

/// A batch of one task's images.
#[derive(Clone)]
pub(super) struct TaskTensor<'a> {
    pub task: &'a Task,
    pub tensor: Tensor,
    /// The axis of the rows. That of the columns is the next one.
    pub row_axis: usize,
    /// Class indices and masks have none.
    pub channel_axis: Option<usize>,
}

impl<'a> TaskTensor<'a> {
    fn of_input(task: &'a Task, tensor: &Tensor) -> Result<Self> {
        if tensor.dtype().is_float() {
            return Self::with_channels(task, tensor.clone());
        }
        let may_be_labels_or_mask = task.has_indices() || task.geometry().has_holes();
        if !may_be_labels_or_mask || tensor.rank() < INDICES_RANK {
            return Err(misfit(task, tensor));
        }
        Ok(Self {
            task,
            tensor: tensor.clone(),
            row_axis: tensor.rank() - 2,
            channel_axis: None,
        })
    }

    fn of_head(task: &'a Task, tensor: &Tensor) -> Result<Self> {
        if task.representation().has_ids() {
            let error = Error::new(ErrorKind::Unsupported, "ids cannot be averaged");
            return Err(error.in_task(task.name()).with_help("leave this head out"));
        }
        if !tensor.dtype().is_float() {
            let cause = format!("{} values cannot be averaged", tensor.dtype().as_str());
            let help = "return floats; for labels those are class scores, before any argmax";
            return Err(Error::shape(cause).in_task(task.name()).with_help(help));
        }
        // A sum that kept its gradients would hold the activations of every run.
        Self::with_channels(task, tensor.detach().to_dtype(DType::F32)?)
    }

    fn with_channels(task: &'a Task, tensor: Tensor) -> Result<Self> {
        let Some(axis) = channel_axis::of_batch(task, tensor.dims()) else {
            return Err(misfit(task, &tensor));
        };
        let are_last = axis == tensor.rank() - 1;
        Ok(Self {
            task,
            tensor,
            row_axis: if are_last { axis - 2 } else { axis + 1 },
            channel_axis: Some(axis),
        })
    }

    pub fn column_axis(&self) -> usize {
        self.row_axis + 1
    }

    pub fn size(&self) -> Size {
        Size {
            height: self.tensor.dims()[self.row_axis],
            width: self.tensor.dims()[self.column_axis()],
        }
    }

    /// The same task and layout with other values.
    pub fn with(&self, tensor: Tensor) -> Self {
        Self { tensor, ..*self }
    }

    /// These numbers along one axis, shaped to broadcast over the tensor.
    pub fn along(&self, axis: usize, numbers: &[f64]) -> Result<Tensor> {
        let mut shape = vec![1; self.tensor.rank()];
        shape[axis] = numbers.len();
        let numbers: Vec<f32> = numbers.iter().map(|&number| number as f32).collect();
        Ok(Tensor::from_vec(numbers, shape, self.tensor.device())?)
    }

    /// How the task is normalized. A channel that cannot be divided is only shifted.
    pub fn scaling(&self) -> Result<Scaling> {
        let unscaled = || Scaling::identity(self.task.channels());
        let mut scaling = self.task.normalizer().scaling()?.unwrap_or_else(unscaled);
        for spread in &mut scaling.spread {
            if !spread.is_normal() {
                *spread = 1.0;
            }
        }
        Ok(scaling)
    }

    /// Gives directions a length of 1 in true units, and leaves other kinds as they are.
    pub fn with_unit_length(self) -> Result<Self> {
        let is_direction = self.task.geometry().is_unit_length();
        let Some(axis) = self.channel_axis.filter(|_| is_direction) else {
            return Ok(self);
        };
        let scaling = self.scaling()?;
        let centre = self.along(axis, &scaling.centre)?;
        let spread = self.along(axis, &scaling.spread)?;
        let directions = self.tensor.broadcast_mul(&spread)?.broadcast_add(&centre)?;
        let lengths = directions.sqr()?.sum_keepdim(axis)?.sqrt()?;
        let units = directions.broadcast_div(&lengths.maximum(LEAST_DIVISOR)?)?;
        Ok(self.with(units.broadcast_sub(&centre)?.broadcast_div(&spread)?))
    }
}

/// An f32 tensor whose rows are along `row_axis`, blended linearly to `size`.
pub(crate) fn upsampled(values: &Tensor, row_axis: usize, size: Size) -> Result<Tensor> {
    let mut values = values.clone();
    for (axis, len) in [(row_axis, size.height), (row_axis + 1, size.width)] {
        // candle has no gradient for its own bilinear resize, but has one for a product.
        let last = values.rank() - 1;
        let lines = values.transpose(axis, last)?.contiguous()?;
        let mut shape = lines.dims().to_vec();
        let from = std::mem::replace(&mut shape[last], len);
        let weights = Tensor::from_vec(linear_weights(from, len), (from, len), lines.device())?;
        let blended = lines.reshape(((), from))?.matmul(&weights)?;
        values = blended.reshape(shape)?.transpose(axis, last)?;
    }
    Ok(values.contiguous()?)
}

/// The weight of each of `from` pixels in each of `to` that span the same length.
fn linear_weights(from: usize, to: usize) -> Vec<f32> {
    let mut weights = vec![0.0; from * to];
    for pixel in 0..to {
        let place = ((pixel as f64 + 0.5) * from as f64 / to as f64 - 0.5).max(0.0);
        let (before, share) = (place as usize, place.fract() as f32);
        weights[before * to + pixel] += 1.0 - share;
        weights[(before + 1).min(from - 1) * to + pixel] += share;
    }
    weights
}

fn misfit(task: &Task, tensor: &Tensor) -> Error {
    let shape = wording::shape(tensor.dims());
    let dtype = tensor.dtype().as_str();
    let cause = format!("a {dtype} tensor of shape {shape} is not a batch of its images");
    let channels = task.channels();
    let expected = match task.channel_order() {
        ChannelOrder::Last => format!("(B, H, W, {channels})"),
        _ => format!("(B, {channels}, H, W)"),
    };
    let help = format!("give floats of shape {expected}, and the task from `reader.task`");
    Error::shape(cause).in_task(task.name()).with_help(help)
}

/// A running sum for each head.
#[derive(Default)]
pub(super) struct HeadSums<'a> {
    pub heads: Vec<TaskTensor<'a>>,
}

impl<'a> HeadSums<'a> {
    pub fn add(&mut self, heads: Vec<TaskTensor<'a>>) -> Result<()> {
        if self.heads.is_empty() {
            self.heads = heads;
            return Ok(());
        }
        for (sum, head) in self.heads.iter_mut().zip(heads) {
            if sum.tensor.dims() != head.tensor.dims() {
                return Err(Error::shape("the model's runs gave it different shapes")
                    .in_task(head.task.name())
                    .with_help("return the same shape for inputs of the same shape"));
            }
            sum.tensor = (&sum.tensor + head.tensor)?;
        }
        Ok(())
    }
}
