//! The checksums and ends of one shard's blocks, and which blocks have passed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Blocks {
    checksums: Vec<u32>,
    /// Where each ends in its array. It is empty if no array of the shard is compressed.
    pub ends: Vec<u64>,
    has_passed: Vec<AtomicBool>,
    /// The shard's stamp before any block was read. It is `None` where asking for it costs a
    /// request, so that every read is verified.
    stamp: Option<u64>,
}

impl Blocks {
    pub fn new(table: &[u8], ends: &[u8], stamp: Option<u64>) -> Self {
        let words = table.as_chunks().0.iter().copied();
        let checksums: Vec<u32> = words.map(u32::from_le_bytes).collect();
        let ends = ends.as_chunks().0.iter().copied();
        Self {
            ends: ends.map(u64::from_le_bytes).collect(),
            has_passed: checksums.iter().map(|_| AtomicBool::new(false)).collect(),
            checksums,
            stamp,
        }
    }

    /// Whether `blocks`, numbered from `first`, are sound. `stamp` is the shard's after the read.
    ///
    /// A block is verified at its first use, and at every use once the shard has been touched.
    pub fn verify<'a>(
        &self,
        first: usize,
        blocks: impl Iterator<Item = &'a [u8]>,
        stamp: Option<u64>,
    ) -> bool {
        let is_untouched = stamp.is_some() && stamp == self.stamp;
        for (number, bytes) in (first..).zip(blocks) {
            let Some(has_passed) = self.has_passed.get(number) else {
                return false;
            };
            if is_untouched && has_passed.load(Relaxed) {
                continue;
            }
            let is_sound = crc32fast::hash(bytes) == self.checksums[number];
            has_passed.store(is_sound, Relaxed);
            if !is_sound {
                return false;
            }
        }
        true
    }
}
