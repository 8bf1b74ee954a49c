//! Gaussian noise as a function of a seed and a place.

use std::f32::consts::PI;

use twox_hash::XxHash3_64;

use super::{PixelRun, series};
use crate::runtime::simd::vectorized;

/// The places of this many pixels are looked up at a time, so that the rest is one flat loop.
const PIXELS_PER_CHUNK: usize = 64;

/// The noise of one row, as a function of a value's place in that row.
#[derive(Clone, Copy)]
pub(super) struct RowNoise {
    radius_key: u32,
    angle_key: u32,
}

impl RowNoise {
    pub fn new(seed: u64, y: usize) -> Self {
        let key = XxHash3_64::oneshot_with_seed(seed, &(y as u64).to_le_bytes());
        Self {
            radius_key: key as u32,
            angle_key: (key >> u32::BITS) as u32,
        }
    }

    pub fn add_to(self, values: &mut [f32], run: &PixelRun, std: f32) {
        let mut places = [[0; 3]; PIXELS_PER_CHUNK];
        for (number, chunk) in values.chunks_mut(3 * PIXELS_PER_CHUNK).enumerate() {
            let places = &mut places[..chunk.len() / 3];
            for (index, pixel) in (number * PIXELS_PER_CHUNK..).zip(places.iter_mut()) {
                let red = 3 * run.x(index) as u32;
                *pixel = [red, red + 1, red + 2];
            }
            let places = places.as_flattened();
            vectorized!(for (value, &place) in chunk.iter_mut().zip(places) {
                *value += std * self.at(place);
            });
        }
    }

    /// A standard normal number, by the method of Box and Muller.
    #[inline(always)]
    fn at(self, place: u32) -> f32 {
        let radius = (-2.0 * series::ln(uniform(self.radius_key, place))).sqrt();
        // Half of the circle has every sine as often as the whole does.
        let angle = PI * (uniform(self.angle_key, place) - 0.5);
        radius * series::sin(angle)
    }
}

/// A number above 0 and below 1 that looks random, for each key and place.
#[inline(always)]
fn uniform(key: u32, place: u32) -> f32 {
    // This is 2³² over the golden ratio, which takes neighbouring places far apart.
    const STRIDE: u32 = 0x9e37_79b9;
    // With one more bit for the half, the number is still exact in an f32.
    const KEPT_BITS: u32 = f32::MANTISSA_DIGITS - 1;
    let bits = scramble(key.wrapping_add(place.wrapping_mul(STRIDE)));
    let whole = (bits >> (u32::BITS - KEPT_BITS)).cast_signed();
    (whole as f32 + 0.5) / (1 << KEPT_BITS) as f32
}

/// The last stage of MurmurHash3, after which every bit depends on all bits of the input. Unlike a
/// call to a hash function, it can be vectorized.
#[inline(always)]
fn scramble(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}
