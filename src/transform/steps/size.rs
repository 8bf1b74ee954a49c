//! The `size` of a step.

use serde::Deserialize;

use crate::error::{Error, Result};

/// `[height, width]`, or one number: the side of a square, or for a resize the shorter edge.
///
/// A step of your own reads one with `keys.required("size")`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Size(Sides);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "give a whole number, or [height, width]")]
enum Sides {
    One(usize),
    Both([usize; 2]),
}

impl From<usize> for Size {
    fn from(side: usize) -> Self {
        Self(Sides::One(side))
    }
}

impl From<[usize; 2]> for Size {
    fn from(sides: [usize; 2]) -> Self {
        Self(Sides::Both(sides))
    }
}

impl Size {
    /// The height and width. One number stands for both.
    pub fn sides(self) -> [usize; 2] {
        match self.0 {
            Sides::One(side) => [side; 2],
            Sides::Both(sides) => sides,
        }
    }

    /// The number, if only one was given.
    pub fn single(self) -> Option<usize> {
        match self.0 {
            Sides::One(side) => Some(side),
            Sides::Both(_) => None,
        }
    }

    pub(super) fn validate(self) -> Result<()> {
        self.validate_as("size")
    }

    /// Refuses an empty size, which was given as `key`.
    pub(super) fn validate_as(self, key: &str) -> Result<()> {
        if self.sides().contains(&0) {
            return Err(no_pixels(key));
        }
        Ok(())
    }
}

/// Refuses a `multiple_of` of 0.
pub(super) fn check_multiple(multiple_of: Option<usize>) -> Result<()> {
    if multiple_of == Some(0) {
        return Err(no_pixels("multiple_of"));
    }
    Ok(())
}

fn no_pixels(key: &str) -> Error {
    Error::config(format!("{key:?} cannot be 0")).with_help("give at least one pixel")
}
