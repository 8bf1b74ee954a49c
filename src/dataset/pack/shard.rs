//! Writing one shard.

use std::path::Path;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::catalog::{ArrayLayout, Entry, Shard, Span};
use crate::array::Array;
use crate::error::Result;
use crate::io::format::tensors::TensorFile;

/// Every other tensor's name has a `/`, so no sample can clash with this one.
const CHECKSUMS: &str = "checksums";

/// Whether this is a name that [`ShardWriter`] gives.
pub(crate) fn is_shard_name(name: &str) -> bool {
    let middle = name
        .strip_prefix("shard-")
        .and_then(|rest| rest.strip_suffix(".safetensors"));
    middle.is_some_and(|middle| {
        middle.split('-').count() == 2
            && middle
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    })
}

/// A shard on disk, as the index needs to know it.
#[derive(Serialize, Deserialize)]
pub(crate) struct WrittenShard {
    pub(super) shard: Shard,
    pub(super) layouts: IndexSet<ArrayLayout>,
    /// For each task, an entry per sample.
    pub(super) entries: Vec<Vec<Entry>>,
}

impl WrittenShard {
    /// Whether it is still there, at its length.
    pub fn is_in(&self, folder: &Path) -> bool {
        std::fs::metadata(folder.join(&self.shard.name))
            .is_ok_and(|file| file.len() == self.shard.bytes)
    }
}

/// Samples gathered for the next shard.
#[derive(Default)]
pub(crate) struct ShardWriter {
    arrays: Vec<(String, Array)>,
    checksums: Vec<u32>,
    layouts: IndexSet<ArrayLayout>,
    /// Until the file is laid out, an entry's offset is its place in `arrays`.
    entries: Vec<Vec<Entry>>,
    samples: u32,
    bytes: usize,
}

impl ShardWriter {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds a sample: each task's name, its array if it has one, and whether that was derived.
    pub fn push(&mut self, id: &str, tasks: Vec<(&str, Option<Array>, bool)>) {
        self.entries.resize(tasks.len(), Vec::new());
        for (number, (task, array, derived)) in tasks.into_iter().enumerate() {
            let entry = array.map_or(Entry::ABSENT, |array| {
                self.add(
                    format!("{}/{id}", task.replace('%', "%25").replace('/', "%2F")),
                    array,
                    derived,
                )
            });
            self.entries[number].push(entry);
        }
        self.samples += 1;
    }

    fn add(&mut self, name: String, array: Array, derived: bool) -> Entry {
        let layout = ArrayLayout {
            dtype: array.dtype(),
            shape: array.shape().to_vec(),
            derived,
        };
        let ((row, rows), first_block) = (layout.blocks(), self.checksums.len() as u32);
        self.checksums
            .extend(array.bytes().chunks(row * rows).map(crc32fast::hash));
        self.bytes += array.bytes().len();
        // A copy, since the array may be a small part of a large file's buffer, which it would keep alive.
        self.arrays.push((name, array.detached()));
        Entry {
            offset: self.arrays.len() as u64 - 1,
            layout: self.layouts.insert_full(layout).0 as u32,
            first_block,
        }
    }

    /// Writes the shard that starts with sample `first`. Its name depends on its contents, so an older pack stays whole.
    pub fn write(mut self, folder: &Path, first: usize) -> Result<WrittenShard> {
        let count = self.checksums.len();
        let table = Array::new(self.checksums, [count])?;
        self.arrays.push((CHECKSUMS.to_owned(), table.clone()));
        let file = TensorFile::new(&self.arrays, None)?;
        let span = |offset, bytes: &[u8]| Span {
            offset,
            bytes: bytes.len() as u32,
            crc32: crc32fast::hash(bytes),
        };
        let (header, checksums) = (
            span(0, &file.header),
            span(file.offsets[self.arrays.len() - 1], table.bytes()),
        );
        let name = format!(
            "shard-{first:09}-{:08x}{:08x}.safetensors",
            header.crc32, checksums.crc32
        );
        file.write(&folder.join(&name))?;
        for entry in self
            .entries
            .iter_mut()
            .flatten()
            .filter(|entry| entry.layout != Entry::ABSENT.layout)
        {
            entry.offset = file.offsets[entry.offset as usize];
        }
        let shard = Shard {
            name,
            samples: self.samples,
            bytes: file.len,
            header,
            checksums,
        };
        Ok(WrittenShard {
            shard,
            layouts: self.layouts,
            entries: self.entries,
        })
    }
}
