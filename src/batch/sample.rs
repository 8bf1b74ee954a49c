//! One sample's tensors.

use std::ops::Index;

use candle_core::Tensor;
use indexmap::IndexMap;

use super::mask_key;
use super::record::{Placements, no_placements};
use crate::error::{ErrorKind, Result};
use crate::transform::Placement;
use crate::wording;

/// A tensor per task and mask. `sample["rgb"]` panics on an unknown key, and [`get`](Self::get)
/// does not.
#[derive(Clone, Debug)]
pub struct Sample {
    id: String,
    tensors: IndexMap<String, Tensor>,
    /// The tasks that hold only a fill.
    filled: Vec<String>,
    placements: IndexMap<String, Placements>,
}

impl Sample {
    /// A sample of your own, with no tensors yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            tensors: IndexMap::new(),
            filled: Vec::new(),
            placements: IndexMap::new(),
        }
    }

    /// Adds or replaces a tensor.
    pub fn with(mut self, key: impl Into<String>, tensor: Tensor) -> Self {
        let key = key.into();
        self.filled.retain(|task| *task != key);
        self.placements.shift_remove(&key);
        self.tensors.insert(key, tensor);
        self
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tensor of a task, or of a mask such as `depth.valid`.
    pub fn get(&self, key: &str) -> Option<&Tensor> {
        self.tensors.get(key)
    }

    /// The u8 mask of a task, if it delivers one.
    pub fn mask(&self, task: &str) -> Option<&Tensor> {
        self.get(&mask_key(task))
    }

    /// Whether it has this task, and not only a fill for it.
    pub fn has(&self, task: &str) -> bool {
        self.tensors.contains_key(task) && !self.filled.iter().any(|filled| filled == task)
    }

    /// The placement of each frame of an image, as [`Batch::placements`](super::Batch::placements)
    /// gives them. A tensor that has been replaced or transformed since has none.
    pub fn placements(&self, task: &str) -> Result<&[Option<Placement>]> {
        match self.placements_of(task) {
            Some(placements) => Ok(&placements.each),
            None => Err(no_placements(task)),
        }
    }

    pub(super) fn placements_of(&self, task: &str) -> Option<&Placements> {
        self.placements.get(task)
    }

    pub(super) fn set_placements(&mut self, task: &str, placements: Placements) {
        self.placements.insert(task.to_owned(), placements);
    }

    /// The keys of its tasks and masks.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// Each key and its tensor.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors
            .iter()
            .map(|(key, tensor)| (key.as_str(), tensor))
    }

    /// Notes that a task holds only a fill.
    pub(super) fn mark_as_filled(&mut self, task: &str) {
        self.filled.push(task.to_owned());
    }

    pub(crate) fn without_fills(mut self) -> Self {
        for task in std::mem::take(&mut self.filled) {
            self.tensors
                .retain(|key, _| *key != task && *key != mask_key(&task));
            self.placements.shift_remove(&task);
        }
        self
    }

    /// A sample of the same id and fills, whose tensors have been transformed.
    pub(super) fn with_tensors(&self, tensors: Vec<(String, Tensor)>) -> Self {
        Self {
            id: self.id.clone(),
            tensors: tensors.into_iter().collect(),
            filled: self.filled.clone(),
            placements: IndexMap::new(),
        }
    }
}

impl Index<&str> for Sample {
    type Output = Tensor;

    fn index(&self, key: &str) -> &Tensor {
        tensor_or_panic(&self.tensors, key)
    }
}

/// What indexing a sample or a batch does.
pub(super) fn tensor_or_panic<'a>(tensors: &'a IndexMap<String, Tensor>, key: &str) -> &'a Tensor {
    tensors.get(key).unwrap_or_else(|| {
        let known = tensors.keys().map(String::as_str);
        panic!(
            "{}",
            wording::unknown(ErrorKind::Missing, "key", key, known)
        )
    })
}
