//! Restoring and scoring predictions that are arrays, and the choices of `evaluate` by their names,
//! which are those of the command's flags.

use candle_core::Device;

use super::reader::{tensor_of, with_our_labels};
use crate::array::Array;
use crate::batch::{Batch, WritableArray, mask_key};
use crate::error::{ErrorKind, Result};
use crate::evaluate::{
    Align, Average, Crop, Detections, FileFormat, Metrics, OneChannel, Prediction, Provenance,
};
use crate::io::annotations::Object;
use crate::io::text;
use crate::limits::Limits;
use crate::reader::MultiTaskReader;
use crate::runtime::memory::zeroed;
use crate::task::Task;
use crate::task::values::Values;
use crate::transform::signed_label;
use crate::wording;

/// What a restored [`Prediction`] knows beside its values, as plain numbers that can be pickled.
/// The first is its [`dataset`](Prediction::dataset).
pub type PlainProvenance = (usize, Option<u64>, bool);

/// A [`Prediction`] for the caller to keep.
pub struct ArrayPrediction {
    /// The id of the sample, or of the frame.
    pub id: String,
    /// `(H, W, channels)` in true units, or `(H, W)` class indices.
    pub values: WritableArray,
    /// For [`prediction`].
    pub provenance: PlainProvenance,
}

/// As [`MultiTaskReader::restore`].
pub fn restore(
    reader: &MultiTaskReader,
    name: &str,
    batch: &Batch,
    prediction: Array,
    one_channel: Option<OneChannel>,
) -> Result<Vec<ArrayPrediction>> {
    // In a join, the batch may have a task that this reader lacks.
    let task = match batch.delivered_task(0, name)? {
        Some(task) => task,
        None => described_task(reader, name)?,
    };
    let output = tensor_of(task, prediction)?;
    let all = match one_channel {
        Some(one_channel) => reader.restore_as(name, batch, &output, one_channel)?,
        None => reader.restore(name, batch, &output)?,
    };
    let mut predictions = Vec::new();
    for restored in all {
        let known = restored.provenance();
        predictions.push(ArrayPrediction {
            id: restored.id().to_owned(),
            values: writable_values(restored.values())?,
            provenance: (known.dataset, known.joined, known.has_gaps),
        });
    }
    Ok(predictions)
}

/// The boxes, classes and scores of [`Detections`], and any masks and keypoints.
pub type DetectionArrays<A> = (A, A, A, Option<A>, Option<A>);

fn detections((boxes, classes, scores, masks, keypoints): DetectionArrays<Array>) -> Detections {
    Detections {
        boxes,
        classes,
        scores,
        masks,
        keypoints,
    }
}

/// As [`MultiTaskReader::restore_objects`], with the id and the arrays of each prediction.
pub fn restore_objects(
    reader: &MultiTaskReader,
    name: &str,
    batch: &Batch,
    found: Vec<DetectionArrays<Array>>,
) -> Result<Vec<(String, DetectionArrays<WritableArray>, PlainProvenance)>> {
    let found = Vec::from_iter(found.into_iter().map(detections));
    let to_arrays = |restored: Prediction| {
        let list = restored.values().to_object_list()?;
        let (objects, count) = (&list.objects, list.objects.len());
        let floats = |shape: &[usize], of: &dyn Fn(&Object) -> Vec<f64>| {
            let numbers = objects.iter().flat_map(of).map(|number| number as f32);
            WritableArray::copy_of(&Array::new(numbers.collect(), [&[count], shape].concat())?)
        };
        let classes = Array::new(
            objects.iter().map(|it| i64::from(it.class)).collect(),
            [count],
        )?;
        let mut masks = None;
        if found.iter().any(|it| it.masks.is_some()) {
            let [height, width] = list.size.into();
            let mut pixels = zeroed::<u8>(count * height * width)?;
            for (object, pixels) in objects.iter().zip(pixels.chunks_mut(height * width)) {
                if let Some(mask) = &object.segmentation {
                    mask.rows(list.size)?.paint(pixels, width, 1);
                }
            }
            masks = Some(WritableArray::copy_of(&Array::new(
                pixels,
                [count, height, width],
            )?)?);
        }
        let points = found
            .iter()
            .filter_map(|it| it.keypoints.as_ref()?.shape().get(1))
            .max();
        let keypoints =
            points.map(|&it| floats(&[it, 3], &|it| it.keypoints.as_flattened().to_vec()));
        let arrays = (
            floats(&[4], &|it| it.corners().unwrap_or_default().to_vec())?,
            WritableArray::copy_of(&classes)?,
            floats(&[], &|it| Vec::from_iter(it.score))?,
            masks,
            keypoints.transpose()?,
        );
        let known = restored.provenance();
        Ok((
            restored.id().to_owned(),
            arrays,
            (known.dataset, known.joined, known.has_gaps),
        ))
    };
    reader
        .restore_objects(name, batch, &found)?
        .into_iter()
        .map(to_arrays)
        .collect()
}

/// The values for [`prediction`] of detections that are in the stored pixels.
pub fn object_values(found: DetectionArrays<Array>) -> Result<WritableArray> {
    WritableArray::copy_of(detections(found).to_values()?.stored())
}

/// As [`Prediction::new`], for one of the reader's tasks.
pub fn prediction(
    reader: &MultiTaskReader,
    task: &str,
    id: &str,
    values: Array,
    (dataset, joined, has_gaps): PlainProvenance,
) -> Result<Prediction> {
    let values = with_our_labels(described_task(reader, task)?, values)?;
    let provenance = Provenance {
        dataset,
        joined,
        has_gaps,
    };
    Ok(Prediction::new(task, id, values.into()).with_provenance(provenance))
}

/// As [`Metrics::add`], for the task that the metrics were made with.
pub fn add_image(
    metrics: &mut Metrics,
    task: &Task,
    id: &str,
    prediction: Array,
    truth: Array,
) -> Result<()> {
    let prediction = with_our_labels(task, prediction)?;
    let truth = with_our_labels(task, truth)?;
    metrics.add(id, &prediction.into(), &truth.into())
}

/// As [`Metrics::add_batch`], with the batch's arrays of the task that the metrics were made with.
pub fn add_batch(
    metrics: &mut Metrics,
    task: &Task,
    mut batch: Batch,
    truth: Option<Array>,
    mask: Option<Array>,
    prediction: Array,
) -> Result<()> {
    if let Some(truth) = truth {
        batch.set_tensor(task.name().to_owned(), tensor_of(task, truth)?);
    }
    if let Some(mask) = mask {
        batch.set_tensor(mask_key(task.name()), mask.to_tensor(&Device::Cpu)?);
    }
    metrics.add_batch(&batch, &tensor_of(task, prediction)?)
}

/// The JSON that [`Metrics::save`] writes.
pub fn metrics_state(metrics: &Metrics) -> String {
    metrics.document().to_string()
}

/// As [`Metrics::merge`], with what [`metrics_state`] has given.
pub fn merge_metrics(metrics: &mut Metrics, state: &str) -> Result<()> {
    metrics.merge_document(&text::json(state.as_bytes(), &Limits::default())?)
}

fn described_task<'a>(reader: &'a MultiTaskReader, name: &str) -> Result<&'a Task> {
    let dataset = reader.view().dataset();
    Ok(dataset.task(dataset.graph.find(name)?))
}

/// `pixel` or `image`.
pub fn average(name: &str) -> Result<Average> {
    let choices = [Average::Pixel, Average::Image].map(|each| (each.name(), each));
    choose("average", name, &choices)
}

/// `garg`, `eigen` or `nyu`.
pub fn crop(name: &str) -> Result<Crop> {
    let choices = [Crop::Garg, Crop::Eigen, Crop::Nyu].map(|each| (each.name(), each));
    choose("crop", name, &choices)
}

/// `median`, `scale_shift` or `inverse_scale_shift`.
pub fn align(name: &str) -> Result<Align> {
    let choices = [Align::Median, Align::ScaleShift, Align::InverseScaleShift];
    choose("alignment", name, &choices.map(|each| (each.name(), each)))
}

/// `logits` or `probabilities`.
pub fn one_channel(name: &str) -> Result<OneChannel> {
    let choices = [
        ("logits", OneChannel::Logits),
        ("probabilities", OneChannel::Probabilities),
    ];
    choose("one_channel", name, &choices)
}

/// The name of a variant, in lower case.
pub fn file_format(name: &str) -> Result<FileFormat> {
    let choices = [
        ("npy", FileFormat::Npy),
        ("npz", FileFormat::Npz),
        ("png8", FileFormat::Png8),
        ("png16", FileFormat::Png16),
        ("flo", FileFormat::Flo),
        ("pfm", FileFormat::Pfm),
    ];
    choose("format", name, &choices)
}

fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    if let Some(&(_, choice)) = choices.iter().find(|(known, _)| *known == name) {
        return Ok(choice);
    }
    let known = choices.iter().map(|&(known, _)| known);
    Err(wording::unknown(ErrorKind::Config, what, name, known))
}

/// True values as f32, or class indices as i64 with -100.
pub(super) fn writable_values(values: &Values) -> Result<WritableArray> {
    let array = if values.are_labels() {
        let labels = values.to_labels()?.into_iter().map(signed_label);
        Array::new(labels.collect(), values.shape())
    } else {
        Array::new(values.to_f32()?, values.shape())
    };
    WritableArray::copy_of(&array?)
}
