//! Putting an image together from its strips or tiles. Both are called blocks here, since a strip
//! is a tile as wide as the image.

use std::borrow::Cow;
use std::ops::Range;

use super::compression::Compression;
use super::directory::{Directory, Tag};
use super::jpeg::JpegBlocks;
use super::pages::several_pages;
use super::refusal::{damaged, unsupported};
use super::rows::{Predictor, RowEncoding};
use super::samples::{Photometric, Samples};
use crate::array::Dtype;
use crate::error::Result;
use crate::io::format::expansion::check_expansion;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;

/// The `PlanarConfiguration` of a file that stores one band after the other.
const PLANAR: u64 = 2;

/// The `FillOrder` of a file in which the bits of every stored byte are reversed.
const LOWEST_BIT_FIRST: u64 = 2;

/// More than any compression adds to a block for its headers and tables.
const MOST_OVERHEAD_BYTES: usize = 4096;

/// How an image is cut into blocks, and how those are encoded.
#[derive(PartialEq)]
pub(super) struct Blocks {
    pub height: usize,
    pub width: usize,
    block_height: usize,
    block_width: usize,
    /// One for each band in a planar file or one of several pages, and otherwise 1.
    planes: usize,
    compression: Compression,
    has_reversed_bits: bool,
    rows: RowEncoding,
}

/// One strip or tile.
struct Block<'a> {
    stored: &'a [u8],
    plane: usize,
    top: usize,
    left: usize,
    /// The size of the part that lies inside the image.
    height: usize,
    width: usize,
}

impl Blocks {
    /// Those of one page, or of several that hold one band each. Also checks that the image is
    /// within the limits.
    pub fn of(pages: &[Directory<'_>], limits: &Limits) -> Result<Self> {
        let mut blocks = Self::of_page(&pages[0])?;
        if pages.len() > 1 {
            for page in &pages[1..] {
                if blocks.samples().bands > 1 || Self::of_page(page)? != blocks {
                    return Err(several_pages());
                }
            }
            blocks.planes = pages.len();
            blocks.rows.samples.bands = pages.len();
            // A channel's palette only says how ImageJ shows it.
            blocks.rows.samples.photometric = Photometric::BlackIsZero;
        }
        blocks.check_size(pages[0].file.len(), limits)?;
        Ok(blocks)
    }

    fn of_page(page: &Directory<'_>) -> Result<Self> {
        if page.number(Tag::IMAGE_DEPTH)?.unwrap_or(1) > 1 {
            return Err(unsupported("a volume of several slices"));
        }
        let compression = Compression::from_code(page.number(Tag::COMPRESSION)?.unwrap_or(1))?;
        let samples = Samples::of(page)?;
        let height = page.side(Tag::IMAGE_LENGTH)?;
        let width = page.side(Tag::IMAGE_WIDTH)?;
        let is_planar = page.number(Tag::PLANAR_CONFIGURATION)? == Some(PLANAR);
        let planes = if is_planar { samples.bands } else { 1 };
        let is_jpeg = compression == Compression::Jpeg;
        if samples.photometric == Photometric::YCbCr && (!is_jpeg || samples.bands / planes != 3) {
            return Err(unsupported("YCbCr colours that are not those of a JPEG"));
        }
        if is_jpeg && (samples.dtype != Dtype::U8 || samples.are_packed()) {
            return Err(unsupported("JPEG compression of other samples than bytes"));
        }
        let is_lowest_bit_first = page.number(Tag::FILL_ORDER)? == Some(LOWEST_BIT_FIRST);
        let mut blocks = Self {
            height,
            width,
            block_height: height,
            block_width: width,
            planes,
            compression,
            has_reversed_bits: is_lowest_bit_first && !is_jpeg,
            rows: RowEncoding {
                samples,
                bands: samples.bands / planes,
                big_endian: page.file.big_endian,
                predictor: Predictor::of(page, samples, compression)?,
            },
        };
        if page.number(Tag::TILE_WIDTH)?.is_some() {
            blocks.block_height = page.side(Tag::TILE_LENGTH)?;
            blocks.block_width = page.side(Tag::TILE_WIDTH)?;
        } else if let Some(rows @ 1..) = page.number(Tag::ROWS_PER_STRIP)? {
            blocks.block_height = rows.min(height as u64) as usize;
        }
        Ok(blocks)
    }

    pub fn samples(&self) -> Samples {
        self.rows.samples
    }

    pub fn is_lossy(&self) -> bool {
        self.compression == Compression::Jpeg
    }

    /// Tiles are decoded whole, so one that is larger than the image counts in full.
    fn check_size(&self, file_len: u64, limits: &Limits) -> Result<()> {
        let height = self.height.max(self.block_height);
        let width = self.width.max(self.block_width);
        let samples = self.samples();
        limits.array_size(&[height, width, samples.bands], samples.dtype.size())?;
        // Many blocks may point to the same few bytes.
        check_expansion(height * width * samples.bands, file_len, limits)
    }

    /// The stored numbers, as the bytes of an array of shape `(H, W, bands)`.
    pub fn decode(&self, pages: &[Directory<'_>], file: &[u8]) -> Result<Scratch> {
        let planes = self.planes / pages.len();
        let mut located = Vec::new();
        for (index, page) in pages.iter().enumerate() {
            located.push(self.locate(page, index * planes..(index + 1) * planes, file)?);
        }
        let Samples { dtype, bands, .. } = self.samples();
        let mut image = Scratch::new(self.height * self.width * bands * dtype.size())?;
        let mut buffer = Scratch::new(self.block_height * self.stored_row_len())?;
        for (page, blocks) in pages.iter().zip(&located) {
            let jpeg = JpegBlocks {
                tables: page.bytes(Tag::JPEG_TABLES, MOST_OVERHEAD_BYTES)?,
                photometric: self.samples().photometric,
                width: self.block_width,
                bands: self.rows.bands,
            };
            for block in blocks {
                self.decompress(block, &jpeg, &mut buffer)?;
                self.place(block, &mut buffer, &mut image);
            }
        }
        Ok(image)
    }

    fn stored_row_len(&self) -> usize {
        self.rows.stored_len(self.block_width)
    }

    /// Finds every block, so that a file that cannot hold its image is refused before memory is
    /// allocated for that.
    fn locate<'a>(
        &self,
        page: &Directory<'_>,
        planes: Range<usize>,
        file: &'a [u8],
    ) -> Result<Vec<Block<'a>>> {
        let across = self.width.div_ceil(self.block_width);
        let per_plane = across * self.height.div_ceil(self.block_height);
        let count = per_plane * planes.len();
        let offsets = one_for_each_block(page, [Tag::TILE_OFFSETS, Tag::STRIP_OFFSETS], count)?;
        let len_tags = [Tag::TILE_BYTE_COUNTS, Tag::STRIP_BYTE_COUNTS];
        let lens = one_for_each_block(page, len_tags, count)?;

        let mut blocks = Vec::with_capacity(count);
        for (index, (offset, len)) in offsets.into_iter().zip(lens).enumerate() {
            let top = index % per_plane / across * self.block_height;
            let left = index % across * self.block_width;
            let block = Block {
                stored: stored_block(file, offset, len)?,
                plane: planes.start + index / per_plane,
                top,
                left,
                height: self.block_height.min(self.height - top),
                width: self.block_width.min(self.width - left),
            };
            let needed = block.height * self.stored_row_len();
            if needed.div_ceil(self.compression.best_ratio()) > block.stored.len() {
                return Err(damaged("it declares more pixels than it can hold"));
            }
            blocks.push(block);
        }
        Ok(blocks)
    }

    fn decompress(&self, block: &Block<'_>, jpeg: &JpegBlocks, buffer: &mut [u8]) -> Result<()> {
        // Blocks may overlap, so without this bound each could take as long as the whole file.
        let longest = 2 * buffer.len() + MOST_OVERHEAD_BYTES;
        let mut stored = Cow::Borrowed(&block.stored[..block.stored.len().min(longest)]);
        if self.has_reversed_bits {
            stored = stored.iter().map(|byte| byte.reverse_bits()).collect();
        }
        let written = self.compression.decompress(&stored, jpeg, buffer)?;
        if written < block.height * self.stored_row_len() {
            return Err(damaged("a strip or tile has too few pixels"));
        }
        Ok(())
    }

    /// Decodes the rows of a decompressed block into their places in the image.
    fn place(&self, block: &Block<'_>, decompressed: &mut [u8], image: &mut [u8]) {
        let size = self.samples().dtype.size();
        let pixel_bytes = self.samples().bands * size;
        let mut one_band = Vec::new();
        let stored_rows = decompressed.chunks_exact_mut(self.stored_row_len());
        for (y, stored) in stored_rows.take(block.height).enumerate() {
            let start = ((block.top + y) * self.width + block.left) * pixel_bytes;
            let out = &mut image[start..][..block.width * pixel_bytes];
            if self.planes == 1 {
                self.rows.decode(stored, out);
                continue;
            }
            one_band.resize(block.width * size, 0);
            self.rows.decode(stored, &mut one_band);
            let places = &mut out[block.plane * size..];
            match size {
                1 => scatter::<1>(&one_band, places, self.planes),
                2 => scatter::<2>(&one_band, places, self.planes),
                4 => scatter::<4>(&one_band, places, self.planes),
                _ => scatter::<8>(&one_band, places, self.planes),
            }
        }
    }
}

/// Copies the samples of one band to places that are `bands` samples apart.
fn scatter<const SIZE: usize>(samples: &[u8], places: &mut [u8], bands: usize) {
    let (samples, _) = samples.as_chunks::<SIZE>();
    let (places, _) = places.as_chunks_mut::<SIZE>();
    for (place, sample) in places.iter_mut().step_by(bands).zip(samples) {
        *place = *sample;
    }
}

/// The values of whichever tag is there. Some writers list tiles under the tags for strips.
fn one_for_each_block(page: &Directory<'_>, tags: [Tag; 2], count: usize) -> Result<Vec<u64>> {
    for tag in tags {
        let values = page.numbers(tag, count)?;
        if values.len() == count {
            return Ok(values);
        }
    }
    Err(damaged("it does not list all its strips or tiles"))
}

fn stored_block(file: &[u8], offset: u64, len: u64) -> Result<&[u8]> {
    // What such a block stands for is not in the specification, and zeros may be wrong.
    if offset == 0 && len == 0 {
        return Err(unsupported(
            "strips or tiles left out, as a sparse file does",
        ));
    }
    if offset.saturating_add(len) > file.len() as u64 {
        return Err(damaged("its pixels reach past its end"));
    }
    Ok(&file[offset as usize..][..len as usize])
}
