//! An archive's table of contents, seen as a tree of files.

use std::ops::Range;

use super::zip::ZipEntry;
use crate::error::{Error, ErrorKind, Result};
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

/// Where a file's bytes are.
pub(super) enum MemberContents {
    #[cfg_attr(not(feature = "tar"), allow(dead_code))]
    Plain(Range<u64>),
    Zipped(ZipEntry),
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

pub(super) struct Members {
    /// Sorted by path.
    members: Vec<ArchiveMember>,
    /// The one folder that holds all but ignored files, if there is one.
    top_folder: Option<String>,
}

impl Members {
    pub fn new(mut members: Vec<ArchiveMember>) -> Self {
        // Of two members with one path the later counts, as when the archive is unpacked.
        members.reverse();
        members.sort_by(|a, b| a.path.cmp(&b.path));
        members.dedup_by(|a, b| a.path == b.path);
        Self {
            top_folder: top_folder_of(&members),
            members,
        }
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

    pub fn contents_of(&self, path: &str) -> Result<&MemberContents> {
        let Some(member) = self.find(&self.full_path(path)) else {
            let cause = "the archive has no such file";
            return Err(Error::new(ErrorKind::Missing, cause).with_help("check the path"));
        };
        self.follow_links(member)
    }

    /// Each file below `folder` that is not ignored, with a path that starts with `folder`.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&str, Result<&MemberContents>)> {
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
        self.in_folder(&full_folder)
            .iter()
            .filter(move |member| !is_ignored_file(&member.path[inner_start..]))
            .map(move |member| (&member.path[path_start..], self.follow_links(member)))
    }

    fn holds(&self, full_path: &str) -> bool {
        self.find(full_path).is_some() || !self.in_folder(full_path).is_empty()
    }

    fn find(&self, full_path: &str) -> Option<&ArchiveMember> {
        let found = self
            .members
            .binary_search_by(|member| (*member.path).cmp(full_path));
        Some(&self.members[found.ok()?])
    }

    fn in_folder(&self, full_folder: &str) -> &[ArchiveMember] {
        if full_folder.is_empty() {
            return &self.members;
        }
        let prefix = format!("{full_folder}/");
        let start = self
            .members
            .partition_point(|member| *member.path < *prefix);
        let rest = &self.members[start..];
        &rest[..rest.partition_point(|member| member.path.starts_with(&prefix))]
    }

    fn follow_links<'a>(&'a self, mut member: &'a ArchiveMember) -> Result<&'a MemberContents> {
        for _ in 0..MOST_LINKS {
            let target = match &member.kind {
                MemberKind::File(contents) => return Ok(contents),
                MemberKind::Faulty(fault) => return Err(fault.clone()),
                MemberKind::Link(target) => target.as_deref().and_then(|target| self.find(target)),
            };
            match target {
                Some(target) => member = target,
                None => break,
            }
        }
        let cause = "this is a link, and it does not lead to a file in the archive";
        Err(Error::new(ErrorKind::Unsupported, cause)
            .with_help("make the archive again with links followed, as by `tar --dereference`"))
    }
}

fn top_folder_of(members: &[ArchiveMember]) -> Option<String> {
    let paths = members.iter().map(|member| &*member.path);
    let mut paths = paths.filter(|path| !is_ignored_file(path));
    let (top, _) = paths.next()?.split_once('/')?;
    paths
        .all(|path| is_below(top, path))
        .then(|| top.to_owned())
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the archive is cut short or damaged ({cause})"))
}

pub(super) fn damaged_by(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    damaged(&error).with_source(error)
}
