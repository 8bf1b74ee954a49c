//! TIFF and BigTIFF of one image, with any number of bands.
//!
//! The `tiff` crate would drop bands, invert stored numbers and refuse palettes.

mod blocks;
mod compression;
mod directory;
mod jpeg;
mod no_data;
mod pages;
mod refusal;
mod rows;
mod samples;

use blocks::Blocks;
use bytes::Bytes;
use directory::{Directory, File, Tag};
use no_data::NoData;
use refusal::{NAME, damaged, unsupported};
use samples::{Photometric, Samples};

use super::codec::{Codec, Probe};
use super::contents::Contents;
use super::orientation::Orientation;
use super::picture::{IndexedPicture, Palette, Picture, PictureFacts, Shades};
use super::{DecodeOptions, Header, Pixels};
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::limits::Limits;

/// How the stored numbers become what a task wants.
enum Meaning {
    Indexed(IndexedPicture),
    Direct(Picture, Pixels),
}

/// A file's image, known to be within the limits.
struct Image<'a> {
    pages: Vec<Directory<'a>>,
    blocks: Blocks,
    meaning: Meaning,
    /// Whether the stored numbers are inverted, to be brightnesses.
    inverts: bool,
    no_data: Option<NoData>,
    /// The dtype and shape of the result.
    header: Header,
}

pub(super) const CODEC: Codec = Codec::new(read, Probe::Parts(probe)).with_facts(facts);

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let file: &[u8] = &bytes;
    let contents = Contents::in_memory(&file);
    let image = open(&contents, options)?;
    let mut stored = image.blocks.decode(&image.pages, file)?;
    if image.inverts {
        invert_greys(&mut stored, image.blocks.samples());
    }
    let array = match image.meaning {
        Meaning::Indexed(picture) => picture.finish(stored.freeze(), options)?,
        Meaning::Direct(picture, pixels) => picture.finish(
            picture.decoded_header().into_array(stored.freeze())?,
            pixels,
        )?,
    };
    match image.no_data {
        Some(no_data) => no_data.apply(&array),
        None => Ok(array),
    }
}

fn probe(contents: &Contents<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
    Some(open(contents, options).ok()?.header)
}

fn facts(file: &[u8]) -> Option<PictureFacts> {
    let contents = Contents::in_memory(&file);
    let pages = pages::full_size_pages(File::open(&contents).ok()?).ok()?;
    // No pixels are decoded here.
    let blocks = Blocks::of(&pages, &Limits::default().array_bytes(u64::MAX)).ok()?;
    let samples = blocks.samples();
    Some(PictureFacts {
        format: NAME,
        is_lossy: blocks.is_lossy(),
        bits: samples.bits as u8,
        palette: shades(&pages[0], samples)
            .ok()?
            .and_then(Shades::into_palette),
        has_alpha: samples.has_alpha && samples.are_a_picture(),
        orientation: orientation(&pages[0]),
    })
}

fn open<'a>(contents: &'a Contents<'a>, options: &DecodeOptions<'_>) -> Result<Image<'a>> {
    let pages = pages::full_size_pages(File::open(contents)?)?;
    let blocks = Blocks::of(&pages, options.limits)?;
    let samples = blocks.samples();
    let inverts = samples.photometric == Photometric::WhiteIsZero
        && samples.are_a_picture()
        && options.pixels == Pixels::Colors;
    if inverts && !samples.are_unsigned() {
        return Err(unsupported("white at zero and no number for black"));
    }
    let meaning = meaning(&pages[0], &blocks, options)?;
    let mut header = match &meaning {
        Meaning::Indexed(picture) => picture.result_header(options)?,
        Meaning::Direct(picture, pixels) => picture.result_header(*pixels),
    };
    let no_data = NoData::of(&pages[0], samples, options.pixels)?;
    if let Some(no_data) = no_data {
        header.dtype = no_data.dtype;
        header.byte_len(options.limits)?;
    }
    Ok(Image {
        pages,
        blocks,
        meaning,
        inverts,
        no_data,
        header,
    })
}

fn meaning(tags: &Directory<'_>, blocks: &Blocks, options: &DecodeOptions<'_>) -> Result<Meaning> {
    let samples = blocks.samples();
    let orientation = if options.exif {
        orientation(tags)
    } else {
        Orientation::UPRIGHT
    };
    if let Some(shades) = shades(tags, samples)? {
        return Ok(Meaning::Indexed(IndexedPicture {
            height: blocks.height,
            width: blocks.width,
            orientation,
            shades,
        }));
    }
    let pixels = if samples.are_a_picture() {
        options.pixels
    } else {
        Pixels::Stored
    };
    if pixels.are_shades() {
        if samples.photometric == Photometric::Palette {
            return Err(unsupported("a palette of over 256 colours"));
        }
        if samples.are_packed() {
            return Err(unsupported("colours or alpha of under 8 bits"));
        }
    }
    let picture = Picture {
        dtype: samples.dtype,
        height: blocks.height,
        width: blocks.width,
        channels: samples.bands,
        orientation,
    };
    Ok(Meaning::Direct(picture, pixels))
}

/// As in EXIF data, an invalid orientation counts as upright.
fn orientation(tags: &Directory<'_>) -> Orientation {
    match tags.number(Tag::ORIENTATION) {
        Ok(Some(code)) => Orientation::from_code(code),
        _ => Orientation::UPRIGHT,
    }
}

/// What the numbers look like, if each pixel is one number of up to 8 bits.
fn shades(tags: &Directory<'_>, samples: Samples) -> Result<Option<Shades>> {
    if samples.bands > 1 || samples.dtype != Dtype::U8 {
        return Ok(None);
    }
    if samples.photometric == Photometric::Palette {
        return Ok(Some(Shades::of_palette(palette(tags, samples.bits)?)));
    }
    let bits = samples.bits as u8;
    Ok(Some(Shades::Greys { bits }))
}

/// A colour map holds all reds, then all greens, then all blues.
fn palette(tags: &Directory<'_>, bits: usize) -> Result<Palette> {
    const MOST_COLORS: usize = 256;
    let levels = tags.numbers(Tag::COLOR_MAP, 3 * MOST_COLORS)?;
    let stored_count = levels.len() / 3;
    if stored_count == 0 {
        return Err(damaged("its palette is missing"));
    }
    // The levels should have 16 bits, but some writers give them 8. libtiff tells them apart so.
    let has_16_bits = levels.iter().any(|&level| level > 255);
    let divisor = if has_16_bits { 256 } else { 1 };
    let mut palette = Palette::default();
    for index in 0..stored_count.min(2usize.pow(bits as u32)) {
        let color = [0, 1, 2].map(|band| (levels[band * stored_count + index] / divisor) as u8);
        palette.colors.push(color);
    }
    Ok(palette)
}

/// Subtracts each pixel's first sample from the largest number that it can hold.
fn invert_greys(pixels: &mut [u8], samples: Samples) {
    let size = samples.dtype.size();
    let largest_byte = (2u16.pow(samples.bits.min(8) as u32) - 1) as u8;
    for pixel in pixels.chunks_exact_mut(samples.bands * size) {
        for byte in &mut pixel[..size] {
            *byte = largest_byte - *byte;
        }
    }
}
