//! Which files a task is read from, as a pack records it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pattern::{FOLDERS, NAMED_FOLDER, split_extension};
use crate::io::format::{Formats, Precedence};
use crate::io::source;
use crate::task::{ID, Location, Task};

/// A task's `files` and `rows` in one spelling, also where they are the default.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Origin {
    /// One pattern, without `rows`. The first packs hold only this form.
    Pattern(String),
    Patterns {
        patterns: Vec<String>,
        rows: bool,
    },
}

impl Origin {
    /// A constant has none.
    pub fn of(task: &Task) -> Option<Self> {
        let written = match &task.storage().location {
            Location::Constant(_) => return None,
            Location::Root => &vec![ID.to_owned()],
            Location::Folder => &vec![format!("{}/{ID}", task.name())],
            Location::Patterns(patterns) => patterns,
        };
        let mut patterns = Vec::new();
        for pattern in written {
            patterns.push(source::below_root(pattern).ok()?);
        }
        let rows = task.storage().rows;
        Some(match &patterns[..] {
            [only] if !rows => Self::Pattern(only.clone()),
            _ => Self::Patterns { patterns, rows },
        })
    }

    fn patterns(&self) -> &[String] {
        match self {
            Self::Pattern(only) => std::slice::from_ref(only),
            Self::Patterns { patterns, .. } => patterns,
        }
    }

    fn has_rows(&self) -> bool {
        matches!(self, Self::Patterns { rows: true, .. })
    }

    pub fn is_shared(&self) -> bool {
        self.patterns().iter().all(|pattern| !pattern.contains(ID))
    }

    /// Whether the first release could read it. Its packs need not say where they came from.
    pub fn was_released(&self, formats: &Formats) -> bool {
        let Self::Pattern(pattern) = self else {
            return false;
        };
        let has_new_wildcard = pattern.contains(FOLDERS) || pattern.contains(NAMED_FOLDER);
        !self.is_shared() && !has_new_wildcard && !has_secondary_extension(pattern, formats)
    }

    /// Whether both name the same files, and read them alike.
    pub fn agrees_with(&self, other: &Self, formats: &Formats) -> bool {
        let mut pairs = self.patterns().iter().zip(other.patterns());
        self.has_rows() == other.has_rows()
            && self.patterns().len() == other.patterns().len()
            && pairs.all(|(a, b)| are_same_files(a, b, formats))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.patterns() {
            [only] => write!(f, "{only:?}")?,
            several => write!(f, "{several:?}")?,
        }
        if self.has_rows() {
            f.write_str(" with \"rows\"")?;
        }
        Ok(())
    }
}

/// One pattern may leave the extension open, unless the other has one that this may pass over.
fn are_same_files(a: &str, b: &str, formats: &Formats) -> bool {
    match (split_extension(a, formats), split_extension(b, formats)) {
        (Some((a_stem, Some(a))), Some((b_stem, Some(b)))) => a_stem == b_stem && a == b,
        (Some((a_stem, _)), Some((b_stem, _))) => {
            a_stem == b_stem
                && !has_secondary_extension(a, formats)
                && !has_secondary_extension(b, formats)
        }
        // A pack is read without the user's format that its files had.
        _ => a == b,
    }
}

fn has_secondary_extension(pattern: &str, formats: &Formats) -> bool {
    let precedence = formats.precedence(pattern);
    precedence.is_some_and(|precedence| precedence != Precedence::Primary)
}
