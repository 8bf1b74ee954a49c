//! Which normalization each task of a reader gets, and by whose statistics.

use std::sync::PoisonError;

use super::open_dataset::OpenDataset;
use super::{BadFiles, View};
use crate::batch::Output;
use crate::dataset::TaskId;
use crate::dataset::pack::NORMALIZATION;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Task, TaskStatistics};

/// `task` with the dataset's default normalization, if it has none of its own and is of a kind
/// that takes it.
pub(super) fn with_default(task: Task, open: &OpenDataset) -> Task {
    let geometry = task.geometry();
    let takes_default = geometry.is_image()
        && !geometry.is_unit_length()
        && !geometry.has_points()
        && !task.is_classification()
        && task.normalizer().own_method().is_none();
    match open.description.normalization {
        Some(default) if takes_default => task.with_normalization(default),
        _ => task,
    }
}

/// Gives the outputs that need them the statistics to be normalized by.
pub(super) fn give_statistics(
    view: &View,
    outputs: &mut [Output],
    bad_files: BadFiles,
) -> Result<()> {
    let needs_them = |output: &&mut Output| output.task.normalizer().needs_statistics();
    let outputs: Vec<_> = outputs.iter_mut().filter(needs_them).collect();
    let tasks: Vec<_> = outputs.iter().map(|output| output.id).collect();
    let statistics = match &view.open.description.statistics {
        Some(given) => {
            let of_task = |&task: &TaskId| from_given(&view.open, given, task);
            tasks.iter().map(of_task).collect::<Result<_>>()?
        }
        None => measured(view, &tasks, bad_files)?,
    };
    for (output, statistics) in outputs.into_iter().zip(statistics) {
        let task = &mut output.task;
        task.set_normalization(task.normalization(), statistics)?;
    }
    Ok(())
}

/// Whether the given statistics are those that a pack of one split has brought from the others.
pub(super) fn are_from_pack(open: &OpenDataset) -> bool {
    let pack = open.dataset.pack.as_ref();
    pack.is_some_and(|pack| pack.has_measured_normalization())
        && open.description.statistics_file.as_deref() == Some(NORMALIZATION)
}

/// A task's entry in the given statistics, unless that is in units which it no longer has.
pub(super) fn from_given(
    open: &OpenDataset,
    given: &Statistics,
    task: TaskId,
) -> Result<TaskStatistics> {
    let dataset = &open.dataset;
    let name = dataset.graph.name(task);
    let Ok(statistics) = given.task(name) else {
        let help = "compute them again with `multitask stats -o`, \
                    or set the task's \"normalization\" to \"none\"";
        return Err(refusal(name, "the given statistics do not have it").with_help(help));
    };
    if let Some(pack) = &dataset.pack
        && are_from_pack(open)
        && !pack.has_same_lineage(name, dataset.lineages[task])
    {
        let cause = "its settings have changed since it was packed, and the pack lacks the \
                     samples to compute its normalization again";
        let help = "pack the dataset anew, or name a file from `multitask stats -o` with another \
                    name in \"statistics\"";
        let file = dataset.source.locate(NORMALIZATION);
        return Err(refusal(name, cause).in_file(file).with_help(help));
    }
    Ok(statistics.clone())
}

/// The statistics of each of `tasks` over the training samples. All views share them.
fn measured(view: &View, tasks: &[TaskId], bad_files: BadFiles) -> Result<Vec<TaskStatistics>> {
    let dataset = view.dataset();
    let samples = view.open.normalizing_samples();
    for &task in tasks {
        if !samples.iter().any(|&sample| dataset.has(task, sample)) {
            let cause =
                "no sample of the split \"train\" has it, so there is nothing to normalize it by";
            let help = "correct the split, or set the task's \"normalization\" to \"none\"";
            return Err(refusal(dataset.graph.name(task), cause).with_help(help));
        }
    }

    let known = view.open.measured.lock();
    let mut known = known.unwrap_or_else(PoisonError::into_inner);
    let mut unknown = tasks.to_vec();
    unknown.retain(|task| !known.contains_key(task));
    if !unknown.is_empty() {
        let totals = view.summarizer(bad_files).totals(&unknown, samples)?;
        known.extend(unknown.into_iter().zip(totals));
    }
    Ok(tasks.iter().map(|task| known[task].clone()).collect())
}

fn refusal(task: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Statistics, cause).in_task(task)
}
