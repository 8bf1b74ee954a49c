//! The stored truth that a prediction is scored against.

use crate::dataset::{SampleId, SampleReader};
use crate::error::{ErrorKind, Result};
use crate::evaluate::Prediction;
use crate::reader::MultiTaskReader;
use crate::task::values::Values;
use crate::wording;

/// The values in true units and at the stored size, or `None` if the sample lacks the task.
pub(super) fn read(reader: &MultiTaskReader, prediction: &Prediction) -> Result<Option<Values>> {
    let dataset = reader.view().dataset();
    let task = dataset.graph.find(prediction.task())?;
    let id = prediction.id();
    let Some(sample) = dataset.index.ids.find(id).map(SampleId::new) else {
        return Err(wording::unknown(ErrorKind::Missing, "id", id, reader.ids()));
    };
    if !dataset.has(task, sample) {
        return Ok(None);
    }
    SampleReader::new(dataset, sample).values(task).map(Some)
}
