//! Drafting a manifest from a folder, in four steps.
//!
//! 1. [`groups`] sorts the files into groups that may be tasks, by their paths alone.
//! 2. [`guess`] reads some files of each group, and guesses its kind.
//! 3. [`affixes`] finds the part of each file's name that is its sample's id.
//! 4. [`splits`] finds the folders and lists that divide those ids into splits.

mod affixes;
mod draft;
mod groups;
mod guess;
mod hint;
mod known;
mod splits;
mod variants;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use self::affixes::Affixes;
pub use self::draft::Draft;
use self::groups::Group;
use self::guess::{Guess, Guesser};
use self::hint::Hint;
use crate::dataset::index::natural_order;
use crate::dataset::pack::MANIFEST;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format;
use crate::io::source::Source;
use crate::reader::ReaderBuilder;

const NORMALIZATION_NOTE: &str =
    "values stay in their stored units; for training, add \"normalization\": \"standardization\"";

impl ReaderBuilder {
    /// Guesses a manifest from the files under the root.
    ///
    /// It reads one file of each task, and all the files of a task that may hold labels.
    pub fn draft_manifest(self) -> Result<Draft> {
        let (source, workers, limits) = self.connect()?;
        let guesser = Guesser {
            source: &*source,
            workers: &workers,
            limits: &limits,
            formats: self.formats(),
        };
        let mut notes = Vec::new();
        let paths = list_files(&*source, &mut notes)?;
        let (groups, guesses) = guess_groups(&paths, &guesser, &mut notes);
        let tasks = match_tasks(&groups, guesses, &mut notes);
        if tasks.entries.is_empty() {
            return Err(nothing_readable(&*source, &notes));
        }

        let mut manifest = json!({"tasks": tasks.entries});
        if tasks.have_gaps() {
            manifest["missing"] = "fill_none".into();
            notes.push(format!(
                "some of the {} samples lack a task, so \"missing\" is \"fill_none\"; \
                 \"drop\" would leave them out",
                tasks.ids.len()
            ));
        }
        let splits = splits::find(&tasks.ids, &paths, &*source, &limits);
        if !splits.is_empty() {
            manifest["splits"] = splits.into();
        }
        notes.push(NORMALIZATION_NOTE.to_owned());
        Ok(Draft { manifest, notes })
    }
}

/// The paths of all files but the manifest, in natural order.
fn list_files(source: &dyn Source, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    source.list("", &mut |file| match file {
        Ok(file) if file.path == MANIFEST => {}
        Ok(file) => paths.push(file.path.to_owned()),
        Err(error) => notes.push(format!("mend this first: {}", error.headline())),
    })?;
    paths.sort_unstable_by(|a, b| natural_order(a, b));
    Ok(paths)
}

/// The groups that can be read, and the guess for each.
///
/// The photos say what a sample is and the rest is matched to them, so they come first.
fn guess_groups(
    paths: &[String],
    guesser: &Guesser<'_>,
    notes: &mut Vec<String>,
) -> (Vec<Group>, Vec<Guess>) {
    let mut guessed = Vec::new();
    for group in groups::find(paths) {
        let paths: Vec<&str> = group.files.iter().map(|file| &*file.path).collect();
        match guesser.guess(&group.name, &paths) {
            Ok(guess) => guessed.push((group, guess)),
            Err(error) => {
                let mut note = format!("{}: left out: {}", group.name, error.headline());
                if let Some(help) = error.help() {
                    note += &format!("; {help}");
                }
                notes.push(note);
            }
        }
    }
    guessed.sort_by_key(|(group, guess)| {
        let is_rgb = guess.kind() == "rgb";
        let is_named_photo = Hint::of(&group.name) == Some(Hint::Photo);
        Reverse((is_rgb, group.files.len(), is_named_photo))
    });
    guessed.into_iter().unzip()
}

/// The tasks of a draft.
#[derive(Default)]
struct Tasks {
    /// Each task's keys, by its name.
    entries: Map<String, Value>,
    /// The ids that any task has.
    ids: BTreeSet<String>,
    /// How many files each task has.
    file_counts: Vec<usize>,
}

/// A task for each group whose ids match those of the first.
fn match_tasks(groups: &[Group], guesses: Vec<Guess>, notes: &mut Vec<String>) -> Tasks {
    let mut tasks = Tasks::default();
    let matches = affixes::matching(groups);
    for ((group, guess), affixes) in groups.iter().zip(guesses).zip(matches) {
        notes.push(match affixes {
            Some(affixes) => tasks.add(group, guess, affixes),
            None => format!(
                "{}: left out, since no name like {:?} matches one like {:?}",
                group.name, group.files[0].path, groups[0].files[0].path
            ),
        });
    }
    tasks
}

impl Tasks {
    /// Adds a group as a task, and returns the note about it.
    fn add(&mut self, group: &Group, guess: Guess, affixes: Affixes<'_>) -> String {
        let name = self.free_name(&group.name);
        let mut note = format!("{name}: {} from {} files", guess.kind(), group.files.len());
        if let Some(doubt) = guess.doubt {
            note += &format!("; {doubt}");
        }

        let mut keys = guess.keys;
        let is_default_layout = group.is_whole_folder && name == group.name && affixes.is_empty();
        if !is_default_layout {
            let Affixes { prefix, suffix } = affixes;
            let pattern = format!("{}{prefix}{{id}}{suffix}.{}", group.folder, group.extension);
            // People write "files" right after "kind".
            keys.shift_insert(1, "files".to_owned(), pattern.into());
        }
        self.entries.insert(name, keys.into());

        for file in &group.files {
            if let Some(id) = affixes.id(&file.stem) {
                self.ids.insert(match file.outer_folder.as_str() {
                    "" => id.to_owned(),
                    outer_folder => format!("{outer_folder}/{id}"),
                });
            }
        }
        self.file_counts.push(group.files.len());
        note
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

    /// Whether some sample lacks some task.
    fn have_gaps(&self) -> bool {
        self.file_counts.iter().any(|&files| files < self.ids.len())
    }
}

fn nothing_readable(source: &dyn Source, notes: &[String]) -> Error {
    let mut cause = "there are no files that can be read".to_owned();
    for note in notes {
        cause += &format!(" ({note})");
    }
    Error::new(ErrorKind::Missing, cause)
        .in_file(source.locate(""))
        .with_help(format!(
            "the formats are {}",
            format::BUILT_IN_FORMATS.extensions()
        ))
}
