//! The loop over rows for steps that treat rows and columns each on their own.

use std::ops::Range;

use super::SLACK;
use super::across::Across;
use super::axis::{Axis, Taps};
use super::band::{Band, Region};
use super::interpolation::Interpolation;
use super::pixel_ops::PixelOps;
use super::planes::{self, EmitPlanes, PlanarRow, Planes};
use super::resample::{self, PlaneMender, Window};
use crate::array::Area;
use crate::error::Result;
use crate::geometry::{Direction, Point, Size};
use crate::runtime::memory::Row;
use crate::task::values::IGNORED;

/// Crops, flips, padding, nearest resizes and at most one blending resize.
#[derive(Clone)]
pub(super) struct Separable {
    rows: Axis,
    columns: Axis,
}

impl Separable {
    pub fn new(size: Size) -> Self {
        Self {
            rows: Axis::new(size.height),
            columns: Axis::new(size.width),
        }
    }

    /// The size of the result.
    fn size(&self) -> Size {
        Size {
            height: self.rows.len(),
            width: self.columns.len(),
        }
    }

    pub fn blends(&self) -> bool {
        self.rows.blends() || self.columns.blends()
    }

    pub fn is_padded(&self) -> bool {
        self.rows.is_padded() || self.columns.is_padded()
    }

    pub fn crop(&mut self, corner: Point, size: Size) {
        self.rows.crop(corner.y..corner.y + size.height);
        self.columns.crop(corner.x..corner.x + size.width);
    }

    pub fn pad(&mut self, size: Size) {
        self.rows.pad(size.height);
        self.columns.pad(size.width);
    }

    pub fn flip(&mut self, direction: Direction) {
        match direction {
            Direction::Horizontal => self.columns.flip(),
            Direction::Vertical => self.rows.flip(),
        }
    }

    /// Whether a resize can still join this pass.
    pub fn can_resize(&self, interpolation: Interpolation) -> bool {
        interpolation == Interpolation::Nearest || !(self.blends() || self.is_padded())
    }

    pub fn resize(&mut self, size: Size, interpolation: Interpolation) {
        self.rows.resize(size.height, interpolation);
        self.columns.resize(size.width, interpolation);
    }

    pub fn largest_draft(&self) -> usize {
        self.rows.largest_draft().min(self.columns.largest_draft())
    }

    pub fn start_from_draft(&mut self) {
        let factor = self.largest_draft();
        self.rows.start_from_draft(factor);
        self.columns.start_from_draft(factor);
    }

    pub fn draft(&self) -> usize {
        self.rows.draft()
    }

    /// The source pixels to read. There is always one, even if the result is all padding.
    pub fn source_area(&self) -> Area {
        let at_least_one = |span: Range<usize>| span.start..span.end.max(span.start + 1);
        Area {
            rows: at_least_one(self.rows.span()),
            columns: at_least_one(self.columns.span()),
        }
    }

    /// Moves the rows of masks. It must not blend.
    pub fn masks(&self, masks: &mut [crate::geometry::runs::Runs]) {
        super::masks::along_axes(&self.rows, &self.columns, masks);
    }

    /// The stored bytes of each row of the result, if the pass only chooses rows and crops them.
    pub fn stored_rows<'a>(
        &self,
        source: &'a Band,
    ) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
        if self.blends() || self.is_padded() {
            return None;
        }
        let Lookup {
            rows,
            columns,
            region,
            ..
        } = self.lookup(source);
        let stored_rows = rows.sources.into_iter().map(move |row| region.row(row));
        columns.is_copy().then_some(stored_rows)
    }

    /// Gives `emit` each row of the result, channels last, with NaN for padding.
    pub fn numbers(
        &self,
        source: &Band,
        ops: &PixelOps,
        has_holes: bool,
        emit: impl FnMut(&mut [f32]),
    ) -> Result<()> {
        let lookup = self.lookup(source);
        let Lookup {
            rows,
            columns,
            region,
            ..
        } = &lookup;
        let channels = source.values.channels();
        let dtype = source.values.stored().dtype();
        let len = columns.content.len() * channels;
        let only_copies = columns.is_copy() && !self.blends();
        let mends_holes = has_holes && self.blends();
        let blends_as_stored = source.values.is_plain() && !ops.has_any_before_blend();

        let load = |row: usize, out: &mut [f32]| {
            let start = source.element(rows.span.start + row, columns.span.start);
            source.values.read(start, out);
            ops.apply_before_blend(out);
        };
        let mut window = Window::new(rows, columns.span.len() * channels)?;
        let across = Across::new(columns, channels);
        let nearest_columns = (mends_holes && channels == 1).then(|| columns.only_nearest());
        let mut mender = nearest_columns.as_ref().map(PlaneMender::new).transpose()?;

        lookup.each_row(f32::NAN, emit, |y, out| {
            if only_copies {
                load(rows.sources[y], &mut out[..len]);
            } else {
                // Rows are blended first, and then the columns of that one row.
                let blended = match rows.of(y) {
                    (&[upper, lower], &[near, far]) if blends_as_stored => {
                        let stored = [region.row(upper), region.row(lower)];
                        window.blend_stored(dtype, stored, [near, far])
                    }
                    (sources, weights) => {
                        window.load(sources, load);
                        window.blend((sources, weights))
                    }
                };
                across.run(blended, out);
                if mends_holes && resample::has_holes(&out[..len]) {
                    let (sources, _) = rows.of(y);
                    window.load(sources, load);
                    let out = &mut out[..len];
                    match &mut mender {
                        Some(mender) => mender.mend(&window, (rows, y), columns, out),
                        None => resample::mend_holes(&window, (rows, y), columns, channels, out),
                    }
                }
            }
            let start = Point {
                x: columns.content.start,
                y: rows.content.start + y,
            };
            ops.apply_after_blend(&mut out[..len], start);
        })
    }

    /// Gives `emit` each row of the result in planes, from a source of three bytes for each pixel.
    pub fn planes(&self, source: &Band, emit: EmitPlanes<'_>) -> Result<()> {
        let Lookup {
            size,
            rows,
            columns,
            region,
            ..
        } = self.lookup(source);
        let mut row = PlanarRow::new(size.width)?;
        let across = Across::new(&columns, 1);
        if rows.width > 2 || !across.suits_planes() {
            return self.numbers(source, &PixelOps::default(), false, |pixels| {
                planes::split(pixels, row.pixels());
                emit(row.pixels());
            });
        }
        let copies_columns = columns.is_copy();
        let first_column = columns.content.start;
        let mut blended = PlanarRow::new(columns.span.len())?;
        let blend_rows = |y: usize, out: Planes<'_>| match rows.of(y) {
            (&[upper, lower], &[near, far]) => {
                planes::blend_and_split([region.row(upper), region.row(lower)], [near, far], out);
            }
            (sources, _) => planes::split(region.row(sources[0]), out),
        };

        for y in 0..size.height {
            if rows.content.contains(&y) && !columns.content.is_empty() {
                let y = y - rows.content.start;
                if copies_columns {
                    blend_rows(y, row.room_from(first_column));
                } else {
                    blend_rows(y, blended.pixels());
                    across.run_planes(blended.with_slack(), row.room_from(first_column));
                }
                region.prefetch(&rows, y);
                row.pad_around(columns.content.clone());
            } else {
                row.pad_around(0..0);
            }
            emit(row.pixels());
        }
        Ok(())
    }

    /// Gives `emit` each row of the result, with padding ignored.
    pub fn labels(&self, source: &Band, emit: impl FnMut(&mut [u32])) -> Result<()> {
        let lookup = self.lookup(source);
        let Lookup { rows, columns, .. } = &lookup;
        let only_copies = columns.is_copy();
        let len = columns.span.len();
        let across = Across::new(columns, 1);
        let mut row = Row::zeroed(len + SLACK)?;

        lookup.each_row(IGNORED, emit, |y, out| {
            let start = source.element(rows.span.start + rows.sources[y], columns.span.start);
            if only_copies {
                source.values.read_labels(start, &mut out[..len]);
            } else {
                // Choosing columns only moves bits, so labels can pass as floats.
                let labels = bytemuck::cast_slice_mut(&mut row[..len]);
                source.values.read_labels(start, labels);
                across.run(&row, bytemuck::cast_slice_mut(out));
            }
        })
    }

    fn lookup<'a>(&self, source: &'a Band) -> Lookup<'a> {
        let rows = self.rows.taps();
        let columns = self.columns.taps();
        Lookup {
            size: self.size(),
            channels: source.values.channels(),
            region: source.region(&rows, &columns),
            rows,
            columns,
        }
    }
}

/// Which stored pixels make each pixel of the result.
struct Lookup<'a> {
    size: Size,
    channels: usize,
    rows: Taps,
    columns: Taps,
    region: Region<'a>,
}

impl Lookup<'_> {
    /// Gives `emit` each row, after `compute` has filled the part of it that is not padding.
    ///
    /// `compute` gets the row's number among those that are not padding, and room that ends in
    /// [`SLACK`].
    fn each_row<T: bytemuck::Pod>(
        &self,
        padding: T,
        mut emit: impl FnMut(&mut [T]),
        mut compute: impl FnMut(usize, &mut [T]),
    ) -> Result<()> {
        let len = self.size.width * self.channels;
        let start = self.columns.content.start * self.channels;
        let end = self.columns.content.end * self.channels;
        let mut room = Row::zeroed(len + SLACK)?;
        let row: &mut [T] = bytemuck::cast_slice_mut(&mut room);
        for y in 0..self.size.height {
            if self.rows.content.contains(&y) && start < end {
                let y = y - self.rows.content.start;
                compute(y, &mut row[start..end + SLACK]);
                self.region.prefetch(&self.rows, y);
                row[..start].fill(padding);
                row[end..len].fill(padding);
            } else {
                row.fill(padding);
            }
            emit(&mut row[..len]);
        }
        Ok(())
    }
}
