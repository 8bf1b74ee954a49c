//! Files that many samples share: one for all, or one for the ids inside a folder.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::TaskSource;
use crate::array::Array;
use crate::dataset::index::{Entries, EntryId, Ids};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{BUILT_IN_FORMATS, Header, Probed};
use crate::io::source::{FileTree, TreeFile};
use crate::runtime::digest::Digest;
use crate::task::Task;

pub(in crate::dataset) struct SharedFiles {
    pub(super) tree: Arc<dyn FileTree>,
    pub(super) task: Task,
    files: Vec<SharedFile>,
    parsed: ParsedFiles,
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
            parsed: ParsedFiles::new(files.len()),
            files,
        }
    }

    pub(super) fn count(&self) -> usize {
        self.files.len()
    }

    pub(super) fn in_tree(&self, file: EntryId) -> TreeFile<'_> {
        self.files[file.index()].in_tree()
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
            parse(in_tree.path, bytes)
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

/// One task keeps this many bytes, or one array if that is larger.
const KEPT_BYTES: usize = 256 << 20;

/// The arrays of the files, kept so that each file is parsed once.
struct ParsedFiles {
    /// One for each file. It is locked while the file is parsed, so that other threads wait.
    arrays: Vec<Mutex<Option<Array>>>,
    queue: Mutex<EvictionQueue>,
}

/// The arrays that are kept, from the oldest on.
#[derive(Default)]
struct EvictionQueue {
    kept: VecDeque<KeptArray>,
    bytes: usize,
}

struct KeptArray {
    file: usize,
    bytes: usize,
}

impl ParsedFiles {
    fn new(files: usize) -> Self {
        Self {
            arrays: (0..files).map(|_| Mutex::default()).collect(),
            queue: Mutex::default(),
        }
    }

    /// The array of a file, from `parse` unless it is kept.
    fn get(&self, file: usize, parse: impl FnOnce() -> Result<Array>) -> Result<Array> {
        let mut slot = lock(&self.arrays[file]);
        if let Some(array) = &*slot {
            return Ok(array.clone());
        }
        // The array may be a small part of a large buffer, which it must not keep alive.
        let array = parse()?.detached();
        *slot = Some(array.clone());
        // No thread holds two locks at once, so none can wait for another for ever.
        drop(slot);

        let bytes = array.bytes().len();
        let oldest = lock(&self.queue).make_room_for(KeptArray { file, bytes });
        for file in oldest {
            *lock(&self.arrays[file]) = None;
        }
        Ok(array)
    }
}

impl EvictionQueue {
    /// Adds an array, and gives the files whose arrays have to go.
    fn make_room_for(&mut self, new: KeptArray) -> Vec<usize> {
        let mut dropped = Vec::new();
        self.bytes += new.bytes;
        while self.bytes > KEPT_BYTES
            && let Some(oldest) = self.kept.pop_front()
        {
            self.bytes -= oldest.bytes;
            dropped.push(oldest.file);
        }
        self.kept.push_back(new);
        dropped
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_arrays_go_and_the_newest_stays_at_any_size() {
        let mut queue = EvictionQueue::default();
        let mut add = |file, bytes| queue.make_room_for(KeptArray { file, bytes });
        assert!(add(0, KEPT_BYTES / 2).is_empty());
        assert!(add(1, KEPT_BYTES / 2).is_empty());
        assert_eq!(add(2, 1), [0]);
        assert_eq!(add(3, 2 * KEPT_BYTES), [1, 2]);
        assert_eq!(add(0, 1), [3]);
    }
}
