//! The two Huffman codes of a block, and what their symbols stand for. RFC 1951 defines them.

use super::bits::Bits;
use super::entry::Entry;
use super::table::Table;

/// The fixed code has two more symbols than may be used.
const MOST_SYMBOLS: usize = 288;
const END_OF_BLOCK: usize = 256;
const LITERAL_AND_LENGTH_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;

pub(super) const LONGEST_MATCH: usize = 258;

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

pub(super) struct Codes {
    pub literals_and_lengths: Table<2048>,
    pub distances: Table<512>,
}

impl Codes {
    pub fn new() -> Self {
        Self {
            literals_and_lengths: Table::new(),
            distances: Table::new(),
        }
    }

    pub fn set_fixed(&mut self) -> Option<()> {
        let mut lengths = [8; MOST_SYMBOLS];
        lengths[144..256].fill(9);
        lengths[256..280].fill(7);
        self.set(&lengths, &[5; DISTANCES.len()])
    }

    /// Reads the header of a block that has codes of its own.
    pub fn read(&mut self, bits: &mut Bits<'_>) -> Option<()> {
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
