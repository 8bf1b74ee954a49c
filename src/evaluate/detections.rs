//! From what a detector finds in a batch back to objects in the dataset's pixels.

use candle_core::Tensor;

use super::restore::dataset_identity;
use super::{Prediction, Provenance};
use crate::array::Array;
use crate::batch::Batch;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::geometry::runs::Runs;
use crate::io::annotations::{self, Object, ObjectList, Segmentation};
use crate::reader::MultiTaskReader;
use crate::task::kinds::Objects;
use crate::task::values::Values;
use crate::transform::InverseTransform;
use crate::wording;

/// The N objects that a model has found in one image, in the pixels that it was given. Tensors may
/// have any dtype and device.
#[derive(Clone, Debug)]
#[must_use]
pub struct Detections {
    pub(crate) boxes: Array,
    pub(crate) classes: Array,
    pub(crate) scores: Array,
    pub(crate) masks: Option<Array>,
    pub(crate) keypoints: Option<Array>,
}

impl Detections {
    /// From `(N, 4)` corners, `(N)` indices of the task's classes, and `(N)` scores.
    pub fn new(boxes: &Tensor, classes: &Tensor, scores: &Tensor) -> Result<Self> {
        Ok(Self {
            boxes: Array::from_tensor(boxes)?,
            classes: Array::from_tensor(classes)?,
            scores: Array::from_tensor(scores)?,
            masks: None,
            keypoints: None,
        })
    }

    /// `(N, H, W)` or `(N, 1, H, W)` masks of the whole image, at its size or a whole fraction of
    /// that. They are logits if any float lies outside 0 to 1, and otherwise probabilities.
    pub fn with_masks(self, masks: &Tensor) -> Result<Self> {
        Ok(Self {
            masks: Some(Array::from_tensor(masks)?),
            ..self
        })
    }

    /// `(N, K, 2)` keypoints, or `(N, K, 3)` with a visibility or a confidence.
    pub fn with_keypoints(self, keypoints: &Tensor) -> Result<Self> {
        Ok(Self {
            keypoints: Some(Array::from_tensor(keypoints)?),
            ..self
        })
    }

    /// Its objects as they are, without masks.
    fn objects(&self) -> Result<Vec<Object>> {
        let count = self.scores.len();
        annotations::check_count(count)?;
        let per_point = self
            .keypoints
            .as_ref()
            .and_then(|it| it.shape().get(2).copied());
        let fits = |array: &Array, is_right: fn(&[usize]) -> bool| {
            array.is_empty() && count == 0
                || array
                    .shape()
                    .split_first()
                    .is_some_and(|(&len, rest)| len == count && is_right(rest))
        };
        for (name, array, is_right) in [
            (
                "boxes",
                Some(&self.boxes),
                (|it| it == [4]) as fn(&[usize]) -> bool,
            ),
            ("classes", Some(&self.classes), |it| it.is_empty()),
            ("scores", Some(&self.scores), |it| it.is_empty()),
            ("masks", self.masks.as_ref(), |it| {
                matches!(it, [_, _] | [1, _, _]) && !it.contains(&0)
            }),
            ("keypoints", self.keypoints.as_ref(), |it| {
                matches!(it, [_, 2 | 3])
            }),
        ] {
            if let Some(array) = array.filter(|array| !fits(array, is_right)) {
                let shape = wording::shape(array.shape());
                let help = "give N scores and classes, (N, 4) boxes, (N, H, W) masks and (N, K, 3) \
                            keypoints";
                let cause = format!("its {name} have the shape {shape}, beside {count} scores");
                return Err(Error::shape(cause).with_help(help));
            }
        }
        let [boxes, classes, scores] =
            [&self.boxes, &self.classes, &self.scores].map(Array::to_vec);
        let (boxes, classes, scores): (Vec<f64>, Vec<f64>, Vec<f64>) = (boxes?, classes?, scores?);
        let keypoints = self
            .keypoints
            .as_ref()
            .map_or(Ok(Vec::new()), Array::to_vec::<f64>)?;
        let mut objects = Vec::new();
        for (index, &corners) in boxes.as_chunks::<4>().0.iter().enumerate() {
            let (class, score) = (classes[index], scores[index]);
            if f64::from(class as u32) != class || !score.is_finite() {
                let cause = format!("a detection has the class {class} and the score {score}");
                let help = "count classes from 0, leave padding out, and give finite scores";
                return Err(Error::new(ErrorKind::Label, cause).with_help(help));
            }
            if corners[2] < corners[0] || corners[3] < corners[1] {
                let cause = format!("the box {corners:?} ends before it starts");
                return Err(Error::shape(cause).with_help("give x0, y0, x1 and y1 in pixels"));
            }
            let own = &keypoints[index * keypoints.len() / count..][..keypoints.len() / count];
            let points = own.chunks(per_point.unwrap_or(3));
            let mut object = Object {
                class: class as u32,
                score: Some(score),
                keypoints: points
                    .map(|it| [it[0], it[1], *it.get(2).unwrap_or(&1.0)])
                    .collect(),
                ..Object::default()
            };
            object.set_corners(corners);
            object.check_coordinates()?;
            objects.push(object);
        }
        Ok(objects)
    }

    /// The size of its masks, and the number above which a pixel belongs to one.
    fn mask_format(&self) -> Result<Option<(&Array, Size, f32)>> {
        let Some(masks) = self.masks.as_ref().filter(|masks| !masks.is_empty()) else {
            return Ok(None);
        };
        let size = Size::of_shape(&masks.shape()[masks.shape().len() - 2..]).unwrap_or_default();
        let mut threshold = 0.5;
        let mut numbers = vec![0.0_f32; size.pixels()];
        for start in (0..masks.len())
            .step_by(size.pixels())
            .filter(|_| masks.dtype().is_float())
        {
            masks.read(start, &mut numbers);
            if numbers.iter().fold(false, |any, it| any | it.is_nan()) {
                return Err(Error::corrupt("a mask has NaN").with_help("check the model's output"));
            }
            if numbers
                .iter()
                .fold(false, |any, it| any | !(0.0..=1.0).contains(it))
            {
                threshold = 0.0;
            }
        }
        Ok(Some((masks, size, threshold)))
    }

    /// Its objects, if they are in the stored pixels already.
    pub(crate) fn to_values(&self) -> Result<Values> {
        let mut list = ObjectList {
            objects: self.objects()?,
            ..ObjectList::default()
        };
        if let Some((masks, size, threshold)) = self.mask_format()? {
            list.size = size;
            let mut row = vec![0.0_f32; size.width];
            for (index, object) in list.objects.iter_mut().enumerate() {
                let mut rows = Runs::default();
                for y in 0..size.height {
                    masks.read((index * size.height + y) * size.width, &mut row);
                    rows.push_pixels((y, 0), &row, |&number| number > threshold);
                }
                object.segmentation = Some(Segmentation::of_rows(&rows, size));
            }
        }
        Ok(list.to_array()?.into())
    }

    fn restored(&self, kind: &Objects, inverse: &InverseTransform) -> Result<Values> {
        let mut objects = self.objects()?;
        for object in &objects {
            kind.check_class(object)?;
            let (own, count) = (object.keypoints.len(), kind.stored_keypoints());
            if own != 0 && own != count {
                let cause = format!("a detection has {own} keypoints, and the task {count}");
                return Err(Error::shape(cause).with_help("give all of the task's, or none"));
            }
        }
        if let Some((masks, size, threshold)) = self.mask_format()? {
            let delivered = inverse.delivered_size;
            let step = delivered
                .width
                .div_ceil(size.width)
                .max(delivered.height.div_ceil(size.height));
            let is_near = |own: usize, whole: usize| (own * step).abs_diff(whole) < step;
            if !is_near(size.height, delivered.height) || !is_near(size.width, delivered.width) {
                let cause = format!("its masks are {size}, but the batch is {delivered}");
                let help = "give masks of the whole image, and not of their boxes alone";
                return Err(Error::shape(cause).with_help(help));
            }
            let each = masks
                .clone()
                .reshape([objects.len(), size.height, size.width])?;
            for (object, rows) in objects.iter_mut().zip(inverse.masks(&each, threshold)?) {
                object.segmentation = Some(Segmentation::of_rows(&rows, inverse.stored_size));
            }
        }
        inverse.move_objects(kind, &mut objects)?;
        let list = ObjectList {
            size: inverse.stored_size,
            objects,
            ..ObjectList::default()
        };
        Ok(list.to_array()?.into())
    }
}

impl MultiTaskReader {
    /// As [`restore`](Self::restore), for a task of [`Objects`]. There are [`Detections`] for each
    /// frame of the first sample, then for each of the second, and so on.
    ///
    /// Boxes are cut to the stored image, and a detection that lies on padding alone is dropped.
    /// Masks are resampled linearly, and mirrored keypoints get their own sides back.
    /// [`Values::to_objects`] reads the result.
    pub fn restore_objects(
        &self,
        task: &str,
        batch: &Batch,
        detections: &[Detections],
    ) -> Result<Vec<Prediction>> {
        restore(self, task, batch, detections).map_err(|error| error.in_task(task))
    }
}

fn restore(
    reader: &MultiTaskReader,
    name: &str,
    batch: &Batch,
    detections: &[Detections],
) -> Result<Vec<Prediction>> {
    let left_out = match batch.delivered_task(0, name)? {
        Some(_) => None,
        None => Some(reader.view().as_if_delivered(name)?),
    };
    let mut restored = Vec::new();
    for sample in (0..batch.len()).filter(|&sample| !batch.repeats()[sample]) {
        let task = batch.delivered_task(sample, name)?.or(left_out.as_ref());
        let Some((task, kind)) = task.and_then(|task| Some((task, task.objects()?))) else {
            return Err(Error::config("it has no objects").with_help("give `restore` a tensor"));
        };
        let frames = batch.frames_of(sample, task)?;
        let count = frames.offsets().len();
        if detections.len() != batch.len() * count {
            let (given, images) = (detections.len(), batch.len() * count);
            let cause = format!("there are detections for {given} images, in a batch of {images}");
            return Err(Error::shape(cause).with_help("give some, or none, for each"));
        }
        let provenance = Provenance {
            dataset: batch.datasets()[sample],
            joined: batch
                .joined_dataset(sample)?
                .map(|it| dataset_identity(it, name)),
            has_gaps: false,
        };
        let inverses = batch.inverses(sample, task, &frames);
        for frame in inverses.map_err(|error| error.in_sample(&batch.ids()[sample]))? {
            let values = detections[sample * count + frame.position].restored(kind, &frame.inverse);
            let values = values.map_err(|error| error.in_sample(&frame.id))?;
            restored.push(Prediction::new(name, frame.id, values).with_provenance(provenance));
        }
    }
    Ok(restored)
}
