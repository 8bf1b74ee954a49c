//! The statistics of a dataset, and their JSON.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Summary;
use super::moments::Moments;
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::{output, text};
use crate::limits::Limits;
use crate::wording;

/// One task's statistics: per channel over the finite values, or the pixels of each class.
///
/// A channel with no finite value has count 0 and NaN elsewhere. A list is empty where it does not apply or was not given.
#[derive(Clone, Debug, Default)]
pub struct TaskStatistics {
    count: Vec<u64>,
    min: Vec<f64>,
    max: Vec<f64>,
    mean: Vec<f64>,
    std: Vec<f64>,
    class_counts: Vec<u64>,
    ignored: u64,
}

impl TaskStatistics {
    /// Figures from elsewhere, for standardization.
    pub fn from_mean_std(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        Self {
            mean: mean.into(),
            std: std.into(),
            ..Self::default()
        }
    }

    /// Figures from elsewhere, for min-max normalization.
    pub fn from_min_max(min: impl Into<Vec<f64>>, max: impl Into<Vec<f64>>) -> Self {
        Self {
            min: min.into(),
            max: max.into(),
            ..Self::default()
        }
    }

    /// How many finite values each channel has.
    pub fn count(&self) -> &[u64] {
        &self.count
    }

    /// Each channel's lowest value.
    pub fn min(&self) -> &[f64] {
        &self.min
    }

    /// Each channel's highest value.
    pub fn max(&self) -> &[f64] {
        &self.max
    }

    /// Each channel's mean.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// Each channel's population standard deviation.
    pub fn std(&self) -> &[f64] {
        &self.std
    }

    /// How many pixels each class has.
    pub fn class_counts(&self) -> &[u64] {
        &self.class_counts
    }

    /// How many pixels are ignored.
    pub fn ignored(&self) -> u64 {
        self.ignored
    }

    /// The statistics of both sets of data together. Both must be complete, and of the same channels or classes.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        match (self.to_summary(), other.to_summary()) {
            (Some(mut ours), Some(theirs))
                if (ours.moments.len(), ours.counts.len())
                    == (theirs.moments.len(), theirs.counts.len()) =>
            {
                ours.merge(&theirs);
                Ok(Self::of(&ours))
            }
            _ => Err(Error::new(
                ErrorKind::Statistics,
                "only complete statistics of the same channels or classes merge",
            )),
        }
    }

    fn to_summary(&self) -> Option<Summary> {
        let of_channel = |(channel, &count): (usize, &u64)| {
            let [min, max, mean, std] = [&self.min, &self.max, &self.mean, &self.std]
                .map(|list| list.get(channel).copied());
            Some(Moments::from_figures(count, min?, max?, mean?, std?))
        };
        let moments: Vec<_> = self
            .count
            .iter()
            .enumerate()
            .map(of_channel)
            .collect::<Option<_>>()?;
        let counts = if moments.is_empty() {
            [&self.class_counts[..], &[self.ignored]].concat()
        } else {
            Vec::new()
        };
        (counts.len() != 1).then_some(Summary {
            size: [0; 2],
            moments,
            counts,
        })
    }

    fn to_json(&self) -> Value {
        if !self.class_counts.is_empty() {
            return json!({"class_counts": self.class_counts, "ignored": self.ignored});
        }
        json!({"count": self.count, "min": self.min, "max": self.max, "mean": self.mean, "std": self.std})
    }

    fn from_keys(keys: &mut Keys) -> Result<Self> {
        let mut floats = |key| -> Result<Vec<f64>> {
            Ok(keys
                .list::<Option<f64>>(key)?
                .into_iter()
                .flatten()
                .map(|value| value.unwrap_or(f64::NAN))
                .collect())
        };
        Ok(Self {
            min: floats("min")?,
            max: floats("max")?,
            mean: floats("mean")?,
            std: floats("std")?,
            count: keys.list("count")?.unwrap_or_default(),
            class_counts: keys.list("class_counts")?.unwrap_or_default(),
            ignored: keys.optional("ignored")?.unwrap_or(0),
        })
    }

    pub(crate) fn of(summary: &Summary) -> Self {
        let list = |of: fn(&Moments) -> f64| {
            summary
                .moments
                .iter()
                .map(|channel| {
                    if channel.count == 0 {
                        f64::NAN
                    } else {
                        of(channel)
                    }
                })
                .collect()
        };
        let (ignored, class_counts) = summary.counts.split_last().unwrap_or((&0, &[]));
        Self {
            count: summary
                .moments
                .iter()
                .map(|channel| channel.count)
                .collect(),
            min: list(|channel| channel.min),
            max: list(|channel| channel.max),
            mean: list(|channel| channel.mean),
            std: list(Moments::std),
            class_counts: class_counts.to_vec(),
            ignored: *ignored,
        }
    }
}

/// Two channels without values are equal, although their figures are NaN.
impl PartialEq for TaskStatistics {
    fn eq(&self, other: &Self) -> bool {
        self.to_json() == other.to_json()
    }
}

/// The statistics of several tasks, by name.
///
/// ```
/// use candle_multitask::{MultiTaskReader, Statistics, TaskStatistics};
///
/// let measured = MultiTaskReader::open("data/scene")?.statistics()?;
/// assert_eq!(measured.task("rgb")?.mean().len(), 3);
///
/// let imagenet = TaskStatistics::from_mean_std([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]);
/// let given = Statistics::from_iter([("rgb", imagenet)]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statistics {
    tasks: IndexMap<String, TaskStatistics>,
}

impl<Name: Into<String>> FromIterator<(Name, TaskStatistics)> for Statistics {
    fn from_iter<I: IntoIterator<Item = (Name, TaskStatistics)>>(tasks: I) -> Self {
        Self {
            tasks: tasks
                .into_iter()
                .map(|(name, task)| (name.into(), task))
                .collect(),
        }
    }
}

impl Statistics {
    /// The statistics of one task.
    pub fn task(&self, name: &str) -> Result<&TaskStatistics> {
        self.tasks.get(name).ok_or_else(|| {
            wording::unknown(
                ErrorKind::Statistics,
                "task",
                name,
                self.tasks.keys().map(String::as_str),
            )
        })
    }

    /// Each task's name and statistics.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &TaskStatistics)> {
        self.tasks.iter().map(|(name, task)| (name.as_str(), task))
    }

    /// The document that [`save`](Self::save) writes: `{"version": 1, "tasks": {…}}`.
    pub fn to_json(&self) -> Value {
        json!({"version": 1, "tasks": self.iter().map(|(name, task)| (name.to_owned(), task.to_json())).collect::<Value>()})
    }

    /// Writes them as JSON, to the last bit, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), format!("{:#}\n", self.to_json()).as_bytes())
    }

    /// Reads what [`save`](Self::save) wrote, or a file of the same form with only the figures that are needed.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_json(text::json_file(path.as_ref(), &Limits::default())?)
            .map_err(|error| error.in_file(path.as_ref().display()))
    }

    pub(crate) fn from_json(document: Value) -> Result<Self> {
        let tasks: IndexMap<String, Value> = Keys::read(document, |keys| {
            keys.version().and_then(|()| keys.required("tasks"))
        })?;
        let read = |(name, task): (String, Value)| {
            Keys::read(task, TaskStatistics::from_keys)
                .map_err(|error| error.in_task(&name))
                .map(|task| (name, task))
        };
        tasks.into_iter().map(read).collect()
    }
}
