//! A dataset's description, from `multitask.json` or from a builder.

mod parse;
mod registry;

use indexmap::IndexMap;
pub(crate) use parse::{FILE_NAME, read};
pub use registry::Registry;

use crate::dataset::Missing;
use crate::dataset::index::Selection;
use crate::dataset::statistics::Statistics;
use crate::task::{Normalization, Task};
use crate::transform::Step;

/// A named part of a dataset. If one is named `train`, all normalization uses its statistics.
#[derive(Clone, Debug)]
#[must_use]
pub struct Split {
    pub(crate) selection: Selection,
    pub(crate) transforms: Option<Vec<Step>>,
}

impl Split {
    /// The samples whose ids start with `prefix`.
    pub fn prefix(prefix: impl Into<String>) -> Self {
        Self {
            selection: Selection::Prefix(prefix.into()),
            transforms: None,
        }
    }

    /// The samples with these ids.
    pub fn ids(ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            selection: Selection::Ids(ids.into_iter().map(Into::into).collect()),
            transforms: None,
        }
    }

    /// The samples listed in a text file below the root, one id per line.
    pub fn file(path: impl Into<String>) -> Self {
        Self {
            selection: Selection::File(path.into()),
            transforms: None,
        }
    }

    /// Replaces the dataset's transforms in this split.
    pub fn transforms(self, steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            transforms: Some(steps.into_iter().collect()),
            ..self
        }
    }
}

/// What a manifest or a builder says. `None` is what it leaves open.
#[derive(Clone, Default)]
pub(crate) struct Description {
    pub tasks: Vec<Task>,
    pub normalization: Option<Normalization>,
    pub missing: Option<Missing>,
    pub transforms: Option<Vec<Step>>,
    pub splits: IndexMap<String, Split>,
    pub statistics: Option<Statistics>,
    /// The manifest as it was written, for packs to carry on, unless it no longer describes its tasks.
    pub document: Option<serde_json::Value>,
}

impl Description {
    /// This, with whatever `other` says in its place. Tasks and splits are replaced by name.
    pub fn overridden_by(mut self, other: Self) -> Self {
        let own = self.tasks.len();
        for task in other.tasks {
            match self.tasks[..own]
                .iter()
                .position(|known| known.name() == task.name())
            {
                Some(place) => (self.tasks[place], self.document) = (task, None),
                None => self.tasks.push(task),
            }
        }
        if other.transforms.is_some() {
            self.splits
                .values_mut()
                .for_each(|split| split.transforms = None);
        }
        self.splits.extend(other.splits);
        Self {
            normalization: other.normalization.or(self.normalization),
            missing: other.missing.or(self.missing),
            transforms: other.transforms.or(self.transforms),
            statistics: other.statistics.or(self.statistics),
            ..self
        }
    }
}
