//! A nested value of numbers, text, arrays and tensors, and where it is from.

use std::collections::BTreeMap;

use candle_core::{Device, Tensor};

use crate::array::{Array, Dtype};
use crate::error::{ErrorKind, Result};
use crate::wording;

/// What a Python sample can hold.
///
/// It converts from `serde_json::Value`, and from each of its variants' types.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// Nothing.
    None,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A real number.
    Float(f64),
    /// Text.
    String(String),
    /// An array on the host.
    Array(Array),
    /// A tensor on any device.
    Tensor(Tensor),
    /// Values in order.
    List(Vec<Value>),
    /// Values by name.
    Map(BTreeMap<String, Value>),
    /// A value that knows where it is from.
    Tagged(Box<Value>, Metadata),
}

impl Value {
    /// This value, tagged with where it is from.
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self::Tagged(Box::new(self.untagged().clone()), metadata)
    }

    /// Its tag.
    pub fn metadata(&self) -> Option<&Metadata> {
        match self {
            Self::Tagged(_, metadata) => Some(metadata),
            _ => None,
        }
    }

    /// The tensor that it is, tagged or not.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        match self.untagged() {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The host array that it is, tagged or not.
    pub fn as_array(&self) -> Option<&Array> {
        match self.untagged() {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }

    /// The value at a dotted key: `"a.b"` is `b` in the map `a`.
    ///
    /// A missing key is an error that names it.
    pub fn at(&self, key: &str) -> Result<&Self> {
        key.split('.')
            .try_fold(self, Self::entry)
            .map_err(|error| error.within(format!("{key:?}")))
    }

    /// Its dtype. A list's is its first element's, and plain numbers are bool, i64 and f64.
    pub fn dtype(&self) -> Option<Dtype> {
        self.origin().dtype
    }

    /// Its container, dtype and device. A list's are its first element's.
    pub fn origin(&self) -> Origin {
        match self {
            Self::Bool(_) => Origin::new(Container::Plain, Some(Dtype::Bool)),
            Self::Int(_) => Origin::new(Container::Plain, Some(Dtype::I64)),
            Self::Float(_) => Origin::new(Container::Plain, Some(Dtype::F64)),
            Self::Array(array) => Origin::new(Container::Array, Some(array.dtype())),
            Self::Tensor(tensor) => Origin {
                device: Some(tensor.device().clone()),
                ..Origin::new(Container::Tensor, tensor.dtype().try_into().ok())
            },
            Self::Tagged(inner, metadata) => Origin {
                metadata: Some(metadata.clone()),
                ..inner.origin()
            },
            Self::List(items) if !items.is_empty() => items[0].origin(),
            _ => Origin::new(Container::Plain, None),
        }
    }

    pub(super) fn untagged(&self) -> &Self {
        match self {
            Self::Tagged(inner, _) => inner.untagged(),
            _ => self,
        }
    }

    /// Whether it is one plain number or truth value, with no tag.
    pub(super) fn is_scalar(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::Float(_))
    }

    /// Whether it is a number, an array, a tensor, or a list of nothing but such values.
    pub(super) fn is_numeric(&self) -> bool {
        match self.untagged() {
            Self::List(items) => items.iter().all(Self::is_numeric),
            other => other.dtype().is_some(),
        }
    }

    /// The same list, map or tag around the results of `change`, which is told each key of a map.
    ///
    /// Any other value has nothing inside it, and stays as it is.
    pub(super) fn map_children(
        &self,
        mut change: impl FnMut(Option<&str>, &Self) -> Result<Self>,
    ) -> Result<Self> {
        match self {
            Self::List(items) => {
                let changed = items.iter().map(|item| change(None, item));
                Ok(Self::List(changed.collect::<Result<_>>()?))
            }
            Self::Map(map) => {
                let mut changed = BTreeMap::new();
                for (key, item) in map {
                    changed.insert(key.clone(), change(Some(key), item)?);
                }
                Ok(Self::Map(changed))
            }
            Self::Tagged(inner, metadata) => {
                Ok(change(None, inner)?.with_metadata(metadata.clone()))
            }
            _ => Ok(self.clone()),
        }
    }

    /// The value under one key. What is no map has no keys.
    fn entry(&self, key: &str) -> Result<&Self> {
        let Self::Map(map) = self.untagged() else {
            return Err(wording::unknown(ErrorKind::Missing, "key", key, []));
        };
        let known = map.keys().map(String::as_str);
        map.get(key)
            .ok_or_else(|| wording::unknown(ErrorKind::Missing, "key", key, known))
    }
}

/// Tensors are equal if their dtypes, shapes and bits are, on whichever devices.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Tensor(a), Self::Tensor(b)) => have_same_bits(a, b),
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Tagged(a, tag), Self::Tagged(b, other_tag)) => a == b && tag == other_tag,
            _ => false,
        }
    }
}

fn have_same_bits(a: &Tensor, b: &Tensor) -> bool {
    match (Array::from_tensor(a), Array::from_tensor(b)) {
        (Ok(a), Ok(b)) => a == b,
        _ => false,
    }
}

/// Implements `From` for each type, by wrapping it in a variant.
macro_rules! wrap_in_variant {
    ($($type:ty => $variant:ident,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

wrap_in_variant! {
    bool => Bool,
    i32 => Int,
    i64 => Int,
    f32 => Float,
    f64 => Float,
    &str => String,
    String => String,
    Array => Array,
    Tensor => Tensor,
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// A map, from its keys and values.
impl<Key: Into<String>, T: Into<Value>> FromIterator<(Key, T)> for Value {
    fn from_iter<I: IntoIterator<Item = (Key, T)>>(entries: I) -> Self {
        let mut map = BTreeMap::new();
        for (key, value) in entries {
            map.insert(key.into(), value.into());
        }
        Self::Map(map)
    }
}

/// A whole number beyond `i64` becomes a u64 array with no axes, so that it stays exact.
impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::None,
            Json::Bool(truth) => truth.into(),
            Json::Number(number) => from_json_number(&number),
            Json::String(text) => text.into(),
            Json::Array(items) => items.into(),
            Json::Object(entries) => entries.into_iter().collect(),
        }
    }
}

fn from_json_number(number: &serde_json::Number) -> Value {
    if let Some(whole) = number.as_i64() {
        return Value::Int(whole);
    }
    if let Some(huge) = number.as_u64()
        && let Ok(array) = Array::new(vec![huge], [])
    {
        return Value::Array(array);
    }
    number.as_f64().map_or(Value::None, Value::Float)
}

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
    fn new(container: Container, dtype: Option<Dtype>) -> Self {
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
