//! Blends rows, which is the vertical half of a pass, and mends the blends that touched a hole.
//!
//! A hole is a pixel without data, which has a value that is not finite.

use super::SLACK;
use super::across::Across;
use super::axis::{Taps, WeightedSources};
use crate::array::{Dtype, blend_into};
use crate::error::Result;
use crate::runtime::memory::{Row, zeroed};
use crate::runtime::simd::vectorized;

/// The total weight that the pixels around a hole must exceed if some weights are negative. They
/// can then sum to nearly nothing, and dividing by that would give a huge value.
const LEAST_WEIGHT: f32 = 0.25;
/// How many pixels are checked for holes at once.
const PIXELS_PER_CHECK: usize = 16;
/// Marks a slot of a [`Window`] that holds no row yet.
const NO_ROW: usize = usize::MAX;

/// The latest source rows as f32, so that each is converted once. Every row ends in [`SLACK`].
pub(super) struct Window {
    /// One row for each slot, each as long as `blended`.
    rows: Row,
    /// The source row in each slot. There are so many slots that the rows of one blend never share
    /// one, and their number is a power of two.
    held: Vec<usize>,
    /// The elements in a row, without the slack.
    len: usize,
    blended: Row,
}

impl Window {
    /// A window for rows of `len` elements, which `rows` will blend.
    pub fn new(rows: &Taps, len: usize) -> Result<Self> {
        let reach = |sources: &[usize]| sources[0].abs_diff(sources[sources.len() - 1]) + 1;
        let longest_reach = rows.sources.chunks(rows.width).map(reach).max();
        let slots = longest_reach.unwrap_or(1).next_power_of_two();
        let stride = len.next_multiple_of(SLACK) + SLACK;
        Ok(Self {
            rows: Row::zeroed(slots * stride)?,
            held: vec![NO_ROW; slots],
            len,
            blended: Row::zeroed(stride)?,
        })
    }

    /// Calls `read` for each of `rows` that the window does not hold yet.
    pub fn load(&mut self, rows: &[usize], read: impl Fn(usize, &mut [f32])) {
        let stride = self.blended.len();
        for &row in rows {
            let slot = slot_of(row, self.held.len());
            if self.held[slot] != row {
                self.held[slot] = row;
                read(row, &mut self.rows[slot * stride..][..self.len]);
            }
        }
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[f32] {
        let stride = self.blended.len();
        &self.rows[slot_of(row, self.held.len()) * stride..][..stride]
    }

    /// The weighted sum of two rows as they are stored, which saves loading them.
    pub fn blend_stored(&mut self, dtype: Dtype, rows: [&[u8]; 2], weights: [f32; 2]) -> &[f32] {
        blend_into(dtype, rows, weights, &mut self.blended[..self.len]);
        &self.blended
    }

    /// The weighted sum of rows that are loaded.
    pub fn blend(&mut self, (rows, weights): WeightedSources<'_>) -> &[f32] {
        if let [row] = *rows {
            return self.row(row);
        }
        let stride = self.blended.len();
        let slots = self.held.len();
        let out = &mut self.blended[..];
        let row_of_tap = |tap: usize| &self.rows[slot_of(rows[tap], slots) * stride..][..stride];

        let first = row_of_tap(0);
        let second = row_of_tap(1);
        let first_weight = weights[0];
        let second_weight = weights[1];
        vectorized!([out] for ((out, first), second) in out.iter_mut().zip(first).zip(second) {
            *out = first * first_weight + second * second_weight;
        });
        for (next, &weight) in (2..rows.len()).map(row_of_tap).zip(&weights[2..]) {
            vectorized!([out] for (out, next) in out.iter_mut().zip(next) {
                *out += next * weight;
            });
        }
        &self.blended
    }
}

/// `row % slots` without a division, given that `slots` is a power of two.
#[inline(always)]
fn slot_of(row: usize, slots: usize) -> usize {
    row & (slots - 1)
}

#[inline(always)]
pub(super) fn all_finite(values: &[f32]) -> bool {
    // A loop without an early exit can be vectorized.
    let mut all = true;
    for value in values {
        all &= value.abs() <= f32::MAX;
    }
    all
}

pub(super) fn has_holes(row: &[f32]) -> bool {
    !vectorized!(all_finite(row))
}

/// Blends each pixel of row `y` that a hole has spoiled again, this time without the holes.
///
/// A pixel whose nearest source is a hole stays one, so holes neither grow nor shrink.
pub(super) fn mend_holes(
    window: &Window,
    (rows, y): (&Taps, usize),
    columns: &Taps,
    channels: usize,
    out: &mut [f32],
) {
    let nearest_row = window.row(rows.nearest[y]);
    each_spoiled_pixel(
        out,
        channels,
        #[inline(always)]
        move |x, pixel| {
            let nearest = &nearest_row[columns.nearest[x] * pixel.len()..][..pixel.len()];
            if all_finite(nearest) {
                mend_pixel(window, (rows, y), (columns, x), nearest, pixel);
            } else {
                pixel.fill(f32::NAN);
            }
        },
    );
}

/// Blends a pixel without the holes. Its `nearest` source has data.
#[inline(always)]
fn mend_pixel(
    window: &Window,
    (rows, y): (&Taps, usize),
    (columns, x): (&Taps, usize),
    nearest: &[f32],
    pixel: &mut [f32],
) {
    let least_weight = if rows.overshoots || columns.overshoots {
        LEAST_WEIGHT
    } else {
        0.0
    };
    let weight = sum_without_holes(window, rows.of(y), columns.of(x), pixel);
    let has_enough_data = weight > least_weight;
    for (value, &nearest) in pixel.iter_mut().zip(nearest) {
        *value = if has_enough_data {
            *value / weight
        } else {
            nearest
        };
    }
}

/// Does what [`mend_holes`] does, for one channel. Depth has large holes, so their insides are
/// filled by vectors, and only the pixels at their edges are taken one at a time.
pub(super) struct PlaneMender<'a> {
    pick_nearest: Across<'a>,
    nearest: Row,
    /// A byte for each pixel, which is 1 if it must be blended again. They are tested by the word.
    edges: Vec<u64>,
}

impl<'a> PlaneMender<'a> {
    pub fn new(nearest_columns: &'a Taps) -> Result<Self> {
        let width = nearest_columns.content.len();
        Ok(Self {
            pick_nearest: Across::new(nearest_columns, 1),
            nearest: Row::zeroed(width + SLACK)?,
            edges: zeroed(width.div_ceil(size_of::<u64>()))?,
        })
    }

    pub fn mend(
        &mut self,
        window: &Window,
        (rows, y): (&Taps, usize),
        columns: &Taps,
        out: &mut [f32],
    ) {
        let nearest_row = window.row(rows.nearest[y]);
        self.pick_nearest.run(nearest_row, &mut self.nearest);
        let nearest = &self.nearest[..];
        fill_holes_and_mark_edges(out, nearest, bytemuck::cast_slice_mut(&mut self.edges));

        for (index, &word) in self.edges.iter().enumerate() {
            let mut marks = u64::from_le(word);
            while marks != 0 {
                let bit = marks.trailing_zeros();
                marks ^= 1 << bit;
                let x = index * size_of::<u64>() + (bit / u8::BITS) as usize;
                let mut pixel = [0.0];
                mend_pixel(window, (rows, y), (columns, x), &[nearest[x]], &mut pixel);
                out[x] = pixel[0];
            }
        }
    }
}

fn fill_holes_and_mark_edges(row: &mut [f32], nearest: &[f32], edges: &mut [u8]) {
    vectorized!(
        for ((value, &nearest), edge) in row.iter_mut().zip(nearest).zip(edges) {
            let is_spoiled = !all_finite(&[*value]);
            *edge = u8::from(is_spoiled & all_finite(&[nearest]));
            *value = if is_spoiled { f32::NAN } else { *value };
        }
    );
}

/// Gives `mend` each pixel of `row` that is not finite, and its number.
#[inline(always)]
pub(super) fn each_spoiled_pixel(
    row: &mut [f32],
    channels: usize,
    mend: impl Fn(usize, &mut [f32]),
) {
    vectorized!(channels => {
        let run_len = PIXELS_PER_CHECK * channels;
        for (index, run) in row.chunks_mut(run_len).enumerate() {
            // Slicing to a length that the compiler knows lets it unroll the check.
            if run.len() == run_len && all_finite(&run[..run_len]) {
                continue;
            }
            for (x, pixel) in (index * PIXELS_PER_CHECK..).zip(run.chunks_exact_mut(channels)) {
                if !all_finite(pixel) {
                    mend(x, pixel);
                }
            }
        }
    });
}

/// Writes the weighted sum of the pixels that have data, and returns the sum of their weights.
#[inline(always)]
fn sum_without_holes(
    window: &Window,
    (rows, row_weights): WeightedSources<'_>,
    (columns, column_weights): WeightedSources<'_>,
    out: &mut [f32],
) -> f32 {
    let channels = out.len();
    let mut total_weight = 0.0;
    out.fill(0.0);
    for (&row, &row_weight) in rows.iter().zip(row_weights) {
        for (&column, &column_weight) in columns.iter().zip(column_weights) {
            let pixel = &window.row(row)[column * channels..][..channels];
            if all_finite(pixel) {
                let weight = row_weight * column_weight;
                total_weight += weight;
                for (sum, value) in out.iter_mut().zip(pixel) {
                    *sum += weight * value;
                }
            }
        }
    }
    total_weight
}
