//! Verified bytes from the shards of a pack.

use std::iter;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::blocks::Blocks;
use super::catalog::{Catalog, Entry, Shard, Span};
use crate::dataset::index::EntryId;
use crate::error::{Error, Result};
use crate::io::source::{File, Source};
use crate::limits::Limits;

pub(super) struct ShardReader {
    pub source: Arc<dyn Source>,
    pub limits: Limits,
    pub catalog: Arc<Catalog>,
    /// For each shard, the index of the sample after its last.
    shard_ends: Vec<usize>,
    /// For each shard that has been used, its blocks.
    blocks: Vec<Mutex<Option<Arc<Blocks>>>>,
}

impl ShardReader {
    pub fn new(source: Arc<dyn Source>, limits: Limits, catalog: Arc<Catalog>) -> Self {
        let mut shard_ends = Vec::new();
        let mut end = 0;
        for shard in &catalog.shards {
            end += shard.samples as usize;
            shard_ends.push(end);
        }
        Self {
            source,
            limits,
            shard_ends,
            blocks: catalog.shards.iter().map(|_| Mutex::default()).collect(),
            catalog,
        }
    }

    /// The index of the shard that holds a sample.
    pub fn shard_of(&self, file: EntryId) -> usize {
        self.shard_ends.partition_point(|&end| end <= file.index())
    }

    /// Whole blocks of `block_bytes` each from a shard, if their checksums match.
    /// `first_block` is the index of the first among the shard's checksums.
    pub fn read_blocks(
        &self,
        shard_index: usize,
        range: Range<u64>,
        first_block: usize,
        block_bytes: usize,
    ) -> Result<Option<Bytes>> {
        let shard = &self.catalog.shards[shard_index];
        let blocks = self.blocks(shard_index)?;
        let bytes = self.read(shard, range)?;
        let stamp = self.local_stamp(shard)?;
        let is_sound = blocks.verify(first_block, bytes.chunks(block_bytes), stamp);
        Ok(is_sound.then_some(bytes))
    }

    /// Some blocks of the compressed array at `entry`, in one read, if they are sound and take no
    /// more than `most_bytes`. `wanted` counts from the array's first block.
    pub fn read_compressed_blocks(
        &self,
        shard_index: usize,
        entry: Entry,
        wanted: Range<usize>,
        most_bytes: usize,
    ) -> Result<Option<Vec<Bytes>>> {
        let shard = &self.catalog.shards[shard_index];
        let blocks = self.blocks(shard_index)?;
        let first_block = entry.first_block as usize;
        let Some(ends) = blocks.ends.get(first_block..first_block + wanted.end) else {
            return Ok(None);
        };
        let (earlier_ends, ends) = ends.split_at(wanted.start);
        let start = earlier_ends.last().copied().unwrap_or(0);
        let end = ends.last().copied().unwrap_or(start);
        if !iter::once(&start).chain(ends).is_sorted() || end > most_bytes as u64 {
            return Ok(None);
        }
        let in_shard = |byte: u64| entry.offset.saturating_add(byte);
        let mut bytes = self.read(shard, in_shard(start)..in_shard(end))?;
        if bytes.len() as u64 != end - start {
            return Ok(None);
        }
        let mut parts = Vec::new();
        let mut part_start = start;
        for &part_end in ends {
            parts.push(bytes.split_to((part_end - part_start) as usize));
            part_start = part_end;
        }
        let stamp = self.local_stamp(shard)?;
        let slices = parts.iter().map(|part| &part[..]);
        let is_sound = blocks.verify(first_block + wanted.start, slices, stamp);
        Ok(is_sound.then_some(parts))
    }

    fn read(&self, shard: &Shard, range: Range<u64>) -> Result<Bytes> {
        let file = File {
            path: &shard.name,
            stamp: Some(shard.checksums.crc32.into()),
        };
        self.source.read_range(file, range)
    }

    fn local_stamp(&self, shard: &Shard) -> Result<Option<u64>> {
        if !self.source.is_local() {
            return Ok(None);
        }
        self.source.stamp(&shard.name).map(Some)
    }

    /// A shard's blocks. At its first use, its header and length are checked too.
    fn blocks(&self, shard_index: usize) -> Result<Arc<Blocks>> {
        let known = self.blocks[shard_index].lock();
        let mut known = known.unwrap_or_else(PoisonError::into_inner);
        if let Some(blocks) = &*known {
            return Ok(blocks.clone());
        }
        let shard = &self.catalog.shards[shard_index];
        let stamp = self.local_stamp(shard)?;
        let last_byte = shard.bytes.saturating_sub(1);
        self.read(shard, last_byte..last_byte + 1)?;
        self.read_span(shard, shard.header, "its header")?;
        let table = self.read_span(shard, shard.checksums, "its checksums")?;
        let ends = match shard.block_ends {
            Some(span) => self.read_span(shard, span, "the ends of its blocks")?,
            None => Bytes::new(),
        };
        let blocks = Arc::new(Blocks::new(&table, &ends, stamp));
        *known = Some(blocks.clone());
        Ok(blocks)
    }

    fn read_span(&self, shard: &Shard, span: Span, what: &str) -> Result<Bytes> {
        self.limits.array().admit(span.bytes.into(), what)?;
        let end = span.offset.saturating_add(span.bytes.into());
        let bytes = self.read(shard, span.offset..end)?;
        if crc32fast::hash(&bytes) != span.crc32 {
            return Err(damaged(what));
        }
        Ok(bytes)
    }
}

pub(super) fn damaged(what: &str) -> Error {
    let cause = format!("the shard is damaged: the checksum of {what} does not match");
    Error::corrupt(cause).with_help("copy the shard again, or pack the dataset anew")
}
