//! Keeping count of the files that a draft does not use, so that its notes name them all.

use std::collections::{BTreeMap, HashSet};

use super::names;
use super::tree::FileGroup;
use crate::io::format::Formats;

/// The way out, wherever the guess of the layout may be wrong.
pub(super) const GIVE_PATTERNS: &str =
    "name each task's files with --task NAME=PATTERN, as in --task 'depth=gt/{id}.png'";

/// Only this many reasons get a note each. The files of the others are counted by extension.
const MOST_REASONS: usize = 16;

/// The files that no task or split has taken yet.
pub(super) struct UnmatchedFiles<'a> {
    paths: &'a [String],
    formats: &'a Formats,
    used: HashSet<&'a str>,
    reasons: Vec<UnmatchedReason<'a>>,
}

/// Why some files were left out. A later step may yet find a use for them.
struct UnmatchedReason<'a> {
    paths: Vec<&'a str>,
    cause: String,
}

impl<'a> UnmatchedFiles<'a> {
    pub fn new(paths: &'a [String], formats: &'a Formats) -> Self {
        Self {
            paths,
            formats,
            used: HashSet::with_capacity(paths.len()),
            reasons: Vec::new(),
        }
    }

    pub fn mark_used(&mut self, paths: impl IntoIterator<Item = &'a str>) {
        self.used.extend(paths);
    }

    pub fn leave_out(&mut self, group: &FileGroup<'a>, cause: String) {
        self.explain(group.paths(), cause);
    }

    /// A later reason for a file takes the place of an earlier one.
    pub fn explain(&mut self, paths: Vec<&'a str>, cause: String) {
        match self.reasons.last_mut() {
            // Single files, such as the preview of each scene, share a note.
            Some(last) if paths.len() == 1 && last.cause == cause => last.paths.extend(paths),
            _ => self.reasons.push(UnmatchedReason { paths, cause }),
        }
    }

    pub fn unused(&self) -> Vec<&'a str> {
        let paths = self.paths.iter().map(String::as_str);
        paths.filter(|path| !self.used.contains(path)).collect()
    }

    /// A note for each reason, and one for each extension of the other unused files.
    pub fn notes(mut self) -> Vec<String> {
        let mut notes = Vec::new();
        for mut reason in std::mem::take(&mut self.reasons).into_iter().rev() {
            reason.paths.retain(|path| !self.used.contains(path));
            if !reason.paths.is_empty() && notes.len() < MOST_REASONS {
                let files = some_files(&reason.paths, "files");
                notes.push(format!("left out: {files}; {}", reason.cause));
                self.used.extend(reason.paths);
            }
        }
        notes.reverse();

        let mut by_extension = BTreeMap::<_, Vec<_>>::new();
        for path in self.unused() {
            let extension = names::file_name(path).rsplit_once('.');
            let extension = extension.map_or("", |(_, extension)| extension);
            by_extension
                .entry(extension.to_lowercase())
                .or_default()
                .push(path);
        }
        for (extension, paths) in by_extension {
            let files = match extension.as_str() {
                "" => some_files(&paths, "files without an extension"),
                _ => some_files(&paths, &format!(".{extension} files")),
            };
            let cause = match self.formats.split(paths[0]) {
                Some(_) => "no task was found for that",
                None => "that format is not read",
            };
            notes.push(format!("passed over: {files}; {cause}"));
        }
        notes
    }
}

/// A few paths in full, or else their number with the first and the last.
fn some_files(paths: &[&str], what: &str) -> String {
    match paths {
        [first, _, _, .., last] => format!("{} {what}, from {first} to {last}", paths.len()),
        few => few.join(", "),
    }
}
