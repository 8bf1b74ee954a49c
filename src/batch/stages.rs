//! One sample's way from its files into a batch: probe, plan, read, write.

use super::task_buffers::TaskBuffers;
use super::{Output, Recipe, SlotId};
use crate::dataset::{SampleId, SampleReader};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::transform::{Draws, Frame, SampleInputs, TaskInput, TaskPlan, plan_sample};

/// One sample, and where it goes.
pub(super) struct SampleJob<'a> {
    pub recipe: &'a Recipe,
    pub sample: SampleId,
    pub draws: Draws,
    pub slot: SlotId,
    /// One for each of the recipe's outputs.
    pub buffers: &'a [TaskBuffers],
    /// The most bytes that one sample may take in this batch, if that is checked.
    pub room: Option<u64>,
}

pub(super) struct WrittenSample {
    /// The stored size of its main image, if it lacks an output. Fills go by that.
    pub size_for_fills: Option<Size>,
}

/// Why a sample could not be written.
pub(super) struct Failure {
    pub error: Error,
    /// Whether one of its files is to blame, so that a loader may skip it.
    pub is_bad_data: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_bad_data = error.is_bad_data();
        Self { error, is_bad_data }
    }
}

impl SampleJob<'_> {
    pub fn run(&self) -> Result<WrittenSample, Failure> {
        let reader = SampleReader::new(&self.recipe.dataset, self.sample);

        // 1. Probe: learn each image's size from its header.
        let inputs = self.probe(&reader)?;

        // 2. Plan: run the steps once, for all tasks together.
        let plans = plan_sample(&self.recipe.pipeline, inputs, &self.draws)
            .and_then(|plans| self.check_room(plans))
            .map_err(|error| self.explain_failed_plan(&reader, error))?;

        // One task after the other, so that each is written while its file is still in the cache.
        for ((output, buffers), plan) in self.outputs().zip(plans) {
            // 3. Read: only the rows that the plan needs, where the store allows that.
            let source = plan.source(|rows| reader.rows(output.id, rows))?;

            // 4. Write: one pass, straight into the batch.
            let blame = self.recipe.dataset.blame(output.id, self.sample);
            buffers.write(self.slot, &plan, &source).map_err(blame)?;
        }

        let size_for_fills = self.size_for_fills(&reader)?;
        Ok(WrittenSample { size_for_fills })
    }

    /// The outputs that the sample has, each with its buffers.
    fn outputs(&self) -> impl Iterator<Item = (&Output, &TaskBuffers)> {
        let all = self.recipe.outputs.iter().zip(self.buffers);
        all.filter(|(output, _)| output.is_in(self.sample))
    }

    fn probe<'a>(&'a self, reader: &'a SampleReader<'_>) -> Result<SampleInputs<'a>> {
        let mut tasks = Vec::new();
        for (output, _) in self.outputs() {
            tasks.push(TaskInput {
                task: &output.task,
                frame: Frame::OWN,
                input: reader.probe(output.id)?,
            });
        }
        Ok(SampleInputs {
            tasks,
            context: reader,
        })
    }

    /// Refuses a batch that would exhaust the memory, before any of it is written.
    fn check_room(&self, plans: Vec<TaskPlan>) -> Result<Vec<TaskPlan>> {
        let mut bytes = 0;
        for ((output, _), plan) in self.outputs().zip(&plans) {
            bytes += plan.shape.bytes(output.task.dtype(), output.is_masked) as u64;
        }
        match self.room {
            Some(room) if bytes > room => {
                let cause = format!(
                    "the batch does not fit in memory: each sample takes {bytes} bytes, \
                     and there is room for {room} each"
                );
                Err(Error::new(ErrorKind::Memory, cause).with_help("take fewer samples at a time"))
            }
            _ => Ok(plans),
        }
    }

    /// A plan rests on headers that have not been verified yet, so a damaged file may be the real
    /// cause. If every file is sound, sizes that do not fit the steps are the set-up's fault.
    fn explain_failed_plan(&self, reader: &SampleReader<'_>, error: Error) -> Failure {
        for (output, _) in self.outputs() {
            if let Err(fault) = reader.values(output.id) {
                return fault.into();
            }
        }
        // A user's step may still find fault with the values themselves.
        let is_bad_data = matches!(
            error.kind(),
            ErrorKind::Corrupt | ErrorKind::Label | ErrorKind::Unsupported
        );
        let dataset = &self.recipe.dataset;
        let error = match error.task().and_then(|name| dataset.graph.find(name).ok()) {
            Some(task) => dataset.blame(task, self.sample)(error),
            None => error,
        };
        Failure { error, is_bad_data }
    }

    fn size_for_fills(&self, reader: &SampleReader<'_>) -> Result<Option<Size>> {
        let has_all_outputs = self.outputs().count() == self.recipe.outputs.len();
        match self.recipe.dataset.main_image(self.sample) {
            Some(image) if !has_all_outputs => reader.size(image).map(Some),
            _ => Ok(None),
        }
    }
}
