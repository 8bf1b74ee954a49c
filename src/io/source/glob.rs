//! Paths below the root in which `*` stands for any text within a name.

use regex::Regex;

use super::{FileTree, TreeFile, below_root};
use crate::error::{Error, ErrorKind, Result};

pub(crate) struct Glob {
    pattern: String,
    regex: Regex,
}

/// A file that a [`Glob`] has matched.
pub(crate) struct GlobMatch {
    pub path: String,
    stamp: Option<u64>,
}

impl GlobMatch {
    pub fn in_tree(&self) -> TreeFile<'_> {
        TreeFile {
            path: &self.path,
            stamp: self.stamp,
        }
    }
}

impl Glob {
    /// An extension matches in any letter case.
    pub fn new(pattern: &str) -> Result<Self> {
        let pattern = below_root(pattern)?;
        let (stem, extension) = pattern.split_at(extension_start(&pattern));
        let regex = format!("(?s)^{}(?i){}$", with_stars(stem), with_stars(extension));
        let too_long = |_| Error::config("the pattern is too long").with_help("shorten it");
        let regex = Regex::new(&regex).map_err(too_long)?;
        Ok(Self { pattern, regex })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.regex.is_match(path)
    }

    /// The folder that holds every match.
    pub fn folder(&self) -> &str {
        let fixed = self.pattern.split('*').next().unwrap_or_default();
        fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// The files that match and that `counts` accepts, in any order.
    pub fn find(&self, tree: &dyn FileTree, counts: fn(&str) -> bool) -> Result<Vec<GlobMatch>> {
        let is_fixed = !self.pattern.contains('*');
        if is_fixed {
            let path = self.pattern.clone();
            match tree.stamp(&path).map(Some) {
                Ok(stamp) => return Ok(vec![GlobMatch { path, stamp }]),
                Err(error) if error.kind() == ErrorKind::Missing => {}
                Err(error) => return Err(error),
            }
        }
        let mut found = Vec::new();
        let mut fault = None;
        let root = tree.locate("");
        tree.list(self.folder(), &mut |file| match file {
            Ok(TreeFile { path, stamp }) if self.matches(path) && counts(path) => {
                let path = path.to_owned();
                found.push(GlobMatch { path, stamp });
            }
            Ok(_) => {}
            Err(error) => {
                let path = error.file().and_then(|file| file.strip_prefix(&root));
                let path = path.map(|path| path.replace(std::path::MAIN_SEPARATOR, "/"));
                if path.is_none_or(|path| self.leads_through(path.trim_start_matches('/'))) {
                    fault.get_or_insert(error);
                }
            }
        })?;
        fault.map_or(Ok(found), Err)
    }

    /// Whether `path` is a match, or a folder that could hold one.
    fn leads_through(&self, path: &str) -> bool {
        let parts = self.pattern.split('/').take(path.split('/').count());
        let start = Self::new(&parts.collect::<Vec<_>>().join("/"));
        start.is_ok_and(|start| start.matches(path))
    }

    /// A match without its extension, and without the folders that all matches share.
    pub fn name_of<'a>(&self, path: &'a str) -> &'a str {
        path[self.folder().len()..extension_start(path)].trim_start_matches('/')
    }
}

/// The place of the last dot in a path's name, or else its end.
pub(crate) fn extension_start(path: &str) -> usize {
    let dot = path.rfind('.').filter(|&dot| !path[dot..].contains('/'));
    dot.unwrap_or(path.len())
}

/// The regex for text in which `*` matches anything within a name.
pub(crate) fn with_stars(text: &str) -> String {
    let literals: Vec<_> = text.split('*').map(regex::escape).collect();
    literals.join("[^/]*")
}
