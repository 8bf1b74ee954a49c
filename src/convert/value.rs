//! A nested value of numbers, text, arrays and tensors.

use std::collections::BTreeMap;

use candle_core::{Device, Tensor};

use crate::array::{Array, Dtype};
use crate::error::{ErrorKind, Result};
use crate::wording;

/// What a Python sample can hold. It converts from `serde_json::Value`, and from each of its variants' types.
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

impl Value {
    /// This value, tagged with where it is from.
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self::Tagged(Box::new(self.untagged().clone()), metadata)
    }

    /// Its tag.
    pub fn metadata(&self) -> Option<&Metadata> {
        if let Self::Tagged(_, metadata) = self {
            Some(metadata)
        } else {
            None
        }
    }

    pub(super) fn untagged(&self) -> &Self {
        if let Self::Tagged(inner, _) = self {
            inner.untagged()
        } else {
            self
        }
    }

    /// The tensor that it is, tagged or not.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self.untagged() {
            Some(tensor)
        } else {
            None
        }
    }

    /// The host array that it is, tagged or not.
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self.untagged() {
            Some(array)
        } else {
            None
        }
    }

    /// The value at a dotted key: `"a.b"` is `b` in the map `a`. A missing key is an error that names it.
    pub fn at(&self, key: &str) -> Result<&Self> {
        key.split('.').try_fold(self, |value, part| {
            let map = if let Self::Map(map) = value.untagged() {
                Some(map)
            } else {
                None
            };
            let known = map.into_iter().flat_map(BTreeMap::keys).map(String::as_str);
            map.and_then(|map| map.get(part)).ok_or_else(|| {
                wording::unknown(ErrorKind::Missing, "key", part, known).within(format!("{key:?}"))
            })
        })
    }

    /// Its dtype. A list's is its first element's, and plain numbers are bool, i64 and f64.
    pub fn dtype(&self) -> Option<Dtype> {
        self.origin().dtype
    }

    /// Its container, dtype and device. A list's are its first element's.
    pub fn origin(&self) -> Origin {
        let origin = |container, dtype| Origin {
            container,
            dtype,
            device: None,
            metadata: None,
        };
        match self {
            Self::Bool(_) => origin(Container::Plain, Some(Dtype::Bool)),
            Self::Int(_) => origin(Container::Plain, Some(Dtype::I64)),
            Self::Float(_) => origin(Container::Plain, Some(Dtype::F64)),
            Self::Array(array) => origin(Container::Array, Some(array.dtype())),
            Self::Tensor(tensor) => Origin {
                device: Some(tensor.device().clone()),
                ..origin(Container::Tensor, tensor.dtype().try_into().ok())
            },
            Self::Tagged(inner, metadata) => Origin {
                metadata: Some(metadata.clone()),
                ..inner.origin()
            },
            Self::List(items) if !items.is_empty() => items[0].origin(),
            _ => origin(Container::Plain, None),
        }
    }

    /// The same list, map or tag around the results of `change`, which is told each map key. `None` for anything else.
    pub(super) fn map_inner(
        &self,
        mut change: impl FnMut(Option<&str>, &Self) -> Result<Self>,
    ) -> Option<Result<Self>> {
        Some(match self {
            Self::List(items) => items
                .iter()
                .map(|item| change(None, item))
                .collect::<Result<_>>()
                .map(Self::List),
            Self::Map(map) => map
                .iter()
                .map(|(key, item)| Ok((key.clone(), change(Some(key), item)?)))
                .collect::<Result<_>>()
                .map(Self::Map),
            Self::Tagged(inner, metadata) => {
                change(None, inner).map(|inner| inner.with_metadata(metadata.clone()))
            }
            _ => return None,
        })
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
            (Self::Tensor(a), Self::Tensor(b)) => {
                matches!((Array::from_tensor(a), Array::from_tensor(b)), (Ok(a), Ok(b)) if a == b)
            }
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Tagged(a, tag), Self::Tagged(b, other_tag)) => a == b && tag == other_tag,
            _ => false,
        }
    }
}

macro_rules! from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
from!(bool => Bool, i32 => Int, i64 => Int, f32 => Float, f64 => Float, &str => String, String => String, Array => Array, Tensor => Tensor);

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// A map, from its keys and values.
impl<Key: Into<String>, T: Into<Value>> FromIterator<(Key, T)> for Value {
    fn from_iter<I: IntoIterator<Item = (Key, T)>>(entries: I) -> Self {
        Self::Map(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

/// A whole number beyond `i64` becomes a u64 array with no axes, so that it stays exact.
impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::None,
            Json::Bool(truth) => truth.into(),
            Json::Number(number) => {
                let huge = || Array::new(vec![number.as_u64()?], []).ok().map(Self::Array);
                number
                    .as_i64()
                    .map(Self::Int)
                    .or_else(huge)
                    .or(number.as_f64().map(Self::Float))
                    .unwrap_or(Self::None)
            }
            Json::String(text) => text.into(),
            Json::Array(items) => items.into(),
            Json::Object(entries) => entries.into_iter().collect(),
        }
    }
}
