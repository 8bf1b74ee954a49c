//! An immutable, contiguous array that shares the buffer it was read into.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

use super::cast::{Overflow, cast_into, clamp_into};
use super::dtype::Dtype;
use super::element::{Element, with_element};
use crate::error::{Error, Result};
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

struct Elements<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Array {
    /// Takes `elements` without a copy. There must be as many as `shape` holds.
    pub fn new<T: Element>(elements: Vec<T>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Self::from_bytes(
            T::DTYPE,
            shape.into(),
            Bytes::from_owner(Elements(elements)),
        )
    }

    pub(crate) fn from_bytes(dtype: Dtype, shape: Vec<usize>, mut bytes: Bytes) -> Result<Self> {
        if shape
            .iter()
            .try_fold(dtype.size(), |n, &side| n.checked_mul(side))
            != Some(bytes.len())
        {
            let (count, shape) = (bytes.len() / dtype.size(), wording::shape(&shape));
            return Err(Error::shape(format!(
                "{count} elements do not make an array of shape {shape}"
            )));
        }
        // NumPy reads any other byte as true, and Pillow's masks hold 255.
        if dtype == Dtype::Bool && bytes.iter().fold(0, |seen, byte| seen | byte) > 1 {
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
            let truth = |value: f64| {
                u8::from(if overflow == Overflow::Clamp {
                    value > 0.0
                } else {
                    value != 0.0
                })
            };
            return Self::from_bytes(
                dtype,
                self.shape.clone(),
                self.to_vec()?.into_iter().map(truth).collect(),
            );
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
        cast_into(
            self.dtype,
            &self.bytes[start * size..(start + out.len()) * size],
            out,
        );
    }

    /// A range of the first axis, without a copy.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Self {
        let row_bytes = self.shape[1..].iter().product::<usize>() * self.dtype.size();
        let shape = [&[rows.len()], &self.shape[1..]].concat();
        Self {
            dtype: self.dtype,
            shape,
            bytes: self
                .bytes
                .slice(rows.start * row_bytes..rows.end * row_bytes),
        }
    }

    /// The axes in another order, as `numpy.transpose` gives them.
    pub(crate) fn transposed(&self, axes: &[usize]) -> Result<Self> {
        let stride = |axis: usize| self.shape[axis + 1..].iter().product::<usize>() as isize;
        self.strided(
            0,
            &axes
                .iter()
                .map(|&axis| (self.shape[axis], stride(axis)))
                .collect::<Vec<_>>(),
        )
    }

    /// Copies the view that starts at element `start` and has a length and a stride for each axis.
    pub(crate) fn strided(&self, start: usize, axes: &[(usize, isize)]) -> Result<Self> {
        let shape: Vec<usize> = axes.iter().map(|axis| axis.0).collect();
        let mut out = Scratch::new(shape.iter().product::<usize>() * self.dtype.size())?;
        if !out.is_empty() {
            match self.dtype.size() {
                1 => gather::<1>(self.bytes.as_chunks().0, start, axes, out.as_chunks_mut().0),
                2 => gather::<2>(self.bytes.as_chunks().0, start, axes, out.as_chunks_mut().0),
                4 => gather::<4>(self.bytes.as_chunks().0, start, axes, out.as_chunks_mut().0),
                _ => gather::<8>(self.bytes.as_chunks().0, start, axes, out.as_chunks_mut().0),
            }
        }
        Self::from_bytes(self.dtype, shape, out.freeze())
    }

    /// The same array, had its bytes been in the other order.
    pub(crate) fn byte_swapped(&self) -> Result<Self> {
        let mut out = Scratch::new(self.bytes.len())?;
        out.copy_from_slice(&self.bytes);
        with_element!(self.dtype, T => out.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse));
        Self::from_bytes(self.dtype, self.shape.clone(), out.freeze())
    }
}

fn gather<const N: usize>(
    from: &[[u8; N]],
    start: usize,
    axes: &[(usize, isize)],
    out: &mut [[u8; N]],
) {
    let at = |start: usize, index: usize, stride: isize| {
        start.wrapping_add_signed(index as isize * stride)
    };
    match *axes {
        [] => out[0] = from[start],
        // Two axes at once, since the last is often only a few channels long.
        [(_, outer), (len, inner)] => {
            for (index, out) in out.chunks_exact_mut(len).enumerate() {
                let start = at(start, index, outer);
                out.iter_mut()
                    .enumerate()
                    .for_each(|(index, out)| *out = from[at(start, index, inner)]);
            }
        }
        [(len, stride), ref rest @ ..] => {
            for (index, out) in out.chunks_exact_mut(out.len() / len).enumerate() {
                gather(from, at(start, index, stride), rest, out);
            }
        }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}, {})", self.dtype, wording::shape(&self.shape))
    }
}
