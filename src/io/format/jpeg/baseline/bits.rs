//! Reading bits, from the highest of each byte on.

/// The bytes that must follow the last code, because [`Bits`] loads whole words ahead of it.
pub(super) const READ_AHEAD: usize = 16;

/// At least this many bits can be taken after a refill.
pub(super) const REFILLED: u32 = 56;

#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    /// The bytes that `count` does not include yet.
    rest: &'a [u8],
    /// The next bit is the highest.
    buffer: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    /// `bytes` ends with [`READ_AHEAD`] bytes that are not to be read.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            buffer: 0,
            count: 0,
        }
    }

    /// Adds as many whole bytes as fit. The part of a byte below them is loaded again next time,
    /// which does no harm and saves a branch.
    #[inline(always)]
    pub fn refill(&mut self) -> Option<()> {
        self.buffer |= u64::from_be_bytes(*self.rest.first_chunk()?) >> self.count;
        let added_bytes = 7 - self.count / 8 % 8;
        self.rest = &self.rest[added_bytes as usize..];
        self.count = REFILLED + self.count % 8;
        Some(())
    }

    /// The next bits, of which there must be at least one.
    #[inline(always)]
    pub fn peek(&self, count: u32) -> usize {
        (self.buffer >> (u64::BITS - count)) as usize
    }

    #[inline(always)]
    pub fn skip(&mut self, count: u32) {
        self.buffer <<= count;
        self.count -= count;
    }

    /// The whole bytes that are left, or `None` if more bits were taken than there are.
    pub fn unread_bytes(&self) -> Option<usize> {
        (self.rest.len() + self.count as usize / 8).checked_sub(READ_AHEAD)
    }
}
