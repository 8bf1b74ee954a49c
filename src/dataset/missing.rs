//! What happens to a sample that lacks a task.

use super::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// What happens to a sample that lacks a task. Missing labels are always filled as ignored, never with class 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missing {
    /// Opening fails, and names the ids that each task lacks.
    #[default]
    Raise,
    /// Only the samples that have all tasks are kept.
    Drop,
    /// The task is left out of the sample. In a batch it is NaN, with a zero mask.
    FillNone,
    /// The task is 0 after normalization, with a zero mask.
    FillZero,
    /// The task is NaN, with a zero mask.
    FillNan,
}

impl Missing {
    pub(crate) fn fills(self) -> bool {
        matches!(self, Self::FillNone | Self::FillZero | Self::FillNan)
    }

    /// What stands in a batch for a task that a sample lacks.
    pub(crate) fn fill_value(self) -> f32 {
        if matches!(self, Self::FillNone | Self::FillNan) {
            f32::NAN
        } else {
            0.0
        }
    }
}

pub(crate) const POLICY_HELP: &str =
    "add the files, or set \"missing\" to \"drop\", \"fill_none\", \"fill_zero\" or \"fill_nan\"";

impl Dataset {
    /// The stored tasks that some of `samples` lack, each with those samples' ids.
    pub fn gaps<'a>(&'a self, samples: &'a [u32]) -> impl Iterator<Item = (&'a str, Vec<&'a str>)> {
        let stored = (0..self.graph.tasks.len()).filter(|&task| self.graph.inputs[task].is_empty());
        let lacking = |task| {
            samples
                .iter()
                .filter(|&&sample| !self.has(task, sample))
                .map(|&sample| self.id(sample))
                .collect()
        };
        stored
            .map(move |task| (self.graph.tasks[task].name(), lacking(task)))
            .filter(|(_, ids): &(_, Vec<_>)| !ids.is_empty())
    }

    pub fn is_complete(&self, sample: u32) -> bool {
        (0..self.graph.tasks.len()).all(|task| self.has(task, sample))
    }

    /// Refuses samples that lack a task.
    pub fn refuse_gaps(&self, samples: &[u32]) -> Result<()> {
        let gaps: Vec<_> = self.gaps(samples).collect();
        let describe = |(task, ids): &(&str, Vec<&str>)| {
            format!("task {task:?} has no file for {}", wording::list(ids))
        };
        if gaps.is_empty() {
            return Ok(());
        }
        let cause = gaps.iter().map(describe).collect::<Vec<_>>().join("; ");
        Err(Error::new(ErrorKind::Missing, cause)
            .in_file(self.source.locate(""))
            .with_help(POLICY_HELP))
    }
}
