//! The loop over rows for a pass that holds a warp.
//!
//! The [`Mapping`] says which part of a row is not padding, and where in the source that part lies.
//! A [`TapFinder`] turns this into indices and weights, and [`blend`] reads the [`SourcePixels`] at
//! them.

mod blend;
mod lens;
mod mapping;
mod source;
mod taps;

use std::ops::Range;

use bytemuck::Pod;

use self::blend::{blend_color_bytes, blend_color_planes, blend_floats, pick};
pub(super) use self::mapping::Mapping;
use self::source::{SourcePixels, Strides};
use self::taps::{TapFinder, Taps};
use super::pixel_ops::PixelOps;
use super::planes::{EmitPlanes, PlanarRow, are_color_bytes};
use super::{Band, SLACK};
use crate::array::{Area, Dtype};
use crate::error::Result;
use crate::geometry::Point;
use crate::geometry::runs::Runs;
use crate::runtime::memory::Row;
use crate::runtime::simd::vectorized;
use crate::task::values::IGNORED;

/// Gives `emit` each row of the result, channels last, with NaN for padding.
pub(super) fn numbers(
    mapping: &Mapping,
    source: &Band,
    ops: &PixelOps,
    has_holes: bool,
    emit: impl FnMut(&mut [f32]),
) -> Result<()> {
    let values = &source.values;
    let channels = values.channels();
    let area = mapping.source_area();

    // Bytes take a quarter of the cache that floats would, and have no holes.
    if are_color_bytes(values) && !ops.has_any_before_blend() {
        let bytes = if mapping.blends() {
            SourcePixels::stored(&area, source)?
        } else {
            // Picking reads whole vectors, and so needs the slack of a copy.
            SourcePixels::new(&area, channels, |first, row| {
                values.stored().read(source.element(first.y, first.x), row);
            })?
        };
        let blend = |taps: Taps<'_>, out: &mut [f32]| blend_color_bytes(&bytes, taps, out);
        return sample_numbers(mapping, &bytes, ops, blend, emit);
    }
    let floats = SourcePixels::new(&area, channels, |first, row| {
        values.read(source.element(first.y, first.x), row);
        ops.apply_before_blend(row);
    })?;
    let blend = |taps: Taps<'_>, out: &mut [f32]| blend_floats(&floats, taps, has_holes, out);
    sample_numbers(mapping, &floats, ops, blend, emit)
}

/// Gives `emit` each row of the result in planes. The source has three bytes for each pixel, and
/// the mapping blends.
pub(super) fn planes(mapping: &Mapping, source: &Band, emit: EmitPlanes<'_>) -> Result<()> {
    let bytes = SourcePixels::stored(&mapping.source_area(), source)?;
    let mut finder = TapFinder::new(mapping, bytes.area(), bytes.strides())?;
    let mut row = PlanarRow::new(mapping.size().width)?;
    let mut runs = Vec::new();
    for y in 0..mapping.size().height {
        finder.start_row(mapping, y, &mut runs);
        for columns in &runs {
            let taps = finder.linear(y, columns.clone());
            blend_color_planes(&bytes, taps, row.room_from(columns.start));
        }
        for plane in row.pixels() {
            pad_around(plane, &runs, 1, f32::NAN);
        }
        emit(row.pixels());
    }
    Ok(())
}

/// Computes each row with `blend`, or from the nearest pixels if the mapping does not blend.
fn sample_numbers<T: Pod>(
    mapping: &Mapping,
    source: &SourcePixels<'_, T>,
    ops: &PixelOps,
    blend: impl Fn(Taps<'_>, &mut [f32]),
    emit: impl FnMut(&mut [f32]),
) -> Result<()>
where
    f32: From<T>,
{
    let channels = source.strides().column;
    let finder = TapFinder::new(mapping, source.area(), source.strides())?;
    each_row(
        mapping,
        finder,
        channels,
        f32::NAN,
        emit,
        |finder, y, columns, out| {
            let x = columns.start;
            let len = columns.len() * channels;
            if mapping.blends() {
                blend(finder.linear(y, columns), out);
            } else {
                let lookahead = finder.lookahead(y);
                pick(source, finder.nearest(y, columns), lookahead, out);
            }
            ops.apply_after_blend(&mut out[..len], Point { x, y });
        },
    )
}

/// Gives `emit` each row of the result, with padding ignored.
pub(super) fn labels(mapping: &Mapping, source: &Band, emit: impl FnMut(&mut [u32])) -> Result<()> {
    if let Some(classes) = source.values.classes()
        && source.values.stored().dtype() == Dtype::U8
    {
        return byte_labels(mapping, source, classes as u32, emit);
    }
    let labels = SourcePixels::new(&mapping.source_area(), 1, |first, row| {
        let start = source.element(first.y, first.x);
        source.values.read_labels(start, row);
    })?;
    let finder = TapFinder::new(mapping, labels.area(), labels.strides())?;
    each_row(
        mapping,
        finder,
        1,
        IGNORED,
        emit,
        |finder, y, columns, out| {
            let lookahead = finder.lookahead(y);
            pick(&labels, finder.nearest(y, columns), lookahead, out);
        },
    )
}

/// As [`labels`] for bytes, of which only those that are picked are widened.
fn byte_labels(
    mapping: &Mapping,
    source: &Band,
    classes: u32,
    emit: impl FnMut(&mut [u32]),
) -> Result<()> {
    let bytes = SourcePixels::stored(&mapping.source_area(), source)?;
    let finder = TapFinder::new(mapping, bytes.area(), bytes.strides())?;
    each_row(
        mapping,
        finder,
        1,
        IGNORED,
        emit,
        |finder, y, columns, out| {
            let lookahead = finder.lookahead(y);
            pick(&bytes, finder.nearest(y, columns), lookahead, out);
            vectorized!(for label in out {
                *label = if *label < classes { *label } else { IGNORED };
            });
        },
    )
}

/// Moves the rows of masks. Only the pixels around where a mask's box goes are looked up.
pub(super) fn masks(mapping: &Mapping, masks: &mut [Runs]) -> Result<()> {
    let area = mapping.source_area();
    let width = area.columns.len();
    let mut finder = TapFinder::new(
        mapping,
        &area,
        Strides {
            column: 1,
            row: width,
        },
    )?;
    let (mut band, mut runs) = (Vec::new(), Vec::new());
    for mask in masks {
        let stored = std::mem::take(mask);
        let Some([columns, rows]) = stored.bounds() else {
            continue;
        };
        let top = rows.start.max(area.rows.start);
        band.clear();
        band.resize(
            rows.end.min(area.rows.end).saturating_sub(top) * width,
            false,
        );
        for run in stored
            .iter()
            .filter(|run| area.rows.contains(&(run.line as usize)))
        {
            let within = |x: u32| (x as usize).saturating_sub(area.columns.start).min(width);
            band[(run.line as usize - top) * width..][within(run.start)..within(run.end)]
                .fill(true);
        }
        let first = (top - area.rows.start) * width;
        let is_set = |&start: &u32| band.get((start as usize).wrapping_sub(first)) == Some(&true);
        let reached = mapping.area_showing(&Area { rows, columns });
        for y in reached.rows {
            finder.start_row(mapping, y, &mut runs);
            for run in &runs {
                let columns =
                    run.start.max(reached.columns.start)..run.end.min(reached.columns.end);
                if !columns.is_empty() {
                    mask.push_pixels((y, columns.start), finder.nearest(y, columns), is_set);
                }
            }
        }
    }
    Ok(())
}

/// Gives `emit` each row, after `compute` has filled the columns that are not padding.
///
/// `compute` gets the row's number, those columns, and room for them that ends in [`SLACK`].
fn each_row<T: Pod>(
    mapping: &Mapping,
    mut finder: TapFinder,
    channels: usize,
    padding: T,
    mut emit: impl FnMut(&mut [T]),
    mut compute: impl FnMut(&mut TapFinder, usize, Range<usize>, &mut [T]),
) -> Result<()> {
    let len = mapping.size().width * channels;
    let mut room = Row::zeroed(len + SLACK)?;
    let row: &mut [T] = bytemuck::cast_slice_mut(&mut room);
    let mut runs = Vec::new();
    for y in 0..mapping.size().height {
        finder.start_row(mapping, y, &mut runs);
        for run in &runs {
            let room = &mut row[run.start * channels..run.end * channels + SLACK];
            compute(&mut finder, y, run.clone(), room);
        }
        pad_around(&mut row[..len], &runs, channels, padding);
        emit(&mut row[..len]);
    }
    Ok(())
}

fn pad_around<T: Copy>(row: &mut [T], runs: &[Range<usize>], channels: usize, padding: T) {
    let mut end = 0;
    for run in runs {
        row[end..run.start * channels].fill(padding);
        end = run.end * channels;
    }
    row[end..].fill(padding);
}
