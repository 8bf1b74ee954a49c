//! Finding the files that many samples share: the camera of a scene, or its table of poses.

use std::collections::{BTreeMap, HashSet};

use super::guess::{self, FileAccess, Kind, Outcome};
use super::names::{self, Hint};
use super::tasks::DraftTasks;
use super::tree::MOST_TASKS_IN_FOLDER;
use super::unmatched::UnmatchedFiles;
use crate::dataset::search::{FOLDER, FOLDERS, Pattern};
use crate::error::Result;

/// Files whose paths differ only in the folder of ids that each is for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Template<'a> {
    before: &'a str,
    wildcard: &'static str,
    after: &'a str,
}

/// Adds a task for each kind of shared file among those that are still unused.
pub(super) fn add<'a>(
    tasks: &mut DraftTasks,
    paths: &[String],
    access: &FileAccess<'_>,
    unmatched: &mut UnmatchedFiles<'a>,
) -> Result<()> {
    if tasks.entries.is_empty() {
        return Ok(());
    }
    let mut templates = BTreeMap::<_, Vec<_>>::new();
    for path in unmatched.unused() {
        if let Some((stem, _)) = access.formats.split(path)
            && !access.formats.is_picture(path)
            && is_named_after_cameras(stem)
        {
            let template = Template::of(path, stem, &tasks.folders_of_ids);
            templates.entry(template).or_default().push(path);
        }
    }
    let templates = without_orphans(templates);
    for (template, files) in templates.into_iter().take(MOST_TASKS_IN_FOLDER) {
        let name = template.name();
        let Outcome::Guessed(mut guess) = guess::guess(access, &name, &files)? else {
            continue;
        };
        let is_table = guess.is_table();
        if matches!(guess.kind, Kind::Pose { .. }) && !is_table {
            let cause = "one pose for many samples is taken for the place of a camera in its rig";
            unmatched.explain(files, cause.to_owned());
            continue;
        }
        let pattern = template.pattern();
        if !guess.kind.is_camera_or_pose() || is_ambiguous(&pattern, paths, access) {
            continue;
        }
        if !is_table {
            guess.add_caveat(template.audience());
        }
        tasks.add(&name, *guess, &[pattern], files.len());
        unmatched.mark_used(files);
    }
    Ok(())
}

/// Whether the name of a file or of its folder has a word for cameras or poses.
fn is_named_after_cameras(stem: &str) -> bool {
    let has_such_word = |path: &str| {
        names::words(path).any(|word| {
            let word = &path[word];
            matches!(Hint::of(word), Some(Hint::Camera | Hint::Pose)) || matches!(word, "K" | "cam")
        })
    };
    has_such_word(stem) || has_such_word(names::folder_of(stem))
}

/// Drops the files that seem to be for all samples only because their own samples are not here.
///
/// Such a file has others like it, whose names differ at most in their numbers.
fn without_orphans<'a>(
    mut templates: BTreeMap<Template<'a>, Vec<&'a str>>,
) -> BTreeMap<Template<'a>, Vec<&'a str>> {
    let likeness = |path: &str| names::without_digits(names::file_name(path));
    let mut counts = BTreeMap::<_, usize>::new();
    for path in templates.values().flatten() {
        *counts.entry(likeness(path)).or_default() += 1;
    }
    templates.retain(|template, files| {
        !template.wildcard.is_empty() || counts[&likeness(files[0])] == 1
    });
    templates
}

/// Whether the matcher refuses the pattern, or finds two files for one folder.
fn is_ambiguous(pattern: &str, paths: &[String], access: &FileAccess<'_>) -> bool {
    let Ok(pattern) = Pattern::new(pattern, access.formats) else {
        return true;
    };
    let mut folders = HashSet::new();
    let mut matches = paths.iter().filter_map(|path| pattern.find(path));
    matches.any(|matched| !folders.insert(matched.folder)) || folders.is_empty()
}

impl<'a> Template<'a> {
    /// The longest run of names in `stem` that is a folder of ids becomes the wildcard.
    pub fn of(path: &'a str, stem: &str, folders_of_ids: &HashSet<String>) -> Self {
        let slashes = || stem.match_indices('/').map(|(slash, _)| slash);
        let mut longest = 0..0;
        for start in [0].into_iter().chain(slashes().map(|slash| slash + 1)) {
            for end in slashes().chain([stem.len()]) {
                if end > start + longest.len() && folders_of_ids.contains(&stem[start..end]) {
                    longest = start..end;
                }
            }
        }
        let wildcard = match &stem[longest.clone()] {
            "" => "",
            folder if folder.contains('/') => FOLDERS,
            _ => FOLDER,
        };
        Self {
            before: &path[..longest.start],
            wildcard,
            after: &path[longest.end..],
        }
    }

    pub fn pattern(&self) -> String {
        [self.before, self.wildcard, self.after].concat()
    }

    /// The file's name, with its folder's if it says nothing of cameras itself.
    fn name(&self) -> String {
        let path = [self.before, self.after].concat();
        let stem = path.rsplit_once('.').map_or(&*path, |(stem, _)| stem);
        let name = names::file_name(stem);
        if is_named_after_cameras(name) {
            return name.to_owned();
        }
        names::join_name([names::file_name(names::folder_of(stem)), name])
    }

    fn audience(&self) -> &'static str {
        match self.wildcard {
            "" => "all samples share it",
            _ => "the samples of a folder share one",
        }
    }
}
