//! How a task's file becomes an array: all that a pack has already done, and records.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::settings::{Layout, Task};
use crate::io::format::Pixels;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reading {
    key: Option<String>,
    layout: Layout,
    /// `None` if no file is a PNG or JPEG.
    pictures: Option<Pictures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Pictures {
    exif: bool,
    pixels: Pixels,
}

impl Task {
    pub(crate) fn reading(&self, has_pictures: bool) -> Reading {
        let pictures = has_pictures.then(|| Pictures {
            exif: self.exif,
            pixels: self.representation.pixels(),
        });
        Reading {
            key: self.key.clone(),
            layout: self.layout,
            pictures,
        }
    }
}

impl Reading {
    pub fn has_pictures(&self) -> bool {
        self.pictures.is_some()
    }

    /// Whether both give the same arrays. Labels that are stored as indices are the same with or without `colors`.
    pub fn agrees_with(&self, other: &Self, are_indices: bool) -> bool {
        let plainly = |pictures: Pictures| match pictures.pixels {
            Pixels::IndicesOrColors if are_indices => Pictures {
                pixels: Pixels::Indices,
                ..pictures
            },
            _ => pictures,
        };
        (&self.key, self.layout, self.pictures.map(plainly))
            == (&other.key, other.layout, other.pictures.map(plainly))
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}
