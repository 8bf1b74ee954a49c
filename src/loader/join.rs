//! Several datasets as one: the tasks of all, normalized by the statistics of all.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::batch::{Output, Recipe};
use crate::dataset::color_range;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::task::values::ColorRange;
use crate::task::{ChannelOrder, Follows, Normalization, Space, Task, TaskStatistics};

/// How far the ends of two ranges of colours may differ, as a share of the range. It allows for a
/// `scale` of 1/256 or a rounded 1/255.
const COLOR_TOLERANCE: f32 = 0.01;

/// Each recipe with the outputs of all, in one order.
///
/// If samples `may_be_filled`, every task has a mask unless it says otherwise.
pub(super) fn joined(recipes: &[Arc<Recipe>], may_be_filled: bool) -> Result<Vec<Arc<Recipe>>> {
    let mut shapes = recipes.iter().filter_map(|it| it.shapes());
    let mut counts = recipes
        .iter()
        .filter_map(|it| Some(it.clips.shape().draw()?.count));
    let (first_shapes, first_count) = (shapes.next(), counts.next());
    if shapes.any(|it| Some(it) != first_shapes) || counts.any(|it| Some(it) != first_count) {
        let cause = "the datasets have different \"shapes\", or another \"count\" of frames";
        return Err(Error::config(cause).with_help("give all the same, since a batch draws once"));
    }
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
    let meanings = meaning(&first.task).zip(meaning(&own.task));
    let mut pairs = [(expected, found)].into_iter().chain(meanings);
    if let Some((expected, found)) = pairs.find(|(expected, found)| expected != found) {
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

/// What a task's numbers stand for, if its kind tells. Plain numbers fit any.
fn meaning(task: &Task) -> Option<String> {
    let geometry = task.geometry();
    if let Some(objects) = task.objects() {
        let names = objects.keypoint_names();
        let are_named = objects.delivered_keypoints().is_some() && !names.is_empty();
        return are_named.then(|| format!("the keypoints {}", names.join(", ")));
    }
    let vectors = if geometry.has_points() {
        "points"
    } else {
        "directions"
    };
    Some(match geometry.follows() {
        Follows::CameraFrame => format!("{vectors} in the camera's frame"),
        Follows::WorldFrame => format!("{vectors} in the world's frame"),
        _ if geometry.is_disparity() => "disparity".to_owned(),
        _ if geometry.is_distance() => "depth".to_owned(),
        _ => return None,
    })
}

/// All that has to agree for two datasets' tasks to share a tensor.
fn describe(task: &Task) -> String {
    let channels = task.channels();
    let contents = match task.classes() {
        Some(classes) if task.objects().is_some() => {
            let tensors = task.objects().map(|it| it.delivery()).unwrap_or_default();
            format!(
                "objects of the classes {}, {tensors}",
                classes.names().join(", ")
            )
        }
        Some(classes) if !task.is_image() => {
            let count = if task.has_indices() { "one" } else { "any" };
            format!("{count} of the classes {}", classes.names().join(", "))
        }
        None if task.geometry().is_text() => "text".to_owned(),
        Some(classes) => {
            let names = classes.names().join(", ");
            format!("{:?} of the classes {names}", classes.format())
        }
        None if task.has_labels() => "ids".to_owned(),
        None if task.geometry().is_list() => format!("a list of {channels} channels"),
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
        let drawn = if frames.draw().is_some() {
            "drawn "
        } else {
            ""
        };
        description += &format!(", in {drawn}clips of length {}", frames.offsets().len());
    }
    if task.spec().origin.is_some() {
        description += ", with an \"origin\"";
    }
    description
}

/// Refuses colours that have another black or white in one dataset, as with photos of 8 and 16
/// bits, unless each dataset is normalized on its own.
pub(super) fn check_colors_alike(recipes: &[Arc<Recipe>], are_pooled: bool) -> Result<()> {
    let mut first_by_name = IndexMap::new();
    for (dataset, recipe) in recipes.iter().enumerate() {
        for output in &recipe.outputs {
            let task = &output.task;
            if output.is_borrowed || !task.geometry().is_color() {
                continue;
            }
            let is_scaled_alone = !are_pooled && task.normalizer().scaling()?.is_some();
            if is_scaled_alone {
                continue;
            }
            let Some(range) = color_range(&output.dataset, output.id)? else {
                continue;
            };
            let first = *first_by_name.entry(task.name()).or_insert((dataset, range));
            if !are_alike(first.1, range) {
                return Err(different_colors(first, (dataset, range)).in_task(task.name()));
            }
        }
    }
    Ok(())
}

fn are_alike(first: ColorRange, second: ColorRange) -> bool {
    let ends = |range: ColorRange| range.black().into_iter().chain(range.white());
    let mut pairs = ends(first).zip(ends(second));
    pairs.all(|(ours, theirs)| (ours - theirs).abs() <= COLOR_TOLERANCE * first.span())
}

/// The error for two datasets, each given by its number and its range.
fn different_colors(first: (usize, ColorRange), other: (usize, ColorRange)) -> Error {
    let describe = |(dataset, range): (usize, ColorRange)| {
        let (black, white) = (range.black()[0], range.white()[0]);
        format!("from {black} to {white} in dataset {dataset}")
    };
    let cause = format!(
        "its colours run {}, but {}",
        describe(first),
        describe(other)
    );
    let help = "give one of them a \"scale\" or \"offset\" that makes the ranges equal, or \
                normalize it and set `pool_statistics` to false";
    Error::config(cause).with_help(help)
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
