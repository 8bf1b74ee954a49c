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

/// Refuses a new file that the dataset could take for one of its own.
pub(super) fn keep_file_apart(file: &Path, dataset: &Dataset) -> Result<()> {
    if dataset.source.on_disk() != OnDisk::Folder || dataset.pack.is_some() {
        return Ok(());
    }
    let root = resolved(Path::new(&dataset.root()))?;
    let mut folder = resolved(file)?;
    folder.pop();
    for task in dataset.graph.tasks.iter() {
        for pattern in patterns_of(task)? {
            // A pattern for a single file, such as a camera, takes no others beside it.
            if pattern.only_path().is_none() && looks_in(&pattern, &folder, &root)? {
                let cause = "it would lie among the files of this task, and could be read as one";
                return Err(Error::config(cause)
                    .in_file(file.display())
                    .in_task(task.name())
                    .with_help("choose a place outside the truth and the predictions"));
            }
        }
    }
    Ok(())
}

/// Whether the task's patterns reach into `folder`.
fn is_searched(folder: &Path, root: &Path, task: &Task) -> Result<bool> {
    for pattern in patterns_of(task)? {
        let start = resolved(&root.join(pattern.folder()))?;
        if start.starts_with(folder) || looks_in(&pattern, folder, root)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn patterns_of(task: &Task) -> Result<Vec<Pattern>> {
    let storage = task.storage();
    if storage.constant().is_some() {
        return Ok(Vec::new());
    }
    let own_folder = [format!("{}/{ID}", task.name())];
    let patterns = storage.patterns().unwrap_or(&own_folder).iter();
    patterns
        .map(|it| Pattern::new(it, &storage.formats))
        .collect()
}

/// Whether `folder` is the one in which a pattern starts, or one below it that could have matches.
fn looks_in(pattern: &Pattern, folder: &Path, root: &Path) -> Result<bool> {
    let start = resolved(&root.join(pattern.folder()))?;
    if folder == start {
        return Ok(true);
    }
    let Ok(below) = folder.strip_prefix(&start) else {
        return Ok(false);
    };
    let path = Path::new(pattern.folder()).join(below);
    let path = path
        .to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/");
    Ok(pattern.could_lie_in(&path))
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
