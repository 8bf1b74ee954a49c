//! Guessing a task's kind and keys from its name and many of its files.
//!
//! [`files`] reads files from all over a group, and keeps the [`image_stats`] of each. Those that
//! differ from most are set aside. The rest are judged by [`images`], which hands masks on to
//! [`labels`], or by [`cameras`] if they have no pixels. Each array of a file that holds several is
//! judged on its own.

mod cameras;
mod census;
mod files;
mod image_stats;
mod images;
mod labels;
mod outcome;

pub(super) use self::files::FileAccess;
pub(super) use self::image_stats::Appearance;
pub(super) use self::outcome::{Guess, Kind, Outcome};

use self::files::{FileContents, TaskFiles};
use super::names::{self, Hint};
use crate::error::Result;
use crate::io::format::{self, Pixels};
use crate::wording;

/// Only this many of a file's arrays are judged.
const MOST_KEYS: usize = 32;

/// What the files at `paths` are, or why none of those that were tried can be read.
///
/// `name` is that of their task or folder. There must be at least one path. An error means
/// that the workers were stopped, and is never about a file.
pub(super) fn guess(access: &FileAccess<'_>, name: &str, paths: &[&str]) -> Result<Outcome> {
    guess_arrays(TaskFiles {
        access,
        name,
        hint: Hint::of(name),
        paths,
        key: None,
    })
}

/// What one file looks like, if it can be read.
pub(super) fn appearance(access: &FileAccess<'_>, path: &str) -> Option<Appearance> {
    let files = TaskFiles {
        access,
        name: "",
        hint: None,
        paths: &[path],
        key: None,
    };
    match files.read(path).ok()? {
        FileContents::Image(image) => Some(image.appearance()),
        FileContents::Numbers(_) => Some(Appearance::Other),
    }
}

/// One of the arrays in a group's files.
struct KeyedGuess<'a> {
    key: &'a str,
    guess: Box<Guess>,
}

/// The guess for the files' only array, or for those that have a meaning among several.
fn guess_arrays(files: TaskFiles<'_>) -> Result<Outcome> {
    let keys = keys_in(files);
    let whole = guess_array(files)?;
    let is_whole_readable = matches!(whole, Outcome::Guessed(_));
    // A JSON file gives its camera without a key, but may hold a pose beside it.
    if is_whole_readable && (keys.len() < 2 || files.extension() != "json") {
        return Ok(whole);
    }
    let mut arrays = Vec::new();
    for key in keys.iter().take(MOST_KEYS) {
        if let Outcome::Guessed(guess) = guess_array(under_key(files, key))? {
            arrays.push(KeyedGuess { key, guess });
        }
    }
    let chosen = choose(arrays, files.hint);
    let is_whole_enough = is_whole_readable && chosen.len() < 2;
    if is_whole_enough {
        return Ok(whole);
    }

    let is_unused = |key: &&String| !chosen.iter().any(|array| array.key == key.as_str());
    let unused = wording::list(keys.iter().filter(is_unused).map(|key| format!("{key:?}")));
    let mut chosen = chosen.into_iter();
    let Some(KeyedGuess { mut guess, .. }) = chosen.next() else {
        return Ok(whole);
    };
    if !unused.is_empty() {
        guess.add_caveat(format!("\"key\" could also name {unused}"));
    }
    for other in chosen {
        let name = names::name_of_key(other.key);
        guess.other_arrays.push((name, *other.guess));
    }
    Ok(Outcome::Guessed(guess))
}

/// The guess for one array of each file.
fn guess_array(files: TaskFiles<'_>) -> Result<Outcome> {
    let mut majority = files.majority()?;
    if majority.is_empty()
        && let Some(error) = majority.first_error
    {
        return Ok(Outcome::Unreadable(error));
    }
    let mut guess = if majority.images.is_empty() {
        cameras::guess(files, &majority.numbers)
    } else {
        images::guess(files, &majority.images, &mut majority.outliers)?
    };
    guess.spec.key = files.key.map(str::to_owned);
    majority.outliers.note_in(&mut guess);
    Ok(Outcome::Guessed(Box::new(guess)))
}

/// The keys in the first file that has any. Pictures have none, and are not fetched for this.
fn keys_in(files: TaskFiles<'_>) -> Vec<String> {
    for path in files.judged_paths().into_iter().take(2) {
        if files.access.formats.is_picture(path) {
            break;
        }
        let Ok(bytes) = files.bytes(path) else {
            continue;
        };
        let options = files.options(Pixels::Stored);
        let keys = format::keys(files.access.formats, path, bytes, &options);
        if !keys.is_empty() {
            return keys;
        }
    }
    Vec::new()
}

/// One array of the files. Its key says more about it than their name does.
fn under_key<'a>(files: TaskFiles<'a>, key: &'a str) -> TaskFiles<'a> {
    let key_hint = Hint::of(key);
    TaskFiles {
        name: if key_hint.is_some() { key } else { files.name },
        hint: key_hint.or(files.hint),
        key: Some(key),
        ..files
    }
}

/// The arrays that become tasks. The one that fits the files' name, or else the photo, is first.
fn choose(mut arrays: Vec<KeyedGuess<'_>>, hint: Option<Hint>) -> Vec<KeyedGuess<'_>> {
    arrays.sort_by_key(|array| {
        let fits_name = hint.is_some() && Hint::of(array.key) == hint;
        let is_photo = array.guess.kind == Kind::Rgb;
        std::cmp::Reverse((array.guess.kind.has_meaning(), fits_name, is_photo))
    });
    let mut chosen: Vec<KeyedGuess<'_>> = Vec::new();
    for array in arrays {
        // A second camera or pose belongs to another view, and files cannot tell to which.
        let is_new_kind = chosen
            .iter()
            .all(|it| it.guess.kind.name() != array.guess.kind.name());
        if chosen.is_empty() || array.guess.kind.has_meaning() && is_new_kind {
            chosen.push(array);
        }
    }
    chosen
}
