//! Random numbers as a pure function of a key, by algorithms that never change.

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::digest::Digest;

/// A step that draws until it likes the result must not get the same number for ever.
const EXTREME_DRAWS: u32 = 16;

/// One end of every range that is drawn from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extreme {
    Lowest,
    Highest,
}

/// The random numbers of one transform step on one sample.
///
/// They are ChaCha8 keyed by the seed, epoch, sample and step, and stay the same in every release.
#[derive(Clone, Debug)]
pub struct Random {
    generator: ChaCha8Rng,
    /// What the next few draws give instead, and how many those are.
    forced_bits: u64,
    forced_draws: u32,
}

impl Random {
    pub(crate) fn new(key: &Digest) -> Self {
        let mut seed = [0; 32];
        seed[..16].copy_from_slice(&key.finish_wide().to_le_bytes());
        Self {
            generator: ChaCha8Rng::from_seed(seed),
            forced_bits: 0,
            forced_draws: 0,
        }
    }

    /// Makes the first draws take one end of their ranges.
    pub(crate) fn at_extreme(self, extreme: Extreme) -> Self {
        Self {
            forced_bits: match extreme {
                Extreme::Lowest => 0,
                Extreme::Highest => u64::MAX,
            },
            forced_draws: EXTREME_DRAWS,
            ..self
        }
    }

    /// 64 random bits, for example to seed a generator of your own.
    pub fn bits(&mut self) -> u64 {
        if self.forced_draws > 0 {
            self.forced_draws -= 1;
            return self.forced_bits;
        }
        self.generator.next_u64()
    }

    /// A whole number in `0..count`, or 0 if `count` is 0.
    pub fn below(&mut self, count: usize) -> usize {
        // The bias is count / 2^64, and every call takes exactly one draw.
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// A number in `low..high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        // As many bits as an f64 holds exactly.
        let digits = f64::MANTISSA_DIGITS;
        let fraction = (self.bits() >> (u64::BITS - digits)) as f64 / (1u64 << digits) as f64;
        low + (high - low) * fraction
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
