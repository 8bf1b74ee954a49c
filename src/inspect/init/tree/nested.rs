//! Tasks whose names differ after a folder of scenes, as in `rgb/kitchen/rgb_0.png` and
//! `depth/kitchen/gt/depth_0.png`.
//!
//! A pattern can only strip text from the two ends of `{id}`. So the scene has to leave the stem.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::group::{Group, GroupFile};
use super::words;

/// Up to this many folders, such as those of a rig's cameras, become tasks of their own.
const MOST_CAMERAS: usize = 4;
/// A group counts as large if the largest has at most this many times its files.
const LARGE_GROUP_RATIO: usize = 8;

/// What the stems of a group share after the last folder in which they differ.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Middle {
    /// Each with a `/` before it.
    folders: String,
    start_of_name: String,
}

/// The groups, rearranged if their stems differ in the middle.
pub(crate) fn align(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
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

impl Middle {
    /// `None` unless every stem has a folder, and those differ.
    fn of(group: &Group<'_>) -> Option<Self> {
        let first = group.stems().next()?;
        let mut folders = words::folder_of(first);
        let name = words::file_name(first);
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
        let has_only_those = |stem| words::folder_of(stem) == folders;
        // If all files have one name, the folders are the samples, and the name is a suffix.
        let have_one_name = group.stems().all(|stem| words::file_name(stem) == name);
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
fn with_outer_folders<'a>(mut group: Group<'a>, middle: &Middle) -> Group<'a> {
    for file in &mut group.files {
        if let Cow::Borrowed(stem) = file.stem {
            let end = words::folder_of(stem).len() - middle.folders.len();
            file.outer_folder = &stem[..end];
            file.stem = stem[end + 1..].into();
        }
    }
    group.place = group.place.entered_collection("", "");
    group
}

/// A group for each folder of the stems, if they are few. A pattern has only one outer folder.
fn by_folder<'a>(group: Group<'a>) -> Vec<Group<'a>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in &group.files {
        if let Cow::Borrowed(stem) = file.stem {
            let stem_inside = words::file_name(stem).into();
            let inside = GroupFile {
                stem: stem_inside,
                ..file.clone()
            };
            folders
                .entry(words::folder_of(stem))
                .or_default()
                .push(inside);
        }
    }
    if folders.len() > MOST_CAMERAS {
        return vec![group];
    }
    let part = |(folder, files): (&str, Vec<GroupFile<'a>>)| {
        let name = words::join_name([group.name.as_str(), &folder.replace('/', "_")]);
        Group {
            place: group.place.entered(folder),
            ..group.part(name, files)
        }
    };
    folders.into_iter().map(part).collect()
}
