//! The result of guessing: a task's keys, and the caveats about them.

use serde_json::{Map, Value};

use crate::error::Error;

/// What has come of reading a group of files.
pub(in crate::inspect::init) enum Outcome {
    Guessed(Guess),
    /// None of the files that were tried can be read. This is the error of the first.
    Unreadable(Error),
}

/// What a group of files seems to be.
pub(in crate::inspect::init) struct Guess {
    /// The task's keys in the manifest. The first is "kind".
    pub keys: Map<String, Value>,
    /// What the files cannot tell, for the user to check.
    pub caveats: Vec<String>,
    /// Whether some files hold another sort of thing than most.
    pub has_unlike_files: bool,
    /// If each file is a table with a row for each frame, the number of rows in one of them.
    pub table_rows: Option<usize>,
    /// Further tasks in the same files, each with its name.
    pub other_arrays: Vec<(String, Guess)>,
}

impl Guess {
    pub(super) fn new(kind: &str) -> Self {
        let empty = Self {
            keys: Map::new(),
            caveats: Vec::new(),
            has_unlike_files: false,
            table_rows: None,
            other_arrays: Vec::new(),
        };
        empty.with("kind", kind)
    }

    /// An image of numbers that have no known meaning.
    pub(super) fn plain(channels: usize) -> Self {
        Self::new("npz").with("channels", channels)
    }

    pub(super) fn classification(classes: usize) -> Self {
        Self::new("classification").with("classes", classes)
    }

    pub(super) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }

    /// Sets a key that takes one value or a list, unless there are no values.
    pub(super) fn with_any(self, key: &str, values: &[i64]) -> Self {
        match *values {
            [] => self,
            [only] => self.with(key, only),
            _ => self.with(key, values),
        }
    }

    /// Adds a caveat after those that it has.
    pub fn with_caveat(mut self, caveat: impl Into<String>) -> Self {
        self.caveats.push(caveat.into());
        self
    }

    pub fn kind(&self) -> &str {
        self.keys["kind"].as_str().unwrap_or_default()
    }

    /// Whether its kind says what the numbers mean.
    pub(super) fn has_meaning(&self) -> bool {
        !matches!(self.kind(), "npz" | "vector")
    }
}
