//! Several datasets as one, with the tasks of all.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::batch::{Output, Recipe};
use crate::error::{Error, Result};
use crate::task::{ChannelOrder, Space, Task};

/// Each recipe with the outputs of all, in one order.
///
/// If samples `may_be_filled`, every task has a mask unless it says otherwise.
pub(super) fn joined(recipes: &[Arc<Recipe>], may_be_filled: bool) -> Result<Vec<Arc<Recipe>>> {
    // The first dataset that has a task speaks for it.
    let mut all = IndexMap::<&str, Output>::new();
    for output in recipes.iter().flat_map(|recipe| &recipe.outputs) {
        let first = all.entry(output.task.name()).or_insert(output.clone());
        first.is_masked |= output.is_masked || output.task.is_masked(may_be_filled);
    }

    let mut joined = Vec::new();
    for recipe in recipes {
        let outputs = all.values().map(|first| output_in(recipe, first));
        joined.push(Arc::new(Recipe {
            outputs: outputs.collect::<Result<_>>()?,
            ..Recipe::clone(recipe)
        }));
    }
    Ok(joined)
}

/// The recipe's own output for the task of `first`, or else one that is always filled in.
fn output_in(recipe: &Recipe, first: &Output) -> Result<Output> {
    let name = first.task.name();
    let Some(own) = recipe.outputs.iter().find(|own| own.task.name() == name) else {
        return Ok(Output {
            is_borrowed: true,
            ..first.clone()
        });
    };
    let expected = describe(&first.task);
    let found = describe(&own.task);
    if found != expected {
        let cause = format!("one dataset delivers it as {expected}, and another as {found}");
        return Err(Error::config(cause)
            .in_task(name)
            .with_help("make the two agree, or give them different names"));
    }
    Ok(Output {
        is_masked: first.is_masked,
        ..own.clone()
    })
}

/// All that has to agree for two datasets' tasks to share a tensor.
fn describe(task: &Task) -> String {
    let channels = task.channels();
    let contents = match task.classes() {
        Some(classes) => {
            let names = classes.names().join(", ");
            format!("{:?} of the classes {names}", classes.format())
        }
        None if task.is_image() => format!("{channels} channels"),
        None => format!("{channels} channels and no image"),
    };
    let layout = match task.channel_order() {
        _ if task.has_indices() => "channels last",
        ChannelOrder::Last => "channels last",
        ChannelOrder::First => "channels first",
        ChannelOrder::FirstReversed => "channels first and reversed",
    };
    let mut description = format!("{contents}, {}, {layout}", task.dtype());
    if task.space() != Space::Linear {
        description += &format!(", in the space {:?}", task.space()).to_lowercase();
    }
    if let Some(frames) = task.frames()
        && frames.has_axis()
    {
        description += &format!(", in clips of length {}", frames.offsets().len());
    }
    description
}

/// Refuses a task whose delivered numbers do not mean the same in all datasets that have it.
pub(super) fn check_scaled_alike(recipes: &[Arc<Recipe>], name: &str, help: &str) -> Result<()> {
    let mut first = None;
    for (dataset, recipe) in recipes.iter().enumerate() {
        let is_own = |output: &&Output| output.task.name() == name && !output.is_borrowed;
        let Some(output) = recipe.outputs.iter().find(is_own) else {
            continue;
        };
        let scaling = scaling_bits(&output.task)?;
        let (first_dataset, first_scaling) = first.get_or_insert((dataset, scaling.clone()));
        if scaling != *first_scaling {
            let cause = format!("datasets {first_dataset} and {dataset} normalize it differently");
            return Err(Error::config(cause).in_task(name).with_help(help));
        }
    }
    Ok(())
}

/// The centres and spreads that a task is normalized by. They are given as bits because a channel
/// without values has NaN, which equals nothing.
fn scaling_bits(task: &Task) -> Result<Vec<u64>> {
    let Some(scaling) = task.normalizer().scaling()? else {
        return Ok(Vec::new());
    };
    let figures = scaling.centre.into_iter().chain(scaling.spread);
    Ok(figures.map(f64::to_bits).collect())
}
