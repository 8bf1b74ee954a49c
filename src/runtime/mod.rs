//! What the machine provides: threads, vector instructions, memory, hashes and randomness.

pub(crate) mod cache;
pub(crate) mod digest;
pub(crate) mod memory;
pub(crate) mod random;
pub(crate) mod rank;
pub(crate) mod simd;
pub(crate) mod threads;
