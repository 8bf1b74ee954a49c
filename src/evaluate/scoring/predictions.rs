//! Stored predictions, opened as a dataset of their own.

use std::path::Path;
use std::sync::Arc;

use super::compatibility::{self, Truth};
use crate::array::{Array, Dtype};
use crate::dataset::pack::{INDEX, MANIFEST};
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::channel_axis::file_channels_last;
use crate::evaluate::class_scores;
use crate::evaluate::metrics::{IGNORED_BYTE, can_be_scored, has_ignored_byte};
use crate::evaluate::writer::Unfinished;
use crate::io::source::{FileTree, OnDisk};
use crate::reader::manifest::Registry;
use crate::reader::{MultiTaskReader, View};
use crate::task::kinds::{Classification, Flow, Npz, Vector};
use crate::task::values::Values;
use crate::task::{ID, LabelFormat, PaletteLabels, Task};

pub(super) struct StoredPredictions {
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
pub(super) struct DecodedPrediction {
    pub values: Values,
    /// The array in the file, for labels that are stored as floats. Decoding hides their NaNs.
    pub float_labels: Option<Array>,
    /// Whether it has labels of two classes and 255, and no manifest says what that stands for.
    pub may_be_white: bool,
}

impl StoredPredictions {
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
            builder = builder.manifest().for_predictions();
        } else {
            let scored = truth_tasks
                .iter()
                .filter(|task| can_be_scored(task.representation()) && task.objects().is_none());
            let mut images = scored.peekable();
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

    pub fn has_manifest(&self) -> bool {
        self.has_manifest
    }

    /// The writers that have not finished. They write only to local folders.
    pub fn unfinished(&self) -> Result<Unfinished> {
        let dataset = self.dataset();
        if dataset.tree.on_disk() != OnDisk::Folder {
            return Ok(Unfinished::default());
        }
        Unfinished::in_folder(Path::new(&dataset.root()))
    }

    /// The task of this name, if any sample has it.
    pub fn with_files(&self, name: &str) -> Option<TaskId> {
        let dataset = self.dataset();
        let id = dataset.graph.find(name).ok()?;
        let has_files = dataset.samples().any(|sample| dataset.has(id, sample));
        has_files.then_some(id)
    }

    /// The predictions of `truth`, if there are any. Those that cannot be scored are refused.
    pub fn task(&self, truth: &Task) -> Result<Option<PredictedTask>> {
        let name = truth.name();
        let Some(id) = self.with_files(name) else {
            return Ok(None);
        };
        if let Some(fault) = self.fault_of(name) {
            return Err(self.with_fitting_advice(fault.clone()));
        }
        let dataset = self.dataset();
        let task = dataset.task(id);
        if self.has_manifest {
            let agreed = compatibility::check_described(task, truth);
            agreed.map_err(|error| error.in_task(name).in_file(dataset.root()))?;
        }
        let keeping_scores = keeping_scores(task);
        Ok(Some(PredictedTask { id, keeping_scores }))
    }

    fn with_fitting_advice(&self, error: Error) -> Error {
        if self.has_manifest {
            error
        } else {
            advise_without_manifest(error)
        }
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
        let example = self.dataset().tree.locate(&format!("{task}/{id}.npy"));
        format!("save predictions as <task>/<id>.<extension>, such as {example}")
    }

    /// The sample of this id, if it has the task.
    pub fn find(&self, task: &PredictedTask, id: &str) -> Option<SampleId> {
        let dataset = self.dataset();
        let sample = SampleId::new(dataset.index.ids.find(id)?);
        dataset.has(task.id, sample).then_some(sample)
    }

    pub fn read(
        &self,
        task: &PredictedTask,
        sample: SampleId,
        truth: &Truth<'_>,
    ) -> Result<DecodedPrediction> {
        self.decode(task, &SampleReader::new(self.dataset(), sample), truth)
            .map_err(self.dataset().blame(task.id, sample))
            .map_err(|error| self.with_fitting_advice(error))
    }

    /// The array in a prediction's file, with its channels last.
    fn stored(
        &self,
        id: TaskId,
        reader: &SampleReader<'_>,
        truth: &Truth<'_>,
    ) -> Result<Option<Array>> {
        let task = self.dataset().task(id);
        if self.has_manifest {
            let stored = reader.stored(id)?;
            if let Some(stored) = &stored {
                compatibility::check_listed_colors(task, stored, truth)?;
            }
            return Ok(stored);
        }
        let mut palette = None;
        if task.is_classification() {
            palette = compatibility::palette(reader, id)?;
        }
        let Some(stored) = reader.stored(id)? else {
            return Ok(None);
        };
        if let Some(palette) = palette {
            compatibility::check_palette(&stored, &palette, truth)?;
        }
        let has_pictures = self.dataset().has_pictures(id);
        compatibility::check_integers(&stored, has_pictures, truth)?;
        if has_pictures {
            return Ok(Some(stored));
        }
        file_channels_last(stored, task, truth.values.image_size()?).map(Some)
    }

    fn decode(
        &self,
        task: &PredictedTask,
        reader: &SampleReader<'_>,
        truth: &Truth<'_>,
    ) -> Result<DecodedPrediction> {
        if let Some(labels) = &task.keeping_scores
            && let Some(stored) = self.stored(task.id, reader, truth)?
        {
            return self.decode_labels(labels, stored, truth.task());
        }
        let values = if self.has_manifest {
            reader.values(task.id)?
        } else {
            reader.decode(task.id, self.stored(task.id, reader, truth)?)?
        };
        // Plain numbers may stand for labels too.
        let values = class_scores::of_file(truth.task(), values.with_short_directions())?;
        let may_hide_nan = truth.task().is_classification() && values.are_numbers();
        Ok(DecodedPrediction {
            float_labels: may_hide_nan.then(|| values.to_array()).transpose()?,
            values,
            may_be_white: false,
        })
    }

    fn decode_labels(
        &self,
        labels: &Task,
        mut stored: Array,
        truth: &Task,
    ) -> Result<DecodedPrediction> {
        if !is_explained_by_keys(labels, &stored) {
            stored = class_scores::of_file(truth, stored.into())?
                .stored()
                .clone();
        }
        let has_one_channel = matches!(stored.shape(), [_, _] | [_, _, 1]);
        let may_be_mask = class_scores::has_two_classes(truth) && has_one_channel;
        Ok(DecodedPrediction {
            may_be_white: may_be_mask && !self.has_manifest && has_ignored_byte(&stored)?,
            float_labels: stored.dtype().is_float().then(|| stored.clone()),
            values: labels.decoder().decode(stored)?,
        })
    }
}

/// Whether a task's keys say what the numbers in its array are, which may then be no scores.
fn is_explained_by_keys(labels: &Task, stored: &Array) -> bool {
    let decoder = labels.decoder();
    let has_rules = decoder.label_rules().is_some_and(|rules| {
        let may_be_colors = stored.dtype() == Dtype::U8 && !rules.colors.is_empty();
        may_be_colors || rules.renumbers() || rules.ignore.iter().any(|&label| label < 0)
    });
    has_rules && !has_scores(labels, stored) || labels.storage().channel_key().is_some()
}

fn has_scores(labels: &Task, stored: &Array) -> bool {
    stored.dtype().is_float() && stored.shape().get(2) == Some(&labels.channels())
}

fn has_file(source: &dyn FileTree, path: &str) -> Result<bool> {
    match source.stamp(path) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::Missing => Ok(false),
        Err(error) => Err(error),
    }
}

/// The task that reads predictions of `truth` in true units, with none of its keys.
fn without_encoding(truth: &Task) -> Task {
    let name = truth.name();
    let task = if !truth.is_image() {
        Task::new(Vector::new(name))
    } else if let Some(classes) = truth.classes() {
        let is_a_class = (IGNORED_BYTE as usize) < classes.len();
        let ignored = (!is_a_class).then_some(IGNORED_BYTE.into());
        let labels = Classification::new(name, classes.len()).ignore(ignored);
        Task::new(labels.palette(PaletteLabels::Indices))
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
    let rules = task.representation().label_rules()?.clone();
    let labels = Classification::new(task.name(), task.classes()?.clone()).with_rules(rules);
    let soft = Arc::new(labels.format(LabelFormat::Soft));
    // A mask is applied only by the dataset's own reader.
    let has_no_mask = task.valid_from().is_none();
    has_no_mask.then(|| task.clone().with_representation(soft))
}

/// The usual advice names keys of a task, which the dataset's own manifest cannot supply here.
fn advise_without_manifest(error: Error) -> Error {
    let expected = match error.kind() {
        ErrorKind::Label => {
            "save class indices from 0, float scores or a binary mask's probabilities"
        }
        ErrorKind::Shape => "save (H, W), (H, W, channels) or (channels, H, W) in true units",
        ErrorKind::Config if error.help().is_some_and(|help| help.contains("\"files\"")) => {
            "keep one file for each sample and move others, such as previews, out of this folder"
        }
        _ => return error,
    };
    error.with_help(format!(
        "{expected}, or describe the files in a {MANIFEST} among the predictions"
    ))
}
