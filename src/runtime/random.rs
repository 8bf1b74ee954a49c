//! Random numbers as a pure function of a key, by algorithms that never change.

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::digest::Digest;

/// The random numbers of one transform step on one sample.
///
/// They are ChaCha8 keyed by the seed, epoch, sample and step, and stay the same in every release.
#[derive(Clone, Debug)]
pub struct Random(ChaCha8Rng);

impl Random {
    pub(crate) fn new(key: &Digest) -> Self {
        let mut seed = [0; 32];
        seed[..16].copy_from_slice(&key.finish_wide().to_le_bytes());
        Self(ChaCha8Rng::from_seed(seed))
    }

    /// 64 random bits, for example to seed a generator of your own.
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A whole number in `0..count`, or 0 if `count` is 0.
    pub fn below(&mut self, count: usize) -> usize {
        // The bias is count / 2^64, and every call takes exactly one draw.
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// A number in `low..high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }

    /// True with the given probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform(0.0, 1.0) < probability
    }

    /// A Fisher–Yates shuffle, from the last item down.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}
