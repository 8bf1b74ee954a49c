//! What a pass does to single pixels, before or after it blends them.

use std::fmt;
use std::sync::Arc;

use super::color::{self, ColorOp, change_from_black};
use super::lines::Lines;
use super::noise::RowNoise;
use super::planes::{Planes, lend};
use super::vectors::{self, FlowLayout};
use crate::array::Area;
use crate::geometry::{Direction, Point, Size, Warp};
use crate::task::values::ColorRange;
use crate::task::{Scaling, Space};

/// A pixel's factors are repeated this often, so that multiplying a row is one flat loop.
const PIXELS_PER_TILE: usize = 64;

/// One change of each pixel on its own, as plain data.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PixelOp {
    /// By a factor for each channel.
    Multiply(Vec<f32>),
    Scale(Scaling),
    ToSpace(Space),
    UnitLength {
        channels: usize,
    },
    /// By a matrix, given by rows.
    TurnVectors([[f32; 3]; 3]),
    /// Into the depth that the camera sees after the inverse of `back`.
    TurnDepth {
        channels: usize,
        back: Warp,
    },
    /// By one affine warp of both images.
    TurnFlow {
        layout: FlowLayout,
        warp: Warp,
    },
    /// By the inverse of `back` at its start, and by `target` at its end.
    WarpFlow {
        layout: FlowLayout,
        back: Warp,
        target: Warp,
    },
    Color(ColorOp),
    ClampColors(ColorRange),
    Grayscale(ColorRange),
    Gamma {
        range: ColorRange,
        gamma: f32,
    },
    /// `std` is a share of the range.
    Noise {
        range: ColorRange,
        std: f32,
        seed: u64,
    },
    Erase {
        boxes: Vec<Area>,
        color: [f32; 3],
    },
    Function(PixelFunction),
}

impl PixelOp {
    /// Whether it only negates channels, so that the values still fit their stored dtype.
    pub fn only_negates(&self) -> bool {
        matches!(self, Self::Multiply(factors) if factors.iter().all(|it| it.abs() == 1.0))
    }

    fn depends_on_place(&self) -> bool {
        match self {
            Self::TurnDepth { .. } | Self::WarpFlow { .. } => true,
            Self::Noise { .. } | Self::Erase { .. } => true,
            Self::Function(function) => function.depends_on_place,
            Self::Multiply(_) | Self::Scale(_) | Self::ToSpace(_) => false,
            Self::UnitLength { .. } | Self::TurnVectors(_) | Self::TurnFlow { .. } => false,
            Self::Color(_) | Self::ClampColors(_) | Self::Grayscale(_) | Self::Gamma { .. } => {
                false
            }
        }
    }
}

/// A few words, for a plan that is printed.
impl fmt::Display for PixelOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Multiply(factors) => write!(f, "multiply by {factors:.3?}"),
            Self::Scale(Scaling { centre, spread, .. }) => {
                write!(f, "subtract {centre:.3?} and divide by {spread:.3?}")
            }
            Self::ToSpace(space) => write!(f, "take the {}", space.name()),
            Self::UnitLength { .. } => f.write_str("scale to unit length"),
            Self::TurnVectors(rows) => write!(f, "multiply by {rows:.3?}"),
            Self::TurnDepth { .. } => f.write_str("measure along the new optical axis"),
            Self::TurnFlow { .. } => f.write_str("rotate with the image"),
            Self::WarpFlow { .. } => f.write_str("move both ends with their images"),
            Self::Color(ColorOp::Level(_)) => f.write_str("shift black to 0"),
            Self::Color(ColorOp::Unlevel(_)) => f.write_str("shift black back"),
            Self::Color(ColorOp::Brightness { factor, .. }) => write!(f, "brightness {factor:.3}"),
            Self::Color(ColorOp::Contrast { factor, mean, .. }) => {
                write!(f, "contrast {factor:.3} about {mean:.3}")
            }
            Self::Color(ColorOp::Saturation { factor, .. }) => write!(f, "saturation {factor:.3}"),
            Self::Color(ColorOp::Hue { turn, .. }) => write!(f, "hue {turn:.3}"),
            Self::ClampColors(_) => f.write_str("clamp to black and white"),
            Self::Grayscale(_) => f.write_str("grayscale"),
            Self::Gamma { gamma, .. } => write!(f, "gamma {gamma:.3}"),
            Self::Noise { std, .. } => write!(f, "noise {std:.3}"),
            Self::Erase { color, .. } => write!(f, "erase with {color:.3?}"),
            Self::Function(_) => f.write_str("a step's own function"),
        }
    }
}

type RunFunction = dyn Fn(&mut [f32], PixelRun) + Send + Sync;

/// A user's own change of pixels.
#[derive(Clone)]
pub(crate) struct PixelFunction {
    change: Arc<RunFunction>,
    depends_on_place: bool,
}

impl PixelOp {
    pub fn function(change: impl Fn(&mut [f32]) + Send + Sync + 'static) -> Self {
        Self::Function(PixelFunction {
            change: Arc::new(move |pixels, _| change(pixels)),
            depends_on_place: false,
        })
    }

    pub fn function_of_place(
        change: impl Fn(&mut [f32], PixelRun) + Send + Sync + 'static,
    ) -> Self {
        Self::Function(PixelFunction {
            change: Arc::new(change),
            depends_on_place: true,
        })
    }
}

/// Nothing can tell whether two functions do the same.
impl PartialEq for PixelFunction {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

impl fmt::Debug for PixelFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PixelFunction").finish_non_exhaustive()
    }
}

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

/// An operation that is ready to run.
#[derive(Clone)]
struct Prepared {
    op: PixelOp,
    tiles: Tiles,
    /// How the step that asked for it numbered the rows and the columns of the result.
    rows: Numbering,
    columns: Numbering,
}

/// An operation's numbers, repeated for many pixels.
#[derive(Clone)]
enum Tiles {
    None,
    Factors(Vec<f32>),
    Lines(Arc<Lines>),
}

impl Prepared {
    fn new(op: PixelOp) -> Self {
        let tiles = match &op {
            PixelOp::Multiply(factors) => Tiles::Factors(factors.repeat(PIXELS_PER_TILE)),
            PixelOp::Scale(scaling) => {
                Tiles::Lines(Arc::new(Lines::new(&scaling.lines().collect::<Vec<_>>())))
            }
            _ => Tiles::None,
        };
        Self {
            op,
            tiles,
            rows: Numbering::UNCHANGED,
            columns: Numbering::UNCHANGED,
        }
    }

    /// Changes a run of pixels that begins at `start` and holds no padding.
    fn apply(&self, pixels: &mut [f32], start: Point) {
        let run = PixelRun {
            y: self.rows.at(start.y),
            columns: self.columns.starting_at(start.x),
        };
        match self.op {
            PixelOp::Multiply(_) | PixelOp::Scale(_) => match &self.tiles {
                Tiles::Factors(tile) => vectors::multiply_by_tile(pixels, tile),
                Tiles::Lines(lines) => lines.apply(pixels, |value| value),
                Tiles::None => unreachable!("both are prepared with tiles"),
            },
            PixelOp::ToSpace(space) => space.apply(pixels),
            PixelOp::UnitLength { channels } => vectors::to_unit_length(pixels, channels),
            PixelOp::TurnVectors(rows) => vectors::turn_vectors(pixels, rows),
            PixelOp::TurnDepth { channels, ref back } => {
                vectors::turn_depth(pixels, run, channels, back);
            }
            PixelOp::TurnFlow { layout, ref warp } => vectors::turn_flow(pixels, layout, warp),
            PixelOp::WarpFlow {
                layout,
                ref back,
                ref target,
            } => {
                vectors::warp_flow(pixels, run, layout, back, target);
            }
            PixelOp::Color(op) => op.apply(pixels),
            PixelOp::ClampColors(range) => color::clamp_to_range(range, pixels),
            PixelOp::Grayscale(range) => {
                change_from_black(range, pixels, |pixels, _| color::to_grey(pixels));
            }
            PixelOp::Gamma { range, gamma } => change_from_black(range, pixels, |values, white| {
                color::raise(values, white, gamma);
            }),
            PixelOp::Noise { range, std, seed } => {
                change_from_black(range, pixels, |values, white| {
                    RowNoise::new(seed, run.y()).add_to(values, &run, std * white);
                });
            }
            PixelOp::Erase { ref boxes, color } => {
                for area in boxes {
                    color::fill(pixels, run, area, color);
                }
            }
            PixelOp::Function(ref function) => (function.change)(pixels, run),
        }
    }
}

/// All the operations of a pass, in order.
#[derive(Clone, Default)]
pub(super) struct PixelOps {
    before_blend: Vec<Prepared>,
    after_blend: Vec<Prepared>,
}

impl PixelOps {
    pub fn push(&mut self, op: PixelOp) {
        self.after_blend.push(Prepared::new(op));
    }

    pub fn has_any_before_blend(&self) -> bool {
        !self.before_blend.is_empty()
    }

    pub fn has_any_after_blend(&self) -> bool {
        !self.after_blend.is_empty()
    }

    pub fn depend_on_place(&self) -> bool {
        self.after_blend.iter().any(|it| it.op.depends_on_place())
    }

    /// Whether [`apply_to_planes`](Self::apply_to_planes) runs all of them.
    pub fn suit_planes(&self) -> bool {
        let is_of_colors = |it: &Prepared| matches!(it.op, PixelOp::Color(_));
        self.before_blend.is_empty() && self.after_blend.iter().all(is_of_colors)
    }

    /// Makes those so far apply to source pixels. None of them may depend on its place.
    pub fn move_before_blend(&mut self) {
        debug_assert!(!self.depend_on_place());
        self.before_blend.append(&mut self.after_blend);
    }

    pub fn crop(&mut self, corner: Point) {
        for Prepared { rows, columns, .. } in &mut self.after_blend {
            *rows = rows.starting_at(corner.y);
            *columns = columns.starting_at(corner.x);
        }
    }

    pub fn flip(&mut self, direction: Direction, size: Size) {
        for Prepared { rows, columns, .. } in &mut self.after_blend {
            match direction {
                Direction::Horizontal => *columns = columns.flipped(size.width),
                Direction::Vertical => *rows = rows.flipped(size.height),
            }
        }
    }

    /// Changes a run of source pixels.
    pub fn apply_before_blend(&self, pixels: &mut [f32]) {
        for op in &self.before_blend {
            op.apply(pixels, Point { x: 0, y: 0 });
        }
    }

    /// Changes a run of the result that begins at `start` and holds no padding.
    pub fn apply_after_blend(&self, pixels: &mut [f32], start: Point) {
        for op in &self.after_blend {
            op.apply(pixels, start);
        }
    }

    /// Changes the colours of a row of the result.
    pub fn apply_to_planes(&self, planes: &mut Planes<'_>) {
        for prepared in &self.after_blend {
            if let PixelOp::Color(op) = prepared.op {
                op.apply(lend(planes));
            }
        }
    }
}
