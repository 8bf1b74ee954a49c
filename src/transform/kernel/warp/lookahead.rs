//! Asking the processor for the source pixels of a later row.
//!
//! A turned row crosses many rows of the source. The processor cannot foresee those jumps, and
//! would wait for memory at each one.

use bytemuck::{Pod, cast_slice};

use super::source::Strides;
use crate::runtime::memory;

/// One cache line holds the sources of several neighbouring pixels, so a few stand for all.
const PIXELS_PER_REQUEST: usize = 4;

/// How far the sources of a later row lie from those of the present one.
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
