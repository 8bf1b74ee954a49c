//! What the next bits of a stream stand for.

use super::bits::Bits;

/// An entry has room for this many literals.
pub(super) const MOST_LITERALS: usize = 4;

const SHORTEST_MATCH: usize = 3;

/// Some literals and perhaps the length of a match after them, or one other symbol.
///
/// | Byte | Holds |
/// |---|---|
/// | 0 | The number of bits that the codes and any extra bits take |
/// | 1 | The number of those of the codes alone, and two flags |
/// | 2 | The number of literals |
/// | 3 | The length of the match, less its extra bits and [`SHORTEST_MATCH`] |
/// | 4 to 7 | The literals, or else a number |
#[derive(Clone, Copy)]
pub(super) struct Entry(u64);

impl Entry {
    const ONE_BIT: u64 = 0x0101;
    const NOT_ONLY_LITERALS: u64 = 1 << 14;
    const SPECIAL: u64 = Self::NOT_ONLY_LITERALS | (1 << 15);
    const ONE_LITERAL: u64 = 1 << 16;

    /// The number of a special entry is 0 or 1 for these two, and higher for a subtable.
    pub const INVALID: Self = Self(Self::SPECIAL);
    pub const END_OF_BLOCK: Self = Self(Self::SPECIAL | (1 << 32));
    const FIRST_SUBTABLE: usize = 2;

    pub const fn literal(byte: u8) -> Self {
        Self(Self::ONE_LITERAL | ((byte as u64) << 32))
    }

    /// A length from `base` on, to which so many bits after the code are added.
    pub const fn length(base: usize, extra_bits: usize) -> Self {
        Self(Self::NOT_ONLY_LITERALS | (((base - SHORTEST_MATCH) << 24) | extra_bits) as u64)
    }

    /// As [`length`](Self::length), for any other number.
    pub const fn number(base: usize, extra_bits: usize) -> Self {
        Self(Self::NOT_ONLY_LITERALS | ((base as u64) << 32) | extra_bits as u64)
    }

    pub fn subtable(start: usize) -> Self {
        Self(Self::SPECIAL | (((Self::FIRST_SUBTABLE + start) as u64) << 32))
    }

    pub fn with_code_of(self, bits: usize) -> Self {
        Self(self.0 + bits as u64 * Self::ONE_BIT)
    }

    /// The only literal of `self`, and then all of `rest`, which must have room for it.
    #[inline(always)]
    pub fn before(self, rest: Self) -> Self {
        Self(self.0 + u64::from(rest.0 as u32) + ((rest.0 >> 32) << 40))
    }

    /// Whether a literal can be put [`before`](Self::before) it.
    #[inline(always)]
    pub fn has_room(self) -> bool {
        !self.is_special() && self.literal_count() < MOST_LITERALS
    }

    #[inline(always)]
    pub fn has_only_literals(self) -> bool {
        self.0 & Self::NOT_ONLY_LITERALS == 0
    }

    #[inline(always)]
    pub fn is_special(self) -> bool {
        // Its own flag is the sign of the lowest two bytes.
        (self.0 as i16) < 0
    }

    pub fn is_end_of_block(self) -> bool {
        self.is_special() && self.value() == Self::END_OF_BLOCK.value()
    }

    /// Where its subtable starts, if it leads to one.
    #[inline(always)]
    pub fn subtable_start(self) -> Option<usize> {
        let start = self.value().checked_sub(Self::FIRST_SUBTABLE);
        start.filter(|_| self.is_special())
    }

    #[inline(always)]
    fn value(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline(always)]
    fn literal_count(self) -> usize {
        // The remainder tells the compiler that the count is small.
        (self.0 >> 16) as usize % 8
    }

    /// Writes its literals and some bytes after them to the start of `out`, and counts the former.
    #[inline(always)]
    pub fn write_literals(self, out: &mut [u8]) -> usize {
        out[..MOST_LITERALS].copy_from_slice(&(self.value() as u32).to_le_bytes());
        self.literal_count()
    }

    /// The number in its extra bits, if it starts at the lowest of `bits`.
    #[inline(always)]
    fn extra_in(self, bits: u64) -> usize {
        let (all_bits, code_bits) = (self.0 as u32, self.0 as u32 >> 8);
        (bits & !u64::MAX.wrapping_shl(all_bits)).wrapping_shr(code_bits) as usize
    }

    /// Takes all its bits, and returns the number that the extra ones hold.
    #[inline(always)]
    pub fn take(self, bits: &mut Bits<'_>) -> usize {
        let extra = self.extra_in(bits.peek());
        bits.skip(self.0 as u32);
        extra
    }

    /// The length of its match, if it starts at the lowest of `bits`.
    #[inline(always)]
    pub fn length_in(self, bits: u64) -> usize {
        SHORTEST_MATCH + usize::from((self.0 >> 24) as u8) + self.extra_in(bits)
    }

    #[inline(always)]
    pub fn take_number(self, bits: &mut Bits<'_>) -> usize {
        self.value() + self.take(bits)
    }
}
