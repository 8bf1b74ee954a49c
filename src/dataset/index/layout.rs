//! The ids of a task without a pattern: paths below its folder, less the extra folders of Dronescapes.

use std::collections::HashSet;

const ARRAYS: &str = "npz";
const PREVIEWS: [&str; 2] = ["jpg", "png"];

fn folder_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Each folder on the way to a file: its parent's path, and its name.
fn folders_of(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.match_indices('/')
        .map(|(end, _)| folder_and_name(&path[..end]))
}

fn is_part(folder: &str) -> bool {
    folder.strip_prefix("part").is_some_and(|number| {
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// The paths of one task's files below its folder, without extensions.
pub(crate) struct Folders<'a> {
    /// Those that hold a folder `npz`.
    beside_arrays: HashSet<&'a str>,
    /// Those whose name with `_extra` is there too.
    with_extra: HashSet<&'a str>,
}

impl<'a> Folders<'a> {
    pub fn new(stems: impl Iterator<Item = &'a str> + Clone) -> Self {
        let folders = stems.clone().flat_map(folders_of);
        let beside_arrays = folders
            .filter(|folder| folder.1 == ARRAYS)
            .map(|folder| folder.0)
            .collect();
        let extras: HashSet<_> = stems
            .clone()
            .filter_map(|stem| stem.strip_suffix("_extra"))
            .collect();
        let with_extra = if extras.is_empty() {
            extras
        } else {
            stems.filter(|stem| extras.contains(stem)).collect()
        };
        Self {
            beside_arrays,
            with_extra,
        }
    }

    /// Whether this is a sample, and no preview or side file.
    pub fn is_sample(&self, stem: &str, extension: &str) -> bool {
        let is_preview = folders_of(stem).any(|(parent, folder)| {
            PREVIEWS.contains(&folder) && self.beside_arrays.contains(parent)
        });
        let is_numbered = |stem| {
            folder_and_name(stem)
                .1
                .bytes()
                .all(|byte| byte.is_ascii_digit())
        };
        let is_extra = stem
            .strip_suffix("_extra")
            .is_some_and(|of| self.with_extra.contains(of) || is_numbered(of));
        !(extension == ARRAYS && is_extra || is_preview)
    }
}

fn has_parts(stem: &str) -> bool {
    stem.split('/').rev().skip(1).any(is_part)
}

/// The id of a sample, with or without its `partN` folders.
pub(crate) fn id_of(stem: &str, keep_parts: bool) -> String {
    let (folders, name) = folder_and_name(stem);
    let kept = folders.split('/').filter(|folder| {
        !folder.is_empty() && *folder != ARRAYS && (keep_parts || !is_part(folder))
    });
    kept.flat_map(|folder| [folder, "/"])
        .chain([name])
        .collect()
}

/// Whether two parts have a sample of one name, which only their folders tell apart.
pub(super) fn parts_reuse_names<'a>(stems: impl Iterator<Item = &'a str>) -> bool {
    let in_parts: HashSet<String> = stems
        .filter(|stem| has_parts(stem))
        .map(|stem| id_of(stem, true))
        .collect();
    in_parts
        .iter()
        .map(|id| id_of(id, false))
        .collect::<HashSet<_>>()
        .len()
        < in_parts.len()
}
