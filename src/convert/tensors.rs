//! Values as tensors: single ones, images, and whole samples by the words in their keys.

use candle_core::{Device, Tensor};

use super::conversion::Conversion;
use super::value::{Container, Value};
use crate::array::Dtype;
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
#[doc(alias = "ToTensor")]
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

const BUILT_IN_RULES: [(&str, Rule); 11] = [
    ("rgb", Rule::Image),
    ("mask", Rule::Image),
    ("optflow", Rule::ChannelsFirst),
    ("intrinsics", Rule::AsIs),
    ("extrinsics", Rule::AsIs),
    ("pose", Rule::AsIs),
    ("depth", Rule::AsIs),
    ("semantic", Rule::AsIs),
    ("timestep", Rule::AsIs),
    ("action", Rule::AsIs),
    ("ego", Rule::AsIs),
];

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
    /// The user's words and their rules, in the order in which they were added.
    added: Vec<(String, Rule)>,
    dtype: Dtype,
    device: Option<Device>,
    enabled: bool,
}

impl Default for SampleRules {
    fn default() -> Self {
        Self {
            added: Vec::new(),
            dtype: Dtype::F32,
            device: None,
            enabled: true,
        }
    }
}

impl SampleRules {
    /// The built-in rules, which convert to f32.
    ///
    /// `rgb` and `mask` are images, and `optflow` goes channels first. `intrinsics`, `extrinsics`,
    /// `pose`, `depth`, `semantic`, `timestep`, `action` and `ego` keep their shapes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule for the keys that contain `word`.
    ///
    /// The first rule that matches wins, and yours come before the built-in ones.
    pub fn rule(mut self, word: impl Into<String>, rule: Rule) -> Self {
        self.added.push((word.into(), rule));
        self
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

    fn rule_for(&self, key: &str) -> Option<Rule> {
        let added = self.added.iter().map(|(word, rule)| (word.as_str(), *rule));
        let mut rules = added.chain(BUILT_IN_RULES);
        let (_, rule) = rules.find(|(word, _)| key.contains(word))?;
        Some(rule)
    }

    /// `rule` is that of the outermost key above `value` that has one.
    fn apply(&self, value: &Value, rule: Option<Rule>) -> Result<Value> {
        match rule {
            Some(Rule::Leave) => Ok(value.clone()),
            Some(rule) if becomes_one_tensor(value) => self.tensor(value, rule).map(Value::Tensor),
            _ => value.map_children(|key, child| match key {
                Some(key) => self.apply_under_key(key, child, rule),
                None => self.apply(child, rule),
            }),
        }
    }

    fn apply_under_key(&self, key: &str, value: &Value, outer: Option<Rule>) -> Result<Value> {
        let rule = outer.or_else(|| self.rule_for(key));
        self.apply(value, rule)
            .map_err(|error| error.within(format!("{key:?}")))
    }

    fn tensor(&self, value: &Value, rule: Rule) -> Result<Tensor> {
        // Half precision comes last, so that the division is rounded only once.
        let working_dtype = match self.dtype {
            Dtype::F64 => Dtype::F64,
            _ => Dtype::F32,
        };
        let mut conversion = Conversion::new().dtype(working_dtype);
        if let Some(device) = &self.device {
            conversion = conversion.device(device);
        }
        let mut tensor = conversion.tensor(value)?;
        if rule == Rule::Image && value.dtype() == Some(Dtype::U8) {
            let white = Tensor::new(255f32, tensor.device())?.to_dtype(tensor.dtype())?;
            tensor = tensor.broadcast_div(&white)?;
        }
        if rule != Rule::AsIs {
            tensor = channels_first(&tensor)?;
        }
        Ok(tensor.to_dtype(self.dtype.to_candle())?)
    }
}

/// Whether a value is converted as a whole.
///
/// A list of arrays or tensors stays a list, and a tag stays around what is inside it.
fn becomes_one_tensor(value: &Value) -> bool {
    match value {
        Value::Tagged(..) => false,
        Value::List(_) => {
            let origin = value.origin();
            let is_plain = origin.container() == Container::Plain;
            is_plain && origin.dtype().is_some() && value.is_numeric()
        }
        _ => value.is_numeric(),
    }
}

/// `sample` with float tensors for the numbers under each key that a rule names.
///
/// It goes through nested maps and lists, where the outermost key that has a rule decides.
pub fn to_tensor_sample(sample: &Value, rules: &SampleRules) -> Result<Value> {
    if !rules.dtype.is_float() {
        let cause = format!("{} is not a float dtype", rules.dtype);
        return Err(Error::config(cause).with_help("choose f16, bf16, f32 or f64"));
    }
    if rules.enabled {
        rules.apply(sample, None)
    } else {
        Ok(sample.clone())
    }
}
