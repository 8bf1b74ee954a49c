//! Why a TIFF is not read.

use std::fmt::Display;

use crate::error::Error;
use crate::io::format::picture;

pub(super) const NAME: &str = "TIFF";

pub(super) fn damaged(cause: impl Display) -> Error {
    picture::damaged(NAME, cause)
}

pub(super) fn unsupported(feature: impl Display) -> Error {
    picture::unsupported(NAME, format!("it has {feature}")).with_help(
        "save it as a TIFF of greys, RGB or bands, with whole bytes for each number, \
         and with deflate, LZW, JPEG or no compression",
    )
}
