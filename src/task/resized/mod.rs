//! Stored arrays for values that have been resized, which a task decodes as it does its files.

mod camera;
mod image;
mod nearest;
mod precision;

pub(crate) use nearest::NearestPixels;

use crate::error::{Error, ErrorKind};

/// The advice for a task that cannot be stored resized.
pub(crate) const RESIZE_LATER: &str = "pack without --resize, and add a `resize` to the transforms";

fn cannot_store(reason: &str) -> Error {
    let cause = format!("it cannot be stored resized: {reason}");
    Error::new(ErrorKind::Unsupported, cause).with_help(RESIZE_LATER)
}
