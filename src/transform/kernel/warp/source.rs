//! The source pixels that a warp reads, and asking the processor for those of a later row.

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::array::Area;
use crate::error::{Error, Result};
use crate::geometry::Point;
use crate::runtime::memory;
use crate::runtime::memory::Scratch;
use crate::transform::kernel::{Band, SLACK};

/// The pixels of an area. One index finds a pixel, and fixed steps from it find its neighbours.
pub(super) struct SourcePixels<'a, T> {
    memory: Memory<'a>,
    area: Area,
    strides: Strides,
    element: PhantomData<T>,
}

enum Memory<'a> {
    /// Converted once, and laid out so that no tap is a special case. The last column and the last
    /// row are there twice, so every pixel has a neighbour to its right and one below. [`SLACK`]
    /// elements follow.
    Copied(Scratch),
    /// The stored bytes from the area's first pixel on. Beyond the area's last column and row lie
    /// other pixels, or nothing. They have a weight of 0, and no byte is NaN, so they do no harm.
    Stored(&'a [u8]),
}

/// How many elements apart neighbouring pixels are.
#[derive(Clone, Copy)]
pub(super) struct Strides {
    /// This is also the number of channels.
    pub column: usize,
    pub row: usize,
}

impl<'a> SourcePixels<'a, u8> {
    /// The bytes of a band that holds `area`, without a copy.
    pub fn stored(area: &Area, band: &'a Band) -> Result<Self> {
        let channels = band.values.channels();
        let strides = Strides {
            column: channels,
            row: band.values.shape()[1] * channels,
        };
        check_len(area.rows.len() * strides.row)?;
        let first = band.element(area.rows.start, area.columns.start);
        Ok(Self {
            memory: Memory::Stored(&band.values.stored().bytes()[first..]),
            area: area.clone(),
            strides,
            element: PhantomData,
        })
    }
}

impl<T: Pod> SourcePixels<'_, T> {
    /// `read` fills a row with the pixels of the image from a point on.
    pub fn new(area: &Area, channels: usize, read: impl Fn(Point, &mut [T])) -> Result<Self> {
        let row_len = area.columns.len() * channels;
        let strides = Strides {
            column: channels,
            row: row_len + channels,
        };
        let end = area.rows.len() * strides.row;
        check_len(end)?;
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
            memory: Memory::Copied(memory),
            area: area.clone(),
            strides,
            element: PhantomData,
        })
    }

    /// All elements, and those from the second row on. One index finds a pixel in the first, and
    /// the pixel below it in the second.
    pub fn upper_and_lower_rows(&self) -> [&[T]; 2] {
        let elements = match &self.memory {
            Memory::Copied(copy) => cast_slice(copy),
            Memory::Stored(bytes) => cast_slice(bytes),
        };
        [elements, elements.get(self.strides.row..).unwrap_or(&[])]
    }

    pub fn area(&self) -> &Area {
        &self.area
    }

    pub fn strides(&self) -> Strides {
        self.strides
    }
}

/// Taps count elements in 32 bits.
fn check_len(len: usize) -> Result<()> {
    if u32::try_from(len).is_ok() {
        return Ok(());
    }
    let cause = format!("a warp cannot read {len} values of one image");
    Err(Error::shape(cause).with_help("crop the image before the warp"))
}

/// One cache line holds the sources of several neighbouring pixels, so a few stand for all.
const PIXELS_PER_REQUEST: usize = 4;

/// How far the sources of a later row lie from those of the present one.
///
/// A turned row crosses many rows of the source. The processor cannot foresee those jumps, and
/// would wait for memory at each one.
#[derive(Clone, Copy)]
pub(super) struct Lookahead {
    elements: isize,
    row_stride: usize,
}

impl Lookahead {
    /// How many rows of the result later.
    pub const ROWS: usize = 3;

    /// From where a pixel has its source `now` to where the one below it will, each as `[x, y]`.
    pub fn new(now: [f64; 2], later: [f64; 2], strides: Strides) -> Self {
        let columns = (later[0] - now[0]).round();
        let rows = (later[1] - now[1]).round();
        Self {
            elements: (rows * strides.row as f64 + columns * strides.column as f64) as isize,
            row_stride: strides.row,
        }
    }

    /// Requests what lies that far from each of `starts`, and the row below it.
    #[inline(always)]
    pub fn request<T: Pod>(self, elements: &[T], starts: &[u32]) {
        for &start in starts.iter().step_by(PIXELS_PER_REQUEST) {
            let upper = (start as usize).wrapping_add_signed(self.elements);
            for index in [upper, upper.wrapping_add(self.row_stride)] {
                if let Some(element) = elements.get(index) {
                    memory::prefetch(&cast_slice(std::slice::from_ref(element))[..1]);
                }
            }
        }
    }
}
