//! A pack's index: its ids, its shards, where each array is, and where it all came from.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::compression::Tiling;
use crate::array::Dtype;
use crate::dataset::index::Ids;
use crate::dataset::search::Origin;
use crate::dataset::{Dataset, SequenceSteps};
use crate::error::{Error, Result};
use crate::io::format::Palette;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::version::StoredFormat;
use crate::runtime::digest;
use crate::task::{Decoder, ReadOptions};

const FORMAT: StoredFormat = StoredFormat {
    name: "pack-index",
    version: 2,
};

/// A checksum covers whole rows of about this many bytes. That is the most that a crop reads in
/// vain at each end.
const BLOCK_BYTES: usize = 32 << 10;

/// A part of a shard, and its CRC-32.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Span {
    pub offset: u64,
    pub bytes: u32,
    pub crc32: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub name: String,
    pub samples: u32,
    pub bytes: u64,
    pub header: Span,
    /// The checksums of all its blocks.
    pub checksums: Span,
    /// Where each block ends in its array, if any array is compressed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_ends: Option<Span>,
}

/// Whether this is the name of a shard.
pub(crate) fn is_shard_name(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("shard-") else {
        return false;
    };
    let Some(numbers) = rest.strip_suffix(".safetensors") else {
        return false;
    };
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let halves = numbers.split_once('-');
    halves.is_some_and(|(first_sample, checksums)| is_hex(first_sample) && is_hex(checksums))
}

/// A shard on disk, as the index needs to know it.
#[derive(Serialize, Deserialize)]
pub(crate) struct WrittenShard {
    pub shard: Shard,
    pub layouts: IndexSet<ArrayLayout>,
    /// For each task, an entry for each sample.
    pub entries: Vec<Vec<ArrayEntry>>,
}

impl WrittenShard {
    /// Whether it is still there, at its length.
    pub fn is_in(&self, folder: &Path) -> bool {
        let file = fs::metadata(folder.join(&self.shard.name));
        file.is_ok_and(|file| file.len() == self.shard.bytes)
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ArrayLayout {
    #[serde(with = "dtype_by_name")]
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Whether the array was computed from other tasks, and never was a file.
    pub derived: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compressed: bool,
}

mod dtype_by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::array::Dtype;

    pub fn serialize<S: Serializer>(dtype: &Dtype, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(dtype)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Dtype, D::Error> {
        let name = String::deserialize(deserializer)?;
        name.parse().map_err(D::Error::custom)
    }
}

impl ArrayLayout {
    /// An array of fewer than two axes is one row.
    pub fn row_bytes(&self) -> usize {
        let row = match &self.shape[..] {
            [_, row @ ..] if !row.is_empty() => row,
            whole => whole,
        };
        row.iter().product::<usize>() * self.dtype.size()
    }

    /// How it is cut into tiles, if it has the shape of an image.
    pub fn tiling(&self) -> Option<Tiling> {
        let (width, channels) = match *self.shape {
            _ if self.shape.contains(&0) => return None,
            [_, width] => (width, 1),
            [_, width, channels] => (width, channels),
            _ => return None,
        };
        Some(Tiling {
            width,
            channels,
            element_bytes: self.dtype.size(),
        })
    }

    /// As many whole rows as fit a block of a plain array, and at least one.
    pub fn block_bytes(&self) -> usize {
        let row_bytes = self.row_bytes().max(1);
        row_bytes * (BLOCK_BYTES / row_bytes).max(1)
    }
}

/// Where one array is in the shard of its sample.
#[derive(Clone, Copy, Serialize, Deserialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct ArrayEntry {
    pub offset: u64,
    /// The index of its layout among the task's.
    pub layout: u32,
    /// The index of its first block among the shard's checksums.
    pub first_block: u32,
}

impl ArrayEntry {
    /// That of a sample that has no array.
    pub const ABSENT: Self = Self {
        offset: 0,
        layout: u32::MAX,
        first_block: 0,
    };

    pub fn layout_index(&self) -> Option<usize> {
        (self.layout != Self::ABSENT.layout).then_some(self.layout as usize)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PackedTask {
    pub name: String,
    pub reading: ReadOptions,
    /// The hash that its derived arrays and its normalization were computed with.
    pub lineage: u64,
    pub layouts: IndexSet<ArrayLayout>,
    /// The patterns of the files that were packed, if that is known.
    #[serde(default)]
    pub files: Option<Origin>,
    /// The shape of its values in the dataset, if no packed sample has it. Fills need that.
    #[serde(default)]
    pub example_shape: Option<Vec<usize>>,
    /// In a resized pack, a hash of the settings that its arrays were resized with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fitting: Option<u64>,
    /// It is there if its labels are known to be the indices of any palettes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub palette: Option<UsedColors>,
    /// Those of the COCO files that its objects are from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub categories: Option<crate::task::kinds::Categories>,
    #[serde(skip)]
    pub entries: Vec<ArrayEntry>,
}

impl PackedTask {
    pub(super) fn layout_of(&self, entry: &ArrayEntry) -> Option<&ArrayLayout> {
        self.layouts.get_index(entry.layout_index()?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Catalog {
    #[serde(skip)]
    pub(super) version: u64,
    pub(super) tasks: Vec<PackedTask>,
    pub(super) shards: Vec<Shard>,
    /// The words of each total, by a hash of its task's lineage and its samples' ids.
    pub statistics: BTreeMap<u64, Vec<u64>>,
    /// Whether `normalization.json` was given by the user, and not measured with these lineages.
    #[serde(default)]
    pub normalization_was_given: bool,
    /// The steps of the sequences for which the packed ids alone would give another.
    #[serde(default, skip_serializing_if = "SequenceSteps::is_empty")]
    pub sequence_steps: SequenceSteps,
    /// Runs of samples, each with the number of the file of `cameras` that has their poses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worlds: Vec<(usize, Option<u32>)>,
    /// Whether arrays were compressed wherever that made them smaller.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compressed: bool,
    /// The height and width that all images were resized to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resized: Option<[usize; 2]>,
    /// The key `archives` of the dataset that was packed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub archives: Vec<String>,
    /// Packs of version 0.1 of this crate have none.
    #[serde(default)]
    pub provenance: Option<PackProvenance>,
}

impl Catalog {
    /// A catalog with no samples yet.
    pub fn new(tasks: Vec<PackedTask>) -> Self {
        Self {
            version: FORMAT.version,
            tasks,
            shards: Vec::new(),
            statistics: BTreeMap::new(),
            normalization_was_given: false,
            sequence_steps: SequenceSteps::new(),
            worlds: Vec::new(),
            compressed: false,
            resized: None,
            archives: Vec::new(),
            provenance: None,
        }
    }

    /// Adds the next shard's samples.
    pub fn push(&mut self, written: WrittenShard) {
        for (task, entries) in self.tasks.iter_mut().zip(written.entries) {
            for mut entry in entries {
                // A shard numbers the layouts of all its tasks together.
                if let Some(layout) = written.layouts.get_index(entry.layout as usize) {
                    let (index, _) = task.layouts.insert_full(layout.clone());
                    entry.layout = index as u32;
                }
                task.entries.push(entry);
            }
        }
        self.shards.push(written.shard);
    }

    /// Adds the colours that some files of the task at `position` use.
    pub fn add_colors(&mut self, position: usize, colors: &UsedColors) -> Result<()> {
        let task = &mut self.tasks[position];
        let merged = task.palette.as_mut().map_or(Ok(()), |it| it.merge(colors));
        merged.map_err(|error| error.in_task(&task.name))
    }

    pub fn shard_names(&self) -> impl Iterator<Item = &str> {
        self.shards.iter().map(|shard| shard.name.as_str())
    }

    /// Writes the index of a pack with these ids.
    pub fn write(self, ids: Ids, path: &Path) -> Result<()> {
        let (text, ends) = ids.into_parts();
        let mut file = ChecksummedFile::default();
        file.put_json("catalog", &self)?;
        file.put("ids", text.into_bytes())?;
        file.put("id_ends", ends)?;
        for (number, task) in self.tasks.into_iter().enumerate() {
            let words: &[u64] = bytemuck::cast_slice(&task.entries);
            file.put(&entries_section(number), words.to_vec())?;
        }
        file.write(path, FORMAT)
    }

    pub(super) fn parse(bytes: Bytes) -> Result<(Self, Ids)> {
        let inconsistent = || Error::corrupt("the pack's index contradicts itself");
        let file = ChecksummedFile::parse(bytes, FORMAT)?;
        let mut catalog: Self = file.get_json("catalog")?;
        catalog.version = file.version();
        let text = String::from_utf8(file.get("ids")?).map_err(Error::corrupt)?;
        let ids = Ids::from_parts(text, file.get("id_ends")?).ok_or_else(inconsistent)?;
        for (number, task) in catalog.tasks.iter_mut().enumerate() {
            let words = file.get::<u64>(&entries_section(number))?;
            let entries = bytemuck::try_cast_slice(&words).map_err(|_| inconsistent())?;
            task.entries = entries.to_vec();
        }
        if !catalog.is_consistent(ids.len()) {
            return Err(inconsistent());
        }
        Ok((catalog, ids))
    }

    fn is_consistent(&self, samples: usize) -> bool {
        let has_all_entries = |task: &PackedTask| {
            let mut layouts = task.entries.iter().filter_map(ArrayEntry::layout_index);
            task.entries.len() == samples && layouts.all(|index| index < task.layouts.len())
        };
        let in_shards = self.shards.iter().map(|shard| u64::from(shard.samples));
        in_shards.sum::<u64>() == samples as u64
            && self.shard_names().all(is_shard_name)
            && self.tasks.iter().all(has_all_entries)
    }
}

fn entries_section(task_number: usize) -> String {
    format!("entries.{task_number}")
}

/// The colour that a task's palette pictures gave each index that a pixel has. By them, a pack
/// refuses the `colors` that the files would refuse. It is empty if no file had a palette.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct UsedColors(BTreeMap<u8, [u8; 3]>);

impl UsedColors {
    pub fn of(palette: &Palette, used: &[u8]) -> Self {
        let with_color = |&index: &u8| Some((index, *palette.colors.get(usize::from(index))?));
        Self(used.iter().filter_map(with_color).collect())
    }

    /// Adds those of other files, which another rank or an earlier run may have read.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        for (&index, color) in &other.0 {
            let known = self.0.entry(index).or_insert(*color);
            if known != color {
                let cause =
                    format!("its palettes give the index {index} both {known:?} and {color:?}");
                let help = "set \"palette\" to \"colors\" if the colours stand for the classes, or \
                            to \"indices\" if the indices do";
                return Err(Error::config(cause).with_help(help));
            }
        }
        Ok(())
    }

    /// Refuses a task for which these colours stand for other classes than their indices.
    pub(super) fn check(&self, decoder: Decoder<'_>) -> Result<()> {
        let color_of = |index| self.0.get(&index).copied().unwrap_or_default();
        let colors: Vec<[u8; 3]> = (0..=u8::MAX).map(color_of).collect();
        let palette = Palette::from_rgb(colors.as_flattened());
        let used: Vec<u8> = self.0.keys().copied().collect();
        let help = "the pack holds the indices: set \"palette\" to \"indices\" if those stand for \
                    the classes, and renumber them with \"map\" if need be";
        let checked = decoder.check_palette(&used, &palette);
        checked.map_err(|error| Error::config(error.cause()).with_help(help))
    }
}

/// Where a pack came from, and what its text files held when it was written. That tells whether
/// replacing it would lose anything.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackProvenance {
    /// A hash of the dataset's root. A pack that is handed on should not tell its path.
    root: u64,
    /// The only split that was packed.
    pub split: Option<String>,
    /// A hash of each text file, by its name.
    files: BTreeMap<String, u64>,
}

impl PackProvenance {
    pub fn new<'a>(
        dataset: &Dataset,
        split: Option<&str>,
        files: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let hashed = |(name, text): (&str, &str)| (name.into(), digest::of_bytes(text.as_bytes()));
        Self {
            root: hash_of_root(dataset),
            split: split.map(str::to_owned),
            files: files.map(hashed).collect(),
        }
    }

    pub fn is_of(&self, dataset: &Dataset) -> bool {
        self.root == hash_of_root(dataset)
    }

    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Whether the pack was written with a file of this name and these contents.
    pub fn has_file(&self, name: &str, contents: &[u8]) -> bool {
        self.files.get(name) == Some(&digest::of_bytes(contents))
    }
}

fn hash_of_root(dataset: &Dataset) -> u64 {
    digest::of_bytes(dataset.tree.identity().as_bytes())
}
