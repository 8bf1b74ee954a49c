//! A stored array as pixels of some channels, which `select`, `combine` and `threshold` work on.

use crate::array::{Array, Element};
use crate::error::Result;
use crate::limits::Limits;
use crate::runtime::memory::{Scratch, zeroed};

/// About this many elements are widened at a time, so that they stay in the first-level cache.
const CHUNK_ELEMENTS: usize = 2048;

/// An array, seen as pixels of some channels.
pub(super) struct Channels<'a> {
    array: &'a Array,
    /// The shape without the channels.
    pixel_axes: &'a [usize],
    pub count: usize,
}

impl<'a> Channels<'a> {
    pub fn of(array: &'a Array, is_image: bool) -> Self {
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
    pub fn shape_with(&self, channels: usize) -> Vec<usize> {
        [self.pixel_axes, &[channels]].concat()
    }

    /// One number for each pixel, which `reduce` computes from its channels.
    pub fn reduce<T: Element>(
        &self,
        limits: &Limits,
        reduce: impl Fn(&[f64]) -> T,
    ) -> Result<Vec<T>> {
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
    pub fn gather(&self, wanted: &[usize], limits: &Limits) -> Result<Array> {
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
