//! The guard on outputs: none may replace a file that a dataset is read from, or be taken for one.

use std::fs;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexSet;

use super::open_dataset::OpenDataset;
use super::{ReaderBuilder, View};
use crate::dataset::pack::{INDEX, MANIFEST, NORMALIZATION, Pack};
use crate::dataset::search::Search;
use crate::dataset::{Dataset, SplitSelection, TaskId};
use crate::error::{Error, Result};
use crate::io::source::{self, OnDisk};
use crate::io::text;
use crate::limits::Limits;

/// What is about to be written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writing {
    /// They may replace the statistics that the manifest names, which is how those are refreshed.
    Statistics,
    AnythingElse,
}

/// Refuses a path for one file.
pub(super) fn check_file(open: &OpenDataset, output: &Path, writing: Writing) -> Result<()> {
    let existing = ExistingFile::at(output);
    let error = if let Some(role) = existing.and_then(|file| role_of(&file, open, writing)) {
        would_replace(&role)
    } else if let Some(task) = task_that_would_take(output, &open.dataset)? {
        let cause = "the output would lie among the files of this task, and be read as one";
        Error::config(cause).in_task(open.dataset.graph.name(task))
    } else {
        return Ok(());
    };
    Err(error
        .in_file(output.display())
        .with_help("write to another path"))
}

fn would_replace(role: &str) -> Error {
    Error::config(format!("the output would replace {role}")).with_help("write to another path")
}

#[cfg_attr(not(feature = "cli"), allow(dead_code))]
impl ReaderBuilder {
    /// Refuses a path for a draft of the manifest if that file exists, unless `force` is set and it
    /// is none of the dataset's data.
    pub(crate) fn check_manifest_output(&self, output: &Path, force: bool) -> Result<()> {
        if let Some(existing) = ExistingFile::at(output)
            && let Some(role) = self.role_without_manifest(&existing)?
        {
            return Err(would_replace(role).in_file(output.display()));
        }
        if !force && output.symlink_metadata().is_ok() {
            return Err(Error::config("the file exists")
                .in_file(output.display())
                .with_help("add --force to replace it, or write to another path"));
        }
        Ok(())
    }

    /// As [`role_of`], before a manifest tells the files apart. All below the root then count.
    fn role_without_manifest(&self, file: &ExistingFile) -> Result<Option<&'static str>> {
        let (tree, _, limits) = self.connect()?;
        match tree.on_disk() {
            OnDisk::Folder => {}
            OnDisk::Archive(path) => return Ok(file.is_at(path).then_some("the archive")),
            OnDisk::No | OnDisk::Unknown => return Ok(None),
        }
        // The manifest of a pack cannot be drafted again.
        let is_pack = Pack::open(&tree, &limits)?.is_some();
        let is_own_manifest = file.is_at(tree.locate(MANIFEST));
        if !is_pack && (is_own_manifest || holds_a_manifest(&file.path, &limits)) {
            return Ok(None);
        }
        let mut is_listed = false;
        tree.list("", &mut |listed| {
            is_listed |= listed.is_ok_and(|listed| file.is_at(tree.locate(listed.path)));
        })?;
        Ok(is_listed.then_some("a file of the dataset"))
    }
}

fn holds_a_manifest(file: &Path, limits: &Limits) -> bool {
    let is_small = |file: fs::Metadata| file.is_file() && file.len() <= limits.manifest().bytes;
    if !fs::metadata(file).is_ok_and(is_small) {
        return false;
    }
    let bytes = fs::read(file).unwrap_or_default();
    let document = text::json(&bytes, limits).unwrap_or_default();
    // Statistics have "tasks" too, but no kinds.
    let tasks = document["tasks"].as_object();
    tasks.is_some_and(|tasks| tasks.values().any(|task| task["kind"].is_string()))
}

impl View {
    /// Refuses a folder for a pack, unless it lies apart from the dataset, and is new, empty or
    /// `is_a_pack`.
    pub fn check_folder_for_pack(
        &self,
        path: &Path,
        is_a_pack: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        check_folder(path, self.dataset(), "a pack", is_a_pack).map(drop)
    }

    /// As that, for predictions. It gives the absolute path without links.
    pub fn check_folder_for_predictions(
        &self,
        path: &Path,
        has_predictions: impl Fn(&Path) -> bool,
    ) -> Result<PathBuf> {
        let folder = check_folder(path, self.dataset(), "predictions", has_predictions)?;
        // Unlike shards, earlier predictions may have been linked into the dataset one by one.
        if folder.exists()
            && let Some(tree) = LocalFolders::of(self.dataset())
            && tree.has_link_into(&folder)?
        {
            return Err(unfit_folder(
                "the dataset has links that lead to this folder",
            ));
        }
        Ok(folder)
    }
}

fn check_folder(
    path: &Path,
    dataset: &Dataset,
    contents: &str,
    is_ours: impl Fn(&Path) -> bool,
) -> Result<PathBuf> {
    if path.to_string_lossy().contains("://") {
        let cause = format!("{contents} can only be written to a local folder");
        return Err(Error::config(cause).with_help("write to one, and upload it afterwards"));
    }
    let folder = resolved(path)?;
    if folder.exists() && !folder.is_dir() {
        return Err(unfit_folder("this is a file, not a folder"));
    }
    if root_of(dataset).is_some_and(|root| root.starts_with(&folder)) {
        return Err(unfit_folder("this is the dataset itself, or holds it"));
    }
    if let Some(tree) = LocalFolders::of(dataset) {
        tree.keep_apart(&folder)?;
    }
    // Emptiness comes first: another rank may be starting too, and marks the folder before it
    // writes any file.
    if has_visible_entries(&folder)? && !is_ours(&folder) {
        let cause = format!("the folder is not empty, and was not made for {contents}");
        return Err(unfit_folder(&cause));
    }
    Ok(folder)
}

fn unfit_folder(cause: &str) -> Error {
    Error::config(cause).with_help("choose a new or empty folder outside the dataset")
}

fn has_visible_entries(folder: &Path) -> Result<bool> {
    if !folder.exists() {
        return Ok(false);
    }
    for entry in fs::read_dir(folder)? {
        if !source::is_ignored_name(&entry?.file_name().to_string_lossy()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The absolute path with all links followed, although its end need not exist.
fn resolved(path: &Path) -> Result<PathBuf> {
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

/// The absolute root of a dataset or a pack that is a folder.
fn root_of(dataset: &Dataset) -> Option<&Path> {
    let source = &dataset.tree;
    (source.on_disk() == OnDisk::Folder).then(|| Path::new(source.identity()))
}

fn task_that_would_take(file: &Path, dataset: &Dataset) -> Result<Option<TaskId>> {
    let Some(tree) = LocalFolders::of(dataset) else {
        return Ok(None);
    };
    let file = resolved(file)?;
    for (id, task) in dataset.graph.tasks.entries() {
        let is_readable = task
            .storage()
            .formats
            .split(&file.to_string_lossy())
            .is_some();
        if is_readable && let Some(search) = Search::of(task)? {
            let paths = LocalFolders::paths_to(&file, &tree.folders(id, &search)?);
            if paths.iter().any(|path| search.could_take(path, task)) {
                return Ok(Some(id));
            }
        }
    }
    Ok(None)
}

/// A dataset whose tasks look for their files in folders on this machine.
struct LocalFolders<'a> {
    dataset: &'a Dataset,
    root: &'a Path,
}

/// One of its folders.
struct TaskFolder {
    below_root: PathBuf,
    /// Where it is, once links are followed.
    real: PathBuf,
}

impl<'a> LocalFolders<'a> {
    fn of(dataset: &'a Dataset) -> Option<Self> {
        let root = root_of(dataset).filter(|_| dataset.pack.is_none())?;
        Some(Self { dataset, root })
    }

    /// The paths of a task's files below the root.
    fn files(&self, task: TaskId) -> impl Iterator<Item = PathBuf> {
        let dataset = self.dataset;
        let root = dataset.root();
        dataset.samples().filter_map(move |sample| {
            let located = dataset.entry(task, sample)?.path()?;
            let below = located.strip_prefix(&root)?;
            Some(below.trim_start_matches(std::path::is_separator).into())
        })
    }

    /// The folders that a task's search starts from, and those in which it has found files. Links
    /// may put any of them elsewhere.
    fn folders(&self, task: TaskId, search: &Search) -> Result<Vec<TaskFolder>> {
        let mut paths: IndexSet<PathBuf> = search.folders().iter().map(PathBuf::from).collect();
        for mut path in self.files(task) {
            path.pop();
            if paths.last().map(|last| last.as_os_str()) != Some(path.as_os_str()) {
                paths.insert(path);
            }
        }
        let located = |below_root: PathBuf| {
            let path = self.root.join(&below_root);
            let real = fs::canonicalize(&path).or_else(|_| resolved(&path))?;
            Ok(TaskFolder { below_root, real })
        };
        paths.into_iter().map(located).collect()
    }

    /// The paths below the root under which a listing would reach `place`.
    fn paths_to(place: &Path, folders: &[TaskFolder]) -> Vec<String> {
        let through = |folder: &TaskFolder| {
            let inside = place.strip_prefix(&folder.real).ok()?;
            let parts = folder.below_root.iter().chain(inside);
            let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
            Some(parts.join("/"))
        };
        folders.iter().filter_map(through).collect()
    }

    /// Refuses a resolved `folder` whose files could replace a task's, or be taken for them.
    fn keep_apart(&self, folder: &Path) -> Result<()> {
        for (id, task) in self.dataset.graph.tasks.entries() {
            let Some(search) = Search::of(task)? else {
                continue;
            };
            let folders = self.folders(id, &search)?;
            let paths = Self::paths_to(folder, &folders);
            if paths.iter().any(|path| search.looks_in(path, task))
                || folders.iter().any(|it| it.real.starts_with(folder))
            {
                let cause = "the dataset's own files are looked for in this folder";
                return Err(unfit_folder(cause).in_task(task.name()));
            }
        }
        Ok(())
    }

    fn has_link_into(&self, folder: &Path) -> Result<bool> {
        let tasks = self.dataset.graph.tasks.ids();
        for path in tasks.flat_map(|task| self.files(task)) {
            let path = self.root.join(path);
            if path.is_symlink() && resolved(&path)?.starts_with(folder) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// What a file is to the dataset, if it is one of its inputs.
fn role_of(file: &ExistingFile, open: &OpenDataset, writing: Writing) -> Option<String> {
    let description = &open.description;
    let dataset = &open.dataset;
    if let Some(path) = &description.manifest_file
        && file.is_at(path)
    {
        return Some("the manifest".to_owned());
    }
    match dataset.tree.on_disk() {
        OnDisk::Folder => {}
        OnDisk::Archive(path) => return file.is_at(path).then(|| "the archive".to_owned()),
        OnDisk::No | OnDisk::Unknown => return None,
    }

    let root = root_of(dataset)?;
    let is_below_root =
        |path: &str| source::below_root(path).is_ok_and(|path| file.is_at(root.join(path)));
    if is_below_root(MANIFEST) {
        return Some("the manifest".to_owned());
    }
    for (name, split) in &description.splits {
        if matches!(&split.selection, SplitSelection::File(path) if is_below_root(path)) {
            return Some(format!("the list of the split {name:?}"));
        }
    }
    // What a pack has brought along cannot be computed again.
    let statistics_file = description.statistics_file.as_deref();
    let is_from_pack = dataset.pack.is_some() && statistics_file == Some(NORMALIZATION);
    let may_refresh = writing == Writing::Statistics && !is_from_pack;
    if !may_refresh && statistics_file.is_some_and(is_below_root) {
        return Some("the statistics that the dataset is normalized by".to_owned());
    }
    if let Some(pack) = &dataset.pack {
        let is_part = is_below_root(INDEX) || pack.shard_names().any(is_below_root);
        return is_part.then(|| "a part of the pack".to_owned());
    }
    if dataset.tree.archives().into_iter().any(is_below_root) {
        return Some("one of the dataset's archives".to_owned());
    }
    let tree = LocalFolders::of(dataset)?;
    for task in dataset.graph.tasks.ids() {
        let index_files = dataset.task_source(task).map(|source| source.index_files());
        if index_files.into_iter().flatten().any(is_below_root)
            || tree.files(task).any(|path| file.is_at(root.join(path)))
        {
            return Some(format!("a file of the task {:?}", dataset.graph.name(task)));
        }
    }
    None
}

struct ExistingFile {
    /// With all links followed, as writing follows them.
    path: PathBuf,
    len: u64,
}

impl ExistingFile {
    fn at(path: &Path) -> Option<Self> {
        Some(Self {
            path: fs::canonicalize(path).ok()?,
            len: fs::metadata(path).ok()?.len(),
        })
    }

    fn is_at(&self, other: impl AsRef<Path>) -> bool {
        // Comparing lengths first saves following the links of nearly every file.
        fs::metadata(&other).is_ok_and(|file| file.len() == self.len)
            && fs::canonicalize(&other).is_ok_and(|path| path == self.path)
    }
}
