//! The directories of a TIFF, which hold the tags of one page each.
//!
//! The `tiff` crate gives no access to the tags of a file whose pixels it would refuse.

use super::refusal::damaged;
use crate::error::Result;
use crate::io::format::contents::Contents;

const CLASSIC_VERSION: u64 = 42;
const BIG_VERSION: u64 = 43;

/// A tag's number, and its name in the specification.
#[derive(Clone, Copy)]
pub(super) struct Tag(u64, pub &'static str);

impl Tag {
    pub const NEW_SUBFILE_TYPE: Self = Self(254, "NewSubfileType");
    pub const IMAGE_WIDTH: Self = Self(256, "ImageWidth");
    pub const IMAGE_LENGTH: Self = Self(257, "ImageLength");
    pub const BITS_PER_SAMPLE: Self = Self(258, "BitsPerSample");
    pub const COMPRESSION: Self = Self(259, "Compression");
    pub const PHOTOMETRIC: Self = Self(262, "PhotometricInterpretation");
    pub const FILL_ORDER: Self = Self(266, "FillOrder");
    pub const DESCRIPTION: Self = Self(270, "ImageDescription");
    pub const STRIP_OFFSETS: Self = Self(273, "StripOffsets");
    pub const ORIENTATION: Self = Self(274, "Orientation");
    pub const SAMPLES_PER_PIXEL: Self = Self(277, "SamplesPerPixel");
    pub const ROWS_PER_STRIP: Self = Self(278, "RowsPerStrip");
    pub const STRIP_BYTE_COUNTS: Self = Self(279, "StripByteCounts");
    pub const PLANAR_CONFIGURATION: Self = Self(284, "PlanarConfiguration");
    pub const PREDICTOR: Self = Self(317, "Predictor");
    pub const COLOR_MAP: Self = Self(320, "ColorMap");
    pub const TILE_WIDTH: Self = Self(322, "TileWidth");
    pub const TILE_LENGTH: Self = Self(323, "TileLength");
    pub const TILE_OFFSETS: Self = Self(324, "TileOffsets");
    pub const TILE_BYTE_COUNTS: Self = Self(325, "TileByteCounts");
    pub const EXTRA_SAMPLES: Self = Self(338, "ExtraSamples");
    pub const SAMPLE_FORMAT: Self = Self(339, "SampleFormat");
    pub const JPEG_TABLES: Self = Self(347, "JPEGTables");
    pub const IMAGE_DEPTH: Self = Self(32997, "ImageDepth");
    pub const GDAL_NO_DATA: Self = Self(42113, "GDAL_NODATA");
}

/// A TIFF, and how it writes its numbers.
#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    contents: &'a Contents<'a>,
    pub big_endian: bool,
    /// The size of an offset: 4, or 8 in a BigTIFF.
    offset_bytes: usize,
}

impl<'a> File<'a> {
    pub fn open(contents: &'a Contents<'a>) -> Result<Self> {
        let mut file = Self {
            contents,
            big_endian: false,
            offset_bytes: 4,
        };
        let no_header = || damaged("it does not start with a TIFF header");
        file.big_endian = match file.bytes_at(0, 2)?.as_slice() {
            b"II" => false,
            b"MM" => true,
            _ => return Err(no_header()),
        };
        file.offset_bytes = match file.number_at(2, 2)? {
            CLASSIC_VERSION => 4,
            BIG_VERSION => 8,
            _ => return Err(no_header()),
        };
        Ok(file)
    }

    pub fn len(self) -> u64 {
        self.contents.len
    }

    /// Where the first directory starts.
    pub fn first_directory(self) -> Result<u64> {
        // In both versions the header is two offsets long, and ends in this one.
        self.number_at(self.offset_bytes as u64, self.offset_bytes)
    }

    /// A directory is the number of its entries, the entries, and the offset of the next one.
    pub fn directory_at(self, offset: u64) -> Result<Directory<'a>> {
        let count_bytes = if self.offset_bytes == 4 { 2 } else { 8 };
        let count = self.number_at(offset, count_bytes)?;
        let count = u16::try_from(count).map_err(|_| damaged("a page has too many tags"))?;
        let start = offset + count_bytes as u64;
        let len = usize::from(count) * self.entry_bytes();
        Ok(Directory {
            file: self,
            entries: self.bytes_at(start, len)?,
            next: self.number_at(start + len as u64, self.offset_bytes)?,
        })
    }

    /// An entry is a tag and a type of two bytes each, a count, and the values or their offset.
    fn entry_bytes(self) -> usize {
        4 + 2 * self.offset_bytes
    }

    fn bytes_at(self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let past_the_end = || damaged("its tags reach past its end");
        if offset.saturating_add(len as u64) > self.contents.len {
            return Err(past_the_end());
        }
        let mut bytes = vec![0; len];
        let filled = self.contents.read_at(offset, &mut bytes);
        filled.ok_or_else(past_the_end)?;
        Ok(bytes)
    }

    fn number_at(self, offset: u64, len: usize) -> Result<u64> {
        Ok(self.number(&self.bytes_at(offset, len)?))
    }

    /// The unsigned number that up to eight bytes stand for.
    fn number(self, bytes: &[u8]) -> u64 {
        let mut padded = [0; 8];
        if self.big_endian {
            padded[8 - bytes.len()..].copy_from_slice(bytes);
            u64::from_be_bytes(padded)
        } else {
            padded[..bytes.len()].copy_from_slice(bytes);
            u64::from_le_bytes(padded)
        }
    }
}

/// The tags of one page. Their values are read only when they are asked for.
pub(super) struct Directory<'a> {
    pub file: File<'a>,
    entries: Vec<u8>,
    /// Where the next directory starts, or 0 after the last.
    pub next: u64,
}

impl Directory<'_> {
    /// The bytes that it takes in the file.
    pub fn stored_len(&self) -> usize {
        self.entries.len()
    }

    /// The first values of a tag of whole numbers, up to `most`. An absent tag has none.
    pub fn numbers(&self, tag: Tag, most: usize) -> Result<Vec<u64>> {
        let Some(entry) = self.entry(tag) else {
            return Ok(Vec::new());
        };
        let Some(size) = integer_size(self.file.number(&entry[2..4])) else {
            return Err(damaged(format!("its {} is not a whole number", tag.1)));
        };
        let bytes = self.values(entry, size, most)?;
        let values = bytes
            .chunks_exact(size)
            .map(|value| self.file.number(value));
        Ok(values.collect())
    }

    /// The start of a tag of text or bytes, up to `most`. An absent tag has none.
    pub fn bytes(&self, tag: Tag, most: usize) -> Result<Vec<u8>> {
        match self.entry(tag) {
            Some(entry) => self.values(entry, 1, most),
            None => Ok(Vec::new()),
        }
    }

    fn entry(&self, tag: Tag) -> Option<&[u8]> {
        let mut entries = self.entries.chunks_exact(self.file.entry_bytes());
        entries.find(|entry| self.file.number(&entry[..2]) == tag.0)
    }

    /// The first of an entry's values, which take `size` bytes each.
    fn values(&self, entry: &[u8], size: usize, most: usize) -> Result<Vec<u8>> {
        let file = self.file;
        let (count, field) = entry[4..].split_at(file.offset_bytes);
        let count = file.number(count);
        let len = (count.min(most as u64) as usize).saturating_mul(size);
        let fits_in_the_entry = count <= (field.len() / size) as u64;
        if fits_in_the_entry {
            Ok(field[..len].to_vec())
        } else {
            file.bytes_at(file.number(field), len)
        }
    }

    /// The first value of a tag.
    pub fn number(&self, tag: Tag) -> Result<Option<u64>> {
        Ok(self.numbers(tag, 1)?.first().copied())
    }

    /// A number of pixels that the page must have.
    pub fn side(&self, tag: Tag) -> Result<usize> {
        match self.number(tag)?.map(u32::try_from) {
            Some(Ok(side)) if side > 0 => Ok(side as usize),
            _ => Err(damaged(format!("it has no valid {}", tag.1))),
        }
    }
}

/// The bytes of one value of a field type, if that is a type of whole numbers.
fn integer_size(field_type: u64) -> Option<usize> {
    // Each size has an unsigned type and a signed one, which some writers use in its place.
    match field_type {
        1 | 6 => Some(1),
        3 | 8 => Some(2),
        4 | 9 => Some(4),
        16 | 17 => Some(8),
        _ => None,
    }
}
