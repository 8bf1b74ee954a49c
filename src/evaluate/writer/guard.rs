//! Keeping predictions apart from the files that a dataset is read from.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::dataset::Dataset;
use crate::dataset::index::Pattern;
use crate::error::{Error, Result};
use crate::io::source::OnDisk;
use crate::task::{ID, Task};

/// The absolute path with all links followed, although its end need not exist.
pub(super) fn resolved(path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
        if let Ok(real) = fs::canonicalize(&resolved) {
            resolved = real;
        }
    }
    Ok(resolved)
}

/// Refuses a resolved `folder` in which files would replace the dataset's, or be taken for them.
pub(super) fn keep_apart(folder: &Path, dataset: &Dataset) -> Result<()> {
    if dataset.source.on_disk() != OnDisk::Folder {
        return Ok(());
    }
    let root = resolved(Path::new(&dataset.root()))?;
    if root.starts_with(folder) {
        return Err(refusal("this is the dataset itself, or holds it"));
    }
    if dataset.pack.is_some() {
        return Ok(());
    }
    for task in dataset.graph.tasks.iter() {
        if is_searched(folder, &root, task)? {
            let cause = "the dataset's own files are looked for in this folder";
            return Err(refusal(cause).in_task(task.name()));
        }
    }
    if is_linked_to(folder, &root, dataset)? {
        return Err(refusal("the dataset has links that lead to this folder"));
    }
    Ok(())
}

/// Whether the task's patterns reach into `folder`.
fn is_searched(folder: &Path, root: &Path, task: &Task) -> Result<bool> {
    let storage = task.storage();
    if storage.constant().is_some() {
        return Ok(false);
    }
    let own_folder = [format!("{}/{ID}", task.name())];
    for pattern in storage.patterns().unwrap_or(&own_folder) {
        let pattern = Pattern::new(pattern, &storage.formats)?;
        let start = resolved(&root.join(pattern.folder()))?;
        if start.starts_with(folder) {
            return Ok(true);
        }
        if let Ok(below) = folder.strip_prefix(&start) {
            let path = Path::new(pattern.folder()).join(below);
            let path = path
                .to_string_lossy()
                .replace(std::path::MAIN_SEPARATOR, "/");
            if pattern.could_lie_in(&path) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether links put some of the dataset's files into `folder`, or into a folder around it.
fn is_linked_to(folder: &Path, root: &Path, dataset: &Dataset) -> Result<bool> {
    // Only a folder that exists can hold a linked file, so a new one saves looking at each file.
    let may_hold_files = folder.exists();
    let mut parents = HashSet::new();
    for task in dataset.graph.tasks.ids() {
        for file in dataset.samples().filter_map(|id| dataset.file(task, id)) {
            let path = PathBuf::from(file.locate());
            if may_hold_files && path.is_symlink() && resolved(&path)?.starts_with(folder) {
                return Ok(true);
            }
            parents.extend(path.parent().map(Path::to_owned));
        }
    }
    for parent in parents {
        let parent = resolved(&parent)?;
        let is_around = folder.starts_with(&parent) && !parent.starts_with(root);
        if is_around || parent.starts_with(folder) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn refusal(cause: &str) -> Error {
    Error::config(cause).with_help("choose a new or empty folder outside the dataset")
}
