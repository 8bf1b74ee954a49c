//! The end of the pass: normalize a row, mask it, lay it out and write it into the batch.

use super::lines::Lines;
use crate::array::{Dtype, narrow};
use crate::error::Result;
use crate::runtime::memory::{Row, Slot};
use crate::runtime::simd::vectorized;
use crate::task::values::{IGNORED, labels};
use crate::task::{Line, Outliers, Scaling};

/// What happens to values after their transforms.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finish {
    pub scaling: Option<Scaling>,
    pub channels_first: bool,
    /// Whether the channels, which are then first, are also reversed.
    pub reversed: bool,
    pub dtype: Dtype,
}

impl Finish {
    /// Values as they are, in `dtype`.
    pub fn plain(dtype: Dtype) -> Self {
        Self {
            scaling: None,
            channels_first: false,
            reversed: false,
            dtype,
        }
    }
}

/// Writes one sample's rows, from the top.
pub(crate) struct Writer<'a> {
    finish: &'a Finish,
    channels: usize,
    /// The normalization of each channel.
    lines: Vec<Line>,
    /// The same for each plane, or none if values stay as they are.
    plane_lines: Vec<Lines>,
    bounds: (f32, f32),
    data: Slot<'a>,
    mask: Option<Slot<'a>>,
    planes: Row,
    narrowed: Row,
    one_hot: Vec<f32>,
    valid: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// For rows of `width` pixels. `data` has a plane per channel if they come first, and otherwise one.
    pub fn new(
        finish: &'a Finish,
        width: usize,
        channels: usize,
        data: Slot<'a>,
        mask: Option<Slot<'a>>,
    ) -> Result<Self> {
        let lines: Vec<Line> = finish.scaling.iter().flat_map(Scaling::lines).collect();
        let plane_lines = lines
            .chunks(if finish.channels_first { 1 } else { channels })
            .map(Lines::new)
            .collect();
        let lines = if lines.is_empty() {
            vec![Line::IDENTITY; channels]
        } else {
            lines.repeat(channels / lines.len())
        };
        let bounds = finish
            .scaling
            .as_ref()
            .map_or(Outliers::Keep, |scaling| scaling.outliers)
            .bounds(finish.dtype);
        let (planes, narrowed) = (
            Row::zeroed(width * channels)?,
            Row::zeroed(width * channels)?,
        );
        Ok(Self {
            finish,
            channels,
            lines,
            plane_lines,
            bounds,
            data,
            mask,
            planes,
            narrowed,
            one_hot: Vec::new(),
            valid: vec![0; width],
        })
    }

    /// Takes a row with its channels last, and leaves anything in it.
    pub fn numbers(&mut self, row: &mut [f32]) {
        let ((keep, clamp), channels) = (self.bounds, self.channels);
        if let Some(mask) = &mut self.mask {
            let (valid, lines) = (&mut self.valid[..], &self.lines[..]);
            vectorized!([row] channels => for (valid, pixel) in valid.iter_mut().zip(row.chunks_exact(channels)) {
                let mut all = true;
                for (&value, line) in pixel.iter().zip(&lines[..channels]) {
                    all &= line.at(value).abs() <= keep;
                }
                *valid = all.into();
            });
            mask.push(0, &self.valid);
        }
        let (planes, len) = if self.finish.channels_first && channels > 1 {
            deinterleave(row, channels, &mut self.planes);
            (&mut self.planes[..], self.valid.len())
        } else {
            let len = row.len();
            (row, len)
        };
        // Comparisons are one instruction each, where `clamp` would also look for NaN.
        let settle = move |value: f32| {
            let kept = if value.abs() <= keep { value } else { 0.0 };
            let below = if kept < clamp { kept } else { clamp };
            if below > -clamp { below } else { -clamp }
        };
        for (number, values) in planes.chunks_mut(len).enumerate() {
            let plane = if self.finish.reversed {
                channels - 1 - number
            } else {
                number
            };
            match self.plane_lines.get(number) {
                Some(lines) if self.finish.dtype == Dtype::F32 => {
                    lines.write(values, settle, &mut self.data, plane)
                }
                lines => {
                    lines
                        .into_iter()
                        .for_each(|lines| lines.apply(values, settle));
                    narrow(values, self.finish.dtype, &mut self.narrowed, |bytes| {
                        self.data.push(plane, bytes)
                    });
                }
            }
        }
    }

    /// Takes a row of labels. They become one-hot if the dtype is a float, and in u8 an ignored one is 255.
    pub fn labels(&mut self, row: &[u32]) {
        if self.finish.dtype.is_float() {
            let mut one_hot = std::mem::take(&mut self.one_hot);
            one_hot.resize(row.len() * self.channels, 0.0);
            labels::one_hot(row, &mut one_hot);
            self.numbers(&mut one_hot);
            self.one_hot = one_hot;
            return;
        }
        let bytes = &mut self.valid[..];
        if let Some(mask) = &mut self.mask {
            vectorized!([bytes] bytes.iter_mut().zip(row).for_each(|(valid, &label)| *valid = u8::from(label != IGNORED)));
            mask.push(0, bytes);
        }
        if self.finish.dtype == Dtype::U8 {
            vectorized!([bytes] bytes.iter_mut().zip(row).for_each(|(byte, &label)| *byte = label as u8));
            self.data.push(0, bytes);
        } else {
            self.data.push(0, row);
        }
    }
}

fn deinterleave(row: &[f32], channels: usize, planes: &mut [f32]) {
    let width = row.len() / channels;
    let (first, rest) = planes.split_at_mut(width);
    let (second, third) = rest.split_at_mut(width);
    match channels {
        2 => vectorized!(
            for ((a, b), pixel) in first.iter_mut().zip(second).zip(row.as_chunks().0) {
                [*a, *b] = *pixel;
            }
        ),
        3 => vectorized!(for (((a, b), c), pixel) in first
            .iter_mut()
            .zip(second)
            .zip(third)
            .zip(row.as_chunks().0)
        {
            [*a, *b, *c] = *pixel;
        }),
        _ => {
            for (channel, plane) in planes.chunks_exact_mut(width).enumerate() {
                plane
                    .iter_mut()
                    .zip(row[channel..].iter().step_by(channels))
                    .for_each(|(out, value)| *out = *value);
            }
        }
    }
}
