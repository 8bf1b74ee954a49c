//! How a picture is stored, which its array no longer shows.

use super::Palette;
use crate::io::format::Orientation;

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
    /// What its EXIF data says, whether or not a task follows that.
    pub orientation: Orientation,
}
