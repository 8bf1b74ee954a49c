//! Shrinks images of bytes by a whole factor, to the rounded mean of each box of pixels.

use std::slice::ChunksExactMut;

use super::{Area, Array, Dtype};
use crate::error::Result;
use crate::runtime::memory::Scratch;
use crate::runtime::simd::vectorized;

/// How an area is divided. Where `factor` does not divide a side, one box at its end is narrower.
#[derive(Clone, Copy)]
pub(crate) struct Boxes {
    /// 1, 2, 4 or 8.
    pub factor: usize,
    /// Whether the narrower box is the first, along the rows and along the columns.
    pub are_reversed: [bool; 2],
}

impl Boxes {
    pub fn new(factor: usize) -> Self {
        Self {
            factor,
            are_reversed: [false; 2],
        }
    }

    /// How many there are in an area, down and across.
    pub fn count(self, area: &Area) -> [usize; 2] {
        [area.rows.len(), area.columns.len()].map(|side| side.div_ceil(self.factor))
    }
}

/// Takes the rows of an area one by one, so that they need not be kept.
pub(crate) struct Shrinker<'a> {
    boxes: Boxes,
    channels: usize,
    /// Of the rows in the present boxes.
    sums: Vec<u16>,
    rows_summed: usize,
    rows_left: usize,
    out: ChunksExactMut<'a, u8>,
}

impl<'a> Shrinker<'a> {
    pub fn new(boxes: Boxes, area: &Area, channels: usize, out: &'a mut [u8]) -> Self {
        Self {
            boxes,
            channels,
            sums: vec![0; area.columns.len() * channels],
            rows_summed: 0,
            rows_left: area.rows.len(),
            out: out.chunks_exact_mut(boxes.count(area)[1] * channels),
        }
    }

    pub fn push(&mut self, row: &[u8]) {
        let Boxes {
            factor,
            are_reversed,
        } = self.boxes;
        let (sums, is_first) = (&mut self.sums[..], self.rows_summed == 0);
        vectorized!([sums] for (sum, &byte) in sums.iter_mut().zip(row) {
            *sum = u16::from(byte) + if is_first { 0 } else { *sum };
        });
        self.rows_summed += 1;
        self.rows_left -= 1;
        let is_complete = match are_reversed[0] {
            true => self.rows_left.is_multiple_of(factor),
            false => self.rows_summed == factor || self.rows_left == 0,
        };
        if !is_complete {
            return;
        }
        let (rows, channels) = (std::mem::take(&mut self.rows_summed), self.channels);
        let out = self.out.next().expect("there is room for each box");
        let narrow = sums.len() % (factor * channels);
        let (sums_cut, out_cut) = match are_reversed[1] && narrow > 0 {
            true => (narrow, channels),
            false => (sums.len() - narrow, (sums.len() - narrow) / factor),
        };
        let (sums, out) = (sums.split_at(sums_cut), out.split_at_mut(out_cut));
        for (sums, out) in [(sums.0, out.0), (sums.1, out.1)] {
            let columns = sums.len() / out.len().max(1);
            match (rows, columns, channels) {
                (2, 2, 3) => vectorized!(means(sums, [2, 2], 3, out)),
                (4, 4, 3) => vectorized!(means(sums, [4, 4], 3, out)),
                (8, 8, 3) => vectorized!(means(sums, [8, 8], 3, out)),
                (_, 0, _) => {}
                _ => means(sums, [rows, columns], channels, out),
            }
        }
    }
}

#[inline(always)]
fn means(sums: &[u16], [rows, columns]: [usize; 2], channels: usize, out: &mut [u8]) {
    let count = (rows * columns) as u16;
    let boxes = sums.chunks_exact(columns * channels);
    for (pixel, sums) in out.chunks_exact_mut(channels).zip(boxes) {
        for channel in 0..channels {
            let mut total = count / 2;
            for column in 0..columns {
                total += sums[column * channels + channel];
            }
            pixel[channel] = (total / count) as u8;
        }
    }
}

impl Array {
    /// An area of an image of bytes, with each box of `factor` × `factor` pixels as one.
    pub(crate) fn shrunk(&self, area: &Area, factor: usize) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        let (boxes, channels) = (Boxes::new(factor), shape[2..].iter().product::<usize>());
        let rows = self.bytes().chunks_exact(shape[1] * channels);
        shape[..2].copy_from_slice(&boxes.count(area));
        let mut out = Scratch::new(shape.iter().product())?;
        let mut shrinker = Shrinker::new(boxes, area, channels, &mut out);
        for row in rows.take(area.rows.end).skip(area.rows.start) {
            shrinker.push(&row[area.columns.start * channels..]);
        }
        Self::from_bytes(Dtype::U8, shape, out.freeze())
    }
}
