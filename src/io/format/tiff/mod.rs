//! TIFF and BigTIFF of one page, with any number of bands.
//!
//! The `tiff` crate would drop bands, invert stored numbers and refuse palettes.

mod blocks;
mod compression;
mod directory;
mod pages;
mod refusal;
mod rows;
mod samples;

use blocks::Blocks;
use bytes::Bytes;
use directory::{Directory, File, Tag};
use refusal::{NAME, damaged, unsupported};
use samples::{Photometric, Samples};

use super::codec::{Codec, Probe};
use super::contents::Contents;
use super::orientation::Orientation;
use super::picture::{IndexedPicture, Palette, Picture, PictureFacts, Shades};
use super::{DecodeOptions, Header, Pixels};
use crate::array::{Array, Dtype};
use crate::error::Result;

/// How the stored numbers become what a task wants.
enum Meaning {
    Indexed(IndexedPicture),
    Direct(Picture, Pixels),
}

/// The page that holds the image, known to be within the limits.
struct Page<'a> {
    tags: Directory<'a>,
    blocks: Blocks,
    meaning: Meaning,
    /// Whether the stored numbers are inverted, to be brightnesses.
    inverts: bool,
    /// The dtype and shape of the result.
    header: Header,
}

pub(super) const CODEC: Codec = Codec::new(read, Probe::Parts(probe)).with_facts(facts);

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let file: &[u8] = &bytes;
    let contents = Contents::in_memory(&file);
    let page = open(&contents, options)?;
    let mut stored = page.blocks.decode(&page.tags, file)?;
    if page.inverts {
        invert_greys(&mut stored, page.blocks.samples());
    }
    match page.meaning {
        Meaning::Indexed(picture) => picture.finish(stored.freeze(), options),
        Meaning::Direct(picture, pixels) => picture.finish(
            picture.decoded_header().into_array(stored.freeze())?,
            pixels,
        ),
    }
}

fn probe(contents: &Contents<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
    Some(open(contents, options).ok()?.header)
}

fn facts(file: &[u8]) -> Option<PictureFacts> {
    let contents = Contents::in_memory(&file);
    let tags = pages::full_size_page(File::open(&contents).ok()?).ok()?;
    let samples = Samples::of(&tags).ok()?;
    let orientation = orientation(&tags);
    Some(PictureFacts {
        format: NAME,
        is_lossy: false,
        bits: samples.bits as u8,
        palette: shades(&tags, samples).ok()?.and_then(Shades::into_palette),
        has_alpha: samples.has_alpha && samples.are_a_picture(),
        orientation,
        is_turned: orientation != Orientation::UPRIGHT,
    })
}

fn open<'a>(contents: &'a Contents<'a>, options: &DecodeOptions<'_>) -> Result<Page<'a>> {
    let tags = pages::full_size_page(File::open(contents)?)?;
    let blocks = Blocks::of(&tags, options.limits)?;
    let samples = blocks.samples();
    let inverts = samples.photometric == Photometric::WhiteIsZero
        && samples.are_a_picture()
        && options.pixels == Pixels::Colors;
    if inverts && !samples.are_unsigned() {
        return Err(unsupported("white at zero and no number for black"));
    }
    let meaning = meaning(&tags, &blocks, options)?;
    let header = match &meaning {
        Meaning::Indexed(picture) => picture.result_header(options)?,
        Meaning::Direct(picture, pixels) => picture.result_header(*pixels),
    };
    Ok(Page {
        tags,
        blocks,
        meaning,
        inverts,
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
