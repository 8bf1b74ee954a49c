//! Files that may be one task.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::file::{File, Place};

/// Files that may be one task. There is at least one, and they are in natural order.
#[derive(Clone)]
pub(crate) struct Group<'a> {
    pub name: String,
    pub place: Place,
    pub files: Vec<GroupFile<'a>>,
    /// Whether it is all of a folder in the root, so that the default layout finds it.
    pub is_whole_folder: bool,
    /// Whether the stems are the ids of the default layout, from which nothing may be stripped.
    pub stems_are_ids: bool,
    /// Whether it shares its folder with other groups or their folders.
    pub is_loose: bool,
}

#[derive(Clone)]
pub(crate) struct GroupFile<'a> {
    pub path: &'a str,
    /// What `{folder}` or `{folders}` stands for in this file's path, or nothing.
    pub outer_folder: &'a str,
    /// The path after the group's place, without the extension.
    pub stem: Cow<'a, str>,
    pub extension: &'a str,
}

impl<'a> Group<'a> {
    pub(super) fn new(name: &str, place: &Place, files: &[File<'a>]) -> Self {
        let member = |file: &File<'a>| GroupFile {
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
