//! The fast decoder, for intact PNGs of 8 or 16 bits that are not interlaced, and the walk over a
//! file's chunks that it rests on.
//!
//! It reports no damage. Whatever it does not expect, it leaves to the `png` crate.

use std::io::Cursor;

use bytes::Bytes;
use png::{BitDepth, Reader};

use super::filters::{Filter, STRIP_ROWS, Strip};
use crate::array::Area;
use crate::error::Result;
use crate::io::deflate::{READ_AHEAD, inflate_start_of_zlib, inflate_zlib};
use crate::runtime::memory::Scratch;
use crate::runtime::simd::vectorized;

/// A strip has all its rows however few the picture has, so their length needs a bound.
const LONGEST_ROW_BYTES: usize = 1 << 20;

/// A picture that this decoder can read.
pub(super) struct OrdinaryPng<'a> {
    file: &'a [u8],
    height: usize,
    width: usize,
    pixel_bytes: usize,
    has_16_bits: bool,
}

impl<'a> OrdinaryPng<'a> {
    /// `reader` has read `file` up to its pixels, and their size is within the limits.
    pub fn new(file: &'a [u8], reader: &Reader<Cursor<&[u8]>>) -> Option<Self> {
        let info = reader.info();
        let is_read_as_stored = reader.output_color_type() == (info.color_type, info.bit_depth);
        let is_ordinary = is_read_as_stored
            && !info.interlaced
            && matches!(info.bit_depth, BitDepth::Eight | BitDepth::Sixteen)
            && info.raw_row_length() <= LONGEST_ROW_BYTES;
        is_ordinary.then(|| Self {
            file,
            height: info.height as usize,
            width: info.width as usize,
            pixel_bytes: info.bytes_per_pixel(),
            has_16_bits: info.bit_depth == BitDepth::Sixteen,
        })
    }

    /// The pixels of `area` in this machine's byte order, or `None` if anything is amiss.
    pub fn decode(&self, area: &Area) -> Result<Option<Bytes>> {
        let is_empty = area.rows.is_empty() || area.columns.is_empty();
        if is_empty || area.rows.end > self.height || area.columns.end > self.width {
            return Ok(None);
        }
        let Some(stored) = self.inflate_rows(area.rows.end)? else {
            return Ok(None);
        };
        let rows = stored.chunks_exact(self.stored_row_bytes());
        let filters: Option<Vec<Filter>> = rows.map(|row| Filter::from_code(row[0])).collect();
        match filters {
            Some(filters) => self.unfilter(&stored, &filters, area).map(Some),
            None => Ok(None),
        }
    }

    /// A stored row starts with the code of its filter.
    fn stored_row_bytes(&self) -> usize {
        1 + self.width * self.pixel_bytes
    }

    /// The first `count` stored rows, once the checksums of the whole file have been verified.
    fn inflate_rows(&self, count: usize) -> Result<Option<Bytes>> {
        let mut buffer = Scratch::new(self.file.len() + READ_AHEAD)?;
        let Some(stream_len) = join_pixel_chunks(self.file, &mut buffer) else {
            return Ok(None);
        };
        let len = count * self.stored_row_bytes();
        if count == self.height {
            return inflate_zlib(&buffer[..stream_len], len);
        }
        buffer[stream_len..][..READ_AHEAD].fill(0);
        inflate_start_of_zlib(&buffer[..stream_len + READ_AHEAD], len)
    }

    /// `stored` and `filters` end with the last row of `area`.
    fn unfilter(&self, stored: &[u8], filters: &[Filter], area: &Area) -> Result<Bytes> {
        // A pixel depends on those above it and to its left, and on no others.
        let left = area.columns.start * self.pixel_bytes;
        let right = area.columns.end * self.pixel_bytes;
        let first_row = filters[..=area.rows.start]
            .iter()
            .rposition(|filter| !filter.needs_row_above())
            .unwrap_or(0);

        let mut pixels = Scratch::new(area.rows.len() * (right - left))?;
        let mut strip = Strip::new(right, self.pixel_bytes)?;
        for top in (first_row..area.rows.end).step_by(STRIP_ROWS) {
            let bottom = area.rows.end.min(top + STRIP_ROWS);
            for row in top..bottom {
                let filtered = &stored[row * self.stored_row_bytes() + 1..][..right];
                strip.set_row(row - top, filters[row], filtered);
            }
            strip.unfilter();
            for row in top.max(area.rows.start)..bottom {
                let unfiltered = &strip.row(row - top)[left..];
                let start = (row - area.rows.start) * unfiltered.len();
                self.copy_row(unfiltered, &mut pixels[start..][..unfiltered.len()]);
            }
        }
        Ok(pixels.freeze())
    }

    fn copy_row(&self, row: &[u8], out: &mut [u8]) {
        if !self.has_16_bits {
            return out.copy_from_slice(row);
        }
        let (numbers, _) = row.as_chunks::<2>();
        let (out, _) = out.as_chunks_mut::<2>();
        vectorized!(for (out, number) in out.iter_mut().zip(numbers) {
            *out = u16::from_be_bytes(*number).to_ne_bytes();
        });
    }
}

const SIGNATURE_BYTES: usize = 8;

/// A chunk is the length of its data, a name, the data, and a checksum of the name and the data.
struct PngChunk<'a> {
    name: &'a [u8; 4],
    data: &'a [u8],
    name_and_data: &'a [u8],
    checksum: u32,
}

impl PngChunk<'_> {
    fn is_intact(&self) -> bool {
        crc32fast::hash(self.name_and_data) == self.checksum
    }

    /// Whether the pixels are the same without it.
    fn is_optional(&self) -> bool {
        self.name[0].is_ascii_lowercase()
    }
}

/// The chunks of a file, up to the first that is cut short.
struct PngChunks<'a> {
    rest: &'a [u8],
}

impl<'a> PngChunks<'a> {
    fn of(file: &'a [u8]) -> Self {
        let rest = file.get(SIGNATURE_BYTES..).unwrap_or_default();
        Self { rest }
    }
}

impl<'a> Iterator for PngChunks<'a> {
    type Item = PngChunk<'a>;

    fn next(&mut self) -> Option<PngChunk<'a>> {
        let (len, after_len) = self.rest.split_first_chunk::<4>()?;
        let (name, after_name) = after_len.split_first_chunk::<4>()?;
        let (data, after_data) = after_name.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        let (checksum, rest) = after_data.split_first_chunk::<4>()?;
        self.rest = rest;
        Some(PngChunk {
            name,
            data,
            name_and_data: &after_len[..name.len() + data.len()],
            checksum: u32::from_be_bytes(*checksum),
        })
    }
}

/// The first intact EXIF chunk. It may come after the pixels, where the decoder would find it only
/// by inflating them.
pub(super) fn find_exif(file: &[u8]) -> Option<&[u8]> {
    PngChunks::of(file)
        .take_while(|chunk| chunk.name != b"IEND")
        .find(|chunk| chunk.name == b"eXIf" && chunk.is_intact())
        .map(|chunk| chunk.data)
}

/// Where a chunk lies, relative to the chunks that hold the pixels.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Before,
    Within,
    After,
}

/// Joins the compressed pixels in `buffer`, which is no shorter than the file, and counts them.
///
/// `None` unless the file is one still picture whose chunks are all intact and in order. What the
/// chunks before the pixels say is for the `png` crate to judge.
fn join_pixel_chunks(file: &[u8], buffer: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    let mut position = Position::Before;
    for chunk in PngChunks::of(file) {
        if !chunk.is_intact() {
            return None;
        }
        match chunk.name {
            b"acTL" | b"fcTL" | b"fdAT" => return None,
            b"IDAT" if position != Position::After => {
                buffer[len..][..chunk.data.len()].copy_from_slice(chunk.data);
                len += chunk.data.len();
                position = Position::Within;
            }
            b"IEND" if chunk.data.is_empty() => return Some(len),
            _ if position == Position::Before => {}
            _ if chunk.is_optional() => position = Position::After,
            _ => return None,
        }
    }
    None
}
