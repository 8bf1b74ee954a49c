//! Guessing a task's kind and keys from its name and many of its files.
//!
//! [`files`] reads files from all over a group, and keeps the [`evidence`] of each. Those that
//! differ from most are set aside. The rest are judged by [`images`] or by [`numbers`].

mod containers;
mod evidence;
mod file_access;
mod files;
mod images;
mod labels;
mod matrices;
mod measurements;
mod numbers;
mod outcome;
mod tally;
mod titles;

pub(super) use self::evidence::Look;
pub(super) use self::file_access::FileAccess;
use self::files::{Contents, Files};
pub(super) use self::outcome::{Guess, Outcome};
use super::hint::Hint;
use crate::error::Result;

/// What the files at `paths` are, or why none of those that were tried can be read.
///
/// `name` is that of their task or folder. There must be at least one path. An error means
/// that the workers were stopped, and is never about a file.
pub(super) fn guess(access: &FileAccess<'_>, name: &str, paths: &[&str]) -> Result<Outcome> {
    containers::guess(Files {
        access,
        name,
        hint: Hint::of(name),
        paths,
        key: None,
    })
}

/// What one file looks like, if it can be read.
pub(super) fn look(access: &FileAccess<'_>, path: &str) -> Option<Look> {
    let files = Files {
        access,
        name: "",
        hint: None,
        paths: &[path],
        key: None,
    };
    match files.read(path).ok()? {
        Contents::Image(image) => Some(image.look()),
        Contents::Numbers(_) => Some(Look::Other),
    }
}
