//! Strips and tiles that are each a JPEG.

use zune_jpeg::zune_core::colorspace::ColorSpace;

use super::refusal::{damaged, unsupported};
use super::samples::Photometric;
use crate::error::Result;
use crate::io::format::jpeg::Jpeg;

const START_OF_IMAGE: &[u8] = b"\xff\xd8";
const END_OF_IMAGE: &[u8] = b"\xff\xd9";

/// Where the segment that marks a JPEG as JFIF has its name.
const JFIF_AT: usize = 6;

/// What the JPEGs of a page have in common.
pub(super) struct JpegBlocks {
    /// A JPEG without pixels, which holds the tables that the others leave out. It may be empty.
    pub tables: Vec<u8>,
    pub photometric: Photometric,
    pub width: usize,
    pub bands: usize,
}

impl JpegBlocks {
    /// Fills `out` as far as `stored` goes, and returns the number of bytes written.
    pub fn decompress(&self, stored: &[u8], out: &mut [u8]) -> Result<usize> {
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
