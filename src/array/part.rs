//! A rectangle of an image's array, read without the rest.

use std::ops::Range;

use super::Array;

/// A rectangle of pixels.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Area {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Area {
    pub fn whole(height: usize, width: usize) -> Self {
        Self {
            rows: 0..height,
            columns: 0..width,
        }
    }
}

/// What is read when an [`Area`] is asked for. It may hold more than that.
pub(crate) struct Part {
    pub array: Array,
    /// `None` if the array is the whole image.
    pub place: Option<Place>,
}

/// Where a [`Part`] lies in its image.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub top: usize,
    pub left: usize,
    pub image_height: usize,
    pub image_width: usize,
}

impl Part {
    pub fn whole(array: Array) -> Self {
        Self { array, place: None }
    }
}
