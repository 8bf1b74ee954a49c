//! Faults that every source words alike.

use crate::error::{Error, ErrorKind};

pub(super) fn name_is_not_utf8() -> Error {
    Error::new(ErrorKind::Unsupported, "the name is not UTF-8").with_help("rename the file")
}

pub(super) fn cut_short(needed: u64) -> Error {
    Error::corrupt(format!(
        "the file is cut short: it should have at least {needed} bytes"
    ))
}
