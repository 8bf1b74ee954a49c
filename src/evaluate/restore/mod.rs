//! From a model's output for a batch back to the dataset's pixels and units.

mod layout;

use candle_core::{DType, Device, Tensor};

use super::prediction::identity;
use super::resized::checked;
use super::{OneChannel, Prediction, Provenance, class_scores};
use crate::array::Array;
use crate::batch::Batch;
use crate::error::{Error, ErrorKind, Result};
use crate::reader::MultiTaskReader;
use crate::task::values::Values;
use crate::task::{ChannelOrder, Frames, Task};
use crate::transform::InverseTransform;
use crate::wording;
pub(super) use layout::check_lengths_are_clear;

impl MultiTaskReader {
    /// Takes a model's `prediction` of an image task for `batch` back to the dataset: one
    /// [`Prediction`] for each frame of each sample, in true units and at the stored size.
    ///
    /// `prediction` is laid out and normalized as the task is delivered, in any dtype and on any
    /// device. Labels are class indices, or scores that are resampled before the highest is taken.
    /// Its height and width may be the batch's divided by one whole number, except for flow and
    /// disparity. Flow, disparity, depth, normals and points are turned back, and pixels that the
    /// model did not see have no data.
    ///
    /// For two classes, it may also be one channel of logits. If that lies within 0 to 1 and is not
    /// just 0 and 1, it is refused: [`restore_as`](Self::restore_as) says what it holds.
    ///
    /// The batch's [`repeats`](Batch::repeats) give no prediction.
    /// A task that the sample lacks or the batch leaves out goes back as the image of its view
    /// does. A frame with no image of that view, as in a skipped sample, gives no prediction. In a
    /// joined loader, each sample goes by the steps and statistics of its own dataset.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let reader = MultiTaskReader::open("data/scene")?.split("train")?;
    /// let batch = reader.batch(0..2, 7)?;
    /// // The batch's own depth stands in for a model's: cropped, flipped and standardized.
    /// let restored = reader.restore("depth", &batch, &batch["depth"])?;
    /// assert_eq!(restored[1].id(), batch.ids()[1]);
    /// assert_eq!(restored[1].values().shape(), [120, 160, 1]);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn restore(
        &self,
        task: &str,
        batch: &Batch,
        prediction: &Tensor,
    ) -> Result<Vec<Prediction>> {
        restore_batch(self, task, batch, prediction, None).map_err(|error| error.in_task(task))
    }

    /// As [`restore`](Self::restore), for a model that predicts two classes in one channel.
    pub fn restore_as(
        &self,
        task: &str,
        batch: &Batch,
        prediction: &Tensor,
        one_channel: OneChannel,
    ) -> Result<Vec<Prediction>> {
        let restored = restore_batch(self, task, batch, prediction, Some(one_channel));
        restored.map_err(|error| error.in_task(task))
    }
}

fn restore_batch(
    reader: &MultiTaskReader,
    name: &str,
    batch: &Batch,
    prediction: &Tensor,
    one_channel: Option<OneChannel>,
) -> Result<Vec<Prediction>> {
    let left_out = match batch.delivered_task(0, name)? {
        Some(_) => None,
        None => Some(reader.view().as_if_delivered(name)?),
    };
    let prediction = prediction.detach().to_device(&Device::Cpu)?;
    let mut restored = Vec::new();
    for (sample, id) in batch.ids().iter().enumerate() {
        let task = batch.delivered_task(sample, name)?.or(left_out.as_ref());
        let task = task.expect("all samples of a batch have the same tasks");
        if !task.is_image() {
            return Err(
                Error::config("it is no image, so it has no pixels to go back to")
                    .with_help("undo its normalization alone, with `Task::restore`"),
            );
        }
        let frames = batch.frames_of(sample, task)?;
        let images = by_frame(&prediction, batch.len(), &frames)?.get(sample)?;
        if batch.repeats()[sample] {
            continue;
        }
        let joined = batch.joined_dataset(sample)?.map(|it| identity(it, name));
        let inverses = batch.inverses(sample, task, &frames);
        for frame in inverses.map_err(|error| error.in_sample(id))? {
            let image = images.get(frame.position)?;
            let taken_back = restore_image(task, &image, &frame.inverse, one_channel, &prediction);
            let (values, has_gaps) = taken_back.map_err(|error| error.in_sample(&frame.id))?;
            let provenance = Provenance {
                dataset: batch.datasets()[sample],
                joined,
                has_gaps,
            };
            restored.push(Prediction::new(name, frame.id, values).with_provenance(provenance));
        }
    }
    Ok(restored)
}

/// The prediction with an axis of frames after that of the samples, whether it had one or not.
fn by_frame(prediction: &Tensor, samples: usize, frames: &Frames) -> Result<Tensor> {
    let mut leading = vec![samples];
    if frames.has_axis() {
        leading.push(frames.offsets().len());
    }
    let image_axes = prediction.rank().saturating_sub(leading.len());
    if !prediction.dims().starts_with(&leading) || !(2..=3).contains(&image_axes) {
        let cause = format!(
            "the prediction has the shape {}, and not {} followed by the axes of an image",
            wording::shape(prediction.dims()),
            wording::shape(&leading)
        );
        return Err(Error::shape(cause)
            .with_help("give one image for each sample of the batch, and for each of its frames"));
    }
    if frames.has_axis() {
        Ok(prediction.clone())
    } else {
        Ok(prediction.unsqueeze(1)?)
    }
}

/// One image of the `whole` output at its stored size, and whether it is labels with gaps. Those
/// look like labels that the model has chosen to ignore, while the gaps in numbers are NaN.
fn restore_image(
    task: &Task,
    image: &Tensor,
    inverse: &InverseTransform,
    one_channel: Option<OneChannel>,
    whole: &Tensor,
) -> Result<(Values, bool)> {
    let image = layout::channels_last(task, image, inverse.delivered_size)?;
    if !task.has_labels() {
        let values = checked(task, in_true_units(task, &image)?)?;
        return Ok((inverse.apply(task, values)?, false));
    }
    let values = Array::from_tensor(&image)?.into();
    let values = class_scores::of_output(task, values, one_channel, || Array::from_tensor(whole))?;
    // The advice for a file names keys, which do not apply to a model's output.
    let help = "give class scores, or the indices or ids as integers from 0";
    let values = checked(task, values).map_err(|error| match error.kind() {
        ErrorKind::Label => error.with_help(help),
        _ => error,
    })?;
    let has_nan = values.are_numbers() && !class_scores::are_moderate(&values);
    let has_gaps = has_nan || inverse.leaves_pixels_out();
    Ok((inverse.apply(task, values)?, has_gaps))
}

/// Undoes the normalization, the space and the order of channels of an `(H, W, channels)` image.
fn in_true_units(task: &Task, image: &Tensor) -> Result<Values> {
    let channels = task.channels();
    let mut pixels = image.to_dtype(DType::F32)?.reshape(((), channels))?;
    if task.channel_order() == ChannelOrder::FirstReversed {
        pixels = pixels.contiguous()?.flip(&[1])?;
    }
    let numbers = task.restore(&pixels)?.flatten_all()?.to_vec1::<f32>()?;
    Values::new(numbers, image.dims())
}
