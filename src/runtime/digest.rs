//! Hashes that stay the same in every release, for cache keys, seeds and saved state.

use twox_hash::{XxHash3_64, XxHash3_128};

/// XXH3 over a sequence of fields. A number is eight little-endian bytes, and a text has its
/// length before it.
#[derive(Clone, Default)]
pub(crate) struct Digest(Vec<u8>);

impl Digest {
    pub fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub fn numbers(self, numbers: impl IntoIterator<Item = u64>) -> Self {
        numbers.into_iter().fold(self, Self::number)
    }

    pub fn text(self, text: &str) -> Self {
        let mut digest = self.number(text.len() as u64);
        digest.0.extend(text.as_bytes());
        digest
    }

    pub fn finish(&self) -> u64 {
        of_bytes(&self.0)
    }

    pub fn finish_wide(&self) -> u128 {
        XxHash3_128::oneshot(&self.0)
    }
}

pub(crate) fn of_bytes(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}
