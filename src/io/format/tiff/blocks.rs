//! Putting an image together from its strips or tiles: finding them, decompressing them, and
//! undoing how their rows are encoded. Both are called blocks here, since a strip is a tile as wide
//! as the image.

use std::borrow::Cow;
use std::ops::Range;

use libdeflater::{DecompressionError, Decompressor};
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};
use zune_jpeg::zune_core::colorspace::ColorSpace;

use super::directory::{Directory, Photometric, Samples, Tag, damaged, several_pages, unsupported};
use crate::array::Dtype;
use crate::error::Result;
use crate::io::deflate;
use crate::io::format::interface::check_expansion;
use crate::io::format::jpeg::Jpeg;
use crate::io::format::picture::unpack_row;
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
struct StripOrTile<'a> {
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
    ) -> Result<Vec<StripOrTile<'a>>> {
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
            let block = StripOrTile {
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

    fn decompress(
        &self,
        block: &StripOrTile<'_>,
        jpeg: &JpegBlocks,
        buffer: &mut [u8],
    ) -> Result<()> {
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
    fn place(&self, block: &StripOrTile<'_>, decompressed: &mut [u8], image: &mut [u8]) {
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

/// An LZW code takes more than a byte, and stands for fewer bytes than this.
const BEST_LZW_RATIO: usize = 4096;

/// Two bytes of PackBits stand for up to 128.
const BEST_PACKBITS_RATIO: usize = 64;

/// A bit of JPEG stands for up to 64 samples, or for more where they are subsampled.
const BEST_JPEG_RATIO: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Compression {
    None,
    Lzw,
    Deflate,
    PackBits,
    Jpeg,
}

impl Compression {
    fn from_code(code: u64) -> Result<Self> {
        let name = match code {
            1 => return Ok(Self::None),
            5 => return Ok(Self::Lzw),
            7 => return Ok(Self::Jpeg),
            8 | 32946 => return Ok(Self::Deflate),
            32773 => return Ok(Self::PackBits),
            2..=4 => "CCITT fax",
            6 => "the obsolete kind of JPEG",
            34712 => "JPEG 2000",
            34887 => "LERC",
            34925 => "LZMA",
            50000 => "Zstandard",
            50001 => "WebP",
            _ => return Err(unsupported(format!("compression {code}"))),
        };
        Err(unsupported(format!("{name} compression")))
    }

    /// The most bytes that one stored byte can stand for.
    fn best_ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::Lzw => BEST_LZW_RATIO,
            Self::Deflate => deflate::BEST_RATIO,
            Self::PackBits => BEST_PACKBITS_RATIO,
            Self::Jpeg => BEST_JPEG_RATIO,
        }
    }

    /// Fills `out` as far as `stored` goes, and returns the number of bytes written.
    fn decompress(self, stored: &[u8], jpeg: &JpegBlocks, out: &mut [u8]) -> Result<usize> {
        match self {
            Self::None => Ok(copy_what_fits(stored, out)),
            Self::Lzw => decode_lzw(stored, out),
            Self::Deflate => inflate(stored, out),
            Self::PackBits => Ok(decode_packbits(stored, out)),
            Self::Jpeg => jpeg.decompress(stored, out),
        }
    }
}

fn copy_what_fits(bytes: &[u8], out: &mut [u8]) -> usize {
    let len = bytes.len().min(out.len());
    out[..len].copy_from_slice(&bytes[..len]);
    len
}

fn inflate(stored: &[u8], out: &mut [u8]) -> Result<usize> {
    let result = Decompressor::new().zlib_decompress(stored, out);
    // Some writers pad a strip to more rows than the image has, and libtiff drops those.
    if result == Err(DecompressionError::InsufficientSpace) {
        let padded = [stored, &[0; deflate::READ_AHEAD]].concat();
        if let Some(start) = deflate::inflate_start_of_zlib(&padded, out.len())? {
            return Ok(copy_what_fits(&start, out));
        }
    }
    result.map_err(|error| damaged("its pixels do not inflate").with_source(error))
}

fn decode_lzw(mut stored: &[u8], out: &mut [u8]) -> Result<usize> {
    // Before TIFF 6, codes had their lowest bit first. The first code, 256, shows that.
    let codes = match stored {
        [0, second, ..] if second % 2 == 1 => Configuration::new(BitOrder::Lsb, 8),
        _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    // Some writers leave out the code that ends the data, so decoding stops once `out` is full.
    let mut decoder = codes.with_yield_on_full_buffer(true).build();
    let mut written = 0;
    while written < out.len() {
        let step = decoder.decode_bytes(stored, &mut out[written..]);
        stored = &stored[step.consumed_in..];
        written += step.consumed_out;
        let has_advanced = step.consumed_in > 0 || step.consumed_out > 0;
        match step.status {
            Ok(LzwStatus::Done) => break,
            Ok(_) if has_advanced => {}
            Ok(_) => break,
            Err(error) => return Err(damaged("its LZW codes are invalid").with_source(error)),
        }
    }
    Ok(written)
}

/// Each run starts with a signed count. From 0 up, one more than that many bytes follow as they
/// are. Below 0, the next byte is repeated.
fn decode_packbits(mut stored: &[u8], out: &mut [u8]) -> usize {
    const NO_OPERATION: i8 = -128;
    let mut written = 0;
    while written < out.len()
        && let Some((&count, rest)) = stored.split_first()
    {
        let count = count as i8;
        if count == NO_OPERATION {
            stored = rest;
            continue;
        }
        let run_len = usize::from(count.unsigned_abs()) + 1;
        let stored_len = if count < 0 { 1 } else { run_len };
        let Some((run, next_runs)) = rest.split_at_checked(stored_len) else {
            break;
        };
        let end = out.len().min(written + run_len);
        if count < 0 {
            out[written..end].fill(run[0]);
        } else {
            copy_what_fits(run, &mut out[written..end]);
        }
        written = end;
        stored = next_runs;
    }
    written
}

const START_OF_IMAGE: &[u8] = b"\xff\xd8";
const END_OF_IMAGE: &[u8] = b"\xff\xd9";

/// Where the segment that marks a JPEG as JFIF has its name.
const JFIF_AT: usize = 6;

/// What the JPEGs of a page have in common.
struct JpegBlocks {
    /// A JPEG without pixels, which holds the tables that the others leave out. It may be empty.
    tables: Vec<u8>,
    photometric: Photometric,
    width: usize,
    bands: usize,
}

impl JpegBlocks {
    /// Fills `out` as far as `stored` goes, and returns the number of bytes written.
    fn decompress(&self, stored: &[u8], out: &mut [u8]) -> Result<usize> {
        let Some(segments) = stored.strip_prefix(START_OF_IMAGE) else {
            return Err(damaged("a strip or tile is no JPEG"));
        };
        let start = self.tables.strip_suffix(END_OF_IMAGE);
        let file = [start.unwrap_or(START_OF_IMAGE), segments].concat();
        let jpeg = Jpeg::open(&file)?;
        let len = jpeg.height * jpeg.width * self.bands;
        if jpeg.width != self.width || jpeg.colors.num_components() != self.bands || len > out.len()
        {
            return Err(unsupported(
                "a JPEG of another shape than its strip or tile",
            ));
        }
        // The TIFF says what the channels are. But as in tifffile, JFIF means YCbCr even where a
        // writer has called it RGB.
        let is_jfif = stored
            .get(JFIF_AT..)
            .is_some_and(|name| name.starts_with(b"JFIF"));
        let colors = match self.photometric {
            Photometric::YCbCr => ColorSpace::RGB,
            Photometric::Rgb if is_jfif && self.bands == 3 => ColorSpace::RGB,
            _ => jpeg.colors,
        };
        jpeg.decode_into(colors, &mut out[..len])?;
        Ok(len)
    }
}

/// What a writer did to each row to make it compress better.
#[derive(Clone, Copy, PartialEq)]
enum Predictor {
    None,
    /// Each sample is the difference from that of the pixel before it.
    Horizontal,
    /// The row holds the highest bytes of all its samples, then the next bytes, and so on. Each
    /// byte is the difference from that of the pixel before it.
    FloatingPoint,
}

impl Predictor {
    fn of(page: &Directory<'_>, samples: Samples, compression: Compression) -> Result<Self> {
        let code = page.number(Tag::PREDICTOR)?.unwrap_or(1);
        // The tag may outlive the compression when a file is saved again, and libtiff ignores it.
        if code == 1 || matches!(compression, Compression::None | Compression::Jpeg) {
            return Ok(Self::None);
        }
        // Here tifffile applies the predictor and libtiff does not, so the values are ambiguous.
        if compression == Compression::PackBits {
            return Err(unsupported("both PackBits and a predictor"));
        }
        match code {
            2 if !samples.are_packed() => Ok(Self::Horizontal),
            3 if samples.dtype.is_float() => Ok(Self::FloatingPoint),
            _ => Err(unsupported(format!(
                "predictor {code} for its {}-bit samples",
                samples.bits
            ))),
        }
    }
}

/// How the rows of a strip or tile are encoded.
#[derive(Clone, Copy, PartialEq)]
struct RowEncoding {
    samples: Samples,
    /// The samples that each pixel has in a row: all its bands, or one in a planar file.
    bands: usize,
    big_endian: bool,
    predictor: Predictor,
}

impl RowEncoding {
    /// The bytes of a stored row. Each row starts at a whole byte.
    fn stored_len(self, width: usize) -> usize {
        (width * self.bands * self.samples.bits).div_ceil(8)
    }

    /// Fills `out` with the first samples of a stored row, in little-endian order.
    fn decode(self, stored: &mut [u8], out: &mut [u8]) {
        match self.samples.bits {
            8 => self.decode_samples::<1>(stored, out),
            16 => self.decode_samples::<2>(stored, out),
            32 => self.decode_samples::<4>(stored, out),
            64 => self.decode_samples::<8>(stored, out),
            bits => unpack_row(stored, bits, out),
        }
    }

    fn decode_samples<const SIZE: usize>(self, stored: &mut [u8], out: &mut [u8]) {
        let (samples, _) = out.as_chunks_mut::<SIZE>();
        if self.predictor == Predictor::FloatingPoint {
            add_up::<1>(stored.as_chunks_mut().0, self.bands);
            join_bytes(stored, samples);
            return;
        }
        samples.copy_from_slice(&stored.as_chunks().0[..samples.len()]);
        if self.big_endian {
            for sample in samples.iter_mut() {
                sample.reverse();
            }
        }
        if self.predictor == Predictor::Horizontal {
            add_up(samples, self.bands);
        }
    }
}

/// Turns differences between neighbouring pixels into their values.
fn add_up<const SIZE: usize>(samples: &mut [[u8; SIZE]], bands: usize) {
    for index in bands..samples.len() {
        let sum = widened(samples[index]).wrapping_add(widened(samples[index - bands]));
        samples[index].copy_from_slice(&sum.to_le_bytes()[..SIZE]);
    }
}

fn widened<const SIZE: usize>(sample: [u8; SIZE]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..SIZE].copy_from_slice(&sample);
    u64::from_le_bytes(bytes)
}

/// Gathers each sample from a row that holds the highest bytes of all of them first.
fn join_bytes<const SIZE: usize>(stored: &[u8], samples: &mut [[u8; SIZE]]) {
    let lowest_first = stored.chunks_exact(stored.len() / SIZE).rev();
    for (position, bytes) in lowest_first.enumerate() {
        for (sample, &byte) in samples.iter_mut().zip(bytes) {
            sample[position] = byte;
        }
    }
}
