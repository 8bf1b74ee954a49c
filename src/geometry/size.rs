//! Sizes and positions with named parts, so that height and width cannot be taken for x and y.

use std::fmt;

/// The size of an image in pixels. The public API writes it as `[height, width]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    pub height: usize,
    pub width: usize,
}

/// A pixel of an image. The public API writes it as `[x, y]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub x: usize,
    pub y: usize,
}

/// One of the two ways across an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Horizontal,
    Vertical,
}

impl Size {
    /// The first two axes of a shape, if it has that many.
    pub fn of_shape(shape: &[usize]) -> Option<Self> {
        shape.first_chunk::<2>().copied().map(Self::from)
    }

    pub fn pixels(self) -> usize {
        self.height * self.width
    }

    pub fn is_empty(self) -> bool {
        self.height == 0 || self.width == 0
    }

    /// Both sides times `to / from`, rounded down.
    pub fn rescaled(self, from: usize, to: usize) -> Self {
        [self.height, self.width]
            .map(|side| side * to / from)
            .into()
    }

    /// The smallest size that covers both.
    pub fn at_least(self, other: Self) -> Self {
        Self {
            height: self.height.max(other.height),
            width: self.width.max(other.width),
        }
    }

    /// Whether a part of this size, with its top left pixel at `corner`, lies inside `whole`.
    pub fn fits_at(self, corner: Point, whole: Self) -> bool {
        corner.y.saturating_add(self.height) <= whole.height
            && corner.x.saturating_add(self.width) <= whole.width
    }
}

impl From<[usize; 2]> for Size {
    fn from([height, width]: [usize; 2]) -> Self {
        Self { height, width }
    }
}

impl From<Size> for [usize; 2] {
    fn from(size: Size) -> Self {
        [size.height, size.width]
    }
}

/// The height first, as in `480×640`.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×{}", self.height, self.width)
    }
}

/// The source pixel under the centre of a result, when a resize makes `from` pixels `to`.
///
/// It is ⌊(position + ½) · from / to⌋, in whole numbers so that nothing is rounded.
#[inline]
pub(crate) fn nearest_source(position: usize, from: usize, to: usize) -> usize {
    ((2 * position as u64 + 1) * from as u64 / (2 * to as u64)) as usize
}

/// The middle of each of `count` equal parts of `0..length`: the positions that a resize to `count`
/// takes, if it does not blend.
pub(crate) fn evenly_spaced(length: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |position| nearest_source(position, length, count))
}
