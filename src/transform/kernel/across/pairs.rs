//! Linear blends of pixels with three or four channels, each of which fits one short vector.

use crate::runtime::simd::vectorized;
use crate::transform::kernel::axis::Taps;

/// The elements in a short vector.
const VECTOR: usize = 4;
/// How many pixels one turn of the loop computes. Those past the end are written into the slack.
const GROUP: usize = 4;

/// The two taps of one pixel of the result.
#[derive(Clone, Copy, Default)]
struct Pair {
    /// The element of the source row at which each tap's pixel starts.
    starts: [u32; 2],
    weights: [f32; 2],
}

pub(super) struct Pairs {
    channels: usize,
    /// One for each pixel of the result, and then enough to fill the last group.
    pairs: Vec<Pair>,
}

impl Pairs {
    /// `columns` must have two taps, and `channels` must be 3 or 4.
    pub fn new(columns: &Taps, channels: usize) -> Self {
        let sources = columns.sources.as_chunks::<2>().0;
        let weights = columns.weights.as_chunks::<2>().0;
        let mut pairs: Vec<Pair> = sources
            .iter()
            .zip(weights)
            .map(|(sources, &weights)| Pair {
                starts: sources.map(|x| (x * channels) as u32),
                weights,
            })
            .collect();
        pairs.resize(pairs.len().next_multiple_of(GROUP), Pair::default());
        Self { channels, pairs }
    }

    pub fn run(&self, row: &[f32], out: &mut [f32]) {
        if self.channels == 3 {
            blend::<3>(&self.pairs, row, out)
        } else {
            blend::<4>(&self.pairs, row, out)
        }
    }
}

/// Blends a whole vector for each pixel. With three channels, the next pixel overwrites the fourth
/// element.
fn blend<const CHANNELS: usize>(pairs: &[Pair], row: &[f32], out: &mut [f32]) {
    vectorized!(
        for (group, pairs) in pairs.as_chunks::<GROUP>().0.iter().enumerate() {
            let out = &mut out[group * GROUP * CHANNELS..][..(GROUP - 1) * CHANNELS + VECTOR];
            for (x, Pair { starts, weights }) in pairs.iter().enumerate() {
                let left = &row[starts[0] as usize..starts[0] as usize + VECTOR];
                let right = &row[starts[1] as usize..starts[1] as usize + VECTOR];
                let mut pixel = [0.0; VECTOR];
                for lane in 0..VECTOR {
                    pixel[lane] = left[lane] * weights[0] + right[lane] * weights[1];
                }
                out[x * CHANNELS..][..VECTOR].copy_from_slice(&pixel);
            }
        }
    );
}
