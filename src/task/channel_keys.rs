//! The keys that work on a stored array's channels, in the order that they apply: `select`,
//! `combine` and `threshold`.

use super::MAX_CHANNELS;
use super::values::rounded;
use crate::array::{Array, Dtype, Element, Overflow};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::runtime::memory::{Scratch, zeroed};
use crate::wording;

/// Up to this number, f64 holds every integer.
const LARGEST_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The most that writing weights in decimals and multiplying by them moves a sum, relative to the
/// sizes of its terms.
const ARITHMETIC_ERROR: f64 = 2.0 * f64::EPSILON;

/// A quotient that is this little below a whole number was meant to be that number.
const DIGIT_ERROR: f64 = 1e-6;

/// What label 1 of a threshold is stored as, if bytes can hold it.
const WHITE: f64 = 255.0;

/// About this many elements are widened at a time, so that they stay in the first-level cache.
const CHUNK_ELEMENTS: usize = 2048;

/// Indices along the last axis of a stored array, in the order that they are kept in.
#[derive(Clone, Debug)]
pub(crate) struct ChannelSelection(pub Vec<usize>);

impl ChannelSelection {
    pub fn validate(&self) -> Result<()> {
        let has_fitting_length = (1..=MAX_CHANNELS).contains(&self.0.len());
        if has_fitting_length && self.stored_channels() <= MAX_CHANNELS {
            return Ok(());
        }
        let cause = format!("\"select\" needs 1 to {MAX_CHANNELS} indices, each below that number");
        Err(Error::config(cause).with_help("list the channels to keep, such as [1, 0]"))
    }

    /// The fewest channels that a stored array must have.
    fn stored_channels(&self) -> usize {
        let highest = self.0.iter().copied().max().unwrap_or(0);
        highest.saturating_add(1)
    }

    /// The kept channels of a stored array.
    pub fn apply(&self, stored: Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = ChannelView::of(&stored, is_image);
        if self.stored_channels() > channels.count {
            let cause = format!(
                "\"select\" asks for channel {}, but the shape is {}",
                self.stored_channels() - 1,
                wording::shape(stored.shape())
            );
            let help = "count channels from 0; if they are stored first, add \"layout\": \"chw\"";
            return Err(Error::shape(cause).with_help(help));
        }
        if self.0.iter().copied().eq(0..channels.count) {
            return Ok(stored);
        }
        channels.gather(&self.0, limits)
    }

    /// An array in which the selection finds `kept`, if there is one. The channels that it passes
    /// over repeat the first.
    pub fn invert(&self, kept: Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = ChannelView::of(&kept, is_image);
        let mut sources = vec![0; self.stored_channels()];
        for (channel, &stored) in self.0.iter().enumerate().take(channels.count) {
            sources[stored] = channel;
        }
        channels.gather(&sources, limits)
    }
}

/// One weight for each channel.
#[derive(Clone, Debug)]
pub(crate) struct Combination(pub Vec<f64>);

impl Combination {
    pub fn validate(&self) -> Result<()> {
        let are_finite = self.0.iter().all(|weight| weight.is_finite());
        let has_effect = self.0.iter().any(|&weight| weight != 0.0);
        if are_finite && has_effect && self.0.len() <= MAX_CHANNELS {
            return Ok(());
        }
        let cause = format!("\"combine\" needs 1 to {MAX_CHANNELS} finite weights, not all 0");
        Err(Error::config(cause).with_help("give one for each channel, such as [1, 256, 65536]"))
    }

    /// The sums, as an array of one channel. Integers with whole weights stay integers.
    pub fn apply(&self, stored: &Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = ChannelView::of(stored, is_image);
        if channels.count != self.0.len() {
            let weights = self.0.len();
            let shape = wording::shape(stored.shape());
            let cause = format!("\"combine\" has {weights} weights, but the shape is {shape}");
            let help = "give one weight for each channel, or drop alpha with \"select\": [0, 1, 2]";
            return Err(Error::shape(cause).with_help(help));
        }
        let sums = channels.reduce(limits, |pixel| self.sum(pixel))?;
        let are_integers =
            !stored.dtype().is_float() && are_exact_integers(&self.0) && are_exact_integers(&sums);
        exact_array(sums, channels.shape_with(1), are_integers)
    }

    fn sum(&self, pixel: &[f64]) -> f64 {
        let mut sum = 0.0;
        let mut size_of_terms = 0.0;
        for (number, &weight) in pixel.iter().zip(&self.0) {
            // A channel without weight may hold NaN, which would spread through a product.
            if weight != 0.0 {
                let term = number * weight;
                sum += term;
                size_of_terms += term.abs();
            }
        }
        if is_whole(sum) {
            return sum;
        }
        // f64 cannot hold a weight such as 1.1, yet 50 times that must be the label 55.
        let nearest = sum.round();
        let is_meant = (sum - nearest).abs() <= ARITHMETIC_ERROR * size_of_terms;
        if is_meant { nearest } else { sum }
    }

    /// An array whose sums are `sums`. One channel holds it all, and the others are 0.
    pub fn invert(&self, sums: &Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = ChannelView::of(sums, is_image);
        let shape = channels.shape_with(self.0.len());
        let bytes = limits.array_size(&shape, size_of::<f64>())?;
        let carrier = self.channel_with_weight_nearest_to_one();
        let shares = channels.reduce(limits, |pixel| pixel[0] / self.0[carrier])?;
        let are_integers = !sums.dtype().is_float() && are_exact_integers(&shares);
        let mut stored = zeroed::<f64>(bytes / size_of::<f64>())?;
        for (pixel, share) in stored.chunks_exact_mut(self.0.len()).zip(shares) {
            pixel[carrier] = share;
        }
        exact_array(stored, shape, are_integers)
    }

    /// An image of `dtype` whose sums are nearest to `sums`, if that can be found.
    ///
    /// Integers are filled as the digits of a number are, from the heaviest channel down.
    pub fn shares_in(&self, dtype: Dtype, sums: &Array, limits: &Limits) -> Result<Option<Array>> {
        let is_image = true;
        let shares = self.invert(sums, is_image, limits)?;
        if dtype.is_float() {
            return shares.cast(dtype, Overflow::Wrap).map(Some);
        }
        let order = self.heaviest_first();
        let lightest = order.last().copied().unwrap_or(0);
        let (lowest, highest) = dtype.bounds();

        let mut digits = zeroed::<f64>(shares.len())?;
        for (pixel, mut rest) in digits
            .chunks_exact_mut(self.0.len())
            .zip(sums.to_vec::<f64>()?)
        {
            for &channel in &order {
                let share = rest / self.0[channel];
                let whole = if channel == lightest {
                    share.round()
                } else {
                    share.floor()
                };
                pixel[channel] = whole.clamp(lowest, highest);
                rest -= pixel[channel] * self.0[channel];
            }
            if rest.is_nan() || rest.abs() > self.0[lightest].abs() {
                return Ok(None);
            }
        }
        let digits = Array::new(digits, shares.shape())?;
        digits.cast(dtype, Overflow::Wrap).map(Some)
    }

    /// The channels of one pixel of `dtype` whose sum is exactly `label`, if they can be found.
    pub fn pixel_for(&self, label: f64, dtype: Dtype) -> Option<Vec<f64>> {
        let mut pixel = vec![0.0; self.0.len()];
        if dtype.is_float() {
            let carrier = self.channel_with_weight_nearest_to_one();
            pixel[carrier] = label / self.0[carrier];
            return Some(pixel);
        }
        let order = self.heaviest_first();
        let (lowest, highest) = dtype.bounds();
        // With a weight such as 25.6, only some digits of the heaviest channel leave a whole rest.
        for less in 0..=u8::MAX {
            let mut rest = label;
            for &channel in &order {
                let mut digit = (rest / self.0[channel] + DIGIT_ERROR).floor();
                if channel == order[0] {
                    digit -= f64::from(less);
                }
                pixel[channel] = digit.clamp(lowest, highest);
                rest -= pixel[channel] * self.0[channel];
            }
            if self.sum(&pixel) == label {
                return Some(pixel);
            }
        }
        None
    }

    /// The lowest and the highest sum that channels of `dtype` can have.
    pub fn bounds(&self, dtype: Dtype) -> (f64, f64) {
        let (lowest, highest) = dtype.bounds();
        let mut least = 0.0;
        let mut most = 0.0;
        for weight in &self.0 {
            least += f64::min(weight * lowest, weight * highest);
            most += f64::max(weight * lowest, weight * highest);
        }
        (least, most)
    }

    /// The least that a sum of integers can change by.
    pub fn step(&self) -> f64 {
        let lightest = self.heaviest_first().pop().unwrap_or(0);
        self.0[lightest].abs()
    }

    /// The channels that have a weight.
    fn heaviest_first(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.0.len()).filter(|&it| self.0[it] != 0.0).collect();
        order.sort_by(|&a, &b| self.0[b].abs().total_cmp(&self.0[a].abs()));
        order
    }

    fn channel_with_weight_nearest_to_one(&self) -> usize {
        let distance = |channel: &usize| self.0[*channel].abs().ln().abs();
        let nearest = (0..self.0.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        nearest.unwrap_or(0)
    }
}

fn are_exact_integers(numbers: &[f64]) -> bool {
    let is_exact = |&number: &f64| number.abs() <= LARGEST_EXACT_INTEGER && is_whole(number);
    numbers.iter().all(is_exact)
}

/// A cast is one instruction on every processor, and `fract` is not.
fn is_whole(number: f64) -> bool {
    number as i64 as f64 == number
}

/// Integers get an integer dtype, since `load_from_disk` narrows floats to f32.
fn exact_array(numbers: Vec<f64>, shape: Vec<usize>, are_integers: bool) -> Result<Array> {
    let dtype = if are_integers { Dtype::I64 } else { Dtype::F64 };
    Array::new(numbers, shape)?.cast(dtype, Overflow::Wrap)
}

/// The lowest stored value that is label 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threshold(pub f64);

impl Threshold {
    pub fn validate(self) -> Result<()> {
        if self.0.is_finite() {
            return Ok(());
        }
        Err(Error::config(format!("\"threshold\" cannot be {}", self.0))
            .with_help("give a finite number, such as 128"))
    }

    /// The label 0 or 1 for each pixel of a stored image. NaN stays, so that it is ignored.
    pub fn apply(self, stored: &Array, limits: &Limits) -> Result<Array> {
        if !matches!(*stored.shape(), [_, _] | [_, _, 1 | 3 | 4]) {
            let shape = wording::shape(stored.shape());
            let cause = format!("\"threshold\" needs greys or colours, but the shape is {shape}");
            let help = "choose one channel with \"select\"; if the channels are stored first, add \
                        \"layout\": \"chw\"";
            return Err(Error::shape(cause).with_help(help));
        }
        let is_image = true;
        let channels = ChannelView::of(stored, is_image);
        let shape = channels.shape_with(1);
        // A stored 0.7 reaches a threshold of 0.7, although it is a little less as f32.
        let lowest = rounded(self.0, stored.dtype())?;
        let label = |pixel: &[f64]| u8::from(brightness(pixel) >= lowest);
        if !stored.dtype().is_float() {
            return Array::new(channels.reduce(limits, label)?, shape);
        }
        let label_or_nan = |pixel: &[f64]| {
            if brightness(pixel).is_nan() {
                f32::NAN
            } else {
                f32::from(label(pixel))
            }
        };
        Array::new(channels.reduce(limits, label_or_nan)?, shape)
    }

    /// Stored values that give these labels, with NaN for any but 0 and 1.
    pub fn invert(self, labels: &Array) -> Result<Array> {
        let fits_bytes = self.0 > 0.0 && self.0 <= WHITE;
        let [dark, bright] = if fits_bytes {
            [0.0, WHITE]
        } else {
            [self.0 - self.0.abs().max(1.0), self.0]
        };
        let stored_of = |label: f64| match label {
            0.0 => dark,
            1.0 => bright,
            _ => f64::NAN,
        };
        let stored: Vec<f64> = labels.to_vec()?.into_iter().map(stored_of).collect();
        let are_bytes = fits_bytes && !stored.iter().any(|number| number.is_nan());
        let dtype = if are_bytes { Dtype::U8 } else { Dtype::F64 };
        Array::new(stored, labels.shape())?.cast(dtype, Overflow::Wrap)
    }
}

/// A grey, or the mean of red, green and blue. Alpha does not count.
fn brightness(pixel: &[f64]) -> f64 {
    match *pixel {
        [red, green, blue, ..] => (red + green + blue) / 3.0,
        _ => pixel[0],
    }
}

/// An array, seen as pixels of some channels.
struct ChannelView<'a> {
    array: &'a Array,
    /// The shape without the channels.
    pixel_axes: &'a [usize],
    count: usize,
}

impl<'a> ChannelView<'a> {
    fn of(array: &'a Array, is_image: bool) -> Self {
        let shape = array.shape();
        let is_grey_image = is_image && shape.len() == 2;
        let (pixel_axes, count) = match shape.split_last() {
            Some((&count, pixel_axes)) if !is_grey_image => (pixel_axes, count),
            _ => (shape, 1),
        };
        Self {
            array,
            pixel_axes,
            count,
        }
    }

    /// The shape of the same pixels with another number of channels.
    fn shape_with(&self, channels: usize) -> Vec<usize> {
        [self.pixel_axes, &[channels]].concat()
    }

    /// One number for each pixel, which `reduce` computes from its channels.
    fn reduce<T: Element>(&self, limits: &Limits, reduce: impl Fn(&[f64]) -> T) -> Result<Vec<T>> {
        limits.array_size(&self.shape_with(1), size_of::<T>())?;
        let mut results = zeroed(self.array.len() / self.count)?;
        let chunk_pixels = CHUNK_ELEMENTS.div_ceil(self.count);
        let mut buffer = zeroed::<f64>(chunk_pixels * self.count)?;
        for (index, results) in results.chunks_mut(chunk_pixels).enumerate() {
            let numbers = &mut buffer[..results.len() * self.count];
            self.array.read(index * chunk_pixels * self.count, numbers);
            for (result, pixel) in results.iter_mut().zip(numbers.chunks_exact(self.count)) {
                *result = reduce(pixel);
            }
        }
        Ok(results)
    }

    /// A new array of the channels `wanted`, in the same dtype.
    fn gather(&self, wanted: &[usize], limits: &Limits) -> Result<Array> {
        let dtype = self.array.dtype();
        let shape = self.shape_with(wanted.len());
        let mut bytes = Scratch::new(limits.array_size(&shape, dtype.size())?)?;
        match dtype.size() {
            1 => self.copy::<1>(wanted, &mut bytes),
            2 => self.copy::<2>(wanted, &mut bytes),
            4 => self.copy::<4>(wanted, &mut bytes),
            _ => self.copy::<8>(wanted, &mut bytes),
        }
        Array::from_bytes(dtype, shape, bytes.freeze())
    }

    /// `SIZE` is the bytes of an element. As a constant, it makes each copy one instruction.
    fn copy<const SIZE: usize>(&self, wanted: &[usize], out: &mut [u8]) {
        let (elements, _) = self.array.bytes().as_chunks::<SIZE>();
        let (out, _) = out.as_chunks_mut::<SIZE>();
        let pixels = elements.chunks_exact(self.count);
        for (out, pixel) in out.chunks_exact_mut(wanted.len()).zip(pixels) {
            for (element, &channel) in out.iter_mut().zip(wanted) {
                *element = pixel[channel];
            }
        }
    }
}
