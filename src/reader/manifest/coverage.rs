//! Which tasks and splits of a manifest have files under a root.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::{Parser, Registry};
use crate::dataset::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::Source;
use crate::limits::Limits;
use crate::task::Task;

/// What a root holds of a manifest. Files are only listed, and no sample is read.
pub(crate) struct Coverage {
    /// How many ids the tasks have together.
    pub ids: usize,
    /// The tasks as the manifest describes them.
    pub tasks: Vec<Task>,
    /// The names of the tasks that are stored in files, and have none.
    pub absent_tasks: HashSet<String>,
    /// Each split that cannot be used, and why.
    pub absent_splits: IndexMap<String, Error>,
    /// What is wrong with single files, such as a link that leads nowhere.
    pub faults: Vec<Error>,
}

impl Coverage {
    /// Compares a manifest of built-in kinds and formats with the files of `source`.
    pub fn of(manifest: &Value, source: &Arc<dyn Source>, limits: Limits) -> Result<Self> {
        let registry = Registry::new();
        let parser = Parser {
            source: &**source,
            registry: &registry,
            limits: &limits,
        };
        let description = parser.describe(manifest)?;
        let mut faults = Vec::new();
        let dataset = Dataset::open(
            source.clone(),
            None,
            &description.tasks,
            limits,
            registry.formats(),
            &mut faults,
        )?;

        let absent_tasks = absent_tasks(&dataset);
        faults.retain(|fault| !fault.task().is_some_and(|task| absent_tasks.contains(task)));

        let mut absent_splits = IndexMap::new();
        for (name, split) in description.splits {
            let reason = match split.selection.resolve(&dataset, &limits) {
                Ok(samples) if samples.is_empty() => {
                    Error::new(ErrorKind::Missing, "it has no files")
                }
                Ok(_) => continue,
                Err(error) => error,
            };
            absent_splits.insert(name, reason);
        }
        Ok(Self {
            ids: dataset.index.ids.len(),
            tasks: description.tasks,
            absent_tasks,
            absent_splits,
            faults,
        })
    }
}

fn absent_tasks(dataset: &Dataset) -> HashSet<String> {
    let mut absent = HashSet::new();
    for id in dataset.graph.tasks.ids() {
        let task = &dataset.graph.tasks[id];
        if task.needs_files() && !dataset.has_files(id) {
            absent.insert(task.name().to_owned());
        }
    }
    absent
}
