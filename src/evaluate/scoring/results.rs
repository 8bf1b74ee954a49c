//! The predicted objects of one task, and which sample each image of their file is.

use std::collections::{HashMap, HashSet};

use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::writer::{image_id, results_name};
use crate::io::annotations::ObjectList;
use crate::io::annotations::coco::id_key;
use crate::io::annotations::results::ResultsFile;
use crate::io::source::{self, FileTree, TreeFile};
use crate::runtime::threads::Workers;
use crate::task::Task;
use crate::task::kinds::Objects;
use crate::task::values::Values;

pub(super) struct PredictedObjects {
    file: ResultsFile,
    kind: Objects,
    pub location: String,
    pub stamp: u64,
    /// What the file calls each sample that is scored.
    image_ids: HashMap<SampleId, String>,
}

impl PredictedObjects {
    /// It is `None` if the predictions have no file for the task.
    pub fn open(tree: &dyn FileTree, task: &Task, kind: &Objects) -> Result<Option<Self>> {
        let name = results_name(task.name());
        let read = tree.read(TreeFile::at(&name), task.decoder().limits().annotations());
        let Some(bytes) = source::optional(read)? else {
            return Ok(None);
        };
        let location = tree.locate(&name);
        Ok(Some(Self {
            file: ResultsFile::parse(&bytes).map_err(|error| error.in_file(&location))?,
            kind: kind.clone(),
            stamp: tree.stamp(&name)?,
            location,
            image_ids: HashMap::new(),
        }))
    }

    /// Refuses results for an image that is none of the dataset's, and `samples` with one id.
    pub fn match_samples(
        &mut self,
        dataset: &Dataset,
        task: TaskId,
        samples: &[SampleId],
        workers: &Workers,
    ) -> Result<()> {
        let keys_of = |samples: &[SampleId]| {
            let key = |index: usize| {
                let id = image_id(&SampleReader::new(dataset, samples[index]), task)?;
                Ok(id_key(&id.to_string()).to_owned())
            };
            workers.map("images", samples.len(), key)
        };
        let keys = keys_of(samples)?;
        let mut sample_of_key = HashMap::new();
        for (key, &sample) in keys.iter().zip(samples) {
            if let Some(other) = sample_of_key.insert(key.as_str(), sample) {
                let [first, second] = [other, sample].map(|it| dataset.id(it));
                let cause = format!("{first:?} and {second:?} both have the image id {key}");
                let help = "score the samples of one COCO file at a time, with --split";
                return Err(Error::config(cause).with_help(help));
            }
        }
        let mut others = self
            .file
            .image_ids()
            .filter(|id| !sample_of_key.contains_key(id))
            .peekable();
        if others.peek().is_some() {
            let all: HashSet<_> = keys_of(&Vec::from_iter(dataset.samples()))?
                .into_iter()
                .collect();
            if let Some(id) = others.find(|&id| !all.contains(id)) {
                let cause = format!("it has results for the image {id}, which the dataset lacks");
                let example = keys.first().map_or("", String::as_str);
                let help = format!("use the dataset's own ids, such as {example}");
                return Err(Error::new(ErrorKind::Missing, cause)
                    .in_file(&self.location)
                    .with_help(help));
            }
        }
        let refusal = |cause: String| {
            let help = "choose the split that they were predicted for";
            Err(Error::config(cause).in_file(&self.location).with_help(help))
        };
        let mut with_results = self.file.image_ids().peekable();
        if with_results.peek().is_some() && !with_results.any(|id| sample_of_key.contains_key(id)) {
            return refusal("all its results are for other samples".to_owned());
        }
        for (key, id) in keys.iter().zip(samples.iter().map(|&it| dataset.id(it))) {
            let is_another = |it: &String| it != id && dataset.index.ids.find(it).is_some();
            if let Some(other) = self.file.sample_of(key).filter(is_another) {
                return refusal(format!(
                    "its image {key} is the sample {other:?}, and not {id:?}"
                ));
            }
        }
        drop(with_results);
        self.image_ids = samples.iter().copied().zip(keys).collect();
        Ok(())
    }

    /// A sample without results has no detections.
    pub fn read(&self, sample: SampleId) -> Result<Values> {
        let objects = self
            .file
            .objects_in(&self.image_ids[&sample], |id| self.kind.class_of(id))?;
        Ok(ObjectList {
            objects,
            ..ObjectList::default()
        }
        .to_array()?
        .into())
    }
}
