//! Which truth is compared with which prediction, and bringing the two into one size and form.

use std::path::Path;

use super::compatibility::Truth;
use super::predictions::{DecodedPrediction, PredictedTask, StoredPredictions};
use super::results::PredictedObjects;
use super::unmatched;
use crate::array::Array;
use crate::dataset::statistics::summary_keys;
use crate::dataset::{Dataset, Missing, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::class_scores::{as_pixel, to_label};
use crate::evaluate::metrics::{IgnoredLabels, can_be_scored};
use crate::evaluate::restore::resized;
use crate::evaluate::writer::results_name;
use crate::evaluate::{MetricOptions, Metrics};
use crate::geometry::{Size, nearest_source};
use crate::reader::{MultiTaskReader, View};
use crate::runtime::digest::Digest;
use crate::runtime::threads::Workers;
use crate::task::values::{IGNORED, Values};
use crate::task::{Representation, Task};
use crate::wording;

pub(super) struct Comparison {
    truth: View,
    predictions: StoredPredictions,
    options: MetricOptions,
    tasks: Vec<ScoredTask>,
    /// Those that have the truth of at least one task, in order.
    samples: Vec<SampleId>,
    warnings: Vec<String>,
}

pub(super) struct ScoredTask {
    /// As the truth describes it.
    pub task: Task,
    truth: TaskId,
    predicted: Predicted,
}

enum Predicted {
    Files(Box<PredictedTask>),
    Objects(Box<PredictedObjects>),
}

/// One task of one sample, at the size of its truth.
pub(super) struct ComparedPair {
    pub prediction: Values,
    pub truth: Values,
    pub ignored: IgnoredLabels,
}

impl Comparison {
    pub(super) fn new(
        reader: &MultiTaskReader,
        predictions: StoredPredictions,
        names: Option<&[String]>,
        ids: Option<&[String]>,
        options: MetricOptions,
    ) -> Result<Self> {
        let truth = reader.view();
        let mut comparison = Self {
            samples: chosen_samples(truth, ids)?,
            truth: truth.clone(),
            predictions,
            options,
            tasks: Vec::new(),
            warnings: Vec::new(),
        };
        match names {
            Some(names) => comparison.add_named_tasks(names)?,
            None => comparison.add_predicted_tasks(reader)?,
        }
        comparison.keep_what_has_truth(names.is_some())?;
        comparison.match_results()?;
        comparison.warn_of_resized_packs();
        comparison.check_options()?;
        comparison.check_finished()?;
        Ok(comparison)
    }

    fn add_named_tasks(&mut self, names: &[String]) -> Result<()> {
        for given in names {
            let graph = &self.dataset().graph;
            // A list such as "depth, flow" leaves spaces, but a name may also have its own.
            let is_exact = graph.find(given).is_ok();
            let name = if is_exact { given } else { given.trim() };
            if !can_be_scored(graph.tasks[graph.find(name)?].representation()) {
                return Err(Error::config(
                    "it is no image, and only images, objects and single labels are scored",
                )
                .in_task(name)
                .with_help("leave it out"));
            }
            let is_repeated = self.tasks.iter().any(|scored| scored.task.name() == name);
            if !is_repeated && !self.add_task(name)? {
                let error = self.no_predictions("there are no predictions", name);
                return Err(error.in_task(name));
            }
        }
        if self.tasks.is_empty() {
            return Err(Error::config("the list of tasks is empty").with_help("name one or more"));
        }
        Ok(())
    }

    fn add_predicted_tasks(&mut self, reader: &MultiTaskReader) -> Result<()> {
        let mut images: Vec<_> = reader.representations().collect();
        images.retain(|&task| can_be_scored(task));
        for task in images.extract_if(.., |task| task.has_ids()) {
            if self.predictions.with_files(task.name()).is_some() {
                let warning = format!("task {:?} is not scored: ids have no metric", task.name());
                self.warnings.push(warning);
            }
        }
        for task in &images {
            let name = task.name();
            if !self.add_task(name)? && self.predictions.describes(name) {
                self.warnings.push(format!(
                    "task {name:?} is not scored: the predictions describe it, but have no files"
                ));
            }
        }
        if !self.tasks.is_empty() {
            let unmatched = unmatched::warnings(&self.predictions, self.dataset())?;
            self.warnings.extend(unmatched);
            return Ok(());
        }
        if images.is_empty() {
            return Err(Error::config("the dataset has no images that have metrics")
                .in_file(self.dataset().root())
                .with_help("describe a task with a value or a class for each pixel"));
        }
        let names = wording::list(images.iter().map(|task| task.name()));
        let cause = format!("there are no predictions of any task that can be scored ({names})");
        Err(self.no_predictions(&cause, self.likeliest_target(&images)))
    }

    /// The task that the user has most likely meant to score, as the example in a message.
    fn likeliest_target<'a>(&self, images: &[&'a dyn Representation]) -> &'a str {
        let mut names = images.iter().map(|&task| task.name());
        if let Some(described) = names.find(|name| self.predictions.describes(name)) {
            return described;
        }
        let not_a_photo = images.iter().find(|task| !task.geometry().is_color());
        match not_a_photo.or(images.first()) {
            Some(&task) => task.name(),
            None => "depth",
        }
    }

    /// Whether there are predictions of the task, so that it was added.
    fn add_task(&mut self, name: &str) -> Result<bool> {
        let truth = self.dataset().graph.find(name)?;
        let task = self.dataset().task(truth);
        let predicted = match task.objects() {
            Some(kind) => {
                let opened = PredictedObjects::open(&*self.predictions.dataset().tree, task, kind);
                opened
                    .map_err(task.blame())?
                    .map(|it| Predicted::Objects(it.into()))
            }
            None => self
                .predictions
                .task(task)?
                .map(|it| Predicted::Files(it.into())),
        };
        let Some(predicted) = predicted else {
            return Ok(false);
        };
        self.tasks.push(ScoredTask {
            task: self.dataset().task(truth).clone(),
            truth,
            predicted,
        });
        Ok(true)
    }

    fn no_predictions(&self, cause: &str, task: &str) -> Error {
        // The fault names the pattern that no file has matched.
        if self.predictions.describes(task)
            && let Some(fault) = self.predictions.fault_of(task)
        {
            return fault.clone();
        }
        Error::new(ErrorKind::Missing, cause)
            .in_file(self.predictions.dataset().root())
            .with_help(self.advice_on_place(task))
    }

    /// Where the predictions of `task` belong, and what seems to have been given instead.
    fn advice_on_place(&self, task: &str) -> String {
        if self
            .dataset()
            .graph
            .find(task)
            .is_ok_and(|it| self.dataset().task(it).objects().is_some())
        {
            return format!(
                "give a folder that has COCO's results as {}",
                results_name(task)
            );
        }
        let root = self.predictions_root();
        let root = Path::new(&root);
        if let Some(name) = root.file_name().and_then(|name| name.to_str())
            && let Some(parent) = root.parent()
            && self.dataset().graph.find(name).is_ok()
            && !self.predictions.has_manifest()
        {
            let parent = if parent == Path::new("") {
                Path::new(".")
            } else {
                parent
            };
            return format!(
                "if this is the folder of the task {name:?}, give its parent folder, {}",
                parent.display()
            );
        }
        let example = self.samples.first().map_or("0", |&sample| self.id(sample));
        let advice = self.predictions.advice(task, example);
        // A failure to look around must not hide the error that is being explained.
        let unmatched = unmatched::warnings(&self.predictions, self.dataset()).unwrap_or_default();
        match unmatched.first() {
            Some(warning) => format!("{advice}; {warning}"),
            None => advice,
        }
    }

    /// Leaves out the tasks and the samples that have no truth at all, and warns of any gaps.
    fn keep_what_has_truth(&mut self, needs_every_task: bool) -> Result<()> {
        let chosen = std::mem::take(&mut self.samples);
        for task in std::mem::take(&mut self.tasks) {
            let name = task.task.name();
            let lacks_truth = |sample: &&SampleId| !self.has_truth(&task, **sample);
            let lacking = chosen.iter().filter(lacks_truth).count();
            if lacking == chosen.len() && needs_every_task {
                return Err(self.no_truth().in_task(name));
            }
            if lacking > 0 {
                self.warnings.push(format!(
                    "task {name:?} has no truth for {lacking} of {} samples, which it leaves out",
                    chosen.len()
                ));
            }
            if lacking < chosen.len() {
                self.tasks.push(task);
            }
        }
        if self.tasks.is_empty() {
            return Err(self.no_truth());
        }
        let is_scored = |&sample: &SampleId| self.tasks.iter().any(|it| self.has_truth(it, sample));
        self.samples = chosen.into_iter().filter(is_scored).collect();
        Ok(())
    }

    fn match_results(&mut self) -> Result<()> {
        let dataset = self.truth.dataset();
        for ScoredTask {
            task,
            truth,
            predicted,
        } in &mut self.tasks
        {
            if let Predicted::Objects(results) = predicted {
                let samples = self
                    .samples
                    .iter()
                    .copied()
                    .filter(|&it| dataset.has(*truth, it));
                let matched = results.match_samples(
                    dataset,
                    *truth,
                    &Vec::from_iter(samples),
                    self.truth.workers(),
                );
                matched.map_err(task.blame())?;
            }
        }
        Ok(())
    }

    fn no_truth(&self) -> Error {
        let cause = "there is nothing to score: no chosen sample has truth for the predictions";
        Error::new(ErrorKind::Missing, cause)
            .in_file(self.dataset().root())
            .with_help("choose another split or other ids; `multitask info` shows what is missing")
    }

    fn warn_of_resized_packs(&mut self) {
        for dataset in [&**self.truth.dataset(), self.predictions.dataset()] {
            if let Some(size) = dataset.pack.as_ref().and_then(|pack| pack.resized_to()) {
                self.warnings.push(format!(
                    "{} is a pack that was resized to {size}, so these are not the scores on the \
                     original pixels",
                    dataset.root()
                ));
            }
        }
    }

    fn check_options(&self) -> Result<()> {
        let mut families = Vec::new();
        for scored in &self.tasks {
            families.push(Metrics::new(&scored.task, &self.options)?.family_name());
        }
        self.options.check_used(&families)
    }

    fn check_finished(&self) -> Result<()> {
        let unfinished = self.predictions.unfinished()?;
        for task in &self.tasks {
            for &sample in self.samples.iter().filter(|&&it| self.has_truth(task, it)) {
                unfinished.check(task.task.name(), self.id(sample))?;
            }
        }
        Ok(())
    }

    /// The dataset of the truth.
    pub fn dataset(&self) -> &Dataset {
        self.truth.dataset()
    }

    pub fn predictions_root(&self) -> String {
        self.predictions.dataset().root()
    }

    pub fn workers(&self) -> &Workers {
        self.truth.workers()
    }

    pub fn tasks(&self) -> &[ScoredTask] {
        &self.tasks
    }

    pub fn samples(&self) -> &[SampleId] {
        &self.samples
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn id(&self, sample: SampleId) -> &str {
        self.dataset().id(sample)
    }

    pub fn has_truth(&self, task: &ScoredTask, sample: SampleId) -> bool {
        self.dataset().has_with_masks(task.truth, sample)
    }

    pub fn options(&self) -> &MetricOptions {
        &self.options
    }

    /// Refuses samples that lack a prediction, before any time is spent on the others.
    pub fn check_predicted(&self, samples: &[SampleId]) -> Result<()> {
        for task in self.tasks.iter().filter(|it| it.task.objects().is_none()) {
            let mut lacking = samples.iter().filter(|&&sample| {
                self.has_truth(task, sample) && self.predicted_sample(task, sample).is_none()
            });
            if let Some(&first) = lacking.next() {
                return Err(self.lacks_prediction(task, first, lacking.count()));
            }
        }
        Ok(())
    }

    fn predicted_sample<'t>(
        &self,
        task: &'t ScoredTask,
        sample: SampleId,
    ) -> Option<(&'t PredictedTask, SampleId)> {
        let Predicted::Files(files) = &task.predicted else {
            return None;
        };
        Some((files, self.predictions.find(files, self.id(sample))?))
    }

    fn lacks_prediction(&self, task: &ScoredTask, sample: SampleId, others: usize) -> Error {
        let id = self.id(sample);
        let name = task.task.name();
        let cause = match others {
            0 => format!("there is no prediction for sample {id:?}"),
            _ => format!("there is no prediction for sample {id:?} and {others} more"),
        };
        let mut advice = self.predictions.advice(name, id);
        if self.truth.missing() == Missing::Drop && !self.truth.contains(sample) {
            advice += "; \"missing\": \"drop\" keeps this sample from a loader, so predict with \
                       \"fill_none\"";
        }
        Error::new(ErrorKind::Missing, cause)
            .in_file(self.predictions_root())
            .in_task(name)
            .in_sample(id)
            .with_help(format!(
                "{advice}; to score only a part, use --split or --ids"
            ))
    }

    /// Reads a task that the sample of `reader` has.
    pub fn read<'a>(
        &self,
        task: &ScoredTask,
        reader: &'a SampleReader<'a>,
    ) -> Result<ComparedPair> {
        let sample = reader.id();
        if let Predicted::Objects(results) = &task.predicted {
            return Ok(ComparedPair {
                prediction: results
                    .read(sample)
                    .map_err(|error| self.blame(task, sample, error))?,
                truth: reader.values(task.truth)?,
                ignored: IgnoredLabels::default(),
            });
        }
        let Some((files, predicted)) = self.predicted_sample(task, sample) else {
            return Err(self.lacks_prediction(task, sample, 0));
        };
        let truth = without_scores(reader.values(task.truth)?, &task.task)?;
        let truth = as_pixel(&task.task, truth)?;
        let beside = Truth {
            reader,
            id: task.truth,
            values: &truth,
        };
        let predicted = self.predictions.read(files, predicted, &beside)?;
        let may_be_white = predicted.may_be_white;
        let prediction = like_truth(predicted, &truth, &task.task);
        let prediction = prediction.map_err(|error| self.blame(task, sample, error))?;
        let ignored = IgnoredLabels {
            are_gaps: has_unseen_margin(&prediction, &truth)?,
            may_be_white,
        };
        Ok(ComparedPair {
            prediction,
            truth,
            ignored,
        })
    }

    /// Names the task, the sample and the file of its prediction.
    pub fn blame(&self, task: &ScoredTask, sample: SampleId, error: Error) -> Error {
        if let Predicted::Objects(results) = &task.predicted {
            return error
                .in_file(&results.location)
                .in_task(task.task.name())
                .in_sample(self.id(sample));
        }
        match self.predicted_sample(task, sample) {
            Some((files, sample)) => self.predictions.dataset().blame(files.id, sample)(error),
            None => error,
        }
    }

    /// A hash of the tasks, the options and the ids.
    pub fn hash_settings(&self) -> u64 {
        let mut digest = Digest::default()
            .text(&format!("{:?}", self.options))
            .number(self.dataset().hash_ids(&self.samples));
        for task in &self.tasks {
            digest = digest.text(task.task.name());
            if let Predicted::Objects(results) = &task.predicted {
                digest = digest.number(results.stamp);
            }
        }
        digest.finish()
    }

    /// A hash of all that the values of these samples depend on. No file is read.
    pub fn hash_files(&self, samples: &[SampleId]) -> Result<u64> {
        let mut all = 0;
        let hash_of = |index: usize| self.hash_sample(samples[index]);
        let add = |_, hash| {
            all = Digest::default().numbers([all, hash]).finish();
            Ok(())
        };
        self.workers().run("files", samples.len(), hash_of, add)?;
        Ok(all)
    }

    fn hash_sample(&self, sample: SampleId) -> Result<u64> {
        let mut keys = Vec::new();
        for task in &self.tasks {
            keys.extend(summary_keys(self.dataset(), &[task.truth], sample)?);
            if let Some((files, sample)) = self.predicted_sample(task, sample) {
                let predictions = self.predictions.dataset();
                keys.extend(summary_keys(predictions, &[files.id], sample)?);
            }
        }
        let hashes = keys.iter().map(|key| key.contents);
        Ok(Digest::default().numbers(hashes).finish())
    }
}

/// All samples of the split, whichever tasks they lack, or those of them that `ids` names.
fn chosen_samples(truth: &View, ids: Option<&[String]>) -> Result<Vec<SampleId>> {
    let dataset = truth.dataset();
    let clips = truth.clips();
    let all = match truth.is_part() {
        true => clips.frames(),
        false => clips.members(),
    };
    let Some(ids) = ids else {
        return Ok(all.to_vec());
    };
    let find = |id: &str| {
        let sample = SampleId::new(dataset.index.ids.find(id)?);
        all.binary_search(&sample).is_ok().then_some(sample)
    };
    let mut chosen = Vec::new();
    for id in ids {
        let Some(sample) = find(id).or_else(|| find(id.trim())) else {
            let known = all.iter().map(|&sample| dataset.id(sample));
            return Err(wording::unknown(ErrorKind::Missing, "id", id, known));
        };
        chosen.push(sample);
    }
    chosen.sort_unstable();
    chosen.dedup();
    Ok(chosen)
}

/// A prediction with the size of `truth`, and as class indices if the task has classes.
fn like_truth(predicted: DecodedPrediction, truth: &Values, task: &Task) -> Result<Values> {
    if !task.is_image() {
        return as_pixel(task, to_label(task, predicted.values)?);
    }
    let size = truth.image_size()?;
    let mut values = task.decoder().conform(predicted.values)?;
    if values.image_size()? != size {
        values = resized(task, values, size)?;
    }
    if let Some(stored) = &predicted.float_labels {
        check_finite(stored, truth)?;
    }
    without_scores(values, task)
}

/// The same values, with class scores reduced to the highest.
fn without_scores(values: Values, task: &Task) -> Result<Values> {
    if !task.is_classification() {
        return Ok(values);
    }
    let values = task.decoder().conform(values)?;
    if values.are_labels() {
        return Ok(values);
    }
    let labels = Array::new(values.to_labels()?, values.size()?)?;
    Ok(Values::labels(labels, task.channels()))
}

/// Refuses stored labels or scores that are not finite at a pixel that has a true label.
fn check_finite(stored: &Array, truth: &Values) -> Result<()> {
    let numbers = stored.to_vec::<f32>()?;
    let are_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
    if are_finite(&numbers) {
        return Ok(());
    }
    let Some(own) = Size::of_shape(stored.shape()) else {
        return Ok(());
    };
    let channels = numbers.len() / (own.height * own.width);
    let size = truth.image_size()?;
    for (pixel, label) in truth.to_labels()?.into_iter().enumerate() {
        let row = nearest_source(pixel / size.width, own.height, size.height);
        let column = nearest_source(pixel % size.width, own.width, size.width);
        let start = (row * own.width + column) * channels;
        if label != IGNORED && !are_finite(&numbers[start..start + channels]) {
            let cause = format!("the prediction is not finite at row {row}, column {column}");
            return Err(Error::new(ErrorKind::Label, cause)
                .with_help("predict every pixel that has a true label"));
        }
    }
    Ok(())
}

/// Whether labels ignore whole rows or columns at an edge, in which the truth has a label.
///
/// That is what remains of a prediction for a crop. A file cannot say so in any other way.
fn has_unseen_margin(labels: &Values, truth: &Values) -> Result<bool> {
    let Size { height, width } = labels.image_size()?;
    if !labels.are_labels() || height < 2 || width < 2 {
        return Ok(false);
    }
    let is_ignored = |values: &Values, pixel: usize| {
        let mut label = [0];
        values.read_labels(pixel, &mut label);
        label == [IGNORED]
    };
    // The count of the rows or columns, the step between them, and the same within one.
    for (lines, across, len, along) in [(height, width, width, 1), (width, 1, height, width)] {
        let is_blank = |values: &Values, line: usize| {
            (0..len).all(|place| is_ignored(values, line * across + place * along))
        };
        let first = (0..lines).take_while(|&line| is_blank(labels, line));
        let last = (0..lines).rev().take_while(|&line| is_blank(labels, line));
        if first.chain(last).any(|line| !is_blank(truth, line)) {
            return Ok(true);
        }
    }
    Ok(false)
}
