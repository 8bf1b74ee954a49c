//! Reading a task's arrays, or parts of them, from the shards. No byte leaves here unverified.

use std::iter;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::catalog::{ArrayEntry, ArrayLayout, Catalog, PackedTask, Shard, Span};
use super::compression::{TILE_HEIGHT, TILE_WIDTH, Words};
use crate::array::{Area, Array, ImagePart, PartPosition, PartRequest};
use crate::dataset::index::{Entries, EntryId, Ids, Listing};
use crate::dataset::task_source::{IdRank, StoredPart, TaskSource};
use crate::error::{Error, Result};
use crate::io::format::{Header, Probed};
use crate::io::source::{FileTree, TreeFile};
use crate::limits::Limits;
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;

/// The source of one task's arrays.
pub(super) struct PackedArrays {
    shards: Arc<ShardReader>,
    /// The task's position in the catalog.
    position: usize,
    /// Why the task cannot be read with its present settings. The pack opens all the same.
    refusal: Option<Error>,
    /// It is empty once the arrays have been assigned.
    listing: Listing,
}

impl PackedArrays {
    pub fn new(
        shards: Arc<ShardReader>,
        position: usize,
        refusal: Option<Error>,
        listing: Listing,
    ) -> Self {
        Self {
            shards,
            position,
            refusal,
            listing,
        }
    }

    fn check_settings(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    fn task(&self) -> &PackedTask {
        &self.shards.catalog.tasks[self.position]
    }

    fn entry(&self, sample: EntryId) -> ArrayEntry {
        self.task().entries[sample.index()]
    }

    fn layout(&self, sample: EntryId) -> &ArrayLayout {
        &self.task().layouts[self.entry(sample).layout as usize]
    }

    fn shard_name(&self, sample: EntryId) -> &str {
        &self.shards.catalog.shards[self.shards.shard_of(sample)].name
    }

    /// The bytes of a whole array, if that is within the limits.
    fn size(&self, layout: &ArrayLayout) -> Result<usize> {
        let limits = &self.shards.limits;
        limits.array_size(&layout.shape, layout.dtype.size())
    }

    /// At least `area` of an image.
    fn read_area(&self, sample: EntryId, id: &str, area: &Area) -> Result<ImagePart> {
        let layout = self.layout(sample);
        if layout.compressed {
            return self.read_tiles(sample, id, Some(area));
        }
        let place = PartPosition {
            top: area.rows.start,
            left: 0,
            image_height: layout.shape[0],
            image_width: layout.shape[1],
        };
        Ok(ImagePart {
            array: self.read_rows(sample, id, Some(area.rows.clone()))?,
            place: Some(place),
        })
    }

    /// Some rows, or all. The blocks that hold them are read whole, to be verified.
    fn read_rows(&self, sample: EntryId, id: &str, rows: Option<Range<usize>>) -> Result<Array> {
        let entry = self.entry(sample);
        let layout = self.layout(sample);
        let size = self.size(layout)?;
        let mut shape = layout.shape.clone();
        // A source need not be able to read no bytes, which is what an empty list has.
        if size == 0 {
            return Array::from_bytes(layout.dtype, shape, Bytes::new());
        }
        let mut wanted = 0..size;
        if let Some(rows) = rows {
            shape[0] = rows.len();
            wanted = rows.start * layout.row_bytes()..rows.end * layout.row_bytes();
        }

        let block_bytes = layout.block_bytes();
        let skipped_blocks = wanted.start / block_bytes;
        let start = skipped_blocks * block_bytes;
        let end = wanted.end.next_multiple_of(block_bytes).min(size);
        let in_shard = |byte: usize| entry.offset.saturating_add(byte as u64);
        let blocks = self.shards.read_blocks(
            self.shards.shard_of(sample),
            in_shard(start)..in_shard(end),
            entry.first_block as usize + skipped_blocks,
            block_bytes,
        )?;
        let Some(blocks) = blocks.filter(|blocks| blocks.len() == end - start) else {
            return Err(damaged(&format!("sample {id:?}")));
        };
        let bytes = blocks.slice(wanted.start - start..wanted.end - start);
        Array::from_bytes(layout.dtype, shape, bytes)
    }

    /// The tiles of a compressed array that `area` touches, or all.
    fn read_tiles(&self, sample: EntryId, id: &str, area: Option<&Area>) -> Result<ImagePart> {
        let layout = self.layout(sample);
        let size = self.size(layout)?;
        let tiling = layout.tiling().ok_or_else(|| malformed(id))?;
        let height = layout.shape[0];
        let whole = Area::whole(height, tiling.width);
        let area = area.unwrap_or(&whole);
        let block_range = touched(&area.rows, TILE_HEIGHT, height);
        let tiles = touched(&area.columns, TILE_WIDTH, tiling.width);
        let place = PartPosition {
            top: block_range.start * TILE_HEIGHT,
            left: tiles.start * TILE_WIDTH,
            image_height: height,
            image_width: tiling.width,
        };
        let mut shape = layout.shape.clone();
        shape[0] = height.min(block_range.end * TILE_HEIGHT) - place.top;
        shape[1] = tiling.width.min(tiles.end * TILE_WIDTH) - place.left;

        // An array is only stored compressed if that is smaller, so its size bounds the read.
        let shard = self.shards.shard_of(sample);
        let entry = self.entry(sample);
        let blocks = self
            .shards
            .read_compressed_blocks(shard, entry, block_range, size)?;
        let blocks = blocks.ok_or_else(|| damaged(&format!("sample {id:?}")))?;

        let row_bytes = tiling.bytes_of(tiles.clone()).len();
        let mut pixels = Scratch::new(shape[0] * row_bytes)?;
        let mut words = Words::default();
        for (block, rows) in blocks
            .iter()
            .zip(pixels.chunks_mut(TILE_HEIGHT * row_bytes))
        {
            let done = tiling.decompress(block, tiles.clone(), &mut words, rows);
            done.ok_or_else(|| malformed(id))?;
        }
        Ok(ImagePart {
            array: Array::from_bytes(layout.dtype, shape, pixels.freeze())?,
            place: Some(place),
        })
    }
}

/// The tiles along an axis of `len` pixels that hold `pixels`, and at least one.
fn touched(pixels: &Range<usize>, tile_side: usize, len: usize) -> Range<usize> {
    let first = pixels.start.min(len - 1) / tile_side;
    first..pixels.end.min(len).div_ceil(tile_side).max(first + 1)
}

fn malformed(id: &str) -> Error {
    let cause = format!("the compressed array of sample {id:?} is malformed");
    Error::corrupt(cause).with_help("pack the dataset anew")
}

impl TaskSource for PackedArrays {
    fn id_rank(&self) -> Option<IdRank> {
        match &self.task().files {
            Some(files) if files.is_shared() => files.has_rows().then_some(IdRank::Rows),
            _ => Some(IdRank::Own),
        }
    }

    fn list_ids(&mut self, _: &mut dyn FnMut(Error)) -> Option<&Listing> {
        Some(&self.listing)
    }

    fn assign(&mut self, ids: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        std::mem::take(&mut self.listing).into_entries(ids)
    }

    fn path(&self, sample: EntryId, _: &str) -> Option<String> {
        Some(self.shards.source.locate(self.shard_name(sample)))
    }

    /// A shard's name depends on its contents.
    fn stamp(&self, sample: EntryId, _: &str) -> Result<Option<u64>> {
        Ok(Some(
            Digest::default().text(self.shard_name(sample)).finish(),
        ))
    }

    fn probe(&self, sample: EntryId, _: &str) -> Result<Probed> {
        let layout = self.layout(sample);
        self.size(layout)?;
        let header = Header {
            dtype: layout.dtype,
            shape: layout.shape.clone(),
        };
        Ok(Probed {
            header: Some(header),
            ..Probed::default()
        })
    }

    fn read(&self, sample: EntryId, id: &str, _: Option<Bytes>) -> Result<Array> {
        self.check_settings()?;
        if self.layout(sample).compressed {
            return Ok(self.read_tiles(sample, id, None)?.array);
        }
        self.read_rows(sample, id, None)
    }

    fn reads_rows(&self) -> bool {
        true
    }

    fn read_part(
        &self,
        sample: EntryId,
        id: &str,
        _: Option<Bytes>,
        wanted: &PartRequest,
    ) -> Result<StoredPart<'_>> {
        self.check_settings()?;
        Ok(self.read_area(sample, id, &wanted.area)?.into())
    }

    fn has_pictures(&self) -> bool {
        self.task().reading.pictures.is_some()
    }

    fn is_derived(&self, sample: EntryId) -> bool {
        self.layout(sample).derived
    }
}

/// Verified bytes from the shards, which all tasks share.
pub(super) struct ShardReader {
    pub source: Arc<dyn FileTree>,
    pub limits: Limits,
    catalog: Arc<Catalog>,
    /// For each shard, the index of the sample after its last.
    shard_ends: Vec<usize>,
    /// For each shard that has been used, its blocks.
    blocks: Vec<Mutex<Option<Arc<ShardBlocks>>>>,
}

impl ShardReader {
    pub fn new(source: Arc<dyn FileTree>, limits: Limits, catalog: Arc<Catalog>) -> Self {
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
    fn shard_of(&self, sample: EntryId) -> usize {
        self.shard_ends
            .partition_point(|&end| end <= sample.index())
    }

    /// Whole blocks of `block_bytes` each from a shard, if their checksums match.
    /// `first_block` is the index of the first among the shard's checksums.
    fn read_blocks(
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
    fn read_compressed_blocks(
        &self,
        shard_index: usize,
        entry: ArrayEntry,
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
        let file = TreeFile {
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
    fn blocks(&self, shard_index: usize) -> Result<Arc<ShardBlocks>> {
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
        let blocks = Arc::new(ShardBlocks::new(&table, &ends, stamp));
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

fn damaged(what: &str) -> Error {
    let cause = format!("the shard is damaged: the checksum of {what} does not match");
    Error::corrupt(cause).with_help("copy the shard again, or pack the dataset anew")
}

/// The checksums and ends of one shard's blocks, and which blocks have passed.
struct ShardBlocks {
    checksums: Vec<u32>,
    /// Where each ends in its array. It is empty if no array of the shard is compressed.
    ends: Vec<u64>,
    has_passed: Vec<AtomicBool>,
    /// The shard's stamp before any block was read. It is `None` where asking for it costs a
    /// request, so that every read is verified.
    stamp: Option<u64>,
}

impl ShardBlocks {
    fn new(table: &[u8], ends: &[u8], stamp: Option<u64>) -> Self {
        let words = table.as_chunks().0.iter().copied();
        let checksums: Vec<u32> = words.map(u32::from_le_bytes).collect();
        let ends = ends.as_chunks().0.iter().copied();
        Self {
            ends: ends.map(u64::from_le_bytes).collect(),
            has_passed: checksums.iter().map(|_| AtomicBool::new(false)).collect(),
            checksums,
            stamp,
        }
    }

    /// Whether `blocks`, numbered from `first`, are sound. `stamp` is the shard's after the read.
    ///
    /// A block is verified at its first use, and at every use once the shard has been touched.
    fn verify<'a>(
        &self,
        first: usize,
        blocks: impl Iterator<Item = &'a [u8]>,
        stamp: Option<u64>,
    ) -> bool {
        let is_untouched = stamp.is_some() && stamp == self.stamp;
        for (number, bytes) in (first..).zip(blocks) {
            let Some(has_passed) = self.has_passed.get(number) else {
                return false;
            };
            if is_untouched && has_passed.load(Relaxed) {
                continue;
            }
            let is_sound = crc32fast::hash(bytes) == self.checksums[number];
            has_passed.store(is_sound, Relaxed);
            if !is_sound {
                return false;
            }
        }
        true
    }
}
