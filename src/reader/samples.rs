//! Getting tasks, samples and batches.

use std::sync::Arc;

use super::view::MultiTaskReader;
use crate::array::Dtype;
use crate::batch::{Batch, Collator, Entry, Output, Recipe, Sample};
use crate::dataset::{Loading, Missing};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::threads::Workers;
use crate::task::{Normalization, Task};
use crate::transform::Pipeline;
use crate::wording;

/// A sample's index or its id.
pub trait SampleKey: sealed::Find {}

mod sealed {
    pub trait Find {
        fn find(&self, reader: &super::MultiTaskReader) -> super::Result<u32>;
    }
}

impl<K: sealed::Find + ?Sized> SampleKey for K {}

impl sealed::Find for usize {
    fn find(&self, reader: &MultiTaskReader) -> Result<u32> {
        reader.samples.get(*self).copied().ok_or_else(|| {
            Error::new(
                ErrorKind::Missing,
                format!("there is no sample {self} among {}", reader.len()),
            )
        })
    }
}

impl sealed::Find for str {
    fn find(&self, reader: &MultiTaskReader) -> Result<u32> {
        let found = reader
            .dataset()
            .index
            .ids
            .find(self)
            .filter(|sample| reader.samples.binary_search(sample).is_ok());
        found.ok_or_else(|| wording::unknown(ErrorKind::Missing, "id", self, reader.ids()))
    }
}

impl sealed::Find for String {
    fn find(&self, reader: &MultiTaskReader) -> Result<u32> {
        sealed::Find::find(self.as_str(), reader)
    }
}

impl<K: sealed::Find + ?Sized> sealed::Find for &K {
    fn find(&self, reader: &MultiTaskReader) -> Result<u32> {
        K::find(self, reader)
    }
}

impl MultiTaskReader {
    /// A task as this reader delivers it, with its statistics and layout.
    pub fn task(&self, name: &str) -> Result<&Task> {
        let names = self
            .representations()
            .map(|task| task.name())
            .collect::<Vec<_>>();
        let place = names
            .iter()
            .position(|known| *known == name)
            .ok_or_else(|| wording::unknown(ErrorKind::Missing, "task", name, names))?;
        Ok(&self.recipe(false)?.outputs[place].task)
    }

    /// All tasks as this reader delivers them.
    pub fn tasks(&self) -> Result<impl ExactSizeIterator<Item = &Task> + Clone> {
        Ok(self
            .recipe(false)?
            .outputs
            .iter()
            .map(|output| &output.task))
    }

    /// The shape of a task's values before transforms, in the first sample that has it.
    pub fn shape(&self, task: &str) -> Result<Option<Vec<usize>>> {
        let (dataset, place) = (self.dataset(), self.dataset().graph.find(task)?);
        let Some(&sample) = self
            .samples
            .iter()
            .find(|&&sample| dataset.has(place, sample))
        else {
            return Ok(None);
        };
        let (task, values) = (
            &dataset.graph.tasks[place],
            Loading::new(dataset, sample).values(place)?,
        );
        let one_hot = (values.are_labels() && !task.has_indices()).then(|| task.channels());
        Ok(Some(
            values.shape().iter().copied().chain(one_hot).collect(),
        ))
    }

    /// One sample by index or id, transformed as in epoch 0 of seed 0, and normalized.
    pub fn get(&self, key: impl SampleKey) -> Result<Sample> {
        self.one(self.recipe(false)?.clone(), key)
    }

    /// One sample in its true units, as f32 with the channels last: no transforms and no normalization.
    pub fn get_raw(&self, key: impl SampleKey) -> Result<Sample> {
        let raw = |&place: &usize| Task {
            normalization: Some(Normalization::None),
            dtype: Dtype::F32,
            ..self.dataset().graph.tasks[place].clone()
        };
        self.one(
            self.recipe_of(self.delivered.iter().map(raw), Pipeline::default()),
            key,
        )
    }

    /// Samples by a range of indices or a list of ids, collated exactly as a loader gives them in epoch 0 of `seed`.
    pub fn batch(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Batch> {
        self.collate(
            self.recipe(false)?.clone(),
            keys,
            seed,
            &self.settings.workers,
        )
    }

    fn one(&self, recipe: Arc<Recipe>, key: impl SampleKey) -> Result<Sample> {
        let sample = self
            .collate(
                recipe,
                [key],
                0,
                &Workers {
                    threads: 1,
                    progress: None,
                },
            )?
            .sample(0)?;
        Ok(if self.missing() == Missing::FillNone {
            sample.without_fills()
        } else {
            sample
        })
    }

    fn collate(
        &self,
        recipe: Arc<Recipe>,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
        workers: &Workers,
    ) -> Result<Batch> {
        let entries = keys
            .into_iter()
            .map(|key| {
                Ok(Entry {
                    dataset: 0,
                    sample: key.find(self)?,
                    occurrence: 0,
                })
            })
            .collect::<Result<_>>()?;
        Collator::new(
            vec![recipe],
            self.device().clone(),
            !self.device().is_cpu(),
            seed,
            false,
        )
        .collate(entries, workers)
    }

    /// How this reader's samples are made. The first call finds the statistics, leaving out bad files if `skip_bad`.
    pub(crate) fn recipe(&self, skip_bad: bool) -> Result<&Arc<Recipe>> {
        if let Some(recipe) = self.recipe.get() {
            return Ok(recipe);
        }
        let deliver = |&place: &usize| {
            let task = self
                .pipeline
                .delivering(&self.dataset().graph.tasks[place])?;
            let geometry = task.representation.geometry();
            let by_default = geometry.is_image() && !geometry.unit && !task.is_classification();
            Ok(Task {
                normalization: task.normalization.or(self
                    .opened
                    .description
                    .normalization
                    .filter(|_| by_default)),
                ..task
            })
        };
        let mut tasks = self
            .delivered
            .iter()
            .map(deliver)
            .collect::<Result<Vec<_>>>()?;
        self.give_statistics(&mut tasks, skip_bad)?;
        Ok(self
            .recipe
            .get_or_init(|| self.recipe_of(tasks, self.pipeline.clone())))
    }

    /// `tasks` are those that are delivered.
    pub(crate) fn recipe_of(
        &self,
        tasks: impl IntoIterator<Item = Task>,
        pipeline: Pipeline,
    ) -> Arc<Recipe> {
        let (dataset, missing) = (self.dataset().clone(), self.missing());
        let output = |(task, &place): (Task, _)| Output {
            masked: task.is_masked(missing.fills()),
            task,
            home: dataset.clone(),
            place,
        };
        let outputs = tasks.into_iter().zip(&self.delivered).map(output).collect();
        Arc::new(Recipe {
            dataset,
            pipeline,
            outputs,
            missing,
        })
    }
}
