//! Samples stacked along a first axis.

use std::ops::Index;
use std::path::Path;
use std::sync::Arc;

use candle_core::Tensor;
use indexmap::{IndexMap, IndexSet};

use super::collator::Origins;
use super::objects::padded;
use super::sample::{Placements, TaskRecord, no_placements, tensor_or_panic};
use super::stages::WrittenSample;
use super::{MASK_SUFFIX, Sample, Texts, WritableArray, mask_key, task_of_key};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::tensors::save_tensors;
use crate::transform::Placement;
use crate::wording;

/// What the key of a task's warps has after the task's name.
const WARP_SUFFIX: &str = ".warp";

/// A tensor per task and mask, with the samples along the first axis. A task with a list of
/// [`Frames`](crate::Frames) has those along the second.
///
/// Its keys depend on the configuration alone. `batch["rgb"]` panics on an unknown key, and
/// [`get`](Self::get) does not.
#[derive(Clone, Debug)]
pub struct Batch {
    ids: Vec<String>,
    datasets: Vec<usize>,
    repeats: Vec<bool>,
    tensors: IndexMap<String, Tensor>,
    pub(crate) texts: IndexMap<String, Texts>,
    records: IndexMap<String, TaskRecord>,
    skipped: Vec<Error>,
    /// `None` if the user has collated it.
    origins: Option<Origins>,
    /// One for each sample, if there are origins.
    plans: Vec<Arc<WrittenSample>>,
}

/// A batch that is ready.
pub struct FinishedBatch {
    /// All that is known of its samples. It has no tensors if there are arrays.
    pub batch: Batch,
    /// Each key and its array. Class indices are i64 with -100 where ignored, and masks are bool.
    pub arrays: Vec<(String, WritableArray)>,
}

impl Batch {
    pub(super) fn empty() -> Self {
        Self {
            ids: Vec::new(),
            datasets: Vec::new(),
            repeats: Vec::new(),
            tensors: IndexMap::new(),
            texts: IndexMap::new(),
            records: IndexMap::new(),
            skipped: Vec::new(),
            origins: None,
            plans: Vec::new(),
        }
    }

    /// Whether `"draft": true` would have made one of its images faster.
    #[cfg(feature = "cli")]
    pub(crate) fn forgoes_draft(&self) -> bool {
        let mut frames = self.plans.iter().flat_map(|sample| &sample.frames);
        frames.any(|frame| frame.image.as_ref().is_some_and(|it| it.forgoes_draft))
    }

    pub(super) fn set_origins(&mut self, origins: Origins, plans: Vec<Arc<WrittenSample>>) {
        self.origins = Some(origins);
        self.plans = plans;
    }

    /// What is known of the samples of several batches of arrays, which `origins` are of.
    pub(super) fn concatenated(batches: impl Iterator<Item = Self>, origins: Origins) -> Self {
        let all = batches.reduce(|mut all, next| {
            all.ids.extend(next.ids);
            all.datasets.extend(next.datasets);
            all.repeats.extend(next.repeats);
            all.skipped.extend(next.skipped);
            all.plans.extend(next.plans);
            for (record, next) in all.records.values_mut().zip(next.records.into_values()) {
                record.present.extend(next.present);
                if let (Some(placements), Some(next)) = (&mut record.placements, next.placements) {
                    placements.each.extend(next.each);
                }
            }
            all
        });
        Self {
            origins: Some(origins),
            ..all.unwrap_or_else(Self::empty)
        }
    }

    /// The names of its tasks.
    pub(crate) fn task_names(&self) -> impl Iterator<Item = &str> {
        self.records.keys().map(String::as_str)
    }

    /// Its epoch and its position in that, and how often each sample has come in that before.
    pub(crate) fn draws(&self) -> Result<((u64, usize), Vec<u32>)> {
        let Origins { key, entries, .. } = self.origins()?;
        Ok((
            (key.epoch, key.position),
            entries.iter().map(|entry| entry.repeat).collect(),
        ))
    }

    /// What was planned for one sample.
    pub(super) fn written(&self, index: usize) -> Result<&WrittenSample> {
        self.origins()?;
        let plan = self.plans.get(index).map(Arc::as_ref);
        plan.ok_or_else(|| self.no_sample(index))
    }

    fn no_sample(&self, index: usize) -> Error {
        let cause = format!("a batch of {} has no sample {index}", self.len());
        Error::new(ErrorKind::Missing, cause)
    }

    pub(super) fn origins(&self) -> Result<&Origins> {
        self.origins.as_ref().ok_or_else(|| {
            let cause = "a batch from `Batch::collate` does not know where its samples came from";
            Error::new(ErrorKind::Missing, cause)
                .with_help("take the batch from a loader, or from `MultiTaskReader::batch`")
        })
    }

    pub(super) fn push_sample(&mut self, id: &str, dataset: usize) {
        self.ids.push(id.to_owned());
        self.datasets.push(dataset);
        self.repeats.push(false);
    }

    pub(crate) fn mark_as_repeats(&mut self) {
        self.repeats.fill(true);
    }

    pub(super) fn push_skipped(&mut self, reason: Error) {
        self.skipped.push(reason);
    }

    pub(super) fn push_record(&mut self, task: &str, record: TaskRecord) {
        self.records.insert(task.to_owned(), record);
    }

    pub(crate) fn set_tensor(&mut self, key: String, tensor: Tensor) {
        self.tensors.insert(key, tensor);
    }

    /// Stacks samples that all have the same keys.
    ///
    /// [`MultiTaskReader::batch`](crate::MultiTaskReader::batch) needs no copy, and fills gaps.
    #[doc(alias("collate_fn", "default_collate"))]
    pub fn collate(samples: &[Sample]) -> Result<Self> {
        if samples.is_empty() {
            return Err(no_samples());
        }
        let mut batch = Self::empty();
        for sample in samples {
            batch.push_sample(sample.id(), 0);
        }
        for task in IndexSet::<&String>::from_iter(samples.iter().flat_map(|it| it.texts.keys())) {
            let Some(texts) = Texts::joined(samples.iter().map(|it| it.texts.get(task))) else {
                let error = Error::new(ErrorKind::Missing, "only some samples have it");
                return Err(error
                    .in_task(task)
                    .with_help("let MultiTaskReader::batch fill it"));
            };
            batch.texts.insert(task.clone(), texts);
            let present = samples.iter().map(|sample| sample.has(task)).collect();
            let placements = None;
            batch.push_record(
                task,
                TaskRecord {
                    present,
                    placements,
                },
            );
        }
        let keys: IndexSet<&str> = samples.iter().flat_map(Sample::keys).collect();
        for key in keys {
            let of_objects = task_of_key(key).filter(|task| samples[0].has_objects(task));
            let axis = of_objects.and_then(|task| samples[0].mask(task)?.rank().checked_sub(1));
            let stacked = stack(samples, key, axis).map_err(|error| error.in_task(key))?;
            batch.tensors.insert(key.to_owned(), stacked);
            if of_objects.is_some() || !key.ends_with(MASK_SUFFIX) {
                let key = of_objects.unwrap_or(key);
                let placements = samples.iter().map(|sample| sample.placements_of(key));
                let record = TaskRecord {
                    present: samples.iter().map(|sample| sample.has(key)).collect(),
                    placements: Placements::joined(placements),
                };
                batch.records.insert(key.to_owned(), record);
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

    /// For each sample, whether it only repeats another, to fill the last batch of a
    /// [rank](crate::LoaderBuilder::rank) that has none left. Metrics and restoring skip those.
    pub fn repeats(&self) -> &[bool] {
        &self.repeats
    }

    /// The tensor of a task, or of a mask such as `depth.valid`.
    pub fn get(&self, key: &str) -> Option<&Tensor> {
        self.tensors.get(key)
    }

    /// The strings of a [`Text`](crate::Text): one for each sample, or for each of its frames. That
    /// of a fill is empty.
    pub fn texts(&self, task: &str) -> Option<&[String]> {
        Some(&self.texts.get(task)?.each)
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
    ///
    /// A clip has it if any of its frames does. The mask tells which.
    pub fn present(&self, task: &str) -> Option<&[bool]> {
        Some(&self.records.get(task)?.present)
    }

    /// The stored size, the warp and the zoom of depth of each image of a task.
    ///
    /// There is an entry for each frame of the first sample, then for each of the second, and so
    /// on. That of a fill is `None`. Only the images that a reader has made have placements.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let reader = MultiTaskReader::open("data/scene")?.split("train")?;
    /// let batch = reader.batch(0..2, 7)?;
    /// if let Some(placement) = batch.placements("rgb")?[0] {
    ///     // This is where the top left pixel of the batch lies in the file.
    ///     let [x, y] = placement.warp()?.inverse().apply(0.0, 0.0);
    ///     println!("({x}, {y}) in an image of {:?}", placement.stored_size());
    /// }
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn placements(&self, task: &str) -> Result<&[Option<Placement>]> {
        Ok(&self.placements_of(task)?.each)
    }

    /// The matrices that take an image task's stored pixels to its delivered ones, as an f64 tensor
    /// `(B, 3, 3)` or `(B, T, 3, 3)` on the CPU. That of a fill is the identity.
    ///
    /// It is an error if a step has moved the pixels without saying where.
    pub fn warps(&self, task: &str) -> Result<Tensor> {
        let warps = self.placements_of(task)?.to_tensor(&self.ids);
        warps.map_err(|error| error.in_task(task))
    }

    /// The same batch, with the [`warps`](Self::warps) of each image under the key `<task>.warp`.
    pub fn with_warps(mut self) -> Result<Self> {
        for (task, record) in &self.records {
            if record.placements.is_none() {
                continue;
            }
            let key = format!("{task}{WARP_SUFFIX}");
            if self.records.contains_key(&key) {
                let cause = format!("its warps would take the place of the task {key:?}");
                return Err(Error::config(cause)
                    .in_task(task)
                    .with_help("rename one of the two"));
            }
            self.tensors.insert(key, self.warps(task)?);
        }
        Ok(self)
    }

    fn placements_of(&self, task: &str) -> Result<&Placements> {
        let Some(record) = self.records.get(task) else {
            let known = self.records.keys().map(String::as_str);
            return Err(wording::unknown(ErrorKind::Missing, "task", task, known));
        };
        record
            .placements
            .as_ref()
            .ok_or_else(|| no_placements(task))
    }

    /// Why each corrupt sample was masked, if the loader [skips
    /// them](crate::LoaderBuilder::skip_corrupt).
    pub fn skipped(&self) -> &[Error] {
        &self.skipped
    }

    /// One sample, as views into the batch.
    pub fn sample(&self, index: usize) -> Result<Sample> {
        let id = self.ids.get(index).ok_or_else(|| self.no_sample(index))?;
        let mut sample = Sample::new(id);
        for (key, tensor) in self.iter() {
            sample = sample.with(key, tensor.get(index)?);
        }
        for (task, texts) in &self.texts {
            sample.texts.insert(task.clone(), texts.of_sample(index));
        }
        for (task, record) in &self.records {
            if !record.present[index] {
                sample.mark_as_filled(task);
            }
            if let Some(placements) = &record.placements {
                sample.set_placements(task, placements.of_sample(index));
            }
        }
        Ok(sample)
    }

    /// Writes the tensors as safetensors, whole or not at all, with the ids as JSON in the metadata
    /// key `ids`. Texts are there too, under the names of their tasks.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let tensors: Vec<_> = self.iter().collect();
        let ids = serde_json::json!(self.ids).to_string();
        let texts = self
            .texts
            .iter()
            .map(|(task, it)| (&**task, it.to_json().to_string()));
        save_tensors(
            path.as_ref(),
            &tensors,
            texts.chain([("ids", ids)]).collect(),
        )
    }
}

impl Index<&str> for Batch {
    type Output = Tensor;

    fn index(&self, key: &str) -> &Tensor {
        tensor_or_panic(&self.tensors, key)
    }
}

/// The tensors of one key along a new first axis. They are padded along any `axis_of_objects`.
fn stack(samples: &[Sample], key: &str, axis_of_objects: Option<usize>) -> Result<Tensor> {
    let mut tensors: Vec<Tensor> = Vec::new();
    for sample in samples {
        let Some(tensor) = sample.get(key) else {
            let cause = "other samples have it, but this one does not";
            return Err(Error::new(ErrorKind::Missing, cause)
                .in_sample(sample.id())
                .with_help("let MultiTaskReader::batch fill it"));
        };
        tensors.push(tensor.clone());
    }
    if let Some(axis) = axis_of_objects {
        let arrays: Vec<_> = tensors
            .iter()
            .map(Array::from_tensor)
            .collect::<Result<_>>()?;
        for (tensor, array) in tensors
            .iter_mut()
            .zip(padded(key, &Vec::from_iter(&arrays), axis)?)
        {
            *tensor = array.to_tensor(tensor.device())?;
        }
    }
    let mut shapes = samples
        .iter()
        .zip(&tensors)
        .map(|(it, tensor)| (it.id(), tensor.dims()));
    let first = (samples[0].id(), tensors[0].dims());
    match shapes.find(|other| other.1 != first.1) {
        Some(other) => Err(different_shapes(first, other)),
        None => Ok(Tensor::stack(&tensors, 0)?),
    }
}

pub(super) fn no_samples() -> Error {
    Error::new(ErrorKind::Missing, "a batch needs at least one sample")
}

/// The error for two samples, each given by its id and its shape.
pub(super) fn different_shapes(first: (&str, &[usize]), other: (&str, &[usize])) -> Error {
    let describe = |(id, shape): (&str, &[usize])| format!("{id:?} is {}", wording::shape(shape));
    let cause = format!(
        "samples of different sizes cannot share a batch: {}, but {}",
        describe(first),
        describe(other)
    );
    let help = "add a `resize`, `pad` or crop to the transforms, or let the loader group by size";
    Error::shape(cause).with_help(help)
}
