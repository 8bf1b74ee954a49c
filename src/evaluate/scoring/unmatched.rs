//! What lies among the predictions and would be passed over, such as a misspelt task.

use std::collections::BTreeSet;
use std::fs;

use super::predictions::StoredPredictions;
use crate::dataset::Dataset;
use crate::dataset::pack::MANIFEST;
use crate::error::Result;
use crate::evaluate::metrics::can_be_scored;
use crate::io::source::{OnDisk, is_ignored_name};
use crate::wording;

/// A warning for each folder or described task that looks like predictions and gives none.
pub(super) fn warnings(predictions: &StoredPredictions, truth: &Dataset) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let graph = &predictions.dataset().graph;
    if predictions.has_manifest() {
        for id in graph.tasks.ids() {
            let task = &graph.tasks[id];
            // An input or a mask of another task has a use, whatever its name.
            let is_unused =
                can_be_scored(task.representation()) && task.is_delivered() && !graph.is_input[id];
            if is_unused && truth.graph.find(task.name()).is_err() {
                warnings.push(matches_nothing("task", task.name(), truth));
            }
        }
    }
    for folder in folders(predictions.dataset())? {
        match truth.graph.find(&folder) {
            Ok(id) if can_be_scored(truth.task(id).representation()) => {
                warnings.extend(unread(&folder, predictions))
            }
            Ok(_) => {}
            // A manifest may keep its files in folders of any name.
            Err(_) if predictions.has_manifest() => {}
            Err(_) => warnings.push(matches_nothing("folder", &folder, truth)),
        }
    }
    Ok(warnings)
}

fn matches_nothing(what: &str, name: &str, truth: &Dataset) -> String {
    let images = truth
        .graph
        .tasks
        .iter()
        .filter(|task| can_be_scored(task.representation()));
    let names: Vec<&str> = images.map(|task| task.name()).collect();
    let hint = match wording::nearest(name, names.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None => format!("it has {}", wording::list(names)),
    };
    format!("the predictions' {what} {name:?} matches no task of the dataset; {hint}")
}

/// Why a folder that has the name of a true task is not read, if it is not.
fn unread(name: &str, predictions: &StoredPredictions) -> Option<String> {
    if predictions.describes(name) || predictions.with_files(name).is_some() {
        return None;
    }
    let reason = if predictions.has_manifest() {
        format!("their {MANIFEST} does not describe it")
    } else {
        "it has no file in a known format".to_owned()
    };
    Some(format!(
        "the predictions' folder {name:?} is not scored: {reason}"
    ))
}

/// The folders in the root, without hidden ones.
fn folders(dataset: &Dataset) -> Result<BTreeSet<String>> {
    let mut folders = BTreeSet::new();
    if dataset.pack.is_some() {
        return Ok(folders);
    }
    if dataset.tree.on_disk() == OnDisk::Folder {
        // A source lists all that lies below a folder, which may be much more than predictions.
        for entry in fs::read_dir(dataset.root())? {
            let entry = entry?;
            if entry.path().is_dir() {
                folders.insert(entry.file_name().to_string_lossy().into_owned());
            }
        }
    } else {
        dataset.tree.list("", &mut |file| {
            if let Ok(file) = file
                && let Some((folder, _)) = file.path.split_once('/')
            {
                folders.insert(folder.to_owned());
            }
        })?;
    }
    folders.retain(|name| !is_ignored_name(name));
    Ok(folders)
}
