//! Reading bits, from the lowest of each byte on.

/// The bytes that must follow a stream, because [`Bits`] loads whole words ahead of it.
pub(crate) const READ_AHEAD: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    /// The bytes that `count` does not include yet.
    rest: &'a [u8],
    /// The next bit is the lowest.
    buffer: u64,
    /// Only its lowest six bits count, so that a whole entry can be subtracted from it.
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

    /// Afterwards 56 bits can be taken, and 64 looked at. The bits of a byte that does not fit
    /// whole are loaded again next time, which does no harm and saves a branch.
    #[inline(always)]
    pub fn refill(&mut self) -> Option<()> {
        self.buffer |= u64::from_le_bytes(*self.rest.first_chunk()?).wrapping_shl(self.count);
        self.rest = &self.rest[(!self.count / 8 % 8) as usize..];
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    pub fn peek(&self) -> u64 {
        self.buffer
    }

    /// Only the lowest six bits of `count` matter.
    #[inline(always)]
    pub fn skip(&mut self, count: u32) {
        self.buffer = self.buffer.wrapping_shr(count);
        self.count = self.count.wrapping_sub(count);
    }

    pub fn take(&mut self, count: u32) -> Option<usize> {
        self.refill()?;
        let number = self.buffer % (1 << count);
        self.skip(count);
        Some(number as usize)
    }

    /// How many bytes follow the last one that bits were taken from.
    pub fn unread_bytes(&self) -> usize {
        self.rest.len() + (self.count / 8 % 8) as usize
    }
}
