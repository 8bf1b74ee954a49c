//! Guessing a task's kind from its name and its files.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::groups::Group;
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::io::format::{self, Pixels};
use crate::io::source::{File, Source};
use crate::limits::Limits;
use crate::runtime::threads::Workers;
use crate::wording;

/// More values than this in one file, or higher ones, are measurements or instances and not classes.
const MOST_CLASSES: usize = 1000;
const MOST_UNNAMED_CLASSES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hint {
    Depth,
    Disparity,
    Normals,
    Flow,
    Camera,
    Pose,
    Labels,
    Photo,
}

/// The first hint that a name has a word of counts.
const HINTS: [(Hint, &[&str]); 8] = [
    (Hint::Depth, &["depth"]),
    (Hint::Disparity, &["disp"]),
    (Hint::Normals, &["norm"]),
    (Hint::Flow, &["flow"]),
    (Hint::Pose, &["pose", "extrinsic", "action"]),
    (
        Hint::Labels,
        &[
            "sem", "seg", "label", "mask", "class", "annot", "gtfine", "gtcoarse",
        ],
    ),
    (Hint::Camera, &["camera", "intrinsic", "calib"]),
    (
        Hint::Photo,
        &[
            "rgb", "image", "img", "photo", "frame", "color", "clean", "final", "jpeg",
        ],
    ),
];

pub(super) fn hint(name: &str) -> Option<Hint> {
    let name = name.to_lowercase();
    HINTS
        .iter()
        .find(|(_, words)| words.iter().any(|word| name.contains(word)))
        .map(|hint| hint.0)
}

/// A task's keys, and what its files cannot tell.
type Guess = (Value, Option<String>);

pub(super) struct Guesser<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers,
    pub limits: &'a Limits,
}

impl Guesser<'_> {
    fn read(&self, path: &str) -> Result<Array> {
        let options = format::Options {
            key: None,
            exif: true,
            pixels: Pixels::Stored,
            limits: self.limits,
        };
        let array = self
            .source
            .read(File::at(path), self.limits.array())
            .and_then(|bytes| format::read(path, bytes, &options));
        array.map_err(|error| error.in_file(self.source.locate(path)))
    }

    /// The guess from the first file that can be read, or why none of the first few can.
    pub fn guess(&self, group: &Group) -> Result<Guess> {
        let first = self.read(&group.paths[0]).or_else(|error| {
            group
                .paths
                .iter()
                .take(8)
                .find_map(|path| self.read(path).ok())
                .ok_or(error)
        })?;
        let (hint, kind) = (hint(&group.name), |kind: &str| json!({"kind": kind}));
        if hint == Some(Hint::Labels) && matches!(group.extension, "jpg" | "jpeg") {
            let note = "JPEG blurs labels, so it is taken for plain numbers; export it as PNG to get classes";
            return Ok((
                plain(first.shape().get(2).copied().unwrap_or(1)).0,
                Some(note.to_owned()),
            ));
        }
        let is_small = first.shape().iter().all(|&side| side <= 4);
        Ok(match *first.shape() {
            [3, 3]
                if hint == Some(Hint::Camera)
                    || first.to_vec::<f64>()?[6..] == [0.0, 0.0, 1.0]
                        && first.dtype().is_float() =>
            {
                (kind("intrinsics"), None)
            }
            [_, _]
                if group.extension == "json"
                    || is_small && matches!(hint, Some(Hint::Pose | Hint::Camera)) =>
            {
                (kind("vector"), None)
            }
            [_, _] | [_, _, 1] => self.one_channel(group, hint, &first)?,
            [channels @ 1..=4, _, width]
                if width > 4 && matches!(group.extension, "npy" | "npz") =>
            {
                let turned = first.transposed(&[1, 2, 0])?;
                let (mut keys, note) = if channels == 1 {
                    self.one_channel(group, hint, &turned)?
                } else {
                    self.channels(group, hint, &turned)?
                };
                keys["layout"] = "chw".into();
                (keys, note)
            }
            [_, _, _] => self.channels(group, hint, &first)?,
            _ => (kind("vector"), None),
        })
    }

    fn one_channel(&self, group: &Group, hint: Option<Hint>, first: &Array) -> Result<Guess> {
        let whole = !first.dtype().is_float();
        let stored = first.to_vec::<f32>()?;
        let hole = if stored.contains(&65535.0) && !stored.contains(&0.0) {
            65535
        } else {
            0
        };
        let measured = |kind: &str, unit: &str| {
            let keys = if whole {
                json!({"kind": kind, "invalid": hole})
            } else {
                json!({"kind": kind})
            };
            let holes = if whole {
                format!("{hole} is taken for no data")
            } else {
                "if a number marks holes, give it as \"invalid\"".to_owned()
            };
            (
                keys,
                Some(format!(
                    "files cannot tell its unit: set \"scale\" to get {unit}; {holes}"
                )),
            )
        };
        let values = distinct_values(first)?;
        let few = values
            .as_ref()
            .is_some_and(|values| whole && values.len() <= MOST_UNNAMED_CLASSES);
        Ok(match hint {
            _ if hint == Some(Hint::Depth) || group.extension == "dpt" => {
                measured("depth", "metres")
            }
            Some(Hint::Disparity) => measured("disparity", "pixels"),
            _ if hint == Some(Hint::Photo) || matches!(group.extension, "jpg" | "jpeg") => {
                (json!({"kind": "rgb"}), None)
            }
            _ if few || hint == Some(Hint::Labels) && values.is_some() => self.labels(group)?,
            _ => plain(1),
        })
    }

    fn channels(&self, group: &Group, hint: Option<Hint>, first: &Array) -> Result<Guess> {
        let (dtype, channels) = (first.dtype(), first.shape()[2]);
        let is_picture = matches!(group.extension, "png" | "jpg" | "jpeg" | "*");
        Ok(match (hint, channels) {
            (Some(Hint::Flow), 3) if dtype == Dtype::U16 => (json!({"kind": "flow", "encoding": "kitti"}), None),
            (_, 2) if group.extension == "flo" => (json!({"kind": "flow"}), None),
            (Some(Hint::Flow), _) if dtype.is_float() && (channels == 2 || group.extension == "pfm") => (
                json!({"kind": "flow"}),
                Some("it is taken to be in pixels, x first; if it is a share of the image, set \"scale\"".to_owned()),
            ),
            (Some(Hint::Normals), 3) => {
                let top = match dtype {
                    Dtype::U8 | Dtype::U16 => Some(dtype.bounds().1),
                    _ => first.to_vec::<f32>()?.iter().all(|&value| value >= 0.0 || value.is_nan()).then_some(1.0),
                };
                let keys = top.map_or(
                    json!({"kind": "normals"}),
                    |top| json!({"kind": "normals", "scale": 2.0 / top, "offset": -1}),
                );
                (
                    keys,
                    Some(
                        "files cannot tell its frame: it is taken to be the camera's, or else set \"frame\": \"world\""
                            .to_owned(),
                    ),
                )
            }
            (Some(Hint::Labels), 3 | 4) if dtype == Dtype::U8 && distinct_colors(first).is_some() => {
                self.colored_labels(group)?
            }
            (Some(Hint::Labels), _) if !is_picture => (
                json!({"kind": "classification", "classes": channels}),
                Some("its channels are taken for class scores".to_owned()),
            ),
            (_, 2..=4) if is_picture => (json!({"kind": "rgb"}), None),
            (_, 3) if hint == Some(Hint::Photo) || dtype == Dtype::U8 => (json!({"kind": "rgb"}), None),
            _ => plain(channels),
        })
    }

    /// What `find` finds in all files of a group. One that cannot be read is left for `check` to name.
    fn in_all<T: Ord + Send>(
        &self,
        group: &Group,
        find: impl Fn(&Array) -> Result<Option<BTreeSet<T>>> + Sync,
    ) -> Result<Option<BTreeSet<T>>> {
        let mut all = Some(BTreeSet::new());
        let read = |at: usize| {
            self.read(&group.paths[at])
                .map_or(Ok(Some(BTreeSet::new())), |array| find(&array))
        };
        self.workers
            .run(&group.name, group.paths.len(), read, |_, found| {
                all = all
                    .take()
                    .zip(found)
                    .map(|(all, found)| all.into_iter().chain(found).collect())
                    .filter(|all: &BTreeSet<T>| all.len() <= MOST_CLASSES);
                Ok(())
            })?;
        Ok(all)
    }

    fn labels(&self, group: &Group) -> Result<Guess> {
        let Some(all) = self.in_all(group, distinct_values)? else {
            return Ok(plain(1));
        };
        if all == [0, 255].into() {
            return Ok((
                json!({"kind": "classification", "classes": 2, "map": {"0": 0, "255": 1}}),
                Some("255 is taken for the foreground".to_owned()),
            ));
        }
        let is_void = |&label: &i64| {
            matches!(label, -1 | 65535 | 0xFFFF_FFFF) || label == 255 && !all.contains(&254)
        };
        let (ignore, classes): (Vec<i64>, Vec<i64>) = all.iter().copied().partition(is_void);
        if classes
            .iter()
            .any(|class| !(0..MOST_CLASSES as i64).contains(class))
        {
            return Ok(plain(1));
        }
        let mut keys =
            json!({"kind": "classification", "classes": classes.last().map_or(1, |last| last + 1)});
        let void = match &ignore[..] {
            [] => "if one of them means unlabelled, give it as \"ignore\"".to_owned(),
            labels => {
                keys["ignore"] = if let [one] = labels {
                    json!(one)
                } else {
                    json!(labels)
                };
                format!("{} is taken for unlabelled", wording::list(labels))
            }
        };
        Ok((
            keys,
            Some(format!(
                "the classes are counted up to the highest label found, and files cannot tell their names; {void}"
            )),
        ))
    }

    fn colored_labels(&self, group: &Group) -> Result<Guess> {
        Ok(
            match self.in_all(group, |array| Ok(distinct_colors(array)))? {
                None => (json!({"kind": "rgb"}), None),
                Some(colors) if colors.iter().all(|color| *color == [color[0]; 3]) => {
                    self.labels(group)?
                }
                Some(colors) => {
                    let note = "each colour is taken for a class, and files cannot tell their names or order";
                    (
                        json!({"kind": "classification", "classes": colors.len(), "colors": colors}),
                        Some(note.to_owned()),
                    )
                }
            },
        )
    }
}

fn plain(channels: usize) -> Guess {
    (
        json!({"kind": "npz", "channels": channels}),
        Some(
            "it is taken for plain numbers; depth, normals and flow need their own kinds to be transformed correctly"
                .to_owned(),
        ),
    )
}

/// The items, unless there are too many.
fn distinct<T: Ord + Copy>(items: impl Iterator<Item = T>) -> Option<BTreeSet<T>> {
    let (mut all, mut last) = (BTreeSet::new(), None);
    for item in items {
        if last.replace(item) != Some(item) && all.insert(item) && all.len() > MOST_CLASSES {
            return None;
        }
    }
    Some(all)
}

/// The values of the first channel, if they are few and whole.
fn distinct_values(array: &Array) -> Result<Option<BTreeSet<i64>>> {
    let values = array.to_vec::<f64>()?;
    let channels = if let [_, _, channels @ 2..=4] = *array.shape() {
        channels
    } else {
        1
    };
    let numbers = values
        .iter()
        .step_by(channels)
        .filter(|value| !value.is_nan());
    Ok(distinct(numbers.clone().map(|&value| value as i64))
        .filter(|_| numbers.clone().all(|value| value.fract() == 0.0)))
}

fn distinct_colors(array: &Array) -> Option<BTreeSet<[u8; 3]>> {
    let (Dtype::U8, &[_, _, channels @ (3 | 4)]) = (array.dtype(), array.shape()) else {
        return Some(BTreeSet::new());
    };
    distinct(
        array
            .bytes()
            .chunks_exact(channels)
            .map(|pixel| [pixel[0], pixel[1], pixel[2]]),
    )
    .filter(|colors| colors.len() <= 256)
}
