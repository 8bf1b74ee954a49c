//! Tasks that are normalized by the statistics of another.

use crate::dataset::{Graph, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::wording;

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
