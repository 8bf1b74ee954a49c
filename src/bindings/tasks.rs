//! A task's methods for arrays, in which an ignored label is -100.

use bytes::Bytes;
use candle_core::{Device, Tensor};

use crate::array::{Array, Dtype};
use crate::batch::WritableArray;
use crate::error::Result;
use crate::task::values::{IGNORED, Values};
use crate::task::{PlotOptions, Task};
use crate::transform::{IGNORED_SIGNED, signed_label};

/// An array in the little-endian `bytes`, without a copy. `dtype` is NumPy's name for it.
pub fn array_from_bytes(
    dtype: &str,
    shape: Vec<usize>,
    bytes: impl AsRef<[u8]> + Send + 'static,
) -> Result<Array> {
    Array::from_bytes(dtype.parse()?, shape, Bytes::from_owner(bytes))
}

/// As [`Task::restore`].
pub fn restore_units(task: &Task, values: Array) -> Result<WritableArray> {
    writable(&task.restore(&values.to_tensor(&Device::Cpu)?)?)
}

/// As [`Task::plot_with`].
pub fn plot(
    task: &Task,
    values: Array,
    mask: Option<Array>,
    options: PlotOptions,
) -> Result<WritableArray> {
    let mask = mask.map(|mask| mask.to_tensor(&Device::Cpu)).transpose()?;
    let options = options.mask(mask.as_ref());
    writable(&task.plot_with(&tensor_of(task, values)?, &options)?)
}

pub(super) fn writable(tensor: &Tensor) -> Result<WritableArray> {
    WritableArray::copy_of(&Array::from_tensor(tensor)?)
}

pub(super) fn tensor_of(task: &Task, values: Array) -> Result<Tensor> {
    with_our_labels(task, values)?.to_tensor(&Device::Cpu)
}

/// The array with [`IGNORED`] in place of -100, if it holds the task's class indices or ids.
pub(super) fn with_our_labels(task: &Task, values: Array) -> Result<Array> {
    let is_signed = matches!(
        values.dtype(),
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64
    );
    if !(task.has_labels() && is_signed) {
        return Ok(values);
    }
    // They stay i64, so that any other negative number is refused as it was given.
    let mut labels = values.to_vec::<i64>()?;
    for label in &mut labels {
        if *label == IGNORED_SIGNED {
            *label = IGNORED.into();
        }
    }
    Array::new(labels, values.shape())
}

/// True values as f32, or class indices as i64 with -100.
pub(super) fn writable_values(values: &Values) -> Result<WritableArray> {
    let array = if values.are_labels() {
        let labels = values.to_labels()?.into_iter().map(signed_label);
        Array::new(labels.collect(), values.shape())
    } else {
        Array::new(values.to_f32()?, values.shape())
    };
    WritableArray::copy_of(&array?)
}
