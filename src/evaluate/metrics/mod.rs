//! The field's metrics, as accumulators that merge.
//!
//! A `Family` turns one image into a `Tally` of sums and counts, and a tally into figures. Each
//! family is one file, and a line in `family_of`.
//!
//! `MetricTotals` adds tallies up without rounding, so the order of the images cannot matter.

mod batch;
mod depth;
mod displacement;
mod family;
mod labels;
mod normals;
mod numbers;
mod objects;
mod options;
mod state;

use std::path::Path;
use std::sync::Arc;

use candle_core::Tensor;
use serde_json::{Map, Value, json};

use super::restore::{dataset_identity, resized};
use super::{OneChannel, Prediction, class_scores};
use crate::batch::Batch;
use crate::dataset::{SampleId, SampleReader};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{output, text};
use crate::limits::Limits;
use crate::reader::MultiTaskReader;
use crate::task::values::Values;
use crate::task::{Classes, LabelFormat, Representation, Task};
use crate::wording;
use batch::BatchImages;
use depth::DepthMetrics;
use displacement::DisplacementMetrics;
pub(super) use family::IgnoredLabels;
use family::{ErrorMap, Family, ImagePair, Tally, checked_size};
use labels::{ClassRow, LabelMetrics};
pub(super) use labels::{IGNORED_BYTE, has_ignored_byte};
use normals::NormalMetrics;
pub(super) use normals::with_unit_length;
use numbers::NumberMetrics;
pub use options::{Align, Average, Crop, MetricOptions};
use state::{MetricTotals, ScoredFrames};

/// The metrics of one image, [`Label`](crate::Label) or [`Objects`](crate::Objects), over all the
/// images that have been added.
///
/// What the task declares chooses the metrics: its classes, or its [`Geometry`](crate::Geometry).
/// The manual defines them. The figures are the same to the last bit in whatever order
/// the images are added and the accumulators are merged. A call that fails adds nothing.
///
/// ```
/// use candle_multitask::evaluate::{MetricOptions, Metrics};
/// use candle_multitask::{Depth, Task, Values};
///
/// let mut metrics = Metrics::new(&Task::new(Depth::new("depth")), &MetricOptions::new())?;
/// let prediction = Values::new(vec![2.0f32, 5.0, 9.0], [1, 3, 1])?;
/// let truth = Values::new(vec![2.0f32, 4.0, f32::NAN], [1, 3, 1])?;
/// metrics.add("kitchen", &prediction, &truth)?;
/// assert_eq!(metrics.get("abs_rel"), Some(0.125));
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    task: Task,
    family: Arc<dyn Family>,
    one_channel: Option<OneChannel>,
    totals: MetricTotals,
    frames: ScoredFrames,
}

impl Metrics {
    /// An empty accumulator. A task that is no image, objects or single label is refused.
    pub fn new(task: &Task, options: &MetricOptions) -> Result<Self> {
        options.validate()?;
        let family = family_of(task, options).map_err(task.blame())?;
        Ok(Self {
            task: task.clone(),
            totals: MetricTotals::new(&*family, family.average(options.average)),
            family,
            one_channel: options.one_channel,
            frames: ScoredFrames::default(),
        })
    }

    /// Forgets all that has been added, as before the next validation.
    pub fn reset(&mut self) {
        self.totals = MetricTotals::new(&*self.family, self.average());
        self.frames = ScoredFrames::default();
    }

    /// Adds one image. Errors name it by `id`.
    ///
    /// Both are `(H, W, channels)` in true units, and the truth is NaN where it has no data. Labels
    /// are `(H, W)` indices or `(H, W, classes)` scores. [`IGNORED`](crate::IGNORED) is ignored,
    /// and so is 255 unless it is a class. A prediction of another size is resized to the truth's.
    /// For two classes, one channel of floats may also hold [logits](MetricOptions::one_channel).
    pub fn add(&mut self, id: &str, prediction: &Values, truth: &Values) -> Result<()> {
        self.add_output(id, prediction, truth, false)
    }

    /// Adds a prediction beside its truth, which is read from `reader` in true units and at the
    /// stored size, whatever the reader's transforms. A sample that lacks the task adds nothing.
    ///
    /// It refuses a second prediction for one frame of one dataset, one that lacks pixels which
    /// have truth, and a sample of a join with the reader of another dataset.
    pub fn add_prediction(
        &mut self,
        reader: &MultiTaskReader,
        prediction: &Prediction,
    ) -> Result<()> {
        if prediction.task() != self.task.name() {
            let cause = format!("the prediction is of the task {:?}", prediction.task());
            let error = Error::config(cause).with_help("keep one Metrics for each task");
            return Err(error.in_task(self.task.name()));
        }
        let dataset = reader.view().dataset();
        prediction.check_is_of(dataset)?;
        let id = prediction.id();
        let frame = ScoredFrames::one(dataset_identity(dataset, prediction.task()), id);
        self.frames.check_apart(&frame).map_err(self.task.blame())?;
        if let Some(truth) = stored_truth(reader, prediction)? {
            let has_gaps = prediction.provenance().has_gaps;
            self.add_output(id, prediction.values(), &truth, has_gaps)?;
            self.frames.extend(&frame);
        }
        Ok(())
    }

    /// Adds a model's output for `batch`, in the delivered layout and on any device.
    ///
    /// Each sample goes by the normalization of its own dataset. A batch from [`Batch::collate`]
    /// goes by that of this accumulator's task, so take the task from [`MultiTaskReader::task`].
    ///
    /// It is scored in true units against the batch's own truth and mask, on the pixels that the
    /// transforms have delivered. For the figures of a benchmark, restore the output to the stored
    /// size and use [`add_prediction`](Self::add_prediction). The batch's
    /// [`repeats`](Batch::repeats) are left out.
    pub fn add_batch(&mut self, batch: &Batch, prediction: &Tensor) -> Result<()> {
        if self.task.objects().is_some() {
            let error = Error::config("objects are scored with their crowds and stored areas");
            let help = "restore the detections, and give each result to `add_prediction`";
            return Err(error.in_task(self.task.name()).with_help(help));
        }
        let images = BatchImages::new(&self.task, batch, prediction).map_err(self.task.blame())?;
        let present = batch.present(self.task.name());
        let mut totals = self.totals.clone();
        for (sample, id) in batch.ids().iter().enumerate() {
            if batch.repeats()[sample] || present.is_some_and(|present| !present[sample]) {
                continue;
            }
            // Joined datasets may each have a normalization of their own.
            let task = match batch.delivered_task(sample, self.task.name()) {
                Ok(Some(delivered)) if batch.joined_dataset(sample)?.is_some() => delivered,
                Ok(Some(delivered)) => self.normalized_alike(delivered)?,
                // A batch from `Batch::collate` does not know how its samples were delivered.
                _ => &self.task,
            };
            for image in images.of_sample(sample) {
                let truth = images.truth(task, image)?;
                let output = images.prediction(task, image, truth.image_size()?, self.one_channel);
                let output = output.map_err(self.blame(id))?;
                let ignored = self.ignored_in(&output, false)?;
                let tally = self.tally(id, &output, &truth, ignored, &mut ErrorMap::unwanted())?;
                totals.add(&*self.family, &tally);
            }
        }
        self.totals = totals;
        Ok(())
    }

    /// Adds all that `other` has seen. Another task or other options are refused, and so is a
    /// frame that both have had from [`add_prediction`](Self::add_prediction).
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        state::check_settings(&self.settings(), &other.settings())
            .and_then(|()| self.merge_parts(&other.totals, &other.frames))
            .map_err(self.task.blame())
    }

    /// Writes the accumulator, whole or not at all, for [`merge_file`](Self::merge_file) in another
    /// process.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), format!("{}\n", self.document()).as_bytes())
    }

    /// As [`merge`](Self::merge), with an accumulator that [`save`](Self::save) wrote.
    pub fn merge_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let document = text::json_file(path, &Limits::default())?;
        self.merge_document(&document)
            .map_err(|error| error.in_file(path.display()))
    }

    /// How many images have been added, with or without valid truth.
    pub fn samples(&self) -> usize {
        self.totals.samples() as usize
    }

    /// One figure by its name, such as `miou` or `abs_rel`. It is `None` if the task has no such
    /// metric, if no pixel has had valid truth, or if a merged file was saved before there was
    /// such a metric.
    pub fn get(&self, metric: &str) -> Option<f64> {
        let names = self.family.metrics();
        let index = names.iter().position(|&name| name == metric)?;
        self.totals.figures(&*self.family)[index]
    }

    /// `{metric: value}`, as `multitask eval --json` prints it for each task. Values are `null`
    /// until a pixel has had valid truth.
    pub fn to_json(&self) -> Value {
        let mut object = Map::new();
        if self.task.is_classification() && self.task.is_image() {
            let rows = self.class_rows();
            object.insert(
                "iou".into(),
                rows.iter().map(|row| json!(row.iou)).collect(),
            );
        }
        let figures = self.totals.figures(&*self.family);
        for (&name, figure) in self.family.metrics().iter().zip(figures) {
            object.insert(name.into(), json!(figure));
        }
        Value::Object(object)
    }

    /// Whether its figures count whole samples, and no pixels.
    #[cfg(feature = "cli")]
    pub(crate) fn counts_samples(&self) -> bool {
        !self.task.is_image()
    }

    pub(crate) fn average(&self) -> Average {
        self.totals.average()
    }

    /// Which sort of metrics these are, such as `depth` or `labels`.
    pub(super) fn family_name(&self) -> &'static str {
        self.family.name()
    }

    /// A warning, if the predictions would fit far better in another form.
    pub(super) fn warning(&self) -> Option<String> {
        self.family.warning(&self.totals.diagnostics())
    }

    /// Adds an image whose labels are class indices or scores. It returns the mean of the image's
    /// [`error_map`](Self::error_map), or `None` if no pixel counts.
    pub(super) fn add_with_error(
        &mut self,
        id: &str,
        prediction: &Values,
        truth: &Values,
        ignored: IgnoredLabels,
    ) -> Result<Option<f64>> {
        let tally = self.tally(id, prediction, truth, ignored, &mut ErrorMap::unwanted())?;
        self.totals.add(&*self.family, &tally);
        Ok((tally.pixels > 0).then(|| self.family.error(&tally)))
    }

    /// What the error of an image is called: `wrong_pixels`, `abs_rel`, `mean`, `epe` or `mae`.
    pub(crate) fn error_name(&self) -> &'static str {
        self.family.error_name()
    }

    /// The error of each pixel as `(H, W, 1)` f32 at the truth's size, with NaN where a pixel does
    /// not count. A wrong label is 1 and a right one is 0.
    pub(crate) fn error_map(
        &self,
        id: &str,
        prediction: &Values,
        truth: &Values,
    ) -> Result<Values> {
        let size = truth.image_size()?;
        let mut errors = ErrorMap::new(size);
        self.tally(id, prediction, truth, IgnoredLabels::default(), &mut errors)?;
        errors.into_values(size)
    }

    /// A row for each class, and none if the task has no labels.
    pub(crate) fn class_rows(&self) -> Vec<ClassRow> {
        match self
            .task
            .classes()
            .filter(|_| self.task.objects().is_none())
        {
            Some(classes) => labels::rows(classes, self.totals.counts()),
            None => Vec::new(),
        }
    }

    /// The JSON that [`save`](Self::save) writes.
    pub(crate) fn document(&self) -> Value {
        state::document(&self.settings(), &self.totals, &self.frames)
    }

    pub(crate) fn merge_document(&mut self, document: &Value) -> Result<()> {
        let mut saved = state::parse(document, &self.settings()).map_err(self.task.blame())?;
        if saved.version == 1 {
            saved.totals.upgrade(&*self.family, self.average());
        }
        self.merge_parts(&saved.totals, &saved.frames)
            .map_err(self.task.blame())
    }

    fn merge_parts(&mut self, totals: &MetricTotals, frames: &ScoredFrames) -> Result<()> {
        self.frames.check_apart(frames)?;
        self.totals.merge(totals)?;
        self.frames.extend(frames);
        Ok(())
    }

    /// A batch's task, unless it has other statistics than the task that the model was trained on.
    fn normalized_alike<'a>(&self, delivered: &'a Task) -> Result<&'a Task> {
        let scalings = [&self.task, delivered].map(|task| task.normalizer().scaling());
        if let [Ok(Some(own)), Ok(Some(other))] = scalings
            && own != other
        {
            let cause = "the batch is normalized otherwise than the task of these metrics";
            let help = "give the batch's reader the statistics that the model was trained with, \
                        such as those of a join's loader; if each reader is meant to have its own, \
                        give each its own metrics";
            let error = Error::new(ErrorKind::Statistics, cause).with_help(help);
            return Err(error.in_task(self.task.name()));
        }
        Ok(delivered)
    }

    /// Adds one image as a model has given it.
    fn add_output(
        &mut self,
        id: &str,
        output: &Values,
        truth: &Values,
        has_gaps: bool,
    ) -> Result<()> {
        if self.task.objects().is_some() {
            return self
                .add_with_error(id, output, truth, IgnoredLabels::default())
                .map(drop);
        }
        let whole = || Ok(output.stored().clone());
        let output = class_scores::of_output(&self.task, output.clone(), self.one_channel, whole);
        let output = output.map_err(self.blame(id))?;
        self.add_with_error(id, &output, truth, self.ignored_in(&output, has_gaps)?)?;
        Ok(())
    }

    fn ignored_in(&self, output: &Values, are_gaps: bool) -> Result<IgnoredLabels> {
        let may_be_mask = class_scores::has_two_classes(&self.task)
            && output.are_numbers()
            && output.channels() == 1;
        Ok(IgnoredLabels {
            are_gaps,
            may_be_white: may_be_mask && has_ignored_byte(output.stored())?,
        })
    }

    fn blame(&self, id: &str) -> impl Fn(Error) -> Error {
        move |error| error.in_sample(id).in_task(self.task.name())
    }

    fn tally(
        &self,
        id: &str,
        prediction: &Values,
        truth: &Values,
        ignored: IgnoredLabels,
        errors: &mut ErrorMap,
    ) -> Result<Tally> {
        self.pair(prediction, truth, ignored)
            .and_then(|pair| self.family.tally(&pair, errors))
            .and_then(Tally::checked)
            .map_err(self.blame(id))
    }

    fn pair(
        &self,
        prediction: &Values,
        truth: &Values,
        ignored: IgnoredLabels,
    ) -> Result<ImagePair> {
        if self.task.objects().is_some() {
            let (prediction, truth) = (prediction.clone(), truth.clone());
            return Ok(ImagePair {
                prediction,
                truth,
                size: Default::default(),
                ignored,
            });
        }
        let truth = &class_scores::as_pixel(&self.task, truth.clone())?;
        let size = checked_size(&self.task, truth, "truth")?;
        let predicted_size = checked_size(&self.task, prediction, "prediction")?;
        let mut prediction = prediction.clone();
        if predicted_size != size {
            prediction = resized(&self.task, self.family.conformed(prediction)?, size)?;
        }
        Ok(ImagePair {
            prediction,
            truth: truth.clone(),
            size,
            ignored,
        })
    }

    /// All that must be equal for two accumulators to merge.
    fn settings(&self) -> Map<String, Value> {
        let mut settings = Map::new();
        settings.insert("task".into(), json!(self.task.name()));
        settings.insert("family".into(), json!(self.family.name()));
        settings.insert("channels".into(), json!(self.task.channels()));
        settings.insert("average".into(), json!(self.totals.average().name()));
        self.family.describe(&mut settings);
        settings
    }
}

/// Whether predictions of this kind can be restored, saved and compared with their truth.
pub(super) fn can_be_scored(kind: &dyn Representation) -> bool {
    let is_single = |classes: &Classes| classes.format() == LabelFormat::Indices;
    kind.geometry().is_image() || kind.classes().is_some_and(is_single)
}

/// The family for what a task declares. The name of its kind plays no part.
fn family_of(task: &Task, options: &MetricOptions) -> Result<Arc<dyn Family>> {
    let geometry = task.geometry();
    if !can_be_scored(task.representation()) {
        let error = Error::config(
            "it is not an image, and only images, objects and single labels have metrics",
        );
        return Err(error.with_help("leave this task out"));
    }
    if task.representation().has_ids() {
        let error = Error::config("ids only name segments, so there is no metric for them");
        let help = "leave this task out; if its ids are classes, make it a \"classification\"";
        return Err(error.with_help(help));
    }
    let channels = task.channels();
    let (along_x, along_y) = geometry.pixel_channels();
    let has_lengths_in_pixels = along_x.is_some() || along_y.is_some();
    Ok(if let Some(objects) = task.objects() {
        Arc::new(objects::ObjectMetrics(objects.clone()))
    } else if let Some(classes) = task.classes() {
        Arc::new(LabelMetrics::new(classes, !geometry.is_image()))
    } else if geometry.is_distance() && channels == 1 {
        Arc::new(DepthMetrics::new(options))
    } else if geometry.is_unit_length() {
        Arc::new(NormalMetrics { channels })
    } else if geometry.is_flow() && channels == 2 {
        Arc::new(DisplacementMetrics::FLOW)
    } else if has_lengths_in_pixels && channels == 1 {
        Arc::new(DisplacementMetrics::disparity(options.range))
    } else {
        Arc::new(NumberMetrics { channels })
    })
}

/// The truth in true units and at the stored size, or `None` if the sample lacks the task.
fn stored_truth(reader: &MultiTaskReader, prediction: &Prediction) -> Result<Option<Values>> {
    let dataset = reader.view().dataset();
    let task = dataset.graph.find(prediction.task())?;
    let id = prediction.id();
    let Some(sample) = dataset.index.ids.find(id).map(SampleId::new) else {
        return Err(wording::unknown(ErrorKind::Missing, "id", id, reader.ids()));
    };
    if !dataset.has(task, sample) {
        return Ok(None);
    }
    SampleReader::new(dataset, sample).values(task).map(Some)
}
