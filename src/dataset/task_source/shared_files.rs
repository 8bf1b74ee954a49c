//! Files that many samples share: one for all, or one for the ids inside a folder.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::TaskSource;
use crate::array::Array;
use crate::dataset::index::{Entries, EntryId, Ids};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{BUILT_IN_FORMATS, Header, Probed};
use crate::io::source::{FileTree, TreeFile};
use crate::runtime::cache::BoundedCache;
use crate::runtime::digest::Digest;
use crate::task::Task;

pub(in crate::dataset) struct SharedFiles {
    pub(super) tree: Arc<dyn FileTree>,
    pub(super) task: Task,
    files: Vec<SharedFile>,
    /// By the index of their file, so that each is parsed once.
    parsed: BoundedCache<usize, Array>,
}

struct SharedFile {
    path: String,
    /// The file is for the ids inside this folder, or for all if it is empty.
    folder: String,
    /// It is taken before the file is parsed, and never again. A later one would put the
    /// statistics of the array that is kept under the stamp of another.
    stamp: u64,
}

impl SharedFile {
    fn in_tree(&self) -> TreeFile<'_> {
        TreeFile {
            path: &self.path,
            stamp: Some(self.stamp),
        }
    }

    /// The samples that it is for, in words.
    fn audience(&self) -> String {
        match self.folder.as_str() {
            "" => "all samples".to_owned(),
            folder => format!("the ids that start with {:?}", format!("{folder}/")),
        }
    }
}

impl SharedFiles {
    /// `found` has each file with its folder. Of two for one folder the first is kept, and
    /// `report` is told.
    pub fn new<'a>(
        tree: &Arc<dyn FileTree>,
        task: &Task,
        found: impl Iterator<Item = (TreeFile<'a>, &'a str)>,
        mut report: impl FnMut(Error),
    ) -> Self {
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|&(file, folder)| (folder, file.path));
        let mut files = Vec::new();
        for rivals in found.chunk_by(|(_, a), (_, b)| a == b) {
            let (first, folder) = rivals[0];
            let stamp = match first.stamp.map_or_else(|| tree.stamp(first.path), Ok) {
                Ok(stamp) => stamp,
                Err(fault) => {
                    report(fault);
                    continue;
                }
            };
            let file = SharedFile {
                path: first.path.to_owned(),
                folder: folder.to_owned(),
                stamp,
            };
            if let Some((second, _)) = rivals.get(1) {
                report(two_for_one_folder(&file, second.path, &**tree));
            }
            files.push(file);
        }
        Self {
            tree: tree.clone(),
            task: task.clone(),
            parsed: BoundedCache::default(),
            files,
        }
    }

    pub(super) fn count(&self) -> usize {
        self.files.len()
    }

    pub(super) fn in_tree(&self, file: EntryId) -> TreeFile<'_> {
        self.files[file.index()].in_tree()
    }

    /// The folder of the ids that a file is for. It is empty if the file is for all.
    pub(super) fn folder(&self, file: EntryId) -> &str {
        &self.files[file.index()].folder
    }

    pub(super) fn locate(&self, file: EntryId) -> String {
        self.tree.locate(self.in_tree(file).path)
    }

    /// What `parse` makes of a file's path and bytes, unless that is kept from an earlier call.
    pub(super) fn parsed(
        &self,
        file: EntryId,
        fetched: Option<Bytes>,
        parse: impl FnOnce(&str, Bytes) -> Result<Array>,
    ) -> Result<Array> {
        let in_tree = self.in_tree(file);
        self.parsed.get(file.index(), || {
            let bound = self.task.decoder().limits().array();
            let bytes = match fetched {
                Some(bytes) => bytes,
                None => self.tree.read(in_tree, bound)?,
            };
            // The array may be a small part of a large buffer, which it must not keep alive.
            let array = parse(in_tree.path, bytes)?.detached();
            let bytes = array.bytes().len();
            Ok((array, bytes))
        })
    }
}

impl TaskSource for SharedFiles {
    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        let Some(first) = self.files.first() else {
            return Entries::NotFound;
        };
        let entries = deepest_files(&self.files, ids);
        if ids.len() > 0 && entries.iter().all(Option::is_none) {
            report(for_no_sample(first, ids).in_file(self.tree.locate(&first.path)));
        }
        Entries::PerSample(entries)
    }

    fn path(&self, file: EntryId, _: &str) -> Option<String> {
        Some(self.locate(file))
    }

    fn stamp(&self, file: EntryId, _: &str) -> Result<Option<u64>> {
        let file = &self.files[file.index()];
        let digest = Digest::default().text(&file.path).number(file.stamp);
        let has_rows = self.task.storage().rows;
        Ok(Some(digest.number(has_rows.into()).finish()))
    }

    fn probe(&self, file: EntryId, id: &str) -> Result<Probed> {
        Ok(probe_by_reading(self, file, id))
    }

    fn read(&self, file: EntryId, _: &str, _: Option<Bytes>) -> Result<Array> {
        let decoder = self.task.decoder();
        self.parsed(file, None, |path, bytes| decoder.read(path, bytes))
    }

    fn has_pictures(&self) -> bool {
        let is_picture = |file: &SharedFile| BUILT_IN_FORMATS.is_picture(&file.path);
        self.files.iter().any(is_picture)
    }
}

/// Parsing once costs less than probing for each sample. A fault is left for `read` to tell.
pub(super) fn probe_by_reading(source: &impl TaskSource, file: EntryId, id: &str) -> Probed {
    let header = source.read(file, id, None).ok().map(|array| Header {
        dtype: array.dtype(),
        shape: array.shape().to_vec(),
    });
    Probed {
        header,
        ..Probed::default()
    }
}

/// For each id, the file of the deepest folder that it lies in.
fn deepest_files(files: &[SharedFile], ids: &Ids) -> Vec<Option<EntryId>> {
    let mut by_folder = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        by_folder.insert(file.folder.as_str(), EntryId::new(index));
    }
    let deepest = |id: &str| {
        let folders = id.rmatch_indices('/').map(|(end, _)| &id[..end]);
        let mut files = folders.chain([""]).filter_map(|it| by_folder.get(it));
        files.next().copied()
    };
    ids.iter().map(deepest).collect()
}

fn two_for_one_folder(file: &SharedFile, other: &str, tree: &dyn FileTree) -> Error {
    let other = tree.locate(other);
    let cause = format!("this file and {other} are both for {}", file.audience());
    let help = "if each sample has its own file, mark the part that names it with {id}; \
                otherwise let \"files\" match only one";
    Error::config(cause)
        .in_file(tree.locate(&file.path))
        .with_help(help)
}

fn for_no_sample(file: &SharedFile, ids: &Ids) -> Error {
    let cause = format!("this file is for {}, and there are none", file.audience());
    let help = format!(
        "the ids are like {:?}; give the other tasks the same {{folder}} in their \"files\"",
        ids.get(0)
    );
    Error::new(ErrorKind::Missing, cause).with_help(help)
}
