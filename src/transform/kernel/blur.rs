//! A Gaussian blur. It needs a pixel's neighbours, so it runs between two passes.

use super::color::has_data;
use crate::error::Result;
use crate::geometry::Size;
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::task::values::Values;

/// How many sigmas the blur reaches, at least.
const REACH: f64 = 3.0;

/// The weights of the pixels that are 1, 2, 3 and more away. That of the pixel itself is 1.
pub(crate) struct Gaussian(Vec<f32>);

impl Gaussian {
    pub fn new(sigma: f64) -> Self {
        let radius = (REACH * sigma).ceil() as usize;
        let weight = |distance: usize| (-0.5 * (distance as f64 / sigma).powi(2)).exp() as f32;
        // Subnormal numbers change no sum, and are slow to multiply by.
        let weights = (1..=radius).map(weight);
        Self(weights.take_while(|weight| weight.is_normal()).collect())
    }

    /// Each pixel that has data becomes the weighted mean of those around it that have.
    pub fn blur(&self, values: &Values) -> Result<Values> {
        let size = Size::from(values.size()?);
        let mut image = values.to_f32()?;
        let blurred = if all_finite(&image) {
            self.blur_whole(&image, size)?
        } else {
            self.blur_around_holes(&mut image, size)?
        };
        Values::new(blurred, values.shape())
    }

    /// Without holes, the total weight around a pixel is that of its row times that of its column.
    fn blur_whole(&self, image: &[f32], size: Size) -> Result<Vec<f32>> {
        // Each is summed as an image of one row.
        let row_totals = self.sums(&vec![1.0; size.height], size.height, 1)?;
        let column_totals = self.sums(&vec![1.0; 3 * size.width], size.width, 3)?;
        let mut sums = self.sums(image, size.width, 3)?;
        for (row, row_total) in sums.chunks_exact_mut(3 * size.width).zip(row_totals) {
            let column_totals = column_totals.as_slice();
            vectorized!(
                for (sum, column_total) in row.iter_mut().zip(column_totals) {
                    *sum /= row_total * column_total;
                }
            );
        }
        Ok(sums)
    }

    fn blur_around_holes(&self, image: &mut [f32], size: Size) -> Result<Vec<f32>> {
        let mut mask: Vec<f32> = zeroed(size.pixels())?;
        for (pixel, valid) in image.as_chunks_mut().0.iter_mut().zip(&mut mask) {
            if has_data(*pixel) {
                *valid = 1.0;
            } else {
                *pixel = [0.0; 3];
            }
        }
        let totals = self.sums(&mask, size.width, 1)?;
        let mut sums = self.sums(image, size.width, 3)?;
        let pixels = sums.as_chunks_mut::<3>().0;
        vectorized!(
            for ((pixel, total), valid) in pixels.iter_mut().zip(totals).zip(mask) {
                let factor = if valid == 0.0 { f32::NAN } else { 1.0 / total };
                *pixel = [pixel[0] * factor, pixel[1] * factor, pixel[2] * factor];
            }
        );
        Ok(sums)
    }

    /// The weighted sum around each pixel, with zeros beyond the edges. Each row is summed down and
    /// then across, while it is in the cache.
    fn sums(&self, image: &[f32], width: usize, channels: usize) -> Result<Vec<f32>> {
        let row_len = width * channels;
        let margin = self.0.len() * channels;
        let rows: Vec<&[f32]> = image.chunks_exact(row_len).collect();
        let zeros = vec![0.0; row_len];
        let row_at = |y: Option<usize>| y.and_then(|y| rows.get(y).copied()).unwrap_or(&zeros);

        let mut sums = zeroed(image.len())?;
        let mut with_margins = vec![0.0; margin + row_len + margin];
        for (y, out) in sums.chunks_exact_mut(row_len).enumerate() {
            let summed_down = &mut with_margins[margin..][..row_len];
            summed_down.copy_from_slice(rows[y]);
            for (distance, &weight) in (1..).zip(&self.0) {
                let above = row_at(y.checked_sub(distance));
                let below = row_at(y.checked_add(distance));
                add_pair(summed_down, above, below, weight);
            }
            out.copy_from_slice(summed_down);
            for (distance, &weight) in (1..).zip(&self.0) {
                let left = &with_margins[margin - distance * channels..];
                let right = &with_margins[margin + distance * channels..];
                add_pair(out, left, right, weight);
            }
        }
        Ok(sums)
    }
}

/// Adds two runs of values that are equally far away, and so share their weight.
fn add_pair(sums: &mut [f32], first: &[f32], second: &[f32], weight: f32) {
    vectorized!(
        for ((sum, first), second) in sums.iter_mut().zip(first).zip(second) {
            *sum += (first + second) * weight;
        }
    );
}

fn all_finite(values: &[f32]) -> bool {
    vectorized!({
        // A loop without an early exit can be vectorized.
        let mut all = true;
        for value in values {
            all &= value.is_finite();
        }
        all
    })
}
