//! How a task's file becomes an array: all that a pack has already done, and records.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::settings::{Layout, Task};
use crate::format::Pixels;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reading {
    key: Option<String>,
    exif: bool,
    layout: Layout,
    pixels: Pixels,
}

impl Task {
    pub(crate) fn reading(&self) -> Reading {
        Reading { key: self.key.clone(), exif: self.exif, layout: self.layout, pixels: self.representation.pixels() }
    }
}

impl Reading {
    /// Whether both give the same arrays. Labels that are stored as indices are the same with or without `colors`.
    pub fn agrees_with(&self, other: &Self, are_indices: bool) -> bool {
        let of_labels = |pixels| matches!(pixels, Pixels::Indices | Pixels::IndicesOrColors);
        let same_pixels =
            self.pixels == other.pixels || are_indices && of_labels(self.pixels) && of_labels(other.pixels);
        same_pixels && (&self.key, self.exif, self.layout) == (&other.key, other.exif, other.layout)
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}
