//! Converting every number, array and tensor inside a value.

use candle_core::{Device, Tensor};

use super::value::{Container, Origin, Value};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, Result};
use crate::wording;

/// Options for converting a [`Value`]. Conversions go through lists and maps, pass text and none through, and give
/// contiguous results.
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

    /// Casts to this dtype. Without one, plain numbers become bool, i64 and f64, and in tensors u8, i64 and f32.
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
        Self {
            overflow: if safe {
                Overflow::Clamp
            } else {
                Overflow::Wrap
            },
            ..self
        }
    }

    /// Whether plain numbers are converted too. Default: true.
    pub fn numbers(self, numbers: bool) -> Self {
        Self {
            leaves_numbers: !numbers,
            ..self
        }
    }

    /// Whether a list of numbers, arrays or such lists becomes one tensor or array, and not a list of them.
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

    /// Converts to the container, dtype and device of `origin`, unless those are set here. If metadata is kept, it gets `origin`'s.
    ///
    /// Take a value's [`origin`](Value::origin) before converting it to be able to convert it back.
    pub fn like(&self, value: &Value, origin: &Origin) -> Result<Value> {
        let like = Self {
            dtype: self.dtype.or(origin.dtype),
            device: self.device.clone().or(origin.device.clone()),
            ..self.clone()
        };
        let converted = like.convert(value, origin.container)?;
        Ok(origin
            .metadata
            .clone()
            .filter(|_| self.keep_metadata)
            .into_iter()
            .fold(converted, Value::with_metadata))
    }

    fn convert(&self, value: &Value, container: Container) -> Result<Value> {
        let wraps = self.wrap_sequence && container != Container::Plain && is_numeric(value);
        match value {
            Value::Tagged(inner, _) if !self.keep_metadata => self.convert(inner, container),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) if self.leaves_numbers => {
                Ok(value.clone())
            }
            Value::None | Value::String(_) => Ok(value.clone()),
            Value::List(_) if wraps => self.convert_whole(value, container),
            _ => value
                .map_inner(|_, inner| self.convert(inner, container))
                .unwrap_or_else(|| self.convert_whole(value, container)),
        }
    }

    fn convert_whole(&self, value: &Value, container: Container) -> Result<Value> {
        match container {
            Container::Tensor => self.tensor(value).map(Value::Tensor),
            Container::Array => self.array(value, Dtype::F64).map(Value::Array),
            Container::Plain => nested_lists(&self.array(value, Dtype::F64)?),
        }
    }

    /// One tensor of a value that is all numbers.
    pub(super) fn tensor(&self, value: &Value) -> Result<Tensor> {
        let device = self
            .device
            .clone()
            .or(value.origin().device)
            .unwrap_or(Device::Cpu);
        match value.as_tensor() {
            // Between floats, candle's cast is ours, and keeps the tensor on its device and in its graph.
            Some(tensor)
                if self.dtype.is_none()
                    || self.dtype == value.dtype()
                    || self.is_float_cast(tensor) =>
            {
                Ok(tensor
                    .to_dtype(self.dtype.map_or(tensor.dtype(), Dtype::to_candle))?
                    .to_device(&device)?
                    .contiguous()?)
            }
            _ => self.array(value, Dtype::F32)?.to_tensor(&device),
        }
    }

    fn is_float_cast(&self, tensor: &Tensor) -> bool {
        self.overflow == Overflow::Wrap
            && tensor.dtype().is_float()
            && self.dtype.is_some_and(Dtype::is_float)
    }

    /// One array of a value that is all numbers. Without a dtype, plain floats become `float`.
    fn array(&self, value: &Value, float: Dtype) -> Result<Array> {
        let array = match value.untagged() {
            Value::Bool(truth) => {
                Array::new(vec![u8::from(*truth)], [])?.cast(Dtype::Bool, Overflow::Wrap)?
            }
            Value::Int(number) => Array::new(vec![*number], [])?,
            Value::Float(number) => {
                Array::new(vec![*number], [])?.cast(self.dtype.unwrap_or(float), self.overflow)?
            }
            Value::Array(array) => array.clone(),
            Value::Tensor(tensor) => Array::from_tensor(tensor)?,
            Value::List(items) => stacked(
                &items
                    .iter()
                    .map(|item| self.array(item, float))
                    .collect::<Result<Vec<_>>>()?,
                float,
            )?,
            other => {
                return Err(Error::config(format!("{other:?} cannot become a tensor"))
                    .with_help("give numbers, arrays, or lists of them"));
            }
        };
        array.cast(self.dtype.unwrap_or(array.dtype()), self.overflow)
    }
}

pub(super) fn is_numeric(value: &Value) -> bool {
    match value.untagged() {
        Value::List(items) => items.iter().all(is_numeric),
        other => other.dtype().is_some(),
    }
}

/// The arrays along a new first axis. If their dtypes differ, they are widened, so that `[1, 2.5]` keeps its half.
fn stacked(items: &[Array], float: Dtype) -> Result<Array> {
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
    let has = |test: &dyn Fn(Dtype) -> bool| items.iter().any(|item| test(item.dtype()));
    let dtype = match first.dtype() {
        dtype if !has(&|other| other != dtype) => dtype,
        _ if has(&|dtype| matches!(dtype, Dtype::F64 | Dtype::U64)) => Dtype::F64,
        _ if has(&Dtype::is_float) => float,
        _ => Dtype::I64,
    };
    let mut bytes = Vec::new();
    for item in items {
        bytes.extend_from_slice(item.cast(dtype, Overflow::Wrap)?.bytes());
    }
    Array::from_bytes(
        dtype,
        [&[items.len()], first.shape()].concat(),
        bytes.into(),
    )
}

fn nested_lists(array: &Array) -> Result<Value> {
    fn nest(numbers: &mut dyn Iterator<Item = Value>, shape: &[usize]) -> Value {
        match shape {
            [] => numbers.next().unwrap_or(Value::None),
            [len, rest @ ..] => Value::List((0..*len).map(|_| nest(numbers, rest)).collect()),
        }
    }
    let numbers: Vec<Value> = match array.dtype() {
        Dtype::Bool => array
            .to_vec::<u8>()?
            .into_iter()
            .map(|byte| Value::Bool(byte != 0))
            .collect(),
        Dtype::U64 => array
            .to_vec::<u64>()?
            .into_iter()
            .map(|number| serde_json::json!(number).into())
            .collect(),
        dtype if dtype.is_float() => array.to_vec()?.into_iter().map(Value::Float).collect(),
        _ => array.to_vec()?.into_iter().map(Value::Int).collect(),
    };
    Ok(nest(&mut numbers.into_iter(), array.shape()))
}
