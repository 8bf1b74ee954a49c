//! The `size` of a step.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::Transform;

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
    #[serde(skip)]
    OfBatch,
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct OrBatch(Size);

impl TryFrom<Value> for OrBatch {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let size = if value == "batch" {
            Ok(Size::BATCH)
        } else {
            serde_json::from_value(value)
        };
        size.map(Self)
            .map_err(|_| "give a whole number, or [height, width], or \"batch\"")
    }
}

/// A built-in step whose size may be [`Size::BATCH`].
pub(in crate::transform) trait HasSize: Transform + Clone {
    fn size_mut(&mut self) -> Option<&mut Size>;

    /// The same step with `shape` as its size, if it takes that of the batch.
    fn in_shape(&self, shape: [usize; 2]) -> Option<Arc<dyn Transform>> {
        let mut step = self.clone();
        *step.size_mut().filter(|size| **size == Size::BATCH)? = shape.into();
        Some(Arc::new(step))
    }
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
    /// For a built-in step: the one of the [`shapes`](crate::ReaderBuilder::shapes) that each batch
    /// draws. It has no [`sides`](Self::sides) of its own.
    pub const BATCH: Self = Self(Sides::OfBatch);

    /// The `size` of a built-in step, which may be `"batch"`.
    pub(super) fn optional(keys: &mut Keys) -> Result<Option<Self>> {
        Ok(keys.optional("size")?.map(|OrBatch(size)| size))
    }

    pub(super) fn required(keys: &mut Keys) -> Result<Self> {
        keys.required("size").map(|OrBatch(size)| size)
    }

    /// The height and width. One number stands for both.
    pub fn sides(self) -> [usize; 2] {
        match self.0 {
            Sides::One(side) => [side; 2],
            Sides::Both(sides) => sides,
            Sides::OfBatch => [0; 2],
        }
    }

    /// The number, if only one was given.
    pub fn single(self) -> Option<usize> {
        match self.0 {
            Sides::One(side) => Some(side),
            Sides::Both(_) | Sides::OfBatch => None,
        }
    }

    pub(super) fn validate(self) -> Result<()> {
        if self == Self::BATCH {
            return Ok(());
        }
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
