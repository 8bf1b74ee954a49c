//! The end of the pass: normalize a row, mask it, lay it out and write it into the batch.

use super::lines::Lines;
use super::planes::{self, Planes};
use crate::array::{Dtype, narrow};
use crate::error::Result;
use crate::runtime::memory::{Row, Slot};
use crate::runtime::simd::vectorized;
use crate::task::values::{IGNORED, labels};
use crate::task::{ChannelOrder, Holes, OutlierBounds, Outliers, Scaling, ScalingLine};

/// What class indices of i64 hold where they are ignored, as PyTorch's losses expect.
pub(crate) const IGNORED_SIGNED: i64 = -100;

/// A class index as i64.
#[inline(always)]
pub(crate) fn signed_label(label: u32) -> i64 {
    if label == IGNORED {
        IGNORED_SIGNED
    } else {
        i64::from(label)
    }
}

/// What happens to values after their transforms.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OutputFormat {
    pub scaling: Option<Scaling>,
    pub order: ChannelOrder,
    pub dtype: Dtype,
    /// What all channels of a masked pixel become. `None` leaves them as they are.
    pub holes: Option<Holes>,
}

impl OutputFormat {
    /// Values as they are, in `dtype`.
    pub fn plain(dtype: Dtype) -> Self {
        Self {
            scaling: None,
            order: ChannelOrder::Last,
            dtype,
            holes: None,
        }
    }

    /// Whether values of `dtype` that have no mask are delivered as they are.
    pub fn leaves_unchanged(&self, dtype: Dtype) -> bool {
        self.scaling.is_none() && self.order == ChannelOrder::Last && self.dtype == dtype
    }

    /// How many parts of a slot fill side by side.
    pub fn planes(&self, channels: usize) -> usize {
        match self.order {
            ChannelOrder::Last => 1,
            ChannelOrder::First | ChannelOrder::FirstReversed => channels,
        }
    }

    /// Whether a finite f32 can be too large to be delivered.
    pub fn can_overflow(&self) -> bool {
        matches!(self.dtype, Dtype::F16 | Dtype::BF16) && self.outliers() == Outliers::Keep
    }

    fn outliers(&self) -> Outliers {
        self.scaling
            .as_ref()
            .map_or(Outliers::Keep, |scaling| scaling.outliers)
    }
}

/// Writes one sample's rows, from the top.
pub(crate) struct RowWriter<'a> {
    format: &'a OutputFormat,
    channels: usize,
    /// The normalization of each channel.
    lines: Vec<ScalingLine>,
    /// The same for each plane. It is empty if the values are not normalized.
    plane_lines: Vec<Lines>,
    bounds: OutlierBounds,
    values: Slot<'a>,
    mask: Option<Slot<'a>>,
    /// The first value that was too large for the dtype, where no mask could say so.
    overflow: Option<f32>,
    // Room for one row at each step of the way.
    planes: Row,
    narrowed: Row,
    one_hot: Vec<f32>,
    bytes: Vec<u8>,
    signed_labels: Vec<i64>,
}

impl<'a> RowWriter<'a> {
    /// A writer for rows of `width` pixels. `values` has as many planes as `format` needs.
    pub fn new(
        format: &'a OutputFormat,
        width: usize,
        channels: usize,
        values: Slot<'a>,
        mask: Option<Slot<'a>>,
    ) -> Result<Self> {
        let mut lines = vec![ScalingLine::IDENTITY; channels];
        let mut plane_lines = Vec::new();
        if let Some(scaling) = &format.scaling {
            let own: Vec<ScalingLine> = scaling.lines().collect();
            let channels_per_plane = channels / format.planes(channels);
            plane_lines = own.chunks(channels_per_plane).map(Lines::new).collect();
            // A vector is written as one pixel, in which the task's channels repeat.
            lines = own.repeat(channels / own.len());
        }
        Ok(Self {
            format,
            channels,
            lines,
            plane_lines,
            bounds: format.outliers().bounds(format.dtype),
            values,
            mask,
            overflow: None,
            planes: Row::zeroed(width * channels)?,
            narrowed: Row::zeroed(width * channels)?,
            one_hot: Vec::new(),
            bytes: vec![0; width],
            signed_labels: Vec::new(),
        })
    }

    /// The first value so far that the dtype could not hold, if there is no mask to hide it.
    pub fn overflow(&self) -> Option<f32> {
        self.overflow
    }

    /// Takes a row with its channels last. What the row holds afterwards is arbitrary.
    pub fn numbers(&mut self, row: &mut [f32]) {
        let channels = self.channels;
        let keep = self.bounds.keep;
        if let Some(mask) = &mut self.mask {
            let has_partial_holes = match self.format.scaling {
                Some(_) => {
                    mark_valid_pixels(row, &self.lines, ScalingLine::at, keep, &mut self.bytes)
                }
                None => mark_valid_pixels(row, &self.lines, unscaled, keep, &mut self.bytes),
            };
            mask.push(0, &self.bytes);
            // Nearly always all channels of a hole are invalid, and each can be filled on its own.
            if has_partial_holes && self.format.holes.is_some() {
                self.spread_holes(row);
            }
        } else if self.format.can_overflow() && self.overflow.is_none() {
            self.overflow = first_overflow(row, &self.lines, keep);
        }

        let plane_count = self.format.planes(channels);
        let plane_len = row.len() / plane_count;
        if plane_count == 1 {
            return self.write_plane(0, row);
        }
        let mut planes = std::mem::take(&mut self.planes);
        deinterleave(row, channels, &mut planes);
        for (index, values) in planes.chunks_mut(plane_len).enumerate() {
            self.write_plane(index, values);
        }
        self.planes = planes;
    }

    /// Whether [`planes`](Self::planes) may take the place of [`numbers`](Self::numbers).
    pub fn takes_planes(&self) -> bool {
        self.format.planes(self.channels) == 3
    }

    /// Takes a row of three channels in planes. What it holds afterwards is arbitrary.
    pub fn planes(&mut self, mut row: Planes<'_>) {
        let keep = self.bounds.keep;
        if let Some(mask) = &mut self.mask {
            let has_partial_holes = match self.format.scaling {
                Some(_) => {
                    mark_valid_planes(&row, &self.lines, ScalingLine::at, keep, &mut self.bytes)
                }
                None => mark_valid_planes(&row, &self.lines, unscaled, keep, &mut self.bytes),
            };
            mask.push(0, &self.bytes);
            if has_partial_holes && self.format.holes.is_some() {
                for plane in &mut row {
                    self.spread_holes(plane);
                }
            }
        } else if self.format.can_overflow() && self.overflow.is_none() {
            let mut planes = row.iter().zip(&self.lines);
            self.overflow = planes.find_map(|(plane, &line)| first_overflow(plane, &[line], keep));
        }
        for (index, values) in row.into_iter().enumerate() {
            self.write_plane(index, values);
        }
    }

    /// Makes all channels of each masked pixel NaN, in a row or in one of its planes.
    fn spread_holes(&self, values: &mut [f32]) {
        let channels = values.len() / self.bytes.len();
        for (pixel, &valid) in values.chunks_exact_mut(channels).zip(&self.bytes) {
            if valid == 0 {
                pixel.fill(f32::NAN);
            }
        }
    }

    /// Normalizes and stores one channel of a row, or all of it if the channels stay last.
    fn write_plane(&mut self, index: usize, values: &mut [f32]) {
        let OutlierBounds { keep, clamp } = self.bounds;
        // Comparisons are one instruction each, where `clamp` would also look for NaN.
        let within_bounds = move |value: f32| {
            let kept = if value.abs() <= keep { value } else { 0.0 };
            let below = if kept < clamp { kept } else { clamp };
            if below > -clamp { below } else { -clamp }
        };
        let dtype = self.format.dtype;
        let plane = match self.format.order {
            ChannelOrder::FirstReversed => self.channels - 1 - index,
            _ => index,
        };
        if let Some(lines) = self.plane_lines.get(index) {
            if dtype == Dtype::F32 {
                return lines.write(values, within_bounds, &mut self.values, plane);
            }
            lines.apply(values, within_bounds);
        } else if let Some(holes) = self.format.holes.filter(|_| self.mask.is_some()) {
            let hole = holes.value();
            let filled = move |value: f32| if value.abs() <= keep { value } else { hole };
            // Streaming stores wait for memory, so filling costs nothing on their way.
            if dtype == Dtype::F32 && self.values.is_streamed() {
                return self.values.push_changed(
                    plane,
                    values,
                    #[inline(always)]
                    move |_, mut vector| {
                        for value in &mut vector {
                            *value = filled(*value);
                        }
                        vector
                    },
                );
            }
            if memchr::memchr(0, &self.bytes).is_some() {
                vectorized!([values] for value in values {
                    *value = filled(*value);
                });
            }
        }
        narrow(values, dtype, &mut self.narrowed, |bytes| {
            self.values.push(plane, bytes);
        });
    }

    /// Takes a row of labels. They become one-hot if the dtype is a float.
    pub fn labels(&mut self, row: &[u32]) {
        if self.format.dtype.is_float() {
            let mut one_hot = std::mem::take(&mut self.one_hot);
            one_hot.resize(row.len() * self.channels, 0.0);
            labels::one_hot(row, &mut one_hot);
            self.numbers(&mut one_hot);
            self.one_hot = one_hot;
            return;
        }
        let bytes = &mut self.bytes[..];
        if let Some(mask) = &mut self.mask {
            vectorized!([bytes] for (valid, &label) in bytes.iter_mut().zip(row) {
                *valid = u8::from(label != IGNORED);
            });
            mask.push(0, bytes);
        }
        match self.format.dtype {
            Dtype::U8 => {
                // The low byte of an ignored label is 255.
                vectorized!([bytes] for (byte, &label) in bytes.iter_mut().zip(row) {
                    *byte = label as u8;
                });
                self.values.push(0, bytes);
            }
            Dtype::I64 => {
                self.signed_labels.resize(row.len(), 0);
                let signed = &mut self.signed_labels[..];
                vectorized!([signed] for (signed, &label) in signed.iter_mut().zip(row) {
                    *signed = signed_label(label);
                });
                self.values.push(0, signed);
            }
            _ => self.values.push(0, row),
        }
    }
}

/// Saves the arithmetic of a line that changes nothing.
#[inline(always)]
fn unscaled(_: ScalingLine, value: f32) -> f32 {
    value
}

/// Marks each pixel whose normalized channels are all within `keep`, which NaN never is. It tells
/// whether some pixel has both valid and invalid channels.
fn mark_valid_pixels(
    row: &[f32],
    lines: &[ScalingLine],
    scale: impl Fn(ScalingLine, f32) -> f32,
    keep: f32,
    valid: &mut [u8],
) -> bool {
    let channels = lines.len();
    vectorized!(channels => {
        let mut partial = 0;
        for (valid, pixel) in valid.iter_mut().zip(row.chunks_exact(channels)) {
            let (mut all, mut any) = (true, false);
            for (&value, &line) in pixel.iter().zip(&lines[..channels]) {
                let is_valid = scale(line, value).abs() <= keep;
                all &= is_valid;
                any |= is_valid;
            }
            *valid = all.into();
            partial |= u8::from(all != any);
        }
        partial != 0
    })
}

/// As [`mark_valid_pixels`], for a row in planes.
fn mark_valid_planes(
    row: &Planes<'_>,
    lines: &[ScalingLine],
    scale: impl Fn(ScalingLine, f32) -> f32,
    keep: f32,
    valid: &mut [u8],
) -> bool {
    let [first, second, third] = row.each_ref().map(|plane| &**plane);
    let lines = [lines[0], lines[1], lines[2]];
    vectorized!({
        let mut partial = 0;
        for (((valid, &a), &b), &c) in valid.iter_mut().zip(first).zip(second).zip(third) {
            let a = scale(lines[0], a).abs() <= keep;
            let b = scale(lines[1], b).abs() <= keep;
            let c = scale(lines[2], c).abs() <= keep;
            *valid = (a & b & c).into();
            partial |= u8::from((a & b & c) != (a | b | c));
        }
        partial != 0
    })
}

/// The first finite value of a row that is beyond `largest` once it is normalized.
fn first_overflow(row: &[f32], lines: &[ScalingLine], largest: f32) -> Option<f32> {
    let overflows = move |value: f32, line: &ScalingLine| {
        (value.abs() <= f32::MAX) & (line.at(value).abs() > largest)
    };
    // Asking whether there is one is vectorized, and finding it is not.
    let channels = lines.len();
    let has_one = vectorized!(channels => {
        let mut any = 0;
        for pixel in row.chunks_exact(channels) {
            for (&value, line) in pixel.iter().zip(&lines[..channels]) {
                any |= u32::from(overflows(value, line));
            }
        }
        any != 0
    });
    if !has_one {
        return None;
    }
    let mut values = row.iter().zip(lines.iter().cycle());
    let (&value, line) = values.find(|&(&value, line)| overflows(value, line))?;
    Some(line.at(value))
}

/// Copies a row of pixels into one row for each channel, of which there are at least two.
fn deinterleave(row: &[f32], channels: usize, planes: &mut [f32]) {
    let width = row.len() / channels;
    let (first, rest) = planes.split_at_mut(width);
    let (second, third) = rest.split_at_mut(width);
    match channels {
        2 => vectorized!({
            let outs = first.iter_mut().zip(second);
            for ((a, b), pixel) in outs.zip(row.as_chunks().0) {
                [*a, *b] = *pixel;
            }
        }),
        3 => planes::split(row, [first, second, third]),
        _ => {
            for (channel, plane) in planes.chunks_exact_mut(width).enumerate() {
                let values = row[channel..].iter().step_by(channels);
                for (out, &value) in plane.iter_mut().zip(values) {
                    *out = value;
                }
            }
        }
    }
}
