//! Why an HDF5 file is not read.

use hdf5_reader::error::Error as Hdf5Error;

use crate::error::{Error, ErrorKind};

const SAVE_PLAINLY: &str =
    "save a dataset of plain numbers in the file itself, with gzip, LZF or no compression";

pub(super) fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the HDF5 dataset {what}")).with_help(SAVE_PLAINLY)
}

pub(super) fn root_cause(mut error: &Hdf5Error) -> &Hdf5Error {
    while let Hdf5Error::Context { source, .. } = error {
        error = source;
    }
    error
}

/// The crate calls any unknown number unsupported. Only those that HDF5 defines are no damage.
pub(super) fn explain(error: Hdf5Error) -> Error {
    const VIRTUAL_LAYOUT: u8 = 3;
    const COMPLEX_CLASS: u8 = 11;
    let explained = match root_cause(&error) {
        Hdf5Error::InvalidMagic => Error::corrupt("this is not an HDF5 file"),
        Hdf5Error::UnsupportedLayoutClass(VIRTUAL_LAYOUT) => {
            unsupported("is virtual, or lies beside one that is")
        }
        Hdf5Error::UnsupportedDatatypeClass(COMPLEX_CLASS) => unsupported("holds complex numbers"),
        Hdf5Error::UnsupportedFilter(_) | Hdf5Error::UnsupportedEncoding(_) => {
            unsupported(format!("cannot be read ({error})"))
        }
        _ => Error::corrupt(format!("the HDF5 file is damaged ({error})")),
    };
    explained.with_source(error)
}
