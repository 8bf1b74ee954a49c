//! Tasks of objects, from COCO's JSON files and from YOLO's text files with their YAML file.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

use super::guess::{FileAccess, Guess, Kind};
use super::names::{self, SplitWord};
use super::sample_labels::{patterns_like_photos, stem, text_of};
use super::tasks::DraftTasks;
use crate::dataset::Dataset;
use crate::io::annotations::coco::CocoFile;
use crate::io::annotations::{Object, yolo};
use crate::io::source::{Glob, TreeFile};
use crate::io::text;
use crate::task::ID;

/// A folder with more JSON files than this has one for each sample.
const MOST_IN_FOLDER: usize = 32;
/// No more JSON files than this are tried, and as many text files tell whether all have polygons.
const TRIED_FILES: usize = 64;
/// A YAML file lists some thousand classes at most.
const LONGEST_YAML: usize = 1 << 20;

/// The files of objects, and the keys of the task that each group of them gives.
#[derive(Default)]
pub(super) struct Annotations<'a> {
    /// By their pattern.
    coco: IndexMap<String, CocoFiles<'a>>,
    yolo: Option<YoloFiles<'a>>,
}

#[derive(Default)]
struct CocoFiles<'a> {
    paths: Vec<&'a str>,
    keys: Map<String, Value>,
    images: usize,
    is_panoptic: bool,
}

struct YoloFiles<'a> {
    description: &'a str,
    labels: Vec<&'a str>,
    keys: Map<String, Value>,
    /// Whether all lines have as many numbers, as those of poses would.
    may_be_poses: bool,
}

/// Where YOLO looks for the lines of a photo: in `labels` in place of the last folder `images`.
fn in_labels(path: &str) -> String {
    let mut parts = Vec::from_iter(path.split('/'));
    if let Some(folder) = parts.iter_mut().rev().skip(1).find(|it| **it == "images") {
        *folder = "labels";
    }
    parts.join("/")
}

/// `path` with `*` for each word that names a split.
fn for_all_splits(path: &str) -> String {
    let with_star = |part: &str| match SplitWord::find(part) {
        Some(word) => format!("{}*{}", &part[..word.range.start], &part[word.range.end..]),
        None => part.to_owned(),
    };
    Vec::from_iter(path.split('/').map(with_star)).join("/")
}

impl<'a> Annotations<'a> {
    pub fn find(paths: &'a [String], access: &FileAccess<'_>) -> Self {
        let mut found = Self {
            yolo: YoloFiles::find(paths, access),
            ..Self::default()
        };
        let all = || {
            paths
                .iter()
                .map(String::as_str)
                .filter(|it| it.ends_with(".json"))
        };
        let mut in_folder = HashMap::<_, usize>::new();
        all().for_each(|path| *in_folder.entry(names::folder_of(path)).or_default() += 1);
        let is_likely = |path: &&str| {
            in_folder[names::folder_of(path)] <= MOST_IN_FOLDER || path.contains("coco")
        };
        for path in all().filter(is_likely).take(TRIED_FILES) {
            let bytes = access
                .source
                .read(TreeFile::at(path), access.limits.annotations());
            let Ok(file) = bytes.and_then(|bytes| CocoFile::parse(&bytes)) else {
                continue;
            };
            let examples = file
                .examples()
                .filter_map(|it| it.to_object(|_| Ok(Some(0))).ok()?);
            let examples = Vec::from_iter(examples);
            if examples.is_empty() && !file.is_panoptic() {
                continue;
            }
            let group = found.coco.entry(for_all_splits(path)).or_default();
            group.images += file.images.len();
            group.is_panoptic = file.is_panoptic();
            let CocoFiles { paths, keys, .. } = group;
            let has_masks = examples.iter().all(|it| it.segmentation.is_some());
            let has_keypoints = examples.iter().any(|it| !it.keypoints.is_empty());
            for (key, has_them) in [("masks", has_masks), ("keypoints", has_keypoints)] {
                if !has_them {
                    keys.shift_remove(key);
                } else if paths.is_empty() {
                    keys.insert(key.into(), true.into());
                }
            }
            paths.push(path);
        }
        found
    }

    fn coco_paths(&self) -> impl Iterator<Item = &'a str> {
        self.coco.values().flat_map(|group| &group.paths).copied()
    }

    /// Gives the manifest the splits that YOLO's description lists in text files, if one is held
    /// out. They win over the names of folders.
    pub fn add_splits(
        &self,
        manifest: &mut Value,
        all: &'a [String],
        access: &FileAccess<'_>,
    ) -> Vec<&'a str> {
        let description = self.yolo.as_ref().map(|yolo| yolo.description);
        let document = description.and_then(|it| Some((it, yaml(&text_of(it, access).ok()?)?)));
        let list_of = |split: &'static str| {
            let (description, document) = document.as_ref()?;
            let name =
                names::file_name(document[split].as_str().filter(|it| it.ends_with(".txt"))?);
            let named = all.iter().filter(|path| names::file_name(path) == name);
            let is_elsewhere =
                |path: &&String| names::folder_of(path) != names::folder_of(description);
            Some((split, named.min_by_key(is_elsewhere)?.as_str()))
        };
        let lists = Vec::from_iter(["train", "val", "test"].into_iter().filter_map(list_of));
        if lists.len() < 2 {
            return Vec::new();
        }
        manifest["splits"] = lists
            .iter()
            .map(|&(name, path)| (name, json!({"ids": path})))
            .collect();
        lists.into_iter().map(|(_, path)| path).collect()
    }

    /// Whether some COCO files list as many images as there are `pictures`, which are then all
    /// photos.
    pub fn lists_all(&self, pictures: usize) -> bool {
        self.coco.values().any(|group| group.images == pictures)
    }

    /// The COCO files that list some samples of `dataset`.
    pub fn paths_in_use(&self, dataset: &Dataset) -> impl Iterator<Item = &'a str> {
        self.coco_paths().filter(|path| {
            let sources = dataset
                .graph
                .tasks
                .ids()
                .filter_map(|task| dataset.task_source(task));
            sources
                .filter_map(|it| it.samples_listed_in(path))
                .any(|it| !it.is_empty())
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        let yolo = self.yolo.iter();
        let yolo = yolo.flat_map(|it| it.labels.iter().copied().chain([it.description]));
        self.coco_paths().chain(yolo)
    }

    /// Adds their tasks beside the photos. It gives the files that it has used.
    pub fn add(
        &self,
        tasks: &mut DraftTasks,
        all: &[String],
        access: &FileAccess<'_>,
    ) -> Vec<&'a str> {
        let mut used = Vec::new();
        for (
            pattern,
            CocoFiles {
                paths,
                keys,
                is_panoptic,
                ..
            },
        ) in &self.coco
        {
            let count = |glob: Glob| all.iter().filter(|path| glob.matches(path)).count();
            let is_exact =
                paths.len() > 1 && Glob::new(pattern).is_ok_and(|it| count(it) == paths.len());
            let (pattern, paths) = if is_exact {
                (&**pattern, &paths[..])
            } else {
                (paths[0], &paths[..1])
            };
            let mut keys = keys.clone();
            keys.shift_insert(0, "coco".into(), pattern.into());
            let mut name = if keys.contains_key("keypoints") {
                "keypoints"
            } else {
                "objects"
            };
            let mut guess = Guess::new(Kind::Objects(keys));
            if *is_panoptic {
                let Some((ids, pictures)) =
                    tasks.entries.iter().find(|it| it.1.spec.combine.is_some())
                else {
                    let note = format!(
                        "{pattern} has panoptic segments; add \"objects\" with their PNGs as \
                         \"files\""
                    );
                    tasks.notes.push(note);
                    continue;
                };
                let in_folder = || vec![format!("{ids}/{ID}.png")];
                guess.spec.files = Some(pictures.spec.files.clone().unwrap_or_else(in_folder));
                name = "segments";
            }
            tasks.add_from(name, guess, pattern);
            used.extend(paths);
        }
        if let Some(YoloFiles {
            description,
            labels,
            keys,
            may_be_poses,
        }) = &self.yolo
            && let Some(patterns) = patterns_like_photos(labels[0], in_labels, tasks, access)
        {
            let mut guess = Guess::new(Kind::Objects(keys.clone()));
            if *may_be_poses {
                guess.add_caveat(
                    "not sure: its lines are taken for polygons; if they are boxes with keypoints, \
                     give the number of \"keypoints\" in place of \"masks\"",
                );
            }
            tasks.add("objects", guess, &patterns, labels.len());
            used.extend(labels.iter().chain([description]));
        }
        used
    }
}

impl<'a> YoloFiles<'a> {
    fn find(paths: &'a [String], access: &FileAccess<'_>) -> Option<Self> {
        let all = || paths.iter().map(String::as_str);
        let keys_in = |path: &'a str| {
            let text = || {
                text_of(path, access)
                    .ok()
                    .filter(|it| it.len() <= LONGEST_YAML)
            };
            match names::file_name(path) {
                "classes.txt" | "obj.names" => {
                    let names = json!(Vec::from_iter(text::lines(&text()?)));
                    Some((path, Map::from_iter([("classes".to_owned(), names)])))
                }
                name if name.ends_with(".yaml") || name.ends_with(".yml") => {
                    Some((path, keys_in_yaml(&text()?)?))
                }
                _ => None,
            }
        };
        let described = all().filter(|it| !it.ends_with(".txt")).find_map(keys_in);
        let (description, mut keys) = described.or_else(|| all().find_map(keys_in))?;
        let pictures = all().filter(|path| access.formats.is_picture(path));
        let stems: HashSet<String> = pictures.map(|path| in_labels(stem(path))).collect();
        let is_label = |path: &&str| path.ends_with(".txt") && stems.contains(stem(path));
        let labels = Vec::from_iter(all().filter(is_label));

        let keypoints = keys.get("keypoints").and_then(Value::as_u64).unwrap_or(0) as usize;
        let mut objects = Vec::new();
        for path in labels.iter().step_by(labels.len() / TRIED_FILES + 1) {
            let text = text_of(path, access).unwrap_or_default();
            objects.extend(
                yolo::parse(text.as_bytes(), usize::MAX, keypoints)
                    .unwrap_or_default()
                    .objects,
            );
        }
        objects.first()?;
        if objects.iter().all(|object| object.segmentation.is_some()) {
            keys.insert("masks".into(), true.into());
        }
        let corners = |it: &Object| Some(it.segmentation.as_ref()?.polygons()[0].len());
        let may_be_poses = objects
            .iter()
            .all(|it| corners(it).is_some() && corners(it) == corners(&objects[0]));
        keys.shift_insert(0, "format".into(), "yolo".into());
        Some(Self {
            description,
            labels,
            keys,
            may_be_poses,
        })
    }
}

fn yaml(text: &str) -> Option<Yaml> {
    // Aliases of aliases would be copied without bound.
    if Scanner::new(text.chars()).any(|token| matches!(token.1, TokenType::Alias(_))) {
        return None;
    }
    YamlLoader::load_from_str(text).ok()?.into_iter().next()
}

/// The keys that Ultralytics' `names`, `kpt_shape` and `flip_idx` stand for.
fn keys_in_yaml(text: &str) -> Option<Map<String, Value>> {
    let document = yaml(text)?;
    let name_in = |name: &Yaml| match name {
        Yaml::String(name) | Yaml::Real(name) => Some(name.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    };
    let names = &document["names"];
    let count = names
        .as_vec()
        .map(Vec::len)
        .or(names.as_hash().map(|it| it.len()))?;
    let names: Vec<_> = (0..count)
        .map(|class| name_in(&names[class]))
        .collect::<Option<_>>()?;
    let mut keys = Map::from_iter([("classes".to_owned(), json!(names))]);
    if let Some(count) = document["kpt_shape"][0].as_i64() {
        keys.insert("keypoints".into(), u16::try_from(count).ok()?.into());
        if let Some(mirrored) = document["flip_idx"].as_vec() {
            let pairs = (0..)
                .zip(mirrored)
                .filter_map(|(own, other)| Some([own, other.as_i64()?]));
            keys.insert(
                "flip_pairs".into(),
                json!(Vec::from_iter(pairs.filter(|it| it[0] < it[1]))),
            );
        }
    }
    Some(keys)
}
