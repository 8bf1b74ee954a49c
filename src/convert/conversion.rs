//! Converting every number, array and tensor inside a value.

use candle_core::{Device, Tensor};

use super::value::{Container, Origin, Value};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, Result};
use crate::wording;

/// Options for converting a [`Value`].
///
/// Conversions go through lists and maps, pass text and none through, and give contiguous results.
///
/// ```
/// use candle_multitask::convert::{Conversion, Value};
/// use candle_multitask::Dtype;
///
/// let bytes = Conversion::new().dtype(Dtype::U8);
/// assert_eq!(bytes.to_lists(&vec![256, -12].into())?, Value::from(vec![0, 244]));
/// assert_eq!(bytes.safe(true).to_lists(&vec![256, -12].into())?, Value::from(vec![255, 0]));
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Conversion {
    dtype: Option<Dtype>,
    device: Option<Device>,
    overflow: Overflow,
    leaves_numbers: bool,
    wrap_sequence: bool,
    keep_metadata: bool,
}

impl Conversion {
    /// Keeps dtypes and devices, converts plain numbers one by one, and drops metadata.
    pub fn new() -> Self {
        Self::default()
    }

    /// Casts to this dtype.
    ///
    /// Without one, plain numbers become bool, i64 and f64, and in tensors u8, i64 and f32.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Self {
            dtype: Some(dtype),
            ..self
        }
    }

    /// Puts tensors on this device.
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: Some(device.clone()),
            ..self
        }
    }

    /// Whether a cast clamps what the dtype cannot hold, and does not wrap it.
    pub fn safe(self, safe: bool) -> Self {
        let overflow = if safe {
            Overflow::Clamp
        } else {
            Overflow::Wrap
        };
        Self { overflow, ..self }
    }

    /// Whether plain numbers are converted too. Default: true.
    pub fn numbers(self, numbers: bool) -> Self {
        Self {
            leaves_numbers: !numbers,
            ..self
        }
    }

    /// Whether a list of numbers, arrays or such lists becomes one tensor or array, and not a list
    /// of them.
    pub fn wrap_sequence(self, wrap_sequence: bool) -> Self {
        Self {
            wrap_sequence,
            ..self
        }
    }

    /// Whether tagged values keep their metadata.
    pub fn keep_metadata(self, keep_metadata: bool) -> Self {
        Self {
            keep_metadata,
            ..self
        }
    }

    /// Converts to tensors.
    pub fn to_tensors(&self, value: &Value) -> Result<Value> {
        self.convert(value, Container::Tensor)
    }

    /// Converts to host arrays.
    pub fn to_arrays(&self, value: &Value) -> Result<Value> {
        self.convert(value, Container::Array)
    }

    /// Converts to plain numbers and nested lists of them.
    pub fn to_lists(&self, value: &Value) -> Result<Value> {
        self.convert(value, Container::Plain)
    }

    /// Converts to the container, dtype and device of `origin`, unless those are set here.
    ///
    /// If metadata is kept, the result gets that of `origin`. To be able to convert a value back,
    /// take its [`origin`](Value::origin) before converting it.
    pub fn like(&self, value: &Value, origin: &Origin) -> Result<Value> {
        let conversion = Self {
            dtype: self.dtype.or(origin.dtype),
            device: self.device.clone().or(origin.device.clone()),
            ..self.clone()
        };
        let converted = conversion.convert(value, origin.container)?;
        Ok(match &origin.metadata {
            Some(metadata) if self.keep_metadata => converted.with_metadata(metadata.clone()),
            _ => converted,
        })
    }

    fn convert(&self, value: &Value, container: Container) -> Result<Value> {
        let stacks_lists = self.wrap_sequence && container != Container::Plain;
        match value {
            Value::None | Value::String(_) => Ok(value.clone()),
            _ if self.leaves_numbers && value.is_scalar() => Ok(value.clone()),
            Value::Tagged(inner, _) if !self.keep_metadata => self.convert(inner, container),
            Value::List(_) if stacks_lists && value.is_numeric() => {
                self.convert_whole(value, container)
            }
            Value::List(_) | Value::Map(_) | Value::Tagged(..) => {
                value.map_children(|_, child| self.convert(child, container))
            }
            _ => self.convert_whole(value, container),
        }
    }

    /// Converts a value that is all numbers as one array.
    fn convert_whole(&self, value: &Value, container: Container) -> Result<Value> {
        match container {
            Container::Tensor => self.tensor(value).map(Value::Tensor),
            Container::Array => self.array(value, Dtype::F64).map(Value::Array),
            Container::Plain => unstack(&self.array(value, Dtype::F64)?),
        }
    }

    /// One tensor of a value that is all numbers.
    pub(super) fn tensor(&self, value: &Value) -> Result<Tensor> {
        let chosen_device = self.device.clone().or(value.origin().device);
        let device = chosen_device.unwrap_or(Device::Cpu);
        // Where candle can do the cast, the tensor stays on its device and in its graph.
        if let Some(tensor) = value.as_tensor()
            && let Some(cast) = self.cast_by_candle(tensor)?
        {
            return Ok(cast.to_device(&device)?.contiguous()?);
        }
        let array = self.array(value, Dtype::F32)?;
        match value.untagged() {
            // The array has settled the dtype and checked the shapes, but has no graph.
            Value::List(items) if array.dtype().is_float() && has_gradients(value) => {
                let alike = self.clone().dtype(array.dtype()).device(&device);
                let tensors = items.iter().map(|item| alike.tensor(item));
                Ok(Tensor::stack(&tensors.collect::<Result<Vec<_>>>()?, 0)?)
            }
            _ => array.to_tensor(&device),
        }
    }

    /// The tensor in the wanted dtype, if candle can give the same numbers as [`Array::cast`].
    fn cast_by_candle(&self, tensor: &Tensor) -> Result<Option<Tensor>> {
        let own = Dtype::try_from(tensor.dtype()).ok();
        let Some(wanted) = self.dtype.filter(|&wanted| Some(wanted) != own) else {
            return Ok(Some(tensor.clone()));
        };
        if !(tensor.dtype().is_float() && wanted.is_float()) {
            return Ok(None);
        }
        let cast = tensor.to_dtype(wanted.to_candle())?;
        match self.overflow {
            Overflow::Wrap => Ok(Some(cast)),
            Overflow::Clamp => clamped(&cast, wanted.bounds()).map(Some),
        }
    }

    /// One array of a value that is all numbers. Without a dtype, plain floats become `float`.
    fn array(&self, value: &Value, float: Dtype) -> Result<Array> {
        let array = match value.untagged() {
            Value::Bool(truth) => {
                Array::new(vec![u8::from(*truth)], [])?.cast(Dtype::Bool, Overflow::Wrap)?
            }
            Value::Int(number) => Array::new(vec![*number], [])?,
            Value::Float(number) => {
                let dtype = self.dtype.unwrap_or(float);
                Array::new(vec![*number], [])?.cast(dtype, self.overflow)?
            }
            Value::Array(array) => array.clone(),
            Value::Tensor(tensor) => Array::from_tensor(tensor)?,
            Value::List(items) => {
                let arrays = items.iter().map(|item| self.array(item, float));
                stack(&arrays.collect::<Result<Vec<_>>>()?, float)?
            }
            other => {
                return Err(Error::config(format!("{other:?} cannot become a tensor"))
                    .with_help("give numbers, arrays, or lists of them"));
            }
        };
        match self.dtype {
            Some(dtype) => array.cast(dtype, self.overflow),
            None => Ok(array),
        }
    }
}

fn has_gradients(value: &Value) -> bool {
    match value.untagged() {
        Value::List(items) => items.iter().any(has_gradients),
        other => other.as_tensor().is_some_and(Tensor::track_op),
    }
}

/// candle's own `clamp` halves the gradient of a value that equals a bound.
fn clamped(floats: &Tensor, (lowest, highest): (f64, f64)) -> Result<Tensor> {
    let filled = |bound: f64| {
        let bound = Tensor::new(bound, &Device::Cpu)?.to_dtype(floats.dtype())?;
        bound
            .to_device(floats.device())?
            .broadcast_as(floats.shape())
    };
    let (lowest, highest) = (filled(lowest)?, filled(highest)?);
    let raised = floats.lt(&lowest)?.where_cond(&lowest, floats)?;
    Ok(floats.gt(&highest)?.where_cond(&highest, &raised)?)
}

/// The arrays along a new first axis. `float` is the dtype for a list of mixed or no numbers.
fn stack(items: &[Array], float: Dtype) -> Result<Array> {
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
fn unstack(array: &Array) -> Result<Value> {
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
