//! Writing a task's `files`. Each way to write them is tried with the matcher that will read them.

use std::collections::{HashMap, HashSet};

use super::pairing::Part;
use crate::dataset::index::{FOLDER, FOLDERS, Pattern};
use crate::io::format::{Formats, Precedence};

/// No more outer folders than this are named one by one.
const MOST_NAMED_FOLDERS: usize = 16;

/// Patterns that give all files of a group their ids.
pub(super) struct Patterns {
    pub list: Vec<String>,
    /// A file of no concern that they match too, as `{id}.png` matches `0_mask.png`.
    pub intruder: Option<String>,
}

/// The simplest patterns that match just these files, or else some that match more.
pub(super) fn find(part: &Part<'_>, paths: &[&str], formats: &Formats) -> Option<Patterns> {
    let files = part.group.files.iter();
    let ids = files.map(|file| Some((file.path, part.affixes.id(file)?)));
    let trial = Trial {
        ids: ids.collect::<Option<_>>()?,
        paths,
        formats,
    };
    let mut inexact = None;
    for stems in stems(part) {
        for extensions in extensions(part) {
            let mut list = Vec::new();
            for stem in &stems {
                for extension in &extensions {
                    list.push(format!("{stem}.{extension}"));
                }
            }
            match trial.run(list) {
                Some(exact) if exact.intruder.is_none() => return Some(exact),
                Some(patterns) => inexact = Some(patterns),
                None => {}
            }
        }
    }
    inexact
}

/// The ways to write all but the extension, the simplest first.
fn stems(Part { group, affixes }: &Part<'_>) -> Vec<Vec<String>> {
    let start = &group.place.start;
    let name = affixes.pattern();
    let without_outer = vec![format!("{start}{name}")];
    let Some(after) = &group.place.after_outer else {
        return vec![without_outer];
    };
    let with = |wildcard: &str| format!("{start}{wildcard}{after}{name}");
    let folders = group.outer_folders();
    let are_deep = folders.iter().any(|folder| folder.contains('/'));

    let mut ways = Vec::new();
    if after == "/" && !affixes.has_prefix() {
        ways.push(without_outer);
    }
    ways.push(vec![with(if are_deep { FOLDERS } else { FOLDER })]);
    if folders.len() <= MOST_NAMED_FOLDERS {
        let named = folders
            .iter()
            .map(|folder| with(&format!("{{folder={folder}}}")));
        ways.push(named.collect());
    }
    ways
}

/// The ways to write the extension, the simplest first.
fn extensions<'a>(part: &Part<'a>) -> Vec<Vec<&'a str>> {
    let mut extensions: Vec<_> = part.group.extensions().into_iter().collect();
    extensions.sort_unstable();
    match extensions.len() {
        1 => vec![extensions],
        _ => vec![vec!["*"], extensions],
    }
}

struct Trial<'a> {
    /// The id that each file of the group should get.
    ids: HashMap<&'a str, String>,
    paths: &'a [&'a str],
    formats: &'a Formats,
}

impl Trial<'_> {
    /// `None` if a file is missed or gets another id, or two files get one id.
    fn run(&self, list: Vec<String>) -> Option<Patterns> {
        let mut found = HashSet::with_capacity(self.ids.len());
        let mut own_count = 0;
        let mut intruder = None;
        for text in &list {
            let pattern = Pattern::new(text, self.formats).ok()?;
            let folder = pattern.folder();
            for &path in self.paths.iter().filter(|path| path.starts_with(folder)) {
                let Some(matched) = pattern.find(path) else {
                    continue;
                };
                if pattern.is_open() && self.formats.precedence(path) != Some(Precedence::Primary) {
                    // Whether it takes such a picture depends on the other files of its id.
                    if self.formats.is_picture(path) {
                        return None;
                    }
                    continue;
                }
                let id = matched.id();
                match self.ids.get(path) {
                    Some(wanted) if *wanted == id => own_count += 1,
                    Some(_) => return None,
                    None => intruder = intruder.or(Some(path)),
                }
                if !found.insert(id) {
                    return None;
                }
            }
        }
        let intruder = intruder.map(str::to_owned);
        (own_count == self.ids.len()).then_some(Patterns { list, intruder })
    }
}
