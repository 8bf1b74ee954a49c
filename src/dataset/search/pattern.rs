//! One pattern of a task's `files`, and all of them as a pack records them.

use std::borrow::Cow;
use std::fmt;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::io::format::{Formats, Precedence};
use crate::io::source::{self, with_stars};
use crate::task::{ID, Location, TableColumns, Task};

/// A folder above the task's own, such as a scene or a split, whose name starts the id.
pub(crate) const FOLDER: &str = "{folder}";
/// As [`FOLDER`], over any number of levels.
pub(crate) const FOLDERS: &str = "{folders}";
/// How `{folder=test}` starts.
const NAMED_FOLDER: &str = "{folder=";

pub(crate) struct Pattern {
    /// The pattern without its extension.
    stem: String,
    /// The same with no wildcards but `*` for text within a name, and `{id}` for text that may span
    /// folders.
    outline: String,
    /// `None` if it is left open.
    extension: Option<String>,
    /// The longest text that every match holds. Looking for it is much quicker than the regex.
    landmark: String,
    /// It matches a path without its extension. A folder's group comes before those of the ids.
    regex: Regex,
    has_folder: bool,
}

/// What a path gives for a pattern's wildcards.
pub(crate) struct Match<'a> {
    /// What stands for `{folder}` or one of its forms. It is empty if nothing does.
    pub folder: &'a str,
    /// What stands for `{id}`. It is empty for a shared file.
    name: &'a str,
    /// The byte of the path at which the id ends.
    pub id_end: usize,
}

impl<'a> Match<'a> {
    pub fn id(&self) -> Cow<'a, str> {
        if self.folder.is_empty() {
            self.name.into()
        } else {
            [self.folder, "/", self.name].concat().into()
        }
    }
}

impl Pattern {
    pub fn new(pattern: &str, formats: &Formats) -> Result<Self> {
        let path = source::below_root(pattern)?;
        let Some((stem, extension)) = split_extension(&path, formats) else {
            let cause = format!("\"files\" does not end in a known extension: {pattern:?}");
            let help = format!("the formats are {}", formats.extensions());
            return Err(Error::config(cause).with_help(help));
        };
        let mut outline = stem.to_owned();
        let mut body = with_ids(stem);
        let folder = FolderWildcard::find(stem);
        if let Some(folder) = &folder {
            folder.check(pattern)?;
            outline = [folder.before, folder.outline, folder.after].concat();
            body = with_stars(folder.before) + &folder.regex + &with_ids(folder.after);
        }
        let regex = Regex::new(&format!("(?s)^{body}$"))
            .map_err(|_| Error::config("\"files\" is too long").with_help("shorten it"))?;

        let only_stars = outline.replace(ID, "*");
        let landmark = only_stars.split('*').max_by_key(|text| text.len());
        Ok(Self {
            landmark: landmark.unwrap_or_default().to_owned(),
            extension: extension.map(|_| path[stem.len() + 1..].to_owned()),
            has_folder: folder.is_some(),
            stem: stem.to_owned(),
            outline,
            regex,
        })
    }

    /// `{id}` for the files directly in the root. Its folders may well hold predictions.
    pub fn in_root(formats: &Formats) -> Result<Self> {
        Ok(Self {
            regex: Regex::new("^([^/]+)$").map_err(Error::config_from)?,
            ..Self::new(ID, formats)?
        })
    }

    /// Whether it leaves the extension open.
    pub fn is_open(&self) -> bool {
        self.extension.is_none()
    }

    /// The folder that holds every match.
    pub fn folder(&self) -> &str {
        let fixed = &self.outline[..self.first_wildcard().unwrap_or(self.outline.len())];
        fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// The path that it names, if it has no wildcard.
    pub fn only_path(&self) -> Option<String> {
        let extension = self.extension.as_ref()?;
        let is_fixed = self.first_wildcard().is_none();
        is_fixed.then(|| format!("{}.{extension}", self.outline))
    }

    fn first_wildcard(&self) -> Option<usize> {
        let wildcards = [ID, "*"].map(|wildcard| self.outline.find(wildcard));
        wildcards.into_iter().flatten().min()
    }

    /// Matches a path. If the pattern is open, the caller decides which extensions count.
    pub fn find<'a>(&self, path: &'a str) -> Option<Match<'a>> {
        let (stem, extension) = path.rsplit_once('.')?;
        match &self.extension {
            Some(wanted) if !wanted.eq_ignore_ascii_case(extension) => None,
            _ => self.find_in_stem(stem),
        }
    }

    /// Matches a path without its extension.
    pub fn find_in_stem<'a>(&self, stem: &'a str) -> Option<Match<'a>> {
        if !stem.contains(&self.landmark) {
            return None;
        }
        let captures = self.regex.captures(stem)?;
        // The first group is the whole match.
        let mut groups = captures.iter().skip(1);
        let folder = if self.has_folder {
            groups.next()?
        } else {
            None
        };
        let mut ids = groups.flatten();
        let first = ids.next();
        let name = first.map_or("", |first| first.as_str());
        if ids.any(|again| again.as_str() != name) {
            return None;
        }
        Some(Match {
            folder: folder.map_or("", |folder| folder.as_str()),
            name,
            id_end: first.map_or(0, |first| first.end()),
        })
    }

    /// Whether `path`, if it is a folder, could have matches in it.
    pub fn could_lie_in(&self, path: &str) -> bool {
        for (folder, part) in path.split('/').zip(self.outline.split('/')) {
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

    /// Whether a folder that [could hold matches](Self::could_lie_in) is one that a wildcard for
    /// folders takes under any name. Nothing then says that it belongs to the dataset.
    pub fn takes_any_folder_at(&self, path: &str) -> bool {
        let parts: Vec<&str> = self.stem.split('/').collect();
        let names: Vec<&str> = path.split('/').collect();
        let spans_folders = |part: &&str| part.contains(ID) || part.contains(FOLDERS);
        let Some(wide) = parts.iter().take(names.len()).position(spans_folders) else {
            return names.len() < parts.len() && matches!(parts[names.len() - 1], FOLDER | "*");
        };
        let is_named = |name: &&str| match &parts[wide + 1..] {
            [next, _, ..] => name_matches(&next.replace(ID, "*"), name),
            _ => false,
        };
        parts[wide] == FOLDERS && !names[wide..].iter().any(is_named)
    }
}

/// `{folder}`, `{folders}` or `{folder=test}`, with the text around it.
struct FolderWildcard<'a> {
    before: &'a str,
    after: &'a str,
    /// What stands for it in the pattern's outline.
    outline: &'a str,
    regex: String,
}

impl<'a> FolderWildcard<'a> {
    fn find(stem: &'a str) -> Option<Self> {
        let wildcard = |before, outline, regex: &str, after| Self {
            before,
            after,
            outline,
            regex: regex.to_owned(),
        };
        if let Some((before, after)) = stem.split_once(FOLDER) {
            return Some(wildcard(before, "*", "([^/]+)", after));
        }
        if let Some((before, after)) = stem.split_once(FOLDERS) {
            let starts_a_name = before.is_empty() || before.ends_with('/');
            return Some(match after.strip_prefix('/') {
                // Between two slashes, it may also be no folder at all.
                Some(rest) if starts_a_name => wildcard(before, ID, "(?:(.+)/)?", rest),
                _ => wildcard(before, ID, "([^/](?:.*[^/])?)", after),
            });
        }
        let (before, rest) = stem.split_once(NAMED_FOLDER)?;
        let (name, after) = rest.split_once('}')?;
        let regex = format!("({})", regex::escape(name));
        Some(wildcard(before, name, &regex, after))
    }

    fn check(&self, pattern: &str) -> Result<()> {
        let has_another = Self::find(self.before).is_some() || Self::find(self.after).is_some();
        let help = if has_another || self.before.contains(ID) {
            "write {folder} once, before {id}; {folders} spans several levels"
        } else if self.outline.is_empty() {
            "name the folder, as in {folder=test}"
        } else {
            return Ok(());
        };
        Err(Error::config(format!("\"files\" cannot be {pattern:?}")).with_help(help))
    }
}

/// A pattern's stem and its extension, which is `None` if it is left open.
fn split_extension<'p, 'f>(
    pattern: &'p str,
    formats: &'f Formats,
) -> Option<(&'p str, Option<&'f str>)> {
    if let Some((stem, extension)) = formats.split(pattern) {
        return Some((stem, Some(extension)));
    }
    if let Some(stem) = pattern.strip_suffix(".*") {
        return Some((stem, None));
    }
    // An id never includes the extension, so `rgb/{id}` finds what `rgb/{id}.*` finds.
    let is_open = pattern.ends_with(ID) || pattern.ends_with('*');
    is_open.then_some((pattern, None))
}

/// As [`with_stars`], with a group for each `{id}`.
fn with_ids(text: &str) -> String {
    let between_ids: Vec<_> = text.split(ID).map(with_stars).collect();
    between_ids.join("(.+)")
}

/// Whether one part of an outline, between two slashes, matches a name.
fn name_matches(part: &str, name: &str) -> bool {
    let regex = format!("(?s)^{}$", with_stars(part));
    Regex::new(&regex).is_ok_and(|regex| regex.is_match(name))
}

/// A task's `files` and `rows`, or its `table`, in one spelling, also where they are the default.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Origin {
    /// One pattern, without `rows`. The first packs hold only this form.
    Pattern(String),
    Patterns {
        patterns: Vec<String>,
        rows: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        first_row: Option<usize>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        nearest: Option<f64>,
    },
    Table(TableColumns),
}

impl Origin {
    /// A constant has none.
    pub fn of(task: &Task) -> Option<Self> {
        let written = match &task.storage().location {
            Location::Constant(_) | Location::IdFolder => return None,
            Location::Table(columns) => return Some(Self::Table(columns.clone())),
            Location::Root => &vec![ID.to_owned()],
            Location::Folder => &vec![format!("{}/{ID}", task.name())],
            Location::Patterns(patterns) => patterns,
        };
        let mut patterns = Vec::new();
        for pattern in written {
            patterns.push(source::below_root(pattern).ok()?);
        }
        let rows = task.storage().rows;
        let (first_row, nearest) = (
            task.spec().first_row.filter(|&it| it > 0),
            task.spec().nearest,
        );
        Some(match &patterns[..] {
            [only] if !rows && nearest.is_none() => Self::Pattern(only.clone()),
            _ => Self::Patterns {
                patterns,
                rows,
                first_row,
                nearest,
            },
        })
    }

    fn patterns(&self) -> &[String] {
        match self {
            Self::Pattern(only) => std::slice::from_ref(only),
            Self::Patterns { patterns, .. } => patterns,
            Self::Table(_) => &[],
        }
    }

    /// The keys `first_row` and `nearest`.
    fn other_keys(&self) -> (Option<usize>, Option<f64>) {
        match *self {
            Self::Patterns {
                first_row, nearest, ..
            } => (first_row, nearest),
            _ => (None, None),
        }
    }

    pub fn has_rows(&self) -> bool {
        matches!(self, Self::Patterns { rows: true, .. })
    }

    pub fn is_shared(&self) -> bool {
        self.patterns().iter().any(|pattern| !pattern.contains(ID))
    }

    /// Whether a pack of version 1 could hold such files. It does not record their patterns.
    pub fn was_released(&self, formats: &Formats) -> bool {
        let Self::Pattern(pattern) = self else {
            return false;
        };
        let has_new_wildcard = pattern.contains(FOLDERS) || pattern.contains(NAMED_FOLDER);
        !self.is_shared() && !has_new_wildcard && !has_secondary_extension(pattern, formats)
    }

    /// Whether both name the same files, and read them alike.
    pub fn agrees_with(&self, other: &Self, formats: &Formats) -> bool {
        if let (Self::Table(ours), Self::Table(theirs)) = (self, other) {
            return ours == theirs;
        }
        let mut pairs = self.patterns().iter().zip(other.patterns());
        self.has_rows() == other.has_rows()
            && self.other_keys() == other.other_keys()
            && self.patterns().len() == other.patterns().len()
            && pairs.all(|(a, b)| are_same_files(a, b, formats))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Table(columns) = self {
            return columns.fmt(f);
        }
        match self.patterns() {
            [only] => write!(f, "{only:?}")?,
            several => write!(f, "{several:?}")?,
        }
        match self.other_keys() {
            (Some(frame), _) => write!(f, " with \"first_row\": {frame}")?,
            (_, Some(distance)) => write!(f, " with \"nearest\": {distance}")?,
            _ => {}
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
