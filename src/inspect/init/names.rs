//! The words of a path, and what they tell: the kind of a task, or a split.

use std::ops::Range;

/// What separates the words of a path.
pub(super) const SEPARATORS: [char; 5] = ['_', '-', '.', ' ', '/'];

/// The offsets in `path` of each word of its last name.
pub(super) fn words(path: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = path.len() - file_name(path).len();
    path[start..].split(SEPARATORS).map(move |word| {
        let range = start..start + word.len();
        // Every separator is one byte long.
        start = range.end + 1;
        range
    })
}

/// The offsets in `path` of each word of its last name that is all digits.
pub(super) fn numbers(path: &str) -> impl Iterator<Item = Range<usize>> {
    words(path).filter(|word| is_number(&path[word.clone()]))
}

pub(super) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

pub(super) fn without_digits(text: &str) -> String {
    text.replace(|letter: char| letter.is_ascii_digit(), "")
}

/// What comes after the last `/`.
pub(super) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What comes before the last `/`, or nothing.
pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A task's name from its parts, of which some may be empty.
pub(super) fn join_name<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let is_filler = |letter| letter == '*' || SEPARATORS.contains(&letter);
    let trimmed = parts.into_iter().map(|part| part.trim_matches(is_filler));
    let parts: Vec<&str> = trimmed.filter(|part| !part.is_empty()).collect();
    parts.join("_")
}

/// What the name of a folder or a file says about its contents.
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

/// The words that give each hint. Earlier hints win, so that `depth_images` is depth.
const WORDS: [(Hint, &[&str]); 8] = [
    (Hint::Depth, &["depth"]),
    (Hint::Disparity, &["disp"]),
    (Hint::Normals, &["norm"]),
    (Hint::Flow, &["flow"]),
    (Hint::Pose, POSE_WORDS),
    (Hint::Labels, LABEL_WORDS),
    (Hint::Camera, &["camera", "intrinsic", "calib"]),
    (Hint::Photo, PHOTO_WORDS),
];
const POSE_WORDS: &[&str] = &["pose", "extrinsic", "action", "traj", "c2w", "w2c"];
#[rustfmt::skip]
const LABEL_WORDS: &[&str] = &[
    "sem", "seg", "label", "mask", "class", "annot", "gtfine", "gtcoarse", "instance", "panoptic",
    "trimap", "colormap", "occlusion",
];
const PHOTO_WORDS: &[&str] = &[
    "rgb", "image", "img", "photo", "frame", "color", "colour", "clean", "final", "jpeg",
];

/// Words that only happen to contain one of those above.
#[rustfmt::skip]
const MISLEADING_WORDS: &[&str] = &[
    "flower", "roboflow", "tensorflow", "display", "abnormal", "normalized", "normalised",
    "exposed", "purpose", "extraction", "assembl", "ensemble", "basement", "classroom",
];

impl Hint {
    /// The first hint that has a word anywhere in `name`, in either case.
    pub fn of(name: &str) -> Option<Self> {
        let mut name = name.to_lowercase();
        for word in MISLEADING_WORDS {
            name = name.replace(word, " ");
        }
        for (hint, words) in WORDS {
            if words.iter().any(|word| name.contains(word)) {
                return Some(hint);
            }
        }
        None
    }

    /// Whether it names an image of measurements, and not of labels or colours.
    pub fn is_measured(self) -> bool {
        matches!(
            self,
            Self::Depth | Self::Disparity | Self::Normals | Self::Flow
        )
    }

    /// What it promises in words, unless photos may have such a name.
    pub fn expectation(self) -> Option<&'static str> {
        match self {
            Self::Depth => Some("depth"),
            Self::Disparity => Some("disparity"),
            Self::Normals => Some("normals"),
            Self::Flow => Some("flow"),
            Self::Pose => Some("poses"),
            Self::Labels => Some("labels"),
            Self::Camera | Self::Photo => None,
        }
    }
}

/// Whether a name tells of labels that number the objects in an image.
pub(super) fn suggests_instances(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = ["inst", "panoptic", "object"];
    words.iter().any(|word| name.contains(word))
}

/// Whether a name tells of a mask that says where a measurement has data.
pub(super) fn suggests_validity(name: &str) -> bool {
    let name = name.to_lowercase();
    ["valid", "mask"].iter().any(|word| name.contains(word))
}

/// Whether a name tells of poses that map from the world to the camera.
pub(super) fn suggests_world_to_camera(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-', ' '], "");
    let words = ["extrinsic", "w2c", "worldtocam", "world2cam"];
    words.iter().any(|word| name.contains(word))
}

/// Whether a name tells of flow that points into an earlier frame.
pub(super) fn suggests_backward(name: &str) -> bool {
    let short_words = [
        "bw", "bwd", "back", "past", "prev", "previous", "rev", "inv",
    ];
    let long_words = ["backward", "reverse", "inverse", "bflow", "bwflow"];
    let is_backward = |word: &str| {
        let word = word.to_lowercase();
        short_words.contains(&&*word) || long_words.iter().any(|long| word.contains(long))
    };
    words(name).any(|word| is_backward(&name[word]))
}

/// The name of a task that is called after the key of its array.
pub(super) fn name_of_key(key: &str) -> String {
    key.trim_matches('/').replace(['/', '.', ' '], "_")
}

/// The spellings of each split. One that starts with another comes before it.
const SPLIT_WORDS: [(&str, &str); 18] = [
    ("trainval", "trainval"),
    ("training", "train"),
    ("trainset", "train"),
    ("train", "train"),
    ("validation", "val"),
    ("valid", "val"),
    ("valset", "val"),
    ("val", "val"),
    ("minival", "val"),
    ("evaluation", "val"),
    ("eval", "val"),
    ("dev", "val"),
    ("testing", "test"),
    ("testset", "test"),
    ("test", "test"),
    ("tr", "train"),
    ("te", "test"),
    ("ts", "test"),
];
/// A spelling this short counts only with a capital, as in `DUTS-TR` and `imagesTs`.
const ABBREVIATION: usize = 2;

/// The part of a name that names a split.
pub(super) struct SplitWord {
    /// Its place in the name, with any year or `_set` after it.
    pub range: Range<usize>,
    /// `train`, `val`, `test` or `trainval`.
    pub usual: &'static str,
}

impl SplitWord {
    /// The first one in a name such as `Training_set`, `val2017`, `masks_test` or `trainannot`.
    pub fn find(name: &str) -> Option<Self> {
        let mut starts = (0..name.len()).filter(|&start| starts_word(name, start));
        starts.find_map(|start| Self::at(name, start))
    }

    fn at(name: &str, start: usize) -> Option<Self> {
        for (spelling, usual) in SPLIT_WORDS {
            let end = start + spelling.len();
            let Some(word) = name.get(start..end) else {
                continue;
            };
            if !word.eq_ignore_ascii_case(spelling) {
                continue;
            }
            let rest = &name[end..];
            let counts = if spelling.len() == ABBREVIATION {
                word.starts_with('T') && !rest.starts_with(char::is_alphanumeric)
            } else {
                !rest.starts_with(char::is_lowercase) || Hint::of(rest).is_some()
            };
            if counts {
                let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
                let rest = if rest.eq_ignore_ascii_case("_set") {
                    ""
                } else {
                    rest
                };
                let range = start..name.len() - rest.len();
                return Some(Self { range, usual });
            }
        }
        None
    }
}

/// The split that a name stands for, if it says nothing else.
pub(super) fn split_named(name: &str) -> Option<&'static str> {
    let word = SplitWord::at(name, 0)?;
    (word.range.end == name.len()).then_some(word.usual)
}

fn starts_word(name: &str, offset: usize) -> bool {
    let Some((before, after)) = name.split_at_checked(offset) else {
        return false;
    };
    let is_capital = before.ends_with(char::is_lowercase) && after.starts_with(char::is_uppercase);
    before.is_empty() || before.ends_with(SEPARATORS) || is_capital
}
