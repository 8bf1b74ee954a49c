//! What a file declares about its array, and the check that its bytes agree.

use bytes::Bytes;

use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::wording;

/// The dtype and shape of an array, as a [`Format`](super::Format) tells them before it decodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    pub(crate) dtype: Dtype,
    pub(crate) shape: Vec<usize>,
}

impl Header {
    /// The header of an array with these elements and axes.
    pub fn new(dtype: Dtype, shape: impl Into<Vec<usize>>) -> Self {
        Self {
            dtype,
            shape: shape.into(),
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes that the array takes, if the limits allow that many.
    pub(super) fn byte_len(&self, limits: &Limits) -> Result<usize> {
        limits.array_size(&self.shape, self.dtype.size())
    }

    /// Checks that the array is within the limits, and takes exactly `found` bytes.
    pub(super) fn check_len(&self, found: u64, limits: &Limits) -> Result<()> {
        let declared = self.byte_len(limits)?;
        if declared as u64 == found {
            return Ok(());
        }
        let dtype = self.dtype;
        let shape = wording::shape(&self.shape);
        Err(Error::corrupt(format!(
            "the header declares {dtype} {shape}, which is {declared} bytes, but {found} follow it"
        )))
    }

    /// The array whose elements are `bytes`.
    pub(super) fn into_array(self, bytes: Bytes) -> Result<Array> {
        Array::from_bytes(self.dtype, self.shape, bytes)
    }
}
