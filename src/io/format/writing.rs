//! Writing arrays as npy and npz files, and refusing an array that a format cannot hold.

use std::path::Path;

use super::{BUILT_IN_FORMATS, npy, npz};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::output;
use crate::wording;

/// The contents of an npy file, or of an npz file with the array under `key`.
pub(crate) fn write(
    path: &str,
    array: &Array,
    key: Option<&str>,
    deflate: bool,
) -> Result<Vec<u8>> {
    let contents = match BUILT_IN_FORMATS.split(path) {
        Some((_, "npy")) => npy::write(array),
        Some((_, "npz")) => npz::write(array, key, deflate),
        _ => Err(
            Error::new(ErrorKind::Unsupported, "only npy and npz can be written")
                .with_help("end the name in .npy or .npz"),
        ),
    };
    contents.map_err(|error| error.in_file(path))
}

/// Writes what [`write()`] gives. The file appears whole or not at all.
pub(crate) fn save(path: &Path, array: &Array, key: Option<&str>, deflate: bool) -> Result<()> {
    output::write(path, &write(&path.to_string_lossy(), array, key, deflate)?)
}

impl Array {
    /// Writes an npy or npz file, by the extension, as `numpy.save` and `numpy.savez` do.
    /// The file appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self, None, false)
    }

    /// As [`save`](Self::save), with an npz deflated as by `numpy.savez_compressed`.
    pub fn save_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self, None, true)
    }
}

/// The error for an array that is not what a `format` holds.
pub(super) fn cannot_hold(format: &str, holds: &str, array: &Array) -> Error {
    let dtype = array.dtype();
    let shape = wording::shape(array.shape());
    let cause = format!("a {format} file holds {holds}, not {dtype} {shape}");
    Error::new(ErrorKind::Unsupported, cause).with_help("write it as npy or npz")
}

/// A height or a width as a header holds it.
pub(super) fn side(pixels: usize) -> Result<u32> {
    u32::try_from(pixels).map_err(|_| {
        let cause = format!("this format cannot hold a side of {pixels} pixels");
        Error::new(ErrorKind::Unsupported, cause).with_help("write it as npy or npz")
    })
}
