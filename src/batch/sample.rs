//! One sample's tensors, and what it and a batch know of a task beside those.

use std::ops::Index;

use candle_core::{Device, Tensor};
use indexmap::IndexMap;

use super::objects::BOXES;
use super::{Texts, mask_key, task_of_key};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Warp;
use crate::transform::Placement;
use crate::wording;

/// A tensor per task and mask. `sample["rgb"]` panics on an unknown key, and [`get`](Self::get)
/// does not.
#[derive(Clone, Debug)]
pub struct Sample {
    id: String,
    tensors: IndexMap<String, Tensor>,
    pub(super) texts: IndexMap<String, Texts>,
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
            texts: IndexMap::new(),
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

    /// The string of a [`Text`](crate::Text), or one for each of its frames.
    pub fn texts(&self, task: &str) -> Option<&[String]> {
        Some(&self.texts.get(task)?.each)
    }

    /// The u8 mask of a task, if it delivers one.
    pub fn mask(&self, task: &str) -> Option<&Tensor> {
        self.get(&mask_key(task))
    }

    /// Whether it has this task, and not only a fill for it.
    pub fn has(&self, task: &str) -> bool {
        (self.tensors.contains_key(task) || self.texts.contains_key(task) || self.has_objects(task))
            && !self.filled.iter().any(|filled| filled == task)
    }

    /// Whether it has the tensors of objects under this name.
    pub(super) fn has_objects(&self, task: &str) -> bool {
        self.get(&format!("{task}{BOXES}")).is_some()
            && self.mask(task).is_some()
            && self.get(task).is_none()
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
            let has_objects = self.has_objects(&task);
            let is_of_objects = |key: &str| has_objects && task_of_key(key) == Some(&task);
            self.tensors
                .retain(|key, _| *key != task && *key != mask_key(&task) && !is_of_objects(key));
            self.placements.shift_remove(&task);
            self.texts.shift_remove(&task);
        }
        self
    }

    /// A sample of the same id and fills, whose tensors have been transformed.
    pub(super) fn with_tensors(&self, tensors: Vec<(String, Tensor)>) -> Self {
        Self {
            id: self.id.clone(),
            tensors: tensors.into_iter().collect(),
            texts: self.texts.clone(),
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

#[derive(Clone, Debug)]
pub(super) struct TaskRecord {
    /// For each sample, whether any of its frames has values and not only a fill.
    pub present: Vec<bool>,
    /// `None` for a task that is no image, and for a user's own tensors.
    pub placements: Option<Placements>,
}

/// Where the pixels of one image task went.
#[derive(Clone, Debug)]
pub(super) struct Placements {
    /// The length of the axis of frames, if there is one.
    pub frame_axis: Option<usize>,
    /// Those of each sample's frames, one sample after the other. A fill has none.
    pub each: Vec<Option<Placement>>,
}

impl Placements {
    fn per_sample(&self) -> usize {
        self.frame_axis.unwrap_or(1)
    }

    pub fn of_sample(&self, index: usize) -> Self {
        let start = index * self.per_sample();
        Self {
            frame_axis: self.frame_axis,
            each: self.each[start..][..self.per_sample()].to_vec(),
        }
    }

    /// Those of several samples together, if each has them and all have the same frames.
    pub fn joined<'a>(mut samples: impl Iterator<Item = Option<&'a Self>>) -> Option<Self> {
        let mut all = samples.next()??.clone();
        for sample in samples {
            let sample = sample.filter(|sample| sample.frame_axis == all.frame_axis)?;
            all.each.extend_from_slice(&sample.each);
        }
        Some(all)
    }

    /// The warps of the samples with these ids, as `(B, [T,] 3, 3)`.
    pub fn to_tensor(&self, ids: &[String]) -> Result<Tensor> {
        let mut entries = Vec::new();
        for (id, frames) in ids.iter().zip(self.each.chunks(self.per_sample())) {
            for placement in frames {
                let warp = match placement {
                    Some(placement) => placement.warp(),
                    None => Ok(Warp::IDENTITY),
                };
                let warp = warp.map_err(|error: Error| error.in_sample(id))?;
                entries.extend_from_slice(warp.rows().as_flattened());
            }
        }
        let mut shape = vec![ids.len()];
        shape.extend(self.frame_axis);
        shape.extend([3, 3]);
        Ok(Tensor::from_vec(entries, shape, &Device::Cpu)?)
    }
}

/// The error for asking where the pixels of a task went, if nothing has noted that.
pub(super) fn no_placements(task: &str) -> Error {
    Error::new(ErrorKind::Missing, "it has no warp")
        .in_task(task)
        .with_help("ask for an image that a reader or a loader has delivered")
}
