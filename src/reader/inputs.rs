//! Telling whether an output would replace one of the files that a dataset is read from.

use std::fs;
use std::path::{Path, PathBuf};

use super::normalization::are_from_pack;
use super::open_dataset::OpenDataset;
use crate::dataset::index::Selection;
use crate::dataset::pack::{INDEX, MANIFEST};
use crate::error::{Error, Result};
use crate::io::source::{self, OnDisk};

/// What is about to be written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writing {
    /// They may replace the statistics that the manifest names, which is how those are refreshed.
    Statistics,
    AnythingElse,
}

pub(super) fn refuse_replacing(open: &OpenDataset, output: &Path, writing: Writing) -> Result<()> {
    let Some(existing) = ExistingFile::at(output) else {
        return Ok(());
    };
    let Some(role) = role_of(&existing, open, writing) else {
        return Ok(());
    };
    let cause = format!("the output would replace {role}");
    Err(Error::config(cause)
        .in_file(output.display())
        .with_help("write to another path"))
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
    match dataset.source.on_disk() {
        OnDisk::Folder => {}
        OnDisk::Archive(path) => return file.is_at(path).then(|| "the archive".to_owned()),
        OnDisk::No | OnDisk::Unknown => return None,
    }

    let is_below_root = |path: &str| {
        source::below_root(path).is_ok_and(|path| file.is_at(dataset.source.locate(&path)))
    };
    if is_below_root(MANIFEST) {
        return Some("the manifest".to_owned());
    }
    for (name, split) in &description.splits {
        if matches!(&split.selection, Selection::File(path) if is_below_root(path)) {
            return Some(format!("the list of the split {name:?}"));
        }
    }
    // What a pack has brought from other splits cannot be computed again.
    let may_refresh = writing == Writing::Statistics && !are_from_pack(open);
    let statistics_file = description.statistics_file.as_deref();
    if !may_refresh && statistics_file.is_some_and(is_below_root) {
        return Some("the statistics that the dataset is normalized by".to_owned());
    }
    if let Some(pack) = &dataset.pack {
        let is_part = is_below_root(INDEX) || pack.shard_names().any(is_below_root);
        return is_part.then(|| "a part of the pack".to_owned());
    }
    for task in dataset.graph.tasks.ids() {
        let mut files = dataset.samples().filter_map(|id| dataset.file(task, id));
        if files.any(|stored| file.is_at(stored.locate())) {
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
