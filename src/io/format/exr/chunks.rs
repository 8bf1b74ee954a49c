//! Finding and decompressing the chunks of an OpenEXR file, each some scan lines or a tile.
//!
//! The `exr` crate's own reader places a chunk wherever the chunk says, and so would leave a hole
//! in a damaged image without an error.

use exr::compression::Compression;
use exr::math::Vec2;
use exr::meta::MetaData;
use exr::meta::attribute::IntegerBounds;
use exr::meta::header::Header as Part;

use super::refusal::{damaged, damaged_by};
use crate::error::Result;

const OFFSET_BYTES: usize = 8;

pub(super) struct Chunk<'a> {
    stored: &'a [u8],
    /// The position within the data window.
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

/// The chunks of a part at its full size. `tables` is the file from the end of its headers on.
pub(super) fn locate<'a>(
    file: &'a [u8],
    tables: &[u8],
    meta: &MetaData,
    part_index: usize,
) -> Result<Vec<Chunk<'a>>> {
    let part = &meta.headers[part_index];
    let mut earlier_chunks: usize = 0;
    for earlier in &meta.headers[..part_index] {
        earlier_chunks = earlier_chunks.saturating_add(earlier.chunk_count);
    }
    // A part's table lists the chunks of the full size row by row, before any smaller levels.
    let (offsets, _) = tables.as_chunks::<OFFSET_BYTES>();
    let mut offsets = offsets.iter().skip(earlier_chunks);
    let Vec2(width, height) = part.layer_size;
    let Vec2(chunk_width, chunk_height) = part.max_block_pixel_size();

    let mut chunks = Vec::new();
    for (row, top) in (0..height).step_by(chunk_height).enumerate() {
        for (column, left) in (0..width).step_by(chunk_width).enumerate() {
            let mut label = Vec::new();
            if meta.requirements.has_multiple_layers {
                label.push(part_index as i32);
            }
            if part.blocks.has_tiles() {
                label.extend([column as i32, row as i32, 0, 0]);
            } else {
                label.push(part.own_attributes.layer_position.y() + top as i32);
            }
            let stored = offsets
                .next()
                .and_then(|&offset| stored_at(file, u64::from_le_bytes(offset), &label));
            chunks.push(Chunk {
                stored: stored.ok_or_else(|| damaged("some of its pixels are missing"))?,
                top,
                left,
                height: chunk_height.min(height - top),
                width: chunk_width.min(width - left),
            });
        }
    }
    Ok(chunks)
}

/// A chunk is some numbers that say where it belongs, a length, and that many bytes. This gives
/// the bytes, if the numbers are those of `label`.
fn stored_at<'a>(file: &'a [u8], offset: u64, label: &[i32]) -> Option<&'a [u8]> {
    let mut rest = file.get(usize::try_from(offset).ok()?..)?;
    for number in label {
        rest = rest.strip_prefix(&number.to_le_bytes())?;
    }
    let (len, rest) = rest.split_first_chunk::<4>()?;
    rest.get(..u32::from_le_bytes(*len) as usize)
}

impl Chunk<'_> {
    /// Row after row, each with all samples of the first channel, then all of the next.
    pub fn decompress(&self, part: &Part) -> Result<Vec<u8>> {
        // What compression would enlarge is stored as it is.
        let len = self.height * self.width * part.channels.bytes_per_pixel;
        if self.stored.is_empty() || self.stored.len() > len {
            return Err(damaged("a chunk has an impossible length"));
        }
        let is_dwa = matches!(
            part.compression,
            Compression::DWAA(_) | Compression::DWAB(_)
        );
        if is_dwa && self.stored.len() < len {
            self.check_dwa_sizes(part)?;
        }
        let position = Vec2(self.left as i32, self.top as i32);
        let bounds = IntegerBounds::new(position, Vec2(self.width, self.height));
        part.compression
            .decompress_image_section_from_le(part, self.stored.to_vec(), bounds, false)
            .map_err(damaged_by)
    }

    /// A DWA chunk starts with the sizes of its sections, which the decoder allocates unchecked.
    fn check_dwa_sizes(&self, part: &Part) -> Result<()> {
        const HEADER_NUMBERS: usize = 11;
        const SQUARE_SIDE: usize = 8;
        let height = self.height.next_multiple_of(SQUARE_SIDE);
        let width = self.width.next_multiple_of(SQUARE_SIDE);
        // Run-length encoding may enlarge a section, but never to twice its size.
        let largest = 2 * height * width * part.channels.bytes_per_pixel;
        let (numbers, _) = self.stored.as_chunks::<8>();
        for &number in numbers.iter().take(HEADER_NUMBERS) {
            if u64::from_le_bytes(number) > largest as u64 {
                return Err(damaged("a chunk declares more than it can hold"));
            }
        }
        Ok(())
    }
}
