//! Samples stacked along a first axis.

use std::ops::Index;
use std::path::Path;

use candle_core::Tensor;
use indexmap::IndexMap;

use super::{Sample, mask_key};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::tensors::TensorFile;
use crate::wording;

/// A tensor per task and mask, with the samples along the first axis.
///
/// Its keys depend on the configuration alone. `batch["rgb"]` panics on an unknown key, and [`get`](Self::get) does not.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(super) ids: Vec<String>,
    pub(super) datasets: Vec<usize>,
    pub(super) tensors: IndexMap<String, Tensor>,
    pub(super) present: IndexMap<String, Vec<bool>>,
    pub(super) skipped: Vec<Error>,
}

pub(super) fn different_shapes(
    task: &str,
    first: (&str, &[usize]),
    other: (&str, &[usize]),
) -> Error {
    let describe = |(id, shape): (&str, &[usize])| format!("{id:?} is {}", wording::shape(shape));
    Error::shape(format!(
        "samples of different sizes cannot share a batch: {}, but {}",
        describe(first),
        describe(other)
    ))
    .in_task(task)
    .with_help("add a `resize`, `pad` or crop to the transforms, or let the loader group by size")
}

pub(super) fn tensor<'a>(tensors: &'a IndexMap<String, Tensor>, key: &str) -> &'a Tensor {
    tensors.get(key).unwrap_or_else(|| {
        panic!(
            "{}",
            wording::unknown(
                ErrorKind::Missing,
                "key",
                key,
                tensors.keys().map(String::as_str)
            )
        )
    })
}

impl Batch {
    pub(super) fn empty() -> Self {
        Self {
            ids: Vec::new(),
            datasets: Vec::new(),
            tensors: IndexMap::new(),
            present: IndexMap::new(),
            skipped: Vec::new(),
        }
    }

    /// Stacks samples that all have the same keys. [`MultiTaskReader::batch`](crate::MultiTaskReader::batch) needs no copy, and fills gaps.
    pub fn collate(samples: &[Sample]) -> Result<Self> {
        let first = samples
            .first()
            .ok_or_else(|| Error::new(ErrorKind::Missing, "a batch needs at least one sample"))?;
        let mut batch = Self {
            ids: samples
                .iter()
                .map(|sample| sample.id().to_owned())
                .collect(),
            datasets: vec![0; samples.len()],
            ..Self::empty()
        };
        for key in samples
            .iter()
            .flat_map(Sample::keys)
            .collect::<indexmap::IndexSet<_>>()
        {
            let lacks = |sample: &Sample| {
                Error::new(
                    ErrorKind::Missing,
                    "other samples have it, but this one does not",
                )
                .in_task(key)
                .in_sample(sample.id())
                .with_help("let MultiTaskReader::batch fill it")
            };
            let tensors = samples
                .iter()
                .map(|sample| sample.get(key).ok_or_else(|| lacks(sample)))
                .collect::<Result<Vec<_>>>()?;
            if let Some(other) = tensors
                .iter()
                .position(|tensor| tensor.dims() != tensors[0].dims())
            {
                return Err(different_shapes(
                    key,
                    (first.id(), tensors[0].dims()),
                    (samples[other].id(), tensors[other].dims()),
                ));
            }
            batch
                .tensors
                .insert(key.to_owned(), Tensor::stack(&tensors, 0)?);
            if !key.ends_with(&mask_key("")) {
                batch.present.insert(
                    key.to_owned(),
                    samples.iter().map(|sample| sample.has(key)).collect(),
                );
            }
        }
        Ok(batch)
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are no samples, which no batch from a reader has.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Each sample's id.
    pub fn ids(&self) -> &[String] {
        &self.ids
    }

    /// Each sample's dataset, counted from 0 in the order of joining.
    pub fn datasets(&self) -> &[usize] {
        &self.datasets
    }

    /// The tensor of a task, or of a mask such as `depth.valid`.
    pub fn get(&self, key: &str) -> Option<&Tensor> {
        self.tensors.get(key)
    }

    /// The u8 mask of a task, if it delivers one.
    pub fn mask(&self, task: &str) -> Option<&Tensor> {
        self.get(&mask_key(task))
    }

    /// Each key and its tensor.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors
            .iter()
            .map(|(key, tensor)| (key.as_str(), tensor))
    }

    /// For each sample, whether it has this task or only a fill for it. `None` for an unknown task.
    pub fn present(&self, task: &str) -> Option<&[bool]> {
        self.present.get(task).map(Vec::as_slice)
    }

    /// Why each corrupt sample was masked, if the loader [skips them](crate::LoaderBuilder::skip_corrupt).
    pub fn skipped(&self) -> &[Error] {
        &self.skipped
    }

    /// One sample, as views into the batch.
    pub fn sample(&self, index: usize) -> Result<Sample> {
        let id = self.ids.get(index).ok_or_else(|| {
            Error::new(
                ErrorKind::Missing,
                format!("a batch of {} has no sample {index}", self.len()),
            )
        })?;
        let tensors = self
            .tensors
            .iter()
            .map(|(key, tensor)| Ok((key.clone(), tensor.get(index)?)))
            .collect::<Result<_>>()?;
        let filled = self
            .present
            .iter()
            .filter(|(_, present)| !present[index])
            .map(|(task, _)| task.clone())
            .collect();
        Ok(Sample {
            id: id.clone(),
            tensors,
            filled,
        })
    }

    /// Writes the tensors as safetensors, whole or not at all, with the ids as JSON in the metadata key `ids`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let arrays = self
            .tensors
            .iter()
            .map(|(key, tensor)| Ok((key.clone(), Array::from_tensor(tensor)?)))
            .collect::<Result<Vec<_>>>()?;
        TensorFile::new(
            &arrays,
            Some(("ids", serde_json::json!(self.ids).to_string())),
        )?
        .write(path.as_ref())
    }
}

impl Index<&str> for Batch {
    type Output = Tensor;

    fn index(&self, key: &str) -> &Tensor {
        tensor(&self.tensors, key)
    }
}
