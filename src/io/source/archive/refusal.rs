//! Why an archive is not read.

use crate::error::{Error, ErrorKind};

pub(super) fn no_random_access() -> Error {
    let cause = "this archive is compressed as a whole, so its files cannot be read in any order";
    Error::new(ErrorKind::Unsupported, cause).with_help("unpack it to a folder or a plain .tar")
}

pub(super) fn no_archive() -> Error {
    let cause = "a dataset's root is a folder, a .zip or a .tar, and this is another file";
    Error::config(cause).with_help(
        "give the folder that holds the tasks; a manifest elsewhere goes after --manifest",
    )
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the archive is cut short or damaged ({cause})"))
}

pub(super) fn damaged_by(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    damaged(&error).with_source(error)
}
