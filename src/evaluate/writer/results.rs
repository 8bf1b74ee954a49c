//! Predicted objects. Each sample's are first a hidden file of their own, so that ranks need no
//! lock, and a writer that finishes joins those into COCO's one list.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::folder::{PredictionFolder, Record};
use crate::dataset::index::natural_order;
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, Result};
use crate::evaluate::Prediction;
use crate::io::annotations::{ObjectList, results};
use crate::io::output;
use crate::task::kinds::Objects;

/// The file of one sample.
#[derive(Serialize, Deserialize)]
struct SampleResults<Entry> {
    image_id: Value,
    results: Vec<Entry>,
}

/// The name of a task's list in a folder of predictions.
pub(in crate::evaluate) fn results_name(task: &str) -> String {
    format!("{task}.json")
}

/// The id that a COCO file gives a sample, or else its own.
pub(in crate::evaluate) fn image_id(sample: &SampleReader<'_>, task: TaskId) -> Result<Value> {
    let dataset = sample.dataset();
    let is_listed = dataset
        .task(task)
        .objects()
        .is_some_and(|it| it.coco_pattern().is_some());
    let stored = if is_listed {
        sample.stored(task)?
    } else {
        None
    };
    match stored
        .as_ref()
        .map(ObjectList::from_array)
        .transpose()?
        .and_then(|it| it.image_id)
    {
        Some(id) => serde_json::from_str(&id).map_err(Error::corrupt),
        None => Ok(dataset.id(sample.id()).into()),
    }
}

/// What the file of one sample holds.
pub(super) fn contents(
    dataset: &Dataset,
    (task, kind): (TaskId, &Objects),
    prediction: &Prediction,
) -> Result<Vec<u8>> {
    let image_id = match dataset.index.ids.find(prediction.id()) {
        Some(sample) => image_id(&SampleReader::new(dataset, SampleId::new(sample)), task)?,
        None => prediction.id().into(),
    };
    let list = prediction.values().to_object_list()?;
    list.objects
        .iter()
        .try_for_each(|object| kind.check_class(object))?;
    let results = results::entries(&list, (&image_id, prediction.id()), &kind.category_ids())?;
    Ok(json!(SampleResults { image_id, results })
        .to_string()
        .into_bytes())
}

/// Writes a task's list from the files of all ranks.
pub(super) fn join(folder: &PredictionFolder, record: &Record) -> Result<()> {
    let mut joined = None;
    // This may replace a longer list of another rank, and so looks again after each write.
    loop {
        let list = list_of(folder, record)?;
        if joined.as_ref() == Some(&list) {
            return Ok(());
        }
        output::write(&path_of(folder, record.task())?, list.as_bytes())?;
        joined = Some(list);
    }
}

pub(super) fn path_of(folder: &PredictionFolder, task: &str) -> Result<PathBuf> {
    let path = folder.inside(&results_name(task))?;
    output::create_folder(path.parent().unwrap_or(folder.path()))?;
    Ok(path)
}

fn list_of(folder: &PredictionFolder, record: &Record) -> Result<String> {
    let mut ids = Vec::from_iter(folder.ids(record));
    ids.sort_unstable_by(|a, b| natural_order(a, b));
    let mut sample_of_image = HashMap::new();
    let mut list = String::from("[");
    for id in &ids {
        let path = folder.file(record, id)?;
        let text = fs::read(&path).map_err(|error| Error::from(error).in_file(path.display()))?;
        let sample: SampleResults<&RawValue> = serde_json::from_slice(&text)
            .map_err(|error| Error::corrupt(error).in_file(path.display()))?;
        if let Some(other) = sample_of_image.insert(sample.image_id.to_string(), id) {
            let cause = format!(
                "{other:?} and {id:?} both have the image id {}",
                sample.image_id
            );
            let help = "write the samples of each COCO file to a folder of their own";
            return Err(Error::config(cause).in_task(record.task()).with_help(help));
        }
        for entry in sample.results {
            list += if list.len() > 1 { ",\n" } else { "\n" };
            list += entry.get();
        }
    }
    Ok(list + "\n]\n")
}
