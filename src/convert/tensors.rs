//! Single values and images as tensors.

use candle_core::Tensor;

use super::conversion::Conversion;
use super::value::Value;
use crate::error::{Error, Result};
use crate::wording;

/// One tensor of a value that is all numbers. Text is an error.
///
/// An integer becomes i64 `[1]`, a float becomes f32 `[1]`, and a list of numbers is stacked.
pub fn to_tensor(value: &Value) -> Result<Tensor> {
    let tensor = Conversion::new().tensor(value)?;
    if value.untagged().is_scalar() {
        return Ok(tensor.reshape(1)?);
    }
    Ok(tensor)
}

/// `value` with [`to_tensor`] applied at each of the dotted `keys`.
///
/// A missing key is an error that names it.
pub fn to_tensor_by_keys(
    value: &Value,
    keys: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Value> {
    let mut value = value.clone();
    for key in keys {
        let key = key.as_ref();
        let tensor = to_tensor(value.at(key)?).map_err(|error| error.within(format!("{key:?}")))?;
        let path: Vec<&str> = key.split('.').collect();
        value = replace_at(&value, &path, &tensor)?;
    }
    Ok(value)
}

/// `value` with `tensor` at the end of a path of keys that exists. All tags stay.
fn replace_at(value: &Value, path: &[&str], tensor: &Tensor) -> Result<Value> {
    if let Value::Tagged(..) = value {
        return value.map_children(|_, inner| replace_at(inner, path, tensor));
    }
    let [next_key, rest @ ..] = path else {
        return Ok(tensor.clone().into());
    };
    value.map_children(|key, child| {
        if key == Some(next_key) {
            replace_at(child, rest, tensor)
        } else {
            Ok(child.clone())
        }
    })
}

/// `(H, W, C)` as contiguous `(C, H, W)`, and `(H, W)` as `(1, H, W)`, in the same dtype.
pub fn image_to_tensor(image: &Value) -> Result<Tensor> {
    channels_first(&Conversion::new().tensor(image)?)
}

pub(super) fn channels_first(image: &Tensor) -> Result<Tensor> {
    match image.rank() {
        2 => Ok(image.unsqueeze(0)?),
        3 => Ok(image.permute((2, 0, 1))?.contiguous()?),
        _ => Err(Error::shape(format!(
            "an image is (H, W) or (H, W, C), not {}",
            wording::shape(image.dims())
        ))),
    }
}
