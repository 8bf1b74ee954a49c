//! OpenEXR: named channels of half floats, floats or 32-bit integers.

use std::collections::HashSet;
use std::fmt::Display;

use bytes::Bytes;
use exr::compression::Compression;
use exr::math::Vec2;
use exr::meta::MetaData;
use exr::meta::attribute::{IntegerBounds, SampleType};
use exr::meta::header::Header as PartHeader;
use half::f16;

use super::interface::{FileView, required_methods};
use super::picture::{self, Orientation, Picture};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header, Pixels};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::Scratch;
use crate::wording;

/// How much of a file a probe looks at. A header takes about 400 bytes, or some thousands with a
/// renderer's notes.
const PROBED_BYTES: usize = 16 << 10;

/// The channels that a task reads, known to be supported and within the limits.
struct ExrImage {
    meta: MetaData,
    selection: ChannelSelection,
    picture: Picture,
    pixels: Pixels,
}

pub(super) struct ExrFormat;

impl Format for ExrFormat {
    required_methods!(extensions::EXR);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let mut buffer = [0; PROBED_BYTES];
        let mut prefix = file.read_at(0, &mut buffer)?;
        let image = open(&mut prefix, options).ok()?;
        Some(image.picture.result_header(image.pixels))
    }

    fn probes_in_parts(&self) -> bool {
        true
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let mut after_headers: &[u8] = &bytes;
        let image = open(&mut after_headers, options)?;
        let chunks = locate_chunks(&bytes, after_headers, &image.meta, image.selection.part)?;
        let header = image.picture.decoded_header();
        let mut pixels = Scratch::new(header.byte_len(options.limits)?)?;
        for chunk in &chunks {
            image.place(chunk, &chunk.decompress(image.part())?, &mut pixels);
        }
        let array = header.into_array(pixels.freeze())?;
        image.picture.finish(array, image.pixels)
    }
}

/// Reads the headers, and moves `file` past them.
fn open(file: &mut &[u8], options: &DecodeOptions<'_>) -> Result<ExrImage> {
    // Strictness about attributes would refuse files over notes that have no bearing on pixels.
    let meta = MetaData::read_from_buffered(file, false).map_err(damaged_by)?;
    let selection = ChannelSelection::new(&meta.headers, options.key)?;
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
    Ok(ExrImage {
        meta,
        selection,
        picture,
        pixels,
    })
}

fn check_is_supported(part: &PartHeader) -> Result<()> {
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

impl ExrImage {
    fn part(&self) -> &PartHeader {
        &self.meta.headers[self.selection.part]
    }

    /// Copies the selected channels of a decompressed chunk into their places among the pixels.
    fn place(&self, chunk: &ExrChunk<'_>, decompressed: &[u8], pixels: &mut [u8]) {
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

const COLOR_ORDER: [&str; 4] = ["R", "G", "B", "A"];

struct Channel {
    /// The layer, if there is one, and the channel's own name, as in `diffuse.R`.
    name: String,
    dtype: Dtype,
    /// The bytes that one pixel takes in the channels that are stored before this one.
    bytes_before: usize,
}

impl Channel {
    fn own_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The name up to and with its last dot.
    fn layer(&self) -> &str {
        &self.name[..self.name.len() - self.own_name().len()]
    }

    fn color_index(&self) -> Option<usize> {
        let is_own_name = |color: &&str| color.eq_ignore_ascii_case(self.own_name());
        COLOR_ORDER.iter().position(is_own_name)
    }
}

/// The channels that become the array.
struct ChannelSelection {
    /// The index of the part that they are in.
    part: usize,
    channels: Vec<Channel>,
}

impl ChannelSelection {
    /// All channels of the only part, or those of the part, layer or channel that `key` names.
    fn new(parts: &[PartHeader], key: Option<&str>) -> Result<Self> {
        let mut found = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let mut channels = channels_of(part);
            if let Some(key) = key {
                channels.retain(|channel| is_named_by(key, part, channel));
            }
            if !channels.is_empty() {
                found.push(Self {
                    part: index,
                    channels: in_delivered_order(channels),
                });
            }
        }
        match (found.len(), key) {
            (1, _) => Ok(found.remove(0)),
            (0, Some(key)) => Err(no_such_key(key, parts)),
            (0, None) => Err(damaged("it has no channels")),
            _ => Err(several_parts(parts)),
        }
    }

    /// The smallest dtype that holds the values of every channel exactly.
    fn dtype(&self) -> Dtype {
        let first = self.channels[0].dtype;
        if self.channels.iter().all(|channel| channel.dtype == first) {
            first
        } else if self.channels.iter().all(|channel| channel.dtype.is_float()) {
            Dtype::F32
        } else {
            Dtype::F64
        }
    }

    /// Whether the channels are R, G and B, with or without A.
    fn is_a_picture(&self) -> bool {
        let mut channels = self.channels.iter().enumerate();
        self.channels.len() >= 3
            && channels.all(|(index, channel)| channel.color_index() == Some(index))
    }
}

fn channels_of(part: &PartHeader) -> Vec<Channel> {
    let mut channels = Vec::new();
    let mut bytes_before = 0;
    for stored in &part.channels.list {
        let dtype = match stored.sample_type {
            SampleType::F16 => Dtype::F16,
            SampleType::F32 => Dtype::F32,
            SampleType::U32 => Dtype::U32,
        };
        channels.push(Channel {
            name: String::from_utf8_lossy(stored.name.as_slice()).into_owned(),
            dtype,
            bytes_before,
        });
        bytes_before += dtype.size();
    }
    channels
}

fn name_of(part: &PartHeader) -> Option<String> {
    let name = part.own_attributes.layer_name.as_ref()?;
    Some(String::from_utf8_lossy(name.as_slice()).into_owned())
}

/// A key may start with the name of the part, or leave it out.
fn is_named_by(key: &str, part: &PartHeader, channel: &Channel) -> bool {
    let starts_with_key = |name: &str| match name.strip_prefix(key) {
        Some(rest) => rest.is_empty() || rest.starts_with('.'),
        None => false,
    };
    starts_with_key(&channel.name)
        || name_of(part).is_some_and(|part| starts_with_key(&format!("{part}.{}", channel.name)))
}

/// Alphabetical order, except that a layer with an R starts with R, G, B and A. In other layers,
/// such as one of A, B and C, those letters are not colours.
fn in_delivered_order(mut channels: Vec<Channel>) -> Vec<Channel> {
    let reds = channels.iter().filter(|red| red.color_index() == Some(0));
    let color_layers: HashSet<String> = reds.map(|red| red.layer().to_owned()).collect();
    channels.sort_by_cached_key(|channel| match channel.color_index() {
        Some(index) if color_layers.contains(channel.layer()) => {
            (channel.layer().to_owned(), index)
        }
        _ => (channel.name.clone(), 0),
    });
    channels
}

fn no_such_key(key: &str, parts: &[PartHeader]) -> Error {
    let mut names = Vec::new();
    for part in parts {
        names.extend(name_of(part));
        names.extend(channels_of(part).into_iter().map(|channel| channel.name));
    }
    let cause = format!(
        "it has no part, layer or channel {key:?}, only {}",
        wording::list(names)
    );
    Error::new(ErrorKind::Missing, cause).with_help("name one of them with the task's \"key\"")
}

fn several_parts(parts: &[PartHeader]) -> Error {
    let names = wording::list(parts.iter().filter_map(name_of));
    let cause = format!("reading several parts of an OpenEXR file is not supported: {names}");
    Error::new(ErrorKind::Unsupported, cause).with_help("name one of them with the task's \"key\"")
}

const OFFSET_BYTES: usize = 8;

/// Some scan lines, or a tile.
struct ExrChunk<'a> {
    stored: &'a [u8],
    /// The position within the data window.
    top: usize,
    left: usize,
    height: usize,
    width: usize,
}

/// The chunks of a part at its full size. `tables` is the file from the end of its headers on.
///
/// The `exr` crate's own reader places a chunk wherever the chunk says, and so would leave a hole
/// in a damaged image without an error.
fn locate_chunks<'a>(
    file: &'a [u8],
    tables: &[u8],
    meta: &MetaData,
    part_index: usize,
) -> Result<Vec<ExrChunk<'a>>> {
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
            chunks.push(ExrChunk {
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

impl ExrChunk<'_> {
    /// Row after row, each with all samples of the first channel, then all of the next.
    fn decompress(&self, part: &PartHeader) -> Result<Vec<u8>> {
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
    fn check_dwa_sizes(&self, part: &PartHeader) -> Result<()> {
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

const NAME: &str = "OpenEXR file";

fn damaged(cause: impl Display) -> Error {
    picture::damaged(NAME, cause)
}

fn unsupported(cause: impl Display) -> Error {
    picture::unsupported(NAME, cause)
        .with_help("save it as a flat image with channels of full size, and ZIP or PIZ compression")
}

fn damaged_by(error: exr::error::Error) -> Error {
    let refusal = match &error {
        exr::error::Error::NotSupported(cause) => unsupported(cause),
        _ => damaged(&error),
    };
    refusal.with_source(error)
}
