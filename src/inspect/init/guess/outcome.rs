//! The result of guessing: a task's kind and keys, and the caveats about them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::image_stats::Color;
use crate::error::Error;
use crate::task::{PaletteLabels, TaskSpec};

/// What has come of reading a group of files.
pub(in crate::inspect::init) enum Outcome {
    Guessed(Box<Guess>),
    /// None of the files that were tried can be read. This is the error of the first.
    Unreadable(Error),
}

/// What a group of files seems to be.
pub(in crate::inspect::init) struct Guess {
    pub kind: Kind,
    pub spec: TaskSpec,
    /// What the files cannot tell, for the user to check.
    pub caveats: Vec<String>,
    /// Whether some files hold another sort of thing than most.
    pub has_unlike_files: bool,
    /// Further tasks in the same files, each with its name.
    pub other_arrays: Vec<(String, Guess)>,
}

/// A kind, with those of its own keys that files can tell. A key that is `None` is left out of
/// the draft, which so states no default as if it were known.
#[derive(PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(in crate::inspect::init) enum Kind {
    Rgb,
    Classification(ClassKeys),
    Ids {
        ignore: Option<Ignored>,
    },
    Depth,
    Disparity,
    Normals,
    Flow {
        encoding: Option<&'static str>,
    },
    Intrinsics,
    Pose {
        convention: Option<String>,
    },
    /// An image of numbers that have no known meaning.
    Npz {
        channels: usize,
    },
    Vector,
    Label {
        /// A count or a list of names.
        classes: Value,
        multiple: Option<bool>,
        separator: Option<&'static str>,
        ignore: Option<Value>,
    },
    Text,
    Objects(serde_json::Map<String, Value>),
}

/// How a task's classes are stored.
#[derive(Default, PartialEq, Serialize)]
pub(in crate::inspect::init) struct ClassKeys {
    pub classes: usize,
    pub colors: Option<Vec<Color>>,
    pub map: Option<BTreeMap<i64, usize>>,
    pub ignore: Option<Ignored>,
    pub palette: Option<PaletteLabels>,
}

/// What stands for unlabelled pixels.
#[derive(Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub(in crate::inspect::init) enum Ignored {
    Label(i64),
    Labels(Vec<i64>),
    Colors(Vec<Color>),
}

impl Guess {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            spec: TaskSpec::default(),
            caveats: Vec::new(),
            has_unlike_files: false,
            other_arrays: Vec::new(),
        }
    }

    /// Labels that are their own classes.
    pub(super) fn classification(classes: usize) -> Self {
        Self::new(Kind::Classification(ClassKeys {
            classes,
            ..ClassKeys::default()
        }))
    }

    /// Sets some of the keys that every kind takes.
    pub(super) fn with_keys(mut self, change: impl FnOnce(&mut TaskSpec)) -> Self {
        change(&mut self.spec);
        self
    }

    pub(super) fn with_select(self, channels: impl Into<Vec<usize>>) -> Self {
        self.with_keys(|spec| spec.select = Some(channels.into()))
    }

    /// Sets some of the keys of a classification. Other kinds have none.
    pub(super) fn with_class_keys(mut self, change: impl FnOnce(&mut ClassKeys)) -> Self {
        if let Kind::Classification(keys) = &mut self.kind {
            change(keys);
        }
        self
    }

    /// Adds a caveat after those that it has.
    pub fn add_caveat(&mut self, caveat: impl Into<String>) {
        self.caveats.push(caveat.into());
    }

    pub(super) fn with_caveat(mut self, caveat: impl Into<String>) -> Self {
        self.add_caveat(caveat);
        self
    }

    /// Whether each file has a row for each frame.
    pub fn is_table(&self) -> bool {
        self.spec.rows == Some(true)
    }

    /// The task's entry in a manifest. It starts with the kind and the files, as people write it.
    pub fn to_entry(&self) -> Value {
        let only_files = TaskSpec {
            files: self.spec.files.clone(),
            ..TaskSpec::default()
        };
        let mut entry = only_files.to_entry(json!({"kind": self.kind.name()}));
        if let Value::Object(entry) = &mut entry
            && let Value::Object(all) = self.spec.to_entry(json!(self.kind))
        {
            entry.extend(all);
        }
        entry
    }
}

impl Kind {
    /// As a manifest spells it.
    pub fn name(&self) -> String {
        json!(self)["kind"].as_str().unwrap_or_default().to_owned()
    }

    pub fn is_camera_or_pose(&self) -> bool {
        matches!(self, Self::Intrinsics | Self::Pose { .. })
    }

    /// Whether it says what the numbers mean.
    pub(super) fn has_meaning(&self) -> bool {
        !matches!(self, Self::Npz { .. } | Self::Vector)
    }

    pub(super) fn class_keys(&self) -> Option<&ClassKeys> {
        match self {
            Self::Classification(keys) => Some(keys),
            _ => None,
        }
    }
}

impl Ignored {
    /// `None` if there are no labels.
    pub(super) fn labels(labels: Vec<i64>) -> Option<Self> {
        match labels[..] {
            [] => None,
            [only] => Some(Self::Label(only)),
            _ => Some(Self::Labels(labels)),
        }
    }
}
