//! Where a value is from, and how its numbers are held.

use candle_core::Device;

use crate::array::Dtype;

/// Where a value is from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Metadata {
    id: Option<String>,
    file: Option<String>,
}

impl Metadata {
    /// Adds the sample's id.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            id: Some(id.into()),
            ..self
        }
    }

    /// Adds the source file.
    pub fn with_file(self, file: impl Into<String>) -> Self {
        Self {
            file: Some(file.into()),
            ..self
        }
    }

    /// The sample's id.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The source file.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }
}

/// What holds a value's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// Tensors.
    Tensor,
    /// Host arrays.
    Array,
    /// Plain numbers, and lists and maps of them.
    Plain,
}

/// The container, dtype and device of a value, to convert another like it or to convert it back.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(super) container: Container,
    pub(super) dtype: Option<Dtype>,
    pub(super) device: Option<Device>,
    pub(super) metadata: Option<Metadata>,
}

impl Origin {
    /// The origin of numbers that have no device and no metadata.
    pub(super) fn new(container: Container, dtype: Option<Dtype>) -> Self {
        Self {
            container,
            dtype,
            device: None,
            metadata: None,
        }
    }

    /// What held the numbers.
    pub fn container(&self) -> Container {
        self.container
    }

    /// Their dtype, if there were any.
    pub fn dtype(&self) -> Option<Dtype> {
        self.dtype
    }

    /// Their device, if they were a tensor.
    pub fn device(&self) -> Option<&Device> {
        self.device.as_ref()
    }
}
