//! Reading arrays, or some of their rows, from a pack. No byte leaves here unverified.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::blocks::Blocks;
use super::catalog::{ArrayLayout, Entry, INDEX, PackIndex, Shard, Span, UNFINISHED_WORK};
use crate::array::{Array, Dtype};
use crate::dataset::index::{ABSENT, Column, Files, Ids, Listing};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::{self, File, Source};
use crate::limits::Limits;
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;
use crate::task::{Location, Task};
use crate::wording;

pub(crate) struct Pack {
    source: Arc<dyn Source>,
    limits: Limits,
    index: PackIndex,
    ids: Arc<Ids>,
    /// For each shard, the sample after its last.
    shard_ends: Vec<u32>,
    /// For each shard that has been used, its blocks.
    blocks: Vec<Mutex<Option<Arc<Blocks>>>>,
}

fn damaged(what: &str) -> Error {
    Error::corrupt(format!(
        "the shard is damaged: the checksum of {what} does not match"
    ))
    .with_help("copy the shard again, or pack the dataset anew")
}

impl Pack {
    /// The pack at the root of `source`, if there is one.
    pub fn open(source: &Arc<dyn Source>, limits: &Limits) -> Result<Option<Arc<Self>>> {
        let Some(bytes) = source::optional(source.read(File::at(INDEX), limits.array()))? else {
            let mut unfinished = false;
            source.list(UNFINISHED_WORK, &mut |_| unfinished = true)?;
            let error = Error::new(ErrorKind::Missing, "this pack is unfinished")
                .in_file(source.locate(""));
            return if unfinished {
                Err(error.with_help("run `multitask pack` again, with --merge if ranks wrote it"))
            } else {
                Ok(None)
            };
        };
        let (index, ids) =
            PackIndex::parse(bytes).map_err(|error| error.in_file(source.locate(INDEX)))?;
        Scratch::release_pool();
        let ends = index.shards.iter().scan(0, |end, shard| {
            *end += shard.samples;
            Some(*end)
        });
        let (shard_ends, blocks) = (
            ends.collect(),
            index.shards.iter().map(|_| Mutex::default()).collect(),
        );
        Ok(Some(Arc::new(Self {
            source: source.clone(),
            limits: *limits,
            index,
            ids: Arc::new(ids),
            shard_ends,
            blocks,
        })))
    }

    /// The words of the summary that was stored under `key`.
    pub fn summary(&self, key: u64) -> Option<&[u64]> {
        self.index.statistics.get(&key).map(Vec::as_slice)
    }

    /// What the pack holds of `task`, which it knows by its name.
    ///
    /// What was derived with other settings than `lineage` is left out, and so is derived again.
    pub fn list(self: &Arc<Self>, task: &Task, lineage: u64) -> Result<Option<Listing>> {
        let names = self.index.tasks.iter().map(|packed| &*packed.name);
        let number = match (
            &task.location,
            names.clone().position(|name| name == task.name()),
        ) {
            (Location::Constant(_), _) => return Ok(None),
            (_, None) if !task.representation.dependencies().is_empty() => return Ok(None),
            (_, None) => {
                return Err(wording::unknown(
                    ErrorKind::Missing,
                    "packed task",
                    task.name(),
                    names,
                )
                .in_file(self.source.locate("")));
            }
            (_, Some(number)) => number,
        };
        let packed = &self.index.tasks[number];
        let are_indices = packed.layouts.iter().all(|layout| layout.shape.len() == 2);
        let reading = task.reading(packed.reading.has_pictures());
        if !packed.reading.agrees_with(&reading, are_indices)
            && packed.layouts.iter().any(|layout| !layout.derived)
        {
            return Err(Error::config(format!(
                "it was packed with {}, but is now read with {reading}",
                packed.reading
            ))
            .in_task(task.name())
            .with_help("describe the task as it was packed, or pack the dataset anew"));
        }
        let is_stale = lineage != packed.lineage && !task.representation.dependencies().is_empty();
        let holds = |entry: &Entry| {
            entry.layout != ABSENT && !(is_stale && packed.layouts[entry.layout as usize].derived)
        };
        let rows = (0..)
            .zip(&packed.entries)
            .map(|(row, entry)| if holds(entry) { row } else { ABSENT })
            .collect();
        Ok(Some(Listing {
            ids: self.ids.clone(),
            column: Column {
                rows,
                files: Arc::new(Packed {
                    pack: self.clone(),
                    task: number,
                }),
            },
        }))
    }

    fn shard_of(&self, row: u32) -> usize {
        self.shard_ends.partition_point(|&end| end <= row)
    }

    fn bytes(&self, shard: &Shard, offset: u64, len: usize) -> Result<Bytes> {
        let file = File {
            path: &shard.name,
            stamp: Some(shard.checksums.crc32.into()),
        };
        self.source
            .read_range(file, offset..offset.saturating_add(len as u64))
    }

    fn local_stamp(&self, shard: &Shard) -> Result<Option<u64>> {
        self.source
            .is_local()
            .then(|| self.source.stamp(&shard.name))
            .transpose()
    }

    /// A shard's blocks. At its first use, its header and length are checked too.
    fn blocks(&self, number: usize) -> Result<Arc<Blocks>> {
        let (shard, mut known) = (
            &self.index.shards[number],
            self.blocks[number]
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        );
        if let Some(blocks) = &*known {
            return Ok(blocks.clone());
        }
        let verified = |span: Span, what: &str| {
            let bytes = self.bytes(
                shard,
                span.offset,
                self.limits.array().admit(span.bytes.into(), what)?,
            )?;
            if crc32fast::hash(&bytes) == span.crc32 {
                Ok(bytes)
            } else {
                Err(damaged(what))
            }
        };
        let stamp = self.local_stamp(shard)?;
        self.bytes(shard, shard.bytes.saturating_sub(1), 1)?;
        verified(shard.header, "its header")?;
        let table = verified(shard.checksums, "its checksums")?;
        Ok(known.insert(Arc::new(Blocks::new(&table, stamp))).clone())
    }
}

/// One task's arrays.
struct Packed {
    pack: Arc<Pack>,
    task: usize,
}

impl Packed {
    fn entry(&self, row: u32) -> (Entry, &ArrayLayout) {
        let task = &self.pack.index.tasks[self.task];
        let entry = task.entries[row as usize];
        (entry, &task.layouts[entry.layout as usize])
    }

    /// The blocks that hold `rows`, or all of them, verified and cut to those rows.
    fn read_part(&self, row: u32, id: &str, rows: Option<Range<usize>>) -> Result<Array> {
        let ((entry, layout), shard) = (self.entry(row), self.pack.shard_of(row));
        let total = self
            .pack
            .limits
            .array_size(&layout.shape, layout.dtype.size())?;
        let ((row_bytes, block_rows), mut shape) = (layout.blocks(), layout.shape.clone());
        let wanted = rows.map_or(0..total, |rows| {
            shape[0] = rows.len();
            rows.start * row_bytes..rows.end * row_bytes
        });
        let block = (row_bytes * block_rows).max(1);
        let (first, blocks) = (wanted.start / block, self.pack.blocks(shard)?);
        let read = first * block..wanted.end.next_multiple_of(block).min(total);
        let bytes = self.pack.bytes(
            &self.pack.index.shards[shard],
            entry.offset.saturating_add(read.start as u64),
            read.len(),
        )?;
        let stamp = self.pack.local_stamp(&self.pack.index.shards[shard])?;
        if !blocks.verify(
            entry.first_block as usize + first,
            bytes.chunks(block),
            stamp,
        ) {
            return Err(damaged(&format!("sample {id:?}")));
        }
        Array::from_bytes(
            layout.dtype,
            shape,
            bytes.slice(wanted.start - read.start..wanted.end - read.start),
        )
    }
}

impl Files for Packed {
    fn locate(&self, row: u32, _: &str) -> String {
        self.pack
            .source
            .locate(&self.pack.index.shards[self.pack.shard_of(row)].name)
    }

    fn stamp(&self, row: u32, _: &str) -> Result<u64> {
        Ok(Digest::default()
            .text(&self.pack.index.shards[self.pack.shard_of(row)].name)
            .finish())
    }

    fn read(&self, row: u32, id: &str, _: &Task) -> Result<Array> {
        self.read_part(row, id, None)
    }

    fn has_pictures(&self) -> bool {
        self.pack.index.tasks[self.task].reading.has_pictures()
    }

    fn is_derived(&self, row: u32) -> bool {
        self.entry(row).1.derived
    }

    fn layout(&self, row: u32) -> Option<(Dtype, &[usize])> {
        let layout = self.entry(row).1;
        Some((layout.dtype, &layout.shape))
    }

    fn read_rows(&self, row: u32, id: &str, _: &Task, rows: Range<usize>) -> Result<Array> {
        self.read_part(row, id, Some(rows))
    }
}
