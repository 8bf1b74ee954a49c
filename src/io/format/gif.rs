//! GIF of one frame.

use bytes::Bytes;
use gif::{Decoder, DecodingError};

use super::interface::{FileView, check_expansion, required_methods};
use super::picture::{self, IndexedPicture, Orientation, Palette, PictureFacts, Shades};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

const FORMAT: &str = "GIF";

/// A code takes more than a byte by the time that it stands for this many pixels.
const MOST_PIXELS_PER_BYTE: usize = 4096;

pub(super) struct GifFormat;

impl Format for GifFormat {
    required_methods!(extensions::GIF);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
        Gif::open(bytes).ok()?.result_header(bytes, options).ok()
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let mut gif = Gif::open(&bytes)?;
        gif.result_header(&bytes, options)?;
        let mut indices = Scratch::new(gif.frame.height * gif.frame.width)?;
        let decoded = gif.decoder.read_into_buffer(&mut indices);
        decoded.map_err(damaged_by)?;
        gif.screen.finish(gif.on_screen(indices)?.freeze(), options)
    }

    fn picture_facts(&self, bytes: &[u8]) -> Option<PictureFacts> {
        let palette = Gif::open(bytes).ok()?.screen.shades.into_palette();
        Some(PictureFacts {
            format: FORMAT,
            is_lossy: false,
            // Writers fit the length of an index to the colours of each picture.
            bits: 8,
            has_alpha: palette
                .as_ref()
                .is_some_and(|palette| !palette.alphas.is_empty()),
            palette,
            orientation: Orientation::UPRIGHT,
        })
    }
}

/// The part of the screen that has pixels.
struct GifFrame {
    top: usize,
    left: usize,
    height: usize,
    width: usize,
}

/// A file that has been read up to the pixels of its first frame.
struct Gif<'a> {
    decoder: Decoder<&'a [u8]>,
    screen: IndexedPicture,
    frame: GifFrame,
    /// The index of the pixels around the frame.
    background: u8,
}

impl<'a> Gif<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut decoder = Decoder::new(bytes).map_err(damaged_by)?;
        let Some(info) = decoder.next_frame_info().map_err(damaged_by)? else {
            return Err(damaged("it has no frame"));
        };
        let frame = GifFrame {
            top: info.top.into(),
            left: info.left.into(),
            height: info.height.into(),
            width: info.width.into(),
        };
        if frame.height == 0 || frame.width == 0 {
            return Err(damaged("its frame is empty"));
        }
        let transparent = info.transparent;
        let background = transparent.or(decoder.bg_color().map(|index| index as u8));

        let mut palette = Palette::from_rgb(decoder.palette().map_err(damaged_by)?);
        if let Some(index) = transparent {
            palette.alphas = vec![u8::MAX; index.into()];
            palette.alphas.push(0);
        }
        // As in Pillow, the screen grows to hold a frame that reaches beyond it.
        let screen = IndexedPicture {
            height: usize::from(decoder.height()).max(frame.top + frame.height),
            width: usize::from(decoder.width()).max(frame.left + frame.width),
            orientation: Orientation::UPRIGHT,
            shades: Shades::of_palette(palette),
        };
        Ok(Self {
            decoder,
            screen,
            frame,
            background: background.unwrap_or(0),
        })
    }

    /// The header of the result, if the file is a still picture within the limits.
    fn result_header(&self, bytes: &[u8], options: &DecodeOptions<'_>) -> Result<Header> {
        let header = self.screen.result_header(options)?;
        if self.frame.height * self.frame.width / MOST_PIXELS_PER_BYTE > bytes.len() {
            return Err(damaged("it declares more pixels than it can hold"));
        }
        let pixels = self.screen.height * self.screen.width;
        check_expansion(pixels, bytes.len() as u64, options.limits)?;
        if has_second_frame(bytes).map_err(damaged_by)? {
            return Err(picture::animation(FORMAT));
        }
        Ok(header)
    }

    /// The indices of the whole screen, from those of the frame.
    fn on_screen(&self, indices: Scratch) -> Result<Scratch> {
        let screen_len = self.screen.height * self.screen.width;
        if indices.len() == screen_len {
            return Ok(indices);
        }
        let mut screen = Scratch::new(screen_len)?;
        screen.fill(self.background);
        let frame = &self.frame;
        let screen_rows = screen.chunks_exact_mut(self.screen.width).skip(frame.top);
        for (screen_row, row) in screen_rows.zip(indices.chunks_exact(frame.width)) {
            screen_row[frame.left..][..frame.width].copy_from_slice(row);
        }
        Ok(screen)
    }
}

/// It skips the pixels of the first frame without decoding them.
fn has_second_frame(bytes: &[u8]) -> std::result::Result<bool, DecodingError> {
    let mut decoder = Decoder::new(bytes)?;
    decoder.next_frame_info()?;
    match decoder.next_frame_info() {
        // Some writers leave out the last byte. Pixels that are cut off are noticed in decoding.
        Err(DecodingError::UnexpectedEof) => Ok(false),
        next => Ok(next?.is_some()),
    }
}

fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}

fn damaged_by(error: DecodingError) -> Error {
    // The format leaves the colours of such a file to the viewer. Only these words tell the case.
    let refusal = if error.to_string().contains("no color table") {
        picture::unsupported(FORMAT, "it has no palette")
    } else {
        picture::damaged(FORMAT, &error)
    };
    refusal.with_source(error)
}
