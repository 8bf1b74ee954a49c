//! One component of the MCUs around an area, on its way from coefficients to samples.

use fearless_simd::Avx2;

use super::bits::Bits;
use super::block::{Block, SIDE};
use super::headers::Component;
use super::huffman::Codes;
use super::{color, idct};

/// The rows of samples that are kept: those of two rows of the tallest MCUs.
const KEPT_ROWS: usize = 4 * SIDE;

pub(super) struct Plane {
    blocks_across: usize,
    blocks_down: usize,
    quantization: [i16; 64],
    /// The first coefficient of the latest block. That of the next is stored as a difference.
    dc: i16,
    /// The blocks of one row of MCUs, row by row, and a last one for those that are not wanted.
    blocks: Vec<Block>,
    /// It is even, because blocks are transformed in pairs.
    blocks_per_row: usize,
    /// The latest rows. Each takes the place of the one [`KEPT_ROWS`] above it.
    samples: Vec<u8>,
}

impl Plane {
    pub fn new(component: &Component<'_>, mcus_across: usize) -> Self {
        let blocks_per_row = (mcus_across * component.blocks_across).next_multiple_of(2);
        Self {
            blocks_across: component.blocks_across,
            blocks_down: component.blocks_down,
            quantization: component.quantization,
            dc: 0,
            blocks: vec![[0; 64]; component.blocks_down * blocks_per_row + 1],
            blocks_per_row,
            samples: vec![0; KEPT_ROWS * blocks_per_row * SIDE + color::GROUP],
        }
    }

    pub fn restart(&mut self) {
        self.dc = 0;
    }

    /// Reads this component's blocks of an MCU, and keeps them if it has a column in the plane.
    #[inline(always)]
    pub fn read_blocks(
        &mut self,
        bits: &mut Bits<'_>,
        codes: &Codes,
        mcu_column: Option<usize>,
    ) -> Option<()> {
        for down in 0..self.blocks_down {
            for across in 0..self.blocks_across {
                let index = match mcu_column {
                    Some(mcu) => down * self.blocks_per_row + mcu * self.blocks_across + across,
                    None => self.blocks.len() - 1,
                };
                codes.read_block(bits, &mut self.dc, &mut self.blocks[index])?;
            }
        }
        Some(())
    }

    /// Turns the blocks that were read into samples, and clears them for the next row of MCUs.
    pub fn transform(&mut self, avx2: Avx2, mcu_row: usize) -> Option<()> {
        for down in 0..self.blocks_down {
            let start = self.start_of((mcu_row * self.blocks_down + down) * SIDE);
            let blocks = &mut self.blocks[down * self.blocks_per_row..][..self.blocks_per_row];
            idct::transform_row(avx2, blocks, &self.quantization, &mut self.samples[start..])?;
        }
        Some(())
    }

    /// One of the latest rows, followed by at least a [`color::GROUP`] of other samples.
    pub fn samples_from(&self, row: usize) -> &[u8] {
        &self.samples[self.start_of(row)..]
    }

    fn start_of(&self, row: usize) -> usize {
        row % KEPT_ROWS * self.blocks_per_row * SIDE
    }
}
