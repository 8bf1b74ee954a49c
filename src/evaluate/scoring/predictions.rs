//! Stored predictions, opened as a dataset of their own.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use crate::array::Array;
use crate::dataset::pack::{INDEX, MANIFEST};
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::Source;
use crate::reader::manifest::Registry;
use crate::reader::{MultiTaskReader, View};
use crate::task::kinds::{Classification, Flow, Npz};
use crate::task::values::Values;
use crate::task::{ID, LabelFormat, Task};

/// What marks a pixel without a label where there is no manifest, unless it is a class.
const NO_LABEL: u8 = 255;

pub(super) struct Predictions {
    view: View,
    has_manifest: bool,
    /// What was amiss when the files were listed. It matters only for the tasks that are scored.
    faults: Vec<Error>,
}

/// One task of the predictions.
pub(super) struct PredictedTask {
    pub id: TaskId,
    /// The same task, decoding class scores as they are, so that they can still be resized.
    keeping_scores: Option<Task>,
}

/// One prediction as it has been read.
pub(super) struct Predicted {
    pub values: Values,
    /// The array in the file, for labels that are stored as floats. Decoding hides their NaNs.
    pub float_labels: Option<Array>,
}

impl Predictions {
    pub fn open(root: &Path, truth: &View, registry: &Registry) -> Result<Self> {
        let truth_tasks = &truth.dataset().graph.tasks;
        let mut builder = MultiTaskReader::builder(root).registry(registry.clone());
        // The tasks of a dataset all have its limits.
        if let Some(task) = truth_tasks.first() {
            builder = builder.limits(task.storage().limits);
        }
        let (source, _, _) = builder.connect()?;
        let has_manifest = has_file(&*source, MANIFEST)? || has_file(&*source, INDEX)?;
        if has_manifest {
            builder = builder.manifest();
        } else {
            let mut images = truth_tasks.iter().filter(|task| task.is_image()).peekable();
            if images.peek().is_none() {
                return Err(Error::config("the dataset has no images to score")
                    .in_file(truth.dataset().root())
                    .with_help("describe a task with a value for each pixel, such as labels"));
            }
            for task in images {
                builder = builder.task(without_encoding(task));
            }
        }
        let mut faults = Vec::new();
        let view = builder.open_with_faults(&mut faults)?;
        Ok(Self {
            view,
            has_manifest,
            faults,
        })
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn dataset(&self) -> &Dataset {
        self.view.dataset()
    }

    /// The task of this name, if any sample has it.
    pub fn task(&self, name: &str) -> Result<Option<PredictedTask>> {
        let dataset = self.dataset();
        let Ok(id) = dataset.graph.find(name) else {
            return Ok(None);
        };
        if !dataset.samples().any(|sample| dataset.has(id, sample)) {
            return Ok(None);
        }
        if let Some(fault) = self.fault_of(name) {
            return Err(fault.clone());
        }
        let keeping_scores = keeping_scores(dataset.task(id));
        Ok(Some(PredictedTask { id, keeping_scores }))
    }

    /// Whether a manifest of the predictions describes this task.
    pub fn describes(&self, name: &str) -> bool {
        self.has_manifest && self.dataset().graph.find(name).is_ok()
    }

    /// The first thing that was amiss when the files of a task were listed.
    pub fn fault_of(&self, name: &str) -> Option<&Error> {
        self.faults.iter().find(|fault| fault.task() == Some(name))
    }

    /// Where a task's files have to be, for a message. `id` is an example.
    pub fn advice(&self, task: &str, id: &str) -> String {
        if self.has_manifest {
            return format!("let its {MANIFEST} describe the task {task:?} with the dataset's ids");
        }
        let example = self.dataset().source.locate(&format!("{task}/{id}.npy"));
        format!("save predictions as <task>/<id>.<extension>, such as {example}")
    }

    /// The sample of this id, if it has the task.
    pub fn find(&self, task: &PredictedTask, id: &str) -> Option<SampleId> {
        let dataset = self.dataset();
        let sample = SampleId::new(dataset.index.ids.find(id)?);
        dataset.has(task.id, sample).then_some(sample)
    }

    pub fn read(&self, task: &PredictedTask, sample: SampleId) -> Result<Predicted> {
        let read = self.read_as_described(task, sample);
        let read = read.map_err(self.dataset().blame(task.id, sample));
        if self.has_manifest {
            read
        } else {
            read.map_err(advise_without_manifest)
        }
    }

    fn read_as_described(&self, task: &PredictedTask, sample: SampleId) -> Result<Predicted> {
        let reader = SampleReader::new(self.dataset(), sample);
        if let Some(labels) = &task.keeping_scores
            && let Some(stored) = reader.stored(task.id)?
        {
            let float_labels = stored.dtype().is_float().then(|| stored.clone());
            return Ok(Predicted {
                values: labels.decoder().decode(stored)?,
                float_labels,
            });
        }
        Ok(Predicted {
            values: reader.values(task.id)?.with_short_directions(),
            float_labels: None,
        })
    }
}

fn has_file(source: &dyn Source, path: &str) -> Result<bool> {
    match source.stamp(path) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::Missing => Ok(false),
        Err(error) => Err(error),
    }
}

/// The task that reads predictions of `truth` in true units, with none of its keys.
fn without_encoding(truth: &Task) -> Task {
    let name = truth.name();
    let task = if let Some(classes) = truth.classes() {
        let is_a_class = usize::from(NO_LABEL) < classes.len();
        let ignored = (!is_a_class).then_some(NO_LABEL.into());
        Task::new(Classification::new(name, classes.len()).ignore(ignored))
    } else if truth.geometry().is_flow() && truth.channels() == 2 {
        // This kind knows that PFM pads flow with a third channel.
        Task::new(Flow::new(name))
    } else {
        Task::new(Npz::new(name, truth.channels()))
    };
    // A pattern takes each path as its id, even where a plain folder would drop `part1/`.
    task.with_files(format!("{name}/{ID}"))
}

fn keeping_scores(task: &Task) -> Option<Task> {
    let kind: &dyn Any = task.representation();
    let labels = kind.downcast_ref::<Classification>()?;
    let soft = Arc::new(labels.clone().format(LabelFormat::Soft));
    // A mask is applied only by the dataset's own reader.
    let has_no_mask = task.valid_from().is_none();
    has_no_mask.then(|| task.clone().with_representation(soft))
}

/// The usual advice names keys of a task, which the dataset's own manifest cannot supply here.
fn advise_without_manifest(error: Error) -> Error {
    let expected = match error.kind() {
        ErrorKind::Label => "save class indices that count from 0",
        ErrorKind::Shape => "save (H, W) or (H, W, channels) in true units",
        _ => return error,
    };
    error.with_help(format!(
        "{expected}, or describe the files in a {MANIFEST} among the predictions"
    ))
}
