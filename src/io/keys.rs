//! A JSON object read key by key, so that a key nobody asked for is an error with a suggestion.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::io::version::StoredFormat;
use crate::wording;

/// How much of a wrong value a message shows.
const SHOWN_CHARACTERS: usize = 60;

/// The keys of one task or step in a manifest, as a [`Registry`](crate::Registry) entry gets them.
///
/// Take the ones you know. Any that are left are reported, with the nearest one that was asked for.
#[derive(Debug)]
pub struct Keys {
    left: Map<String, Value>,
    asked: Vec<&'static str>,
}

fn convert<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    let error = match T::deserialize(value) {
        Ok(converted) => return Ok(converted),
        Err(error) => error,
    };
    // A choice, such as an interpolation, may be typed in any case.
    if let Value::String(text) = value
        && let Ok(converted) = T::deserialize(Value::from(text.trim().to_lowercase()))
    {
        return Ok(converted);
    }
    let shown: String = value.to_string().chars().take(SHOWN_CHARACTERS).collect();
    Err(Error::config(format!("{key:?} cannot be {shown}"))
        .with_help(&error)
        .with_source(error))
}

impl Keys {
    /// The value of `key`, if it is there and not `null`.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        if !self.asked.contains(&key) {
            self.asked.push(key);
        }
        match self.left.shift_remove(key) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => convert(key, &value).map(Some),
        }
    }

    /// The value of `key`, which must be there.
    pub fn required<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.missing(key))
    }

    fn missing(&self, key: &str) -> Error {
        let help = match wording::nearest(key, self.left.keys().map(String::as_str)) {
            Some(misspelt) => format!("did you mean {key:?} by {misspelt:?}?"),
            None => "add it".to_owned(),
        };
        Error::config(format!("the key {key:?} is missing")).with_help(help)
    }

    /// Lets `take` read `object`, then refuses any key that it left.
    pub(crate) fn read<T>(object: Value, take: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Value::Object(left) = object else {
            return Err(
                Error::config("expected a JSON object").with_help("write its keys between { and }")
            );
        };
        let mut keys = Self {
            left,
            asked: Vec::new(),
        };
        let taken = take(&mut keys)?;
        match keys.left.keys().next() {
            Some(key) => Err(wording::unknown(
                ErrorKind::Config,
                "key",
                key,
                keys.asked.iter().copied(),
            )),
            None => Ok(taken),
        }
    }

    /// One value or a list of them.
    pub(crate) fn list<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
    ) -> Result<Option<Vec<T>>> {
        if let Some(value) = self.left.get_mut(key)
            && !matches!(value, Value::Array(_) | Value::Null)
        {
            *value = Value::Array(vec![value.take()]);
        }
        self.optional(key)
    }

    /// One value or a list of them, which must be there.
    pub(crate) fn required_list<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
    ) -> Result<Vec<T>> {
        self.list(key)?.ok_or_else(|| self.missing(key))
    }

    /// Refuses a `version` that this release cannot read. An object without one has version 1.
    pub(crate) fn check_version(&mut self, format: StoredFormat) -> Result<()> {
        format.check(self.optional("version")?.unwrap_or(1))
    }
}
