//! The array itself: its views, its way to candle's tensors and back, and a rectangle of an image
//! that is read without the rest.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use candle_core::{DType, Device, Tensor, WithDType};
use half::{bf16, f16};

use super::cast::{Overflow, cast_into, clamp_into};
use super::dtype::{Dtype, Element, with_element};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::{Scratch, zeroed};
use crate::wording;

/// An array on the host, in row-major order and any [`Dtype`]. Cloning it is cheap.
///
/// ```
/// use candle_multitask::{Array, Dtype, Overflow};
///
/// let array = Array::new(vec![256i32, -12], [2])?;
/// assert_eq!(array.cast(Dtype::U8, Overflow::Wrap)?.to_vec::<u8>()?, [0, 244]);
/// assert_eq!(array.cast(Dtype::U8, Overflow::Clamp)?.to_vec::<u8>()?, [255, 0]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Array {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Bytes,
}

/// Lets [`Bytes`] own a vector of any element type.
struct Elements<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Array {
    /// Takes `elements` without a copy. There must be as many as `shape` holds.
    pub fn new<T: Element>(elements: Vec<T>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let bytes = Bytes::from_owner(Elements(elements));
        Self::from_bytes(T::DTYPE, shape.into(), bytes)
    }

    pub(crate) fn from_bytes(dtype: Dtype, shape: Vec<usize>, mut bytes: Bytes) -> Result<Self> {
        let expected_bytes = shape
            .iter()
            .try_fold(dtype.size(), |product, &side| product.checked_mul(side));
        if expected_bytes != Some(bytes.len()) {
            let count = bytes.len() / dtype.size();
            let shape = wording::shape(&shape);
            return Err(Error::shape(format!(
                "{count} elements do not make an array of shape {shape}"
            )));
        }
        // NumPy reads any byte but 0 as true, and Pillow's masks hold 255.
        if dtype == Dtype::Bool && !holds_only_zeros_and_ones(&bytes) {
            bytes = bytes.iter().map(|&byte| u8::from(byte != 0)).collect();
        }
        Ok(Self {
            dtype,
            shape,
            bytes,
        })
    }

    /// The element type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The same elements in another shape.
    pub fn reshape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Self::from_bytes(self.dtype, shape.into(), self.bytes)
    }

    /// The elements cast to `T`, wrapping on overflow. It fails only when memory runs out.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut elements = zeroed(self.len())?;
        self.read(0, &mut elements);
        Ok(elements)
    }

    /// The elements in another dtype. Floats are cut towards zero, and anything but zero is true.
    pub fn cast(&self, dtype: Dtype, overflow: Overflow) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(self.clone());
        }
        if dtype == Dtype::Bool {
            return self.to_bool(overflow);
        }
        with_element!(dtype, T => {
            let mut elements = zeroed::<T>(self.len())?;
            match overflow {
                Overflow::Wrap => self.read(0, &mut elements),
                Overflow::Clamp => clamp_into(self.dtype, &self.bytes, &mut elements),
            }
            Self::new(elements, self.shape.clone())
        })
    }

    fn to_bool(&self, overflow: Overflow) -> Result<Self> {
        let is_true = |value: f64| match overflow {
            Overflow::Wrap => value != 0.0,
            // The nearest bound of a negative number is false.
            Overflow::Clamp => value > 0.0,
        };
        let values = self.to_vec::<f64>()?;
        let bytes = values.into_iter().map(is_true).map(u8::from).collect();
        Self::from_bytes(Dtype::Bool, self.shape.clone(), bytes)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A copy that shares no buffer.
    pub(crate) fn detached(self) -> Self {
        Self {
            bytes: Bytes::copy_from_slice(&self.bytes),
            ..self
        }
    }

    /// Casts the elements from `start` on into `out`.
    pub(crate) fn read<T: Element>(&self, start: usize, out: &mut [T]) {
        let size = self.dtype.size();
        let bytes = &self.bytes[start * size..(start + out.len()) * size];
        cast_into(self.dtype, bytes, out);
    }

    /// The elements from one index of `axis` to the next.
    fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }

    /// A range of the first axis, without a copy.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Self {
        let row_bytes = self.stride(0) * self.dtype.size();
        let byte_range = rows.start * row_bytes..rows.end * row_bytes;
        let mut shape = self.shape.clone();
        shape[0] = rows.len();
        Self {
            dtype: self.dtype,
            shape,
            bytes: self.bytes.slice(byte_range),
        }
    }

    /// The axes in another order, as `numpy.transpose` gives them.
    pub(crate) fn transposed(&self, axes: &[usize]) -> Result<Self> {
        let view: Vec<_> = axes
            .iter()
            .map(|&axis| (self.shape[axis], self.stride(axis) as isize))
            .collect();
        self.strided(0, &view)
    }

    /// The axes in reverse order, which turns elements that were stored columns first into rows.
    pub(crate) fn with_reversed_axes(&self) -> Result<Self> {
        let axes: Vec<usize> = (0..self.shape.len()).rev().collect();
        self.transposed(&axes)
    }

    /// Copies the view that starts at element `start` and has a length and a stride for each axis.
    pub(crate) fn strided(&self, start: usize, axes: &[(usize, isize)]) -> Result<Self> {
        let shape: Vec<usize> = axes.iter().map(|&(len, _)| len).collect();
        let mut out = Scratch::new(shape.iter().product::<usize>() * self.dtype.size())?;
        copy_view(&self.bytes, self.dtype.size(), start, axes, &mut out);
        Self::from_bytes(self.dtype, shape, out.freeze())
    }

    /// A copy with the bytes of each element reversed.
    pub(crate) fn byte_swapped(&self) -> Result<Self> {
        let mut out = Scratch::new(self.bytes.len())?;
        out.copy_from_slice(&self.bytes);
        // With a size that the compiler knows, each reversal is one instruction.
        with_element!(self.dtype, T => {
            for element in out.chunks_exact_mut(size_of::<T>()) {
                element.reverse();
            }
        });
        Self::from_bytes(self.dtype, self.shape.clone(), out.freeze())
    }
}

fn holds_only_zeros_and_ones(bytes: &[u8]) -> bool {
    // Unlike `all`, this has no early exit, so it is vectorized.
    let bits_seen = bytes.iter().fold(0, |seen, byte| seen | byte);
    bits_seen <= 1
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}, {})", self.dtype, wording::shape(&self.shape))
    }
}

/// Fills `out` with the view of `source` that starts at element `start`.
///
/// Each axis has a length and a stride in elements. An element has 1, 2, 4 or 8 bytes.
fn copy_view(
    source: &[u8],
    element_bytes: usize,
    start: usize,
    axes: &[(usize, isize)],
    out: &mut [u8],
) {
    if out.is_empty() {
        return;
    }
    match element_bytes {
        1 => gather::<1>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
        2 => gather::<2>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
        4 => gather::<4>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
        _ => gather::<8>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
    }
}

fn gather<const BYTES: usize>(
    source: &[[u8; BYTES]],
    start: usize,
    axes: &[(usize, isize)],
    out: &mut [[u8; BYTES]],
) {
    match *axes {
        [] => out[0] = source[start],
        // The last two axes share one call, since the last is often only a few channels long.
        [(_, pixel_stride), (channels, channel_stride)] => {
            for (index, pixel) in out.chunks_exact_mut(channels).enumerate() {
                let pixel_start = advance(start, index, pixel_stride);
                for (channel, element) in pixel.iter_mut().enumerate() {
                    *element = source[advance(pixel_start, channel, channel_stride)];
                }
            }
        }
        [(len, stride), ref inner_axes @ ..] => {
            for (index, part) in out.chunks_exact_mut(out.len() / len).enumerate() {
                gather(source, advance(start, index, stride), inner_axes, part);
            }
        }
    }
}

/// The element that is `steps` strides from `start`.
#[inline(always)]
fn advance(start: usize, steps: usize, stride: isize) -> usize {
    start.wrapping_add_signed(steps as isize * stride)
}

/// Calls a generic function with the Rust type of a dtype that [`Dtype::to_candle`] returned.
macro_rules! with_candle_element {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::U8 => $function::<u8> $arguments,
            DType::U32 => $function::<u32> $arguments,
            DType::I16 => $function::<i16> $arguments,
            DType::I32 => $function::<i32> $arguments,
            DType::I64 => $function::<i64> $arguments,
            DType::F16 => $function::<f16> $arguments,
            DType::BF16 => $function::<bf16> $arguments,
            DType::F32 => $function::<f32> $arguments,
            _ => $function::<f64> $arguments,
        }
    };
}

impl Array {
    /// A tensor with the same values, in [`Dtype::to_candle`].
    ///
    /// A `u64` that `i64` cannot hold is an error.
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        if self.dtype() == Dtype::U64 {
            check_fits_i64(&self.to_vec()?)?;
        }
        with_candle_element!(self.dtype().to_candle(), upload(self, device))
    }

    /// A copy of a tensor from any device.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let dtype = Dtype::try_from(tensor.dtype())?;
        with_candle_element!(dtype.to_candle(), download(tensor))
    }
}

fn check_fits_i64(values: &[u64]) -> Result<()> {
    let Some(value) = values.iter().find(|&&value| i64::try_from(value).is_err()) else {
        return Ok(());
    };
    let message = format!("{value} does not fit i64, candle's widest integer");
    Err(Error::new(ErrorKind::Unsupported, message).with_help("cast the array to float64 first"))
}

fn upload<T: Element + WithDType>(array: &Array, device: &Device) -> Result<Tensor> {
    let elements = array.to_vec::<T>()?;
    Ok(Tensor::from_vec(elements, array.shape(), device)?)
}

fn download<T: Element + WithDType>(tensor: &Tensor) -> Result<Array> {
    let elements = tensor.flatten_all()?.to_vec1::<T>()?;
    Array::new(elements, tensor.dims())
}

/// A rectangle of pixels.
#[derive(Clone, Debug, PartialEq)]
pub struct Area {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Area {
    pub fn whole(height: usize, width: usize) -> Self {
        Self {
            rows: 0..height,
            columns: 0..width,
        }
    }
}

/// The pixels of an image that are to be read.
pub(crate) struct PartRequest {
    pub area: Area,
    /// Above 1, only for a JPEG: each box of so many pixels squared is read as its mean.
    pub draft: usize,
}

impl From<Area> for PartRequest {
    fn from(area: Area) -> Self {
        Self { area, draft: 1 }
    }
}

/// What is read when an [`Area`] is asked for. It may hold more than that.
pub struct ImagePart {
    pub array: Array,
    /// `None` if the array is the whole image.
    pub place: Option<PartPosition>,
}

/// Where an [`ImagePart`] lies in its image.
#[derive(Clone, Copy)]
pub struct PartPosition {
    pub top: usize,
    pub left: usize,
    pub image_height: usize,
    pub image_width: usize,
}

impl ImagePart {
    pub fn whole(array: Array) -> Self {
        Self { array, place: None }
    }
}
