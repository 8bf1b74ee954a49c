//! Blending rows, and mending the blends that touched a hole.

use super::across::SLACK;
use super::axis::Taps;
use crate::array::{Dtype, blend_into};
use crate::error::Result;
use crate::runtime::memory::Row;
use crate::runtime::simd::vectorized;

/// With negative weights, the pixels left around a hole can sum to nearly nothing, and dividing by that explodes.
const LEAST_WEIGHT: f32 = 0.25;

/// The latest source rows as f32, so that each is widened once. Every row ends in [`SLACK`].
pub(super) struct Window {
    rows: Row,
    /// Row `n` is kept in place `n % held.len()`, and the rows of one blend never share a place.
    held: Vec<usize>,
    len: usize,
    blended: Row,
}

impl Window {
    pub fn new(rows: &Taps, len: usize) -> Result<Self> {
        let reach = |sources: &[usize]| sources[0].abs_diff(sources[sources.len() - 1]) + 1;
        let places = rows
            .sources
            .chunks(rows.width)
            .map(reach)
            .max()
            .unwrap_or(1)
            .next_power_of_two();
        let stride = len.next_multiple_of(SLACK) + SLACK;
        Ok(Self {
            rows: Row::zeroed(places * stride)?,
            held: vec![usize::MAX; places],
            len,
            blended: Row::zeroed(stride)?,
        })
    }

    pub fn load(&mut self, rows: &[usize], read: impl Fn(usize, &mut [f32])) {
        for &row in rows {
            let place = row & (self.held.len() - 1);
            if std::mem::replace(&mut self.held[place], row) != row {
                read(
                    row,
                    &mut self.rows[place * self.blended.len()..][..self.len],
                );
            }
        }
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[f32] {
        &self.rows[(row & (self.held.len() - 1)) * self.blended.len()..][..self.blended.len()]
    }

    /// The weighted sum of two rows as they are stored, which saves loading them.
    pub fn blend_stored(&mut self, dtype: Dtype, rows: [&[u8]; 2], weights: [f32; 2]) -> &[f32] {
        blend_into(dtype, rows, weights, &mut self.blended[..self.len]);
        &self.blended
    }

    /// The weighted sum of rows that are loaded.
    pub fn blend(&mut self, (rows, weights): (&[usize], &[f32])) -> &[f32] {
        if let [row] = *rows {
            return self.row(row);
        }
        let (stride, mask, out) = (
            self.blended.len(),
            self.held.len() - 1,
            &mut self.blended[..],
        );
        let row = |tap: usize| &self.rows[(rows[tap] & mask) * stride..][..stride];
        let (first, second, upper, lower) = (row(0), row(1), weights[0], weights[1]);
        vectorized!([out] for ((out, first), second) in out.iter_mut().zip(first).zip(second) {
            *out = first * upper + second * lower;
        });
        for (next, &weight) in (2..rows.len()).map(row).zip(&weights[2..]) {
            vectorized!([out] out.iter_mut().zip(next).for_each(|(out, next)| *out += next * weight));
        }
        &self.blended
    }
}

#[inline(always)]
fn all_finite(values: &[f32]) -> bool {
    let mut all = true;
    for value in values {
        all &= value.abs() <= f32::MAX;
    }
    all
}

pub(super) fn has_holes(row: &[f32]) -> bool {
    !vectorized!(all_finite(row))
}

/// Blends again, without the holes, each pixel of row `y` that a hole has made NaN.
pub(super) fn mend_holes(
    window: &Window,
    (rows, y): (&Taps, usize),
    columns: &Taps,
    channels: usize,
    out: &mut [f32],
) {
    const RUN: usize = 16;
    let least = if rows.overshoots || columns.overshoots {
        LEAST_WEIGHT
    } else {
        0.0
    };
    let nearest_row = window.row(rows.nearest[y]);
    vectorized!(channels => for (run, out) in out.chunks_mut(RUN * channels).enumerate() {
        if out.len() == RUN * channels && all_finite(&out[..RUN * channels]) {
            continue;
        }
        for (x, out) in (run * RUN..).zip(out.chunks_exact_mut(channels)).filter(|(_, out)| !all_finite(out)) {
            let nearest = &nearest_row[columns.nearest[x] * channels..][..channels];
            if !all_finite(nearest) {
                out.fill(f32::NAN);
                continue;
            }
            let total = sum_valid(window, rows.of(y), columns.of(x), out);
            out.iter_mut().zip(nearest).for_each(|(out, &nearest)| *out = if total > least { *out / total } else { nearest });
        }
    });
}

/// Writes the weighted sum of the pixels that have data, and returns the sum of their weights.
#[inline(always)]
fn sum_valid(
    window: &Window,
    rows: (&[usize], &[f32]),
    columns: (&[usize], &[f32]),
    out: &mut [f32],
) -> f32 {
    let mut total = 0.0;
    out.fill(0.0);
    for (&row, &down) in rows.0.iter().zip(rows.1) {
        for (&column, &across) in columns.0.iter().zip(columns.1) {
            let pixel = &window.row(row)[column * out.len()..][..out.len()];
            if all_finite(pixel) {
                total += down * across;
                out.iter_mut()
                    .zip(pixel)
                    .for_each(|(out, value)| *out += down * across * value);
            }
        }
    }
    total
}
