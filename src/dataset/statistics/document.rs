//! The statistics of a dataset, and their JSON.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::dataset::{Graph, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::version::StoredFormat;
use crate::io::{output, text};
use crate::limits::Limits;
use crate::task::{Space, TaskStatistics};
use crate::wording;

const FORMAT: StoredFormat = StoredFormat {
    name: "statistics",
    version: 2,
};

/// The statistics of several tasks, by name.
///
/// Measured ones know their split and each task's units, so that a reader can refuse those that are
/// not for it. Two are equal if their figures are.
///
/// ```
/// use candle_multitask::{MultiTaskReader, Statistics, TaskStatistics};
///
/// let measured = MultiTaskReader::open("data/scene")?.statistics()?;
/// assert_eq!(measured.task("rgb")?.mean().len(), 3);
///
/// let mean = [123.675, 116.28, 103.53];
/// let imagenet = TaskStatistics::from_mean_std(mean, [58.395, 57.12, 57.375]);
/// let given = Statistics::from_iter([("rgb", imagenet)]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    tasks: IndexMap<String, TaskStatistics>,
    split: Option<String>,
    /// What [`units_of`] gave for each task, where that is known.
    units: IndexMap<String, Value>,
}

impl PartialEq for Statistics {
    fn eq(&self, other: &Self) -> bool {
        self.tasks == other.tasks
    }
}

impl<Name: Into<String>> FromIterator<(Name, TaskStatistics)> for Statistics {
    fn from_iter<I: IntoIterator<Item = (Name, TaskStatistics)>>(tasks: I) -> Self {
        Self {
            tasks: tasks
                .into_iter()
                .map(|(name, task)| (name.into(), task))
                .collect(),
            ..Self::default()
        }
    }
}

impl Statistics {
    pub(crate) fn measured(
        graph: &Graph,
        split: Option<&str>,
        tasks: impl Iterator<Item = (TaskId, TaskStatistics)>,
    ) -> Self {
        let mut all = Self {
            split: split.map(str::to_owned),
            ..Self::default()
        };
        for (task, statistics) in tasks {
            let name = graph.name(task).to_owned();
            if !graph.tasks[task].is_classification() {
                all.units.insert(name.clone(), units_of(graph, task));
            }
            all.tasks.insert(name, statistics);
        }
        all
    }

    /// The split that they were measured on, if they are those of one.
    pub fn split(&self) -> Option<&str> {
        self.split.as_deref()
    }

    /// Refuses a task that had other units when it was measured.
    pub(crate) fn check_units(&self, graph: &Graph, task: TaskId) -> Result<()> {
        let name = graph.name(task);
        let now = units_of(graph, task);
        let Some(then) = self.units.get(name).filter(|&then| *then != now) else {
            return Ok(());
        };
        let cause = format!("the given statistics are in the units {then}, but it has {now}");
        let help = "compute them again with `multitask stats -o`; if both give the same true \
                    units, remove the task's \"units\" from the file";
        Err(Error::new(ErrorKind::Statistics, cause)
            .in_task(name)
            .with_help(help))
    }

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

    /// The document that [`save`](Self::save) writes: `{"version": 2, "split": …, "tasks": {…}}`.
    pub fn to_json(&self) -> Value {
        let mut tasks = Map::new();
        for (name, task) in self.iter() {
            let mut object = task.to_json();
            if let Some(units) = self.units.get(name) {
                object["units"] = units.clone();
            }
            tasks.insert(name.to_owned(), object);
        }
        json!({"version": FORMAT.version, "split": self.split, "tasks": tasks})
    }

    /// Writes them as JSON, to the last bit, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), format!("{:#}\n", self.to_json()).as_bytes())
    }

    /// Reads what [`save`](Self::save) wrote, or a file of the same form with only the figures that
    /// are needed.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let document = text::json_file(path, &Limits::default())?;
        Self::from_json(document).map_err(|error| error.in_file(path.display()))
    }

    pub(crate) fn from_json(document: Value) -> Result<Self> {
        let mut all = Self::default();
        let objects: IndexMap<String, Value> = Keys::read(document, |keys| {
            keys.check_version(FORMAT)?;
            all.split = keys.optional("split")?;
            keys.required("tasks")
        })?;
        for (name, object) in objects {
            let task = Keys::read(object, |keys| {
                let units = keys.optional("units")?;
                all.units.extend(units.map(|units| (name.clone(), units)));
                TaskStatistics::from_keys(keys)
            });
            let task = task.map_err(|error| error.in_task(&name))?;
            all.tasks.insert(name, task);
        }
        Ok(all)
    }
}

/// The keys that decide a task's units, as far as they change anything. Those of the tasks that it
/// is derived from have their task's name in front.
fn units_of(graph: &Graph, task: TaskId) -> Value {
    let mut keys = Map::new();
    for id in graph.with_dependencies(&[task], |_| true) {
        let units = &graph.tasks[id].storage().units;
        let is_mask = graph.masks.contains(&Some(id)) && id != task;
        for (key, numbers, neutral) in
            [("scale", &units.scale, 1.0), ("offset", &units.offset, 0.0)]
        {
            if is_mask || numbers.iter().all(|&number| number == neutral) {
                continue;
            }
            // 1/255 is typed with any number of digits.
            let rounded = |number: &f64| format!("{number:.5e}").parse().unwrap_or(*number);
            let mut numbers: Vec<f64> = numbers.iter().map(rounded).collect();
            if numbers.iter().all(|&number| number == numbers[0]) {
                numbers.truncate(1);
            }
            let key = if id == task {
                key.to_owned()
            } else {
                format!("{}.{key}", graph.name(id))
            };
            keys.insert(key, json!(numbers));
        }
    }
    let space = graph.tasks[task].space();
    if space != Space::Linear {
        keys.insert("space".to_owned(), space.name().into());
    }
    keys.into()
}
