//! A label or a caption for each photo, from small files beside it or from the name of its folder.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::guess::{FileAccess, Guess, Kind};
use super::names::{self, Hint};
use super::tables::LabelCensus;
use super::tasks::DraftTasks;
use super::unmatched::UnmatchedFiles;
use crate::dataset::Dataset;
use crate::dataset::search::Pattern;
use crate::error::Result;
use crate::io::source::{TreeFile, extension_start, is_below};
use crate::io::table::Cell;
use crate::io::text;
use crate::task::ID;

/// This many text files tell whether they are captions.
const JUDGED_FILES: usize = 8;

/// Folders for the photos that have no label.
const NO_CLASS: [&str; 3] = ["unknown", "unlabeled", "unlabelled"];

/// The files that have a picture's name with another extension.
#[derive(Default)]
pub(super) struct Sidecars<'a> {
    labels: Vec<&'a str>,
    captions: Vec<&'a str>,
}

pub(super) fn stem(path: &str) -> &str {
    &path[..extension_start(path)]
}

pub(super) fn text_of(path: &str, access: &FileAccess<'_>) -> Result<String> {
    let bytes = access
        .source
        .read(TreeFile::at(path), access.limits.array())?;
    Ok(text::decode(&bytes)?.into_owned())
}

impl<'a> Sidecars<'a> {
    pub fn find(paths: &'a [String], access: &FileAccess<'_>) -> Self {
        let all = || paths.iter().map(String::as_str);
        let pictures = all().filter(|path| access.formats.is_picture(path));
        let stems: HashSet<&str> = pictures.map(stem).collect();
        let with = |extension: &str| {
            let is_one = |path: &&str| path.ends_with(extension) && stems.contains(stem(path));
            Vec::from_iter(all().filter(is_one))
        };
        // Cameras, poses and boxes are text files too.
        let is_prose = |path: &&str| {
            let text = text_of(path, access).unwrap_or_default();
            let count = |is_one: fn(char) -> bool| text.chars().filter(|&it| is_one(it)).count();
            count(char::is_alphabetic) > 2 * count(char::is_numeric)
        };
        let mut captions = with(".txt");
        let judged = &captions[..captions.len().min(JUDGED_FILES)];
        if 2 * judged.iter().filter(|path| is_prose(path)).count() <= judged.len() {
            captions.clear();
        }
        let labels = with(".cls");
        Self { labels, captions }
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.labels.iter().chain(&self.captions).copied()
    }

    /// Adds their tasks, with the patterns of the photos. It gives the files that it has used.
    pub fn add(&self, tasks: &mut DraftTasks, access: &FileAccess<'_>) -> Result<Vec<&'a str>> {
        let mut labels = LabelCensus::default();
        let read = |index: usize| Ok(text_of(self.labels[index], access).unwrap_or_default());
        access
            .workers
            .run("reading labels", self.labels.len(), read, |_, text| {
                labels.add(Cell::Text(text.trim().to_owned()));
                Ok(())
            })?;
        let mut used = Vec::new();
        for (name, guess, paths) in [
            ("label", labels.guess(), &self.labels),
            ("caption", Some(Guess::new(Kind::Text)), &self.captions),
        ] {
            if let (Some(guess), Some(first)) = (guess, paths.first())
                && let Some(patterns) = patterns_like_photos(first, str::to_owned, tasks, access)
            {
                tasks.add(name, guess, &patterns, paths.len());
                used.extend(paths);
            }
        }
        Ok(used)
    }
}

/// The patterns of the first task whose files, once `moved`, lie beside `path`. They get the
/// extension of that.
pub(super) fn patterns_like_photos(
    path: &str,
    moved: fn(&str) -> String,
    tasks: &DraftTasks,
    access: &FileAccess<'_>,
) -> Option<Vec<String>> {
    let extension = &path[extension_start(path)..];
    let matches =
        |it: &String| Pattern::new(it, access.formats).is_ok_and(|it| it.find(path).is_some());
    tasks.entries.iter().find_map(|(name, guess)| {
        let own = guess
            .spec
            .files
            .clone()
            .unwrap_or_else(|| vec![format!("{name}/{ID}.*")]);
        let mut patterns = Vec::from_iter(own.iter().map(|it| moved(stem(it)) + extension));
        patterns.dedup();
        patterns.iter().any(matches).then_some(patterns)
    })
}

/// Patterns for all pictures, if one folder of photos has become the only task, and the folders
/// beside it were left out since their files have other names.
pub(super) fn over_class_folders(
    tasks: &DraftTasks,
    paths: &[String],
    unmatched: &UnmatchedFiles<'_>,
    access: &FileAccess<'_>,
) -> Option<Vec<String>> {
    let is_picture = |path: &&str| access.formats.is_picture(path);
    let pictures = || paths.iter().map(String::as_str).filter(is_picture);
    let could_be_a_class = |path: &str| {
        let folder = names::file_name(names::folder_of(path));
        !folder.is_empty() && Hint::of(folder).is_none()
    };
    let has_lost_pictures = unmatched.unused().iter().any(is_picture);
    let is_sidecar = |guess: &&Guess| {
        matches!(
            guess.kind,
            Kind::Label { .. } | Kind::Text | Kind::Objects(_)
        )
    };
    let others = tasks.entries.values().filter(|guess| !is_sidecar(guess));
    if others.count() != 1 || !has_lost_pictures || !pictures().all(could_be_a_class) {
        return None;
    }
    for_all_pictures(paths, access)
}

pub(super) fn for_all_pictures(paths: &[String], access: &FileAccess<'_>) -> Option<Vec<String>> {
    let pictures = || {
        paths
            .iter()
            .map(String::as_str)
            .filter(|it| access.formats.is_picture(it))
    };
    let mut shared = names::folder_of(names::folder_of(pictures().next()?));
    while !shared.is_empty() && !pictures().all(|path| is_below(shared, names::folder_of(path))) {
        shared = names::folder_of(shared);
    }
    let slash = if shared.is_empty() { "" } else { "/" };
    let extensions = pictures().map(|path| path[extension_start(path)..].to_lowercase());
    let pattern = |extension| format!("{shared}{slash}{ID}{extension}");
    Some(
        BTreeSet::from_iter(extensions)
            .into_iter()
            .map(pattern)
            .collect(),
    )
}

/// Adds a label if the photos are the only task, and lie in folders that seem to be classes.
pub(super) fn add_class_folders(dataset: &Dataset, tasks: &mut DraftTasks) {
    let are_photos = tasks.entries.values().all(|guess| guess.kind == Kind::Rgb);
    let has_no_hints = tasks.entries.keys().all(|name| Hint::of(name).is_none());
    if !are_photos || !tasks.archives.is_empty() {
        return;
    }
    if tasks.entries.len() > 1 {
        if has_no_hints {
            tasks.notes.push(format!(
                "not sure: the files in the folders have like names, so each folder is taken for a \
                 task; if they are classes, keep one task with \"files\": \"{ID}.*\", and add a \
                 \"label\" with \"from_folder\": true"
            ));
        }
        return;
    }
    let mut parents_by_name = BTreeMap::<&str, BTreeSet<&str>>::new();
    for folder in dataset.index.ids.iter().map(names::folder_of) {
        // The photos of a test set may lie in no class.
        let name = names::file_name(folder);
        let is_no_class = NO_CLASS.contains(&name.to_lowercase().as_str());
        if !folder.is_empty() && !is_no_class && names::split_named(name).is_none() {
            let parents = parents_by_name.entry(name).or_default();
            parents.insert(names::folder_of(folder));
        }
    }
    let is_split = |parent: &&str| names::split_named(names::file_name(parent)).is_some();
    let is_in_splits = |parents: &BTreeSet<&str>| parents.len() > 1 && parents.iter().all(is_split);
    let is_synset =
        |name: &str| name.len() == 9 && name.strip_prefix('n').is_some_and(names::is_number);
    let is_a_word = |name: &&str| is_synset(name) || !name.contains(char::is_numeric);
    let are_frames = dataset
        .index
        .ids
        .iter()
        .any(|id| id.to_lowercase().contains("frame"));
    let are_words = parents_by_name.keys().all(is_a_word) && !are_frames;
    // In the order of their bytes, as torchvision's `ImageFolder` numbers them.
    let classes = Vec::from_iter(parents_by_name.keys().copied());
    let last_folders = dataset
        .index
        .ids
        .iter()
        .map(|id| names::file_name(names::folder_of(id)));
    let others =
        last_folders.filter(|name| !name.is_empty() && !parents_by_name.contains_key(name));
    let others = Vec::from_iter(BTreeSet::from_iter(others));
    if classes.len() < 2 {
        return;
    }
    if !(are_words || parents_by_name.values().all(is_in_splits)) {
        if classes.iter().all(|name| names::is_number(name)) {
            let note = "if the numbered folders are classes, add a \"label\" with \"from_folder\"";
            tasks.notes.push(note.to_owned());
        }
        return;
    }
    let mut guess = Guess::new(Kind::Label {
        classes: classes.into(),
        multiple: None,
        separator: None,
        ignore: (!others.is_empty()).then(|| others.into()),
    });
    guess.spec.from_folder = Some(true);
    guess.add_caveat("remove it if the folders are scenes or tasks, and no classes");
    tasks.add_from("label", guess, "the folders of the photos");
}
