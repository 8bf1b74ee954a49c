//! WebP, lossy or lossless, with or without alpha.

use std::io::Cursor;

use bytes::Bytes;
use image_webp::{DecodingError, WebPDecoder};

use super::interface::{FileView, check_expansion, required_methods};
use super::picture::{self, Orientation, Picture, PictureFacts};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

const FORMAT: &str = "WebP";

pub(super) struct WebPFormat;

impl Format for WebPFormat {
    required_methods!(extensions::WEBP);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
        let picture = WebP::open(bytes).ok()?.picture(options).ok()?;
        Some(picture.result_header(options.pixels))
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let mut webp = WebP::open(&bytes)?;
        let picture = webp.picture(options)?;
        let header = picture.decoded_header();
        let mut pixels = Scratch::new(header.byte_len(options.limits)?)?;
        // A damaged file can make the decoder copy pixels that it has not written yet.
        pixels.fill(0);
        webp.decoder.read_image(&mut pixels).map_err(damaged_by)?;
        picture.finish(header.into_array(pixels.freeze())?, options.pixels)
    }

    fn picture_facts(&self, bytes: &[u8]) -> Option<PictureFacts> {
        let mut webp = WebP::open(bytes).ok()?;
        Some(PictureFacts {
            format: FORMAT,
            is_lossy: webp.decoder.is_lossy(),
            bits: 8,
            palette: None,
            has_alpha: webp.decoder.has_alpha(),
            orientation: Orientation::from_exif(webp.exif),
        })
    }
}

/// A file that has been read up to its pixels.
struct WebP<'a> {
    decoder: WebPDecoder<Cursor<&'a [u8]>>,
    exif: Option<&'a [u8]>,
    file_len: u64,
}

impl<'a> WebP<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let (file, _) = RiffChunk::split_from(bytes)?;
        let Some(mut rest) = file.data.strip_prefix(b"WEBP") else {
            return Err(damaged("it has no signature"));
        };
        // The decoder would look for chunks in bytes that follow the file, too.
        let contents = &bytes[..RiffChunk::HEADER_BYTES + file.data.len()];
        let decoder = WebPDecoder::new(Cursor::new(contents)).map_err(damaged_by)?;

        let mut exif = None;
        while !rest.is_empty() {
            let (chunk, after) = RiffChunk::split_from(rest)?;
            match chunk.name {
                b"ANMF" => return Err(picture::animation(FORMAT)),
                // The decoder allocates the frame's size before it compares the two.
                b"VP8 " if lossy_dimensions(chunk.data) != Some(decoder.dimensions()) => {
                    return Err(damaged("its frame does not have the size of its canvas"));
                }
                b"EXIF" => exif = Some(chunk.data),
                _ => {}
            }
            rest = after;
        }
        Ok(Self {
            decoder,
            exif,
            file_len: bytes.len() as u64,
        })
    }

    /// The decoded picture, if it is within the limits.
    fn picture(&self, options: &DecodeOptions<'_>) -> Result<Picture> {
        let (width, height) = self.decoder.dimensions();
        let picture = Picture {
            dtype: Dtype::U8,
            height: height as usize,
            width: width as usize,
            channels: if self.decoder.has_alpha() { 4 } else { 3 },
            orientation: Picture::orientation(self.exif, options),
        };
        picture.decoded_header().byte_len(options.limits)?;
        check_expansion(
            picture.height * picture.width,
            self.file_len,
            options.limits,
        )?;
        Ok(picture)
    }
}

/// A part of a RIFF file. The whole file is one, too.
struct RiffChunk<'a> {
    name: &'a [u8; 4],
    data: &'a [u8],
}

impl<'a> RiffChunk<'a> {
    /// A name, and the length of the data.
    const HEADER_BYTES: usize = 8;

    /// The first chunk, and what follows it.
    fn split_from(bytes: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let cut = || damaged("a chunk is incomplete");
        let (name, rest) = bytes.split_first_chunk::<4>().ok_or_else(cut)?;
        let (len, rest) = rest.split_first_chunk::<4>().ok_or_else(cut)?;
        let len = u32::from_le_bytes(*len) as usize;
        let (data, rest) = rest.split_at_checked(len).ok_or_else(cut)?;
        let padding = len % 2;
        Ok((Self { name, data }, rest.get(padding..).unwrap_or_default()))
    }
}

/// The width and height of a VP8 frame, which follow its tag and its start code.
fn lossy_dimensions(frame: &[u8]) -> Option<(u32, u32)> {
    /// The two highest bits are a hint for display.
    const SIZE_BITS: u16 = 0x3fff;
    let side_at = |offset: usize| {
        let bytes = frame.get(offset..)?.first_chunk()?;
        Some(u32::from(u16::from_le_bytes(*bytes) & SIZE_BITS))
    };
    Some((side_at(6)?, side_at(8)?))
}

fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}

fn damaged_by(error: DecodingError) -> Error {
    picture::damaged(FORMAT, &error).with_source(error)
}
