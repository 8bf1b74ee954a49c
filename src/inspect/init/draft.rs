//! A guessed manifest, and how it is printed.

use std::fmt;

use serde_json::{Value, json};

/// A manifest guessed from a folder. It prints as JSON that opens as it is.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) manifest: Value,
    pub(super) notes: Vec<String>,
}

impl Draft {
    /// The manifest.
    pub fn manifest(&self) -> &Value {
        &self.manifest
    }

    /// What was guessed, what was left out, and what files cannot tell.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// A line for each task and each split, as people write it.
impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sections = entries(&self.manifest, section).join(",\n  ");
        write!(f, "{{\n  {sections}\n}}")
    }
}

/// The value of one of the manifest's keys. An object has a line for each entry.
fn section(value: &Value) -> String {
    if !value.is_object() {
        return value.to_string();
    }
    let lines = entries(value, one_line).join(",\n    ");
    format!("{{\n    {lines}\n  }}")
}

fn one_line(object: &Value) -> String {
    let entries = entries(object, Value::to_string).join(", ");
    format!("{{{entries}}}")
}

/// `"key": value` for each entry of an object, with the value written by `show`.
fn entries(object: &Value, show: fn(&Value) -> String) -> Vec<String> {
    let Some(object) = object.as_object() else {
        return Vec::new();
    };
    object
        .iter()
        .map(|(key, value)| format!("{}: {}", json!(key), show(value)))
        .collect()
}
