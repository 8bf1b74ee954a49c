//! Looking into a few files where their paths alone would give wrong groups.
//!
//! [`odd_files`] are set aside before the search for groups, and [`separate_masks`] comes after it.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::guess::{Appearance, FileAccess, appearance};
use super::names;
use super::tree::{FILES_PER_OUTLIER, FileGroup, GroupFile, MOST_TASKS_IN_FOLDER, runs};
use super::unmatched::{GIVE_PATTERNS, UnmatchedFiles};

/// With more than this, they are a part of the layout.
const MOST_ODD_FILES: usize = 64;
/// This many pairs of neighbouring files of a group are looked at.
const PAIRS: usize = 6;

/// For each file with an odd name, a neighbour with a usual name that holds the same sort of thing.
pub(super) type OddFiles<'a> = IndexMap<&'a str, &'a str>;

/// The few files that are named unlike their neighbours, such as `img 1.png` among `0.png` to
/// `29.png`. Tasks and patterns are found without them.
pub(super) fn odd_files<'a>(paths: &'a [String], access: &FileAccess<'_>) -> OddFiles<'a> {
    let mut neighbours = IndexMap::<_, Vec<_>>::new();
    for path in paths {
        if let Some((stem, extension)) = access.formats.split(path) {
            let place = (names::folder_of(stem), extension);
            neighbours.entry(place).or_default().push(path.as_str());
        }
    }
    let mut folders: Vec<_> = neighbours.values().map(|paths| Styles::of(paths)).collect();
    folders.retain(Styles::are_regular);
    let mut found = OddFiles::new();
    if folders.iter().map(|it| it.odd.len()).sum::<usize>() > MOST_ODD_FILES {
        return found;
    }
    for mut styles in folders {
        for odd in styles.odd {
            // The one mask among the frames of a video has an odd name for a reason.
            let Some(own_appearance) = appearance(access, odd) else {
                continue;
            };
            styles.usual.sort_by_key(|usual| shared_end(odd, usual));
            let mut likeliest_first = styles.usual.iter().rev();
            if let Some(peer) =
                likeliest_first.find(|it| appearance(access, it) == Some(own_appearance))
            {
                found.insert(odd, peer);
            }
        }
    }
    found
}

/// The names in one folder that have one extension. Those of a style differ only in their numbers.
struct Styles<'a> {
    /// The files that are alone in their style.
    odd: Vec<&'a str>,
    /// One file of each style that many have.
    usual: Vec<&'a str>,
    file_count: usize,
}

impl<'a> Styles<'a> {
    fn of(paths: &[&'a str]) -> Self {
        let mut styles = HashMap::<_, (&str, usize)>::new();
        for path in paths {
            let style = names::without_digits(names::file_name(path));
            styles.entry(style).or_insert((path, 0)).1 += 1;
        }
        let examples = |is_wanted: &dyn Fn(usize) -> bool| {
            let wanted = styles.values().filter(|(_, count)| is_wanted(*count));
            let mut examples: Vec<_> = wanted.map(|(example, _)| *example).collect();
            examples.sort_unstable();
            examples
        };
        Self {
            odd: examples(&|count| count == 1),
            usual: examples(&|count| FILES_PER_OUTLIER * count > paths.len()),
            file_count: paths.len(),
        }
    }

    fn are_regular(&self) -> bool {
        FILES_PER_OUTLIER * self.odd.len() <= self.file_count
    }
}

fn shared_end(a: &str, b: &str) -> usize {
    let pairs = a.bytes().rev().zip(b.bytes().rev());
    pairs.take_while(|(a, b)| a == b).count()
}

/// What may tell a file's task.
type Feature = fn(&GroupFile<'_>) -> String;

const FEATURES: [Feature; 4] = [extension, first_folder, last_folder, letters_of_name];

/// The group as it is, or its parts if it has both photos and masks, or else nothing.
pub(super) fn separate_masks<'a>(
    group: FileGroup<'a>,
    access: &FileAccess<'_>,
    unmatched: &mut UnmatchedFiles<'a>,
) -> Vec<FileGroup<'a>> {
    let appearances = Appearances::of(&group, access);
    if !appearances.are_mixed() {
        return vec![group];
    }
    for feature in FEATURES {
        if appearances.are_told_apart_by(feature)
            && let Some(parts) = parts_by(&group, feature)
        {
            return parts;
        }
    }
    let cause = format!(
        "{} is a photo and {} a mask, and their paths do not tell which is which; {GIVE_PATTERNS}",
        appearances.photos[0].path, appearances.masks[0].path
    );
    unmatched.leave_out(&group, cause);
    Vec::new()
}

/// Some files of a group, by what they look like.
#[derive(Default)]
struct Appearances<'g, 'a> {
    photos: Vec<&'g GroupFile<'a>>,
    masks: Vec<&'g GroupFile<'a>>,
}

impl<'g, 'a> Appearances<'g, 'a> {
    fn of(group: &'g FileGroup<'a>, access: &FileAccess<'_>) -> Self {
        let mut appearances = Self::default();
        let tried = runs(&group.files, PAIRS, 2);
        for file in tried.filter(|file| access.formats.is_picture(file.path)) {
            match appearance(access, file.path) {
                Some(Appearance::Photo) => appearances.photos.push(file),
                Some(Appearance::Mask) => appearances.masks.push(file),
                _ => {}
            }
        }
        appearances
    }

    /// A few files that differ from the rest are mistakes, which the guess names.
    fn are_mixed(&self) -> bool {
        let fewer = self.photos.len().min(self.masks.len());
        fewer >= 2 && 3 * fewer >= self.photos.len() + self.masks.len()
    }

    fn are_told_apart_by(&self, feature: Feature) -> bool {
        let of_photos: Vec<_> = self.photos.iter().map(|photo| feature(photo)).collect();
        !self
            .masks
            .iter()
            .any(|mask| of_photos.contains(&feature(mask)))
    }
}

/// A group for each value of a feature, if there are few, and some value comes more than once.
fn parts_by<'a>(group: &FileGroup<'a>, feature: Feature) -> Option<Vec<FileGroup<'a>>> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for file in &group.files {
        parts.entry(feature(file)).or_default().push(file.clone());
    }
    if parts.len() > MOST_TASKS_IN_FOLDER || parts.len() == group.files.len() {
        return None;
    }
    let part = |(value, files): (String, _)| {
        group.part(names::join_name([group.name.as_str(), &value]), files)
    };
    Some(parts.into_iter().map(part).collect())
}

fn extension(file: &GroupFile<'_>) -> String {
    file.extension.to_owned()
}

fn first_folder(file: &GroupFile<'_>) -> String {
    let folder = file.stem.split_once('/').map(|(folder, _)| folder);
    folder.unwrap_or_default().to_owned()
}

fn last_folder(file: &GroupFile<'_>) -> String {
    names::file_name(names::folder_of(&file.stem)).to_owned()
}

fn letters_of_name(file: &GroupFile<'_>) -> String {
    names::without_digits(names::file_name(&file.stem))
}
