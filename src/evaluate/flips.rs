//! Running a model over mirrored copies of an image.

use candle_core::{DType, Tensor};

use super::model_tensors::{HeadSums, ModelSignature, TaskTensor};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Direction;
use crate::task::{Follows, Normalization, Task};
use crate::transform::check_mirroring;

/// Runs a model on a batch and on its mirror images, and averages the predictions.
///
/// Flow, normals and points change sign as they do under the flip steps, in inputs and in heads.
/// An input may also be a task's mask or its class indices, for which the task itself is listed.
/// Clips keep their axis of frames.
///
/// | Head | How it is averaged |
/// |---|---|
/// | Labels | As the scores come: apply a softmax in the closure to average probabilities |
/// | Normals | Each run's are brought to unit length, and so is their mean |
/// | Depth | In its `space`: `log` gives the geometric mean, and `inverse` the harmonic one |
/// | Any other image | By the arithmetic mean |
///
/// Two classes may have one channel. Heads of class indices or ids are refused, and so are tasks
/// that are no images, such as cameras and lists. So are flips of a task in the world's frame, a
/// horizontal flip of a stereo pair with disparity, and a vertical flip of normals without `axes`.
///
/// ```
/// use candle_multitask::MultiTaskReader;
/// use candle_multitask::evaluate::Flips;
///
/// let reader = MultiTaskReader::open("data/scene")?.split("val")?;
/// let batch = reader.batch(0..1, 0)?;
/// let flips = Flips::new(&[reader.task("rgb")?], &[reader.task("normals")?]);
/// // Your model in place of the closure.
/// let heads = flips.run(&[batch["rgb"].clone()], |inputs| Ok(inputs.to_vec()))?;
/// assert_eq!(heads[0].dims(), batch["normals"].dims());
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Flips {
    signature: ModelSignature,
    horizontal: bool,
    vertical: bool,
}

impl Flips {
    /// The horizontal flip, for a model that takes `inputs` and predicts `heads`.
    ///
    /// The tasks are those of [`MultiTaskReader::task`](crate::MultiTaskReader::task), which know
    /// their layout and normalization.
    pub fn new(inputs: &[&Task], heads: &[&Task]) -> Self {
        Self {
            signature: ModelSignature::new(inputs, heads),
            horizontal: true,
            vertical: false,
        }
    }

    /// Whether left and right are mirrored. Default: true.
    pub fn horizontal(self, horizontal: bool) -> Self {
        Self { horizontal, ..self }
    }

    /// Whether top and bottom are mirrored. With both flips there are four runs. Default: false.
    pub fn vertical(self, vertical: bool) -> Self {
        Self { vertical, ..self }
    }

    /// Calls `model` for the batch and for each mirror image, and gives the mean of each head.
    ///
    /// All tensors are in the delivered layout and normalization, one for each task and in their
    /// order. The model returns class scores for labels, and its heads may have any size.
    /// The results are f32 and have no gradients. Directions have unit length.
    pub fn run(
        &self,
        inputs: &[Tensor],
        mut model: impl FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let inputs = self.signature.inputs(inputs)?;
        for task in self.signature.tasks() {
            check_can_flip(task)?;
        }
        let runs = self.runs();
        let all: Vec<&Task> = self.signature.tasks().collect();
        for &direction in runs.iter().flatten() {
            for task in &all {
                check_mirroring(task, direction, &self.signature.inputs, &all).map_err(
                    |error| {
                        error.with_help(
                            "leave this flip out; normals can follow it once they have \"axes\"",
                        )
                    },
                )?;
            }
        }
        let mut sums = HeadSums::default();
        for directions in &runs {
            let flip = |input| flipped_input(input, directions);
            let mirrored = inputs.iter().map(flip).collect::<Result<Vec<_>>>()?;
            let mut heads = Vec::new();
            for head in self.signature.heads(&model(&mirrored)?)? {
                heads.push(flipped(&head, directions)?.with_unit_length()?);
            }
            sums.add(heads)?;
        }
        let mut means = Vec::new();
        for sum in sums.heads {
            let mean = (&sum.tensor / runs.len() as f64)?;
            means.push(sum.with(mean).with_unit_length()?.tensor);
        }
        Ok(means)
    }

    /// The directions that each run is mirrored in.
    fn runs(&self) -> Vec<Vec<Direction>> {
        let mut runs = vec![Vec::new()];
        if self.horizontal {
            runs.push(vec![Direction::Horizontal]);
        }
        if self.vertical {
            runs.push(vec![Direction::Vertical]);
        }
        if self.horizontal && self.vertical {
            runs.push(vec![Direction::Horizontal, Direction::Vertical]);
        }
        runs
    }
}

fn check_can_flip(task: &Task) -> Result<()> {
    if task.geometry().follows() != Follows::WorldFrame {
        return Ok(());
    }
    let cause = "it is in the world's frame, which only a pose can mirror";
    Err(Error::new(ErrorKind::Unsupported, cause)
        .in_task(task.name())
        .with_help("predict it in the camera's frame, or run without flips"))
}

/// As [`flipped`]. A reader delivers holes as 0, so those stay 0.
///
/// After `min_max`, 0 is also the smallest value, which is common and has to change its sign.
fn flipped_input(input: &TaskTensor<'_>, directions: &[Direction]) -> Result<Tensor> {
    let values = flipped(input, directions)?.tensor;
    if input.task.normalization() == Normalization::MinMax || !input.task.geometry().has_holes() {
        return Ok(values);
    }
    let moved = with_pixels_flipped(input, directions)?;
    Ok(moved.eq(0f32)?.where_cond(&moved, &values)?)
}

/// The mirror image, with the signs that it has in true units. Doing it twice changes nothing.
fn flipped<'a>(images: &TaskTensor<'a>, directions: &[Direction]) -> Result<TaskTensor<'a>> {
    let moved = with_pixels_flipped(images, directions)?;
    let geometry = images.task.geometry();
    let signed_channel = |&direction: &Direction| geometry.signed_channel(direction);
    let negated: Vec<usize> = directions.iter().filter_map(signed_channel).collect();
    let Some(axis) = images.channel_axis.filter(|_| !negated.is_empty()) else {
        return Ok(images.with(moved));
    };

    // If x is delivered as z = (x − centre) / spread, then −x is −z − 2 · centre / spread.
    let scaling = images.scaling()?;
    let mut factors = vec![1.0; images.task.channels()];
    let mut shifts = vec![0.0; images.task.channels()];
    for channel in negated {
        factors[channel] = -1.0;
        shifts[channel] = -2.0 * scaling.centre[channel] / scaling.spread[channel];
    }
    let values = moved
        .to_dtype(DType::F32)?
        .broadcast_mul(&images.along(axis, &factors)?)?
        .broadcast_add(&images.along(axis, &shifts)?)?;
    Ok(images.with(values.to_dtype(moved.dtype())?))
}

fn with_pixels_flipped(images: &TaskTensor<'_>, directions: &[Direction]) -> Result<Tensor> {
    let axis_of = |direction: &Direction| match direction {
        Direction::Horizontal => images.column_axis(),
        Direction::Vertical => images.row_axis,
    };
    let axes: Vec<usize> = directions.iter().map(axis_of).collect();
    Ok(images.tensor.contiguous()?.flip(&axes)?)
}
