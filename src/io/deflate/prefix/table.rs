//! Tables that look up a Huffman code by the next bits of the stream.

use super::bits::Bits;
use super::entry::Entry;

const LONGEST_CODE: usize = 15;

/// Some bits in the order of the stream, and what they stand for.
type Code = (usize, Entry);

/// `SIZE` is a power of two. Codes that are too long for it continue in a subtable, and short ones
/// share an entry with those that follow them.
pub(super) struct Table<const SIZE: usize> {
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

    pub fn new() -> Self {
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
    pub fn look_up(&self, bits: &Bits<'_>) -> Entry {
        self.entries[bits.peek() as usize % SIZE]
    }

    /// Takes the bits of an entry, and looks up the next.
    #[inline(always)]
    pub fn after(&self, entry: Entry, bits: &mut Bits<'_>) -> Entry {
        entry.take(bits);
        self.look_up(bits)
    }

    /// What a special entry stands for. If it leads to a subtable, its bits are taken.
    #[inline(always)]
    pub fn resolve(&self, entry: Entry, bits: &mut Bits<'_>) -> Entry {
        let Some(start) = entry.subtable_start() else {
            return entry;
        };
        bits.skip(Self::BITS as u32);
        self.subtables[start + (bits.peek() as usize & (self.subtable_size - 1))]
    }

    /// Makes it the table of the code in which the symbols have these `lengths` and `meanings`.
    /// Returns whether every sequence of bits is a code, or `None` if there are too many codes.
    pub fn build(&mut self, lengths: &[u8], meanings: &[Entry]) -> Option<bool> {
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
