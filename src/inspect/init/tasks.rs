//! The tasks of a draft: the name, the patterns and the note of each.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::guess::{Guess, Kind};
use super::names::{self, Hint};
use super::pairing::{PairedGroup, PairedTask};
use super::unmatched::UnmatchedFiles;
use crate::dataset::search::{FOLDER, FOLDERS, Pattern};
use crate::io::format::{Formats, Precedence};
use crate::wording::counted;

/// No more outer folders than this are named one by one.
const MOST_NAMED_FOLDERS: usize = 16;

const BACKWARD_FLOW: &str = "by its name it points into the previous frame, but flow is taken \
    to point into the next, and \"to\" can only name another view; leave it out unless all frames \
    get the same transforms";

#[derive(Default)]
pub(super) struct DraftTasks {
    /// Each task, by its name.
    pub entries: IndexMap<String, Guess>,
    pub notes: Vec<String>,
    /// The patterns of the archives that are seen as folders.
    pub archives: Vec<String>,
    /// Every folder that some id of the first task lies in.
    pub folders_of_ids: HashSet<String>,
    /// Whether a pattern also matches files that are no samples.
    pub has_false_matches: bool,
}

impl DraftTasks {
    /// Adds a task that has a file for each sample, if a pattern can say which.
    pub fn add_paired<'a>(
        &mut self,
        PairedTask { mut guess, parts }: PairedTask<'a>,
        paths: &[&str],
        formats: &Formats,
        unmatched: &mut UnmatchedFiles<'a>,
    ) {
        let group = &parts[0].group;
        let name = match name_from_key(&group.name, &guess) {
            Some(name) if !group.stems_are_ids => name,
            _ => group.name.clone(),
        };
        let is_default_layout =
            self.is_default_layout(&parts) && guess.other_arrays.is_empty() && name == group.name;
        let mut files = Vec::new();
        let mut file_count = 0;
        for part in &parts {
            if !is_default_layout && !part.group.stems_are_ids {
                let Some(patterns) = find_patterns(part, paths, formats) else {
                    let cause = "no pattern gives these files the ids of the other tasks";
                    unmatched.leave_out(&part.group, cause.to_owned());
                    continue;
                };
                if let Some(false_match) = patterns.false_match {
                    self.has_false_matches = true;
                    let caveat = format!("its pattern cannot help matching {false_match} too");
                    guess.add_caveat(caveat);
                }
                files.extend(patterns.list);
            }
            if self.entries.is_empty() {
                self.note_folders_of_ids(part);
            }
            file_count += part.group.files.len();
            unmatched.mark_used(part.group.paths());
        }
        if file_count > 0 {
            self.add(&name, guess, &files, file_count);
        }
    }

    fn is_default_layout(&self, parts: &[PairedGroup<'_>]) -> bool {
        let [PairedGroup { group, affixes }] = parts else {
            return false;
        };
        group.is_whole_folder && affixes.is_empty() && !self.entries.contains_key(&group.name)
    }

    fn note_folders_of_ids(&mut self, PairedGroup { group, affixes }: &PairedGroup<'_>) {
        for id in group.files.iter().filter_map(|file| affixes.id(file)) {
            let mut folder = names::folder_of(&id);
            while !folder.is_empty() && !self.folders_of_ids.contains(folder) {
                self.folders_of_ids.insert(folder.to_owned());
                folder = names::folder_of(folder);
            }
        }
    }

    /// Adds a task, and any others that lie in the same files. No `files` is the default layout.
    pub fn add(&mut self, name: &str, mut guess: Guess, files: &[String], file_count: usize) {
        let is_backward =
            names::suggests_backward(name) || files.iter().any(|it| names::suggests_backward(it));
        if matches!(guess.kind, Kind::Flow { .. }) && is_backward {
            guess.add_caveat(BACKWARD_FLOW);
        }
        let other_arrays = std::mem::take(&mut guess.other_arrays);
        guess.spec.files = (!files.is_empty()).then(|| files.to_vec());
        self.add_from(name, guess, &counted(file_count, "file"));
        // The default layout has room for only one task in a folder.
        if !files.is_empty() {
            for (other_name, other) in other_arrays {
                self.add(&other_name, other, files, file_count);
            }
        }
    }

    /// Adds a task whose keys say where it is, which `source` puts into words.
    pub fn add_from(&mut self, name: &str, guess: Guess, source: &str) {
        let own_name = self.free_name(name);
        let mut note = format!("{own_name}: {} from {source}", guess.kind.name());
        for caveat in &guess.caveats {
            note += &format!("; {caveat}");
        }
        self.notes.push(note);
        self.entries.insert(own_name, guess);
    }

    /// `wanted`, or else the first of `wanted_2`, `wanted_3` and so on that no task has.
    fn free_name(&self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut copy = 1;
        while self.entries.contains_key(&name) {
            copy += 1;
            name = format!("{wanted}_{copy}");
        }
        name
    }

    /// Takes a task out again. `reason` takes the place of its note.
    pub fn withdraw(&mut self, name: &str, reason: String) {
        self.entries.shift_remove(name);
        let start = format!("{name}: ");
        self.notes.retain(|note| !note.starts_with(&start));
        self.notes.push(reason);
    }

    /// A manifest of these tasks alone.
    pub fn to_manifest(&self) -> Value {
        let entry = |(name, guess): (&String, &Guess)| (name.clone(), guess.to_entry());
        let mut manifest = match &self.archives[..] {
            [] => json!({}),
            [only] => json!({"archives": only}),
            several => json!({"archives": several}),
        };
        manifest["tasks"] = Map::from_iter(self.entries.iter().map(entry)).into();
        manifest
    }
}

/// A name from the task's key, unless that of its files says as much.
fn name_from_key(name_of_files: &str, guess: &Guess) -> Option<String> {
    let key = guess.spec.key.as_deref()?;
    let key_tells_more = Hint::of(key).is_some() || !guess.other_arrays.is_empty();
    (key_tells_more && Hint::of(name_of_files).is_none()).then(|| names::name_of_key(key))
}

/// Patterns that give all files of a group their ids.
struct Patterns {
    list: Vec<String>,
    /// A file of no concern that they match too, as `{id}.png` matches `0_mask.png`.
    false_match: Option<String>,
}

/// The simplest patterns that match just these files, or else some that match more.
///
/// Each way to write them is tried with the matcher that will read them.
fn find_patterns(part: &PairedGroup<'_>, paths: &[&str], formats: &Formats) -> Option<Patterns> {
    let files = part.group.files.iter();
    let ids = files.map(|file| Some((file.path, part.affixes.id(file)?)));
    let test = PatternTest {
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
            match test.run(list) {
                Some(exact) if exact.false_match.is_none() => return Some(exact),
                Some(patterns) => inexact = Some(patterns),
                None => {}
            }
        }
    }
    inexact
}

/// The ways to write all but the extension, the simplest first.
fn stems(PairedGroup { group, affixes }: &PairedGroup<'_>) -> Vec<Vec<String>> {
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
fn extensions<'a>(part: &PairedGroup<'a>) -> Vec<Vec<&'a str>> {
    let mut extensions: Vec<_> = part.group.extensions().into_iter().collect();
    extensions.sort_unstable();
    match extensions.len() {
        1 => vec![extensions],
        _ => vec![vec!["*"], extensions],
    }
}

struct PatternTest<'a> {
    /// The id that each file of the group should get.
    ids: HashMap<&'a str, String>,
    paths: &'a [&'a str],
    formats: &'a Formats,
}

impl PatternTest<'_> {
    /// `None` if a file is missed or gets another id, or two files get one id.
    fn run(&self, list: Vec<String>) -> Option<Patterns> {
        let mut found = HashSet::with_capacity(self.ids.len());
        let mut own_count = 0;
        let mut false_match = None;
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
                    None => false_match = false_match.or(Some(path)),
                }
                if !found.insert(id) {
                    return None;
                }
            }
        }
        let false_match = false_match.map(str::to_owned);
        (own_count == self.ids.len()).then_some(Patterns { list, false_match })
    }
}
