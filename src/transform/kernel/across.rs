//! Gathering and blending the pixels of one row.

use super::axis::Taps;
use crate::runtime::simd::{LANES, vectorized};

/// How many elements past their ends the source and the result must have. They may hold, and get, anything.
pub(super) const SLACK: usize = 16;
/// How many pairs one turn of their loop takes. Those past the end write into the slack.
const GROUP: usize = 4;

/// One tap of up to eight neighbouring results, all of whose sources lie in one window of [`SLACK`] elements.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Shuffle {
    /// Each result's place in the window, with the sign bit set for its upper half.
    places: [u32; LANES],
    weights: [f32; LANES],
}

/// The two taps of a pixel that fills half a vector or nearly so, as places of elements.
#[derive(Clone, Copy, Default)]
struct Pair {
    sources: [u32; 2],
    weights: [f32; 2],
}

/// The columns of a pass, as pairs of pixels, or as shuffles of whole vectors where the processor has them.
pub(super) struct Across<'a> {
    columns: &'a Taps,
    channels: usize,
    /// For each group of results, where it starts. Then for each of its taps, the start of the window and the shuffle.
    groups: Vec<u32>,
    windows: Vec<u32>,
    shuffles: Vec<Shuffle>,
    /// In place of the shuffles, which are slower for these pixels and would crowd the cache.
    pairs: Vec<Pair>,
}

impl<'a> Across<'a> {
    pub fn new(columns: &'a Taps, channels: usize) -> Self {
        let mut across = Self {
            columns,
            channels,
            groups: Vec::new(),
            windows: Vec::new(),
            shuffles: Vec::new(),
            pairs: Vec::new(),
        };
        // Wide pixels and wide blends fill vectors as they are, and would make the tables large.
        let fits = channels <= 4
            && columns.width <= LANES
            && columns.span.len().max(columns.content.len()) < 1 << 16;
        if fits && channels > 2 && columns.width == 2 {
            let taps = columns
                .sources
                .as_chunks::<2>()
                .0
                .iter()
                .zip(columns.weights.as_chunks().0);
            across.pairs = taps
                .map(|(sources, &weights)| Pair {
                    sources: sources.map(|x| (x * channels) as u32),
                    weights,
                })
                .collect();
            across
                .pairs
                .resize(across.pairs.len().next_multiple_of(GROUP), Pair::default());
        } else if fits && has_shuffles() && !columns.is_copy() {
            across.plan();
        }
        across
    }

    fn plan(&mut self) {
        let (columns, channels) = (self.columns, self.channels);
        let (taps, len) = (columns.width, columns.content.len() * channels);
        // For each tap in turn, every result's source and weight.
        let (mut sources, mut weights) = (vec![0; taps * len], vec![0.0; taps * len]);
        for (tap, (sources, weights)) in sources
            .chunks_mut(len.max(1))
            .zip(weights.chunks_mut(len.max(1)))
            .enumerate()
        {
            for (x, (sources, weights)) in sources
                .chunks_exact_mut(channels)
                .zip(weights.chunks_exact_mut(channels))
                .enumerate()
            {
                let first = (columns.sources[x * taps + tap] * channels) as u32;
                sources
                    .iter_mut()
                    .zip(first..)
                    .for_each(|(source, element)| *source = element);
                weights.fill(columns.weights[x * taps + tap]);
            }
        }
        let bounds = |group: &[u32]| {
            group.iter().fold((u32::MAX, 0), |(low, high), &source| {
                (low.min(source), high.max(source))
            })
        };
        let fits =
            |group: &[u32]| matches!(bounds(group), (low, high) if high - low < SLACK as u32);
        self.shuffles.reserve(taps * len / 6);
        let mut start = 0;
        while start < len {
            let mut count = LANES.min(len - start);
            while !(0..taps).all(|tap| fits(&sources[tap * len + start..][..count])) {
                count -= 1;
            }
            for at in (0..taps).map(|tap| tap * len + start) {
                let (window, mut shuffle) = (
                    bounds(&sources[at..][..count]).0,
                    Shuffle {
                        places: [0; LANES],
                        weights: [0.0; LANES],
                    },
                );
                for lane in 0..count {
                    let place = sources[at + lane] - window;
                    (shuffle.places[lane], shuffle.weights[lane]) =
                        (place | place << 28, weights[at + lane]);
                }
                self.windows.push(window);
                self.shuffles.push(shuffle);
            }
            self.groups.push(start as u32);
            start += count;
        }
    }

    /// Both `row` and `out` end in [`SLACK`]. With one tap, bits are only moved, so labels may pass as floats.
    pub fn run(&self, row: &[f32], out: &mut [f32]) {
        if !self.pairs.is_empty() {
            return if self.channels == 3 {
                paired::<3>(&self.pairs, row, out)
            } else {
                paired::<4>(&self.pairs, row, out)
            };
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = crate::runtime::simd::level()
            .as_avx2()
            .filter(|_| !self.groups.is_empty())
        {
            return match self.columns.width {
                1 => shuffled::<1>(avx2, self, row, out),
                2 => shuffled::<2>(avx2, self, row, out),
                _ => shuffled::<0>(avx2, self, row, out),
            };
        }
        let (columns, channels) = (self.columns, self.channels);
        let out = &mut out[..columns.content.len() * channels];
        match columns.width {
            1 => {
                vectorized!(channels => for (out, &x) in out.chunks_exact_mut(channels).zip(&columns.sources) {
                    out.copy_from_slice(&row[x * channels..][..channels]);
                })
            }
            2 => {
                let taps = columns
                    .sources
                    .as_chunks()
                    .0
                    .iter()
                    .zip(columns.weights.as_chunks().0);
                vectorized!(channels => for (out, (&[left, right], &[near, far])) in out.chunks_exact_mut(channels).zip(taps) {
                    let (left, right) = (&row[left * channels..][..channels], &row[right * channels..][..channels]);
                    (0..channels).for_each(|channel| out[channel] = left[channel] * near + right[channel] * far);
                });
            }
            _ => {
                vectorized!(channels => for (x, out) in out.chunks_exact_mut(channels).enumerate() {
                    let (sources, weights) = columns.of(x);
                    out.fill(-0.0);
                    for (&source, &weight) in sources.iter().zip(weights) {
                        out.iter_mut().zip(&row[source * channels..][..channels]).for_each(|(out, value)| *out += value * weight);
                    }
                })
            }
        }
    }
}

/// Blends four elements for each pixel. With three channels, the next pixel overwrites the last.
fn paired<const CHANNELS: usize>(pairs: &[Pair], row: &[f32], out: &mut [f32]) {
    vectorized!(
        for (group, pairs) in pairs.as_chunks::<GROUP>().0.iter().enumerate() {
            let out = &mut out[group * GROUP * CHANNELS..][..(GROUP - 1) * CHANNELS + 4];
            for (
                x,
                Pair {
                    sources: [left, right],
                    weights,
                },
            ) in pairs.iter().enumerate()
            {
                let (left, right) = (
                    &row[*left as usize..*left as usize + 4],
                    &row[*right as usize..*right as usize + 4],
                );
                let mut pixel = [0.0; 4];
                for at in 0..4 {
                    pixel[at] = left[at] * weights[0] + right[at] * weights[1];
                }
                out[x * CHANNELS..][..4].copy_from_slice(&pixel);
            }
        }
    );
}

fn has_shuffles() -> bool {
    #[cfg(target_arch = "x86_64")]
    return crate::runtime::simd::level().as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// `TAPS` is their number, or 0 for any. Lanes beyond a group's end are overwritten by the next group.
    fn shuffled<const TAPS: usize>(_avx2: Avx2, across: &Across<'_>, row: &[f32], out: &mut [f32]) {
        use std::arch::x86_64::*;

        use bytemuck::cast;
        let taps = if TAPS == 0 {
            across.columns.width
        } else {
            TAPS
        };
        for ((&start, windows), shuffles) in across
            .groups
            .iter()
            .zip(across.windows.chunks_exact(taps))
            .zip(across.shuffles.chunks_exact(taps))
        {
            let mut sum = _mm256_set1_ps(-0.0);
            for (&window, shuffle) in windows.iter().zip(shuffles) {
                let [lower, upper]: [__m256; 2] = bytemuck::pod_read_unaligned(
                    bytemuck::cast_slice(&row[window as usize..window as usize + SLACK]),
                );
                let places = cast(shuffle.places);
                let picked = _mm256_blendv_ps(
                    _mm256_permutevar8x32_ps(lower, places),
                    _mm256_permutevar8x32_ps(upper, places),
                    cast(places),
                );
                sum = if TAPS == 1 {
                    picked
                } else {
                    _mm256_add_ps(sum, _mm256_mul_ps(picked, cast(shuffle.weights)))
                };
            }
            out[start as usize..start as usize + LANES]
                .copy_from_slice(&cast::<_, [f32; LANES]>(sum));
        }
    }
);
