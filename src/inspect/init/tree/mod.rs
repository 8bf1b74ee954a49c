//! Sorting files into groups by their paths alone, one level of the tree at a time.
//!
//! A folder is one of three things. A *wrapper* only holds other folders, as `dataset` does in
//! `dataset/rgb/0.png`. A *collection* is a split, a scene or a sample, and its name goes into ids.
//! Any other folder is a task, or holds a few, which [`variants`] tells apart.

mod group;
mod level;
mod variants;

pub(super) use self::group::{FILES_PER_OUTLIER, FileGroup, GroupFile, MOST_TASKS_IN_FOLDER, runs};

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use self::group::{NamedFile, TreePlace};
use self::level::{Collections, Level, TreeFolder};
use super::names::{self, Hint};
use crate::dataset::index::natural_order;
use crate::dataset::search::layout::{self, Folders};
use crate::io::format::{Formats, Precedence};

/// The search goes no deeper than this, which also bounds its recursion.
const DEEPEST_LEVEL: usize = 32;
/// Up to this many folders, such as those of a rig's cameras, become tasks of their own.
const MOST_CAMERAS: usize = 4;
/// A group counts as large if the largest has at most this many times its files.
const LARGE_GROUP_RATIO: usize = 8;

/// The groups among the files that have a known format. `paths` are in natural order.
pub(super) fn find_groups<'a>(paths: &[&'a str], formats: &'a Formats) -> Vec<FileGroup<'a>> {
    let is_in_reach = |path: &&&str| path.matches('/').count() <= DEEPEST_LEVEL;
    let paths = paths.iter().filter(is_in_reach);
    let mut files: Vec<_> = paths
        .filter_map(|path| NamedFile::new(path, formats))
        .collect();
    drop_parts_of_photos(&mut files, formats);
    align(search(&TreePlace::default(), "", &files))
}

/// Leaves out the folders that lie beside a photo, have its name, and hold its masks one by one.
fn drop_parts_of_photos(files: &mut Vec<NamedFile<'_>>, formats: &Formats) {
    let mut folders = HashSet::new();
    for run in files.chunk_by(|a, b| names::folder_of(a.path) == names::folder_of(b.path)) {
        let is_mask = |file: &NamedFile<'_>| !matches!(file.extension, "jpg" | "jpeg");
        if run.iter().all(is_mask) {
            folders.insert(names::folder_of(run[0].path));
        }
    }
    let is_owner =
        |file: &&NamedFile<'_>| folders.contains(file.stem()) && formats.is_picture(file.path);
    let owned: HashSet<&str> = files.iter().filter(is_owner).map(NamedFile::stem).collect();
    // A picture beside a task's folder, or beside a scene's, is a preview.
    let is_preview = |folder: &&str| !names::has_digit(names::file_name(folder));
    if owned.len() < 2 || owned.iter().all(is_preview) {
        return;
    }
    let is_part = |file: &NamedFile<'_>| {
        let name = names::file_name(file.stem());
        let is_named_so = name.contains("inst") || Hint::of(name) == Some(Hint::Labels);
        owned.contains(names::folder_of(file.path)) && is_named_so
    };
    files.retain(|file| !is_part(file));
}

/// The groups below a place that is no task's. Files that lie in it directly are called `name`.
fn search<'a>(place: &TreePlace, name: &str, files: &[NamedFile<'a>]) -> Vec<FileGroup<'a>> {
    let mut level = Level::new(files);
    let mut groups = Vec::new();
    if let Some(collections) = level.collections() {
        groups.extend(take_collections(place, name, &mut level, collections));
    }
    let has_collections = !groups.is_empty();

    let main_loose = level.loose.iter().filter(|file| !file.is_text()).count();
    let is_mostly_loose = 2 * main_loose > files.len();
    let main_count = level.main_folders().count() + usize::from(is_mostly_loose);
    let is_alone = main_count == 1 && !has_collections;
    groups.extend(loose_groups(place, name, &level, is_alone));

    let shared_names = names_in_several(&level);
    for folder in &level.folders {
        let inside = place.entered(&folder.name);
        if is_wrapper(folder, is_alone) {
            groups.extend(search(&inside, name, &folder.contents()));
            continue;
        }
        let branch = Branch {
            name: task_name(name, folder),
            surroundings: Surroundings {
                is_alone: is_alone && !folder.is_only_text(),
                is_in_root: place.is_root(),
            },
            shared_names: &shared_names,
        };
        let contents = folder.contents();
        match default_layout(place, &branch.name, &contents) {
            Some(group) => groups.push(group),
            None => groups.extend(branch.groups(&inside, &contents)),
        }
    }
    groups
}

fn task_name(outer_name: &str, folder: &TreeFolder<'_>) -> String {
    if outer_name.is_empty() && !folder.name.contains('*') {
        return folder.name.to_string();
    }
    names::join_name([outer_name, &*folder.name])
}

fn is_wrapper(folder: &TreeFolder<'_>, is_alone: bool) -> bool {
    if !folder.holds_mostly_folders() {
        return false;
    }
    let holds_tasks = || folder.hints_of_folders().len() > 1;
    match folder.hint {
        None => is_alone || holds_tasks(),
        Some(_) => is_alone && holds_tasks(),
    }
}

/// Removes the collections from a level, and returns the groups in them.
fn take_collections<'a>(
    place: &TreePlace,
    name: &str,
    level: &mut Level<'a>,
    collections: Collections,
) -> Vec<FileGroup<'a>> {
    // The files by the text around the part of their folder's name that goes into ids.
    let mut by_fixed_text = BTreeMap::<_, Vec<_>>::new();
    for (folder, part) in std::mem::take(&mut level.folders)
        .into_iter()
        .zip(collections)
    {
        let Some(part) = part else {
            level.folders.push(folder);
            continue;
        };
        let fixed = [&folder.name[..part.start], &folder.name[part.end..]].map(str::to_owned);
        let files = folder.files.iter();
        let entered = files.map(|file| file.entered_collection(part.clone()));
        by_fixed_text.entry(fixed).or_default().extend(entered);
    }
    let are_several = by_fixed_text.len() > 1;
    let mut groups = Vec::new();
    for ([before, after], mut files) in by_fixed_text {
        files.sort_by(|a, b| natural_order(a.path, b.path));
        let own_name = names::join_name([before.as_str(), &after]);
        let is_telling = are_several || Hint::of(&own_name).is_some();
        let name = if is_telling { &own_name } else { name };
        groups.extend(search(
            &place.entered_collection(&before, &after),
            name,
            &files,
        ));
    }
    groups
}

/// The groups among the files that lie directly in a place that is no task's.
fn loose_groups<'a>(
    place: &TreePlace,
    name: &str,
    level: &Level<'a>,
    is_alone: bool,
) -> Vec<FileGroup<'a>> {
    if place.after_outer.is_some()
        && let Some(variants) = variants::by_file_name(&level.loose)
    {
        let place = place.without_outer_folder();
        let group = |variant: &variants::Variant<'a>| {
            let files = variant.files.iter().map(|file| file.without_outer_folder());
            FileGroup::new(&variant.name, &place, &files.collect::<Vec<_>>())
        };
        return variants.iter().map(group).collect();
    }
    let surroundings = Surroundings {
        is_alone,
        is_in_root: false,
    };
    let mut groups = groups_in_folder(place, name, &level.loose, surroundings);
    for group in &mut groups {
        group.is_loose |= !level.folders.is_empty();
    }
    groups
}

/// The names of folders that are below more than one folder of a level, as scenes are below tasks.
fn names_in_several<'a>(level: &Level<'a>) -> HashSet<&'a str> {
    let mut seen = HashSet::new();
    let mut repeated = HashSet::new();
    for folder in &level.folders {
        let mut paths: Vec<_> = folder
            .files
            .iter()
            .map(|file| file.entered().stem())
            .collect();
        paths.dedup_by_key(|stem| names::folder_of(stem));
        let names = paths
            .iter()
            .flat_map(|stem| names::folder_of(stem).split('/'));
        for name in names.collect::<BTreeSet<_>>() {
            if !seen.insert(name) {
                repeated.insert(name);
            }
        }
    }
    repeated
}

/// A folder that is a task, or holds a few.
struct Branch<'b> {
    name: String,
    surroundings: Surroundings,
    /// The folders that other branches have too, and that therefore belong in ids.
    shared_names: &'b HashSet<&'b str>,
}

impl Branch<'_> {
    fn groups<'a>(&self, place: &TreePlace, files: &[NamedFile<'a>]) -> Vec<FileGroup<'a>> {
        self.divide(place, files)
            .unwrap_or_else(|| groups_in_folder(place, &self.name, files, self.surroundings))
    }

    /// The groups, if folders further down tell tasks apart, as in `labels/seg/colors/0.png`.
    fn divide<'a>(&self, place: &TreePlace, files: &[NamedFile<'a>]) -> Option<Vec<FileGroup<'a>>> {
        let mut level = Level::new(files);
        let mut groups = Vec::new();
        let outer_name = if self.surroundings.is_alone {
            ""
        } else {
            &self.name
        };
        if let Some(collections) = level.collections_in_task() {
            groups = take_collections(place, outer_name, &mut level, collections);
        } else if let [only] = level.main_folders().collect::<Vec<_>>()[..] {
            let has_other_files = level.loose.iter().any(|file| !file.is_text());
            if !has_other_files {
                return self.divide(&place.entered(&only.name), &only.contents());
            }
            if !self.are_tasks(&level) || only.hint.is_none() {
                return None;
            }
        } else if !self.are_tasks(&level) {
            return None;
        }
        let among_others = Surroundings::default();
        groups.extend(groups_in_folder(
            place,
            &self.name,
            &level.loose,
            among_others,
        ));
        for folder in &level.folders {
            let branch = Branch {
                name: task_name(outer_name, folder),
                surroundings: among_others,
                shared_names: self.shared_names,
            };
            groups.extend(branch.groups(&place.entered(&folder.name), &folder.contents()));
        }
        Some(groups)
    }

    /// Whether the folders of a level inside this branch are tasks, and no part of ids.
    fn are_tasks(&self, level: &Level<'_>) -> bool {
        let count = level.main_folders().count();
        let belongs_in_ids = |folder: &TreeFolder<'_>| {
            self.shared_names.contains(&*folder.name) || names::split_named(&folder.name).is_some()
        };
        if count == 0 || count > MOST_TASKS_IN_FOLDER || level.main_folders().any(belongs_in_ids) {
            return false;
        }
        let is_hinted = 2 * level.hinted_count() > count;
        // Photos have no folders for kinds of photo, but labels may have one for each class.
        let is_annotation = Hint::of(&self.name).is_some_and(|hint| hint != Hint::Photo);
        is_hinted || (is_annotation && !self.surroundings.is_alone && names_repeat(level))
    }
}

/// Whether two folders of a level have a file of one name.
fn names_repeat(level: &Level<'_>) -> bool {
    let mut seen = HashSet::new();
    for folder in &level.folders {
        let names: HashSet<_> = folder
            .files
            .iter()
            .map(|file| file.entered().stem())
            .collect();
        if !seen.is_disjoint(&names) {
            return true;
        }
        seen.extend(names);
    }
    false
}

/// A folder in the root as one group, if it cannot have a pattern.
///
/// Only the default layout skips previews and side files, and drops folders such as `npz/` from
/// ids.
fn default_layout<'a>(
    parent: &TreePlace,
    name: &str,
    all: &[NamedFile<'a>],
) -> Option<FileGroup<'a>> {
    if !parent.is_root() {
        return None;
    }
    let mut files = all.to_vec();
    if files
        .iter()
        .any(|file| file.precedence == Precedence::Primary)
    {
        files.retain(|file| file.precedence == Precedence::Primary);
    }
    let count = files.len();
    let files = samples_among(&files);
    let default_id = |stem: &str| layout::id_of(stem, false);
    let changes_id = |file: &NamedFile<'_>| {
        file.first_folder().is_some() && default_id(file.stem()) != file.stem()
    };
    if files.is_empty() || (files.len() == count && !files.iter().any(changes_id)) {
        return None;
    }
    let mut group = FileGroup::new(name, &parent.entered(name), &files);
    for file in &mut group.files {
        file.stem = default_id(&file.stem).into();
    }
    group.is_whole_folder = true;
    group.stems_are_ids = true;
    Some(group)
}

/// The files that are neither previews nor side files.
fn samples_among<'a>(files: &[NamedFile<'a>]) -> Vec<NamedFile<'a>> {
    let layout = Folders::new(files.iter().map(NamedFile::stem));
    let is_sample = |file: &&NamedFile<'_>| layout.is_sample(file.stem(), file.extension);
    files.iter().filter(is_sample).copied().collect()
}

/// Where a folder stands in the tree.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    /// Whether there is no other beside it, so that it has to hold every task.
    is_alone: bool,
    /// Whether it lies directly in the root, so that the default layout can find it.
    is_in_root: bool,
}

/// A folder as one group, or as several if the names of its files tell tasks apart.
fn groups_in_folder<'a>(
    place: &TreePlace,
    name: &str,
    files: &[NamedFile<'a>],
    surroundings: Surroundings,
) -> Vec<FileGroup<'a>> {
    let variants = variants::find(name, &samples_among(files), surroundings.is_alone);
    let is_divided = variants.len() > 1;
    let group = |variant: &variants::Variant<'a>| FileGroup {
        is_whole_folder: surroundings.is_in_root && variant.is_default && variant.name == name,
        is_loose: is_divided,
        ..FileGroup::new(&variant.name, place, &variant.files)
    };
    variants.iter().map(group).collect()
}

/// The groups, rearranged if their stems differ after a folder of scenes, as those of
/// `rgb/kitchen/rgb_0.png` and `depth/kitchen/gt/depth_0.png` do.
///
/// A pattern can only strip text from the two ends of `{id}`. So the scene has to leave the stem.
fn align(groups: Vec<FileGroup<'_>>) -> Vec<FileGroup<'_>> {
    let lengths = groups.iter().map(|group| group.files.len());
    let largest = lengths.max().unwrap_or(0);
    let middles: Vec<_> = groups.iter().map(Middle::of).collect();
    let mut of_large_groups = BTreeSet::new();
    for (group, middle) in groups.iter().zip(&middles) {
        if LARGE_GROUP_RATIO * group.files.len() >= largest {
            of_large_groups.extend(middle);
        }
    }
    let differ = of_large_groups.len() > 1;
    let mut aligned = Vec::new();
    for (group, middle) in groups.into_iter().zip(&middles) {
        match middle {
            Some(middle) if middle.is_empty() => aligned.push(group),
            Some(middle) if !differ && middle.folders.is_empty() => aligned.push(group),
            Some(_) if !differ && group.place.after_outer.is_some() => aligned.push(group),
            Some(_) if group.place.after_outer.is_some() => aligned.extend(by_folder(group)),
            Some(middle) => aligned.push(with_outer_folders(group, middle)),
            None => aligned.push(group),
        }
    }
    aligned
}

/// What the stems of a group share after the last folder in which they differ.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Middle {
    /// Each with a `/` before it.
    folders: String,
    start_of_name: String,
}

impl Middle {
    /// `None` unless every stem has a folder, and those differ.
    fn of(group: &FileGroup<'_>) -> Option<Self> {
        let first = group.stems().next()?;
        let mut folders = names::folder_of(first);
        let name = names::file_name(first);
        let mut start_of_name = name.split(|letter: char| letter.is_ascii_digit()).next()?;
        for stem in group.stems() {
            let (folder, name) = stem.rsplit_once('/')?;
            while !ends_with_folders(folder, folders) {
                folders = folders.split_once('/').map_or("", |(_, rest)| rest);
            }
            if !name.starts_with(start_of_name) || name == start_of_name {
                start_of_name = "";
            }
        }
        let has_only_those = |stem| names::folder_of(stem) == folders;
        // If all files have one name, the folders are the samples, and the name is a suffix.
        let have_one_name = group.stems().all(|stem| names::file_name(stem) == name);
        if group.stems_are_ids || have_one_name || group.stems().any(has_only_those) {
            return None;
        }
        let folders = match folders {
            "" => String::new(),
            folders => format!("/{folders}"),
        };
        let start_of_name = start_of_name.to_owned();
        Some(Self {
            folders,
            start_of_name,
        })
    }

    fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.start_of_name.is_empty()
    }
}

fn ends_with_folders(path: &str, folders: &str) -> bool {
    let before = path.strip_suffix(folders);
    folders.is_empty() || before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
}

/// The group with the folders before `middle` as its outer folders.
fn with_outer_folders<'a>(mut group: FileGroup<'a>, middle: &Middle) -> FileGroup<'a> {
    for file in &mut group.files {
        if let Cow::Borrowed(stem) = file.stem {
            let end = names::folder_of(stem).len() - middle.folders.len();
            file.outer_folder = &stem[..end];
            file.stem = stem[end + 1..].into();
        }
    }
    group.place = group.place.entered_collection("", "");
    group
}

/// A group for each folder of the stems, if they are few. A pattern has only one outer folder.
fn by_folder<'a>(group: FileGroup<'a>) -> Vec<FileGroup<'a>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in &group.files {
        if let Cow::Borrowed(stem) = file.stem {
            let stem_inside = names::file_name(stem).into();
            let inside = GroupFile {
                stem: stem_inside,
                ..file.clone()
            };
            folders
                .entry(names::folder_of(stem))
                .or_default()
                .push(inside);
        }
    }
    if folders.len() > MOST_CAMERAS {
        return vec![group];
    }
    let part = |(folder, files): (&str, Vec<GroupFile<'a>>)| {
        let name = names::join_name([group.name.as_str(), &folder.replace('/', "_")]);
        FileGroup {
            place: group.place.entered(folder),
            ..group.part(name, files)
        }
    };
    folders.into_iter().map(part).collect()
}
