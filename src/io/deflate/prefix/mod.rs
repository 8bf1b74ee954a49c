//! Inflating only the start of a zlib stream.
//!
//! libdeflate cannot stop early, and its output is undefined when it runs out of room. fdeflate and
//! zlib-rs can stop, but take up to twice its time on PNGs. This decoder reports no errors: at
//! anything unusual it gives `None`, and the stream is left to one that reads all of it.

mod bits;
mod codes;
mod entry;
mod table;

use std::hint::black_box;

use self::bits::Bits;
pub(crate) use self::bits::READ_AHEAD;
use self::codes::{Codes, LONGEST_MATCH};
use self::entry::MOST_LITERALS;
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
