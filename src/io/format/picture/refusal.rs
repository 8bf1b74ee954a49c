//! Why a picture is not read, in the same words for every format.

use std::fmt::Display;

use crate::error::{Error, ErrorKind};

pub(crate) fn damaged(format: &str, cause: impl Display) -> Error {
    Error::corrupt(format!("the {format} is cut short or damaged ({cause})"))
}

pub(crate) fn unsupported(format: &str, cause: impl Display) -> Error {
    let cause = format!("this kind of {format} is not supported ({cause})");
    Error::new(ErrorKind::Unsupported, cause).with_help("convert it to PNG")
}

#[cfg(feature = "pictures")]
pub(crate) fn animation(format: &str) -> Error {
    unsupported(format, "it is an animation").with_help("save each frame as a file of its own")
}

#[cfg(feature = "pictures")]
pub(crate) fn refused_by(format: &str, error: image::ImageError) -> Error {
    let refusal = match &error {
        image::ImageError::Unsupported(cause) => unsupported(format, cause),
        _ => damaged(format, &error),
    };
    refusal.with_source(error)
}
