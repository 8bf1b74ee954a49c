//! A task's `files` pattern.

use std::borrow::Cow;

use regex::Regex;

use crate::error::{Error, Result};
use crate::io::{format, source};
use crate::task::{Location, Task};

const ID: &str = "{id}";
/// A folder above the task's own, such as a scene or a split, whose name starts the id.
pub(crate) const FOLDER: &str = "{folder}";

pub(super) struct Pattern {
    /// The pattern without its extension.
    stem: String,
    /// The longest text that every match holds. Looking for it is much quicker than the regex.
    landmark: String,
    regex: Regex,
}

/// An id, and the byte of its path at which it ends.
pub(super) struct FoundId<'a> {
    pub id: Cow<'a, str>,
    pub end: usize,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let path = source::below_root(pattern)?;
        if !path.contains(ID) {
            return Err(Error::config(format!("\"files\" has no {ID}: {pattern:?}"))
                .with_help("mark the part that names the sample, as in \"rgb/{id}.png\""));
        }
        let Some((stem, extension)) = split_extension(&path) else {
            let cause = format!("\"files\" does not end in a known extension: {pattern:?}");
            let help = format!("the formats are {}", format::BUILT_IN_FORMATS.extensions());
            return Err(Error::config(cause).with_help(help));
        };
        let extension = match extension {
            Some(extension) => format!("(?i:{extension})"),
            None => "[^./]+".to_owned(),
        };
        let body = match stem.split_once(FOLDER) {
            None => with_ids(stem),
            Some((before, after)) if !before.contains(ID) && !after.contains(FOLDER) => {
                format!("{}(?<folder>[^/]+){}", with_stars(before), with_ids(after))
            }
            Some(_) => {
                return Err(Error::config(format!("\"files\" cannot be {pattern:?}"))
                    .with_help("write {folder} once, before {id}"));
            }
        };
        let regex = Regex::new(&format!(r"(?s)^{body}\.{extension}$"))
            .map_err(|_| Error::config("\"files\" is too long").with_help("shorten it"))?;

        let only_stars = stem.replace(ID, "*").replace(FOLDER, "*");
        let landmark = only_stars.split('*').max_by_key(|text| text.len());
        Ok(Self {
            stem: stem.to_owned(),
            landmark: landmark.unwrap_or_default().to_owned(),
            regex,
        })
    }

    /// The folder that holds every match.
    pub fn folder(&self) -> &str {
        let wildcards = [ID, FOLDER, "*"].map(|wildcard| self.stem.find(wildcard));
        let first_wildcard = wildcards.into_iter().flatten().min().unwrap_or(0);
        let fixed = &self.stem[..first_wildcard];
        fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// The id in `path`, if the path matches.
    pub fn find_id<'a>(&self, path: &'a str) -> Option<FoundId<'a>> {
        if !path.contains(&self.landmark) {
            return None;
        }
        let captures = self.regex.captures(path)?;
        let folder = captures.name("folder");
        // The whole match comes first, then the folder, then each `{id}`.
        let before_ids = 1 + usize::from(folder.is_some());
        let mut ids = captures.iter().skip(before_ids).flatten();
        let first = ids.next()?;
        if ids.any(|again| again.as_str() != first.as_str()) {
            return None;
        }
        let id = match folder {
            Some(folder) => format!("{}/{}", folder.as_str(), first.as_str()).into(),
            None => first.as_str().into(),
        };
        let end = first.end();
        Some(FoundId { id, end })
    }

    /// Whether something at `path` that cannot be looked at, such as a link that leads nowhere,
    /// could be a match or a folder with matches in it.
    pub fn could_concern(&self, path: &str) -> bool {
        if has_extension(path) {
            return format::BUILT_IN_FORMATS.split(path).is_some() && self.find_id(path).is_some();
        }
        for (folder, part) in path.split('/').zip(self.stem.split('/')) {
            // An id may span any folders.
            if let Some((start, _)) = part.split_once(ID) {
                return name_matches(&format!("{start}*"), folder);
            }
            if !name_matches(part, folder) {
                return false;
            }
        }
        true
    }
}

/// A task's `files` in one spelling, also where they are the default. A constant has none.
pub(crate) fn files_of(task: &Task) -> Option<String> {
    match &task.storage().location {
        Location::Constant(_) => None,
        Location::Folder => source::below_root(&format!("{}/{ID}", task.name())).ok(),
        Location::Pattern(pattern) => source::below_root(pattern).ok(),
    }
}

/// Whether two results of [`files_of`] name the same files. One may leave the extension open.
pub(crate) fn are_same_files(a: &str, b: &str) -> bool {
    match (split_extension(a), split_extension(b)) {
        (Some((a_stem, Some(a))), Some((b_stem, Some(b)))) => a_stem == b_stem && a == b,
        (Some((a_stem, _)), Some((b_stem, _))) => a_stem == b_stem,
        _ => false,
    }
}

/// A pattern's stem and its extension, which is `None` if any known one will do.
fn split_extension(pattern: &str) -> Option<(&str, Option<&'static str>)> {
    if let Some((stem, extension)) = format::BUILT_IN_FORMATS.split(pattern) {
        return Some((stem, Some(extension)));
    }
    if let Some(stem) = pattern.strip_suffix(".*") {
        return Some((stem, None));
    }
    // An id never includes the extension, so `rgb/{id}` finds what `rgb/{id}.*` finds.
    let is_open = pattern.ends_with(ID) || pattern.ends_with('*');
    is_open.then_some((pattern, None))
}

/// The regex for text in which `*` matches anything within a name.
fn with_stars(text: &str) -> String {
    let literals: Vec<_> = text.split('*').map(regex::escape).collect();
    literals.join("[^/]*")
}

/// As [`with_stars`], with a group for each `{id}`.
fn with_ids(text: &str) -> String {
    let between_ids: Vec<_> = text.split(ID).map(with_stars).collect();
    between_ids.join("(.+)")
}

/// Whether one part of a pattern, between two slashes, matches a name.
fn name_matches(part: &str, name: &str) -> bool {
    let regex = format!("(?s)^{}$", with_stars(&part.replace(FOLDER, "*")));
    Regex::new(&regex).is_ok_and(|regex| regex.is_match(name))
}

/// Whether a name ends as those of files do. `scene.0001` may well be a folder.
fn has_extension(path: &str) -> bool {
    let Some((_, extension)) = path.rsplit_once('.') else {
        return false;
    };
    extension.len() <= 4
        && extension.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && extension
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric())
}
