//! Where in the source each pixel of a result lies, for all the steps of a pass together.

use std::ops::Range;

use glam::{DMat3, DVec2, DVec3, dvec3};

use super::lens::{self, LensEnd, Places};
use crate::array::Area;
use crate::geometry::{Direction, LensMap, Point, Size, Warp};
use crate::transform::kernel::Interpolation;

/// A point halfway between two pixels is moved by this much, so that rounding errors do not decide
/// which of them is nearest. It goes to the right or down, as in a resize.
const TIE_BREAK: f64 = 1e-6;
/// A matrix entry this close to a whole number is taken as one. The cosine of 90° is 6e-17.
const ROUNDING_ERROR: f64 = 1e-10;

/// The points `(x, y)` for which `a·x + b·y + c` is not negative, as `(a, b, c)`.
type HalfPlane = DVec3;

#[derive(Clone, Debug)]
pub(in crate::transform::kernel) struct Mapping {
    size: Size,
    /// Takes a pixel of the result to the source.
    pub(super) to_source: DMat3,
    /// The pixels of the result that lie in all of these are not padding.
    borders: Vec<HalfPlane>,
    /// The source pixels that have not been cropped away. Taps are clamped to them.
    kept: Area,
    /// What is added to a source's x and y before they are rounded to the nearest pixel.
    pub(super) tie_break: [f64; 2],
    /// Whether each pixel of the result is one pixel of the source, and neighbours stay neighbours.
    moves_whole_pixels: bool,
    blends: bool,
    lens: Option<Box<LensEnd>>,
    /// Whether the next warp may show what lies outside the image as it stands.
    is_open: bool,
}

impl Mapping {
    pub fn new(size: Size) -> Self {
        Self {
            size,
            to_source: DMat3::IDENTITY,
            borders: Vec::new(),
            kept: Area {
                rows: 0..size.height,
                columns: 0..size.width,
            },
            tie_break: [0.0; 2],
            moves_whole_pixels: true,
            blends: false,
            lens: None,
            is_open: false,
        }
    }

    /// Takes the source for an image through this lens. It must come before any other step.
    pub fn undistort(&mut self, lens: LensMap, interpolation: Interpolation) {
        self.lens = Some(Box::new(LensEnd::Source(lens, self.size)));
        self.resample(DMat3::IDENTITY, self.size, interpolation);
    }

    /// Makes the result the image through this lens. No other step may follow.
    pub fn distort(&mut self, lens: LensMap, interpolation: Interpolation) {
        self.add_borders();
        self.resample(DMat3::IDENTITY, self.size, interpolation);
        self.lens = Some(Box::new(LensEnd::Result(lens)));
    }

    /// Lets the next warp show all that a lens has seen, also outside the image as it stands.
    pub fn open_frame(&mut self) {
        self.is_open = true;
    }

    pub(super) fn has_lens(&self) -> bool {
        self.lens.is_some()
    }

    /// Under a lens, finds the sources of row `y`, and gives the columns that it has filled.
    /// `numbers` has the number of each column.
    pub(super) fn bend_row(&self, y: usize, numbers: &[f64], places: Places<'_>) -> Range<usize> {
        match self.lens.as_deref() {
            Some(&LensEnd::Source(lens, size)) => {
                let columns = self.content_of_row(y);
                let places = Places {
                    xs: &mut places.xs[columns.clone()],
                    ys: &mut places.ys[columns.clone()],
                };
                let row = (&numbers[columns.clone()], y);
                lens::through_source_lens((lens, size), self.to_source, row, places);
                columns
            }
            Some(LensEnd::Result(lens)) => {
                lens::through_result_lens(lens, self.to_source, &self.borders, y, places);
                0..self.size.width
            }
            None => 0..0,
        }
    }

    /// The rectangle around the sources of all pixels behind a lens, unless one is not finite.
    /// A lens keeps neighbours together, so the outermost pixels decide.
    fn bent_extent(&self, lens: &LensMap) -> Option<Extent> {
        let mut extent = Extent::EMPTY;
        let (mut above, mut here) = (0..0, self.content_of_row(0));
        for y in 0..self.size.height {
            let is_last = y + 1 == self.size.height;
            let below = if is_last {
                0..0
            } else {
                self.content_of_row(y + 1)
            };
            let inner_start = (here.start + 1)
                .max(above.start)
                .max(below.start)
                .min(here.end);
            let inner_end = here.end.saturating_sub(1).min(above.end).min(below.end);
            for x in (here.start..inner_start).chain(inner_end.max(inner_start)..here.end) {
                let source = lens.distort(self.source_of(x, y));
                extent.include(Some(source).filter(|it| it[0].is_finite())?);
            }
            above = std::mem::replace(&mut here, below);
        }
        Some(extent)
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn blends(&self) -> bool {
        self.blends
    }

    pub fn is_padded(&self) -> bool {
        if let Some(LensEnd::Result(_)) = self.lens.as_deref() {
            let Size { height, width } = self.size;
            let (mut xs, mut ys) = (vec![0.0; width], vec![0.0; width]);
            return (0..height).any(|y| {
                self.bend_row(
                    y,
                    &[],
                    Places {
                        xs: &mut xs,
                        ys: &mut ys,
                    },
                );
                xs.iter().any(|x| x.is_nan())
            });
        }
        // Finding out for a lens would cost more than it saves.
        if self.has_lens() {
            return true;
        }
        // The content is convex, so it fills the image if it holds the four corners.
        let is_full = |y: usize| self.content_of_row(y).len() == self.size.width;
        !(is_full(0) && is_full(self.size.height.saturating_sub(1)))
    }

    pub fn crop(&mut self, corner: Point, size: Size) {
        self.move_whole_pixels(Warp::crop(corner).inverse().matrix, size);
    }

    pub fn flip(&mut self, direction: Direction) {
        self.move_whole_pixels(Warp::flip(direction, self.size).matrix, self.size);
    }

    pub fn pad(&mut self, size: Size) {
        let size = size.at_least(self.size);
        if size != self.size {
            self.add_borders();
            self.move_whole_pixels(DMat3::IDENTITY, size);
        }
    }

    pub fn resize(&mut self, size: Size, interpolation: Interpolation) {
        self.resample(Warp::resize(size, self.size).matrix, size, interpolation);
    }

    pub fn warp(&mut self, warp: &Warp, size: Size, interpolation: Interpolation) {
        self.add_borders();
        let back = warp.inverse().matrix;
        match as_whole_move(back) {
            Some(exact) => self.move_whole_pixels(exact, size),
            None => self.resample(back, size, interpolation),
        }
    }

    /// Makes padding of what lies outside the image as it stands.
    ///
    /// A point behind the camera has a negative third coordinate, which turns each comparison
    /// around. It then fails one of two opposite borders, and so needs no border of its own.
    fn add_borders(&mut self) {
        if std::mem::take(&mut self.is_open) {
            return self.borders.push(DVec3::Z);
        }
        let right = self.size.width as f64 - 0.5;
        let bottom = self.size.height as f64 - 0.5;
        self.borders.extend([
            dvec3(1.0, 0.0, 0.5),
            dvec3(-1.0, 0.0, right),
            dvec3(0.0, 1.0, 0.5),
            dvec3(0.0, -1.0, bottom),
        ]);
    }

    /// Adds a step. `back` takes a pixel from after it to before it.
    fn move_whole_pixels(&mut self, back: DMat3, size: Size) {
        self.to_source *= back;
        self.move_borders(back);
        self.size = size;
        if self.moves_whole_pixels {
            self.forget_cropped_pixels();
        }
    }

    /// Adds a step that samples between pixels. `back` takes a pixel from after it to before it.
    fn resample(&mut self, back: DMat3, size: Size, interpolation: Interpolation) {
        if self.moves_whole_pixels {
            self.tie_break = (self.to_source * dvec3(TIE_BREAK, TIE_BREAK, 0.0))
                .truncate()
                .into();
            self.moves_whole_pixels = false;
        }
        let nudge = DMat3::from_translation(DVec2::splat(TIE_BREAK));
        self.to_source *= back;
        self.move_borders(nudge * back);
        self.size = size;
        self.blends |= interpolation != Interpolation::Nearest;
    }

    fn move_borders(&mut self, back: DMat3) {
        for border in &mut self.borders {
            *border = back.transpose() * *border;
        }
    }

    fn forget_cropped_pixels(&mut self) {
        let last_x = self.size.width.saturating_sub(1);
        let last_y = self.size.height.saturating_sub(1);
        let mut extent = Extent::EMPTY;
        extent.include(self.source_of(0, 0));
        extent.include(self.source_of(last_x, last_y));
        self.kept = extent.pixels_within(&self.kept);
    }

    fn source_of(&self, x: usize, y: usize) -> [f64; 2] {
        Warp::from(self.to_source).apply(x as f64, y as f64)
    }

    /// The columns of the result's row `y` that are not padding.
    pub(super) fn content_of_row(&self, y: usize) -> Range<usize> {
        let mut first = 0.0_f64;
        let mut last = self.size.width as f64 - 1.0;
        for &DVec3 { x: a, y: b, z: c } in &self.borders {
            let at_zero = b * y as f64 + c;
            if a > 0.0 {
                first = first.max(-at_zero / a);
            } else if a < 0.0 {
                last = last.min(-at_zero / a);
            } else if at_zero < 0.0 {
                return 0..0;
            }
        }
        if first <= last {
            first.ceil() as usize..last as usize + 1
        } else {
            0..0
        }
    }

    /// Pixels of the result outside which none shows any of these `sources`.
    pub(super) fn area_showing(&self, sources: &Area) -> Area {
        let whole = Area::whole(self.size.height, self.size.width);
        if self.has_lens() {
            return whole;
        }
        let forward = self.to_source.inverse();
        let around = |range: &Range<usize>| [range.start as f64 - 1.0, range.end as f64];
        let mut extent = Extent::EMPTY;
        for (x, y) in around(&sources.columns)
            .into_iter()
            .flat_map(|x| around(&sources.rows).map(|y| (x, y)))
        {
            let corner = forward * dvec3(x, y, 1.0);
            if corner.z <= 0.0 {
                return whole;
            }
            extent.include([corner.x / corner.z, corner.y / corner.z]);
        }
        extent.pixels_within(&whole)
    }

    /// The source pixels that are read. There is always one, even if the result is all padding.
    pub fn source_area(&self) -> Area {
        if let Some(end) = self.lens.as_deref() {
            let extent = match end {
                LensEnd::Source(lens, _) => self.bent_extent(lens),
                LensEnd::Result(_) => None,
            };
            return extent.map_or(self.kept.clone(), |it| it.grown().pixels_within(&self.kept));
        }
        let mut extent = Extent::EMPTY;
        for y in 0..self.size.height {
            // A row is a straight line in the source, so its two ends decide.
            let content = self.content_of_row(y);
            if !content.is_empty() {
                extent.include(self.source_of(content.start, y));
                extent.include(self.source_of(content.end - 1, y));
            }
        }
        if !self.blends {
            extent.round(self.tie_break);
        }
        extent.pixels_within(&self.kept)
    }
}

/// The exact matrix, if this one only turns by quarters, mirrors, and shifts by whole pixels.
fn as_whole_move(matrix: DMat3) -> Option<DMat3> {
    // Dividing by the absolute value keeps what is behind the camera there.
    let matrix = matrix / matrix.z_axis.z.abs();
    let whole = DMat3::from_cols_array(&matrix.to_cols_array().map(f64::round));
    let is_whole = matrix.abs_diff_eq(whole, ROUNDING_ERROR);
    let [[xx, xy, _], [yx, yy, _], last_row] = Warp::from(whole).rows();
    let lengths = [xx, xy, yx, yy].map(f64::abs);
    let keeps_grid = lengths == [1.0, 0.0, 0.0, 1.0] || lengths == [0.0, 1.0, 1.0, 0.0];
    (is_whole && keeps_grid && last_row == [0.0, 0.0, 1.0]).then_some(whole)
}

/// The smallest rectangle around some points, each `[x, y]`.
struct Extent {
    lowest: [f64; 2],
    highest: [f64; 2],
}

impl Extent {
    const EMPTY: Self = Self {
        lowest: [f64::INFINITY; 2],
        highest: [f64::NEG_INFINITY; 2],
    };

    fn include(&mut self, point: [f64; 2]) {
        self.lowest = [0, 1].map(|axis| self.lowest[axis].min(point[axis]));
        self.highest = [0, 1].map(|axis| self.highest[axis].max(point[axis]));
    }

    /// With a pixel more on each side, for a curve that bulges between two points.
    fn grown(self) -> Self {
        Self {
            lowest: self.lowest.map(|it| it - 1.0),
            highest: self.highest.map(|it| it + 1.0),
        }
    }

    /// Moves its sides to the nearest pixels.
    fn round(&mut self, tie_break: [f64; 2]) {
        for corner in [&mut self.lowest, &mut self.highest] {
            *corner = [0, 1].map(|axis| (corner[axis] + tie_break[axis]).round());
        }
    }

    /// The pixels of `area` that the points lie on or between, and at least one.
    fn pixels_within(&self, area: &Area) -> Area {
        let along = |axis: usize, allowed: &Range<usize>| {
            let last_allowed = allowed.end.saturating_sub(1);
            // The casts turn a negative position into 0.
            let first = (self.lowest[axis] as usize).clamp(allowed.start, last_allowed);
            let last = (self.highest[axis].ceil() as usize).clamp(first, last_allowed);
            first..last + 1
        };
        Area {
            rows: along(1, &area.rows),
            columns: along(0, &area.columns),
        }
    }
}
