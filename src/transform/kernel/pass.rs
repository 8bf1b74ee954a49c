//! The steps that run together, and the loop over rows that runs them.

use std::ops::Range;
use std::sync::Arc;

use super::across::{Across, SLACK};
use super::axis::{Axis, Taps};
use super::band::Band;
use super::interpolation::Interpolation;
use super::resample::{self, Window};
use crate::error::Result;
use crate::runtime::memory::Row;
use crate::task::values::IGNORED;

/// Changes the values of a run of pixels, each on its own.
type RowStep = Arc<dyn Fn(&mut [f32]) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Pass {
    /// Rows, then columns.
    pub axes: [Axis; 2],
    before_blend: Vec<RowStep>,
    after_blend: Vec<RowStep>,
    /// Whether pixels without data stay out of the blend.
    holes: bool,
}

impl Pass {
    pub fn new(size: [usize; 2]) -> Self {
        Self {
            axes: size.map(Axis::new),
            before_blend: Vec::new(),
            after_blend: Vec::new(),
            holes: false,
        }
    }

    pub fn size(&self) -> [usize; 2] {
        [self.axes[0].len(), self.axes[1].len()]
    }

    pub fn blends(&self) -> bool {
        self.axes.iter().any(Axis::blends)
    }

    pub fn is_padded(&self) -> bool {
        self.axes.iter().any(Axis::is_padded)
    }

    /// Whether a resize can still join this pass.
    pub fn takes(&self, interpolation: Interpolation) -> bool {
        interpolation == Interpolation::Nearest || !(self.blends() || self.is_padded())
    }

    /// With `holes`, pixels without data stay out of the blend.
    pub fn resize(&mut self, size: [usize; 2], interpolation: Interpolation, holes: bool) {
        if interpolation != Interpolation::Nearest {
            self.holes = holes;
            self.before_blend.append(&mut self.after_blend);
        }
        self.axes
            .iter_mut()
            .zip(size)
            .for_each(|(axis, len)| axis.resize(len, interpolation));
    }

    pub fn then(&mut self, step: RowStep) {
        self.after_blend.push(step);
    }

    /// The rows of the source that are read.
    pub fn source_rows(&self) -> Range<usize> {
        self.axes[0].span()
    }

    /// The stored bytes of each row of the result, if all that the pass does is choose rows and crop them.
    pub fn stored_rows<'a>(
        &self,
        source: &'a Band,
    ) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
        let changes = self.blends()
            || self.is_padded()
            || !self.after_blend.is_empty()
            || !self.before_blend.is_empty();
        let [rows, columns] = (!changes).then(|| self.axes.each_ref().map(Axis::taps))?;
        let region = source.region(&rows, &columns);
        columns
            .is_copy()
            .then(|| rows.sources.into_iter().map(move |row| region.row(row)))
    }

    /// Gives `emit` each row of the result, channels last, with NaN for padding.
    pub fn numbers(&self, source: &Band, mut emit: impl FnMut(&mut [f32])) -> Result<()> {
        let ([rows, columns], channels) = (
            self.axes.each_ref().map(Axis::taps),
            source.values.channels(),
        );
        let load = |row: usize, out: &mut [f32]| {
            source.values.read(
                source.element(rows.span.start + row, columns.span.start),
                out,
            );
            self.before_blend.iter().for_each(|step| step(out));
        };
        let (blends, copies, len) = (
            self.blends(),
            columns.is_copy(),
            columns.content.len() * channels,
        );
        let (region, dtype) = (
            source.region(&rows, &columns),
            source.values.stored().dtype(),
        );
        let is_as_stored = source.values.is_plain() && self.before_blend.is_empty();
        let (mut window, across) = (
            Window::new(&rows, columns.span.len() * channels)?,
            Across::new(&columns, channels),
        );
        self.each_row(source, (&rows, &columns), f32::NAN, &mut emit, |y, out| {
            if copies && !blends {
                load(rows.sources[y], &mut out[..len]);
            } else {
                let blended = match rows.of(y) {
                    (&[upper, lower], &[near, far]) if is_as_stored => window.blend_stored(
                        dtype,
                        [region.row(upper), region.row(lower)],
                        [near, far],
                    ),
                    taps => {
                        window.load(taps.0, load);
                        window.blend(taps)
                    }
                };
                across.run(blended, out);
                if self.holes && blends && resample::has_holes(&out[..len]) {
                    window.load(rows.of(y).0, load);
                    resample::mend_holes(&window, (&rows, y), &columns, channels, &mut out[..len]);
                }
            }
            self.after_blend
                .iter()
                .for_each(|step| step(&mut out[..len]));
        })
    }

    /// Gives `emit` each row of the result, with padding ignored.
    pub fn labels(&self, source: &Band, mut emit: impl FnMut(&mut [u32])) -> Result<()> {
        let [rows, columns] = self.axes.each_ref().map(Axis::taps);
        let (copies, len, across) = (
            columns.is_copy(),
            columns.span.len(),
            Across::new(&columns, 1),
        );
        let mut row = Row::zeroed(len + SLACK)?;
        self.each_row(source, (&rows, &columns), IGNORED, &mut emit, |y, out| {
            let start = source.element(rows.span.start + rows.sources[y], columns.span.start);
            if copies {
                source.values.read_labels(start, &mut out[..len]);
            } else {
                source
                    .values
                    .read_labels(start, bytemuck::cast_slice_mut(&mut row[..len]));
                across.run(&row, bytemuck::cast_slice_mut(out));
            }
        })
    }

    /// Lets `compute` fill what is not padding in each row, which it knows by its number in the content.
    /// What it gets ends in [`SLACK`].
    fn each_row<T: bytemuck::Pod>(
        &self,
        source: &Band,
        (rows, columns): (&Taps, &Taps),
        padding: T,
        emit: &mut impl FnMut(&mut [T]),
        mut compute: impl FnMut(usize, &mut [T]),
    ) -> Result<()> {
        let ([height, width], channels) = (self.size(), source.values.channels());
        let (mut row, region) = (
            Row::zeroed(width * channels + SLACK)?,
            source.region(rows, columns),
        );
        let (row, content): (&mut [T], _) = (
            bytemuck::cast_slice_mut(&mut row),
            columns.content.start * channels..columns.content.end * channels,
        );
        for y in 0..height {
            if rows.content.contains(&y) && !content.is_empty() {
                let y = y - rows.content.start;
                compute(y, &mut row[content.start..content.end + SLACK]);
                region.prefetch(rows, y);
                row[..content.start].fill(padding);
                row[content.end..width * channels].fill(padding);
            } else {
                row.fill(padding);
            }
            emit(&mut row[..width * channels]);
        }
        Ok(())
    }
}
