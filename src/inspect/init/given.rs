//! The tasks whose patterns the user gives, so that only their kinds are guessed.

use indexmap::IndexMap;

use super::guess::{self, FileAccess, Outcome};
use super::hint::Hint;
use super::leftovers::Leftovers;
use super::tasks::Tasks;
use crate::dataset::index::Pattern;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{Formats, Precedence};
use crate::wording;

/// The patterns of each task, by its name.
pub(super) type GivenTasks = IndexMap<String, Vec<String>>;

pub(super) fn tasks<'a>(
    given: &GivenTasks,
    paths: &'a [String],
    access: &FileAccess<'_>,
    leftovers: &mut Leftovers<'a>,
) -> Result<Tasks> {
    let mut tasks = Tasks::default();
    for (name, patterns) in given {
        let mut files = Vec::new();
        for pattern in patterns {
            let matched = matches(pattern, paths, access.formats);
            files.extend(matched.map_err(|error| error.in_task(name))?);
        }
        let mut guess = match guess::guess(access, telling_name(name, &patterns[0]), &files)? {
            Outcome::Guessed(guess) => guess,
            Outcome::Unreadable(error) => return Err(error.in_task(name)),
        };
        let others = std::mem::take(&mut guess.other_arrays);
        if !others.is_empty() {
            let keys = wording::list(others.iter().map(|(_, other)| &other.keys["key"]));
            guess = guess.with_doubt(format!("other tasks could take the \"key\" {keys}"));
        }
        tasks.add(name, guess, patterns, files.len());
        leftovers.mark_used(files);
    }
    Ok(tasks)
}

/// The files that a pattern matches. There is at least one.
fn matches<'a>(text: &str, paths: &'a [String], formats: &Formats) -> Result<Vec<&'a str>> {
    let pattern = Pattern::new(text, formats)?;
    let all = paths.iter().map(String::as_str);
    let readable = all.filter(|path| formats.split(path).is_some());
    let matched = readable.clone().filter(|path| pattern.find(path).is_some());
    let mut files: Vec<_> = matched.collect();
    // Under an open extension, text beside images only describes them.
    let is_no_text = |path: &&str| formats.precedence(path) != Some(Precedence::Text);
    if files.iter().any(is_no_text) {
        files.retain(is_no_text);
    }
    if !files.is_empty() {
        return Ok(files);
    }
    let mut help = "write the path below the root, with {id} for the sample's name".to_owned();
    if let Some(example) = wording::nearest(text, readable.clone()).or(readable.clone().next()) {
        help += &format!("; one of the files is {example}");
    }
    Err(Error::new(ErrorKind::Missing, format!("no file matches {text:?}")).with_help(help))
}

/// The task's name if it tells a kind, or else the last name in its pattern that does.
fn telling_name<'a>(name: &'a str, pattern: &'a str) -> &'a str {
    let stem = pattern.rsplit_once('.').map_or(pattern, |(stem, _)| stem);
    let mut names = std::iter::once(name).chain(stem.rsplit('/'));
    names.find(|name| Hint::of(name).is_some()).unwrap_or(name)
}
