//! How a picture is stored, which its array no longer shows.

use image::ImageFormat;

use super::Palette;
#[cfg(feature = "pictures")]
use crate::io::format::{bmp, gif, pnm, webp};
use crate::io::format::{jpeg, png};

/// What a picture's header says.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PictureFacts {
    /// The format of its contents, whatever its extension: "PNG", "JPEG", "WebP" and so on.
    pub format: &'static str,
    /// Whether its compression changes values.
    pub is_lossy: bool,
    /// The bits of one channel, or of an index into the palette.
    pub bits: u8,
    pub palette: Option<Palette>,
    /// Whether `select` finds an alpha channel after the greys or colours.
    pub has_alpha: bool,
    /// Whether its EXIF data turns or mirrors it.
    pub is_turned: bool,
}

impl PictureFacts {
    /// The facts of a file, without decoding its pixels. `None` if it is no picture that can be
    /// read.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match image::guess_format(bytes).ok()? {
            ImageFormat::Png => png::facts(bytes),
            ImageFormat::Jpeg => jpeg::facts(bytes),
            #[cfg(feature = "pictures")]
            ImageFormat::WebP => webp::facts(bytes),
            #[cfg(feature = "pictures")]
            ImageFormat::Bmp => bmp::facts(bytes),
            #[cfg(feature = "pictures")]
            ImageFormat::Gif => gif::facts(bytes),
            #[cfg(feature = "pictures")]
            ImageFormat::Pnm => pnm::facts(bytes),
            #[cfg(feature = "tiff")]
            ImageFormat::Tiff => crate::io::format::tiff::facts(bytes),
            _ => None,
        }
    }
}
