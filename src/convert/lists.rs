//! Lists as one array, and one array as nested lists.

use super::value::Value;
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, Result};
use crate::wording;

/// The arrays along a new first axis. `float` is the dtype for a list of mixed or no numbers.
pub(super) fn stack(items: &[Array], float: Dtype) -> Result<Array> {
    let Some(first) = items.first() else {
        return Array::new(Vec::<f32>::new(), [0])?.cast(float, Overflow::Wrap);
    };
    if let Some(other) = items.iter().find(|item| item.shape() != first.shape()) {
        return Err(Error::shape(format!(
            "a list holds the shapes {} and {}",
            wording::shape(first.shape()),
            wording::shape(other.shape())
        ))
        .with_help("convert it without `wrap_sequence`"));
    }
    let dtype = common_dtype(items, float);
    let mut bytes = Vec::new();
    for item in items {
        bytes.extend_from_slice(item.cast(dtype, Overflow::Wrap)?.bytes());
    }
    let mut shape = vec![items.len()];
    shape.extend_from_slice(first.shape());
    Array::from_bytes(dtype, shape, bytes.into())
}

/// The dtype of all the arrays, or else a wide one, so that `[1, 2.5]` keeps its half.
fn common_dtype(items: &[Array], float: Dtype) -> Dtype {
    let dtypes = || items.iter().map(Array::dtype);
    let first = items[0].dtype();
    if dtypes().all(|dtype| dtype == first) {
        first
    } else if dtypes().any(|dtype| matches!(dtype, Dtype::F64 | Dtype::U64)) {
        Dtype::F64
    } else if dtypes().any(Dtype::is_float) {
        float
    } else {
        Dtype::I64
    }
}

/// A level of lists for each axis, with plain numbers inside.
pub(super) fn unstack(array: &Array) -> Result<Value> {
    let mut numbers = plain_numbers(array)?.into_iter();
    Ok(nest(&mut numbers, array.shape()))
}

fn plain_numbers(array: &Array) -> Result<Vec<Value>> {
    let truth = |byte: u8| Value::Bool(byte != 0);
    // The conversion from JSON keeps a number beyond `i64` exact.
    let unsigned = |number: u64| Value::from(serde_json::Value::from(number));
    Ok(match array.dtype() {
        Dtype::Bool => array.to_vec()?.into_iter().map(truth).collect(),
        Dtype::U64 => array.to_vec()?.into_iter().map(unsigned).collect(),
        dtype if dtype.is_float() => array.to_vec()?.into_iter().map(Value::Float).collect(),
        _ => array.to_vec()?.into_iter().map(Value::Int).collect(),
    })
}

/// Takes as many numbers as `shape` holds.
fn nest(numbers: &mut impl Iterator<Item = Value>, shape: &[usize]) -> Value {
    match *shape {
        [] => numbers.next().unwrap_or(Value::None),
        [length, ref inner @ ..] => {
            Value::List((0..length).map(|_| nest(numbers, inner)).collect())
        }
    }
}
