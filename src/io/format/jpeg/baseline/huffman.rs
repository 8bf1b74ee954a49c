//! From Huffman codes to the coefficients of a block.
//!
//! A code stands for a symbol, which says how many zeros come before a coefficient and how many
//! bits its value has. Those bits follow the code. Each look-up has to wait for the one before it,
//! so the main table gives two coefficients at once wherever the second's code and sign still fit.

use std::cell::RefCell;
use std::rc::Rc;

use super::headers::{DctBlock, Headers, HuffmanTable, ZIGZAG, nibbles};
use super::scan::{REFILLED, ScanBits};

/// The bits that the tables are indexed by. With more, they would not stay in the fastest cache.
const INDEX_BITS: u32 = 11;
const ENTRIES: usize = 1 << INDEX_BITS;
const LONGEST_CODE: u32 = 16;

/// So many pairs are read after each refill, which bounds the bits of one.
const PAIRS_PER_REFILL: u32 = 3;
const LONGEST_PAIR: u32 = REFILLED / PAIRS_PER_REFILL;

const END_OF_BLOCK: u8 = 0x00;
const SIXTEEN_ZEROS: u8 = 0xf0;

/// The position of a block's last coefficient, in the order of the file.
const LAST: usize = 63;

/// The step of the code that ends a block. It leads further than any run of zeros can.
const STEP_TO_END: u8 = 128;

/// The index in a block for each position that a step can lead to. Beyond the block it is 0, which
/// is written last, so that storing needs no branch.
const INDICES: [u8; 256] = {
    let mut indices = [0; 256];
    indices
        .split_at_mut(ZIGZAG.len())
        .0
        .copy_from_slice(&ZIGZAG);
    indices
};

/// The codes of one component.
#[derive(Clone)]
pub(super) struct Codes {
    /// For the first coefficient, which is the block's mean.
    dc: Rc<Symbols>,
    /// For all others.
    ac: Rc<Symbols>,
    ac_pairs: Rc<[CoefficientPair; ENTRIES]>,
}

/// The codes that a thread has used last, with the tables that they were built from. Most encoders
/// write the same two pairs of tables into every file.
type RecentCodes = Vec<(Vec<u8>, Codes)>;
const RECENT_CODES: usize = 4;
thread_local!(static RECENT: RefCell<RecentCodes> = const { RefCell::new(Vec::new()) });

impl Codes {
    pub fn of_components(headers: &Headers<'_>) -> Option<Vec<Self>> {
        let components = headers.components.iter();
        RECENT.with_borrow_mut(|recent| {
            (components.map(|it| Self::reused(it.dc_table, it.ac_table, recent))).collect()
        })
    }

    fn reused(
        dc: HuffmanTable<'_>,
        ac: HuffmanTable<'_>,
        recent: &mut RecentCodes,
    ) -> Option<Self> {
        let tables = [dc.counts, dc.symbols, ac.counts, ac.symbols].concat();
        if let Some((_, codes)) = recent.iter().find(|(known, _)| *known == tables) {
            return Some(codes.clone());
        }
        let codes = Self::new(dc, ac)?;
        recent.truncate(RECENT_CODES - 1);
        recent.insert(0, (tables, codes.clone()));
        Some(codes)
    }

    fn new(dc_table: HuffmanTable<'_>, ac_table: HuffmanTable<'_>) -> Option<Self> {
        let ac = Symbols::new(ac_table)?;
        Some(Self {
            dc: Rc::new(Symbols::new(dc_table)?),
            ac_pairs: Rc::new(CoefficientPair::table(&ac)),
            ac: Rc::new(ac),
        })
    }

    /// Reads a block into one that is all zeros. `dc` is the first coefficient of the block
    /// before it, and becomes that of this one. Without `KEEPS`, the others are only passed over.
    #[inline(always)]
    pub fn read_block<const KEEPS: bool>(
        &self,
        bits: &mut ScanBits<'_>,
        dc: &mut i16,
        block: &mut DctBlock,
    ) -> Option<()> {
        bits.refill()?;
        let [0, size] = nibbles(self.dc.read(bits)?) else {
            return None;
        };
        *dc = dc.checked_add(read_value(bits, size as u32))?;
        self.read_ac::<KEEPS>(bits, block)?;
        block[0] = *dc;
        Some(())
    }

    #[inline(always)]
    fn read_ac<const KEEPS: bool>(
        &self,
        bits: &mut ScanBits<'_>,
        block: &mut DctBlock,
    ) -> Option<()> {
        let pairs = &*self.ac_pairs;
        let mut position = 0;
        'block: while position < LAST {
            bits.refill()?;
            for _ in 0..PAIRS_PER_REFILL {
                let pair = &pairs[bits.peek(INDEX_BITS)];
                let first_position = position + usize::from(pair.first_step);
                // After a block's last coefficient, the second of a pair would be a misreading.
                if first_position >= LAST {
                    bits.refill()?;
                    let coefficient = self.read_coefficient(bits)?;
                    position += usize::from(coefficient.step);
                    store(block, position, coefficient.value);
                    continue 'block;
                }
                position = first_position + usize::from(pair.second_step);
                if KEEPS {
                    let stored = bits.peek(pair.bits.into()) as i16;
                    store(block, first_position, pair.first_value);
                    store(block, position, stored.wrapping_add(pair.second_offset));
                }
                bits.skip(pair.bits.into());
                if position >= LAST {
                    break 'block;
                }
            }
        }
        // Anything between these is a run of zeros that leaves the block.
        (position == LAST || position >= STEP_TO_END.into()).then_some(())
    }

    #[inline(always)]
    fn read_coefficient(&self, bits: &mut ScanBits<'_>) -> Option<Coefficient> {
        let symbol = self.ac.read(bits)?;
        let [_, size] = nibbles(symbol);
        Some(Coefficient {
            step: step_of(symbol)?,
            value: read_value(bits, size as u32),
        })
    }
}

#[inline(always)]
fn store(block: &mut DctBlock, position: usize, value: i16) {
    // The remainders change nothing, but spare the checks of bounds.
    let index = usize::from(INDICES[position % INDICES.len()]);
    block[index % block.len()] = value;
}

#[inline(always)]
fn read_value(bits: &mut ScanBits<'_>, size: u32) -> i16 {
    // One more bit is peeked at and dropped, because `size` may be 0.
    let stored = bits.peek(size + 1) / 2;
    bits.skip(size);
    value_of(stored, size)
}

/// Of the numbers with `size` bits, the upper half stand for themselves, and the lower half for
/// their negatives.
#[inline(always)]
fn value_of(stored: usize, size: u32) -> i16 {
    let stored = stored as i32;
    let largest = (1 << size) - 1;
    let is_negative = stored <= largest / 2;
    std::hint::select_unpredictable(is_negative, stored - largest, stored) as i16
}

/// How far a symbol's coefficient lies from the one before it.
#[inline(always)]
fn step_of(symbol: u8) -> Option<u8> {
    match (symbol, nibbles(symbol)) {
        (END_OF_BLOCK, _) => Some(STEP_TO_END),
        (SIXTEEN_ZEROS, _) => Some(16),
        (_, [_, 0]) => None,
        (_, [zeros, _]) => Some(zeros as u8 + 1),
    }
}

#[derive(Clone, Copy)]
struct Coefficient {
    step: u8,
    value: i16,
}

#[derive(Clone, Copy, Default)]
struct Code {
    symbol: u8,
    /// In bits. It is 0 where there is no code.
    len: u8,
}

/// The symbol of each code.
struct Symbols {
    /// By the bits that start with the code.
    short: [Code; ENTRIES],
    /// By the sixteen bits that start with the code, counted from `first_long`.
    long: Vec<Code>,
    first_long: usize,
}

impl Symbols {
    fn new(table: HuffmanTable<'_>) -> Option<Self> {
        let mut short = [Code::default(); ENTRIES];
        let mut short_len = 0;
        let mut long = Vec::new();
        let mut symbols = table.symbols.iter();
        // Codes count upwards from the shortest, so each takes the entries after the one before.
        for (len, &count) in (1..=LONGEST_CODE).zip(table.counts) {
            for &symbol in symbols.by_ref().take(count.into()) {
                let code = Code {
                    symbol,
                    len: len as u8,
                };
                if len <= INDEX_BITS {
                    let end = short_len + (1 << (INDEX_BITS - len));
                    short.get_mut(short_len..end)?.fill(code);
                    short_len = end;
                } else {
                    long.resize(long.len() + (1 << (LONGEST_CODE - len)), code);
                }
            }
        }
        Some(Self {
            short,
            long,
            first_long: short_len << (LONGEST_CODE - INDEX_BITS),
        })
    }

    #[inline(always)]
    fn read(&self, bits: &mut ScanBits<'_>) -> Option<u8> {
        let mut code = self.short[bits.peek(INDEX_BITS)];
        if code.len == 0 {
            code = *self.long.get(bits.peek(LONGEST_CODE) - self.first_long)?;
        }
        bits.skip(code.len.into());
        Some(code.symbol)
    }

    /// The coefficients that an index tells, from the shortest on: each of those whose values fit
    /// in it, and then each code with only the first bit of its value, which is the sign.
    fn short_coefficients(&self) -> [Vec<CodedCoefficient>; 2] {
        let (mut whole, mut signed) = (Vec::new(), Vec::new());
        let mut index = 0;
        while let Some(code) = self.short.get(index).filter(|code| code.len > 0) {
            let size = nibbles(code.symbol)[1] as u32;
            for (all, known) in [(&mut whole, size), (&mut signed, size.min(1))] {
                let (len, more_bits) = (u32::from(code.len) + known, size - known);
                if let Some(step) = step_of(code.symbol).filter(|_| len <= INDEX_BITS) {
                    all.extend((0..1 << known).map(|stored| CodedCoefficient {
                        bits: (index >> (INDEX_BITS - len)) + stored,
                        len,
                        more_bits,
                        coefficient: Coefficient {
                            step,
                            value: value_of(stored << more_bits, size),
                        },
                    }));
                }
            }
            index += ENTRIES >> code.len;
        }
        signed.sort_unstable_by_key(|coded| coded.len);
        [whole, signed]
    }
}

/// A coefficient with the bits that it starts with. The `more_bits` after those add to its value.
#[derive(Clone, Copy)]
struct CodedCoefficient {
    bits: usize,
    len: u32,
    more_bits: u32,
    coefficient: Coefficient,
}

/// The next two coefficients. Where only one fits, that is the second, and overwrites the first.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct CoefficientPair {
    bits: u8,
    first_step: u8,
    second_step: u8,
    first_value: i16,
    /// The second value is this plus all the pair's bits as a number, in 16 bits.
    second_offset: i16,
}

impl CoefficientPair {
    /// It seems to leave the block, so the coefficient is read alone.
    const TOO_LONG: Self = Self {
        bits: 0,
        first_step: STEP_TO_END,
        second_step: 0,
        first_value: 0,
        second_offset: 0,
    };

    fn table(symbols: &Symbols) -> [Self; ENTRIES] {
        let mut table = [Self::TOO_LONG; ENTRIES];
        let [whole, signed] = symbols.short_coefficients();
        for &only in &signed {
            let mut second = only;
            // As a zero and then the end, the end of a block stays on the fast path.
            let step = match only.coefficient.step {
                STEP_TO_END => 1,
                _ => std::mem::take(&mut second.coefficient.step),
            };
            let first = CodedCoefficient {
                bits: 0,
                len: 0,
                more_bits: 0,
                coefficient: Coefficient { step, value: 0 },
            };
            starting_with(&mut table, &only).fill(Self::new(&first, &second));
        }
        for first in whole.iter().filter(|it| it.coefficient.step != STEP_TO_END) {
            let entries = starting_with(&mut table, first);
            let fits = |second: &&CodedCoefficient| first.len + second.len <= INDEX_BITS;
            for second in signed.iter().take_while(fits) {
                starting_with(entries, second).fill(Self::new(first, second));
            }
        }
        table
    }

    fn new(first: &CodedCoefficient, second: &CodedCoefficient) -> Self {
        let bits = first.len + second.len + second.more_bits;
        if bits > LONGEST_PAIR {
            return Self::TOO_LONG;
        }
        let known = ((first.bits << second.len) + second.bits) << second.more_bits;
        Self {
            bits: bits as u8,
            first_step: first.coefficient.step,
            second_step: second.coefficient.step,
            first_value: first.coefficient.value,
            second_offset: second.coefficient.value.wrapping_sub(known as i16),
        }
    }
}

/// The entries whose index starts with the bits of a coefficient.
fn starting_with<'a>(
    entries: &'a mut [CoefficientPair],
    coefficient: &CodedCoefficient,
) -> &'a mut [CoefficientPair] {
    let count = entries.len() >> coefficient.len;
    &mut entries[coefficient.bits * count..][..count]
}
