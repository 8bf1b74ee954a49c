//! Text and JSON as people save them.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::{fmt, fs};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;

/// UTF-8, or UTF-16 after its byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        _ => Err(Error::new(ErrorKind::Corrupt, "the text is not UTF-8")
            .with_help("save the file as UTF-8")),
    }
}

/// The lines that are not blank, without the spaces around them, whichever way they end.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

/// Parses JSON, refusing repeated keys, of which all but one would be lost in silence.
pub(crate) fn json(bytes: &[u8], limits: &Limits) -> Result<Value> {
    limits
        .manifest()
        .admit(bytes.len() as u64, "the JSON text")?;
    let text = decode(bytes)?;
    let mut parser = serde_json::Deserializer::from_str(&text);
    let parsed = Strict {
        levels_left: limits.max_nesting(),
    }
    .deserialize(&mut parser);
    parsed.and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        if error.to_string().starts_with(TOO_DEEP) {
            let help = format!("the limit is {}; raise --max-nesting (in Rust, Limits::nesting)", limits.max_nesting());
            return Error::new(ErrorKind::Limit, error).with_help(help);
        }
        Error::new(ErrorKind::Corrupt, format!("invalid JSON: {error}"))
            .with_help("correct it there; JSON has double quotes, no comments and no comma after the last item")
    })
}

/// Reads and parses a JSON file that the user has named, which may be a pipe.
pub(crate) fn json_file(path: &Path, limits: &Limits) -> Result<Value> {
    let attempt = || {
        let (file, mut bytes) = (fs::File::open(path)?, Vec::new());
        limits
            .manifest()
            .admit(file.metadata()?.len(), "the file")?;
        file.take(limits.manifest().bytes.saturating_add(1))
            .read_to_end(&mut bytes)?;
        json(&bytes, limits)
    };
    attempt().map_err(|error| error.in_file(path.display()))
}

const TOO_DEEP: &str = "JSON is nested too deeply";

#[derive(Clone, Copy)]
struct Strict {
    levels_left: usize,
}

impl Strict {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        Ok(Self {
            levels_left: self
                .levels_left
                .checked_sub(1)
                .ok_or_else(|| E::custom(TOO_DEEP))?,
        })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> de::Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    /// Python writes 256.0 where a program has divided, and it is the same number.
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if (number as i32 as f64).to_bits() == number.to_bits() {
            (number as i32).into()
        } else {
            number.into()
        })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (inner, mut map) = (self.inner()?, Map::new());
        while let Some(key) = entries.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format!("the key {key:?} is given twice")));
            }
            map.insert(key, entries.next_value_seed(inner)?);
        }
        Ok(map.into())
    }
}
