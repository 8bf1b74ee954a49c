//! Refusing to write an array that a format cannot hold.

use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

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
