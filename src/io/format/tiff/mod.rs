//! TIFF and BigTIFF of one image, with any number of bands.
//!
//! The `tiff` crate would drop bands, invert stored numbers and refuse palettes.

mod blocks;
mod directory;

use bytes::Bytes;

use self::blocks::Blocks;
use self::directory::{
    Directory, NAME, Photometric, Samples, Tag, TiffFile, damaged, full_size_pages, unsupported,
};
use super::interface::{FileView, required_methods};
use super::picture::{IndexedPicture, Orientation, Palette, Picture, PictureFacts, Shades};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header, Pixels};
use crate::array::{Array, Dtype, Element};
use crate::error::Result;
use crate::limits::Limits;

/// How the stored numbers become what a task wants.
enum Interpretation {
    Indexed(IndexedPicture),
    Direct(Picture, Pixels),
}

/// A file's image, known to be within the limits.
struct TiffImage<'a> {
    pages: Vec<Directory<'a>>,
    blocks: Blocks,
    meaning: Interpretation,
    /// Whether the stored numbers are inverted, to be brightnesses.
    inverts: bool,
    no_data: Option<NoData>,
    /// The dtype and shape of the result.
    header: Header,
}

pub(super) struct TiffFormat;

impl Format for TiffFormat {
    required_methods!(extensions::TIFF);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        Some(open(file, options).ok()?.header)
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let file: &[u8] = &bytes;
        let contents = FileView::in_memory(&file);
        let image = open(&contents, options)?;
        let mut stored = image.blocks.decode(&image.pages, file)?;
        if image.inverts {
            invert_greys(&mut stored, image.blocks.samples());
        }
        let array = match image.meaning {
            Interpretation::Indexed(picture) => picture.finish(stored.freeze(), options)?,
            Interpretation::Direct(picture, pixels) => picture.finish(
                picture.decoded_header().into_array(stored.freeze())?,
                pixels,
            )?,
        };
        match image.no_data {
            Some(no_data) => no_data.apply(&array),
            None => Ok(array),
        }
    }

    fn picture_facts(&self, file: &[u8]) -> Option<PictureFacts> {
        let contents = FileView::in_memory(&file);
        let pages = full_size_pages(TiffFile::open(&contents).ok()?).ok()?;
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
}

fn open<'a>(contents: &'a FileView<'a>, options: &DecodeOptions<'_>) -> Result<TiffImage<'a>> {
    let pages = full_size_pages(TiffFile::open(contents)?)?;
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
        Interpretation::Indexed(picture) => picture.result_header(options)?,
        Interpretation::Direct(picture, pixels) => picture.result_header(*pixels),
    };
    let no_data = NoData::of(&pages[0], samples, options.pixels)?;
    if let Some(no_data) = no_data {
        header.dtype = no_data.dtype;
        header.byte_len(options.limits)?;
    }
    Ok(TiffImage {
        pages,
        blocks,
        meaning,
        inverts,
        no_data,
        header,
    })
}

fn meaning(
    tags: &Directory<'_>,
    blocks: &Blocks,
    options: &DecodeOptions<'_>,
) -> Result<Interpretation> {
    let samples = blocks.samples();
    let orientation = if options.exif {
        orientation(tags)
    } else {
        Orientation::UPRIGHT
    };
    if let Some(shades) = shades(tags, samples)? {
        return Ok(Interpretation::Indexed(IndexedPicture {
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
    Ok(Interpretation::Direct(picture, pixels))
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

/// GDAL writes the number as text.
const LONGEST_NUMBER: usize = 64;

/// The number that marks pixels without data in a GeoTIFF. They become NaN.
#[derive(Clone, Copy)]
struct NoData {
    number: f64,
    /// The float that holds all stored numbers.
    dtype: Dtype,
}

impl NoData {
    /// The number, if it would pass for a measurement. Labels and the whole numbers of colours
    /// have no NaN, and 0 is what a hole is delivered as.
    fn of(page: &Directory<'_>, samples: Samples, pixels: Pixels) -> Result<Option<Self>> {
        let are_measurements = !samples.are_unsigned()
            || samples.bits > 8 && samples.bands == 1 && !pixels.are_shades();
        if !are_measurements || pixels.are_labels() {
            return Ok(None);
        }
        let text = page.bytes(Tag::GDAL_NO_DATA, LONGEST_NUMBER)?;
        let text = String::from_utf8_lossy(&text);
        let number = text.trim_matches([' ', '\0']).parse::<f64>().ok();
        let dtype = if samples.dtype.fits_f32() {
            Dtype::F32
        } else {
            Dtype::F64
        };
        let number = number.filter(|number| number.is_finite() && *number != 0.0);
        Ok(number.map(|number| Self { number, dtype }))
    }

    fn apply(self, stored: &Array) -> Result<Array> {
        if self.dtype == Dtype::F64 {
            return replaced(stored, self.number, f64::NAN);
        }
        // The text of the lowest f32 is often rounded to a little beyond it.
        let number = self.number.clamp(f32::MIN.into(), f32::MAX.into());
        replaced(stored, number as f32, f32::NAN)
    }
}

fn replaced<T: Element + PartialEq>(stored: &Array, old: T, new: T) -> Result<Array> {
    let mut numbers = stored.to_vec::<T>()?;
    for number in &mut numbers {
        *number = if *number == old { new } else { *number };
    }
    Array::new(numbers, stored.shape())
}
