//! The checksums of one shard's blocks, and which blocks have passed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Blocks {
    checksums: Vec<u32>,
    passed: Vec<AtomicBool>,
    /// The shard's stamp before any block was read. `None` where asking costs a request, so that every read is verified.
    stamp: Option<u64>,
}

impl Blocks {
    pub fn new(table: &[u8], stamp: Option<u64>) -> Self {
        let checksums: Vec<u32> = table
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect();
        Self {
            passed: checksums.iter().map(|_| AtomicBool::new(false)).collect(),
            checksums,
            stamp,
        }
    }

    /// Whether `blocks`, numbered from `first`, are sound. `stamp` is the shard's after they were read.
    ///
    /// A block is verified at its first use, and at every use once the shard has been touched.
    pub fn verify<'a>(
        &self,
        first: usize,
        blocks: impl Iterator<Item = &'a [u8]>,
        stamp: Option<u64>,
    ) -> bool {
        let untouched = stamp.is_some() && stamp == self.stamp;
        (first..).zip(blocks).all(|(number, bytes)| {
            let Some(passed) = self.passed.get(number) else {
                return false;
            };
            let is_sound = untouched && passed.load(Relaxed)
                || crc32fast::hash(bytes) == self.checksums[number];
            passed.store(is_sound, Relaxed);
            is_sound
        })
    }
}
