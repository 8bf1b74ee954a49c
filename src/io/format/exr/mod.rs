//! OpenEXR: named channels of half floats, floats or 32-bit integers.

mod channels;
mod chunks;
mod refusal;

use bytes::Bytes;
use channels::{Channel, Selection};
use chunks::Chunk;
use exr::compression::Compression;
use exr::math::Vec2;
use exr::meta::MetaData;
use exr::meta::header::Header as Part;
use half::f16;
use refusal::{damaged, damaged_by, unsupported};

use super::codec::{Codec, Probe};
use super::contents::Contents;
use super::orientation::Orientation;
use super::picture::Picture;
use super::{DecodeOptions, Header, Pixels};
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::runtime::memory::Scratch;

/// How much of a file a probe looks at. A header takes about 400 bytes, or some thousands with a
/// renderer's notes.
const PROBED_BYTES: usize = 16 << 10;

/// The channels that a task reads, known to be supported and within the limits.
struct Image {
    meta: MetaData,
    selection: Selection,
    picture: Picture,
    pixels: Pixels,
}

pub(super) const CODEC: Codec = Codec::new(read, Probe::Parts(probe));

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let mut after_headers: &[u8] = &bytes;
    let image = open(&mut after_headers, options)?;
    let chunks = chunks::locate(&bytes, after_headers, &image.meta, image.selection.part)?;
    let header = image.picture.decoded_header();
    let mut pixels = Scratch::new(header.byte_len(options.limits)?)?;
    for chunk in &chunks {
        image.place(chunk, &chunk.decompress(image.part())?, &mut pixels);
    }
    let array = header.into_array(pixels.freeze())?;
    image.picture.finish(array, image.pixels)
}

fn probe(contents: &Contents<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
    let mut buffer = [0; PROBED_BYTES];
    let mut prefix = contents.read_at(0, &mut buffer)?;
    let image = open(&mut prefix, options).ok()?;
    Some(image.picture.result_header(image.pixels))
}

/// Reads the headers, and moves `file` past them.
fn open(file: &mut &[u8], options: &DecodeOptions<'_>) -> Result<Image> {
    // Strictness about attributes would refuse files over notes that have no bearing on pixels.
    let meta = MetaData::read_from_buffered(file, false).map_err(damaged_by)?;
    let selection = Selection::new(&meta.headers, options.key)?;
    let part = &meta.headers[selection.part];
    check_is_supported(part)?;
    MetaData::validate(std::slice::from_ref(part), false).map_err(damaged_by)?;

    let Vec2(width, height) = part.layer_size;
    // The channels that are not selected are decompressed too.
    let stored_shape = [height, width, part.channels.bytes_per_pixel];
    options.limits.array_size(&stored_shape, 1)?;
    let picture = Picture {
        dtype: selection.dtype(),
        height,
        width,
        channels: selection.channels.len(),
        orientation: Orientation::UPRIGHT,
    };
    picture.decoded_header().byte_len(options.limits)?;
    let pixels = if selection.is_a_picture() {
        options.pixels
    } else {
        Pixels::Stored
    };
    Ok(Image {
        meta,
        selection,
        picture,
        pixels,
    })
}

fn check_is_supported(part: &Part) -> Result<()> {
    if part.deep {
        return Err(unsupported("it has deep pixels, of many samples each"));
    }
    let mut channels = part.channels.list.iter();
    if channels.any(|channel| channel.sampling.x() > 1 || channel.sampling.y() > 1) {
        return Err(unsupported("it has subsampled channels"));
    }
    match part.compression {
        Compression::HTJ2K32 | Compression::HTJ2K256 => Err(unsupported("it is JPEG 2000 inside")),
        _ => Ok(()),
    }
}

impl Image {
    fn part(&self) -> &Part {
        &self.meta.headers[self.selection.part]
    }

    /// Copies the selected channels of a decompressed chunk into their places among the pixels.
    fn place(&self, chunk: &Chunk<'_>, decompressed: &[u8], pixels: &mut [u8]) {
        let dtype = self.picture.dtype;
        let pixel_bytes = self.picture.channels * dtype.size();
        let rows = decompressed.chunks_exact(chunk.width * self.part().channels.bytes_per_pixel);
        for (y, row) in rows.enumerate() {
            let start = ((chunk.top + y) * self.picture.width + chunk.left) * pixel_bytes;
            let out = &mut pixels[start..][..chunk.width * pixel_bytes];
            for (index, channel) in self.selection.channels.iter().enumerate() {
                let samples = &row[chunk.width * channel.bytes_before..];
                let places = out[index * dtype.size()..].chunks_mut(pixel_bytes);
                convert(samples, channel, dtype, places);
            }
        }
    }
}

/// Writes a channel's next sample, as `dtype`, to the start of each place.
fn convert<'a>(
    samples: &[u8],
    channel: &Channel,
    dtype: Dtype,
    places: impl Iterator<Item = &'a mut [u8]>,
) {
    match (channel.dtype, dtype) {
        (Dtype::F16, Dtype::F16) => scatter::<2, 2>(samples, places, |same| same),
        (Dtype::F16, Dtype::F32) => scatter(samples, places, |half| {
            f16::from_ne_bytes(half).to_f32().to_ne_bytes()
        }),
        (Dtype::F16, Dtype::F64) => scatter(samples, places, |half| {
            f16::from_ne_bytes(half).to_f64().to_ne_bytes()
        }),
        (Dtype::F32, Dtype::F64) => scatter(samples, places, |float| {
            f64::from(f32::from_ne_bytes(float)).to_ne_bytes()
        }),
        (Dtype::U32, Dtype::F64) => scatter(samples, places, |integer| {
            f64::from(u32::from_ne_bytes(integer)).to_ne_bytes()
        }),
        _ => scatter::<4, 4>(samples, places, |same| same),
    }
}

fn scatter<'a, const FROM: usize, const TO: usize>(
    samples: &[u8],
    places: impl Iterator<Item = &'a mut [u8]>,
    widen: impl Fn([u8; FROM]) -> [u8; TO],
) {
    let (samples, _) = samples.as_chunks::<FROM>();
    for (place, &sample) in places.zip(samples) {
        place[..TO].copy_from_slice(&widen(sample));
    }
}
