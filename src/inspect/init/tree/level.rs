//! The folders at one level of the tree, and the evidence of what they stand for.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::group::{MOST_TASKS_IN_FOLDER, NamedFile, runs};
use crate::inspect::init::names::{self, Hint, SEPARATORS, SplitWord};

/// A folder's contents are judged by this many runs of neighbouring files, each this long.
const RUN: usize = 12;

/// The files below one place. The same level of all scenes and splits counts as one.
pub(super) struct Level<'a> {
    pub folders: Vec<TreeFolder<'a>>,
    /// The files that are in none of the folders.
    pub loose: Vec<NamedFile<'a>>,
}

pub(super) struct TreeFolder<'a> {
    /// A `*` in it stands for the name of the outer folder.
    pub name: Cow<'a, str>,
    pub hint: Option<Hint>,
    /// Their stems still start with this folder.
    pub files: Vec<NamedFile<'a>>,
}

/// For each folder of a level that is a split, a scene or a sample, the part of its name that goes
/// into ids.
pub(super) type Collections = Vec<Option<Range<usize>>>;

/// Hints without repeats.
#[derive(Default)]
pub(super) struct Hints(Vec<Option<Hint>>);

impl Hints {
    fn add(&mut self, hint: Option<Hint>) {
        if !self.0.contains(&hint) {
            self.0.push(hint);
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl<'a> TreeFolder<'a> {
    pub fn is_only_text(&self) -> bool {
        self.files.iter().all(NamedFile::is_text)
    }

    pub fn contents(&self) -> Vec<NamedFile<'a>> {
        self.files.iter().map(|file| file.entered()).collect()
    }

    fn some_contents(&self) -> impl Iterator<Item = NamedFile<'a>> {
        runs(&self.files, RUN, RUN).map(|file| file.entered())
    }

    /// The names of some of the folders below this one, at any depth.
    pub fn names_inside(&self) -> BTreeSet<&'a str> {
        let paths = self
            .some_contents()
            .map(|file| names::folder_of(file.stem()));
        let names = paths.flat_map(|path| path.split('/'));
        names.filter(|name| !name.is_empty()).collect()
    }

    /// The tasks that the folders below this one are named after.
    pub fn hints_of_folders(&self) -> Hints {
        let mut hints = Hints::default();
        // `frame_0042` has a word for photos in it, but it names a sample.
        let is_sample = |name: &str| names::numbers(name).any(|number| number.len() > 2);
        for name in self.names_inside() {
            if let Some(hint) = Hint::of(name).filter(|_| !is_sample(name)) {
                hints.add(Some(hint));
            }
        }
        hints
    }

    /// The tasks that the files are named after, where a name without a hint counts as one.
    fn hints_of_files(&self) -> Hints {
        let mut hints = Hints::default();
        for file in self.some_contents().filter(|file| !file.is_text()) {
            hints.add(Hint::of(names::file_name(file.stem())));
        }
        hints
    }

    pub fn holds_mostly_folders(&self) -> bool {
        let is_nested = |file: &&NamedFile<'_>| file.entered().first_folder().is_some();
        let others = self.files.iter().filter(|file| !file.is_text());
        2 * others.clone().filter(is_nested).count() > others.count()
    }

    fn whole_name(&self) -> Range<usize> {
        0..self.name.len()
    }
}

impl<'a> Level<'a> {
    pub fn new(files: &[NamedFile<'a>]) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        let mut loose = Vec::new();
        let are_neighbours = |a: &NamedFile<'_>, b: &NamedFile<'_>| {
            a.first_folder() == b.first_folder() && a.outer_folder() == b.outer_folder()
        };
        for run in files.chunk_by(are_neighbours) {
            match run[0].first_folder() {
                Some(name) => {
                    let name = with_star(name, run[0].outer_folder());
                    by_name.entry(name).or_default().extend_from_slice(run);
                }
                None => loose.extend_from_slice(run),
            }
        }
        let folder = |(name, files): (Cow<'a, str>, _)| TreeFolder {
            hint: Hint::of(&name),
            name,
            files,
        };
        let folders = by_name.into_iter().map(folder).collect();
        Self { folders, loose }
    }

    /// The folders that hold more than text.
    pub fn main_folders(&self) -> impl Iterator<Item = &TreeFolder<'a>> {
        self.folders.iter().filter(|folder| !folder.is_only_text())
    }

    pub fn hinted_count(&self) -> usize {
        self.main_folders()
            .filter(|folder| folder.hint.is_some())
            .count()
    }

    /// The collections of a level that is above the folders of tasks.
    pub fn collections(&self) -> Option<Collections> {
        self.numbered_scenes()
            .or_else(|| self.holders_of_tasks(false))
            .or_else(|| self.splits())
    }

    /// The collections of a level inside a folder that is named after a task.
    pub fn collections_in_task(&self) -> Option<Collections> {
        self.numbered_scenes()
            .or_else(|| self.holders_of_tasks(true))
    }

    /// Folders that all hold the same tasks, as in `kitchen/rgb/0.png` or `0/rgb.png`.
    fn holders_of_tasks(&self, is_in_task: bool) -> Option<Collections> {
        if self.names_tasks() {
            return None;
        }
        let needs_several = is_in_task || self.hinted_count() > 0;
        let fewest_tasks = if needs_several { 2 } else { 1 };
        let mut share_a_task = false;
        let mut seen = Hints::default();
        let mut holds = Vec::new();
        for folder in &self.folders {
            let mut hints = folder.hints_of_folders();
            let mut is_holder = hints.len() >= fewest_tasks;
            if !is_holder && !is_in_task {
                hints = folder.hints_of_files();
                is_holder = hints.len() > 1;
            }
            // A star is only good for a name that ids do not need.
            is_holder &= !folder.name.contains('*');
            holds.push(is_holder);
            if !is_holder {
                continue;
            }
            for hint in hints.0 {
                share_a_task |= seen.0.contains(&hint);
                seen.add(hint);
            }
        }
        if !share_a_task {
            return None;
        }
        // A few scenes may lack tasks, and a split for testing mostly does.
        let holders = holds.iter().filter(|&&holds| holds).count();
        let most_hold = 3 * holders > 2 * self.main_folders().count();
        let part = |(folder, holds): (&TreeFolder<'_>, bool)| {
            let is_like_them = most_hold && folder.hint.is_none() && !folder.is_only_text();
            let is_split = names::split_named(&folder.name).is_some();
            (holds || is_like_them || is_split).then(|| folder.whole_name())
        };
        Some(self.folders.iter().zip(holds).map(part).collect())
    }

    /// Whether the folders are named after several tasks. One such name may be a `classroom`.
    fn names_tasks(&self) -> bool {
        let mut hints = Hints::default();
        for hint in self.folders.iter().filter_map(|folder| folder.hint) {
            hints.add(Some(hint));
        }
        hints.len() > 1 && 3 * self.hinted_count() >= self.main_folders().count()
    }

    /// Folders with splits in their names, as in `train/0.png` and `valannot/0.png`.
    fn splits(&self) -> Option<Collections> {
        let word_of = |folder: &TreeFolder<'_>| {
            SplitWord::find(&folder.name).filter(|_| !folder.name.contains('*'))
        };
        let found: Vec<_> = self.folders.iter().map(word_of).collect();
        let splits: Vec<_> = found.iter().flatten().map(|word| word.usual).collect();
        let are_several = splits.iter().any(|split| *split != splits[0]);
        // `test` beside `images` and `masks` holds more photos, and is no task.
        let is_test_aside = splits == ["test"] && self.main_folders().count() > 1;
        let are_few = found.len() <= MOST_TASKS_IN_FOLDER.max(2 * splits.len());
        let parts = found.into_iter().map(|word| Some(word?.range));
        (are_few && (are_several || is_test_aside)).then(|| parts.collect())
    }

    /// Folders that name a scene and then a task, as `scene_00_rgb` and `scene_01_depth` do.
    fn numbered_scenes(&self) -> Option<Collections> {
        let mut scenes = BTreeSet::new();
        let mut tasks = BTreeSet::new();
        let mut parts = Vec::new();
        for TreeFolder { name, .. } in &self.folders {
            let end = names::numbers(name).last().map_or(0, |number| number.end);
            let (scene, task) = name.split_at(end);
            // The cameras of one rig are tasks of one sample.
            let is_camera = scene.to_lowercase().starts_with("cam") || Hint::of(scene).is_some();
            let fits = !scene.is_empty() && !task.is_empty() && !is_camera && !name.contains('*');
            if fits {
                scenes.insert(scene);
                tasks.insert(task);
            }
            parts.push(fits.then_some(0..end));
        }
        let names_a_task = tasks.iter().any(|task| Hint::of(task).is_some());
        let repeat = parts.iter().flatten().count() > scenes.len().max(tasks.len());
        (repeat && names_a_task).then_some(parts)
    }
}

/// `DUTS-TR-Mask` inside `DUTS-TR` is `*-Mask`, so that it is one with its like in other folders.
fn with_star<'a>(name: &'a str, outer_folder: &str) -> Cow<'a, str> {
    let outer_name = names::file_name(outer_folder);
    if outer_name.is_empty() {
        return name.into();
    }
    match (name.strip_prefix(outer_name), name.strip_suffix(outer_name)) {
        (Some(rest), _) if rest.starts_with(SEPARATORS) && Hint::of(rest).is_some() => {
            format!("*{rest}").into()
        }
        (_, Some(rest)) if rest.ends_with(SEPARATORS) && Hint::of(rest).is_some() => {
            format!("{rest}*").into()
        }
        _ => name.into(),
    }
}
