//! The ids of a task without a pattern: paths below its folder, less the extra folders of
//! Dronescapes.

use std::collections::HashSet;

use crate::dataset::sequences::folder_and_name;

const ARRAYS: &str = "npz";
const PART: &str = "part";
const EXTRA: &str = "_extra";
const PREVIEWS: [&str; 2] = ["jpg", "png"];

/// Each folder on the way to a file: its parent's path, and its name.
fn folders_of(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.match_indices('/')
        .map(|(end, _)| folder_and_name(&path[..end]))
}

fn is_part(folder: &str) -> bool {
    folder.strip_prefix(PART).is_some_and(|number| {
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// What the paths of one task's files tell about each other. They are given as stems: below the
/// task's folder, and without their extensions.
pub(crate) struct Folders<'a> {
    /// The folders that hold a folder `npz`.
    beside_arrays: HashSet<&'a str>,
    /// The stems that are also there with `_extra` at their end.
    with_extra: HashSet<&'a str>,
}

impl<'a> Folders<'a> {
    pub fn new(stems: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut beside_arrays = HashSet::new();
        let mut extras = HashSet::new();
        for stem in stems.clone() {
            for (parent, folder) in folders_of(stem) {
                if folder == ARRAYS {
                    beside_arrays.insert(parent);
                }
            }
            extras.extend(stem.strip_suffix(EXTRA));
        }
        let with_extra = stems.filter(|stem| extras.contains(stem)).collect();
        Self {
            beside_arrays,
            with_extra,
        }
    }

    /// Whether this is a sample, and not a preview or a side file.
    pub fn is_sample(&self, stem: &str, extension: &str) -> bool {
        let is_side_file = extension.eq_ignore_ascii_case(ARRAYS) && self.is_extra(stem);
        !is_side_file && !self.is_preview(stem)
    }

    fn is_preview(&self, stem: &str) -> bool {
        folders_of(stem).any(|(parent, folder)| {
            PREVIEWS.contains(&folder) && self.beside_arrays.contains(parent)
        })
    }

    fn is_extra(&self, stem: &str) -> bool {
        let Some(owner) = stem.strip_suffix(EXTRA) else {
            return false;
        };
        let (_, name) = folder_and_name(owner);
        self.with_extra.contains(owner) || name.bytes().all(|byte| byte.is_ascii_digit())
    }
}

/// Whether a stem is that of a sample, whatever lies beside it.
pub(super) fn is_surely_a_sample(stem: &str) -> bool {
    let may_be_preview = folders_of(stem).any(|(_, folder)| PREVIEWS.contains(&folder));
    !may_be_preview && !stem.ends_with(EXTRA)
}

/// The id of a sample, with or without its `partN` folders.
pub(crate) fn id_of(stem: &str, keeps_parts: bool) -> String {
    let mut id = String::new();
    for (_, folder) in folders_of(stem) {
        if folder != ARRAYS && (keeps_parts || !is_part(folder)) {
            id += folder;
            id += "/";
        }
    }
    let (_, name) = folder_and_name(stem);
    id + name
}

/// A quick test that no path with a `partN` folder fails.
pub(super) fn may_lie_in_a_part(path: &str) -> bool {
    path.contains(PART)
}

/// Whether two parts have a sample of one name, which only their folders tell apart.
pub(super) fn parts_reuse_names<'a>(stems: impl Iterator<Item = &'a str>) -> bool {
    let mut with_parts = HashSet::new();
    let mut without_parts = HashSet::new();
    for stem in stems {
        if folders_of(stem).any(|(_, folder)| is_part(folder)) {
            with_parts.insert(id_of(stem, true));
            without_parts.insert(id_of(stem, false));
        }
    }
    without_parts.len() < with_parts.len()
}
