//! What a TIFF's tags say: its directories, which of those pages are the image and not overviews or
//! masks, and what its samples are.
//!
//! The `tiff` crate gives no access to the tags of a file whose pixels it would refuse.

use std::fmt::Display;

use crate::array::Dtype;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::interface::FileView;
use crate::io::format::picture;

const CLASSIC_VERSION: u64 = 42;
const BIG_VERSION: u64 = 43;

/// A tag's number, and its name in the specification.
#[derive(Clone, Copy)]
pub(super) struct Tag(u64, &'static str);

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
pub(super) struct TiffFile<'a> {
    contents: &'a FileView<'a>,
    pub big_endian: bool,
    /// The size of an offset: 4, or 8 in a BigTIFF.
    offset_bytes: usize,
}

impl<'a> TiffFile<'a> {
    pub fn open(contents: &'a FileView<'a>) -> Result<Self> {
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
    fn first_directory(self) -> Result<u64> {
        // In both versions the header is two offsets long, and ends in this one.
        self.number_at(self.offset_bytes as u64, self.offset_bytes)
    }

    /// A directory is the number of its entries, the entries, and the offset of the next one.
    fn directory_at(self, offset: u64) -> Result<Directory<'a>> {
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
    pub file: TiffFile<'a>,
    entries: Vec<u8>,
    /// Where the next directory starts, or 0 after the last.
    next: u64,
}

impl Directory<'_> {
    /// The bytes that it takes in the file.
    fn stored_len(&self) -> usize {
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

/// The flags of `NewSubfileType` that mark a smaller copy of the image, and a mask for it.
const OVERVIEW_FLAG: u64 = 1;
const MASK_FLAG: u64 = 4;

/// More than an image has channels, overviews and masks.
const MOST_PAGES: usize = 1024;

/// What matters here comes first in a description.
const DESCRIPTION_BYTES: usize = 1024;

/// The page that holds the image, or one for each of its channels if ImageJ has written it.
pub(super) fn full_size_pages(file: TiffFile<'_>) -> Result<Vec<Directory<'_>>> {
    let mut pages = all_pages(file)?;
    let Some(first) = pages.first() else {
        return Err(damaged("it has no pages"));
    };
    // A description that cannot be read does no harm to the pixels.
    let description = first.bytes(Tag::DESCRIPTION, DESCRIPTION_BYTES);
    let description = String::from_utf8_lossy(description.as_deref().unwrap_or_default());
    let images = imagej_count(&description, "images");
    if images > 1 && imagej_count(&description, "channels") == images && pages.len() == images {
        return Ok(pages);
    }
    // ImageJ and tifffile may list only the first page of a stack.
    if images > 1 || description.contains("\"truncated\": true") {
        return Err(several_pages());
    }

    let mut image = 0;
    for (index, page) in pages.iter().enumerate().skip(1) {
        if is_marked_as_extra(page)? {
            continue;
        }
        if is_marked_as_extra(&pages[image])? {
            image = index;
        } else if !is_smaller(page, &pages[image])? {
            return Err(several_pages());
        }
    }
    Ok(vec![pages.swap_remove(image)])
}

/// ImageJ describes a stack in lines such as `channels=3`, and leaves out those of 1.
fn imagej_count(description: &str, name: &str) -> usize {
    let lines = description
        .strip_prefix("ImageJ=")
        .unwrap_or_default()
        .lines();
    let mut values = lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    values.find_map(|value| value.parse().ok()).unwrap_or(1)
}

fn all_pages(file: TiffFile<'_>) -> Result<Vec<Directory<'_>>> {
    let mut pages = Vec::new();
    let mut visited = Vec::new();
    let mut tag_bytes = 0;
    let mut offset = file.first_directory()?;
    while offset != 0 {
        if visited.contains(&offset) {
            return Err(damaged("its pages form a loop"));
        }
        if pages.len() == MOST_PAGES {
            return Err(several_pages());
        }
        visited.push(offset);
        let page = file.directory_at(offset)?;
        tag_bytes += page.stored_len() as u64;
        if tag_bytes > file.len() {
            return Err(damaged("its pages overlap"));
        }
        offset = page.next;
        pages.push(page);
    }
    Ok(pages)
}

fn is_marked_as_extra(page: &Directory<'_>) -> Result<bool> {
    let flags = page.number(Tag::NEW_SUBFILE_TYPE)?.unwrap_or(0);
    Ok(flags & (OVERVIEW_FLAG | MASK_FLAG) != 0)
}

/// Not every writer marks its overviews.
fn is_smaller(page: &Directory<'_>, image: &Directory<'_>) -> Result<bool> {
    let is_narrower = page.side(Tag::IMAGE_WIDTH)? < image.side(Tag::IMAGE_WIDTH)?;
    let is_shorter = page.side(Tag::IMAGE_LENGTH)? < image.side(Tag::IMAGE_LENGTH)?;
    Ok(is_narrower && is_shorter)
}

pub(super) fn several_pages() -> Error {
    let cause = "a TIFF of several full-size pages is not supported";
    let help = "save each page as a file, or all as the bands of one page \
                (in tifffile, give planarconfig)";
    Error::new(ErrorKind::Unsupported, cause).with_help(help)
}

/// The values of `SampleFormat`.
const UNSIGNED: u64 = 1;
const SIGNED: u64 = 2;
const FLOAT: u64 = 3;
const UNDEFINED: u64 = 4;

/// The values of `ExtraSamples` that mean alpha.
const PREMULTIPLIED_ALPHA: u64 = 1;
const STRAIGHT_ALPHA: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Photometric {
    WhiteIsZero,
    BlackIsZero,
    Rgb,
    /// Only with JPEG compression, whose decoder makes it RGB.
    YCbCr,
    Palette,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Samples {
    /// Samples of under 8 bits are unpacked into a byte each.
    pub dtype: Dtype,
    pub bits: usize,
    pub bands: usize,
    pub photometric: Photometric,
    pub has_alpha: bool,
}

impl Samples {
    pub fn of(page: &Directory<'_>) -> Result<Self> {
        let bands = page.number(Tag::SAMPLES_PER_PIXEL)?.unwrap_or(1);
        let bands = match u16::try_from(bands) {
            Ok(bands) if bands > 0 => usize::from(bands),
            _ => return Err(damaged(format!("it declares {bands} bands"))),
        };
        let photometric = photometric(page)?;
        if photometric == Photometric::Palette && bands > 1 {
            return Err(unsupported("a palette and further bands"));
        }
        let bits = same_for_all_bands(page, Tag::BITS_PER_SAMPLE, bands)?.unwrap_or(1);
        let format = same_for_all_bands(page, Tag::SAMPLE_FORMAT, bands)?.unwrap_or(UNSIGNED);
        let has_alpha = match page.number(Tag::EXTRA_SAMPLES)? {
            Some(extra) => matches!(extra, PREMULTIPLIED_ALPHA | STRAIGHT_ALPHA),
            // Some writers leave the tag out of RGBA.
            None => photometric == Photometric::Rgb && bands == 4,
        };
        Ok(Self {
            dtype: dtype(format, bits)?,
            bits: bits as usize,
            bands,
            photometric,
            has_alpha,
        })
    }

    pub fn are_unsigned(self) -> bool {
        matches!(self.dtype, Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64)
    }

    /// Whether several samples share a byte.
    pub fn are_packed(self) -> bool {
        self.bits < 8
    }

    /// Whether the bands are a grey or a colour, with or without alpha. Other bands are
    /// measurements, of which none may be dropped.
    pub fn are_a_picture(self) -> bool {
        let color_bands = match self.photometric {
            Photometric::Rgb | Photometric::YCbCr => 3,
            _ => 1,
        };
        self.bands == color_bands + usize::from(self.has_alpha)
    }
}

fn photometric(page: &Directory<'_>) -> Result<Photometric> {
    match page.number(Tag::PHOTOMETRIC)? {
        Some(0) => Ok(Photometric::WhiteIsZero),
        Some(1) | None => Ok(Photometric::BlackIsZero),
        Some(2) => Ok(Photometric::Rgb),
        Some(3) => Ok(Photometric::Palette),
        Some(5) => Err(unsupported("CMYK colours")),
        Some(6) => Ok(Photometric::YCbCr),
        Some(8..=10) => Err(unsupported("Lab colours")),
        Some(code) => Err(unsupported(format!("photometric interpretation {code}"))),
    }
}

fn same_for_all_bands(page: &Directory<'_>, tag: Tag, bands: usize) -> Result<Option<u64>> {
    let values = page.numbers(tag, bands)?;
    if values.iter().any(|&value| value != values[0]) {
        return Err(unsupported(format!("bands that differ in {}", tag.1)));
    }
    Ok(values.first().copied())
}

fn dtype(format: u64, bits: u64) -> Result<Dtype> {
    match (format, bits) {
        (UNSIGNED | UNDEFINED, 1 | 2 | 4 | 8) => Ok(Dtype::U8),
        (UNSIGNED | UNDEFINED, 16) => Ok(Dtype::U16),
        (UNSIGNED | UNDEFINED, 32) => Ok(Dtype::U32),
        (UNSIGNED | UNDEFINED, 64) => Ok(Dtype::U64),
        (SIGNED, 8) => Ok(Dtype::I8),
        (SIGNED, 16) => Ok(Dtype::I16),
        (SIGNED, 32) => Ok(Dtype::I32),
        (SIGNED, 64) => Ok(Dtype::I64),
        (FLOAT, 16) => Ok(Dtype::F16),
        (FLOAT, 32) => Ok(Dtype::F32),
        (FLOAT, 64) => Ok(Dtype::F64),
        (UNSIGNED | UNDEFINED | SIGNED, _) => Err(unsupported(format!("{bits}-bit integers"))),
        (FLOAT, _) => Err(unsupported(format!("{bits}-bit floats"))),
        _ => Err(unsupported("samples that are not real numbers")),
    }
}

pub(super) const NAME: &str = "TIFF";

pub(super) fn damaged(cause: impl Display) -> Error {
    picture::damaged(NAME, cause)
}

pub(super) fn unsupported(feature: impl Display) -> Error {
    picture::unsupported(NAME, format!("it has {feature}")).with_help(
        "save it as a TIFF of greys, RGB or bands, with whole bytes for each number, \
         and with deflate, LZW, JPEG or no compression",
    )
}
