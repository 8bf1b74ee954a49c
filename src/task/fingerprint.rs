//! The text that stands for a task's settings in hashes that are stored.
//!
//! Packs hold hashes of this text, so **it must never change for settings that were released**.
//! That is why each type spells out its fields, and does not use a derived `Debug`. Add a new
//! setting to the text only where it differs from its default.

use std::fmt::{self, Debug, Write};

/// Text of the form `Name { field: value, … }`.
pub(crate) struct Fingerprint {
    name: &'static str,
    fields: String,
}

impl Fingerprint {
    pub fn of(name: &'static str) -> Self {
        let fields = String::new();
        Self { name, fields }
    }

    /// Adds a field. `value` must be made of the standard library's types and of fingerprints.
    pub fn with(mut self, field: &str, value: impl Debug) -> Self {
        let comma = if self.fields.is_empty() { "" } else { ", " };
        write!(self.fields, "{comma}{field}: {value:?}").expect("a String takes any text");
        self
    }

    /// Only a name, as for the variant of an enum.
    pub fn word(word: &'static str) -> Self {
        Self::of(word)
    }

    /// The answer to [`Representation::fingerprint`](super::Representation::fingerprint).
    pub fn finish(self) -> Option<String> {
        Some(format!("{self:?}"))
    }
}

impl Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.fields.is_empty() {
            f.write_str(self.name)
        } else {
            write!(f, "{} {{ {} }}", self.name, self.fields)
        }
    }
}
