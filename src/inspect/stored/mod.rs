//! Warnings about how a task's files are stored, for files that are read without an error.

mod bit_depths;
mod cases;
mod far_values;

use self::bit_depths::{BitDepth, BitDepths};
use self::far_values::FarValues;
use super::findings::FindingsBuilder;
use crate::dataset::{Dataset, PerTask, SampleReader, TaskId, index};
use crate::error::{Error, Result};
use crate::io::format::PictureFacts;
use crate::task::Task;
use crate::task::values::Values;

/// What one file of an image has shown.
pub(super) struct SeenFile {
    pub task: TaskId,
    /// Its path or URL.
    location: String,
    bit_depth: Option<BitDepth>,
    far_values: Option<FarValues>,
}

impl SeenFile {
    /// Looks at the file of an image, if the sample has one that can be fetched.
    ///
    /// This comes before its values are read, so that it is fetched only once.
    pub fn of(reader: &SampleReader<'_>, task: TaskId) -> Option<Self> {
        let dataset = reader.dataset();
        let definition = dataset.task(task);
        let file = dataset.file(task, reader.id())?;
        if !definition.is_image() || file.is_derived() {
            return None;
        }
        let header = reader.header(task).ok()?;
        let bytes = reader.fetched_bytes(task);
        let facts = bytes.as_deref().and_then(PictureFacts::of);
        let facts = facts.as_ref();
        Some(Self {
            task,
            location: file.locate(),
            bit_depth: header.and_then(|header| BitDepth::of(definition, header.dtype, facts)),
            far_values: None,
        })
    }

    pub fn add_values(&mut self, task: &Task, values: &Values) {
        self.far_values = FarValues::of(task, values);
    }
}

/// What the files of one task have shown so far.
#[derive(Default)]
struct SeenTask {
    bit_depths: BitDepths,
    far_values: FarValues,
}

/// Gathers what all files have shown.
pub(super) struct StorageCheck<'a> {
    dataset: &'a Dataset,
    tasks: PerTask<SeenTask>,
}

impl<'a> StorageCheck<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let tasks = dataset.graph.tasks.map(|_| SeenTask::default());
        Self { dataset, tasks }
    }

    /// Adds the files of one sample.
    pub fn add(&mut self, files: &[SeenFile]) {
        for file in files {
            let seen = &mut self.tasks[file.task];
            if let Some(bit_depth) = file.bit_depth {
                seen.bit_depths.add(bit_depth, &file.location);
            }
            if let Some(far_values) = &file.far_values {
                seen.far_values.merge(far_values);
            }
        }
    }

    /// `listing_faults` are those of opening the dataset.
    pub fn finish(self, listing_faults: &[Error], notes: &mut FindingsBuilder) -> Result<()> {
        let passed_over = index::passed_over(self.dataset)?;
        for (id, task) in self.dataset.graph.tasks.entries() {
            self.tasks[id].bit_depths.warn(task, notes);
            self.tasks[id].far_values.warn(task, notes);
            // A second file for one id is passed over too, but it is a fault already.
            let is_about_task = |fault: &Error| fault.task() == Some(task.name());
            if listing_faults.iter().any(is_about_task) {
                continue;
            }
            for path in &passed_over[id] {
                let location = self.dataset.source.locate(path);
                let help = "if they are samples, give the task \"files\" that match them, \
                            as a list if their extensions differ";
                let item = format!("task {:?}: {location}", task.name());
                notes.warn("files that are passed over", help, item);
            }
        }
        Ok(())
    }
}
