//! Why an OpenEXR file is not read.

use std::fmt::Display;

use crate::error::Error;
use crate::io::format::picture;

const NAME: &str = "OpenEXR file";

pub(super) fn damaged(cause: impl Display) -> Error {
    picture::damaged(NAME, cause)
}

pub(super) fn unsupported(cause: impl Display) -> Error {
    picture::unsupported(NAME, cause)
        .with_help("save it as a flat image with channels of full size, and ZIP or PIZ compression")
}

pub(super) fn damaged_by(error: exr::error::Error) -> Error {
    let refusal = match &error {
        exr::error::Error::NotSupported(cause) => unsupported(cause),
        _ => damaged(&error),
    };
    refusal.with_source(error)
}
