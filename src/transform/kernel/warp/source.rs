//! A copy of the source pixels that a warp reads.

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::array::Area;
use crate::error::{Error, Result};
use crate::geometry::Point;
use crate::runtime::memory::Scratch;
use crate::transform::kernel::across::SLACK;

/// The pixels of an area, converted once, and laid out so that no tap is a special case.
///
/// The last column and the last row are there twice, so every pixel has a neighbour to its right
/// and one below. [`SLACK`] elements follow. Copying reads the stored rows in order, which the
/// processor foresees, whereas a warp jumps from row to row.
pub(super) struct Source<T> {
    memory: Scratch,
    area: Area,
    strides: Strides,
    element: PhantomData<T>,
}

/// How many elements apart neighbouring pixels are.
#[derive(Clone, Copy)]
pub(super) struct Strides {
    /// This is also the number of channels.
    pub column: usize,
    pub row: usize,
}

impl<T: Pod> Source<T> {
    /// `read` fills a row with the pixels of the image from a point on.
    pub fn new(area: &Area, channels: usize, read: impl Fn(Point, &mut [T])) -> Result<Self> {
        let row_len = area.columns.len() * channels;
        let strides = Strides {
            column: channels,
            row: row_len + channels,
        };
        let end = area.rows.len() * strides.row;
        if u32::try_from(end).is_err() {
            let cause = format!("a warp cannot read {end} values of one image");
            return Err(Error::shape(cause).with_help("crop the image before the warp"));
        }
        let mut memory = Scratch::new((end + strides.row + SLACK) * size_of::<T>())?;
        let elements: &mut [T] = cast_slice_mut(&mut memory);

        let x = area.columns.start;
        for (y, row) in area.rows.clone().zip(elements.chunks_mut(strides.row)) {
            read(Point { x, y }, &mut row[..row_len]);
            row.copy_within(row_len - channels..row_len, row_len);
        }
        elements.copy_within(end - strides.row..end, end);
        elements[end + strides.row..].fill(T::zeroed());
        Ok(Self {
            memory,
            area: area.clone(),
            strides,
            element: PhantomData,
        })
    }

    /// All elements, and those from the second row on. One index finds a pixel in the first, and
    /// the pixel below it in the second.
    pub fn upper_and_lower_rows(&self) -> [&[T]; 2] {
        let elements = cast_slice(&self.memory);
        [elements, &elements[self.strides.row..]]
    }

    pub fn area(&self) -> &Area {
        &self.area
    }

    pub fn strides(&self) -> Strides {
        self.strides
    }
}
