//! Warnings about how a task's files are stored, for files that are read without an error.

mod bit_depths;
mod cases;
mod far_values;
mod palettes;

use self::bit_depths::{BitDepth, BitDepths};
use self::cases::Cases;
use self::far_values::FarValues;
use self::palettes::{Palettes, UsedColors};
use super::findings::Notebook;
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
    is_lossy: bool,
    /// Whether it is turned as its EXIF data says.
    is_turned: bool,
    bit_depth: Option<BitDepth>,
    used_colors: Option<UsedColors>,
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
        let location = file.locate();
        let used_colors = match (facts, bytes) {
            (Some(facts), Some(bytes)) => UsedColors::of(definition, facts, &location, bytes),
            _ => None,
        };
        Some(Self {
            task,
            location,
            is_lossy: facts.is_some_and(|facts| facts.is_lossy),
            is_turned: definition.storage().exif && facts.is_some_and(|facts| facts.is_turned),
            bit_depth: header.and_then(|header| BitDepth::of(definition, header.dtype, facts)),
            used_colors,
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
    lossy: Cases,
    turned_alone: Cases,
    read_by_color: Cases,
    bit_depths: BitDepths,
    palettes: Palettes,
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
            let is_turned_alone = self.is_turned_alone(file, files);
            let seen = &mut self.tasks[file.task];
            if is_turned_alone {
                seen.turned_alone.add(&file.location);
            }
            if file.is_lossy {
                seen.lossy.add(&file.location);
            }
            if let Some(bit_depth) = file.bit_depth {
                seen.bit_depths.add(bit_depth, &file.location);
            }
            match &file.used_colors {
                Some(UsedColors::ByIndex(colors)) => seen.palettes.add(colors, &file.location),
                Some(UsedColors::UnlikeIndices) => seen.read_by_color.add(&file.location),
                None => {}
            }
            if let Some(far_values) = &file.far_values {
                seen.far_values.merge(far_values);
            }
        }
    }

    /// Whether `file` is a photo that is turned, while labels or the like in its view are not.
    fn is_turned_alone(&self, file: &SeenFile, sample: &[SeenFile]) -> bool {
        let photo = self.dataset.task(file.task);
        let stays_behind = |other: &SeenFile| {
            let task = self.dataset.task(other.task);
            !other.is_turned && !task.geometry().is_color() && task.view() == photo.view()
        };
        file.is_turned && photo.geometry().is_color() && sample.iter().any(stays_behind)
    }

    /// `listing_faults` are those of opening the dataset.
    pub fn finish(self, listing_faults: &[Error], notes: &mut Notebook) -> Result<()> {
        let passed_over = index::passed_over(self.dataset)?;
        for (id, task) in self.dataset.graph.tasks.entries() {
            self.tasks[id].warn(task, notes);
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

impl SeenTask {
    fn warn(&self, task: &Task, notes: &mut Notebook) {
        let mut warn = |title, help: &str, cases: &Cases| {
            if cases.count > 0 {
                let item = format!("task {:?}: {}", task.name(), cases.describe());
                notes.warn(title, help, item);
            }
        };
        // A threshold undoes what compression does to a mask of two classes.
        if task.is_classification() && task.storage().threshold.is_none() {
            let help = "lossy compression changes values near edges: for a black and white mask, \
                        set \"threshold\": 128 in place of any \"map\" and \"ignore\"; \
                        otherwise export the labels again from their source, as PNG";
            warn("labels stored as JPEG", help, &self.lossy);
        }
        let help = "look at them with `multitask plot`: if the labels do not fit the turned \
                    photos, set \"exif\": false in the photos' task";
        let title = "photos turned by EXIF whose labels are not";
        warn(title, help, &self.turned_alone);

        let help = "look at them with `multitask plot`, and then set \"palette\" to \"colors\" to \
                    keep this, or to \"indices\" for the classes that earlier versions read";
        let title = "palette labels that are read by colour";
        warn(title, help, &self.read_by_color);

        self.bit_depths.warn(task, notes);
        self.palettes.warn(task, notes);
        self.far_values.warn(task, notes);
    }
}
