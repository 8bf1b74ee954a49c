//! Scoring stored predictions against a dataset.
//!
//! A [`Scorer`] holds what the user has chosen. A `Comparison` pairs the truth with the
//! `StoredPredictions`, and the samples are added up into `ScoreTotals`. Those become [`Scores`],
//! either at once or by way of the ranks' parts.

mod comparison;
mod compatibility;
mod predictions;
mod results;
mod totals;
mod unmatched;
mod warnings;
mod worst_sheet;

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::{MetricOptions, Metrics};
use crate::reader::MultiTaskReader;
use crate::reader::manifest::Registry;
use crate::runtime::rank::Rank;
use crate::task::draw::Sheet;
use comparison::Comparison;
use predictions::StoredPredictions;
use totals::ScoreTotals;

/// Scores stored predictions against a reader's samples, as `multitask eval` does.
///
/// The truth is taken in true units, without the reader's transforms, frames or normalization.
/// The reader also gives the threads, the limits and the callback for progress.
///
/// ```
/// use candle_multitask::MultiTaskReader;
/// use candle_multitask::evaluate::Scorer;
///
/// let truth = MultiTaskReader::open("data/scene")?.split("val")?;
/// // A dataset is a perfect prediction of itself.
/// let scores = Scorer::new(&truth, "data/scene").tasks(["semantic"]).score()?;
/// assert_eq!(scores.to_json()["tasks"]["semantic"]["miou"], 1.0);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Scorer {
    truth: MultiTaskReader,
    predictions: PathBuf,
    registry: Registry,
    options: MetricOptions,
    tasks: Option<Vec<String>>,
    ids: Option<Vec<String>>,
}

impl Scorer {
    /// A scorer for the folder, archive, pack or `s3://` URL `predictions`. Nothing is read yet.
    ///
    /// If it has a `multitask.json`, that describes its files. Otherwise `<task>/<id>.*` holds
    /// true units, or class indices or scores, and 255 is no label unless it is a class.
    pub fn new(truth: &MultiTaskReader, predictions: impl AsRef<Path>) -> Self {
        Self {
            truth: truth.clone(),
            predictions: predictions.as_ref().to_owned(),
            registry: Registry::new(),
            options: MetricOptions::default(),
            tasks: None,
            ids: None,
        }
    }

    /// How the metrics are averaged, and how depth is cropped, limited and aligned.
    pub fn options(self, options: MetricOptions) -> Self {
        Self { options, ..self }
    }

    /// Scores these tasks, all of which must have predictions.
    /// Default: each image and single label of the reader that has some.
    pub fn tasks(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            tasks: Some(names.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Scores these samples, each once. Default: all of the reader's split.
    pub fn ids(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            ids: Some(ids.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Your own formats that predictions may have, and kinds that their manifest may name.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Scores all samples. The result is the same to the last bit for any number of threads.
    ///
    /// A sample that lacks the truth of a task is left out of that task. One that has the truth
    /// and lacks the prediction is an error, even if the reader drops it for lack of another task.
    /// So are a writer that has not finished, an option that applies to none of the tasks, and
    /// having no pixel with valid truth at all.
    pub fn score(&self) -> Result<Scores> {
        let comparison = self.compare()?;
        let totals = ScoreTotals::of_samples(&comparison, comparison.samples())?;
        Scores::new(comparison, totals)
    }

    /// Scores this rank's share of the samples into a file in `folder`, for
    /// [`merge_parts`](Self::merge_parts).
    pub fn write_part(&self, rank: Rank, folder: impl AsRef<Path>) -> Result<()> {
        totals::write_part(&self.compare()?, rank, folder.as_ref())
    }

    /// The scores from all ranks' parts in `folder`. No sample is read.
    ///
    /// It is an error if a part is missing, or was made from other files, samples or options.
    pub fn merge_parts(&self, folder: impl AsRef<Path>) -> Result<Scores> {
        let comparison = self.compare()?;
        let totals = totals::merge_parts(&comparison, folder.as_ref())?;
        Scores::new(comparison, totals)
    }

    /// Refuses a path at which an output would replace a file of the truth or the predictions, or
    /// would lie in a folder in which one of their tasks looks for files.
    pub fn check_output(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let predictions = self.open_predictions()?;
        for view in [self.truth.view(), predictions.view()] {
            view.check_output(path)?;
        }
        Ok(())
    }

    fn open_predictions(&self) -> Result<StoredPredictions> {
        StoredPredictions::open(&self.predictions, self.truth.view(), &self.registry)
    }

    fn compare(&self) -> Result<Comparison> {
        Comparison::new(
            &self.truth,
            self.open_predictions()?,
            self.tasks.as_deref(),
            self.ids.as_deref(),
            self.options.clone(),
        )
    }
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scorer")
            .field("truth", &self.truth)
            .field("predictions", &self.predictions)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// The metrics of each task that a [`Scorer`] has scored.
///
/// ```
/// use candle_multitask::MultiTaskReader;
/// use candle_multitask::evaluate::Scorer;
///
/// let truth = MultiTaskReader::open("data/scene")?.split("val")?;
/// let scores = Scorer::new(&truth, "data/scene").tasks(["depth"]).score()?;
/// for (task, metrics) in scores.iter() {
///     println!("{task}: {}", metrics.to_json());
/// }
/// # let folder = tempfile::tempdir()?;
/// scores.worst_sheet(2)?.save(folder.path().join("worst.png"))?;
/// # Ok::<(), candle_multitask::Error>(())
/// ```
pub struct Scores {
    comparison: Comparison,
    totals: ScoreTotals,
    warnings: Vec<String>,
}

impl Scores {
    /// How many samples of each task are remembered for [`worst_sheet`](Self::worst_sheet).
    pub(crate) const MAX_WORST: usize = totals::KEPT_SAMPLES;

    fn new(comparison: Comparison, totals: ScoreTotals) -> Result<Self> {
        // Only the samples in which some pixel has counted are ranked.
        if totals.tasks.iter().all(|total| total.worst.is_empty()) {
            let cause = "there is nothing to score: no pixel has valid truth";
            let help = "see what `multitask stats` finds; for depth, check the range and the crop";
            let error = Error::new(ErrorKind::Missing, cause).with_help(help);
            return Err(error.in_file(comparison.dataset().root()));
        }
        let mut warnings = comparison.warnings().to_vec();
        for (scored, total) in comparison.tasks().iter().zip(&totals.tasks) {
            if total.worst.is_empty() {
                let name = scored.task.name();
                warnings.push(format!("task {name:?} has no pixel with valid truth"));
            }
            let options = comparison.options();
            warnings.extend(warnings::of(&scored.task, &total.metrics, options));
        }
        Ok(Self {
            comparison,
            totals,
            warnings,
        })
    }

    /// The number of samples in which at least one task was scored.
    pub fn samples(&self) -> usize {
        self.comparison.samples().len()
    }

    /// Each task's name and metrics.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Metrics)> {
        let names = self.comparison.tasks().iter().map(|it| it.task.name());
        names.zip(self.totals.tasks.iter().map(|total| &total.metrics))
    }

    /// `{"name", "iou", "accuracy", "pixels"}` for each class of a scored task of labels.
    ///
    /// `pixels` counts the class in the truth, and `accuracy` is the share of those that were
    /// predicted right. A figure that has no pixels to go by is `null`.
    pub fn classes(&self, task: &str) -> Vec<Value> {
        let Some((_, metrics)) = self.iter().find(|&(name, _)| name == task) else {
            return Vec::new();
        };
        let mut classes = Vec::new();
        for row in metrics.class_rows() {
            classes.push(json!({
                "name": row.name,
                "iou": row.iou,
                "accuracy": row.accuracy,
                "pixels": row.pixels,
            }));
        }
        classes
    }

    /// What a reader of the figures should know, such as that the truth is a resized pack.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// `{"samples": N, "tasks": {name: {metric: value}}}`.
    pub fn to_json(&self) -> Value {
        let mut tasks = Map::new();
        for (name, metrics) in self.iter() {
            tasks.insert(name.to_owned(), metrics.to_json());
        }
        json!({"samples": self.samples(), "tasks": tasks})
    }

    /// Draws the `count` samples of each task that have the largest errors, the worst first.
    /// A row shows the image, the truth, the prediction and the error.
    pub fn worst_sheet(&self, count: usize) -> Result<Sheet> {
        if count > Self::MAX_WORST {
            let cause = format!("only the {} worst samples are kept", Self::MAX_WORST);
            return Err(Error::config(cause).with_help("draw fewer"));
        }
        let comparison = &self.comparison;
        let title = format!("The largest errors in {}", comparison.predictions_root());
        let mut sheet = Sheet::new(title, worst_sheet::COLUMNS);
        let tasks = comparison.tasks().iter().zip(&self.totals.tasks);
        let tasks = Vec::from_iter(tasks.filter(|(it, _)| it.task.objects().is_none()));
        if tasks.is_empty() {
            let error = Error::config("objects are scored over all images, and none is ranked");
            return Err(error.with_help("leave --worst out"));
        }
        for (task, total) in tasks {
            let rows = worst_sheet::TaskRows {
                comparison,
                task,
                metrics: &total.metrics,
            };
            rows.draw(&total.worst, count, &mut sheet)?;
        }
        Ok(sheet)
    }
}

impl fmt::Debug for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scores({})", self.to_json())
    }
}
