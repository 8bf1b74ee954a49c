//! Guessing a task's kind from its name and its first file.

use serde_json::{Map, Value};

use super::groups::Group;
use super::hint::Hint;
use super::labels;
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::io::format;
use crate::io::source::{File, Source};
use crate::limits::Limits;
use crate::runtime::threads::Workers;

/// How many files of a group are tried before it counts as unreadable.
const TRIED_FILES: usize = 8;
/// An axis up to this long holds channels or the rows of a matrix, and a longer one pixels.
const SHORT_AXIS: usize = 4;
/// Up to this many whole values are labels, even if the name does not say so.
const MOST_UNNAMED_CLASSES: usize = 64;

/// What a group of files seems to be.
pub(super) struct Guess {
    /// The task's keys in the manifest. The first is "kind".
    pub keys: Map<String, Value>,
    /// What the files cannot tell, for the user to check.
    pub doubt: Option<String>,
}

impl Guess {
    pub fn new(kind: &str) -> Self {
        let empty = Self {
            keys: Map::new(),
            doubt: None,
        };
        empty.with("kind", kind)
    }

    /// Numbers of no known meaning.
    pub fn plain(channels: usize) -> Self {
        Self::new("npz").with("channels", channels).with_doubt(
            "it is taken for plain numbers; \
             depth, normals and flow need their own kinds to be transformed correctly",
        )
    }

    pub fn classification(classes: usize) -> Self {
        Self::new("classification").with("classes", classes)
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }

    pub fn with_doubt(mut self, doubt: impl Into<String>) -> Self {
        self.doubt = Some(doubt.into());
        self
    }

    pub fn kind(&self) -> &str {
        self.keys["kind"].as_str().unwrap_or_default()
    }
}

/// Reads the files of groups, to guess what they are.
pub(super) struct Guesser<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers,
    pub limits: &'a Limits,
}

impl Guesser<'_> {
    /// The guess from the first file that can be read, or why none of the first few can.
    pub fn guess(&self, group: &Group) -> Result<Guess> {
        let first = self.first_readable(group)?;
        let hint = Hint::of(&group.name);
        if hint == Some(Hint::Labels) && is_jpeg(group) {
            let channels = first.shape().get(2).copied().unwrap_or(1);
            return Ok(Guess::plain(channels).with_doubt(
                "JPEG blurs labels, so it is taken for plain numbers; \
                 export it as PNG to get classes",
            ));
        }
        match *first.shape() {
            [3, 3] if hint == Some(Hint::Camera) || looks_like_intrinsics(&first)? => {
                Ok(Guess::new("intrinsics"))
            }
            [_, _] if is_matrix(group, &first) => Ok(Guess::new("vector")),
            [_, _] | [_, _, 1] => self.one_channel(group, &first),
            [1..=SHORT_AXIS, _, width] if width > SHORT_AXIS && is_numpy(group) => {
                let channels_last = first.transposed(&[1, 2, 0])?;
                let guess = match channels_last.shape() {
                    [_, _, 1] => self.one_channel(group, &channels_last)?,
                    _ => self.several_channels(group, &channels_last)?,
                };
                Ok(guess.with("layout", "chw"))
            }
            [_, _, _] => self.several_channels(group, &first),
            _ => Ok(Guess::new("vector")),
        }
    }

    /// A file's array as it is stored.
    pub fn read(&self, path: &str) -> Result<Array> {
        let options = format::DecodeOptions::plain(self.limits);
        self.source
            .read(File::at(path), self.limits.array())
            .and_then(|bytes| format::read(path, bytes, &options))
            .map_err(|error| error.in_file(self.source.locate(path)))
    }

    fn first_readable(&self, group: &Group) -> Result<Array> {
        self.read(&group.files[0].path).or_else(|first_error| {
            let mut others = group.files.iter().take(TRIED_FILES).skip(1);
            let readable = others.find_map(|file| self.read(&file.path).ok());
            readable.ok_or(first_error)
        })
    }

    fn one_channel(&self, group: &Group, first: &Array) -> Result<Guess> {
        let hint = Hint::of(&group.name);
        if hint == Some(Hint::Depth) || group.extension == "dpt" {
            return measurement("depth", "metres", first);
        }
        if hint == Some(Hint::Disparity) {
            return measurement("disparity", "pixels", first);
        }
        if hint == Some(Hint::Photo) || is_jpeg(group) {
            return Ok(Guess::new("rgb"));
        }
        let Some(values) = labels::distinct_values(first)? else {
            return Ok(Guess::plain(1));
        };
        let are_few_integers = !first.dtype().is_float() && values.len() <= MOST_UNNAMED_CLASSES;
        if are_few_integers || hint == Some(Hint::Labels) {
            labels::guess_from_values(self, group)
        } else {
            Ok(Guess::plain(1))
        }
    }

    /// `first` has its channels last.
    fn several_channels(&self, group: &Group, first: &Array) -> Result<Guess> {
        let hint = Hint::of(&group.name);
        let dtype = first.dtype();
        let channels = first.shape()[2];
        let is_picture = is_jpeg(group) || matches!(group.extension, "png" | "*");
        // A PFM file cannot have two channels, so flow is stored there with a third.
        let could_be_flow = dtype.is_float() && (channels == 2 || group.extension == "pfm");

        Ok(match (hint, channels) {
            (Some(Hint::Flow), 3) if dtype == Dtype::U16 => {
                Guess::new("flow").with("encoding", "kitti")
            }
            (_, 2) if group.extension == "flo" => Guess::new("flow"),
            (Some(Hint::Flow), _) if could_be_flow => Guess::new("flow").with_doubt(
                "it is taken to be in pixels, x first; \
                 if it is a share of the image, set \"scale\"",
            ),
            (Some(Hint::Normals), 3) => normals(first)?,
            (Some(Hint::Labels), 3 | 4) if labels::has_few_colors(first) => {
                labels::guess_from_colors(self, group)?
            }
            (Some(Hint::Labels), _) if !is_picture => Guess::classification(channels)
                .with_doubt("its channels are taken for class scores"),
            (_, 2..=4) if is_picture => Guess::new("rgb"),
            (_, 3) if hint == Some(Hint::Photo) || dtype == Dtype::U8 => Guess::new("rgb"),
            _ => Guess::plain(channels),
        })
    }
}

fn is_jpeg(group: &Group) -> bool {
    matches!(group.extension, "jpg" | "jpeg")
}

fn is_numpy(group: &Group) -> bool {
    matches!(group.extension, "npy" | "npz")
}

/// Whether a 3×3 matrix is of floats and has the last row of a camera matrix.
fn looks_like_intrinsics(matrix: &Array) -> Result<bool> {
    Ok(matrix.dtype().is_float() && matrix.to_vec::<f64>()?.ends_with(&[0.0, 0.0, 1.0]))
}

/// Whether an array of two axes is a matrix, and not an image of one channel.
fn is_matrix(group: &Group, array: &Array) -> bool {
    let is_small = array.shape().iter().all(|&side| side <= SHORT_AXIS);
    let is_named_so = matches!(Hint::of(&group.name), Some(Hint::Pose | Hint::Camera));
    group.extension == "json" || (is_small && is_named_so)
}

/// Depth or disparity. Integers cannot be NaN, so one end of their range marks the holes.
fn measurement(kind: &str, unit: &str, first: &Array) -> Result<Guess> {
    let mut guess = Guess::new(kind);
    let about_holes = if first.dtype().is_float() {
        "if a number marks holes, give it as \"invalid\"".to_owned()
    } else {
        let stored = first.to_vec::<f32>()?;
        let holes_are_highest = stored.contains(&u16::MAX.into()) && !stored.contains(&0.0);
        let hole = if holes_are_highest { u16::MAX } else { 0 };
        guess = guess.with("invalid", hole);
        format!("{hole} is taken for no data")
    };
    Ok(guess.with_doubt(format!(
        "files cannot tell its unit: set \"scale\" to get {unit}; {about_holes}"
    )))
}

/// Normals run from -1 to 1. Those that are never negative have been shifted to start at 0.
fn normals(first: &Array) -> Result<Guess> {
    let guess = Guess::new("normals").with_doubt(
        "files cannot tell its frame: it is taken to be the camera's, \
         or else set \"frame\": \"world\"",
    );
    let highest = match first.dtype() {
        Dtype::U8 => f64::from(u8::MAX),
        Dtype::U16 => f64::from(u16::MAX),
        _ if first.to_vec::<f32>()?.iter().any(|&value| value < 0.0) => return Ok(guess),
        _ => 1.0,
    };
    Ok(guess.with("scale", 2.0 / highest).with("offset", -1))
}
