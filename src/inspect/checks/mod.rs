//! What `check` looks for beside errors. [`survey`](super::survey) reads the files, and calls
//! these.

pub(super) mod conventions;
pub(super) mod steps;
pub(super) mod storage;
pub(super) mod values;
