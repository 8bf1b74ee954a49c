//! Which normalization each task of a reader gets, and by whose statistics.

use std::sync::{Arc, PoisonError};

use super::held_out::{TRAIN, check_given_statistics, is_only_for_training};
use super::open_dataset::OpenDataset;
use crate::batch::Output;
use crate::dataset::pack::NORMALIZATION;
use crate::dataset::statistics::{Statistics, Summarizer};
use crate::dataset::{Graph, SampleId, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Normalization, Space, Task, TaskStatistics};
use crate::transform::is_image_of_world;
use crate::wording;

/// `task` with a normalization, if it has none of its own: that of the task that it is normalized
/// as, or else the dataset's default. Its holes get the dataset's default likewise.
pub(crate) fn with_default(task: Task, open: &OpenDataset) -> Task {
    let task = task.with_default_holes(open.description.holes);
    let mut tasks = open.dataset.graph.tasks.iter();
    let stand_in = tasks.find(|other| Some(other.name()) == task.normalized_as());
    let own_method = task.normalizer().own_method();
    match own_method.or_else(|| method_of(stand_in.unwrap_or(&task), open)) {
        Some(method) => task.with_normalization(method),
        None => task,
    }
}

/// A task's own method, or the dataset's default if it is of a kind that takes that.
fn method_of(task: &Task, open: &OpenDataset) -> Option<Normalization> {
    let geometry = task.geometry();
    let takes_default = geometry.is_image()
        && !geometry.is_unit_length()
        && !geometry.has_points()
        && !task.has_labels();
    let default = open.description.normalization.filter(|_| takes_default);
    task.normalizer().own_method().or(default)
}

/// Statistics are measured in the stored world, and say nothing of one that an `origin` moves.
pub(super) fn check_origin(all_tasks: &[Task], delivered: &[&Task]) -> Result<()> {
    let has_origin = all_tasks.iter().any(|task| task.spec().origin.is_some());
    let is_measured = |it: &&&Task| is_image_of_world(it) && it.normalizer().needs_statistics();
    match delivered.iter().find(is_measured).filter(|_| has_origin) {
        Some(task) => Err(refusal(
            task.name(),
            "its statistics are of another world than a pose's \"origin\" gives it",
        )
        .with_help("remove its \"normalization\", or give it a `normalize` step")),
        None => Ok(()),
    }
}

/// Gives the outputs that need them the statistics to be normalized by.
///
/// Without a `summarizer` they get only those that were given, and it is checked that the others
/// can be measured.
pub(super) fn give_statistics(
    open: &OpenDataset,
    outputs: &mut [Output],
    summarizer: Option<Summarizer<'_>>,
) -> Result<()> {
    let graph = &open.dataset.graph;
    let mut waiting = Vec::new();
    let mut sources = Vec::new();
    for output in outputs {
        let task = &mut output.task;
        if !task.normalizer().needs_statistics() {
            continue;
        }
        let source = source_of_statistics(graph, output.id);
        // A program may have set the statistics of the task that this one is normalized as.
        if let Some(statistics) = graph.tasks[source].statistics() {
            task.set_normalization(task.normalization(), statistics.clone())?;
        } else {
            waiting.push(task);
            sources.push(source);
        }
    }

    if sources.is_empty() {
        return Ok(());
    }
    let statistics = match &open.description.statistics {
        Some(given) => {
            check_given_statistics(&open.description)?;
            let of_task = |&task: &TaskId| from_given(open, given, task);
            sources.iter().map(of_task).collect::<Result<_>>()?
        }
        None => match summarizer {
            Some(summarizer) => measured(open, &sources, summarizer)?,
            None => return frames_to_measure(open, &sources).map(drop),
        },
    };
    for (task, statistics) in waiting.into_iter().zip(statistics) {
        task.set_normalization(task.normalization(), statistics)?;
    }
    Ok(())
}

/// The statistics that normalize these outputs, under the names that they are looked up by.
pub(super) fn in_use(open: &OpenDataset, outputs: &[Output]) -> Statistics {
    let graph = &open.dataset.graph;
    let mut named = Vec::new();
    for output in outputs {
        let was_looked_up = graph.tasks[output.id].statistics().is_none();
        if let Some(statistics) = output.task.statistics().filter(|_| was_looked_up) {
            let source = source_of_statistics(graph, output.id);
            named.push((graph.name(source), statistics.clone()));
        }
    }
    named.into_iter().collect()
}

/// Whether the given statistics are those that a pack of one split has brought from the others.
pub(crate) fn are_from_pack(open: &OpenDataset) -> bool {
    let pack = open.dataset.pack.as_ref();
    pack.is_some_and(|pack| pack.has_measured_normalization())
        && open.description.statistics_file.as_deref() == Some(NORMALIZATION)
}

/// A task's entry in the given statistics, unless that is in units which it no longer has.
pub(crate) fn from_given(
    open: &OpenDataset,
    given: &Statistics,
    task: TaskId,
) -> Result<TaskStatistics> {
    let dataset = &open.dataset;
    let name = dataset.graph.name(task);
    let Ok(statistics) = given.task(name) else {
        if open.description.is_unlabelled {
            let cause = "there are no training statistics for it, and inputs are never measured";
            let help = "save them with `multitask stats TRAINING_ROOT --split train -o FILE`, and \
                        give them to `ReaderBuilder::statistics`";
            return Err(refusal(name, cause).with_help(help));
        }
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
        let file = dataset.tree.locate(NORMALIZATION);
        return Err(refusal(name, cause).in_file(file).with_help(help));
    }
    if !are_from_pack(open) {
        given.check_units(&dataset.graph, task)?;
    } else if let Some(cause) = why_outdated(open, dataset.task(task), statistics) {
        let help = "name a file from `multitask stats -o` on the training data in \"statistics\"; \
                    for a model that was trained with these, name a copy of them";
        let file = dataset.tree.locate(NORMALIZATION);
        return Err(refusal(name, cause).in_file(file).with_help(help));
    }
    Ok(statistics.clone())
}

/// Why the statistics in a pack of release 0.1 are not those that its dataset has now.
fn why_outdated(open: &OpenDataset, task: &Task, found: &TaskStatistics) -> Option<&'static str> {
    let is_of_0_1 = open.dataset.pack.as_ref()?.provenance().is_none();
    let is_linear_depth = task.geometry().is_distance() && task.space() == Space::Linear;
    let mut splits = open.description.splits.keys();
    if !is_of_0_1 {
        None
    } else if is_linear_depth && found.min().iter().any(|&min| min <= 0.0) {
        Some("the pack's statistics count depths that are not positive, which are holes")
    } else if splits.any(|split| split != TRAIN && is_only_for_training(split)) {
        Some("the pack's statistics are not those of its own split, and may count held-out samples")
    } else {
        None
    }
}

/// The frames whose statistics normalize, if they have each of `tasks`.
fn frames_to_measure(open: &OpenDataset, tasks: &[TaskId]) -> Result<Arc<[SampleId]>> {
    let dataset = &open.dataset;
    let frames = open.training_frames()?;
    for &task in tasks {
        if !frames.iter().any(|&frame| dataset.has(task, frame)) {
            let place = match open.training_split()? {
                Some(name) => format!("of the split {name:?}"),
                None => "outside the held-out splits".to_owned(),
            };
            let cause = format!("no sample {place} has it, so there is nothing to normalize it by");
            let help = "correct the split, or set the task's \"normalization\" to \"none\"";
            return Err(refusal(dataset.graph.name(task), &cause).with_help(help));
        }
    }
    Ok(frames)
}

/// The statistics of each of `tasks` over the training samples. All views share them.
fn measured(
    open: &OpenDataset,
    tasks: &[TaskId],
    summarizer: Summarizer<'_>,
) -> Result<Vec<TaskStatistics>> {
    let frames = frames_to_measure(open, tasks)?;
    let known = open.measured.lock();
    let mut known = known.unwrap_or_else(PoisonError::into_inner);
    let key = |task: TaskId| (task, summarizer.skips_bad_files);
    // Several outputs may be normalized as one task, which must be counted only once.
    let mut unknown = Vec::new();
    for &task in tasks {
        if !known.contains_key(&key(task)) && !unknown.contains(&task) {
            unknown.push(task);
        }
    }
    if !unknown.is_empty() {
        let totals = summarizer.totals(&unknown, &frames)?;
        known.extend(unknown.into_iter().map(key).zip(totals));
    }
    Ok(tasks
        .iter()
        .map(|&task| known[&key(task)].clone())
        .collect())
}

fn refusal(task: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Statistics, cause).in_task(task)
}

/// Refuses a `normalize_as` that names a task whose statistics cannot stand in.
pub(super) fn check_normalize_as(graph: &Graph) -> Result<()> {
    for task in graph.tasks.iter() {
        if let Some(name) = task.normalized_as() {
            check_stand_in(task, name, graph)
                .map_err(|error| error.within("\"normalize_as\"").in_task(task.name()))?;
        }
    }
    Ok(())
}

fn check_stand_in(task: &Task, name: &str, graph: &Graph) -> Result<()> {
    let Some(other) = graph.tasks.iter().find(|other| other.name() == name) else {
        let names = graph.tasks.iter().map(Task::name);
        return Err(wording::unknown(ErrorKind::Config, "task", name, names));
    };
    if let Some(next) = other.normalized_as() {
        let cause = format!("{name:?} is itself normalized as {next:?}");
        let help = "name a task that has no \"normalize_as\" of its own";
        return Err(Error::config(cause).with_help(help));
    }
    let is_never_normalized = |task: &Task| task.has_labels() || task.geometry().is_pose();
    let cause = if is_never_normalized(task) || is_never_normalized(other) {
        "labels and poses are never normalized, and normalize nothing else".to_owned()
    } else if task.channels() != other.channels() {
        let own = task.channels();
        let theirs = other.channels();
        format!("the number of channels is {own} here, but {theirs} in {name:?}")
    } else if task.space() != other.space() {
        format!("{name:?} has another \"space\"")
    } else {
        return Ok(());
    };
    Err(Error::config(cause)
        .with_help("name a task with values of the same sort, or remove the key"))
}

/// The task whose statistics normalize `task`. That is itself, unless it has `normalize_as`.
pub(super) fn source_of_statistics(graph: &Graph, task: TaskId) -> TaskId {
    let name = graph.tasks[task].normalized_as();
    let mut others = graph.tasks.ids();
    let stand_in = others.find(|&other| Some(graph.name(other)) == name);
    stand_in.unwrap_or(task)
}
