//! Takes a batch and a model's output apart into single images in true units.

use candle_core::Tensor;

use crate::array::Array;
use crate::batch::Batch;
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::restore::check_lengths_are_clear;
use crate::evaluate::{OneChannel, class_scores};
use crate::geometry::Size;
use crate::task::values::Values;
use crate::task::{ChannelOrder, Task};
use crate::wording;

/// The tensors of one task, each with the frames of all samples along its first axis.
pub(super) struct BatchImages {
    prediction: Tensor,
    truth: Tensor,
    mask: Option<Tensor>,
    frames_per_sample: usize,
}

impl BatchImages {
    pub fn new(task: &Task, batch: &Batch, prediction: &Tensor) -> Result<Self> {
        let Some(truth) = batch.get(task.name()) else {
            let error = Error::new(ErrorKind::Missing, "the batch has no truth for it");
            return Err(error.with_help("load the batch from a reader that delivers this task"));
        };
        let mask = batch.mask(task.name());
        // Without a mask, holes stay NaN unless they are normalized.
        let hides_marks =
            task.storage().units.makes_holes() && task.normalizer().scaling()?.is_some();
        let has_holes = task.geometry().has_holes() || hides_marks;
        if mask.is_none() && has_holes && !task.is_classification() {
            let error = Error::config("the batch has no mask to say where its truth is valid");
            return Err(error.with_help("set \"mask\" to true on the task"));
        }
        let leading = leading_axes(task, truth, prediction)?;
        let flattened = |tensor: &Tensor| tensor.flatten_to(leading.len() - 1);
        Ok(Self {
            prediction: flattened(prediction)?,
            truth: flattened(truth)?,
            mask: mask.map(flattened).transpose()?,
            frames_per_sample: leading[1..].iter().product(),
        })
    }

    /// The indices of the images of one sample.
    pub fn of_sample(&self, sample: usize) -> std::ops::Range<usize> {
        sample * self.frames_per_sample..(sample + 1) * self.frames_per_sample
    }

    /// `task` is as it is delivered for the image's sample, and its truth has the size `delivered`.
    pub fn prediction(
        &self,
        task: &Task,
        image: usize,
        delivered: Size,
        one_channel: Option<OneChannel>,
    ) -> Result<Values> {
        let values = in_true_units(task, &self.prediction.get(image)?)?;
        if values.channels() == task.channels() {
            check_lengths_are_clear(task, values.image_size()?, delivered)?;
        }
        let whole = || Array::from_tensor(&self.prediction.detach());
        class_scores::of_output(task, values, one_channel, whole)
    }

    /// It is NaN wherever the mask says that there is no data.
    pub fn truth(&self, task: &Task, image: usize) -> Result<Values> {
        let truth = in_true_units(task, &self.truth.get(image)?)?;
        let Some(mask) = &self.mask else {
            return Ok(truth);
        };
        let mask = Array::from_tensor(&mask.get(image)?)?.to_vec::<u8>()?;
        let mut numbers = truth.to_f64()?;
        for (pixel, is_valid) in numbers.chunks_mut(truth.channels()).zip(mask) {
            if is_valid == 0 {
                pixel.fill(f64::NAN);
            }
        }
        Values::new(numbers, truth.shape())
    }
}

fn in_true_units(task: &Task, delivered: &Tensor) -> Result<Values> {
    let mut image = delivered.detach();
    if !task.is_classification() {
        image = task.restore(&image)?;
    }
    if image.rank() == 3 && task.channel_order() != ChannelOrder::Last {
        image = image.permute((1, 2, 0))?;
    }
    class_scores::as_pixel(task, Array::from_tensor(&image)?.into())
}

/// The samples and, in clips, the frames, if the prediction has as many as the truth.
fn leading_axes<'t>(task: &Task, truth: &'t Tensor, prediction: &Tensor) -> Result<&'t [usize]> {
    let (image_axes, predicted_axes) = match (task.is_image(), task.has_indices()) {
        (false, _) => (0, 0..=1),
        (true, true) => (2, 2..=3),
        (true, false) => (3, 2..=3),
    };
    let leading = &truth.dims()[..truth.rank().saturating_sub(image_axes)];
    let predicted_image = prediction.dims().strip_prefix(leading);
    if !leading.is_empty() && predicted_image.is_some_and(|it| predicted_axes.contains(&it.len())) {
        return Ok(leading);
    }
    let found = wording::shape(prediction.dims());
    let expected = wording::shape(truth.dims());
    let cause = format!("the prediction has the shape {found}, and the truth has {expected}");
    Err(Error::shape(cause).with_help("predict each image of the batch, in the delivered layout"))
}
