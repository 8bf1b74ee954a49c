//! Views with other tasks than their dataset was opened with. Each lists the files again.

use super::View;
use super::manifest::Description;
use crate::error::{Error, Result};
use crate::task::{Normalization, Task};

pub(super) fn add_task(view: &View, task: Task) -> Result<View> {
    let mut delivered: Vec<_> = view.task_names().collect();
    delivered.push(task.name());
    let mut description = view.open.description.clone();
    description.tasks.push(task.clone());
    reopen(view, description, &delivered)
}

pub(super) fn remove_task(view: &View, name: &str) -> Result<View> {
    let graph = &view.dataset().graph;
    let task = graph.find(name)?;
    let mut others = graph.tasks.ids();
    if let Some(dependent) = others.find(|&other| graph.dependencies[other].contains(&task)) {
        let relation = if graph.inputs[dependent].contains(&task) {
            "is derived from it"
        } else {
            "names it in \"valid_from\""
        };
        let cause = format!("{:?} {relation}", graph.name(dependent));
        let help = "remove that task first, or only leave this one out with `with_tasks`";
        return Err(Error::config(cause).in_task(name).with_help(help));
    }
    let delivered: Vec<_> = view.task_names().filter(|&other| other != name).collect();
    let mut description = view.open.description.clone();
    description.tasks.retain(|task| task.name() != name);
    reopen(view, description, &delivered)
}

pub(super) fn set_normalization(view: &View, name: &str, method: Normalization) -> Result<View> {
    let index = view.dataset().graph.find(name)?.index();
    let mut description = view.open.description.clone();
    description.tasks[index] = description.tasks[index].clone().with_normalization(method);
    reopen(view, description, &view.task_names().collect::<Vec<_>>())
}

/// A view of the same split and steps as `view`, on another description.
fn reopen(view: &View, description: Description, delivered: &[&str]) -> Result<View> {
    let settings = view.open.settings.clone();
    let reopened = View::open(settings, description, view.split())?.with_tasks(delivered)?;
    view.pipeline().check(&reopened.dataset().graph.tasks)?;
    Ok(reopened.with_steps_of(view))
}
