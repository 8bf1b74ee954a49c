//! Reading one task's arrays, or some of their rows, from a pack. No byte leaves here unverified.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::catalog::{ArrayLayout, Entry, PackedTask};
use super::reader::{Pack, damaged};
use crate::array::{Area, Array, Part, Place};
use crate::dataset::index::{FileId, TaskFiles};
use crate::error::Result;
use crate::io::format::{Header, Probed};
use crate::runtime::digest::Digest;
use crate::task::Decoder;

pub(super) struct PackedArrays {
    pack: Arc<Pack>,
    /// The task's position in the catalog.
    position: usize,
}

impl PackedArrays {
    pub fn new(pack: Arc<Pack>, position: usize) -> Self {
        Self { pack, position }
    }

    fn task(&self) -> &PackedTask {
        &self.pack.catalog.tasks[self.position]
    }

    fn entry(&self, file: FileId) -> Entry {
        self.task().entries[file.index()]
    }

    fn layout(&self, file: FileId) -> &ArrayLayout {
        &self.task().layouts[self.entry(file).layout as usize]
    }

    fn shard_name(&self, file: FileId) -> &str {
        &self.pack.catalog.shards[self.pack.shard_of(file)].name
    }

    /// The bytes of a whole array, if that is within the limits.
    fn size(&self, layout: &ArrayLayout) -> Result<usize> {
        let limits = &self.pack.limits;
        limits.array_size(&layout.shape, layout.dtype.size())
    }

    /// Some rows, or all. The blocks that hold them are read whole, to be verified.
    fn read_rows(&self, file: FileId, id: &str, rows: Option<Range<usize>>) -> Result<Array> {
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
        let blocks = self.pack.read_blocks(
            self.pack.shard_of(file),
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
}

impl TaskFiles for PackedArrays {
    fn locate(&self, file: FileId, _: &str) -> String {
        self.pack.source.locate(self.shard_name(file))
    }

    /// A shard's name depends on its contents.
    fn stamp(&self, file: FileId, _: &str) -> Result<u64> {
        Ok(Digest::default().text(self.shard_name(file)).finish())
    }

    fn probe(&self, file: FileId, _: &str, _: Decoder<'_>) -> Result<Probed> {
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

    fn read(&self, file: FileId, id: &str, _: Decoder<'_>, _: Option<Bytes>) -> Result<Array> {
        self.read_rows(file, id, None)
    }

    fn reads_rows(&self) -> bool {
        true
    }

    fn read_part(
        &self,
        file: FileId,
        id: &str,
        _: Decoder<'_>,
        _: Option<Bytes>,
        area: &Area,
    ) -> Result<Part> {
        let shape = &self.layout(file).shape;
        let place = Place {
            top: area.rows.start,
            left: 0,
            image_height: shape[0],
            image_width: shape[1],
        };
        Ok(Part {
            array: self.read_rows(file, id, Some(area.rows.clone()))?,
            place: Some(place),
        })
    }

    fn has_pictures(&self) -> bool {
        self.task().reading.pictures.is_some()
    }

    fn is_derived(&self, file: FileId) -> bool {
        self.layout(file).derived
    }
}
