//! Sorting an unknown dataset's files into groups that may be tasks, by their paths alone.
//!
//! The search goes down one level of folders at a time, until it reaches the level that names the
//! tasks.

use std::collections::{BTreeMap, HashSet};

use super::hint::Hint;
use super::{splits, variants};
use crate::dataset::index::FOLDER;
use crate::dataset::index::layout::{self, Folders};
use crate::io::format;

/// What separates the words of a path.
pub(super) const SEPARATORS: [char; 5] = ['_', '-', '.', ' ', '/'];
/// More kinds of name than this in one folder are samples, and not tasks.
pub(super) const MOST_TASKS_IN_FOLDER: usize = 16;

/// Files that may be one task. There is at least one.
pub(super) struct Group {
    pub name: String,
    /// The start of every path: empty, or with a `/` at its end. It may hold `{folder}`.
    pub folder: String,
    pub files: Vec<GroupFile>,
    /// The extension of all files, or `*` if they differ.
    pub extension: &'static str,
    /// Whether it is all of a folder in the root, so that the default layout finds it.
    pub is_whole_folder: bool,
    /// Whether the stems are the ids of the default layout, from which nothing may be stripped.
    pub stems_are_ids: bool,
}

pub(super) struct GroupFile {
    pub path: String,
    /// What `{folder}` stands for in this file's path, or nothing.
    pub outer_folder: String,
    /// The path after the group's folder, without the extension.
    pub stem: String,
}

/// A file that is in no group yet.
#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub path: &'a str,
    /// What `{folder}` stands for in its path, or nothing.
    pub outer_folder: &'a str,
    /// The path below the level that the search has reached, without the extension.
    pub stem: &'a str,
    pub extension: &'static str,
}

impl Group {
    fn new(name: &str, folder: &str, files: &[File<'_>]) -> Self {
        let extension = files[0].extension;
        let has_one_extension = files.iter().all(|file| file.extension == extension);
        let owned = |file: &File<'_>| GroupFile {
            path: file.path.to_owned(),
            outer_folder: file.outer_folder.to_owned(),
            stem: file.stem.to_owned(),
        };
        Self {
            name: if name.is_empty() { "image" } else { name }.to_owned(),
            folder: folder.to_owned(),
            files: files.iter().map(owned).collect(),
            extension: if has_one_extension { extension } else { "*" },
            is_whole_folder: false,
            stems_are_ids: false,
        }
    }

    pub fn stems(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.stem.as_str())
    }
}

/// The groups among the files that have a known format.
pub(super) fn find(paths: &[String]) -> Vec<Group> {
    let mut files = Vec::new();
    for path in paths {
        if let Some((stem, extension)) = format::BUILT_IN_FORMATS.split(path) {
            files.push(File {
                path,
                outer_folder: "",
                stem,
                extension,
            });
        }
    }
    // The folders above the present level, as the start of a task's "files".
    let mut base = String::new();
    loop {
        let level = Level::new(&files);
        match level.role(base.contains(FOLDER)) {
            Role::Wrapper(name) => {
                base += &format!("{name}/");
                files = level.files().collect();
            }
            Role::Collections => {
                base += &format!("{FOLDER}/");
                files = level.files_with_outer_folder();
            }
            Role::Samples => return groups_by_file_name(&base, &files),
            Role::Tasks => return level.groups_by_folder(&base),
        }
    }
}

/// What the folders of one level stand for.
enum Role<'a> {
    /// One folder holds everything, as in `dataset/rgb/0.png`.
    Wrapper(&'a str),
    /// Each is a split or a scene that holds folders of tasks, as in `train/rgb/0.png`.
    Collections,
    /// Each is a sample that holds a file for each task, as in `0/rgb.png`.
    Samples,
    /// Each is a task, or holds the files of a few, as in `rgb/0.png`.
    Tasks,
}

/// The files at one level of the tree.
struct Level<'a> {
    /// The files by their first folder, which their stems no longer have. Loose ones are under "".
    folders: BTreeMap<&'a str, Vec<File<'a>>>,
}

impl<'a> Level<'a> {
    fn new(files: &[File<'a>]) -> Self {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for &file in files {
            let (folder, stem) = file.stem.split_once('/').unwrap_or(("", file.stem));
            let inside = File { stem, ..file };
            folders.entry(folder).or_default().push(inside);
        }
        // A minority of loose files beside folders are manifests, previews and the like.
        let loose = folders.get("").map_or(0, Vec::len);
        if loose * 2 <= files.len() {
            folders.remove("");
        }
        Self { folders }
    }

    fn names(&self) -> impl Iterator<Item = &'a str> {
        self.folders.keys().copied()
    }

    fn files(&self) -> impl Iterator<Item = File<'a>> {
        self.folders.values().flatten().copied()
    }

    fn files_with_outer_folder(&self) -> Vec<File<'a>> {
        let mut all = Vec::new();
        for (&outer_folder, files) in &self.folders {
            all.extend(files.iter().map(|&file| File {
                outer_folder,
                ..file
            }));
        }
        all
    }

    /// A pattern has room for one `{folder}`, so there are no collections inside a collection.
    fn role(&self, is_inside_collection: bool) -> Role<'a> {
        let holds_only_folders = self.files().all(|file| file.stem.contains('/'));
        let names: Vec<&str> = self.names().collect();
        match names[..] {
            [only] if holds_only_folders && !names_a_task(only) => return Role::Wrapper(only),
            [] | [_] => return Role::Tasks,
            _ => {}
        }
        let are_splits = self.names().all(|name| splits::usual_name(name).is_some());
        let tasks_are_inside = self.tasks_are_inside();
        if holds_only_folders && (are_splits || tasks_are_inside) && !is_inside_collection {
            Role::Collections
        } else if tasks_are_inside && !are_splits {
            Role::Samples
        } else {
            Role::Tasks
        }
    }

    /// Scenes and samples all hold the same few names, and some of those are names of tasks.
    fn tasks_are_inside(&self) -> bool {
        let names_inside: HashSet<&str> = self
            .files()
            .filter_map(|file| file.stem.split('/').next())
            .collect();
        // `frame_0042` has a word for photos in it, but it names a sample.
        let is_numbered = |name: &str| name.contains(|letter: char| letter.is_ascii_digit());
        !self.names().any(names_a_task)
            && names_inside.len() <= MOST_TASKS_IN_FOLDER
            && names_inside
                .iter()
                .any(|name| names_a_task(name) && !is_numbered(name))
    }

    fn groups_by_folder(self, base: &str) -> Vec<Group> {
        let is_only_folder = self.folders.len() == 1;
        let mut groups = Vec::new();
        for (name, files) in &self.folders {
            groups.extend(groups_in_folder(base, name, files, is_only_folder));
        }
        groups
    }
}

fn names_a_task(name: &str) -> bool {
    Hint::of(name).is_some()
}

/// A group for each name that the folders of samples hold.
fn groups_by_file_name(base: &str, files: &[File<'_>]) -> Vec<Group> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for &file in files {
        if let Some((_sample, name)) = file.stem.split_once('/') {
            by_name.entry(name).or_default().push(file);
        }
    }
    by_name
        .into_iter()
        .take(MOST_TASKS_IN_FOLDER)
        .map(|(name, files)| Group::new(&name.replace('/', "_"), base, &files))
        .collect()
}

/// The folder `name` as one group, or as several if the names of its files tell tasks apart.
fn groups_in_folder(base: &str, name: &str, all: &[File<'_>], is_only_folder: bool) -> Vec<Group> {
    let layout = Folders::new(all.iter().map(|file| file.stem));
    let mut files = all.to_vec();
    files.retain(|file| layout.is_sample(file.stem, file.extension));
    if files.is_empty() {
        return Vec::new();
    }

    let folder = match name {
        "" => base.to_owned(),
        name => format!("{base}{name}/"),
    };
    let is_in_root = base.is_empty() && !name.is_empty();
    let whole_folder = || Group {
        is_whole_folder: is_in_root,
        ..Group::new(name, &folder, &files)
    };

    // Only the default layout skips previews and side files, and drops folders such as `npz/`
    // from ids. A folder that needs this cannot have a pattern.
    let default_id = |stem: &str| layout::id_of(stem, false);
    let skips_files = files.len() < all.len();
    let changes_ids = files.iter().any(|file| default_id(file.stem) != file.stem);
    if is_in_root && (skips_files || changes_ids) {
        let mut group = whole_folder();
        for file in &mut group.files {
            file.stem = default_id(&file.stem);
        }
        group.stems_are_ids = true;
        return vec![group];
    }

    match variants::find(name, &files, is_only_folder) {
        Some(variants) => variants
            .iter()
            .map(|variant| Group::new(&variant.name, &folder, &variant.files))
            .collect(),
        None => vec![whole_folder()],
    }
}
