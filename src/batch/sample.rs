//! One sample's tensors.

use std::ops::Index;

use candle_core::Tensor;
use indexmap::IndexMap;

use super::buffers::Buffers;
use super::recipe::{follows_image, no_image_to_follow, plan};
use super::{batch, mask_key};
use crate::array::Array;
use crate::dataset::references;
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::task::values::{Input, Units};
use crate::transform::Pipeline;
use crate::wording;

/// A tensor per task and mask. `sample["rgb"]` panics on an unknown key, and [`get`](Self::get) does not.
#[derive(Clone, Debug)]
pub struct Sample {
    pub(super) id: String,
    pub(super) tensors: IndexMap<String, Tensor>,
    /// The tasks that hold only a fill.
    pub(super) filled: Vec<String>,
}

impl Sample {
    /// A sample of your own, with no tensors yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            tensors: IndexMap::new(),
            filled: Vec::new(),
        }
    }

    /// Adds or replaces a tensor.
    pub fn with(mut self, key: impl Into<String>, tensor: Tensor) -> Self {
        let key = key.into();
        self.filled.retain(|task| *task != key);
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

    pub(crate) fn without_fills(mut self) -> Self {
        for task in std::mem::take(&mut self.filled) {
            self.tensors
                .retain(|key, _| *key != task && *key != mask_key(&task));
        }
        self
    }

    /// This sample after `pipeline` and its tasks' normalization, as a reader would give it in epoch 0 of `seed`.
    ///
    /// The tensors hold true values, channels last, with NaN where there is no data or a mask says so. Each needs its task in `tasks`.
    ///
    /// ```
    /// use candle_core::{Device, Tensor};
    /// use candle_multitask::transform::{Pipeline, RandomFlip};
    /// use candle_multitask::{Flow, Sample, Task};
    ///
    /// let sample = Sample::new("mine").with("flow", Tensor::new(&[[[1f32, 2.], [3., 4.]]], &Device::Cpu)?);
    /// let pipeline = Pipeline::new([RandomFlip::horizontal().probability(1.0).into()])?;
    /// let flipped = sample.transformed(&pipeline, &[Task::new(Flow::new("flow"))], 0)?;
    /// assert_eq!(flipped["flow"].to_vec3::<f32>()?, [[[-3., 4.], [-1., 2.]]]);
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn transformed(&self, pipeline: &Pipeline, tasks: &[Task], seed: u64) -> Result<Self> {
        pipeline.check(tasks)?;
        if let Some(key) = self.keys().find(|key| {
            tasks
                .iter()
                .all(|task| *key != task.name() && *key != mask_key(task.name()))
        }) {
            return Err(wording::unknown(
                ErrorKind::Config,
                "task",
                key,
                tasks.iter().map(Task::name),
            )
            .in_sample(&self.id));
        }
        let size_of = |task: &Task| {
            self.get(task.name())?
                .dims()
                .first_chunk::<2>()
                .copied()
                .filter(|size| !size.contains(&0))
        };
        let image = references(tasks)
            .into_iter()
            .find_map(|image| Some((tasks[image].name(), size_of(&tasks[image])?)));
        let (mut run, mut result) = (
            pipeline.start(seed, 0, &self.id, 0, 0),
            Self {
                filled: self.filled.clone(),
                ..Self::new(&self.id)
            },
        );
        for (task, tensor) in tasks
            .iter()
            .filter_map(|task| Some((task, self.get(task.name())?)))
        {
            let mut transform = || {
                task.validate()?;
                let (task, mask) = (pipeline.delivering(task)?, self.mask(task.name()));
                let values = task.masked(
                    task.in_units(Array::from_tensor(tensor)?.into(), &Units::default())?,
                    mask,
                )?;
                let image = follows_image(pipeline, &task)
                    .then(|| image.ok_or_else(no_image_to_follow))
                    .transpose()?;
                let ready = plan(&mut run, &task, Input::Values(values), image, false)?;
                let buffers = Buffers::new(ready.form.clone(), 1, task.is_masked(mask.is_some()))?;
                buffers.write(0, &ready)?;
                let (values, mask) = buffers.into_tensors(tensor.device())?;
                result
                    .tensors
                    .insert(task.name().to_owned(), values.get(0)?);
                result.tensors.extend(
                    mask.map(|mask| mask.get(0))
                        .transpose()?
                        .map(|mask| (mask_key(task.name()), mask)),
                );
                Ok(())
            };
            transform().map_err(|error: Error| error.in_task(task.name()).in_sample(&self.id))?;
        }
        Ok(result)
    }
}

impl Index<&str> for Sample {
    type Output = Tensor;

    fn index(&self, key: &str) -> &Tensor {
        batch::tensor(&self.tensors, key)
    }
}
