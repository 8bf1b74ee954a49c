//! The conversions that Python pipelines end with.

use candle_core::{Device, Tensor};

use super::conversion::{Conversion, is_numeric};
use super::value::Value;
use crate::array::Dtype;
use crate::error::{Error, Result};
use crate::wording;

/// One tensor: an integer is i64 `[1]`, a float f32 `[1]`, and a list of numbers is stacked. Text is an error.
pub fn to_tensor(value: &Value) -> Result<Tensor> {
    let tensor = Conversion::new().tensor(value)?;
    Ok(
        if matches!(
            value.untagged(),
            Value::Bool(_) | Value::Int(_) | Value::Float(_)
        ) {
            tensor.reshape(1)?
        } else {
            tensor
        },
    )
}

/// `value` with [`to_tensor`] applied at each of the dotted `keys`. A missing key is an error that names it.
pub fn to_tensor_by_keys(
    value: &Value,
    keys: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Value> {
    fn replace(value: &Value, path: &[&str], tensor: &Tensor) -> Result<Value> {
        let inner = |key: Option<&str>, inner: &Value| match key {
            None => replace(inner, path, tensor),
            Some(key) if key == path[0] => replace(inner, &path[1..], tensor),
            Some(_) => Ok(inner.clone()),
        };
        let goes_on = !path.is_empty() || value.metadata().is_some();
        goes_on
            .then(|| value.map_inner(inner))
            .flatten()
            .unwrap_or_else(|| Ok(tensor.clone().into()))
    }
    keys.into_iter().try_fold(value.clone(), |value, key| {
        let key = key.as_ref();
        let tensor = to_tensor(value.at(key)?).map_err(|error| error.within(format!("{key:?}")))?;
        replace(&value, &key.split('.').collect::<Vec<_>>(), &tensor)
    })
}

/// `(H, W, C)` as contiguous `(C, H, W)`, and `(H, W)` as `(1, H, W)`, in the same dtype.
pub fn image_to_tensor(image: &Value) -> Result<Tensor> {
    channels_first(&Conversion::new().tensor(image)?)
}

fn channels_first(image: &Tensor) -> Result<Tensor> {
    match image.rank() {
        2 => Ok(image.unsqueeze(0)?),
        3 => Ok(image.permute((2, 0, 1))?.contiguous()?),
        _ => Err(Error::shape(format!(
            "an image is (H, W) or (H, W, C), not {}",
            wording::shape(image.dims())
        ))),
    }
}

/// What [`to_tensor_sample`] does with the numbers under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Channels first, and u8 divided by 255.
    Image,
    /// Channels first.
    ChannelsFirst,
    /// A float tensor of the same shape.
    AsIs,
    /// No conversion.
    Leave,
}

/// Which keys [`to_tensor_sample`] converts, and to what.
#[derive(Clone, Debug)]
#[must_use]
pub struct SampleRules {
    rules: Vec<(String, Rule)>,
    /// How many rules at the start are the user's.
    added: usize,
    dtype: Dtype,
    device: Option<Device>,
    enabled: bool,
}

impl Default for SampleRules {
    fn default() -> Self {
        let images = [
            ("rgb", Rule::Image),
            ("mask", Rule::Image),
            ("optflow", Rule::ChannelsFirst),
        ];
        let others = [
            "intrinsics",
            "extrinsics",
            "pose",
            "depth",
            "semantic",
            "timestep",
            "action",
            "ego",
        ]
        .map(|word| (word, Rule::AsIs));
        let rules = images
            .into_iter()
            .chain(others)
            .map(|(word, rule)| (word.to_owned(), rule))
            .collect();
        Self {
            rules,
            added: 0,
            dtype: Dtype::F32,
            device: None,
            enabled: true,
        }
    }
}

impl SampleRules {
    /// To f32: `rgb` and `mask` as images, `optflow` channels first, and `intrinsics`, `extrinsics`, `pose`, `depth`,
    /// `semantic`, `timestep`, `action` and `ego` as they are.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule for the keys that contain `word`. The first rule that matches wins, and yours come before the built-in ones.
    pub fn rule(mut self, word: impl Into<String>, rule: Rule) -> Self {
        self.rules.insert(self.added, (word.into(), rule));
        Self {
            added: self.added + 1,
            ..self
        }
    }

    /// The float dtype of the tensors.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// The device of the tensors.
    pub fn device(self, device: &Device) -> Self {
        Self {
            device: Some(device.clone()),
            ..self
        }
    }

    /// Switched off, the sample stays as it is.
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// `rule` is that of the outermost key that has one.
    fn apply(&self, value: &Value, rule: Option<Rule>) -> Result<Value> {
        let holds_arrays = matches!(value, Value::List(_))
            && value.origin().container() != super::Container::Plain;
        match rule {
            Some(Rule::Leave) => Ok(value.clone()),
            Some(rule)
                if is_numeric(value)
                    && value.dtype().is_some()
                    && !holds_arrays
                    && value.metadata().is_none() =>
            {
                self.tensor(value, rule).map(Value::Tensor)
            }
            _ => {
                let rule_of = |key: &str| {
                    self.rules
                        .iter()
                        .find(|(word, _)| key.contains(word))
                        .map(|rule| rule.1)
                };
                let inner = |key: Option<&str>, inner: &Value| {
                    self.apply(inner, rule.or_else(|| key.and_then(rule_of)))
                        .map_err(|error| {
                            key.into_iter()
                                .fold(error, |error, key| error.within(format!("{key:?}")))
                        })
                };
                value.map_inner(inner).unwrap_or_else(|| Ok(value.clone()))
            }
        }
    }

    fn tensor(&self, value: &Value, rule: Rule) -> Result<Tensor> {
        let exact = Conversion::new().dtype(if self.dtype == Dtype::F64 {
            Dtype::F64
        } else {
            Dtype::F32
        });
        let mut tensor = self
            .device
            .iter()
            .fold(exact, Conversion::device)
            .tensor(value)?;
        if rule == Rule::Image && value.dtype() == Some(Dtype::U8) {
            tensor = tensor
                .broadcast_div(&Tensor::new(255f32, tensor.device())?.to_dtype(tensor.dtype())?)?;
        }
        Ok(if rule == Rule::AsIs {
            tensor
        } else {
            channels_first(&tensor)?
        }
        .to_dtype(self.dtype.to_candle())?)
    }
}

/// `sample` with the numbers under each key that a rule names as float tensors, through nested maps and lists.
pub fn to_tensor_sample(sample: &Value, rules: &SampleRules) -> Result<Value> {
    if !rules.dtype.is_float() {
        return Err(
            Error::config(format!("{} is not a float dtype", rules.dtype))
                .with_help("choose f16, bf16, f32 or f64"),
        );
    }
    if rules.enabled {
        rules.apply(sample, None)
    } else {
        Ok(sample.clone())
    }
}
