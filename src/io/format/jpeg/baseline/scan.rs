//! The coded bytes of a scan, the intervals that restart markers divide it into, and their bits.

use super::headers::{Headers, MARKER};
use crate::io::format::jpeg::RowStart;
use crate::runtime::memory::Scratch;

/// After a byte that looks like the start of a marker, this says that it is none.
const ESCAPE: u8 = 0;
const FIRST_RESTART: u8 = 0xd0;
/// The restart markers count up to this, and then start again.
const RESTART_MARKERS: usize = 8;
const END_OF_IMAGE: u8 = 0xd9;

pub(super) struct Scan {
    /// The codes without escapes and markers, and then zeros to read ahead into.
    codes: Scratch,
    /// Where each interval starts in `codes`, and where the last one ends.
    bounds: Vec<usize>,
    mcus_per_interval: usize,
    mcu_count: usize,
}

impl Scan {
    /// Goes through the whole scan, whatever the area. So a file that is cut off, or lacks a
    /// restart marker, is always left to the decoder that reports it.
    pub fn read(headers: &Headers<'_>) -> Option<Self> {
        let mcu_count = headers.mcu_count();
        let mcus_per_interval = match headers.restart_interval {
            0 => mcu_count,
            interval => interval,
        };
        let intervals = mcu_count.div_ceil(mcus_per_interval);

        let mut rest = headers.rest;
        let mut codes = Scratch::new(rest.len() + READ_AHEAD).ok()?;
        let mut bounds = vec![0];
        let mut len = 0;
        for interval in 0..intervals {
            let expected = if interval + 1 == intervals {
                END_OF_IMAGE
            } else {
                FIRST_RESTART + (interval % RESTART_MARKERS) as u8
            };
            len += unescape_until(expected, &mut rest, &mut codes[len..])?;
            bounds.push(len);
        }
        codes[len..][..READ_AHEAD].fill(0);
        Some(Self {
            codes,
            bounds,
            mcus_per_interval,
            mcu_count,
        })
    }

    /// A reader at an MCU whose position an earlier one has told.
    pub fn reader_at(&self, mcu: usize, start: RowStart) -> Option<Reader<'_>> {
        let interval = mcu / self.mcus_per_interval;
        let mut bits = self.bits_of(interval, start.bit as usize / 8)?;
        bits.refill()?;
        bits.skip(start.bit % 8);
        Some(Reader {
            scan: self,
            bits,
            dc: start.dc,
            interval,
            mcus_left: self.mcus_in(interval) - mcu % self.mcus_per_interval,
        })
    }

    /// The rest of an interval, from a byte of `codes` on.
    fn bits_of(&self, interval: usize, first: usize) -> Option<ScanBits<'_>> {
        let end = self.bounds[interval + 1] + READ_AHEAD;
        Some(ScanBits::new(self.codes.get(first..end)?))
    }

    fn mcus_in(&self, interval: usize) -> usize {
        (self.mcu_count - interval * self.mcus_per_interval).min(self.mcus_per_interval)
    }
}

/// Moves the codes before the next marker from `rest` to `out`, if that marker is the `expected`
/// one. Returns how many bytes they take.
fn unescape_until(expected: u8, rest: &mut &[u8], out: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    loop {
        let plain = memchr::memchr(MARKER, rest)?;
        let code = *rest.get(plain + 1)?;
        let kept = plain + usize::from(code == ESCAPE);
        out[len..][..kept].copy_from_slice(&rest[..kept]);
        len += kept;
        *rest = &rest[plain + 2..];
        if code != ESCAPE {
            return (code == expected).then_some(len);
        }
    }
}

/// A position in a scan.
pub(super) struct Reader<'a> {
    scan: &'a Scan,
    pub bits: ScanBits<'a>,
    /// The first coefficient of each component's latest block. The next is stored as a difference.
    pub dc: [i16; 3],
    interval: usize,
    /// In this interval.
    mcus_left: usize,
}

impl Reader<'_> {
    pub fn position(&self) -> Option<RowStart> {
        let end = self.scan.bounds[self.interval + 1];
        Some(RowStart {
            bit: (8 * end - self.bits.unread()?).try_into().ok()?,
            dc: self.dc,
        })
    }

    /// Goes on to the next MCU. It checks that those of an interval took no more bytes than that
    /// has, and before a restart marker no fewer. Some cameras pad the last interval.
    #[inline(always)]
    pub fn end_mcu(&mut self) -> Option<()> {
        self.mcus_left -= 1;
        if self.mcus_left > 0 {
            return Some(());
        }
        let unread = self.bits.unread()?;
        let Scan { bounds, .. } = self.scan;
        if self.interval + 2 < bounds.len() {
            self.interval += 1;
            self.bits = self.scan.bits_of(self.interval, bounds[self.interval])?;
            self.mcus_left = self.scan.mcus_in(self.interval);
            self.dc = [0; 3];
            return (unread < 8).then_some(());
        }
        Some(())
    }
}

/// The bytes that must follow the last code, because [`ScanBits`] loads whole words ahead of it.
const READ_AHEAD: usize = 16;

/// At least this many bits can be taken after a refill.
pub(super) const REFILLED: u32 = 56;

/// Reads bits, from the highest of each byte on.
#[derive(Clone, Copy)]
pub(super) struct ScanBits<'a> {
    /// The bytes that `count` does not include yet.
    rest: &'a [u8],
    /// The next bit is the highest.
    buffer: u64,
    count: u32,
}

impl<'a> ScanBits<'a> {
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

    /// The bits that are left, or `None` if more were taken than there are.
    fn unread(&self) -> Option<usize> {
        (8 * self.rest.len() + self.count as usize).checked_sub(8 * READ_AHEAD)
    }
}
