//! Choosing what is scored, and how.

use std::path::{Path, PathBuf};

use super::comparison::Comparison;
use super::predictions::Predictions;
use super::totals::Totals;
use super::{Scores, parts};
use crate::error::Result;
use crate::evaluate::MetricOptions;
use crate::reader::MultiTaskReader;
use crate::reader::manifest::Registry;
use crate::runtime::rank::Rank;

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
    /// Default: each image task of the reader that has some.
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
        let totals = Totals::of_samples(&comparison, comparison.samples())?;
        Scores::new(comparison, totals)
    }

    /// Scores this rank's share of the samples into a file in `folder`, for
    /// [`merge_parts`](Self::merge_parts).
    pub fn write_part(&self, rank: Rank, folder: impl AsRef<Path>) -> Result<()> {
        parts::write(&self.compare()?, rank, folder.as_ref())
    }

    /// The scores from all ranks' parts in `folder`. No sample is read.
    ///
    /// It is an error if a part is missing, or was made from other files, samples or options.
    pub fn merge_parts(&self, folder: impl AsRef<Path>) -> Result<Scores> {
        let comparison = self.compare()?;
        let totals = parts::merge(&comparison, folder.as_ref())?;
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

    fn open_predictions(&self) -> Result<Predictions> {
        Predictions::open(&self.predictions, self.truth.view(), &self.registry)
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

impl std::fmt::Debug for Scorer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scorer")
            .field("truth", &self.truth)
            .field("predictions", &self.predictions)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
