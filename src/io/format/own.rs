//! Formats that users add.

use super::{DecodeOptions, Header};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// A file format of your own. Add it with [`Registry::format`](crate::Registry::format).
///
/// A reader first calls [`probe`](Self::probe), and refuses an array that is past its
/// [`Limits`](crate::Limits). Only then does it call [`decode`](Self::decode). It adds the file
/// and the task to your errors. Many threads call both methods, and either may be called more than
/// once for a file.
///
/// A file may be empty, cut short or damaged. Return [`ErrorKind::Corrupt`] for such a file, and
/// [`ErrorKind::Unsupported`] for a valid one that you do not read. A loader that skips bad
/// samples skips both, whereas a panic stops it.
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

    /// Text that changes whenever `decode` would give other values, such as a version number.
    /// Cached statistics are used only while it stays the same. Default: empty, and nothing is
    /// cached.
    fn fingerprint(&self) -> String {
        String::new()
    }
}

/// The header, if the limits allow its array.
pub(super) fn probe(
    format: &dyn Format,
    file: &[u8],
    options: &DecodeOptions<'_>,
) -> Result<Header> {
    let header = format.probe(file, options.key)?;
    header.byte_len(options.limits)?;
    Ok(header)
}

pub(super) fn read(format: &dyn Format, file: &[u8], options: &DecodeOptions<'_>) -> Result<Array> {
    let header = probe(format, file, options)?;
    let array = format.decode(file, options.key)?;
    if array.dtype() == header.dtype && array.shape() == header.shape {
        return Ok(array);
    }
    let cause = format!(
        "the format's probe gave {} {}, but it decoded {} {}",
        header.dtype,
        wording::shape(&header.shape),
        array.dtype(),
        wording::shape(array.shape())
    );
    Err(Error::new(ErrorKind::Shape, cause).with_help("make its `probe` and `decode` agree"))
}
