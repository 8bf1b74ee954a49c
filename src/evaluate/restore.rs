//! From a model's output for a batch back to predictions in the dataset's pixels and units.

use candle_core::{DType, Device, Tensor};

use super::channel_axis::output_channels_last;
use super::metrics::can_be_scored;
use super::{OneChannel, class_scores};
use crate::array::Array;
use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::reader::MultiTaskReader;
use crate::runtime::digest::Digest;
use crate::task::values::Values;
use crate::task::{ChannelOrder, Frames, Task};
use crate::transform::InverseTransform;
use crate::wording;

/// One task of one sample as a model predicts it, in true units and at the stored size.
///
/// Pixels that the model did not see are NaN, or [`IGNORED`](crate::IGNORED) for labels.
#[derive(Clone, Debug)]
pub struct Prediction {
    task: String,
    id: String,
    values: Values,
    provenance: Provenance,
}

/// What `restore` knows of a prediction, and its values do not show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Provenance {
    /// Its dataset's number in a join.
    pub dataset: usize,
    /// The [`dataset_identity`] of that dataset, if there was a join.
    pub joined: Option<u64>,
    /// Whether its ignored labels are pixels that the model did not see, or gave NaN for.
    pub has_gaps: bool,
}

impl Prediction {
    /// A prediction from values that are `(H, W, channels)` in true units, or `(H, W)` labels.
    pub fn new(task: impl Into<String>, id: impl Into<String>, values: Values) -> Self {
        Self {
            task: task.into(),
            id: id.into(),
            values,
            provenance: Provenance::default(),
        }
    }

    /// The name of the task.
    pub fn task(&self) -> &str {
        &self.task
    }

    /// The id of the sample. In a clip, that is the id of the frame.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The predicted values.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The dataset of its sample, counted from 0 in the order of joining.
    pub fn dataset(&self) -> usize {
        self.provenance.dataset
    }

    pub(crate) fn provenance(&self) -> Provenance {
        self.provenance
    }

    pub(crate) fn with_provenance(self, provenance: Provenance) -> Self {
        Self { provenance, ..self }
    }

    /// Refuses a sample of a join beside another dataset, where its id may be another image.
    pub(super) fn check_is_of(&self, dataset: &Dataset) -> Result<()> {
        let joined = self.provenance.joined;
        if joined.is_none_or(|own| own == dataset_identity(dataset, &self.task)) {
            return Ok(());
        }
        let number = self.dataset();
        let cause = format!("the prediction is for dataset {number} of a join, not for this one");
        let help = "give it to the reader or writer of its own dataset, whose number is its \
                    `dataset`; to use it for this one all the same, make a new Prediction of its \
                    values";
        let error = Error::config(cause).with_help(help).in_file(dataset.root());
        Err(error.in_task(&self.task).in_sample(&self.id))
    }
}

/// A hash of where a task's truth lies, which is the same for all splits and readers of a dataset.
pub(super) fn dataset_identity(dataset: &Dataset, task: &str) -> u64 {
    let mut digest = Digest::default().text(dataset.tree.identity());
    // Two manifests may find different datasets below one root.
    let graph = &dataset.graph;
    if let Ok(task) = graph.find(task) {
        for read in graph.with_dependencies(&[task], |_| true) {
            for pattern in dataset.task(read).storage().place() {
                digest = digest.text(&pattern);
            }
            if let Some(pattern) = dataset
                .task(read)
                .objects()
                .and_then(|it| it.coco_pattern())
            {
                digest = digest.text(pattern);
            }
        }
    }
    digest.finish()
}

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
    /// For a single [`Label`](crate::Label), it is an index or the scores of each sample.
    ///
    /// For two classes, it may also be one channel of logits. If that lies within 0 to 1 and is not
    /// just 0 and 1, it is refused: [`restore_as`](Self::restore_as) says what it holds.
    ///
    /// The batch's [`repeats`](Batch::repeats) give no prediction.
    /// A task that the sample lacks or the batch leaves out goes back as the image of its view
    /// does. A frame with no image of that view, as in a skipped sample, gives no prediction. In a
    /// joined loader, each sample goes by the steps and statistics of its own dataset, or by those
    /// of the first dataset that has the task if its own does not.
    ///
    /// - The channels may be at the other end than they are delivered at, if only that fits. A
    ///   single channel needs no axis. A smaller output is taken to cover the whole image.
    /// - The task's normalization or that of a `normalize` step is undone, and so are `space`,
    ///   `bgr` and `scale_depth`. A kind with `follow_warp` is given the inverse warp.
    /// - Pixels are resampled once, linearly and on the CPU, with NaN kept out of blends. Class
    ///   indices and ids take the nearest pixel, and normals get unit length.
    /// - Padding that was added last is cut off first. Where padding was itself resized or rotated,
    ///   the image's outermost pixels blend with the model's output for the padding.
    ///
    /// It refuses any other task that is no image, such as a camera or a list, and a batch from
    /// [`Batch::collate`], which does not know its samples' steps. It also refuses steps that the
    /// task could not follow, such as a rotation of disparity, and a step that has called
    /// [`Canvas::map_to`](crate::transform::Canvas::map_to).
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
        if !can_be_scored(task.representation()) || task.objects().is_some() {
            return Err(no_image(task));
        }
        let frames = batch.frames_of(sample, task)?;
        let images = by_frame(&prediction, batch.len(), &frames, task)?.get(sample)?;
        if batch.repeats()[sample] {
            continue;
        }
        let joined = batch
            .joined_dataset(sample)?
            .map(|it| dataset_identity(it, name));
        let provenance = Provenance {
            dataset: batch.datasets()[sample],
            joined,
            has_gaps: false,
        };
        if !task.is_image() {
            for (position, id) in batch.sound_frames(sample, &frames)? {
                let output = Array::from_tensor(&images.get(position)?)?.into();
                let whole = || Array::from_tensor(&prediction);
                let label = class_scores::of_output(task, output, one_channel, whole)
                    .and_then(|pixel| class_scores::to_label(task, pixel));
                let label = label.map_err(|error| error.in_sample(id))?;
                restored.push(Prediction::new(name, id, label).with_provenance(provenance));
            }
            continue;
        }
        let inverses = batch.inverses(sample, task, &frames);
        for frame in inverses.map_err(|error| error.in_sample(id))? {
            let image = images.get(frame.position)?;
            let taken_back = restore_image(task, &image, &frame.inverse, one_channel, &prediction);
            let (values, has_gaps) = taken_back.map_err(|error| error.in_sample(&frame.id))?;
            let provenance = Provenance {
                has_gaps,
                ..provenance
            };
            restored.push(Prediction::new(name, frame.id, values).with_provenance(provenance));
        }
    }
    Ok(restored)
}

fn no_image(task: &Task) -> Error {
    if task.objects().is_some() {
        let help = "use `restore_objects`, or in Python give a dict for each image";
        return Error::config("objects are no single tensor").with_help(help);
    }
    if task.geometry().is_list() {
        let help = "undo its normalization with `Task::restore`, and take positions back by the \
                    inverse of its image's `Batch::warps`";
        return Error::config("it is a list, and only images can be taken back").with_help(help);
    }
    Error::config("it is no image, so it has no pixels to go back to")
        .with_help("undo its normalization alone, with `Task::restore`")
}

/// The prediction with an axis of frames after that of the samples, whether it had one or not.
fn by_frame(prediction: &Tensor, samples: usize, frames: &Frames, task: &Task) -> Result<Tensor> {
    let mut leading = vec![samples];
    if frames.has_axis() {
        leading.push(frames.offsets().len());
    }
    let image_axes = prediction.rank().saturating_sub(leading.len());
    let (axes, what) = if task.is_image() {
        (2..=3, "an image")
    } else {
        (0..=1, "a label")
    };
    if !prediction.dims().starts_with(&leading) || !axes.contains(&image_axes) {
        let cause = format!(
            "the prediction has the shape {}, and not {} followed by the axes of {what}",
            wording::shape(prediction.dims()),
            wording::shape(&leading)
        );
        return Err(Error::shape(cause)
            .with_help("give one for each sample of the batch, and for each of its frames"));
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
    let image = output_channels_last(task, image, inverse.delivered_size)?;
    if !task.has_labels() {
        let (height, width, _) = image.dims3()?;
        check_lengths_are_clear(task, Size { height, width }, inverse.delivered_size)?;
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
    let mut pixels = image.reshape(((), channels))?;
    if task.channel_order() == ChannelOrder::FirstReversed {
        pixels = pixels.contiguous()?.flip(&[1])?;
    }
    let numbers = task.restore(&pixels)?.to_dtype(DType::F32)?;
    let numbers = numbers.flatten_all()?.to_vec1::<f32>()?;
    Values::new(numbers, image.dims())
}

/// Some models give coarse flow in the batch's pixels, and others in its own.
pub(super) fn check_lengths_are_clear(task: &Task, size: Size, delivered: Size) -> Result<()> {
    if size == delivered || task.geometry().pixel_channels() == (None, None) {
        return Ok(());
    }
    let cause = format!(
        "the prediction is {size} and the batch {delivered}, \
         so it is unclear in whose pixels its lengths are"
    );
    Err(Error::shape(cause).with_help("resize it to the batch's size, in the batch's pixels"))
}

/// True values at `size`.
///
/// Numbers are blended linearly, with holes kept out, and labels take the nearest pixel. Class
/// scores are blended and then become labels. Flow and disparity are scaled with the image, and
/// normals get unit length.
pub(super) fn resized(task: &Task, values: Values, size: Size) -> Result<Values> {
    let values = checked(task, values)?;
    let own = values.image_size()?;
    refuse_transposed(own, size)?;
    InverseTransform::of_resize(size, own).apply(task, values)
}

/// Refuses the proportions of the truth the other way round, as far as rounding lets them be.
fn refuse_transposed(own: Size, truth: Size) -> Result<()> {
    let is_upright = |size: Size| size.height > size.width;
    let is_wide = |size: Size| size.width > size.height;
    let is_turned = is_upright(own) && is_wide(truth) || is_wide(own) && is_upright(truth);
    let misfit = (own.height * truth.height).abs_diff(own.width * truth.width);
    if !is_turned || misfit >= truth.height.max(truth.width) {
        return Ok(());
    }
    let cause = format!("the prediction is {own} and the truth {truth}, so it seems transposed");
    let help = "swap its rows and columns; if the model has only stretched the image, resize the \
                prediction to the truth's size";
    Err(Error::shape(cause).with_help(help))
}

/// The values, if they fit the task. Class scores stay as they are, since they may be negative.
fn checked(task: &Task, values: Values) -> Result<Values> {
    let has_all_classes = match *values.shape() {
        [height, width, channels] => height * width > 0 && channels == task.channels(),
        _ => false,
    };
    if task.is_classification() && has_all_classes {
        return Ok(values);
    }
    task.decoder().conform(values)
}
