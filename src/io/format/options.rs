//! What a task wants from its files.

use crate::limits::Limits;

/// How one file is to be decoded.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions<'a> {
    /// Which array to read from a file that holds several.
    pub key: Option<&'a str>,
    /// Whether a picture is turned as its EXIF data says.
    pub exif: bool,
    pub pixels: Pixels,
    /// Whether a text file may hold no numbers, as a list without rows does.
    pub allows_empty: bool,
    pub limits: &'a Limits,
}

impl<'a> DecodeOptions<'a> {
    /// For a file's only array as it is stored.
    pub fn plain(limits: &'a Limits) -> Self {
        Self {
            key: None,
            exif: true,
            pixels: Pixels::Stored,
            allows_empty: false,
            limits,
        }
    }
}

/// What the pixels of a picture stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pixels {
    /// Colours: a palette is looked up, greys of under 8 bits are stretched to 0–255, and a grey's
    /// alpha is dropped.
    Colors,
    /// Numbers as they are stored: palette indices, unstretched greys, or colour channels.
    Stored,
    /// One number per pixel, as stored. A colour image is read only if all of it is grey.
    Indices,
    /// As `Indices`, except that an image of 8-bit colours keeps them.
    IndicesOrColors,
    /// As `Colors`, except that a grey keeps its alpha. A task with `select` or `combine` reads
    /// pictures in this way, whatever its kind.
    Channels,
    /// One measurement per pixel, as stored. A colour image is read only if all of it is grey.
    /// Outside PNG, a palette that has only greys is looked up.
    Gray,
    /// As `Colors`, except that a TIFF which stores white as 0 is not inverted. A task with
    /// `threshold` reads pictures in this way, whatever its kind.
    Mask,
}

impl Pixels {
    /// Whether a palette is looked up, and greys of under 8 bits are stretched.
    pub(super) fn are_shades(self) -> bool {
        matches!(self, Self::Colors | Self::Channels | Self::Mask)
    }

    /// Whether they are labels. A picture of labels is decoded whole even for a crop, so that a
    /// stray one is found wherever it is. That is a small share of a sample's time.
    pub(super) fn are_labels(self) -> bool {
        matches!(self, Self::Indices | Self::IndicesOrColors)
    }
}
