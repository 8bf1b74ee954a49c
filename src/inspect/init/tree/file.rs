//! A file and a place in the tree, while the search goes down one level of folders at a time.

use std::ops::Range;

use crate::io::format::{Formats, Precedence};

/// A file that is in no group yet.
///
/// Its *outer folder* is the part of its path that `{folder}` or `{folders}` will stand for. Its
/// *stem* is the path below the level that the search has reached, without the extension.
#[derive(Clone, Copy)]
pub(crate) struct File<'a> {
    pub path: &'a str,
    pub extension: &'a str,
    pub precedence: Precedence,
    outer_start: usize,
    outer_end: usize,
    stem_start: usize,
    stem_end: usize,
}

impl<'a> File<'a> {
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
pub(crate) struct Place {
    /// What comes before the outer folder, or all of it if there is none.
    pub start: String,
    /// What comes after the outer folder, if there is one.
    pub after_outer: Option<String>,
}

impl Place {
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
