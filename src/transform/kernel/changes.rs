//! Changes of single pixels, which run before or after a pass blends.

use std::sync::Arc;

use super::planes::{Planes, lend};
use crate::geometry::{Direction, Point, Size};
use crate::runtime::simd::vectorized;

/// Changes the values of a run of whole pixels, each on its own.
type Change = Arc<dyn Fn(&mut [f32]) + Send + Sync>;
/// The same, for a change that depends on where the pixels lie.
type ChangeAt = Arc<dyn Fn(&mut [f32], PixelRun) + Send + Sync>;
/// The same as a [`Change`], for colours in planes.
type PlanarChange = Arc<dyn Fn(Planes<'_>) + Send + Sync>;

/// Gives the new red, green and blue of one pixel.
pub(crate) trait ColorChange:
    Fn([f32; 3]) -> [f32; 3] + Copy + Send + Sync + 'static
{
}

impl<F: Fn([f32; 3]) -> [f32; 3] + Copy + Send + Sync + 'static> ColorChange for F {}

/// Where a run of pixels lay in the image when a step asked to change them.
///
/// The pixels of a run are neighbours in one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PixelRun {
    y: usize,
    columns: Numbering,
}

impl PixelRun {
    /// The row of all its pixels.
    #[inline(always)]
    pub fn y(&self) -> usize {
        self.y
    }

    /// The column of the run's pixel `index`. Columns fall if a later step flips the image.
    #[inline(always)]
    pub fn x(&self, index: usize) -> usize {
        self.columns.at(index)
    }
}

/// The numbers that consecutive rows, or consecutive columns, had at an earlier step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Numbering {
    /// It is negative if padding was added and then flipped to the front.
    first: isize,
    /// 1 or −1.
    step: isize,
}

impl Numbering {
    const UNCHANGED: Self = Self { first: 0, step: 1 };

    #[inline(always)]
    fn at(self, position: usize) -> usize {
        self.starting_at(position).first as usize
    }

    #[inline(always)]
    fn starting_at(self, position: usize) -> Self {
        let first = self.first + self.step * position as isize;
        Self { first, ..self }
    }

    fn flipped(self, len: usize) -> Self {
        Self {
            first: self.first + self.step * (len as isize - 1),
            step: -self.step,
        }
    }
}

#[derive(Clone)]
enum LateChange {
    Anywhere(Change),
    /// One change of colours, in both forms.
    Colors {
        of_pixels: Change,
        of_planes: PlanarChange,
    },
    At {
        change: ChangeAt,
        rows: Numbering,
        columns: Numbering,
    },
}

/// All the changes of a pass, in order.
#[derive(Clone, Default)]
pub(super) struct Changes {
    before_blend: Vec<Change>,
    after_blend: Vec<LateChange>,
}

impl Changes {
    pub fn push(&mut self, change: Change) {
        self.after_blend.push(LateChange::Anywhere(change));
    }

    /// Adds a change of colours. It must leave NaN as it is, since it may be given padding.
    pub fn push_colors(&mut self, change: impl ColorChange) {
        self.after_blend.push(LateChange::Colors {
            of_pixels: Arc::new(move |pixels| recolor_pixels(pixels, change)),
            of_planes: Arc::new(move |planes| recolor_planes(planes, change)),
        });
    }

    /// Whether [`apply_to_planes`](Self::apply_to_planes) makes all the changes.
    pub fn suit_planes(&self) -> bool {
        let is_of_colors = |change: &LateChange| matches!(change, LateChange::Colors { .. });
        self.before_blend.is_empty() && self.after_blend.iter().all(is_of_colors)
    }

    /// Changes the colours of a row of the result.
    pub fn apply_to_planes(&self, planes: &mut Planes<'_>) {
        for change in &self.after_blend {
            if let LateChange::Colors { of_planes, .. } = change {
                of_planes(lend(planes));
            }
        }
    }

    pub fn push_at(&mut self, change: ChangeAt) {
        self.after_blend.push(LateChange::At {
            change,
            rows: Numbering::UNCHANGED,
            columns: Numbering::UNCHANGED,
        });
    }

    pub fn has_any_before_blend(&self) -> bool {
        !self.before_blend.is_empty()
    }

    pub fn has_any_after_blend(&self) -> bool {
        !self.after_blend.is_empty()
    }

    pub fn depend_on_place(&self) -> bool {
        let is_placed = |change: &LateChange| matches!(change, LateChange::At { .. });
        self.after_blend.iter().any(is_placed)
    }

    /// Makes the changes so far apply to source pixels. None of them may depend on its place.
    pub fn move_before_blend(&mut self) {
        debug_assert!(!self.depend_on_place());
        for change in self.after_blend.drain(..) {
            match change {
                LateChange::Anywhere(change) => self.before_blend.push(change),
                LateChange::Colors { of_pixels, .. } => self.before_blend.push(of_pixels),
                LateChange::At { .. } => {}
            }
        }
    }

    pub fn crop(&mut self, corner: Point) {
        for change in &mut self.after_blend {
            if let LateChange::At { rows, columns, .. } = change {
                *rows = rows.starting_at(corner.y);
                *columns = columns.starting_at(corner.x);
            }
        }
    }

    pub fn flip(&mut self, direction: Direction, size: Size) {
        for change in &mut self.after_blend {
            if let LateChange::At { rows, columns, .. } = change {
                match direction {
                    Direction::Horizontal => *columns = columns.flipped(size.width),
                    Direction::Vertical => *rows = rows.flipped(size.height),
                }
            }
        }
    }

    /// Changes a run of source pixels.
    pub fn apply_before_blend(&self, pixels: &mut [f32]) {
        for change in &self.before_blend {
            change(pixels);
        }
    }

    /// Changes a run of the result that begins at `start` and holds no padding.
    pub fn apply_after_blend(&self, pixels: &mut [f32], start: Point) {
        for change in &self.after_blend {
            match change {
                LateChange::Anywhere(change) => change(pixels),
                LateChange::Colors { of_pixels, .. } => of_pixels(pixels),
                LateChange::At {
                    change,
                    rows,
                    columns,
                } => {
                    let run = PixelRun {
                        y: rows.at(start.y),
                        columns: columns.starting_at(start.x),
                    };
                    change(pixels, run);
                }
            }
        }
    }
}

fn recolor_pixels(pixels: &mut [f32], change: impl ColorChange) {
    vectorized!(for pixel in pixels.as_chunks_mut().0 {
        *pixel = change(*pixel);
    });
}

fn recolor_planes([reds, greens, blues]: Planes<'_>, change: impl ColorChange) {
    vectorized!(
        for ((red, green), blue) in reds.iter_mut().zip(greens).zip(blues) {
            [*red, *green, *blue] = change([*red, *green, *blue]);
        }
    );
}
