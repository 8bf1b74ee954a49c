//! Scans photos in whole numbers, which is exact and several times faster than in floats.

use super::Moments;
use crate::runtime::simd::vectorized;

/// How many bytes are summed side by side.
const LANES: usize = 32;
/// How many sets of lanes take turns, so that together they are whole pixels of one to four
/// channels.
const PHASES: usize = 3;
/// This many bytes add up to less than 2¹⁶.
const BYTES_PER_SUM: usize = 256;

type Group = [[u8; LANES]; PHASES];

/// Whether each lane would only ever see one channel.
pub(super) fn can_scan(channels: usize) -> bool {
    size_of::<Group>().is_multiple_of(channels)
}

pub(super) fn scan(bytes: &[u8], channels: usize) -> Vec<Moments> {
    let (groups, _) = bytes.as_chunks().0.as_chunks();
    let mut totals = vec![Totals::EMPTY; channels];
    let mut phases = [Lanes::EMPTY; PHASES];
    for groups in groups.chunks(BYTES_PER_SUM) {
        for (phase, lanes) in phases.iter_mut().enumerate() {
            vectorized!(lanes.add(groups, phase));
        }
    }
    for position in 0..size_of::<Group>() {
        totals[position % channels].add(phases[position / LANES].totals(position % LANES));
    }
    for (position, &byte) in bytes[size_of_val(groups)..].iter().enumerate() {
        totals[position % channels].add(Totals::of(byte));
    }
    let count = (bytes.len() / channels) as u64;
    totals.iter().map(|totals| totals.moments(count)).collect()
}

/// The range and sums of the bytes in each lane.
struct Lanes {
    min: [u8; LANES],
    max: [u8; LANES],
    sum: [u64; LANES],
    squares: [u64; LANES],
}

impl Lanes {
    const EMPTY: Self = Self {
        min: [u8::MAX; LANES],
        max: [0; LANES],
        sum: [0; LANES],
        squares: [0; LANES],
    };

    /// Adds one phase of at most [`BYTES_PER_SUM`] groups.
    #[inline(always)]
    fn add(&mut self, groups: &[Group], phase: usize) {
        let mut min = self.min;
        let mut max = self.max;
        let mut sum = [0u16; LANES];
        // A square's two bytes are summed apart, since vectors hold twice as many u16 as u32.
        let mut low_bytes = [0u16; LANES];
        let mut high_bytes = [0u16; LANES];
        for group in groups {
            let bytes = &group[phase];
            // The range has a loop of its own, whose vectors hold more lanes.
            for lane in 0..LANES {
                min[lane] = min[lane].min(bytes[lane]);
                max[lane] = max[lane].max(bytes[lane]);
            }
            for lane in 0..LANES {
                let value = u16::from(bytes[lane]);
                sum[lane] += value;
                low_bytes[lane] += value * value % 256;
                high_bytes[lane] += value * value / 256;
            }
        }
        self.min = min;
        self.max = max;
        for lane in 0..LANES {
            self.sum[lane] += u64::from(sum[lane]);
            self.squares[lane] += u64::from(high_bytes[lane]) * 256 + u64::from(low_bytes[lane]);
        }
    }

    fn totals(&self, lane: usize) -> Totals {
        Totals {
            min: self.min[lane],
            max: self.max[lane],
            sum: self.sum[lane].into(),
            squares: self.squares[lane].into(),
        }
    }
}

/// The range and sums of any number of bytes.
#[derive(Clone, Copy)]
struct Totals {
    min: u8,
    max: u8,
    sum: u128,
    squares: u128,
}

impl Totals {
    const EMPTY: Self = Self {
        min: u8::MAX,
        max: 0,
        sum: 0,
        squares: 0,
    };

    fn of(byte: u8) -> Self {
        Self {
            min: byte,
            max: byte,
            sum: byte.into(),
            squares: u128::from(byte).pow(2),
        }
    }

    fn add(&mut self, other: Self) {
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn moments(&self, count: u64) -> Moments {
        let spread_times_count = self.squares * u128::from(count) - self.sum * self.sum;
        Moments {
            count,
            min: self.min.into(),
            max: self.max.into(),
            mean: self.sum as f64 / count as f64,
            spread: spread_times_count as f64 / count as f64,
        }
    }
}
