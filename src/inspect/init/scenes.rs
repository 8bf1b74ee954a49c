//! The files of a scene that no name pairs with its photos: files of cameras, and what other
//! sensors have recorded at times of their own.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::guess::{self, FileAccess, Guess, Kind, Outcome};
use super::names::{Hint, file_name, folder_of};
use super::sample_labels::{stem, text_of};
use super::shared_files::Template;
use super::tasks::DraftTasks;
use crate::dataset::time_in;
use crate::error::Result;
use crate::io::cameras::{self, transforms};
use crate::io::source::{TreeFile, extension_start};
use crate::io::text;
use crate::task::ID;
use crate::wording::counted;

const COLMAP_FILES: [&str; 5] = ["cameras", "images", "points3D", "rigs", "frames"];
/// A file goes with a photo if it is at most this share of the time between two photos away.
const NEAR: f64 = 0.6;
const TUM_COLUMNS: usize = 8;

#[derive(Default)]
pub(super) struct SceneFiles<'a> {
    /// The JSON files, and the file of cameras of each COLMAP model.
    cameras: Vec<&'a str>,
    /// All files of those models.
    of_models: Vec<&'a str>,
    /// The files that are named by other times than the photos, by the name of their folder.
    timed: IndexMap<&'a str, Vec<&'a str>>,
    /// A folder of photos that are named by their times, and the usual time between two.
    clock: Option<(&'a str, f64)>,
}

impl<'a> SceneFiles<'a> {
    pub fn find(paths: &'a [String], access: &FileAccess<'_>) -> Self {
        let mut found = Self::default();
        let all = || paths.iter().map(String::as_str);
        let in_models = all().filter(|path| {
            let (name, extension) = file_name(path).split_once('.').unwrap_or_default();
            COLMAP_FILES.contains(&name) && matches!(extension, "bin" | "txt")
        });
        let in_models = Vec::from_iter(in_models);
        let stems: HashSet<_> = in_models.iter().map(|path| stem(path)).collect();
        for path in in_models {
            let has = |name| stems.contains(&*beside(path, name));
            if has("cameras") && has("images") {
                found.of_models.push(path);
                found
                    .cameras
                    .extend(file_name(path).starts_with("cameras").then_some(path));
            }
        }
        let is_named = |name: &str| name.starts_with("transforms") || name == "scene_meta.json";
        let lists =
            Vec::from_iter(all().filter(|it| cameras::is_json(it) && is_named(file_name(it))));
        let parses = |path: &&str| {
            let bytes = access
                .source
                .read(TreeFile::at(path), access.limits.annotations());
            bytes.and_then(|bytes| transforms::images(&bytes)).is_ok()
        };
        if lists.iter().take(4).any(parses) {
            found.cameras.extend(lists);
        }
        found.find_times(all().filter(|path| access.formats.split(path).is_some()));
        found
    }

    fn find_times(&mut self, paths: impl Iterator<Item = &'a str>) {
        let mut folders = IndexMap::<_, Vec<_>>::new();
        for path in paths.filter(|path| time_of(path).is_some()) {
            folders
                .entry(file_name(folder_of(path)))
                .or_default()
                .push(path);
        }
        let is_photo = |name: &&str| Hint::of(name) == Some(Hint::Photo);
        let Some((name, photos)) = folders.iter().find(|(name, _)| is_photo(name)) else {
            return;
        };
        let gap =
            |pair: &[&str]| Some(time_of(pair[1])? - time_of(pair[0])?).filter(|&it| it > 0.0);
        let mut gaps = Vec::from_iter(photos.windows(2).filter_map(gap));
        gaps.sort_by(f64::total_cmp);
        self.clock = gaps.get(gaps.len() / 2).map(|&gap| (*name, gap));
        let known: HashSet<_> = photos.iter().map(|path| file_name(stem(path))).collect();
        let is_apart = |files: &[&str]| {
            2 * files
                .iter()
                .filter(|it| known.contains(file_name(stem(it))))
                .count()
                < files.len()
        };
        folders.retain(|_, files| self.clock.is_some() && is_apart(files));
        self.timed = folders;
    }

    /// Those that are no task by their names.
    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        let timed = self.timed.values().flatten();
        self.cameras
            .iter()
            .chain(&self.of_models)
            .chain(timed)
            .copied()
    }

    /// Adds their tasks beside the photos, and gives the files that it has used.
    pub fn add(
        &self,
        tasks: &mut DraftTasks,
        unused: &[&'a str],
        access: &FileAccess<'_>,
    ) -> Result<Vec<&'a str>> {
        if tasks.entries.is_empty() {
            return Ok(Vec::new());
        }
        let mut used = self.add_cameras(tasks);
        let Some((photos, gap)) = self.clock else {
            return Ok(used);
        };
        // Rounded to one digit, as a person would write it.
        let nearest = format!("{:.0e}", NEAR * gap).parse().ok();
        let caveat = "each sample gets the one that is \"nearest\" in time";
        let of_photos = tasks.entries.get(photos).map(|it| it.spec.files.clone());
        let of_photos = of_photos
            .flatten()
            .unwrap_or_else(|| vec![format!("{photos}/{ID}.*")]);
        for (name, files) in &self.timed {
            let Outcome::Guessed(mut guess) = guess::guess(access, name, files)? else {
                continue;
            };
            let extension = &files[0][extension_start(files[0])..];
            let moved = |pattern: &String| {
                let (start, end) = stem(pattern).rsplit_once(photos)?;
                Some(format!("{start}{name}{end}{extension}"))
            };
            let Some(mut patterns) = of_photos.iter().map(moved).collect::<Option<Vec<_>>>() else {
                continue;
            };
            patterns.dedup();
            guess.spec.nearest = nearest;
            guess.add_caveat(caveat);
            if guess.kind == Kind::Depth {
                guess.add_caveat("TUM RGB-D's \"scale\" is 0.0002");
            }
            tasks.add(name, *guess, &patterns, files.len());
            used.extend(files);
        }
        let is_named = |it: &&str| it.contains("groundtruth") || Hint::of(it) == Some(Hint::Pose);
        let tables = unused
            .iter()
            .copied()
            .filter(|it| it.ends_with(".txt") && is_named(&file_name(it)));
        if let Some((pattern, files)) = commonest_pattern(tables, tasks)
            && is_trajectory(files[0], access)
        {
            let mut guess = Guess::new(Kind::Pose { convention: None });
            (guess.spec.rows, guess.spec.nearest) = (Some(true), nearest);
            guess.spec.select = Some((1..TUM_COLUMNS).collect());
            guess.add_caveat(format!(
                "a row is taken for TUM's time tx ty tz qx qy qz qw; {caveat}"
            ));
            tasks.add("pose", guess, &[pattern], files.len());
            used.extend(files);
        }
        Ok(used)
    }

    fn add_cameras(&self, tasks: &mut DraftTasks) -> Vec<&'a str> {
        let Some((pattern, mut files)) = commonest_pattern(self.cameras.iter().copied(), tasks)
        else {
            return Vec::new();
        };
        let source = format!("{} of cameras", counted(files.len(), "file"));
        let place = match cameras::is_json(&pattern) {
            true => pattern,
            false => {
                let folders: HashSet<_> = files.iter().map(|it| folder_of(it)).collect();
                files = self.of_models.clone();
                files.retain(|it| folders.contains(folder_of(it)));
                Some(folder_of(&pattern))
                    .filter(|it| !it.is_empty())
                    .unwrap_or(".")
                    .to_owned()
            }
        };
        for (name, kind) in [
            ("camera", Kind::Intrinsics),
            ("pose", Kind::Pose { convention: None }),
        ] {
            let mut guess = Guess::new(kind);
            guess.spec.cameras = Some(place.clone());
            if guess.kind == Kind::Intrinsics {
                guess.add_caveat(
                    "images are undistorted by any lens that it gives; if they have been already, \
                     set \"lens\": \"ignore\"",
                );
            }
            tasks.add_from(name, guess, &source);
        }
        files
    }
}

fn beside(path: &str, name: &str) -> String {
    format!("{}{name}", &path[..path.len() - file_name(path).len()])
}

/// The time that a file is named by. Without a point, it would be the number of a frame.
fn time_of(path: &str) -> Option<f64> {
    Some(file_name(stem(path)))
        .filter(|it| it.contains('.'))
        .and_then(time_in)
}

/// The pattern that most scenes have, with its files. Of several, it is the one nearest the root,
/// since those further down are steps on the way to it.
fn commonest_pattern<'a>(
    paths: impl Iterator<Item = &'a str>,
    tasks: &DraftTasks,
) -> Option<(String, Vec<&'a str>)> {
    let mut patterns = IndexMap::<_, Vec<_>>::new();
    for path in paths {
        let mut pattern = Template::of(path, folder_of(path), &tasks.folders_of_ids).pattern();
        if let Some((start, _)) = pattern.rsplit_once("transforms_") {
            pattern = format!("{start}transforms_*.json");
        }
        patterns.entry(pattern).or_default().push(path);
    }
    patterns.into_iter().min_by_key(|(pattern, files)| {
        let scenes = HashSet::<_>::from_iter(files.iter().map(|it| folder_of(it))).len();
        (std::cmp::Reverse(scenes), pattern.matches('/').count())
    })
}

fn is_trajectory(path: &str, access: &FileAccess<'_>) -> bool {
    let text = text_of(path, access).unwrap_or_default();
    let first = text::lines(&text)
        .find(|line| !line.starts_with('#'))
        .unwrap_or_default();
    let numbers = first.split([' ', '\t', ',']).filter(|it| !it.is_empty());
    numbers
        .map(str::parse)
        .collect::<Result<Vec<f64>, _>>()
        .is_ok_and(|it| it.len() == TUM_COLUMNS)
}
