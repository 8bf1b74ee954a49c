//! What a built-in format can do with a file's bytes.

use bytes::Bytes;

use super::probe::Probe;
use super::{DecodeOptions, PictureFacts};
use crate::array::Array;
use crate::error::Result;

type Read = fn(Bytes, &DecodeOptions<'_>) -> Result<Array>;
type Keys = fn(Bytes, &DecodeOptions<'_>) -> Result<Vec<String>>;
type Facts = fn(&[u8]) -> Option<PictureFacts>;

#[derive(Clone, Copy)]
pub(super) struct Codec {
    /// Decodes the array.
    pub read: Read,
    /// Tells its dtype and shape without decoding it.
    pub probe: Probe,
    /// Lists what a task's `key` can name.
    pub keys: Keys,
    /// Tells how a picture is stored.
    pub facts: Facts,
}

impl Codec {
    pub const fn new(read: Read, probe: Probe) -> Self {
        Self {
            read,
            probe,
            keys: |_, _| Ok(Vec::new()),
            facts: |_| None,
        }
    }

    pub const fn with_keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    pub const fn with_facts(self, facts: Facts) -> Self {
        Self { facts, ..self }
    }
}
