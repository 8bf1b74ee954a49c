//! What a built-in format can do with a file's bytes.

use bytes::Bytes;

use super::contents::Contents;
use super::{DecodeOptions, Header, PictureFacts};
use crate::array::{Area, Array, Part};
use crate::error::Result;

type Read = fn(Bytes, &DecodeOptions<'_>) -> Result<Array>;
type ReadPart = fn(&Bytes, &Area, &DecodeOptions<'_>) -> Result<Option<Part>>;
type Keys = fn(Bytes, &DecodeOptions<'_>) -> Result<Vec<String>>;
type Facts = fn(&[u8]) -> Option<PictureFacts>;

/// How a format finds its header.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    /// From a few small parts of the file.
    Parts(fn(&Contents<'_>, &DecodeOptions<'_>) -> Option<Header>),
    /// From the whole file.
    Whole(fn(&[u8], &DecodeOptions<'_>) -> Option<Header>),
    /// Only decoding can tell.
    Impossible,
}

#[derive(Clone, Copy)]
pub(super) struct Codec {
    /// Decodes the array.
    pub read: Read,
    /// Decodes at least an area of an image, or gives `None` to leave the file to `read`.
    pub read_part: ReadPart,
    /// Whether damage outside an area can change its pixels unnoticed.
    pub has_unchecked_parts: bool,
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
            read_part: |_, _, _| Ok(None),
            has_unchecked_parts: false,
            probe,
            keys: |_, _| Ok(Vec::new()),
            facts: |_| None,
        }
    }

    pub const fn with_parts(self, read_part: ReadPart) -> Self {
        Self { read_part, ..self }
    }

    pub const fn with_unchecked_parts(self, read_part: ReadPart) -> Self {
        Self {
            has_unchecked_parts: true,
            ..self.with_parts(read_part)
        }
    }

    pub const fn with_keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    pub const fn with_facts(self, facts: Facts) -> Self {
        Self { facts, ..self }
    }
}
