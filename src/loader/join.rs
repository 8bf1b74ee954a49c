//! Several datasets as one, with the tasks of all.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::batch::{Output, Recipe};
use crate::error::{Error, Result};
use crate::task::Task;

/// What has to agree for two datasets' tasks to share a tensor.
fn delivered_as(task: &Task) -> String {
    let order = if task.delivery.reversed {
        "channels first and reversed"
    } else {
        "channels first"
    };
    let layout = if task.delivery.channels_first && !task.has_indices() {
        order
    } else {
        "channels last"
    };
    let what = match task.classes() {
        Some(classes) => format!(
            "{:?} of the classes {}",
            classes.format(),
            classes.names().join(", ")
        ),
        None => format!(
            "{} channels{}",
            task.channels(),
            if task.is_image() { "" } else { " and no image" }
        ),
    };
    format!("{what}, {}, {layout}", task.dtype)
}

/// Each recipe with the outputs of all, in one order. With `fills`, every task has a mask unless it says otherwise.
pub(super) fn joined(recipes: &[Arc<Recipe>], fills: bool) -> Result<Vec<Arc<Recipe>>> {
    let mut all = IndexMap::<&str, Output>::new();
    for output in recipes.iter().flat_map(|recipe| &recipe.outputs) {
        all.entry(output.task.name())
            .or_insert_with(|| output.clone())
            .masked |= output.masked || output.task.is_masked(fills);
    }
    let with_all = |recipe: &Arc<Recipe>| {
        let output = |first: &Output| {
            let output = match recipe
                .outputs
                .iter()
                .find(|own| own.task.name() == first.task.name())
            {
                Some(own) => own.clone(),
                None => first.clone(),
            };
            let (found, expected) = (delivered_as(&output.task), delivered_as(&first.task));
            if found != expected {
                return Err(Error::config(format!(
                    "one dataset delivers it as {expected}, and another as {found}"
                ))
                .in_task(first.task.name())
                .with_help("make the two agree, or give them different names"));
            }
            Ok(Output {
                masked: first.masked,
                ..output
            })
        };
        Ok(Arc::new(Recipe {
            outputs: all.values().map(output).collect::<Result<_>>()?,
            ..Recipe::clone(recipe)
        }))
    };
    recipes.iter().map(with_all).collect()
}
