//! Normalizing all datasets of a join by the statistics of them together.

use std::collections::HashMap;
use std::sync::Arc;

use super::join::check_scaled_alike;
use crate::batch::Recipe;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Normalization, Task, TaskStatistics};

/// The same recipes, in which each task has the statistics of all datasets that deliver it.
pub(super) fn with_pooled_statistics(recipes: &[Arc<Recipe>]) -> Result<Vec<Arc<Recipe>>> {
    let pooled = pooled_by_name(recipes)?;
    let mut changed = Vec::new();
    for recipe in recipes {
        let mut recipe = Recipe::clone(recipe);
        for output in &mut recipe.outputs {
            let task = &mut output.task;
            if statistics_in_use(task).is_some() {
                let statistics = pooled[pool_name(task)].clone();
                task.set_normalization(task.normalization(), statistics)?;
            }
        }
        changed.push(Arc::new(recipe));
    }

    for output in changed.iter().flat_map(|recipe| &recipe.outputs) {
        let help = "give it the same \"normalization\", \"normalize_as\" and `normalize` steps in \
                    all datasets, or set `pool_statistics` to false";
        check_scaled_alike(&changed, output.task.name(), help)?;
    }
    Ok(changed)
}

/// The statistics that normalize `tasks`, under the names that a reader looks them up by.
pub(super) fn statistics_of(tasks: &[&Task]) -> Statistics {
    let named = |task: &&Task| Some((pool_name(task).to_owned(), statistics_in_use(task)?.clone()));
    tasks.iter().filter_map(named).collect()
}

/// The task whose statistics normalize `task`.
fn pool_name(task: &Task) -> &str {
    task.normalized_as().unwrap_or(task.name())
}

fn statistics_in_use(task: &Task) -> Option<&TaskStatistics> {
    match task.normalization() {
        Normalization::None => None,
        _ => task.statistics(),
    }
}

fn pooled_by_name(recipes: &[Arc<Recipe>]) -> Result<HashMap<&str, TaskStatistics>> {
    let mut pooled = HashMap::<&str, TaskStatistics>::new();
    let mut counted = Vec::new();
    for output in recipes.iter().flat_map(|recipe| &recipe.outputs) {
        let Some(statistics) = statistics_in_use(&output.task) else {
            continue;
        };
        let name = pool_name(&output.task);
        // Two splits of a dataset, or two tasks that are normalized as one, bring the same
        // figures. Their pixels must not weigh double.
        if counted.contains(&(name, statistics)) {
            continue;
        }
        counted.push((name, statistics));
        let merged = match pooled.get(name) {
            Some(so_far) => merged(name, so_far, statistics)?,
            None => statistics.clone(),
        };
        pooled.insert(name, merged);
    }
    Ok(pooled)
}

fn merged(task: &str, first: &TaskStatistics, second: &TaskStatistics) -> Result<TaskStatistics> {
    first.merge(second).map_err(|_| {
        let cause = "its statistics cannot be pooled: that takes the count, min, max, mean and \
                     std of the same channels from every dataset";
        let help = "give complete statistics from `multitask stats -o` or the same ones to all, \
                    or set `pool_statistics` to false";
        Error::new(ErrorKind::Statistics, cause)
            .in_task(task)
            .with_help(help)
    })
}
