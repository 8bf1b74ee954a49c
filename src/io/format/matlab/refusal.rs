//! Why a MATLAB file is not read.

use crate::error::{Error, ErrorKind};

pub(super) fn unsupported(path: &str, what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{path:?} is {what}"))
        .with_help("name or save a full array of real numbers or logicals")
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the MATLAB file is cut short or damaged ({cause})"))
}
