//! Each channel's normalization, repeated so that a row of any number of channels is one flat loop.

use crate::runtime::memory::{Slot, TILE};
use crate::runtime::simd::{LANES, vectorized};
use crate::task::Line;

pub(crate) struct Lines {
    channels: usize,
    /// Each holds whole pixels, and at least [`SHORTEST`] elements.
    shift: Vec<f32>,
    gain: Vec<f32>,
    bias: Vec<f32>,
}

const SHORTEST: usize = 4 * TILE;

impl Lines {
    /// For pixels that have these channels.
    pub fn new(channels: &[Line]) -> Self {
        let repeats = SHORTEST.div_ceil(channels.len());
        let table = |part: fn(&Line) -> f32| {
            channels
                .iter()
                .map(part)
                .collect::<Vec<_>>()
                .repeat(repeats)
        };
        Self {
            channels: channels.len(),
            shift: table(|line| line.shift),
            gain: table(|line| line.gain),
            bias: table(|line| line.bias),
        }
    }

    /// Replaces each value of a row by `then` of the normalized one.
    pub fn apply(&self, row: &mut [f32], then: impl Fn(f32) -> f32) {
        let (shift, gain, bias) = (&self.shift[..], &self.gain[..], &self.bias[..]);
        vectorized!(for run in row.chunks_mut(shift.len()) {
            for (((value, &shift), &gain), &bias) in run.iter_mut().zip(shift).zip(gain).zip(bias) {
                *value = then(Line { shift, gain, bias }.at(*value));
            }
        });
    }

    /// Appends to a plane what [`apply`](Self::apply) makes of a row, and leaves anything in the row.
    pub fn write(
        &self,
        row: &mut [f32],
        then: impl Fn(f32) -> f32,
        data: &mut Slot<'_>,
        plane: usize,
    ) {
        if !TILE.is_multiple_of(self.channels) {
            self.apply(row, then);
            return data.push(plane, row);
        }
        let (shift, gain, bias) = (
            &self.shift[..SHORTEST],
            &self.gain[..SHORTEST],
            &self.bias[..SHORTEST],
        );
        data.push_changed(
            plane,
            row,
            #[inline(always)]
            move |at, mut vector| {
                let (shift, gain, bias) = (
                    &shift[..SHORTEST][at..],
                    &gain[..SHORTEST][at..],
                    &bias[..SHORTEST][at..],
                );
                for lane in 0..LANES {
                    vector[lane] = then(
                        Line {
                            shift: shift[lane],
                            gain: gain[lane],
                            bias: bias[lane],
                        }
                        .at(vector[lane]),
                    );
                }
                vector
            },
        );
    }
}
