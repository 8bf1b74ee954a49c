//! What lies in a source's folders. Each is walked once, however many tasks lie in it.

use std::collections::HashMap;
use std::rc::Rc;

use super::Ids;
use super::pattern::Pattern;
use crate::dataset::pack::MANIFEST;
use crate::error::{Error, Result};
use crate::io::format::BUILT_IN_FORMATS;
use crate::io::source::{File, Source};

/// What lies below one folder.
#[derive(Default)]
pub(super) struct Walk {
    paths: Ids,
    /// One for each path, or none if the source tells them only when asked.
    stamps: Vec<u64>,
    /// The first picture with each extension.
    pub pictures: Vec<String>,
    last_ending: String,
    /// What could not be listed, such as a link that leads nowhere.
    pub faults: Vec<Error>,
}

impl Walk {
    pub fn files(&self) -> impl Iterator<Item = File<'_>> + Clone {
        self.paths.iter().enumerate().map(|(index, path)| File {
            path,
            stamp: self.stamps.get(index).copied(),
        })
    }

    fn push(&mut self, file: File<'_>) {
        self.paths.push(file.path);
        self.stamps.extend(file.stamp);
        // Nearly every file has the extension of the one before it.
        let ending = &file.path[file.path.rfind('.').unwrap_or(0)..];
        if ending != self.last_ending {
            ending.clone_into(&mut self.last_ending);
            let is_new = !self.pictures.iter().any(|path| path.ends_with(ending));
            if is_new && BUILT_IN_FORMATS.is_picture(file.path) {
                self.pictures.push(file.path.to_owned());
            }
        }
    }
}

pub(super) struct Walks<'a> {
    source: &'a dyn Source,
    /// Which paths are kept. A manifest never is.
    is_wanted: &'a dyn Fn(&str) -> bool,
    by_folder: HashMap<String, Rc<Walk>>,
}

impl<'a> Walks<'a> {
    pub fn new(source: &'a dyn Source, is_wanted: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            source,
            is_wanted,
            by_folder: HashMap::new(),
        }
    }

    pub fn of_folder(&mut self, folder: &str) -> Result<Rc<Walk>> {
        if let Some(walk) = self.by_folder.get(folder) {
            return Ok(walk.clone());
        }
        let mut walk = Walk::default();
        self.source.list(folder, &mut |file| match file {
            Ok(file) if (self.is_wanted)(file.path) && !is_manifest(file.path) => walk.push(file),
            Ok(_) => {}
            Err(fault) => walk.faults.push(fault),
        })?;
        let walk = Rc::new(walk);
        self.by_folder.insert(folder.to_owned(), walk.clone());
        Ok(walk)
    }

    /// A walk that holds all matches of a pattern.
    pub fn of_pattern(&mut self, pattern: &Pattern) -> Result<Rc<Walk>> {
        // One camera in the root is no reason to list the whole dataset. If it is not there, the
        // walk finds it with an extension in other letters, or says what is wrong.
        if let Some(path) = pattern.only_path()
            && !is_manifest(&path)
            && let Ok(stamp) = self.source.stamp(&path)
        {
            let mut walk = Walk::default();
            walk.push(File {
                path: &path,
                stamp: Some(stamp),
            });
            return Ok(Rc::new(walk));
        }
        self.of_folder(pattern.folder())
    }
}

fn is_manifest(path: &str) -> bool {
    let before = path.strip_suffix(MANIFEST);
    before.is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
}
