//! An archive's table of contents, seen as a tree of files.

use std::ops::Range;

use super::contents::MemberContents;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::source::{is_below, is_ignored_file, name_is_not_utf8};

/// A longer chain of links is taken for a loop.
const MOST_LINKS: usize = 16;

/// Anything in an archive but a folder.
pub(super) struct ArchiveMember {
    path: Box<str>,
    kind: MemberKind,
}

pub(super) enum MemberKind {
    File(MemberContents),
    /// The path of another member, or `None` if the link leads out of the archive.
    Link(Option<Box<str>>),
    /// Why it cannot be read.
    Faulty(Error),
}

impl ArchiveMember {
    /// `name` is as the archive spells it. `kind_at` is given its tidied path.
    pub fn new(name: &[u8], kind_at: impl FnOnce(&str) -> Result<MemberKind>) -> Result<Self> {
        let text = String::from_utf8_lossy(name);
        let Some(path) = resolve_path("", &text) else {
            let cause = format!("the entry {text:?} lies outside of the archive's root");
            return Err(Error::new(ErrorKind::Unsupported, cause)
                .with_help("make the archive again from inside the dataset's folder"));
        };
        let kind = match str::from_utf8(name) {
            Ok(_) => kind_at(&path)?,
            Err(_) => MemberKind::Faulty(name_is_not_utf8()),
        };
        Ok(Self { path, kind })
    }
}

impl MemberKind {
    /// A symbolic link at `path`, whose `target` is relative to its folder.
    pub fn symbolic_link(path: &str, target: &[u8]) -> Self {
        let target = String::from_utf8_lossy(target);
        if target.starts_with('/') {
            return Self::Link(None);
        }
        let (folder, _) = path.rsplit_once('/').unwrap_or_default();
        Self::Link(resolve_path(folder, &target))
    }
}

/// Where `path` leads from `folder`, unless that is outside the archive.
pub(super) fn resolve_path(folder: &str, path: &str) -> Option<Box<str>> {
    let mut parts = Vec::new();
    // Some tools on Windows write backslashes, although the formats forbid that.
    for part in folder.split('/').chain(path.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            _ => parts.push(part),
        }
    }
    Some(parts.join("/").into())
}

/// A member takes 40 bytes and its path.
#[derive(Default)]
pub(super) struct Members {
    /// All paths in their order, end to end.
    paths: String,
    ends: Vec<u64>,
    /// One for each path. Links have been followed.
    contents: Vec<Result<MemberContents>>,
    /// The folder that stands for the root, if any does.
    top_folder: Option<String>,
}

impl Members {
    pub fn new(mut members: Vec<ArchiveMember>) -> Self {
        // Of two members with one path the later counts, as when the archive is unpacked.
        members.reverse();
        members.sort_by(|a, b| a.path.cmp(&b.path));
        members.dedup_by(|a, b| a.path == b.path);
        let mut ends = Vec::with_capacity(members.len());
        let mut paths = String::new();
        for member in &members {
            paths.push_str(&member.path);
            ends.push(paths.len() as u64);
        }
        paths.shrink_to_fit();
        Self {
            paths,
            ends,
            contents: (members.iter().map(|it| follow_links(&members, it))).collect(),
            top_folder: None,
        }
    }

    /// Takes the one folder that holds all but ignored files, if there is one, for the root.
    pub fn inside_top_folder(mut self) -> Self {
        let paths = (0..self.ends.len()).map(|index| self.path(index));
        let mut paths = paths.filter(|path| !is_ignored_file(path));
        let top = paths.next().and_then(|path| Some(path.split_once('/')?.0));
        let top = top.filter(|top| paths.all(|path| is_below(top, path)));
        self.top_folder = top.map(str::to_owned);
        self
    }

    /// What a cache keeps of them, unless one cannot be read.
    pub fn to_file(&self) -> Option<ChecksummedFile> {
        let words = self
            .contents
            .iter()
            .map(|it| Some(it.as_ref().ok()?.to_words()));
        let words: Vec<[u64; 4]> = words.collect::<Option<_>>()?;
        let mut file = ChecksummedFile::default();
        file.put("paths", self.paths.clone().into_bytes()).ok()?;
        file.put("ends", self.ends.clone()).ok()?;
        file.put("contents", words.into_flattened()).ok()?;
        Some(file)
    }

    pub fn from_file(file: &ChecksummedFile) -> Option<Self> {
        let paths = String::from_utf8(file.get("paths").ok()?).ok()?;
        let ends: Vec<u64> = file.get("ends").ok()?;
        let mut contents = Vec::with_capacity(ends.len());
        for &words in file.get::<u64>("contents").ok()?.as_chunks().0 {
            contents.push(Ok(MemberContents::from_words(words)?));
        }
        let is_sound = contents.len() == ends.len()
            && ends.is_sorted()
            && ends.iter().all(|&end| paths.is_char_boundary(end as usize));
        is_sound.then_some(Self {
            paths,
            ends,
            contents,
            top_folder: None,
        })
    }

    fn path(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.paths[start as usize..self.ends[index] as usize]
    }

    /// How many members come first whose paths pass `is_before`.
    fn count_while(&self, is_before: impl Fn(&str) -> bool) -> usize {
        let mut open = 0..self.ends.len();
        while !open.is_empty() {
            let middle = open.start.midpoint(open.end);
            if is_before(self.path(middle)) {
                open.start = middle + 1;
            } else {
                open.end = middle;
            }
        }
        open.start
    }

    /// The path in the archive of a `path` below the dataset's root.
    ///
    /// The top folder is the root. A path may also start with that folder, where it then names
    /// nothing inside it.
    pub fn full_path(&self, path: &str) -> String {
        let Some(top) = &self.top_folder else {
            return path.to_owned();
        };
        if path.is_empty() {
            return top.clone();
        }
        let inside_top = format!("{top}/{path}");
        let starts_with_top = path == top || is_below(top, path);
        if starts_with_top && !self.holds(&inside_top) {
            path.to_owned()
        } else {
            inside_top
        }
    }

    pub fn contents_of(&self, path: &str) -> Result<MemberContents> {
        let Some(index) = self.find(&self.full_path(path)) else {
            let cause = "the archive has no such file";
            return Err(Error::new(ErrorKind::Missing, cause).with_help("check the path"));
        };
        self.contents[index].clone()
    }

    /// Each file below `folder` that is not ignored, with a path that starts with `folder`.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Result<MemberContents>)> {
        let full_folder = self.full_path(folder);
        let inner_start = if full_folder.is_empty() {
            0
        } else {
            full_folder.len() + 1
        };
        let path_start = match folder {
            "" => inner_start,
            _ => full_folder.len() - folder.len(),
        };
        let members = self.in_folder(&full_folder);
        members
            .map(|index| (self.path(index), &self.contents[index]))
            .filter(move |(path, _)| !is_ignored_file(&path[inner_start..]))
            .map(move |(path, contents)| (&path[path_start..], contents))
    }

    fn holds(&self, full_path: &str) -> bool {
        self.find(full_path).is_some() || !self.in_folder(full_path).is_empty()
    }

    fn find(&self, full_path: &str) -> Option<usize> {
        let index = self.count_while(|path| path < full_path);
        (index < self.ends.len() && self.path(index) == full_path).then_some(index)
    }

    fn in_folder(&self, full_folder: &str) -> Range<usize> {
        if full_folder.is_empty() {
            return 0..self.ends.len();
        }
        let prefix = format!("{full_folder}/");
        let is_before = |path: &str| *path < *prefix;
        let end = self.count_while(|path| is_before(path) || path.starts_with(&prefix));
        self.count_while(is_before)..end
    }
}

/// `all` are sorted by their paths.
fn follow_links<'a>(
    all: &'a [ArchiveMember],
    mut member: &'a ArchiveMember,
) -> Result<MemberContents> {
    for _ in 0..MOST_LINKS {
        let target = match &member.kind {
            MemberKind::File(contents) => return Ok(*contents),
            MemberKind::Faulty(fault) => return Err(fault.clone()),
            MemberKind::Link(target) => target.as_ref(),
        };
        match target.map(|target| all.binary_search_by(|it| it.path.cmp(target))) {
            Some(Ok(index)) => member = &all[index],
            _ => break,
        }
    }
    let cause = "this is a link, and it does not lead to a file in the archive";
    Err(Error::new(ErrorKind::Unsupported, cause)
        .with_help("make the archive again with links followed, as by `tar --dereference`"))
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the archive is cut short or damaged ({cause})"))
}

pub(super) fn damaged_by(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    damaged(&error).with_source(error)
}
