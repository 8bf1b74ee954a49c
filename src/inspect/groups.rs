//! Sorting a stranger's files into what may be tasks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::dataset::index::FOLDER;
use crate::dataset::index::layout::{self, Folders};
use crate::io::format;

pub(super) const SEPARATORS: [char; 5] = ['_', '-', '.', ' ', '/'];
/// More kinds of file name than this in one folder are samples, not tasks.
const MOST_VARIANTS: usize = 16;

/// Files that may be one task. Each path is `folder`, a stem and an extension.
pub(super) struct Group {
    pub name: String,
    /// Empty, or with a `/` at its end. It may hold `{folder}`.
    pub folder: String,
    /// What `{folder}` is for each file, if anything.
    pub outers: Vec<String>,
    pub stems: Vec<String>,
    pub paths: Vec<String>,
    /// `*` if they differ.
    pub extension: &'static str,
    /// Whether it is all of its folder, so that the default layout finds it.
    pub is_whole_folder: bool,
    /// Whether its stems are ids already, as only the default layout gives them.
    pub is_settled: bool,
}

#[derive(Clone, Copy)]
struct File<'a> {
    path: &'a str,
    outer: &'a str,
    /// What is left of the path, without the extension.
    stem: &'a str,
    extension: &'static str,
}

/// `train`, `val` or `test`, if this is one of their many names.
pub(super) fn split_name(name: &str) -> Option<&'static str> {
    match name
        .to_lowercase()
        .trim_end_matches("_set")
        .trim_end_matches(|letter: char| letter.is_ascii_digit())
    {
        "train" | "training" => Some("train"),
        "val" | "valid" | "validation" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

fn by_folder<'a>(files: &[File<'a>]) -> BTreeMap<&'a str, Vec<File<'a>>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        let (folder, stem) = file.stem.split_once('/').unwrap_or(("", file.stem));
        folders
            .entry(folder)
            .or_default()
            .push(File { stem, ..*file });
    }
    folders
}

/// The groups among `paths`. `names_a_task` tells folders of tasks from folders that only hold them.
pub(super) fn find(paths: &[String], names_a_task: impl Fn(&str) -> bool) -> Vec<Group> {
    let known = |path| {
        format::split(path).map(|(stem, extension)| File {
            path,
            outer: "",
            stem,
            extension,
        })
    };
    let (mut files, mut base): (Vec<_>, _) = (
        paths.iter().map(String::as_str).filter_map(known).collect(),
        String::new(),
    );
    loop {
        let mut folders = by_folder(&files);
        // Beside folders, loose files are manifests, previews and the like.
        if folders.len() > 1
            && folders
                .get("")
                .is_some_and(|loose| loose.len() * 2 <= files.len())
        {
            folders.remove("");
        }
        let inside: Vec<_> = folders
            .iter()
            .flat_map(|(&outer, files)| files.iter().map(move |&file| (outer, file)))
            .collect();
        let holds_folders =
            !inside.is_empty() && inside.iter().all(|(_, file)| file.stem.contains('/'));
        let names_inside: HashSet<_> = inside
            .iter()
            .filter_map(|(_, file)| file.stem.split('/').next())
            .collect();
        // Scenes and samples all hold the same few names, and some of those are names of tasks.
        let tasks_are_inside = !folders.keys().any(|name| names_a_task(name))
            && names_inside.len() <= MOST_VARIANTS
            && names_inside.iter().any(|name| {
                names_a_task(name) && !name.contains(|letter: char| letter.is_ascii_digit())
            });
        let are_splits = folders.keys().all(|name| split_name(name).is_some());
        match folders.keys().collect::<Vec<_>>()[..] {
            [only] if holds_folders && !names_a_task(only) => {
                (base, files) = (
                    format!("{base}{only}/"),
                    inside.into_iter().map(|(_, file)| file).collect(),
                );
            }
            [_, _, ..]
                if holds_folders && (are_splits || tasks_are_inside) && !base.contains(FOLDER) =>
            {
                (base, files) = (
                    format!("{base}{FOLDER}/"),
                    inside
                        .into_iter()
                        .map(|(outer, file)| File { outer, ..file })
                        .collect(),
                );
            }
            [_, _, ..] if tasks_are_inside && !are_splits => {
                let mut by_name = BTreeMap::<_, Vec<_>>::new();
                files
                    .iter()
                    .filter_map(|file| Some((file.stem.split_once('/')?.1, *file)))
                    .for_each(|(name, file)| by_name.entry(name).or_default().push(file));
                return by_name
                    .into_iter()
                    .take(MOST_VARIANTS)
                    .map(|(name, files)| Group::new(name.replace('/', "_"), &base, &files, false))
                    .collect();
            }
            _ => {
                let alone = folders.len() == 1;
                return folders
                    .into_iter()
                    .flat_map(|(name, files)| in_folder(&base, name, files, alone))
                    .collect();
            }
        }
    }
}

impl Group {
    fn new(name: String, folder: &str, files: &[File<'_>], is_whole_folder: bool) -> Self {
        Self {
            name: if name.is_empty() {
                "image".to_owned()
            } else {
                name
            },
            folder: folder.to_owned(),
            outers: files.iter().map(|file| file.outer.to_owned()).collect(),
            stems: files.iter().map(|file| file.stem.to_owned()).collect(),
            paths: files.iter().map(|file| file.path.to_owned()).collect(),
            extension: if files
                .iter()
                .all(|file| file.extension == files[0].extension)
            {
                files[0].extension
            } else {
                "*"
            },
            is_whole_folder,
            is_settled: false,
        }
    }
}

fn in_folder(base: &str, name: &str, mut files: Vec<File<'_>>, alone: bool) -> Vec<Group> {
    let folder = if name.is_empty() {
        base.to_owned()
    } else {
        format!("{base}{name}/")
    };
    let group = |name: String, files: &[File<'_>], is_whole_folder| {
        Group::new(name, &folder, files, is_whole_folder)
    };
    let is_default = base.is_empty() && !name.is_empty();
    let layout = Folders::new(files.clone().into_iter().map(|file| file.stem));
    let all = files.len();
    files.retain(|file| layout.is_sample(file.stem, file.extension));
    if files.is_empty() {
        return Vec::new();
    }
    if is_default
        && (files.len() < all
            || files
                .iter()
                .any(|file| layout::id_of(file.stem, false) != file.stem))
    {
        let stems = files
            .iter()
            .map(|file| layout::id_of(file.stem, false))
            .collect();
        return vec![Group {
            stems,
            is_settled: true,
            ..group(name.to_owned(), &files, true)
        }];
    }
    // Only a folder that has to hold every task is searched for their names in less usual places.
    let ends_in_number = files
        .iter()
        .any(|file| after_last_number(file.stem).1.is_empty());
    let rules = [
        after_last_number as Rule,
        after_first_number,
        before_first_number,
    ];
    match rules
        .into_iter()
        .take(if alone && ends_in_number { 3 } else { 1 })
        .find_map(|rule| variants(&files, rule))
    {
        None => vec![group(name.to_owned(), &files, is_default)],
        Some(variants) => {
            let repeats = |mark: &str| variants.keys().filter(|key| key.0 == mark).count() > 1;
            let task_name = |(mark, extension): (&str, &str)| {
                let words = [name]
                    .into_iter()
                    .filter(|_| !alone || mark.is_empty())
                    .chain(mark.split(SEPARATORS).filter(|word| *word != name));
                words
                    .chain(repeats(mark).then_some(extension))
                    .filter(|word| !word.is_empty())
                    .collect::<Vec<_>>()
                    .join("_")
            };
            variants
                .iter()
                .map(|(&key, files)| group(task_name(key), files, false))
                .collect()
        }
    }
}

/// Splits a stem into what names the sample and what may name the task.
type Rule = fn(&str) -> (&str, &str);

/// Where each word of a file's name that is all digits starts and ends.
fn numbers(stem: &str) -> impl Iterator<Item = (usize, usize)> {
    let name = stem.rfind('/').map_or(0, |slash| slash + 1);
    let words = stem[name..].split(SEPARATORS).scan(name, |start, word| {
        Some((std::mem::replace(start, *start + word.len() + 1), word))
    });
    words
        .filter(|(_, word)| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()))
        .map(|(start, word)| (start, start + word.len()))
}

fn after_last_number(stem: &str) -> (&str, &str) {
    stem.split_at(numbers(stem).last().map_or(stem.len(), |number| number.1))
}

fn after_first_number(stem: &str) -> (&str, &str) {
    let split = numbers(stem).next().map(|number| stem.split_at(number.1));
    split
        .filter(|(_, mark)| mark.contains(char::is_alphabetic))
        .unwrap_or((stem, ""))
}

fn before_first_number(stem: &str) -> (&str, &str) {
    let (mark, sample) = stem.split_at(
        numbers(stem)
            .next()
            .filter(|_| !stem.contains('/'))
            .map_or(0, |number| number.0),
    );
    (sample, mark)
}

/// The files by their mark and extension, if `rule` finds a few marks that the same samples have.
fn variants<'a>(
    files: &[File<'a>],
    rule: Rule,
) -> Option<BTreeMap<(&'a str, &'static str), Vec<File<'a>>>> {
    let mut variants = BTreeMap::<_, Vec<_>>::new();
    files.iter().for_each(|file| {
        variants
            .entry((rule(file.stem).1, file.extension))
            .or_default()
            .push(*file)
    });
    let samples: BTreeSet<_> = files
        .iter()
        .map(|file| (file.outer, rule(file.stem).0))
        .collect();
    (variants.len() <= MOST_VARIANTS && samples.len() < files.len()).then_some(variants)
}
