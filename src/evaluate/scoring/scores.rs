//! What scoring has found.

use std::fmt;

use serde_json::{Map, Value, json};

use super::comparison::Comparison;
use super::totals::Totals;
use super::{doubts, ranking, worst_sheet};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::Metrics;
use crate::task::draw::Sheet;

/// The metrics of each task that a [`Scorer`](super::Scorer) has scored.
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
    totals: Totals,
    warnings: Vec<String>,
}

impl Scores {
    /// How many samples of each task are remembered for [`worst_sheet`](Self::worst_sheet).
    pub(crate) const MAX_WORST: usize = ranking::KEPT_SAMPLES;

    pub(super) fn new(comparison: Comparison, totals: Totals) -> Result<Self> {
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
            warnings.extend(doubts::of(&scored.task, total, comparison.options()));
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
        for (task, total) in comparison.tasks().iter().zip(&self.totals.tasks) {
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
