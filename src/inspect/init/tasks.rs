//! The tasks of a draft, with a note on each.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::guess::Guess;
use super::hint::{self, Hint};
use super::leftovers::Leftovers;
use super::pairing::{Paired, Part};
use super::patterns;
use super::tree::words;
use crate::io::format::Formats;
use crate::wording::counted;

const BACKWARD_FLOW: &str = "by its name it points into the previous frame, but flow is taken \
    to point into the next, and \"to\" can only name another view; leave it out unless all frames \
    get the same transforms";

#[derive(Default)]
pub(super) struct Tasks {
    /// Each task's keys, by its name.
    pub entries: Map<String, Value>,
    pub notes: Vec<String>,
    /// Every folder that some id of the first task lies in.
    pub folders_of_ids: HashSet<String>,
    /// Whether a pattern also matches files that are no samples.
    pub has_intruders: bool,
    /// The tasks in which some files hold another sort of thing than most.
    pub with_unlike_files: Vec<String>,
}

impl Tasks {
    /// Adds a task that has a file for each sample, if a pattern can say which.
    pub fn add_paired<'a>(
        &mut self,
        Paired { mut guess, parts }: Paired<'a>,
        paths: &[&str],
        formats: &Formats,
        leftovers: &mut Leftovers<'a>,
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
                let Some(patterns) = patterns::find(part, paths, formats) else {
                    let cause = "no pattern gives these files the ids of the other tasks";
                    leftovers.leave_out(&part.group, cause.to_owned());
                    continue;
                };
                if let Some(intruder) = patterns.intruder {
                    self.has_intruders = true;
                    let doubt = format!("its pattern cannot help matching {intruder} too");
                    guess = guess.with_doubt(doubt);
                }
                files.extend(patterns.list);
            }
            if self.entries.is_empty() {
                self.note_folders_of_ids(part);
            }
            file_count += part.group.files.len();
            leftovers.mark_used(part.group.paths());
        }
        if file_count > 0 {
            self.add(&name, guess, &files, file_count);
        }
    }

    fn is_default_layout(&self, parts: &[Part<'_>]) -> bool {
        let [Part { group, affixes }] = parts else {
            return false;
        };
        group.is_whole_folder && affixes.is_empty() && !self.entries.contains_key(&group.name)
    }

    fn note_folders_of_ids(&mut self, Part { group, affixes }: &Part<'_>) {
        for id in group.files.iter().filter_map(|file| affixes.id(file)) {
            let mut folder = words::folder_of(&id);
            while !folder.is_empty() && !self.folders_of_ids.contains(folder) {
                self.folders_of_ids.insert(folder.to_owned());
                folder = words::folder_of(folder);
            }
        }
    }

    /// Adds a task, and any others that lie in the same files. No `files` is the default layout.
    pub fn add(&mut self, name: &str, mut guess: Guess, files: &[String], file_count: usize) {
        let is_backward = names_backward(name) || files.iter().any(|it| names_backward(it));
        if guess.kind() == "flow" && is_backward {
            guess = guess.with_doubt(BACKWARD_FLOW);
        }
        let own_name = self.free_name(name);
        if guess.has_unlike_files {
            self.with_unlike_files.push(own_name.clone());
        }
        let source = counted(file_count, "file");
        let mut note = format!("{own_name}: {} from {source}", guess.kind());
        for doubt in guess.doubts {
            note += &format!("; {doubt}");
        }
        self.notes.push(note);

        let mut keys = guess.keys;
        if !files.is_empty() {
            let patterns: Value = match files {
                [only] => only.as_str().into(),
                several => several.into(),
            };
            // People write "files" right after "kind".
            keys.shift_insert(1, "files".to_owned(), patterns);
        }
        self.entries.insert(own_name, keys.into());
        // The default layout has room for only one task in a folder.
        if !files.is_empty() {
            for (other_name, other) in guess.other_arrays {
                self.add(&other_name, other, files, file_count);
            }
        }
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

    pub fn has_kind(&self, kind: &str) -> bool {
        self.entries.values().any(|keys| keys["kind"] == kind)
    }
}

/// A name from the task's key, unless that of its files says as much.
fn name_from_key(name_of_files: &str, guess: &Guess) -> Option<String> {
    let key = guess.keys.get("key")?.as_str()?;
    let key_tells_more = Hint::of(key).is_some() || !guess.other_arrays.is_empty();
    (key_tells_more && Hint::of(name_of_files).is_none()).then(|| hint::name_of_key(key))
}

/// Whether a name tells of flow that points into an earlier frame.
fn names_backward(name: &str) -> bool {
    let short_words = [
        "bw", "bwd", "back", "past", "prev", "previous", "rev", "inv",
    ];
    let long_words = ["backward", "reverse", "inverse", "bflow", "bwflow"];
    let is_backward = |word: &str| {
        let word = word.to_lowercase();
        short_words.contains(&&*word) || long_words.iter().any(|long| word.contains(long))
    };
    words::words(name).any(|word| is_backward(&name[word]))
}
