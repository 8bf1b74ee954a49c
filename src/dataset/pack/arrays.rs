//! Reading one task's arrays, or parts of them, from a pack. No byte leaves here unverified.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::bit_planes::Words;
use super::catalog::{ArrayLayout, Entry, PackedTask};
use super::shard_reader::{ShardReader, damaged};
use super::tiles::{TILE_HEIGHT, TILE_WIDTH};
use crate::array::{Area, Array, Part, Place};
use crate::dataset::index::{Entries, EntryId, Ids, Listing};
use crate::dataset::task_source::{StoredPart, TaskSource};
use crate::error::{Error, Result};
use crate::io::format::{Header, Probed};
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;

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

    fn entry(&self, file: EntryId) -> Entry {
        self.task().entries[file.index()]
    }

    fn layout(&self, file: EntryId) -> &ArrayLayout {
        &self.task().layouts[self.entry(file).layout as usize]
    }

    fn shard_name(&self, file: EntryId) -> &str {
        &self.shards.catalog.shards[self.shards.shard_of(file)].name
    }

    /// The bytes of a whole array, if that is within the limits.
    fn size(&self, layout: &ArrayLayout) -> Result<usize> {
        let limits = &self.shards.limits;
        limits.array_size(&layout.shape, layout.dtype.size())
    }

    /// At least `area` of an image.
    fn read_area(&self, file: EntryId, id: &str, area: &Area) -> Result<Part> {
        let layout = self.layout(file);
        if layout.compressed {
            return self.read_tiles(file, id, Some(area));
        }
        let place = Place {
            top: area.rows.start,
            left: 0,
            image_height: layout.shape[0],
            image_width: layout.shape[1],
        };
        Ok(Part {
            array: self.read_rows(file, id, Some(area.rows.clone()))?,
            place: Some(place),
        })
    }

    /// Some rows, or all. The blocks that hold them are read whole, to be verified.
    fn read_rows(&self, file: EntryId, id: &str, rows: Option<Range<usize>>) -> Result<Array> {
        let entry = self.entry(file);
        let layout = self.layout(file);
        let size = self.size(layout)?;
        let mut shape = layout.shape.clone();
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
            self.shards.shard_of(file),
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
    fn read_tiles(&self, file: EntryId, id: &str, area: Option<&Area>) -> Result<Part> {
        let layout = self.layout(file);
        let size = self.size(layout)?;
        let tiling = layout.tiling().ok_or_else(|| malformed(id))?;
        let height = layout.shape[0];
        let whole = Area::whole(height, tiling.width);
        let area = area.unwrap_or(&whole);
        let block_range = touched(&area.rows, TILE_HEIGHT, height);
        let tiles = touched(&area.columns, TILE_WIDTH, tiling.width);
        let place = Place {
            top: block_range.start * TILE_HEIGHT,
            left: tiles.start * TILE_WIDTH,
            image_height: height,
            image_width: tiling.width,
        };
        let mut shape = layout.shape.clone();
        shape[0] = height.min(block_range.end * TILE_HEIGHT) - place.top;
        shape[1] = tiling.width.min(tiles.end * TILE_WIDTH) - place.left;

        // An array is only stored compressed if that is smaller, so its size bounds the read.
        let shard = self.shards.shard_of(file);
        let entry = self.entry(file);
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
        Ok(Part {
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
    fn added_ids(&self) -> Option<&Listing> {
        let was_shared = self.task().files.as_ref().is_some_and(|it| it.is_shared());
        (!was_shared).then_some(&self.listing)
    }

    fn assign(&mut self, ids: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        std::mem::take(&mut self.listing).into_entries(ids)
    }

    fn path(&self, file: EntryId, _: &str) -> Option<String> {
        Some(self.shards.source.locate(self.shard_name(file)))
    }

    /// A shard's name depends on its contents.
    fn stamp(&self, file: EntryId, _: &str) -> Result<Option<u64>> {
        Ok(Some(Digest::default().text(self.shard_name(file)).finish()))
    }

    fn probe(&self, file: EntryId, _: &str) -> Result<Probed> {
        let layout = self.layout(file);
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

    fn read(&self, file: EntryId, id: &str, _: Option<Bytes>) -> Result<Array> {
        self.check_settings()?;
        if self.layout(file).compressed {
            return Ok(self.read_tiles(file, id, None)?.array);
        }
        self.read_rows(file, id, None)
    }

    fn reads_rows(&self) -> bool {
        true
    }

    fn read_part(
        &self,
        file: EntryId,
        id: &str,
        _: Option<Bytes>,
        area: &Area,
    ) -> Result<StoredPart<'_>> {
        self.check_settings()?;
        Ok(self.read_area(file, id, area)?.into())
    }

    fn has_pictures(&self) -> bool {
        self.task().reading.pictures.is_some()
    }

    fn is_derived(&self, file: EntryId) -> bool {
        self.layout(file).derived
    }
}
