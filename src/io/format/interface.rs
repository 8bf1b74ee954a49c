//! The [`Format`] trait, and the types of its arguments and results.
//!
//! A reader calls only the trait's hidden methods. By default those call the documented ones, with
//! the limits checked before and the result checked after. A built-in format overrides them, to
//! read in place and to honour all [`DecodeOptions`], and then has to keep to the limits itself.
//! Their types are `pub` only so that the trait may mention them: no user can name them.

use std::ops::Range;

use bytes::Bytes;
use rawzip::ReaderAt;

use super::jpeg::RowStarts;
use super::picture::PictureFacts;
use crate::array::{Area, Array, Dtype, ImagePart, PartPosition};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::OpenFile;
use crate::limits::Limits;
use crate::wording;

/// A file format. Add one of your own with [`Registry::format`](crate::Registry::format), and its
/// extensions work in a task's `files` like any others. A pack of such files opens without it.
///
/// A reader first calls [`probe`](Self::probe), and refuses an array that is past its
/// [`Limits`](crate::Limits). Only then does it call [`decode`](Self::decode) or
/// [`decode_crop`](Self::decode_crop), and it refuses a result that disagrees with the probe. It
/// adds the file and the task to your errors. Many threads call these methods, and each may be
/// called more than once for a file.
///
/// A file may be cut short or damaged. Return [`ErrorKind::Corrupt`] for such a file, and
/// [`ErrorKind::Unsupported`] for a valid one that you do not read. A loader that skips bad
/// samples skips both, whereas a panic stops it. A file of no bytes is decoded only for a task
/// that is a [list](crate::Geometry::list).
///
/// ```
/// use candle_multitask::{Array, Dtype, Error, ErrorKind, Format, Header, Registry, Result};
///
/// /// A byte for the height, a byte for the width, and a byte for each pixel.
/// struct Tiny;
///
/// impl Format for Tiny {
///     fn extensions(&self) -> &[&str] {
///         &["tiny"]
///     }
///
///     fn probe(&self, file: &[u8], _key: Option<&str>) -> Result<Header> {
///         let [height, width, ..] = *file else {
///             return Err(Error::new(ErrorKind::Corrupt, "the header is cut short"));
///         };
///         Ok(Header::new(Dtype::U8, [height.into(), width.into()]))
///     }
///
///     fn decode(&self, file: &[u8], key: Option<&str>) -> Result<Array> {
///         let header = self.probe(file, key)?;
///         Array::new(file[2..].to_vec(), header.shape())
///     }
/// }
///
/// let registry = Registry::new().format(Tiny);
/// ```
pub trait Format: Send + Sync + 'static {
    /// The extensions of its files, without the dot. They match in any letter case, and take the
    /// place of a built-in format's. An extension is what follows the last dot of a name, so that
    /// of `scan.nii.gz` is `gz`.
    fn extensions(&self) -> &[&str];

    /// The dtype and shape of the array in `file`, found without decoding it. `key` is the task's,
    /// for files that hold several arrays.
    fn probe(&self, file: &[u8], key: Option<&str>) -> Result<Header>;

    /// The array in `file`, as it is stored. It must have the dtype and shape that `probe` gives.
    fn decode(&self, file: &[u8], key: Option<&str>) -> Result<Array>;

    /// Exactly these rows and columns of the array that `decode` gives, with all their channels,
    /// or `None` to have the file decoded whole. Default: `None`.
    ///
    /// A reader calls it where the steps need only a part of an image whose shape is
    /// `(height, width)` or `(height, width, channels)`. The ranges lie inside the image, and are
    /// not empty. What is wrong outside them is left for `check` and `stats` to find, which read
    /// whole files. After [`ErrorKind::Corrupt`], `decode` is tried and has the last word.
    #[allow(unused_variables)]
    fn decode_crop(
        &self,
        file: &[u8],
        key: Option<&str>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<Option<Array>> {
        Ok(None)
    }

    /// Text that changes whenever `decode` would give other values, such as a version number.
    /// Cached statistics are used only while it stays the same. Default: empty, and nothing is
    /// cached.
    fn fingerprint(&self) -> String {
        String::new()
    }

    /// The header of what `read_array` gives. It is `None` if only decoding can tell, or if the
    /// file is damaged, unsupported or over the limits.
    #[doc(hidden)]
    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        probe_within_limits(self, file.whole()?, options).ok()
    }

    /// Whether `read_header` needs only a few small parts of a file, which may then stay on disk.
    #[doc(hidden)]
    fn probes_in_parts(&self) -> bool {
        false
    }

    /// The array, which may share the memory of `bytes`.
    #[doc(hidden)]
    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let header = probe_within_limits(self, &bytes, options)?;
        header.check_decoded(self.decode(&bytes, options.key)?, "decode")
    }

    /// At least `area` of an image, or `None` to leave the file to `read_array`.
    #[doc(hidden)]
    fn read_part(
        &self,
        bytes: &Bytes,
        area: &Area,
        options: &DecodeOptions<'_>,
    ) -> Result<Option<ImagePart>> {
        let header = probe_within_limits(self, bytes, options)?;
        if let Some((cropped, place)) = header.cropped(area)
            && let Some(array) =
                self.decode_crop(bytes, options.key, area.rows.clone(), area.columns.clone())?
        {
            return Ok(Some(ImagePart {
                array: cropped.check_decoded(array, "decode_crop")?,
                place: Some(place),
            }));
        }
        let array = header.check_decoded(self.decode(bytes, options.key)?, "decode")?;
        Ok(Some(ImagePart::whole(array)))
    }

    /// Whether `read_part` heeds the options `row_starts` and `draft`.
    #[doc(hidden)]
    fn has_row_starts(&self) -> bool {
        false
    }

    /// What a task's `key` can name.
    #[doc(hidden)]
    fn read_keys(&self, _: Bytes, _: &DecodeOptions<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// How a picture is stored.
    #[doc(hidden)]
    fn picture_facts(&self, _: &[u8]) -> Option<PictureFacts> {
        None
    }
}

fn probe_within_limits(
    format: &(impl Format + ?Sized),
    file: &[u8],
    options: &DecodeOptions<'_>,
) -> Result<Header> {
    let header = format.probe(file, options.key)?;
    header.byte_len(options.limits)?;
    Ok(header)
}

/// Writes the required methods of a built-in [`Format`] with these extensions, in terms of the
/// `read_header` and `read_array` that it must have. It crops only if `crops` follows, and then it
/// must have a `read_part` too.
macro_rules! required_methods {
    ($extensions:expr) => {
        required_methods!($extensions, crops);

        fn read_part(
            &self,
            _: &Bytes,
            _: &$crate::array::Area,
            _: &DecodeOptions<'_>,
        ) -> Result<Option<$crate::array::ImagePart>> {
            Ok(None)
        }
    };
    ($extensions:expr, crops) => {
        fn extensions(&self) -> &[&str] {
            $extensions
        }

        fn probe(&self, file: &[u8], key: Option<&str>) -> Result<Header> {
            let limits = $crate::limits::Limits::default();
            let options = DecodeOptions {
                key,
                ..DecodeOptions::plain(&limits)
            };
            if let Some(header) = self.read_header(&FileView::in_memory(&file), &options) {
                return Ok(header);
            }
            let array = self.decode(file, key)?;
            Ok(Header::new(array.dtype(), array.shape()))
        }

        fn decode(&self, file: &[u8], key: Option<&str>) -> Result<Array> {
            let limits = $crate::limits::Limits::default();
            let options = DecodeOptions {
                key,
                ..DecodeOptions::plain(&limits)
            };
            self.read_array(Bytes::copy_from_slice(file), &options)
        }
    };
}
pub(super) use required_methods;

/// The dtype and shape of an array, as a [`Format`] tells them before it decodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    pub(crate) dtype: Dtype,
    pub(crate) shape: Vec<usize>,
}

impl Header {
    /// The header of an array with these elements and axes.
    pub fn new(dtype: Dtype, shape: impl Into<Vec<usize>>) -> Self {
        Self {
            dtype,
            shape: shape.into(),
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes that the array takes, if the limits allow that many.
    pub(super) fn byte_len(&self, limits: &Limits) -> Result<usize> {
        limits.array_size(&self.shape, self.dtype.size())
    }

    /// Checks that the array is within the limits, and takes exactly `found` bytes.
    pub(super) fn check_len(&self, found: u64, limits: &Limits) -> Result<()> {
        let declared = self.byte_len(limits)?;
        if declared as u64 == found {
            return Ok(());
        }
        let dtype = self.dtype;
        let shape = wording::shape(&self.shape);
        Err(Error::corrupt(format!(
            "the header declares {dtype} {shape}, which is {declared} bytes, but {found} follow it"
        )))
    }

    /// The header and the place of an area, if that is a part of an image and not all of it.
    fn cropped(&self, area: &Area) -> Option<(Self, PartPosition)> {
        let (&[height, width] | &[height, width, _]) = self.shape() else {
            return None;
        };
        let is_inside = area.rows.end <= height && area.columns.end <= width;
        let is_empty = area.rows.is_empty() || area.columns.is_empty();
        if !is_inside || is_empty || *area == Area::whole(height, width) {
            return None;
        }
        let mut cropped = self.clone();
        cropped.shape[..2].copy_from_slice(&[area.rows.len(), area.columns.len()]);
        let place = PartPosition {
            top: area.rows.start,
            left: area.columns.start,
            image_height: height,
            image_width: width,
        };
        Some((cropped, place))
    }

    /// Passes on what a `method` of a format has decoded, if that has this header.
    fn check_decoded(&self, array: Array, method: &str) -> Result<Array> {
        if array.dtype() == self.dtype && array.shape() == self.shape {
            return Ok(array);
        }
        let cause = format!(
            "by what the format's probe gave, {method} must give {} {}, but it gave {} {}",
            self.dtype,
            wording::shape(&self.shape),
            array.dtype(),
            wording::shape(array.shape())
        );
        Err(Error::shape(cause).with_help(format!("make its `probe` and `{method}` agree")))
    }

    /// The array whose elements are `bytes`.
    pub(super) fn into_array(self, bytes: Bytes) -> Result<Array> {
        Array::from_bytes(self.dtype, self.shape, bytes)
    }
}

/// How one file is to be decoded.
#[derive(Clone, Copy)]
pub struct DecodeOptions<'a> {
    /// Which array to read from a file that holds several.
    pub key: Option<&'a str>,
    /// Whether a picture is turned as its EXIF data says.
    pub exif: bool,
    pub pixels: Pixels,
    /// Whether a text file may hold no numbers, or no bytes, as a list without rows does.
    pub allows_empty: bool,
    /// Whether the largest number of the dtype will be taken for white.
    pub needs_full_range: bool,
    /// What earlier parts have shown of the very same bytes.
    pub row_starts: Option<&'a RowStarts>,
    /// A part that has a place is shrunk by this factor.
    pub draft: usize,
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
            needs_full_range: false,
            row_starts: None,
            draft: 1,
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

/// A file of which any part can be read, whether it is in memory or open on a disk.
pub struct FileView<'a> {
    pub(super) reader: &'a dyn ReaderAt,
    pub(super) len: u64,
    whole: Option<&'a [u8]>,
}

impl<'a> FileView<'a> {
    pub(super) fn in_memory(bytes: &'a &[u8]) -> Self {
        Self {
            reader: bytes,
            len: bytes.len() as u64,
            whole: Some(bytes),
        }
    }

    pub(super) fn on_disk(file: &'a OpenFile) -> Self {
        Self {
            reader: file,
            len: file.len(),
            whole: None,
        }
    }

    /// All of it, if it is in memory. It is, except for a format that probes in parts.
    pub(super) fn whole(&self) -> Option<&'a [u8]> {
        self.whole
    }

    /// Fills `buffer` from `offset` on, as far as the file goes, and returns the filled part.
    pub(super) fn read_at<'b>(&self, offset: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let len = self.len.checked_sub(offset)?.min(buffer.len() as u64);
        let filled = &mut buffer[..len as usize];
        self.reader.read_exact_at(filled, offset).ok()?;
        Some(filled)
    }
}

/// More than deflate or LZW reach, even with eight pixels in a byte.
const MOST_PIXELS_PER_BYTE: u64 = 1 << 15;

/// A blank picture of 8192×8192 is read, however small its file is.
const ALWAYS_READ: u64 = 1 << 26;

/// That number grows with the limit on an array, by one pixel for so many bytes.
const LIMIT_BYTES_PER_PIXEL: u64 = 16;

/// Checks that a file of `file_len` bytes may stand for this many pixels, or numbers.
///
/// Most formats need some bytes for every few thousand pixels. Others can leave pixels out, or
/// describe any number of equal ones at no cost, and filling those in would take many seconds.
pub(super) fn check_expansion(pixels: usize, file_len: u64, limits: &Limits) -> Result<()> {
    let most = ALWAYS_READ
        .max(limits.array().bytes / LIMIT_BYTES_PER_PIXEL)
        .max(file_len.saturating_mul(MOST_PIXELS_PER_BYTE));
    if pixels as u64 <= most {
        return Ok(());
    }
    let cause = format!("a file of only {file_len} bytes declares {pixels} pixels");
    let needed = (pixels as u64).saturating_mul(LIMIT_BYTES_PER_PIXEL);
    Err(Error::new(ErrorKind::Limit, cause).with_help(format!(
        "if that size is right, raise --max-array-bytes (in Rust, Limits::array_bytes) to {needed}"
    )))
}
