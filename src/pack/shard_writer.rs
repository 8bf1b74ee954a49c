//! Writing one shard.

use std::path::Path;

use indexmap::IndexSet;

use crate::array::Array;
use crate::dataset::pack::catalog::{ArrayEntry, ArrayLayout, Shard, Span, WrittenShard};
use crate::dataset::pack::compression::TILE_HEIGHT;
use crate::error::Result;
use crate::io::format::tensors::TensorFile;

/// Every other tensor's name has a `/`, so no sample can clash with these.
const CHECKSUMS: &str = "checksums";
const BLOCK_ENDS: &str = "block_ends";

/// One task of one sample on its way into a shard.
pub(super) struct ShardedArray<'a> {
    pub task: &'a str,
    pub array: Option<Array>,
    /// Whether the array was computed from other tasks, and never was a file.
    pub is_derived: bool,
}

/// Samples gathered for the next shard.
#[derive(Default)]
pub(super) struct ShardWriter {
    arrays: Vec<(String, Array)>,
    compresses: bool,
    checksums: Vec<u32>,
    block_ends: Vec<u64>,
    layouts: IndexSet<ArrayLayout>,
    /// Until the file is laid out, an entry's offset is its index in `arrays`.
    entries: Vec<Vec<ArrayEntry>>,
    samples: u32,
    bytes: usize,
}

impl ShardWriter {
    /// A writer that compresses each array that gets smaller by it, or none.
    pub fn new(compresses: bool) -> Self {
        Self {
            compresses,
            ..Self::default()
        }
    }

    /// The bytes of the arrays so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds a sample. Every sample lists all tasks, in the same order.
    pub fn push(&mut self, id: &str, tasks: Vec<ShardedArray<'_>>) -> Result<()> {
        self.entries.resize(tasks.len(), Vec::new());
        for (column, one) in tasks.into_iter().enumerate() {
            let entry = match one.array {
                Some(array) => self.add(tensor_name(one.task, id), array, one.is_derived)?,
                None => ArrayEntry::ABSENT,
            };
            self.entries[column].push(entry);
        }
        self.samples += 1;
        Ok(())
    }

    fn add(&mut self, name: String, array: Array, derived: bool) -> Result<ArrayEntry> {
        let mut layout = ArrayLayout {
            dtype: array.dtype(),
            shape: array.shape().to_vec(),
            derived,
            compressed: false,
        };
        let first_block = self.checksums.len() as u32;
        let tensor = if self.compresses
            && let Some(blocks) = compress(&array, &layout)
        {
            layout.compressed = true;
            self.note_blocks(blocks.iter().map(Vec::as_slice));
            let bytes = blocks.concat();
            let len = bytes.len();
            Array::new(bytes, [len])?
        } else {
            self.note_blocks(array.bytes().chunks(layout.block_bytes()));
            // A copy, since the array may be a small part of a large buffer that it would keep.
            array.detached()
        };
        let (layout, _) = self.layouts.insert_full(layout);
        let entry = ArrayEntry {
            offset: self.arrays.len() as u64,
            layout: layout as u32,
            first_block,
        };
        self.bytes += tensor.bytes().len();
        self.arrays.push((name, tensor));
        Ok(entry)
    }

    /// Notes the checksums and ends of one array's blocks.
    fn note_blocks<'a>(&mut self, blocks: impl Iterator<Item = &'a [u8]>) {
        let mut end = 0;
        for block in blocks {
            end += block.len() as u64;
            self.checksums.push(crc32fast::hash(block));
            self.block_ends.push(end);
        }
    }

    /// Writes the shard that starts with the pack's sample `first_sample`.
    /// Its name depends on its contents, so an older pack in the folder stays whole.
    pub fn write(mut self, folder: &Path, first_sample: usize) -> Result<WrittenShard> {
        let count = self.checksums.len();
        let table = Array::new(self.checksums, [count])?;
        let table_index = self.arrays.len();
        self.arrays.push((CHECKSUMS.to_owned(), table.clone()));
        let ends = Array::new(self.block_ends, [count])?;
        let ends_index = self.arrays.len();
        let needs_ends = self.layouts.iter().any(|layout| layout.compressed);
        if needs_ends {
            self.arrays.push((BLOCK_ENDS.to_owned(), ends.clone()));
        }

        let file = TensorFile::new(&self.arrays, None)?;
        let header = span(0, &file.header);
        let checksums = span(file.offsets[table_index], table.bytes());
        let name = format!(
            "shard-{first_sample:09}-{:08x}{:08x}.safetensors",
            header.crc32, checksums.crc32
        );
        file.write(&folder.join(&name))?;

        for entry in self.entries.iter_mut().flatten() {
            if entry.layout_index().is_some() {
                entry.offset = file.offsets[entry.offset as usize];
            }
        }
        Ok(WrittenShard {
            shard: Shard {
                name,
                samples: self.samples,
                bytes: file.len,
                header,
                checksums,
                block_ends: needs_ends.then(|| span(file.offsets[ends_index], ends.bytes())),
            },
            layouts: self.layouts,
            entries: self.entries,
        })
    }
}

/// The compressed blocks of an array, if it has the shape of an image and they are smaller.
fn compress(array: &Array, layout: &ArrayLayout) -> Option<Vec<Vec<u8>>> {
    let tiling = layout.tiling()?;
    let mut blocks = Vec::new();
    for rows in array.bytes().chunks(TILE_HEIGHT * layout.row_bytes()) {
        blocks.push(tiling.compress(rows)?);
    }
    let bytes: usize = blocks.iter().map(Vec::len).sum();
    (bytes < array.bytes().len()).then_some(blocks)
}

/// `<task>/<id>`, with the task's own slashes encoded so that the first one parts the two.
fn tensor_name(task: &str, id: &str) -> String {
    let task = task.replace('%', "%25").replace('/', "%2F");
    format!("{task}/{id}")
}

fn span(offset: u64, bytes: &[u8]) -> Span {
    Span {
        offset,
        bytes: bytes.len() as u32,
        crc32: crc32fast::hash(bytes),
    }
}
