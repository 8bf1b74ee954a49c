//! Normalizes rows. Each channel's [`ScalingLine`] is repeated in a table, so that a row of any
//! number of channels is one flat loop.

use crate::runtime::memory::{Slot, TILE};
use crate::runtime::simd::{LANES, vectorized};
use crate::task::ScalingLine;

/// The fewest elements in a table. Shorter ones would start the loop over them too often.
const SHORTEST_TABLE: usize = 4 * TILE;

/// The parts of each element's [`ScalingLine`], in three tables that hold whole pixels.
pub(crate) struct Lines {
    channels: usize,
    shift: Vec<f32>,
    gain: Vec<f32>,
    bias: Vec<f32>,
}

impl Lines {
    /// Takes one line for each channel of a pixel.
    pub fn new(channels: &[ScalingLine]) -> Self {
        let pixels = SHORTEST_TABLE.div_ceil(channels.len());
        let table = |part: fn(&ScalingLine) -> f32| {
            let pixel: Vec<f32> = channels.iter().map(part).collect();
            pixel.repeat(pixels)
        };
        Self {
            channels: channels.len(),
            shift: table(|line| line.shift),
            gain: table(|line| line.gain),
            bias: table(|line| line.bias),
        }
    }

    /// Normalizes each value of a row, and then passes it through `then`.
    pub fn apply(&self, row: &mut [f32], then: impl Fn(f32) -> f32) {
        let shift = &self.shift[..];
        let gain = &self.gain[..];
        let bias = &self.bias[..];
        vectorized!(for run in row.chunks_mut(shift.len()) {
            let elements = run.iter_mut().zip(shift).zip(gain).zip(bias);
            for (((value, &shift), &gain), &bias) in elements {
                *value = then(ScalingLine { shift, gain, bias }.at(*value));
            }
        });
    }

    /// Appends to a plane what [`apply`](Self::apply) makes of a row. It may overwrite the row.
    pub fn write(
        &self,
        row: &mut [f32],
        then: impl Fn(f32) -> f32,
        data: &mut Slot<'_>,
        plane: usize,
    ) {
        // A slot tells a vector's offset only up to whole tiles, so a tile must be whole pixels.
        if !TILE.is_multiple_of(self.channels) {
            self.apply(row, then);
            return data.push(plane, row);
        }
        let shift = &self.shift[..SHORTEST_TABLE];
        let gain = &self.gain[..SHORTEST_TABLE];
        let bias = &self.bias[..SHORTEST_TABLE];
        data.push_changed(
            plane,
            row,
            #[inline(always)]
            move |offset, mut vector| {
                // Stating the lengths again lets the compiler drop the bounds checks in the loop.
                let shift = &shift[..SHORTEST_TABLE][offset..];
                let gain = &gain[..SHORTEST_TABLE][offset..];
                let bias = &bias[..SHORTEST_TABLE][offset..];
                for lane in 0..LANES {
                    let line = ScalingLine {
                        shift: shift[lane],
                        gain: gain[lane],
                        bias: bias[lane],
                    };
                    vector[lane] = then(line.at(vector[lane]));
                }
                vector
            },
        );
    }
}
