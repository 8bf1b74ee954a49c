//! Bringing halved chroma to the size of the image.
//!
//! Along a halved axis, a pixel takes three parts of its own sample and one of the nearest other.
//! At the image's edge, the other is its own again. Neighbouring pixels round differently, as in
//! libjpeg, so that the image gets no tint.

use super::block::SIDE;
use super::color;
use super::headers::Headers;
use super::plane::Plane;
use crate::runtime::simd::vectorized;

pub(super) struct Upsampler {
    has_half_height: bool,
    has_half_width: bool,
    /// The last row of chroma that belongs to the image.
    last_row: usize,
    /// Four times the samples of a row, with the first and the last one repeated.
    sums: Vec<u16>,
    pixels: Vec<u8>,
}

impl Upsampler {
    /// For the first `width` pixels of a plane's rows.
    pub fn new(headers: &Headers<'_>, width: usize) -> Self {
        let rows_per_sample = headers.mcu_height() / SIDE;
        let columns_per_sample = headers.mcu_width() / SIDE;
        Self {
            has_half_height: rows_per_sample == 2,
            has_half_width: columns_per_sample == 2,
            last_row: (headers.height - 1) / rows_per_sample,
            sums: vec![0; width.div_ceil(columns_per_sample) + 2],
            pixels: vec![0; width + color::GROUP],
        }
    }

    /// The chroma of each pixel in a row of the image, followed by a [`color::GROUP`] of others.
    pub fn row<'a>(&'a mut self, plane: &'a Plane, row: usize) -> &'a [u8] {
        let is_upper = row.is_multiple_of(2);
        let [own, other] = match (self.has_half_height, is_upper) {
            (false, _) => [row, row],
            (true, true) => [row / 2, (row / 2).saturating_sub(1)],
            (true, false) => [row / 2, (row / 2 + 1).min(self.last_row)],
        };
        let own = plane.samples_from(own);
        let other = plane.samples_from(other);
        match (self.has_half_height, self.has_half_width) {
            (false, false) => return own,
            (false, true) => self.widen(own, other, [4, 8]),
            (true, true) => self.widen(own, other, [8, 7]),
            (true, false) => self.blend(own, other, if is_upper { 1 } else { 2 }),
        }
        &self.pixels
    }

    /// Blends two rows. `rounding` is in quarters.
    fn blend(&mut self, own: &[u8], other: &[u8], rounding: u16) {
        let width = self.sums.len() - 2;
        let pixels = &mut self.pixels[..width];
        vectorized!({
            for ((pixel, &own), &other) in pixels.iter_mut().zip(own).zip(other) {
                *pixel = ((weighted(own.into(), other.into()) + rounding) / 4) as u8;
            }
        });
    }

    /// Blends two rows and doubles their width. `rounding` is in sixteenths, for the left and the
    /// right pixel of a sample.
    fn widen(&mut self, own: &[u8], other: &[u8], rounding: [u16; 2]) {
        let count = self.sums.len() - 2;
        let sums = &mut self.sums[..];
        let pairs = self.pixels.as_chunks_mut::<2>().0;
        vectorized!({
            for ((sum, &own), &other) in sums[1..=count].iter_mut().zip(own).zip(other) {
                *sum = weighted(own.into(), other.into());
            }
            sums[0] = sums[1];
            sums[count + 1] = sums[count];
            let neighbourhoods = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
            for (pair, ((&before, &sum), &after)) in pairs.iter_mut().zip(neighbourhoods) {
                let left = (weighted(sum, before) + rounding[0]) / 16;
                let right = (weighted(sum, after) + rounding[1]) / 16;
                // As one number, the two bytes need no shuffling.
                *pair = (left + right * 256).to_le_bytes();
            }
        });
    }
}

#[inline(always)]
fn weighted(own: u16, other: u16) -> u16 {
    3 * own + other
}
