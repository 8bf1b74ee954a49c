//! Gathers and blends with AVX2's shuffles, up to eight elements of the result at a time.
//!
//! Neighbouring results read neighbouring sources. So for each tap, a group of results loads one
//! window of two vectors from the source row, and a shuffle moves each source into its lane.

use super::SLACK;
use crate::runtime::simd::LANES;
use crate::transform::kernel::axis::Taps;

/// The elements in a window. One that starts at a row's last element ends within the slack.
const WINDOW: usize = 2 * LANES;
const _: () = assert!(WINDOW <= SLACK);

/// A low guess at how many results a group has, by which the table is reserved.
const USUAL_GROUP: usize = 6;
/// Stands for a number of taps that is only known at run time.
const ANY_TAPS: usize = 0;

/// One tap of a group of results.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Shuffle {
    /// The [`selector`] of each result's source.
    selectors: [u32; LANES],
    weights: [f32; LANES],
}

/// Encodes an offset into a window. The permute instruction picks a lane by the lowest three bits,
/// and the blend instruction picks the second vector if the sign bit is set.
pub(super) fn selector(offset: u32) -> u32 {
    const SIGN_BIT: u32 = 1 << 31;
    if offset < LANES as u32 {
        offset
    } else {
        offset | SIGN_BIT
    }
}

pub(super) struct Shuffles {
    avx2: fearless_simd::Avx2,
    taps: usize,
    /// The element of the result at which each group starts.
    group_starts: Vec<u32>,
    /// For each tap of each group, the element of the source row at which its window starts.
    window_starts: Vec<u32>,
    /// For each tap of each group.
    shuffles: Vec<Shuffle>,
}

impl Shuffles {
    pub fn new(avx2: fearless_simd::Avx2, columns: &Taps, channels: usize) -> Self {
        let elements = ElementTaps::new(columns, channels);
        let mut table = Self {
            avx2,
            taps: elements.taps,
            group_starts: Vec::new(),
            window_starts: Vec::new(),
            shuffles: Vec::with_capacity(elements.taps * elements.len / USUAL_GROUP),
        };
        let mut start = 0;
        while start < elements.len {
            let count = elements.largest_group(start);
            table.group_starts.push(start as u32);
            for tap in 0..elements.taps {
                let first = elements.index(tap, start);
                let sources = &elements.sources[first..][..count];
                let weights = &elements.weights[first..][..count];
                table.push_tap(sources, weights);
            }
            start += count;
        }
        table
    }

    #[inline]
    fn push_tap(&mut self, sources: &[u32], weights: &[f32]) {
        let (window_start, _) = lowest_and_highest(sources);
        let mut shuffle = Shuffle::default();
        for lane in 0..sources.len() {
            shuffle.selectors[lane] = selector(sources[lane] - window_start);
            shuffle.weights[lane] = weights[lane];
        }
        self.window_starts.push(window_start);
        self.shuffles.push(shuffle);
    }

    pub fn run(&self, row: &[f32], out: &mut [f32]) {
        match self.taps {
            1 => blend::<1>(self.avx2, self, row, out),
            2 => blend::<2>(self.avx2, self, row, out),
            _ => blend::<ANY_TAPS>(self.avx2, self, row, out),
        }
    }
}

/// The taps of each element of the result, where [`Taps`] has those of each pixel.
struct ElementTaps {
    taps: usize,
    /// The elements in a row of the result.
    len: usize,
    /// The first tap of every element, then the second, and so on. So is `weights`.
    sources: Vec<u32>,
    weights: Vec<f32>,
}

impl ElementTaps {
    fn new(columns: &Taps, channels: usize) -> Self {
        let taps = columns.width;
        let len = columns.content.len() * channels;
        let mut all_sources = vec![0; taps * len];
        let mut all_weights = vec![0.0; taps * len];
        for tap in 0..taps {
            let sources = all_sources[tap * len..][..len].chunks_exact_mut(channels);
            let weights = all_weights[tap * len..][..len].chunks_exact_mut(channels);
            for (x, (sources, weights)) in sources.zip(weights).enumerate() {
                let pixel_start = (columns.sources[x * taps + tap] * channels) as u32;
                for (source, element) in sources.iter_mut().zip(pixel_start..) {
                    *source = element;
                }
                weights.fill(columns.weights[x * taps + tap]);
            }
        }
        Self {
            taps,
            len,
            sources: all_sources,
            weights: all_weights,
        }
    }

    /// Where one tap of one element is in `sources` and `weights`.
    fn index(&self, tap: usize, element: usize) -> usize {
        tap * self.len + element
    }

    /// How many results from `start` on can form a group, whose sources fit one window per tap.
    fn largest_group(&self, start: usize) -> usize {
        let fits_window = |tap: usize, count: usize| {
            let sources = &self.sources[self.index(tap, start)..][..count];
            let (lowest, highest) = lowest_and_highest(sources);
            highest - lowest < WINDOW as u32
        };
        let mut count = LANES.min(self.len - start);
        while !(0..self.taps).all(|tap| fits_window(tap, count)) {
            count -= 1;
        }
        count
    }
}

#[inline]
fn lowest_and_highest(sources: &[u32]) -> (u32, u32) {
    let mut lowest = u32::MAX;
    let mut highest = 0;
    for &source in sources {
        lowest = lowest.min(source);
        highest = highest.max(source);
    }
    (lowest, highest)
}

fearless_simd::kernel!(
    /// Writes a whole vector for each group. The next group overwrites the lanes that were spare.
    fn blend<const TAPS: usize>(_avx2: Avx2, table: &Shuffles, row: &[f32], out: &mut [f32]) {
        use std::arch::x86_64::*;

        use bytemuck::{cast, cast_slice, pod_read_unaligned};

        let taps = if TAPS == ANY_TAPS { table.taps } else { TAPS };
        let groups = table
            .group_starts
            .iter()
            .zip(table.window_starts.chunks_exact(taps))
            .zip(table.shuffles.chunks_exact(taps));
        for ((&start, window_starts), shuffles) in groups {
            let mut sum = _mm256_set1_ps(-0.0);
            for (&window_start, shuffle) in window_starts.iter().zip(shuffles) {
                let window = &row[window_start as usize..window_start as usize + WINDOW];
                let [first, second]: [__m256; 2] = pod_read_unaligned(cast_slice(window));
                let selectors = cast(shuffle.selectors);
                let picked = _mm256_blendv_ps(
                    _mm256_permutevar8x32_ps(first, selectors),
                    _mm256_permutevar8x32_ps(second, selectors),
                    cast(selectors),
                );
                // One tap may carry labels, whose bits arithmetic would change.
                sum = if TAPS == 1 {
                    picked
                } else {
                    _mm256_add_ps(sum, _mm256_mul_ps(picked, cast(shuffle.weights)))
                };
            }
            let sum: [f32; LANES] = cast(sum);
            out[start as usize..start as usize + LANES].copy_from_slice(&sum);
        }
    }
);
