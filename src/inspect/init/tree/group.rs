//! Files that may be one task, and a file on its way into such a group.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::io::format::{Formats, Precedence};

/// More kinds of name than this in one folder are samples, and not tasks.
pub(in crate::inspect::init) const MOST_TASKS_IN_FOLDER: usize = 16;
/// One file in this many may fit none of the tasks of its folder.
pub(in crate::inspect::init) const FILES_PER_OUTLIER: usize = 20;

/// Files that may be one task. There is at least one, and they are in natural order.
#[derive(Clone)]
pub(in crate::inspect::init) struct FileGroup<'a> {
    pub name: String,
    pub place: TreePlace,
    pub files: Vec<GroupFile<'a>>,
    /// Whether it is all of a folder in the root, so that the default layout finds it.
    pub is_whole_folder: bool,
    /// Whether the stems are the ids of the default layout, from which nothing may be stripped.
    pub stems_are_ids: bool,
    /// Whether it shares its folder with other groups or their folders.
    pub is_loose: bool,
}

#[derive(Clone)]
pub(in crate::inspect::init) struct GroupFile<'a> {
    pub path: &'a str,
    /// What `{folder}` or `{folders}` stands for in this file's path, or nothing.
    pub outer_folder: &'a str,
    /// The path after the group's place, without the extension.
    pub stem: Cow<'a, str>,
    pub extension: &'a str,
}

impl<'a> FileGroup<'a> {
    pub(super) fn new(name: &str, place: &TreePlace, files: &[NamedFile<'a>]) -> Self {
        let member = |file: &NamedFile<'a>| GroupFile {
            path: file.path,
            outer_folder: file.outer_folder(),
            stem: file.stem().into(),
            extension: file.extension,
        };
        Self {
            name: if name.is_empty() { "image" } else { name }.to_owned(),
            place: place.clone(),
            files: files.iter().map(member).collect(),
            is_whole_folder: false,
            stems_are_ids: false,
            is_loose: false,
        }
    }

    /// Some of its files, as a group of their own.
    pub fn part(&self, name: String, files: Vec<GroupFile<'a>>) -> Self {
        Self {
            name,
            place: self.place.clone(),
            files,
            is_whole_folder: false,
            stems_are_ids: false,
            is_loose: true,
        }
    }

    pub fn stems(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &*file.stem)
    }

    pub fn paths(&self) -> Vec<&'a str> {
        self.files.iter().map(|file| file.path).collect()
    }

    pub fn outer_folders(&self) -> BTreeSet<&'a str> {
        self.distinct(|file| file.outer_folder)
    }

    pub fn extensions(&self) -> BTreeSet<&'a str> {
        self.distinct(|file| file.extension)
    }

    fn distinct(&self, part: fn(&GroupFile<'a>) -> &'a str) -> BTreeSet<&'a str> {
        let runs = self.files.chunk_by(|a, b| part(a) == part(b));
        runs.map(|run| part(&run[0])).collect()
    }
}

/// A file that is in no group yet.
///
/// Its *outer folder* is the part of its path that `{folder}` or `{folders}` will stand for. Its
/// *stem* is the path below the level that the search has reached, without the extension.
#[derive(Clone, Copy)]
pub(super) struct NamedFile<'a> {
    pub path: &'a str,
    pub extension: &'a str,
    pub precedence: Precedence,
    outer_start: usize,
    outer_end: usize,
    stem_start: usize,
    stem_end: usize,
}

impl<'a> NamedFile<'a> {
    /// `None` if the file has no known format.
    pub fn new(path: &'a str, formats: &'a Formats) -> Option<Self> {
        let (stem, extension) = formats.split(path)?;
        Some(Self {
            path,
            extension,
            precedence: formats.precedence(path)?,
            outer_start: 0,
            outer_end: 0,
            stem_start: 0,
            stem_end: stem.len(),
        })
    }

    pub fn stem(&self) -> &'a str {
        &self.path[self.stem_start..self.stem_end]
    }

    pub fn outer_folder(&self) -> &'a str {
        &self.path[self.outer_start..self.outer_end]
    }

    pub fn first_folder(&self) -> Option<&'a str> {
        self.stem().split_once('/').map(|(folder, _)| folder)
    }

    /// Text is mostly lists and notes, so it has no say in what a folder stands for.
    pub fn is_text(&self) -> bool {
        self.precedence == Precedence::Text
    }

    /// The file as it is seen from inside its first folder.
    pub fn entered(mut self) -> Self {
        if let Some(folder) = self.first_folder() {
            self.stem_start += folder.len() + 1;
        }
        self
    }

    /// As [`Self::entered`], and the outer folder now reaches over `part` of that folder's name.
    pub fn entered_collection(mut self, part: Range<usize>) -> Self {
        if self.outer_folder().is_empty() {
            self.outer_start = self.stem_start + part.start;
        }
        self.outer_end = self.stem_start + part.end;
        self.entered()
    }

    /// The file with its outer folder back in its stem.
    pub fn without_outer_folder(mut self) -> Self {
        self.stem_start = self.outer_start;
        self.outer_end = self.outer_start;
        self
    }
}

/// The start of a pattern: the folders that the search has gone through.
#[derive(Clone, Default)]
pub(in crate::inspect::init) struct TreePlace {
    /// What comes before the outer folder, or all of it if there is none.
    pub start: String,
    /// What comes after the outer folder, if there is one.
    pub after_outer: Option<String>,
}

impl TreePlace {
    pub fn is_root(&self) -> bool {
        self.start.is_empty() && self.after_outer.is_none()
    }

    pub fn entered(&self, folder: &str) -> Self {
        let mut place = self.clone();
        let end = place.after_outer.as_mut().unwrap_or(&mut place.start);
        *end += &format!("{folder}/");
        place
    }

    /// The place inside folders whose names differ between `before` and `after`.
    pub fn entered_collection(&self, before: &str, after: &str) -> Self {
        let start = match self.after_outer {
            Some(_) => self.start.clone(),
            None => format!("{}{before}", self.start),
        };
        Self {
            start,
            after_outer: Some(format!("{after}/")),
        }
    }

    pub fn without_outer_folder(&self) -> Self {
        Self {
            start: self.start.clone(),
            after_outer: None,
        }
    }
}

/// The first `length` items of each of at most `count` equal parts.
///
/// Tasks that share a folder take turns in it, so single files at even steps could all be of one.
pub(in crate::inspect::init) fn runs<T>(
    items: &[T],
    count: usize,
    length: usize,
) -> impl Iterator<Item = &T> {
    let parts = items.chunks(items.len().div_ceil(count));
    parts.flat_map(move |part| part.iter().take(length))
}
