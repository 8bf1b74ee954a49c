//! From Huffman codes to the coefficients of a block.
//!
//! A code stands for a symbol, which says how many zeros come before a coefficient and how many
//! bits its value has. Those bits follow the code. Each look-up has to wait for the one before it,
//! so the main table gives two whole coefficients at once wherever they fit.

use std::rc::Rc;

use super::headers::{DctBlock, Headers, HuffmanTable, ZIGZAG, nibbles};
use super::scan::{REFILLED, ScanBits};

/// The bits that the tables are indexed by. With more, they would not stay in the fastest cache.
const INDEX_BITS: u32 = 11;
const ENTRIES: usize = 1 << INDEX_BITS;
const LONGEST_CODE: u32 = 16;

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

impl Codes {
    pub fn of_components(headers: &Headers<'_>) -> Option<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        let mut last_tables = None;
        for component in &headers.components {
            let tables = [component.dc_table, component.ac_table];
            // The two components of chroma mostly share their tables.
            let codes = match all.last() {
                Some(last) if last_tables == Some(tables) => last.clone(),
                _ => Self::new(component.dc_table, component.ac_table)?,
            };
            all.push(codes);
            last_tables = Some(tables);
        }
        Some(all)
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
    /// before it, and becomes that of this one.
    #[inline(always)]
    pub fn read_block(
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
        self.read_ac(bits, block)?;
        block[0] = *dc;
        Some(())
    }

    #[inline(always)]
    fn read_ac(&self, bits: &mut ScanBits<'_>, block: &mut DctBlock) -> Option<()> {
        let pairs = &*self.ac_pairs;
        let mut position = 0;
        'block: while position < LAST {
            bits.refill()?;
            for _ in 0..REFILLED / INDEX_BITS {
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
                bits.skip(pair.bits.into());
                position = first_position + usize::from(pair.second_step);
                store(block, first_position, pair.first_value);
                store(block, position, pair.second_value);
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

    /// Each coefficient whose code and value fit in an index, from the shortest on.
    fn short_coefficients(&self) -> Vec<CodedCoefficient> {
        let mut all = Vec::new();
        let mut index = 0;
        while let Some(code) = self.short.get(index).filter(|code| code.len > 0) {
            let size = nibbles(code.symbol)[1] as u32;
            let len = u32::from(code.len) + size;
            if let Some(step) = step_of(code.symbol).filter(|_| len <= INDEX_BITS) {
                all.extend((0..1 << size).map(|stored| CodedCoefficient {
                    bits: (index >> (INDEX_BITS - len)) + stored,
                    len,
                    coefficient: Coefficient {
                        step,
                        value: value_of(stored, size),
                    },
                }));
            }
            index += ENTRIES >> code.len;
        }
        all.sort_unstable_by_key(|coded| coded.len);
        all
    }
}

/// A coefficient with the bits that stand for it.
struct CodedCoefficient {
    bits: usize,
    len: u32,
    coefficient: Coefficient,
}

/// The next two coefficients. Where only one fits, the second is the same one again.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct CoefficientPair {
    bits: u8,
    first_step: u8,
    second_step: u8,
    first_value: i16,
    second_value: i16,
}

impl CoefficientPair {
    /// It seems to leave the block, so the coefficient is read alone.
    const TOO_LONG: Self = Self {
        bits: 0,
        first_step: STEP_TO_END,
        second_step: 0,
        first_value: 0,
        second_value: 0,
    };

    fn table(symbols: &Symbols) -> [Self; ENTRIES] {
        let mut table = [Self::TOO_LONG; ENTRIES];
        let coefficients = symbols.short_coefficients();
        for first in &coefficients {
            let entries = starting_with(&mut table, first);
            let Coefficient { step, value } = first.coefficient;
            if step == STEP_TO_END {
                // As a zero and then the end, it stays on the fast path.
                let zero = Coefficient { step: 1, value: 0 };
                entries.fill(Self::new(first.len, zero, first.coefficient));
                continue;
            }
            let again = Coefficient { step: 0, value };
            entries.fill(Self::new(first.len, first.coefficient, again));
            let fits = |second: &&CodedCoefficient| first.len + second.len <= INDEX_BITS;
            for second in coefficients.iter().take_while(fits) {
                let pair = Self::new(
                    first.len + second.len,
                    first.coefficient,
                    second.coefficient,
                );
                starting_with(entries, second).fill(pair);
            }
        }
        table
    }

    fn new(bits: u32, first: Coefficient, second: Coefficient) -> Self {
        Self {
            bits: bits as u8,
            first_step: first.step,
            second_step: second.step,
            first_value: first.value,
            second_value: second.value,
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
