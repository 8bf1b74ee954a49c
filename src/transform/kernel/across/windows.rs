//! Gathers and blends planes of one channel, with one or two taps.
//!
//! Each vector of the result takes all its sources from one window of two vectors. That holds
//! unless a row shrinks to less than half, and it makes the loop shorter than that of `shuffles`.

use fearless_simd::{Avx2, Avx512};

use super::SLACK;
use super::shuffles::selector;
use crate::runtime::simd::level;
use crate::transform::kernel::axis::Taps;

const MOST_TAPS: usize = 2;
const AVX2_LANES: usize = 8;
const AVX512_LANES: usize = 16;
const _: () = assert!(2 * AVX512_LANES <= SLACK);

/// What makes one vector of the result.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Group<const LANES: usize> {
    /// The [`selector`] of each result's source, for each tap.
    selectors: [[u32; LANES]; MOST_TAPS],
    weights: [[f32; LANES]; MOST_TAPS],
}

pub(super) struct Table<const LANES: usize> {
    blends: bool,
    /// Whether no source is in the second vector of its window, as when a row is only flipped, or
    /// enlarged by about a sixth or more. With AVX2, that saves half of the shuffles.
    has_short_windows: bool,
    /// The element of the source row at which each group's window starts.
    window_starts: Vec<u32>,
    groups: Vec<Group<LANES>>,
}

impl<const LANES: usize> Table<LANES> {
    fn new(columns: &Taps) -> Option<Self> {
        let taps = columns.width;
        let count = columns.content.len().div_ceil(LANES);
        let mut table = Self {
            blends: taps > 1,
            has_short_windows: true,
            window_starts: Vec::with_capacity(count),
            groups: Vec::with_capacity(count),
        };
        let all_weights = columns.weights.chunks(LANES * taps);
        for (sources, weights) in columns.sources.chunks(LANES * taps).zip(all_weights) {
            let start = *sources.iter().min()?;
            let largest_offset = sources.iter().max()? - start;
            if largest_offset >= 2 * LANES {
                return None;
            }
            table.has_short_windows &= largest_offset < LANES;
            let mut group = Group {
                selectors: [[0; LANES]; MOST_TAPS],
                weights: [[0.0; LANES]; MOST_TAPS],
            };
            for lane in 0..sources.len() / taps {
                for tap in 0..taps {
                    let offset = sources[lane * taps + tap] - start;
                    group.selectors[tap][lane] = selector(offset as u32);
                    group.weights[tap][lane] = weights[lane * taps + tap];
                }
            }
            table.window_starts.push(start as u32);
            table.groups.push(group);
        }
        Some(table)
    }
}

pub(super) enum Windows {
    Avx2(Avx2, Table<AVX2_LANES>),
    Avx512(Avx512, Table<AVX512_LANES>),
}

impl Windows {
    /// It is `None` if the processor or the taps do not allow it.
    pub fn new(columns: &Taps) -> Option<Self> {
        if columns.width > MOST_TAPS {
            return None;
        }
        match level().as_avx512() {
            Some(avx512) => Some(Self::Avx512(avx512, Table::new(columns)?)),
            None => Some(Self::Avx2(level().as_avx2()?, Table::new(columns)?)),
        }
    }

    pub fn run<const PLANES: usize>(&self, rows: [&[f32]; PLANES], outs: [&mut [f32]; PLANES]) {
        match self {
            Self::Avx2(avx2, table) if table.has_short_windows => {
                run_avx2::<PLANES, true>(*avx2, table, rows, outs)
            }
            Self::Avx2(avx2, table) => run_avx2::<PLANES, false>(*avx2, table, rows, outs),
            Self::Avx512(avx512, table) => run_avx512(*avx512, table, rows, outs),
        }
    }
}

fearless_simd::kernel!(
    fn run_avx2<const PLANES: usize, const SHORT_WINDOWS: bool>(
        _avx2: Avx2,
        table: &Table<AVX2_LANES>,
        rows: [&[f32]; PLANES],
        outs: [&mut [f32]; PLANES],
    ) {
        use std::arch::x86_64::*;

        use bytemuck::{cast, cast_slice, pod_read_unaligned};

        let blends = table.blends;
        let outs = outs.map(|out| &mut out.as_chunks_mut::<AVX2_LANES>().0[..table.groups.len()]);
        for (index, (group, &start)) in table.groups.iter().zip(&table.window_starts).enumerate() {
            let Group { selectors, weights } = *group;
            for plane in 0..PLANES {
                let window = &rows[plane][start as usize..start as usize + 2 * AVX2_LANES];
                let [first, second]: [__m256; 2] = pod_read_unaligned(cast_slice(window));
                let pick = |tap: usize| {
                    let from_first = _mm256_permutevar8x32_ps(first, cast(selectors[tap]));
                    if SHORT_WINDOWS {
                        return from_first;
                    }
                    let from_second = _mm256_permutevar8x32_ps(second, cast(selectors[tap]));
                    _mm256_blendv_ps(from_first, from_second, cast(selectors[tap]))
                };
                let weigh = |tap: usize| _mm256_mul_ps(pick(tap), cast(weights[tap]));
                // One tap may carry labels, whose bits arithmetic would change.
                outs[plane][index] = if blends {
                    cast(_mm256_add_ps(weigh(0), weigh(1)))
                } else {
                    cast(pick(0))
                };
            }
        }
    }
);

fearless_simd::kernel!(
    fn run_avx512<const PLANES: usize>(
        avx512: Avx512,
        table: &Table<AVX512_LANES>,
        rows: [&[f32]; PLANES],
        outs: [&mut [f32]; PLANES],
    ) {
        use std::arch::x86_64::*;

        use fearless_simd::{SimdBase, SimdFrom, f32x16, u32x16};

        let load = |floats: &[f32]| __m512::from(f32x16::from_slice(avx512, floats));
        let load_selectors = |words: &[u32]| __m512i::from(u32x16::from_slice(avx512, words));
        let blends = table.blends;
        let outs = outs.map(|out| &mut out.as_chunks_mut::<AVX512_LANES>().0[..table.groups.len()]);
        for (index, (group, &start)) in table.groups.iter().zip(&table.window_starts).enumerate() {
            let Group { selectors, weights } = group;
            let selectors = [load_selectors(&selectors[0]), load_selectors(&selectors[1])];
            let weights = [load(&weights[0]), load(&weights[1])];
            for plane in 0..PLANES {
                let window = &rows[plane][start as usize..start as usize + 2 * AVX512_LANES];
                let first = load(&window[..AVX512_LANES]);
                let second = load(&window[AVX512_LANES..]);
                // This instruction reads only the lowest five bits of a selector.
                let pick = |tap: usize| _mm512_permutex2var_ps(first, selectors[tap], second);
                let weigh = |tap: usize| _mm512_mul_ps(pick(tap), weights[tap]);
                let result = if blends {
                    _mm512_add_ps(weigh(0), weigh(1))
                } else {
                    pick(0)
                };
                outs[plane][index] = f32x16::simd_from(avx512, result).into();
            }
        }
    }
);
