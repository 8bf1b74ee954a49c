//! Finds the source pixels and weights for a row of the result.

use std::ops::Range;

use glam::{DMat3, dvec2, dvec3};

use super::lens::{Places, find_runs};
use super::mapping::Mapping;
use super::source::{Lookahead, Strides};
use crate::array::Area;
use crate::error::Result;
use crate::geometry::Warp;
use crate::runtime::memory::{Row, zeroed};
use crate::runtime::simd::vectorized;

/// From 2⁵² on, neighbouring f64 values are 1 apart, so the lowest bits count whole numbers.
const FIRST_WITHOUT_FRACTION: f64 = 4_503_599_627_370_496.0;

/// The taps of a run of pixels.
#[derive(Clone, Copy)]
pub(super) struct Taps<'a> {
    /// Where the upper left of each pixel's four sources starts.
    pub starts: &'a [u32],
    /// The weight of the two sources on the right.
    pub right: &'a [f32],
    /// The weight of the two lower sources.
    pub down: &'a [f32],
    /// The values of `right` and of `down` above which those sources are the nearer ones.
    pub halfway: [f32; 2],
    pub lookahead: Lookahead,
}

impl<'a> Taps<'a> {
    /// The taps of `len` pixels at a time.
    #[inline(always)]
    pub fn chunks(self, len: usize) -> impl Iterator<Item = Self> + 'a {
        let weights = self.right.chunks(len).zip(self.down.chunks(len));
        let chunks = self.starts.chunks(len).zip(weights);
        chunks.map(move |(starts, (right, down))| Self {
            starts,
            right,
            down,
            ..self
        })
    }
}

/// Computes taps, counted from the first pixel of the area that is read.
pub(super) struct TapFinder {
    to_area: DMat3,
    grid: Grid,
    strides: Strides,
    /// The number of each column of the result, which is faster to load than to convert.
    columns: Vec<f64>,
    starts: Vec<u32>,
    right: Row,
    down: Row,
    /// Under a lens, the source's x and y for each column of the present row. Otherwise empty.
    bent: [Vec<f64>; 2],
    /// Where the area starts in the source.
    corner: [f64; 2],
}

/// The area that is read, in the numbers that the loops need.
#[derive(Clone, Copy)]
struct Grid {
    last_x: f64,
    last_y: f64,
    column_stride: f64,
    row_stride: f64,
    tie_break: [f64; 2],
}

/// A row of the result as a line in the source, in homogeneous coordinates.
#[derive(Clone, Copy)]
struct SourceLine {
    origin: [f64; 3],
    step: [f64; 3],
}

impl TapFinder {
    pub fn new(mapping: &Mapping, area: &Area, strides: Strides) -> Result<Self> {
        let corner = dvec2(area.columns.start as f64, area.rows.start as f64);
        let shift = DMat3::from_translation(-corner);
        let mut to_area = shift * mapping.to_source;
        if Warp::from(to_area).is_affine() {
            to_area /= to_area.z_axis.z;
        }
        let width = mapping.size().width;
        let mut columns = zeroed(width)?;
        for (x, column) in columns.iter_mut().enumerate() {
            *column = x as f64;
        }
        let places = || zeroed(if mapping.has_lens() { width } else { 0 });
        Ok(Self {
            bent: [places()?, places()?],
            corner: corner.into(),
            to_area,
            grid: Grid {
                last_x: area.columns.len() as f64 - 1.0,
                last_y: area.rows.len() as f64 - 1.0,
                column_stride: strides.column as f64,
                row_stride: strides.row as f64,
                tie_break: mapping.tie_break,
            },
            strides,
            columns,
            starts: zeroed(width)?,
            right: Row::zeroed(width)?,
            down: Row::zeroed(width)?,
        })
    }

    /// Turns to row `y`, and sets `runs` to its columns that are not padding. Only a lens can give
    /// more than one run.
    pub fn start_row(&mut self, mapping: &Mapping, y: usize, runs: &mut Vec<Range<usize>>) {
        runs.clear();
        if mapping.has_lens() {
            let [xs, ys] = &mut self.bent;
            let columns = mapping.bend_row(y, &self.columns, Places { xs, ys });
            find_runs(xs, columns, runs);
        } else {
            runs.push(mapping.content_of_row(y));
        }
        runs.retain(|run| !run.is_empty());
    }

    fn line(&self, y: usize) -> SourceLine {
        SourceLine {
            origin: (self.to_area * dvec3(0.0, y as f64, 1.0)).into(),
            step: self.to_area.x_axis.into(),
        }
    }

    /// The way from the sources of row `y` to those of a later row.
    pub fn lookahead(&self, y: usize) -> Lookahead {
        let middle = self.columns.len() as f64 / 2.0;
        let source_of = |y| self.line(y).at::<false>(middle);
        Lookahead::new(source_of(y), source_of(y + Lookahead::ROWS), self.strides)
    }

    /// Where the nearest source starts, for each of these columns of row `y`.
    pub fn nearest(&mut self, y: usize, columns: Range<usize>) -> &[u32] {
        let line = self.line(y);
        let starts = &mut self.starts[..columns.len()];
        if let Some(places) = bent_places(&self.bent, self.corner, &columns) {
            find_nearest(places, self.grid, starts);
        } else if Warp::from(self.to_area).is_affine() {
            find_nearest(
                line.places::<true>(&self.columns[columns]),
                self.grid,
                starts,
            );
        } else {
            find_nearest(
                line.places::<false>(&self.columns[columns]),
                self.grid,
                starts,
            );
        }
        starts
    }

    /// The taps of a linear blend, for these columns of row `y`.
    pub fn linear(&mut self, y: usize, columns: Range<usize>) -> Taps<'_> {
        let line = self.line(y);
        let lookahead = self.lookahead(y);
        let starts = &mut self.starts[..columns.len()];
        let right = &mut self.right[..columns.len()];
        let down = &mut self.down[..columns.len()];
        let numbers = &self.columns[columns.clone()];
        if let Some(places) = bent_places(&self.bent, self.corner, &columns) {
            find_linear(places, self.grid, starts, right, down);
        } else if Warp::from(self.to_area).is_affine() {
            find_linear(line.places::<true>(numbers), self.grid, starts, right, down);
        } else {
            find_linear(
                line.places::<false>(numbers),
                self.grid,
                starts,
                right,
                down,
            );
        }
        Taps {
            starts,
            right,
            down,
            halfway: self.grid.tie_break.map(|nudge| (0.5 - nudge) as f32),
            lookahead,
        }
    }
}

/// The places in the area of some columns of the present row, if there is a lens.
fn bent_places<'a>(
    [xs, ys]: &'a [Vec<f64>; 2],
    [left, top]: [f64; 2],
    columns: &Range<usize>,
) -> Option<impl Iterator<Item = [f64; 2]> + use<'a>> {
    let places = xs.get(columns.clone())?.iter().zip(&ys[columns.clone()]);
    Some(places.map(move |(x, y)| [x - left, y - top]))
}

fn find_nearest(places: impl Iterator<Item = [f64; 2]>, grid: Grid, starts: &mut [u32]) {
    vectorized!(for (start, [x, y]) in starts.iter_mut().zip(places) {
        let x = clamp(x + grid.tie_break[0], grid.last_x).round_ties_even();
        let y = clamp(y + grid.tie_break[1], grid.last_y).round_ties_even();
        *start = grid.start_of(x, y);
    });
}

fn find_linear(
    places: impl Iterator<Item = [f64; 2]>,
    grid: Grid,
    starts: &mut [u32],
    right: &mut [f32],
    down: &mut [f32],
) {
    vectorized!({
        let weights = right.iter_mut().zip(down);
        for ((start, [x, y]), (right, down)) in starts.iter_mut().zip(places).zip(weights) {
            let x = clamp(x, grid.last_x);
            let y = clamp(y, grid.last_y);
            let left = x.floor();
            let top = y.floor();
            *start = grid.start_of(left, top);
            *right = (x - left) as f32;
            *down = (y - top) as f32;
        }
    });
}

impl SourceLine {
    fn places<const IS_AFFINE: bool>(self, columns: &[f64]) -> impl Iterator<Item = [f64; 2]> {
        columns.iter().map(
            #[inline(always)]
            move |&column| self.at::<IS_AFFINE>(column),
        )
    }

    #[inline(always)]
    fn at<const IS_AFFINE: bool>(self, column: f64) -> [f64; 2] {
        let x = self.origin[0] + self.step[0] * column;
        let y = self.origin[1] + self.step[1] * column;
        if IS_AFFINE {
            return [x, y];
        }
        let inverse_scale = 1.0 / (self.origin[2] + self.step[2] * column);
        [x * inverse_scale, y * inverse_scale]
    }
}

impl Grid {
    #[inline(always)]
    fn start_of(self, x: f64, y: f64) -> u32 {
        whole_to_u32(y * self.row_stride + x * self.column_stride)
    }
}

/// `whole as u32`, without the checks of range that keep a cast from being vectorized.
#[inline(always)]
fn whole_to_u32(whole: f64) -> u32 {
    (whole + FIRST_WITHOUT_FRACTION).to_bits() as u32
}

/// Brings any position, even NaN, between 0 and `last`. Each comparison is one instruction.
#[inline(always)]
fn clamp(position: f64, last: f64) -> f64 {
    let position = if position > 0.0 { position } else { 0.0 };
    if position < last { position } else { last }
}
