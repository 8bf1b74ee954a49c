//! A pack's index: its ids, its shards, and where each array is.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::shard::WrittenShard;
use crate::array::Dtype;
use crate::dataset::index::{ABSENT, Ids};
use crate::error::{Error, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::task::Reading;

/// Written last, so a folder that has it is a complete pack.
pub(crate) const INDEX: &str = "pack-index.safetensors";
/// The folder that holds what is done so far while a pack is being written.
pub(crate) const UNFINISHED_WORK: &str = "pack-unfinished";
const PURPOSE: &str = "pack-index";
/// Checksums cover whole rows of about this many bytes, which is the most that a crop reads in vain at each end.
const BLOCK_BYTES: usize = 32 << 10;

/// A span of a shard, and its CRC-32.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Span {
    pub offset: u64,
    pub bytes: u32,
    pub crc32: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Shard {
    pub name: String,
    pub samples: u32,
    pub bytes: u64,
    pub header: Span,
    /// The checksums of all its blocks.
    pub checksums: Span,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct ArrayLayout {
    #[serde(with = "by_name")]
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Whether the array was computed from other tasks, and never was a file.
    pub derived: bool,
}

mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(
        dtype: &super::Dtype,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(dtype)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<super::Dtype, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(D::Error::custom)
    }
}

impl ArrayLayout {
    /// The bytes in a row, and the rows in a block. An array of fewer than two axes is one row.
    pub fn blocks(&self) -> (usize, usize) {
        let row = self
            .shape
            .iter()
            .skip(usize::from(self.shape.len() > 1))
            .product::<usize>()
            * self.dtype.size();
        (row, (BLOCK_BYTES / row.max(1)).max(1))
    }
}

/// Where one array is in the shard of its sample.
#[derive(Clone, Copy, Serialize, Deserialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub offset: u64,
    /// Its place among the task's layouts, or [`ABSENT`].
    pub layout: u32,
    /// The place of its first block among the shard's checksums.
    pub first_block: u32,
}

impl Entry {
    pub const ABSENT: Self = Self {
        offset: 0,
        layout: ABSENT,
        first_block: 0,
    };
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedTask {
    pub name: String,
    pub reading: Reading,
    /// A hash of its settings and its dependencies', which its derived arrays were computed with.
    pub lineage: u64,
    pub layouts: IndexSet<ArrayLayout>,
    #[serde(skip)]
    pub entries: Vec<Entry>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PackIndex {
    pub(super) tasks: Vec<PackedTask>,
    pub(super) shards: Vec<Shard>,
    /// Summaries as their words, by a hash of the task's settings and the samples' ids.
    pub statistics: BTreeMap<u64, Vec<u64>>,
}

impl PackIndex {
    /// An index with no samples yet, for tasks of these names, ways of reading and lineages.
    pub fn new(tasks: impl IntoIterator<Item = (String, Reading, u64)>) -> Self {
        let task = |(name, reading, lineage)| PackedTask {
            name,
            reading,
            lineage,
            layouts: IndexSet::new(),
            entries: Vec::new(),
        };
        Self {
            tasks: tasks.into_iter().map(task).collect(),
            ..Self::default()
        }
    }

    /// Adds the next shard's samples.
    pub fn push(&mut self, written: WrittenShard) {
        for (task, entries) in self.tasks.iter_mut().zip(written.entries) {
            let mut number = |own: u32| {
                written
                    .layouts
                    .get_index(own as usize)
                    .map_or(ABSENT, |layout| {
                        task.layouts.insert_full(layout.clone()).0 as u32
                    })
            };
            task.entries.extend(entries.into_iter().map(|entry| Entry {
                layout: number(entry.layout),
                ..entry
            }));
        }
        self.shards.push(written.shard);
    }

    pub fn shard_names(&self) -> impl Iterator<Item = &str> {
        self.shards.iter().map(|shard| &*shard.name)
    }

    pub fn write(self, ids: Ids, folder: &Path) -> Result<()> {
        let (mut file, (text, ends)) = (ChecksummedFile::default(), ids.into_parts());
        file.put_json("catalog", &self)?;
        file.put("ids", text.into_bytes())?;
        file.put("id_ends", ends)?;
        for (number, task) in self.tasks.into_iter().enumerate() {
            file.put::<u64>(
                &format!("entries.{number}"),
                bytemuck::cast_slice(&task.entries).to_vec(),
            )?;
        }
        file.write(&folder.join(INDEX), PURPOSE)
    }

    /// Whether this folder has an undamaged index.
    pub fn is_in(folder: &Path) -> bool {
        ChecksummedFile::read(&folder.join(INDEX), PURPOSE).is_ok()
    }

    pub(super) fn parse(bytes: Bytes) -> Result<(Self, Ids)> {
        let (file, inconsistent) = (ChecksummedFile::parse(bytes, PURPOSE)?, || {
            Error::corrupt("the pack's index contradicts itself")
        });
        let mut index: Self = file.get_json("catalog")?;
        let text = String::from_utf8(file.get("ids")?).map_err(Error::corrupt)?;
        let ids = Ids::from_parts(text, file.get("id_ends")?).ok_or_else(inconsistent)?;
        for (number, task) in index.tasks.iter_mut().enumerate() {
            let words = file.get::<u64>(&format!("entries.{number}"))?;
            task.entries = bytemuck::try_cast_slice(&words)
                .map_err(|_| inconsistent())?
                .to_vec();
            let known = |entry: &Entry| {
                entry.layout == ABSENT || (entry.layout as usize) < task.layouts.len()
            };
            if task.entries.len() != ids.len() || !task.entries.iter().all(known) {
                return Err(inconsistent());
            }
        }
        let samples: u64 = index
            .shards
            .iter()
            .map(|shard| u64::from(shard.samples))
            .sum();
        if samples != ids.len() as u64 || !index.shard_names().all(super::is_shard_name) {
            return Err(inconsistent());
        }
        Ok((index, ids))
    }
}
