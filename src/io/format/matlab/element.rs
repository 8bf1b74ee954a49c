//! The pieces that a file of version 5 is made of. Each has a tag with its type and its length.

use super::refusal::damaged;
use crate::array::Dtype;
use crate::error::Result;

pub(super) const TAG_BYTES: usize = 8;
pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;

/// Elements start at multiples of this, except after a compressed one.
const ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// The whole numbers of four bytes that `bytes` hold.
    pub fn words(self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        let (words, _) = bytes.as_chunks::<4>();
        words.iter().map(move |&word| match self {
            Self::Little => u32::from_le_bytes(word),
            Self::Big => u32::from_be_bytes(word),
        })
    }
}

/// What the first bytes of an element say.
pub(super) struct Tag {
    pub code: u32,
    /// Where the data starts in the element.
    pub start: usize,
    pub len: usize,
}

impl Tag {
    pub fn parse(bytes: &[u8], order: ByteOrder) -> Result<Self> {
        const HALF_WORD: u32 = 1 << 16;
        let mut words = order.words(bytes);
        let (Some(first), Some(second)) = (words.next(), words.next()) else {
            return Err(damaged("a tag is incomplete"));
        };
        // An element of up to four bytes has its length in the upper half of the first word.
        Ok(match first / HALF_WORD {
            0 => Self {
                code: first,
                start: TAG_BYTES,
                len: second as usize,
            },
            len => Self {
                code: first % HALF_WORD,
                start: TAG_BYTES / 2,
                len: len as usize,
            },
        })
    }

    pub fn end(&self) -> usize {
        self.start.saturating_add(self.len)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub code: u32,
    pub data: &'a [u8],
}

impl Element<'_> {
    /// The type of the numbers that it holds.
    pub fn dtype(self) -> Result<Dtype> {
        Ok(match self.code {
            1 => Dtype::I8,
            2 => Dtype::U8,
            3 => Dtype::I16,
            4 => Dtype::U16,
            5 => Dtype::I32,
            6 => Dtype::U32,
            7 => Dtype::F32,
            9 => Dtype::F64,
            12 => Dtype::I64,
            13 => Dtype::U64,
            code => return Err(damaged(format!("numbers have the unknown type {code}"))),
        })
    }
}

/// Elements that follow one another.
#[derive(Clone, Copy)]
pub(super) struct Elements<'a> {
    rest: &'a [u8],
    pub order: ByteOrder,
}

impl<'a> Elements<'a> {
    pub fn new(rest: &'a [u8], order: ByteOrder) -> Self {
        Self { rest, order }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Returns the next element, and moves past it.
    pub fn take(&mut self) -> Result<Element<'a>> {
        let tag = Tag::parse(self.rest, self.order)?;
        let Some(data) = self.rest.get(tag.start..tag.end()) else {
            return Err(damaged("it declares more than it holds"));
        };
        let next = match tag.code {
            COMPRESSED => tag.end(),
            _ => tag.end().next_multiple_of(ALIGNMENT),
        };
        self.rest = self.rest.get(next..).unwrap_or_default();
        Ok(Element {
            code: tag.code,
            data,
        })
    }
}
