//! The loop over rows for a pass that holds a warp.

mod mapping;
mod taps;

use std::ops::Range;

pub(super) use self::mapping::Mapping;
use self::taps::{Strides, TapFinder};
use super::across::SLACK;
use super::changes::Changes;
use super::{Band, Interpolation};
use crate::error::Result;
use crate::geometry::Point;
use crate::runtime::memory::{Row, zeroed};
use crate::task::values::IGNORED;

/// Whether a warp can sample with this interpolation.
pub(super) fn can_sample(interpolation: Interpolation) -> bool {
    matches!(
        interpolation,
        Interpolation::Nearest | Interpolation::Linear
    )
}

/// Gives `emit` each row of the result, channels last, with NaN for padding.
pub(super) fn numbers(
    mapping: &Mapping,
    source: &Band,
    changes: &Changes,
    has_holes: bool,
    emit: impl FnMut(&mut [f32]),
) -> Result<()> {
    let channels = source.values.channels();
    let area = mapping.source_area();
    let strides = Strides {
        column: channels,
        row: area.columns.len() * channels,
    };
    let mut pixels: Vec<f32> = zeroed(area.rows.len() * strides.row)?;
    for (y, row) in area.rows.clone().zip(pixels.chunks_mut(strides.row)) {
        let start = source.element(y, area.columns.start);
        source.values.read(start, row);
        changes.apply_before_blend(row);
    }
    let right_step = strides.column * usize::from(area.columns.len() > 1);
    let down_step = strides.row * usize::from(area.rows.len() > 1);
    let steps = [0, right_step, down_step, down_step + right_step];
    let halfway = mapping.tie_break.map(|nudge| (0.5 - nudge) as f32);
    let is_whole = |pixel: &[f32]| pixel.iter().all(|value| value.is_finite());

    let mut finder = TapFinder::new(mapping, &area, strides)?;
    each_row(mapping, channels, f32::NAN, emit, |y, columns, out| {
        let first = Point {
            x: columns.start,
            y,
        };
        let out = &mut out[..columns.len() * channels];
        if mapping.blends() {
            let taps = finder.linear(y, columns);
            for (x, pixel) in out.chunks_mut(channels).enumerate() {
                let sources = steps.map(|step| &pixels[taps.starts[x] + step..][..channels]);
                let right = taps.right[x];
                let lower = taps.lower[x];
                let nearest = usize::from(right > halfway[0]) + 2 * usize::from(lower > halfway[1]);
                if has_holes && !is_whole(sources[nearest]) {
                    pixel.fill(f32::NAN);
                    continue;
                }
                let weights = [
                    (1.0 - right) * (1.0 - lower),
                    right * (1.0 - lower),
                    (1.0 - right) * lower,
                    right * lower,
                ];
                let mut total = 0.0;
                pixel.fill(0.0);
                for (source, weight) in sources.into_iter().zip(weights) {
                    if !has_holes || is_whole(source) {
                        total += weight;
                        for (sum, value) in pixel.iter_mut().zip(source) {
                            *sum += weight * value;
                        }
                    }
                }
                for sum in pixel {
                    *sum /= total;
                }
            }
        } else {
            for (pixel, &start) in out.chunks_mut(channels).zip(finder.nearest(y, columns)) {
                pixel.copy_from_slice(&pixels[start..][..channels]);
            }
        }
        changes.apply_after_blend(out, first);
    })
}

/// Gives `emit` each row of the result, with padding ignored.
pub(super) fn labels(mapping: &Mapping, source: &Band, emit: impl FnMut(&mut [u32])) -> Result<()> {
    let area = mapping.source_area();
    let strides = Strides {
        column: 1,
        row: area.columns.len(),
    };
    let mut labels = zeroed(area.rows.len() * strides.row)?;
    for (y, row) in area.rows.clone().zip(labels.chunks_mut(strides.row)) {
        let start = source.element(y, area.columns.start);
        source.values.read_labels(start, row);
    }
    let mut finder = TapFinder::new(mapping, &area, strides)?;
    each_row(mapping, 1, IGNORED, emit, |y, columns, out| {
        for (label, &start) in out.iter_mut().zip(finder.nearest(y, columns)) {
            *label = labels[start];
        }
    })
}

/// Gives `emit` each row, after `compute` has filled the columns that are not padding.
///
/// `compute` gets the row's number, those columns, and room for them that ends in [`SLACK`].
fn each_row<T: bytemuck::Pod>(
    mapping: &Mapping,
    channels: usize,
    padding: T,
    mut emit: impl FnMut(&mut [T]),
    mut compute: impl FnMut(usize, Range<usize>, &mut [T]),
) -> Result<()> {
    let len = mapping.size().width * channels;
    let mut room = Row::zeroed(len + SLACK)?;
    let row: &mut [T] = bytemuck::cast_slice_mut(&mut room);
    for y in 0..mapping.size().height {
        let columns = mapping.content_of_row(y);
        let start = columns.start * channels;
        let end = columns.end * channels;
        if start < end {
            compute(y, columns, &mut row[start..end + SLACK]);
        }
        row[..start].fill(padding);
        row[end..len].fill(padding);
        emit(&mut row[..len]);
    }
    Ok(())
}
