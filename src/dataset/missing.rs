//! What happens to a sample that lacks a task.

use super::{Clips, SampleId};
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// What happens to a sample that lacks a task. Missing labels are always filled as ignored, never
/// with class 0.
///
/// With [`Frames`](crate::Frames), it applies only to the files that a clip asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missing {
    /// Opening fails, and names the ids that each task lacks.
    #[default]
    Raise,
    /// Only the samples that have all tasks are kept.
    Drop,
    /// The task is left out of the sample. In a batch it is all [holes](crate::Holes).
    FillNone,
    /// The task is 0 after normalization, with a zero mask. A camera or a pose is the identity.
    FillZero,
    /// The task is NaN, with a zero mask.
    FillNan,
}

impl Missing {
    pub(crate) fn fills(self) -> bool {
        matches!(self, Self::FillNone | Self::FillZero | Self::FillNan)
    }
}

pub(crate) const POLICY_HELP: &str =
    "add the files, or set \"missing\" to \"drop\", \"fill_none\", \"fill_zero\" or \"fill_nan\"";

/// A stored task, and the ids of the frames that lack it.
pub(crate) struct Gap<'a> {
    pub task: &'a str,
    /// What they lack: a "file" or a "row".
    pub lacking: &'static str,
    pub ids: Vec<&'a str>,
}

/// The stored tasks that some of `frames` lack, where a clip asks for them.
pub(crate) fn gaps<'a>(clips: &'a Clips, frames: &[SampleId]) -> Vec<Gap<'a>> {
    let dataset = clips.dataset();
    let mut gaps = Vec::new();
    for (task, definition) in dataset.graph.tasks.entries() {
        if definition.is_derived() {
            continue;
        }
        let lacking = clips.frames_that_lack(task, frames);
        let ids: Vec<_> = lacking.iter().map(|&frame| dataset.id(frame)).collect();
        if !ids.is_empty() {
            let has_rows = definition.storage().rows;
            gaps.push(Gap {
                task: definition.name(),
                lacking: if has_rows { "row" } else { "file" },
                ids,
            });
        }
    }
    gaps
}

/// Refuses clips that lack a file.
pub(crate) fn refuse_gaps(clips: &Clips) -> Result<()> {
    let mut causes = Vec::new();
    for Gap { task, lacking, ids } in gaps(clips, clips.frames()) {
        causes.push(format!(
            "task {task:?} has no {lacking} for {}",
            wording::list(ids)
        ));
    }
    if causes.is_empty() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Missing, causes.join("; "))
        .in_file(clips.dataset().root())
        .with_help(POLICY_HELP))
}
