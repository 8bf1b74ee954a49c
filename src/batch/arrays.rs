//! Batches of arrays that another language takes over, in place of tensors.

use std::sync::Arc;

use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::{Block, BlockPool};
use crate::task::Task;

/// What the buffers of a batch become.
#[derive(Clone)]
pub(crate) enum OutputKind {
    Tensors,
    /// Arrays with the dtypes that NumPy and PyTorch use. Their memory goes back to the pool.
    Arrays(Arc<BlockPool>),
}

impl OutputKind {
    /// Arrays with a new pool.
    pub fn arrays() -> Self {
        Self::Arrays(Arc::default())
    }

    /// The dtype that a task's values are written in.
    pub(super) fn dtype_of(&self, task: &Task) -> Dtype {
        match self {
            Self::Arrays(_) if task.has_indices() => Dtype::I64,
            _ => task.dtype(),
        }
    }

    /// Refuses a task that cannot be delivered so.
    pub(super) fn check(&self, task: &Task) -> Result<()> {
        if matches!(self, Self::Arrays(_)) && task.dtype() == Dtype::BF16 {
            let help = "set its \"dtype\" to \"f32\" or \"f16\", and cast it on the device";
            return Err(Error::config("NumPy has no bf16")
                .in_task(task.name())
                .with_help(help));
        }
        Ok(())
    }
}

/// An array in row-major order whose memory belongs to whoever holds it.
///
/// Rust never looks at that memory again, so the holder may write to it.
pub struct WritableArray {
    dtype: Dtype,
    shape: Vec<usize>,
    block: Block,
}

impl WritableArray {
    /// All of the array must have been written to `block`.
    pub(super) fn new(dtype: Dtype, shape: Vec<usize>, block: Block) -> Self {
        Self {
            dtype,
            shape,
            block,
        }
    }

    pub(crate) fn copy_of(array: &Array) -> Result<Self> {
        let block = Block::copy_of(array.bytes())?;
        Ok(Self::new(array.dtype(), array.shape().to_vec(), block))
    }

    /// Arrays of one dtype and shape along a new first axis.
    pub(super) fn stacked(arrays: &[&Array]) -> Result<Self> {
        let parts: Vec<_> = arrays.iter().map(|array| array.bytes()).collect();
        let shape = [&[arrays.len()], arrays[0].shape()].concat();
        Ok(Self::new(arrays[0].dtype(), shape, Block::joining(&parts)?))
    }

    /// The element type as NumPy's array interface gives it, such as `<f4`.
    pub fn type_string(&self) -> String {
        let code = self.dtype.numpy_code().expect("no such array is of bf16");
        format!("<{code}")
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where the elements start. They stay there until this is dropped.
    pub fn address(&self) -> usize {
        self.block.start().expose_provenance()
    }

    /// The same elements with `axes`, which have as many entries, in place of the first axis.
    pub(crate) fn with_leading_axes(mut self, axes: &[usize]) -> Self {
        assert_eq!(self.shape[0], axes.iter().product::<usize>());
        self.shape.splice(..1, axes.iter().copied());
        self
    }
}
