//! The statistics of a dataset, and their JSON.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::error::{ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::version::StoredFormat;
use crate::io::{output, text};
use crate::limits::Limits;
use crate::task::TaskStatistics;
use crate::wording;

const FORMAT: StoredFormat = StoredFormat {
    name: "statistics",
    version: 1,
};

/// The statistics of several tasks, by name.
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
        let mut tasks = Map::new();
        for (name, task) in self.iter() {
            tasks.insert(name.to_owned(), task.to_json());
        }
        json!({"version": FORMAT.version, "tasks": tasks})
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
        let objects: IndexMap<String, Value> = Keys::read(document, |keys| {
            keys.check_version(FORMAT)?;
            keys.required("tasks")
        })?;
        let mut tasks = IndexMap::new();
        for (name, object) in objects {
            let task = Keys::read(object, TaskStatistics::from_keys);
            let task = task.map_err(|error| error.in_task(&name))?;
            tasks.insert(name, task);
        }
        Ok(Self { tasks })
    }
}
