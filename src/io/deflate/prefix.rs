//! Inflating only the start of a zlib stream.
//!
//! libdeflate cannot stop early, and its output is undefined when it runs out of room. fdeflate and
//! zlib-rs can stop, but take up to twice its time on PNGs. This decoder reports no errors: at
//! anything unusual it gives `None`, and the stream is left to one that reads all of it.

use std::hint::black_box;

use crate::runtime::simd::vectorized;

/// Matches are copied in pieces of this size.
const PIECE: usize = 32;

/// The room that is needed after the wanted bytes, for the literals of a few entries and a match
/// in whole pieces. It is generous, so that the compiler can drop its checks.
pub(super) const SPARE_BYTES: usize = 16 * MOST_LITERALS + LONGEST_MATCH + 2 * PIECE;

const STORED_BLOCK: usize = 0;
const FIXED_CODES: usize = 1;
const OWN_CODES: usize = 2;

/// Fills `out`, apart from its last [`SPARE_BYTES`]. `stream` ends with [`READ_AHEAD`] bytes that
/// are no part of it.
pub(super) fn inflate(stream: &[u8], out: &mut [u8]) -> Option<()> {
    let wanted = out.len() - SPARE_BYTES;
    let (&header, blocks) = stream.split_first_chunk()?;
    if !is_zlib_header(header) {
        return None;
    }
    let mut bits = Bits::new(blocks);
    let mut codes = Codes::new();
    let mut len = 0;
    while len < wanted {
        let is_last = bits.take(1)? == 1;
        let kind = bits.take(2)?;
        if kind == STORED_BLOCK {
            let (stored, rest) = split_stored_block(&stream[stream.len() - bits.unread_bytes()..])?;
            let kept = stored.len().min(wanted - len);
            out[len..][..kept].copy_from_slice(&stored[..kept]);
            (bits, len) = (Bits::new(rest), len + kept);
        } else {
            match kind {
                FIXED_CODES => codes.set_fixed()?,
                OWN_CODES => codes.read(&mut bits)?,
                _ => return None,
            }
            // Processors with AVX2 also shift bits faster.
            let codes = &codes;
            (bits, len) = vectorized!([out] inflate_block(bits, codes, out, len))?;
        }
        if bits.unread_bytes() < READ_AHEAD || is_last && len < wanted {
            return None;
        }
    }
    Some(())
}

/// Whether it declares deflate with a valid window and no dictionary, and passes its own check.
fn is_zlib_header(header: [u8; 2]) -> bool {
    let header = u16::from_be_bytes(header);
    header & 0x8f20 == 0x0800 && header.is_multiple_of(31)
}

/// A stored block has its length, the same with each bit inverted, and its bytes.
fn split_stored_block(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&len, rest) = bytes.split_first_chunk()?;
    let (&inverted, rest) = rest.split_first_chunk()?;
    let len = u16::from_le_bytes(len);
    rest.split_at_checked(len.into())
        .filter(|_| len == !u16::from_le_bytes(inverted))
}

/// Continues after the first `len` bytes of `out`, until the block ends or enough are written.
///
/// Each entry is looked up before the work on the one before it, so that the two overlap.
#[inline(always)]
fn inflate_block<'a>(
    mut bits: Bits<'a>,
    codes: &Codes,
    out: &mut [u8],
    mut len: usize,
) -> Option<(Bits<'a>, usize)> {
    // With a number of 32 bits, the compiler sees that no sum below overflows.
    let wanted = u32::try_from(out.len() - SPARE_BYTES).ok()? as usize;
    let out = &mut out[..wanted + SPARE_BYTES];
    let table = &codes.literals_and_lengths;
    bits.refill()?;
    let mut entry = table.look_up(&bits);
    'entries: while len < wanted {
        // A refill lasts for two entries of literals, one with a length, and a look at the next.
        // They take at most 11 + 11 + 16 + 11 bits.
        bits.refill()?;
        let room = &mut out[len..len + SPARE_BYTES];
        let mut count = 0;
        let (mut before, mut next_distance);
        'literals: {
            // The compiler does not unroll a loop over this.
            macro_rules! take_entry {
                () => {
                    count += entry.write_literals(&mut room[count..]);
                    before = bits.peek();
                    let next = table.after(entry, &mut bits);
                    next_distance = codes.distances.look_up(&bits);
                    // The branch is often guessed wrong. What is loaded before it is ready then.
                    black_box(next);
                    if !entry.has_only_literals() {
                        break 'literals;
                    }
                    entry = next;
                };
            }
            take_entry!();
            take_entry!();
            take_entry!();
            len += count;
            continue 'entries;
        }
        bits.refill()?;
        len += count;
        let match_len;
        if entry.is_special() {
            if entry.is_end_of_block() {
                return Some((bits, len));
            }
            entry = table.resolve(entry, &mut bits);
            bits.refill()?;
            len += entry.write_literals(&mut out[len..]);
            if entry.is_special() {
                entry.take(&mut bits);
                return entry.is_end_of_block().then_some((bits, len));
            }
            if entry.has_only_literals() {
                entry = table.after(entry, &mut bits);
                continue;
            }
            match_len = entry.length_in(bits.peek());
            entry.take(&mut bits);
            entry = codes.distances.look_up(&bits);
        } else {
            match_len = entry.length_in(before);
            entry = next_distance;
        }
        if entry.is_special() {
            entry = codes.distances.resolve(entry, &mut bits);
            bits.refill()?;
            if entry.is_special() {
                return None;
            }
        }
        let distance = entry.take_number(&mut bits);
        entry = table.look_up(&bits);
        repeat(out, len.checked_sub(distance)?, len, match_len);
        len += match_len;
    }
    Some((bits, len))
}

/// Copies `len` bytes as if one by one, and changes up to a [`PIECE`] after them.
#[inline(always)]
fn repeat(out: &mut [u8], mut from: usize, mut to: usize, len: usize) {
    let end = to + len;
    out.copy_within(from..from + PIECE, to);
    if len <= (to - from).min(PIECE) {
        return;
    }
    if to - from == 1 {
        let piece = [out[from]; PIECE];
        while to < end {
            out[to..][..PIECE].copy_from_slice(&piece);
            to += PIECE;
        }
        return;
    }
    loop {
        // Of bytes that overlap, each copy doubles those that can be copied next.
        let distance = to - from;
        if distance >= PIECE {
            from += PIECE;
        }
        to += distance.min(PIECE);
        if to >= end {
            return;
        }
        out.copy_within(from..from + PIECE, to);
    }
}

/// The fixed code has two more symbols than may be used.
const MOST_SYMBOLS: usize = 288;
const END_OF_BLOCK: usize = 256;
const LITERAL_AND_LENGTH_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;

const LONGEST_MATCH: usize = 258;

/// The order in which a block's header gives the lengths of the code for lengths.
const HEADER_ORDER: [usize; 19] = [
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
];

const LITERALS_AND_LENGTHS: [Entry; MOST_SYMBOLS] = {
    let mut entries = [Entry::INVALID; MOST_SYMBOLS];
    let mut symbol = 0;
    while symbol < END_OF_BLOCK {
        entries[symbol] = Entry::literal(symbol as u8);
        symbol += 1;
    }
    entries[END_OF_BLOCK] = Entry::END_OF_BLOCK;
    let mut length = 3;
    while length < LONGEST_MATCH {
        let extra_bits = extra_bits(symbol - END_OF_BLOCK, 4);
        symbol += 1;
        entries[symbol] = Entry::length(length, extra_bits);
        length += 1 << extra_bits;
    }
    entries[symbol + 1] = Entry::length(LONGEST_MATCH, 0);
    entries
};

const DISTANCES: [Entry; 32] = {
    let mut entries = [Entry::INVALID; 32];
    let (mut symbol, mut distance) = (0, 1);
    while symbol < DISTANCE_SYMBOLS {
        let extra_bits = extra_bits(symbol, 2);
        entries[symbol] = Entry::number(distance, extra_bits);
        distance += 1 << extra_bits;
        symbol += 1;
    }
    entries
};

/// The first two groups of lengths or distances have none, and each further group has one more.
const fn extra_bits(index: usize, group_size: usize) -> usize {
    (index / group_size).saturating_sub(1)
}

/// The two Huffman codes of a block, and what their symbols stand for. RFC 1951 defines them.
struct Codes {
    literals_and_lengths: Table<2048>,
    distances: Table<512>,
}

impl Codes {
    fn new() -> Self {
        Self {
            literals_and_lengths: Table::new(),
            distances: Table::new(),
        }
    }

    fn set_fixed(&mut self) -> Option<()> {
        let mut lengths = [8; MOST_SYMBOLS];
        lengths[144..256].fill(9);
        lengths[256..280].fill(7);
        self.set(&lengths, &[5; DISTANCES.len()])
    }

    /// Reads the header of a block that has codes of its own.
    fn read(&mut self, bits: &mut Bits<'_>) -> Option<()> {
        let first_count = END_OF_BLOCK + 1 + bits.take(5)?;
        let distance_count = 1 + bits.take(5)?;
        if first_count > LITERAL_AND_LENGTH_SYMBOLS || distance_count > DISTANCE_SYMBOLS {
            return None;
        }
        let mut lengths = [0; LITERAL_AND_LENGTH_SYMBOLS + DISTANCE_SYMBOLS];
        let lengths = &mut lengths[..first_count + distance_count];
        read_lengths(bits, lengths)?;
        let (first, distances) = lengths.split_at(first_count);
        self.set(first, distances)
    }

    fn set(&mut self, first: &[u8], distances: &[u8]) -> Option<()> {
        let is_complete = self
            .literals_and_lengths
            .build(first, &LITERALS_AND_LENGTHS)?;
        // A block may have one distance of one bit, or none.
        let are_distances_valid = self.distances.build(distances, &DISTANCES)?
            || distances.iter().all(|&length| length <= 1);
        (is_complete && are_distances_valid && first[END_OF_BLOCK] > 0).then_some(())
    }
}

/// The lengths have a code of their own, whose last three symbols stand for runs.
fn read_lengths(bits: &mut Bits<'_>, lengths: &mut [u8]) -> Option<()> {
    let mut own_lengths = [0; HEADER_ORDER.len()];
    for &symbol in &HEADER_ORDER[..4 + bits.take(4)?] {
        own_lengths[symbol] = bits.take(3)? as u8;
    }
    let mut table = Table::<128>::new();
    let symbols: [_; HEADER_ORDER.len()] = std::array::from_fn(|symbol| Entry::number(symbol, 0));
    if !table.build(&own_lengths, &symbols)? {
        return None;
    }
    let mut filled = 0;
    while filled < lengths.len() {
        bits.refill()?;
        let (length, count) = match table.look_up(bits).take_number(bits) as u8 {
            16 => (lengths[filled.checked_sub(1)?], 3 + bits.take(2)?),
            17 => (0, 3 + bits.take(3)?),
            18 => (0, 11 + bits.take(7)?),
            length => {
                lengths[filled] = length;
                filled += 1;
                continue;
            }
        };
        lengths.get_mut(filled..filled + count)?.fill(length);
        filled += count;
    }
    Some(())
}

const LONGEST_CODE: usize = 15;

/// Some bits in the order of the stream, and what they stand for.
type Code = (usize, Entry);

/// Looks up a Huffman code by the next bits of the stream.
///
/// `SIZE` is a power of two. Codes that are too long for it continue in a subtable, and short ones
/// share an entry with those that follow them.
struct Table<const SIZE: usize> {
    entries: [Entry; SIZE],
    subtables: Vec<Entry>,
    subtable_size: usize,
    /// The symbols, by the length of their codes. Like the two lists below, it serves only `build`,
    /// and is kept for its memory.
    symbols: [Vec<Entry>; LONGEST_CODE + 1],
    /// By their length, the literals that leave bits for another code.
    literals: [Vec<Code>; LONGEST_CODE + 1],
    /// By their length, the codes and series of codes that a literal can precede.
    series: [Vec<Code>; LONGEST_CODE + 1],
}

impl<const SIZE: usize> Table<SIZE> {
    const BITS: usize = SIZE.ilog2() as usize;

    fn new() -> Self {
        Self {
            entries: [Entry::INVALID; SIZE],
            subtables: Vec::new(),
            subtable_size: 1,
            symbols: Default::default(),
            literals: Default::default(),
            series: Default::default(),
        }
    }

    #[inline(always)]
    fn look_up(&self, bits: &Bits<'_>) -> Entry {
        self.entries[bits.peek() as usize % SIZE]
    }

    /// Takes the bits of an entry, and looks up the next.
    #[inline(always)]
    fn after(&self, entry: Entry, bits: &mut Bits<'_>) -> Entry {
        entry.take(bits);
        self.look_up(bits)
    }

    /// What a special entry stands for. If it leads to a subtable, its bits are taken.
    #[inline(always)]
    fn resolve(&self, entry: Entry, bits: &mut Bits<'_>) -> Entry {
        let Some(start) = entry.subtable_start() else {
            return entry;
        };
        bits.skip(Self::BITS as u32);
        self.subtables[start + (bits.peek() as usize & (self.subtable_size - 1))]
    }

    /// Makes it the table of the code in which the symbols have these `lengths` and `meanings`.
    /// Returns whether every sequence of bits is a code, or `None` if there are too many codes.
    fn build(&mut self, lengths: &[u8], meanings: &[Entry]) -> Option<bool> {
        self.symbols.iter_mut().for_each(Vec::clear);
        for (&length, &meaning) in lengths.iter().zip(meanings) {
            self.symbols[usize::from(length)].push(meaning);
        }
        let longest = self.symbols.iter().rposition(|all| !all.is_empty())?;
        self.subtable_size = 1 << longest.saturating_sub(Self::BITS);
        self.subtables.clear();
        self.entries[0] = Entry::INVALID;
        let shortest = (1..=longest)
            .find(|&length| !self.symbols[length].is_empty())
            .unwrap_or(0);

        // Codes count up, from the shortest on and then in the order of their symbols.
        let mut code = 0usize;
        for length in 1..=LONGEST_CODE {
            code *= 2;
            if code + self.symbols[length].len() > 1 << length {
                return None;
            }
            self.literals[length].clear();
            self.series[length].clear();
            if length <= Self::BITS {
                // The shorter codes hold whatever the new bit is.
                let half = 1 << (length - 1);
                self.entries.copy_within(..half, half);
            }
            let can_follow = length + shortest <= Self::BITS;
            for position in 0..self.symbols[length].len() {
                // A code is stored from its highest bit on.
                let index = usize::from((code as u16).reverse_bits() >> (16 - length));
                code += 1;
                let meaning = self.symbols[length][position];
                if length > Self::BITS {
                    self.insert_long(index, length, meaning);
                    continue;
                }
                let entry = meaning.with_code_of(length);
                self.entries[index % SIZE] = entry;
                if can_follow && entry.has_room() {
                    self.series[length].push((index, entry));
                    if entry.has_only_literals() {
                        self.literals[length].push((index, entry));
                    }
                }
            }
            if length <= Self::BITS {
                self.insert_series(length, can_follow);
            }
        }
        Some(code == 1 << LONGEST_CODE)
    }

    /// Inserts each series of several codes that take exactly `length` bits.
    fn insert_series(&mut self, length: usize, can_follow: bool) {
        let (shorter, longer) = self.series.split_at_mut(length);
        for first_length in 1..length {
            let rests = &shorter[length - first_length];
            for &(first_index, first) in &self.literals[first_length] {
                let joined = rests.iter().map(|&(index, rest)| {
                    (first_index | (index << first_length), first.before(rest))
                });
                for (index, entry) in joined.clone() {
                    self.entries[index % SIZE] = entry;
                }
                if can_follow {
                    longer[0].extend(joined.filter(|(_, entry)| entry.has_room()));
                }
            }
        }
    }

    fn insert_long(&mut self, index: usize, length: usize, meaning: Entry) {
        let entry = &mut self.entries[index % SIZE];
        let start = entry.subtable_start().unwrap_or_else(|| {
            let start = self.subtables.len();
            *entry = Entry::subtable(start);
            self.subtables
                .resize(start + self.subtable_size, Entry::INVALID);
            start
        });
        let more_bits = length - Self::BITS;
        let subtable = &mut self.subtables[start..][..self.subtable_size];
        for entry in subtable[index / SIZE..].iter_mut().step_by(1 << more_bits) {
            *entry = meaning.with_code_of(more_bits);
        }
    }
}

/// An entry has room for this many literals.
const MOST_LITERALS: usize = 4;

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
struct Entry(u64);

impl Entry {
    const ONE_BIT: u64 = 0x0101;
    const NOT_ONLY_LITERALS: u64 = 1 << 14;
    const SPECIAL: u64 = Self::NOT_ONLY_LITERALS | (1 << 15);
    const ONE_LITERAL: u64 = 1 << 16;

    /// The number of a special entry is 0 or 1 for these two, and higher for a subtable.
    const INVALID: Self = Self(Self::SPECIAL);
    const END_OF_BLOCK: Self = Self(Self::SPECIAL | (1 << 32));
    const FIRST_SUBTABLE: usize = 2;

    const fn literal(byte: u8) -> Self {
        Self(Self::ONE_LITERAL | ((byte as u64) << 32))
    }

    /// A length from `base` on, to which so many bits after the code are added.
    const fn length(base: usize, extra_bits: usize) -> Self {
        Self(Self::NOT_ONLY_LITERALS | (((base - SHORTEST_MATCH) << 24) | extra_bits) as u64)
    }

    /// As [`length`](Self::length), for any other number.
    const fn number(base: usize, extra_bits: usize) -> Self {
        Self(Self::NOT_ONLY_LITERALS | ((base as u64) << 32) | extra_bits as u64)
    }

    fn subtable(start: usize) -> Self {
        Self(Self::SPECIAL | (((Self::FIRST_SUBTABLE + start) as u64) << 32))
    }

    fn with_code_of(self, bits: usize) -> Self {
        Self(self.0 + bits as u64 * Self::ONE_BIT)
    }

    /// The only literal of `self`, and then all of `rest`, which must have room for it.
    #[inline(always)]
    fn before(self, rest: Self) -> Self {
        Self(self.0 + u64::from(rest.0 as u32) + ((rest.0 >> 32) << 40))
    }

    /// Whether a literal can be put [`before`](Self::before) it.
    #[inline(always)]
    fn has_room(self) -> bool {
        !self.is_special() && self.literal_count() < MOST_LITERALS
    }

    #[inline(always)]
    fn has_only_literals(self) -> bool {
        self.0 & Self::NOT_ONLY_LITERALS == 0
    }

    #[inline(always)]
    fn is_special(self) -> bool {
        // Its own flag is the sign of the lowest two bytes.
        (self.0 as i16) < 0
    }

    fn is_end_of_block(self) -> bool {
        self.is_special() && self.value() == Self::END_OF_BLOCK.value()
    }

    /// Where its subtable starts, if it leads to one.
    #[inline(always)]
    fn subtable_start(self) -> Option<usize> {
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
    fn write_literals(self, out: &mut [u8]) -> usize {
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
    fn take(self, bits: &mut Bits<'_>) -> usize {
        let extra = self.extra_in(bits.peek());
        bits.skip(self.0 as u32);
        extra
    }

    /// The length of its match, if it starts at the lowest of `bits`.
    #[inline(always)]
    fn length_in(self, bits: u64) -> usize {
        SHORTEST_MATCH + usize::from((self.0 >> 24) as u8) + self.extra_in(bits)
    }

    #[inline(always)]
    fn take_number(self, bits: &mut Bits<'_>) -> usize {
        self.value() + self.take(bits)
    }
}

/// The bytes that must follow a stream, because [`Bits`] loads whole words ahead of it.
pub(crate) const READ_AHEAD: usize = 16;

/// Reads bits, from the lowest of each byte on.
#[derive(Clone, Copy)]
struct Bits<'a> {
    /// The bytes that `count` does not include yet.
    rest: &'a [u8],
    /// The next bit is the lowest.
    buffer: u64,
    /// Only its lowest six bits count, so that a whole entry can be subtracted from it.
    count: u32,
}

impl<'a> Bits<'a> {
    /// `bytes` ends with [`READ_AHEAD`] bytes that are not to be read.
    fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            buffer: 0,
            count: 0,
        }
    }

    /// Afterwards 56 bits can be taken, and 64 looked at. The bits of a byte that does not fit
    /// whole are loaded again next time, which does no harm and saves a branch.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.buffer |= u64::from_le_bytes(*self.rest.first_chunk()?).wrapping_shl(self.count);
        self.rest = &self.rest[(!self.count / 8 % 8) as usize..];
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    fn peek(&self) -> u64 {
        self.buffer
    }

    /// Only the lowest six bits of `count` matter.
    #[inline(always)]
    fn skip(&mut self, count: u32) {
        self.buffer = self.buffer.wrapping_shr(count);
        self.count = self.count.wrapping_sub(count);
    }

    fn take(&mut self, count: u32) -> Option<usize> {
        self.refill()?;
        let number = self.buffer % (1 << count);
        self.skip(count);
        Some(number as usize)
    }

    /// How many bytes follow the last one that bits were taken from.
    fn unread_bytes(&self) -> usize {
        self.rest.len() + (self.count / 8 % 8) as usize
    }
}
