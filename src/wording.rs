//! Pieces of messages: shapes, lists of names and suggestions.

use std::fmt::Display;

use crate::error::{Error, ErrorKind};

const LONGEST_LIST: usize = 16;

/// Only this many characters of a name are compared, as the time grows with the square of it.
const COMPARED_CHARACTERS: usize = 200;

/// A name is suggested if its Jaro-Winkler similarity, from 0 to 1, is above this.
const LEAST_SIMILARITY: f64 = 0.8;

/// A shape as NumPy users read it: `(4, 4, 3)`.
pub(crate) fn shape(sides: &[usize]) -> String {
    let sides: Vec<String> = sides.iter().map(usize::to_string).collect();
    format!("({})", sides.join(", "))
}

/// Such as "1 sample" or "2 samples".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// The first few items, and how many more there are.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items
        .by_ref()
        .take(LONGEST_LIST)
        .map(|item| item.to_string())
        .collect();
    let shown = first.join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// As [`list`], with each name in quotes.
pub(crate) fn quoted_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    list(names.into_iter().map(|name| format!("{:?}", name.as_ref())))
}

/// The known name that `given` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let given: String = given
        .chars()
        .take(COMPARED_CHARACTERS)
        .flat_map(char::to_lowercase)
        .collect();
    let mut nearest = None;
    let mut best_similarity = LEAST_SIMILARITY;
    for name in known {
        let similarity = strsim::jaro_winkler(&given, &name.to_lowercase());
        if similarity > best_similarity {
            nearest = Some(name);
            best_similarity = similarity;
        }
    }
    nearest
}

/// "unknown `what`", with the nearest known name or else the choices.
pub(crate) fn unknown<'a>(
    kind: ErrorKind,
    what: &str,
    given: &str,
    known: impl IntoIterator<Item = &'a str> + Clone,
) -> Error {
    let help = match nearest(given, known.clone()) {
        Some(name) => format!("did you mean {name:?}?"),
        None if known.clone().into_iter().next().is_none() => "there are none".to_owned(),
        None => format!("choose from {}", list(known)),
    };
    Error::new(kind, format!("unknown {what} {given:?}")).with_help(help)
}
