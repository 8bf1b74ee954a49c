//! A task's `files` pattern.

use std::borrow::Cow;

use regex::Regex;

use crate::error::{Error, Result};
use crate::io::{format, source};

const ID: &str = "{id}";
/// A folder above the task's own, such as a scene or a split, whose name starts the id.
pub(crate) const FOLDER: &str = "{folder}";

pub(super) struct Pattern {
    /// The folder that holds every match.
    pub folder: String,
    regex: Regex,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let path = source::below_root(pattern)?;
        let Some(first_id) = path.find(ID) else {
            return Err(Error::config(format!("\"files\" has no {ID}: {pattern:?}"))
                .with_help("mark the part that names the sample, as in \"rgb/{id}.png\""));
        };
        let fixed = &path[..[path.find('*'), path.find(FOLDER)]
            .into_iter()
            .flatten()
            .fold(first_id, usize::min)];
        let folder = fixed
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder)
            .to_owned();

        let (stem, extension) = match format::split(&path) {
            Some((stem, extension)) => (stem, format!(r"\.(?i:{extension})")),
            // An id never includes the extension, so `rgb/{id}` finds what `rgb/{id}.*` finds.
            None if path.ends_with(ID) => (&*path, r"\.[^./]+".to_owned()),
            None if path.ends_with(".*") => (&path[..path.len() - 2], r"\.[^./]+".to_owned()),
            None if path.ends_with('*') => (&*path, r"\.[^./]+".to_owned()),
            None => {
                return Err(Error::config(format!(
                    "\"files\" does not end in a known extension: {pattern:?}"
                ))
                .with_help(format!("the formats are {}", format::extensions())));
            }
        };
        let literal = |text: &str| {
            text.split('*')
                .map(regex::escape)
                .collect::<Vec<_>>()
                .join("[^/]*")
        };
        let with_ids = |text: &str| text.split(ID).map(literal).collect::<Vec<_>>().join("(.+)");
        let body = match stem.split_once(FOLDER) {
            None => with_ids(stem),
            Some((before, after)) if !before.contains(ID) && !after.contains(FOLDER) => {
                format!("{}(?<folder>[^/]+){}", literal(before), with_ids(after))
            }
            Some(_) => {
                return Err(Error::config(format!("\"files\" cannot be {pattern:?}"))
                    .with_help("write {folder} once, before {id}"));
            }
        };
        let regex = Regex::new(&format!("(?s)^{body}{extension}$"))
            .map_err(|_| Error::config("\"files\" is too long").with_help("shorten it"))?;
        Ok(Self { folder, regex })
    }

    /// The id in `path` and the byte at which it ends there, if the path matches.
    pub fn id_in<'a>(&self, path: &'a str) -> Option<(Cow<'a, str>, usize)> {
        let captures = self.regex.captures(path)?;
        let folder = captures.name("folder");
        let mut ids = captures
            .iter()
            .skip(1 + usize::from(folder.is_some()))
            .flatten();
        let id = ids.next()?;
        let whole = folder.map_or(id.as_str().into(), |folder| {
            format!("{}/{}", folder.as_str(), id.as_str()).into()
        });
        ids.all(|again| again.as_str() == id.as_str())
            .then_some((whole, id.end()))
    }
}
