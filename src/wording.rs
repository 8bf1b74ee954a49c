//! Pieces of messages: shapes, lists of names and suggestions.

use std::fmt::Display;

use crate::error::{Error, ErrorKind};

/// A shape as NumPy users read it: `(4, 4, 3)`.
pub(crate) fn shape(sides: &[usize]) -> String {
    format!(
        "({})",
        sides
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// The first few items, and how many more there are.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items
        .by_ref()
        .take(16)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The known name that `given` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let given: String = given
        .chars()
        .take(200)
        .flat_map(char::to_lowercase)
        .collect();
    let likeness = |name: &str| strsim::jaro_winkler(&given, &name.to_lowercase());
    let scored = known.into_iter().map(|name| (likeness(name), name));
    scored
        .filter(|(score, _)| *score > 0.8)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|best| best.1)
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
