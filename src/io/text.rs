//! Text and JSON as people save them.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::{fmt, fs};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;

/// A visitor can fail only with a message, so this one tells a limit from a fault of syntax.
const TOO_DEEP: &str = "JSON is nested too deeply";

/// UTF-8, or UTF-16 after its byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(Error::new(ErrorKind::Corrupt, "the text is not UTF-8")
            .with_help("save the file as UTF-8"));
    }
    Ok(text)
}

/// The lines that are not blank, without the spaces around them, whichever way they end.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

/// Parses JSON. A repeated key is refused, because all but one of its values would be lost.
pub(crate) fn json(bytes: &[u8], limits: &Limits) -> Result<Value> {
    limits
        .manifest()
        .admit(bytes.len() as u64, "the JSON text")?;
    parse(&decode(bytes)?, limits).map_err(|error| explain(error, limits))
}

/// Reads and parses a JSON file that the user has named, which may be a pipe.
pub(crate) fn json_file(path: &Path, limits: &Limits) -> Result<Value> {
    read_bounded(path, limits)
        .and_then(|bytes| json(&bytes, limits))
        .map_err(|error| error.in_file(path.display()))
}

fn read_bounded(path: &Path, limits: &Limits) -> Result<Vec<u8>> {
    let bound = limits.manifest();
    let file = fs::File::open(path)?;
    bound.admit(file.metadata()?.len(), "the file")?;
    // A pipe has no length. One byte past the limit is enough for `json` to refuse it.
    let mut bytes = Vec::new();
    file.take(bound.bytes.saturating_add(1))
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(text: &str, limits: &Limits) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let visitor = StrictValue {
        levels_left: limits.max_nesting(),
    };
    let value = visitor.deserialize(&mut parser)?;
    parser.end()?;
    Ok(value)
}

fn explain(error: serde_json::Error, limits: &Limits) -> Error {
    let explained = if error.to_string().starts_with(TOO_DEEP) {
        let limit = limits.max_nesting();
        let help = format!("the limit is {limit}; raise --max-nesting (in Rust, Limits::nesting)");
        Error::new(ErrorKind::Limit, &error).with_help(help)
    } else {
        let help = "correct it there; JSON has double quotes, no comments \
                    and no comma after the last item";
        Error::new(ErrorKind::Corrupt, format!("invalid JSON: {error}")).with_help(help)
    };
    explained.with_source(error)
}

/// Builds a `Value` as serde_json does, but refuses repeated keys and deep nesting.
#[derive(Clone, Copy)]
struct StrictValue {
    levels_left: usize,
}

impl StrictValue {
    /// The visitor for the items of a list or an object.
    fn one_level_down<E: de::Error>(self) -> Result<Self, E> {
        match self.levels_left.checked_sub(1) {
            Some(levels_left) => Ok(Self { levels_left }),
            None => Err(E::custom(TOO_DEEP)),
        }
    }
}

impl<'de> DeserializeSeed<'de> for StrictValue {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for StrictValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    /// Python writes 256.0 where a program has divided, and that is the integer 256.
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        let integer = number as i32;
        // Comparing the bits keeps -0.0 a float.
        let is_integer = f64::from(integer).to_bits() == number.to_bits();
        Ok(if is_integer {
            integer.into()
        } else {
            number.into()
        })
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let visitor = self.one_level_down()?;
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(visitor)? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let visitor = self.one_level_down()?;
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format!("the key {key:?} is given twice")));
            }
            object.insert(key, entries.next_value_seed(visitor)?);
        }
        Ok(Value::Object(object))
    }
}
