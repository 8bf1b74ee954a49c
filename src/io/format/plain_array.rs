//! An array that lies in its file as it does in memory, so that some rows can be read alone.
//!
//! A crop reads only its rows from a large npy or uncompressed npz that lies in a folder, a tar or
//! an uncompressed zip. A file with a checksum (an npz, or an npy in a zip) is first read whole to
//! verify that, and later in rows for as long as it is unchanged. A file that is compressed,
//! big-endian, in Fortran order or read with its channels first is always read whole, as is one on
//! S3 or in a user's source.

use std::ops::Range;

use bytes::Bytes;

use super::interface::FileView;
use super::{DecodeOptions, Formats, Header, npy};
use crate::array::{Array, ImagePart, PartPosition};
use crate::io::source::OpenFile;

/// Where a file's elements are, if they are uncompressed, row by row and in this machine's byte
/// order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PlainArray {
    pub header: Header,
    /// Where the elements start in the file.
    pub start: u64,
}

impl PlainArray {
    /// Whether the file called `path` is an npy or npz file, and no user's format replaces those.
    pub fn may_be_in(formats: &Formats, path: &str) -> bool {
        let format = formats.find(path);
        format.is_some_and(|(it, extension)| it.is_built_in && matches!(extension, "npy" | "npz"))
    }

    /// The array of an npy file that has no checksum to be verified by.
    pub fn in_unchecked(
        formats: &Formats,
        path: &str,
        file: &OpenFile,
        options: &DecodeOptions<'_>,
    ) -> Option<Self> {
        let is_npy = matches!(formats.find(path), Some((it, "npy")) if it.is_built_in);
        if !is_npy || file.has_checksum() {
            return None;
        }
        let (header, start) = npy::find_plain_elements(&FileView::on_disk(file), options)?;
        Some(Self { header, start })
    }

    /// Where `array` lies in the `file` that it was decoded from. Decoding copies the elements
    /// unless they are plain, so a plain array is one that still points into the file's bytes.
    pub fn within(file: &Bytes, array: &Array) -> Option<Self> {
        let elements = array.bytes().as_ptr();
        if !file.as_ptr_range().contains(&elements) {
            return None;
        }
        Some(Self {
            header: Header::new(array.dtype(), array.shape()),
            start: (elements.addr() - file.as_ptr().addr()) as u64,
        })
    }

    /// These rows of an image, unless they cannot be had. Reading the whole file then says why.
    pub fn read_rows(&self, file: &OpenFile, rows: &Range<usize>) -> Option<ImagePart> {
        let (height, width, channels) = match *self.header.shape() {
            [height, width] => (height, width, 1),
            [height, width, channels] => (height, width, channels),
            _ => return None,
        };
        if rows.end > height || width == 0 || channels == 0 {
            return None;
        }
        let row_bytes = width * channels * self.header.dtype.size();
        let start_of = |row: usize| self.start + (row * row_bytes) as u64;
        let elements = file.read(start_of(rows.start)..start_of(rows.end)).ok()?;

        let mut header = self.header.clone();
        header.shape[0] = rows.len();
        let place = PartPosition {
            top: rows.start,
            left: 0,
            image_height: height,
            image_width: width,
        };
        Some(ImagePart {
            array: header.into_array(elements).ok()?,
            place: Some(place),
        })
    }
}
