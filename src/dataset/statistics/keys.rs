//! The hashes that stored statistics are found by. A stale figure has another, and is never found.

use crate::dataset::{Dataset, PerTask, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::runtime::digest::{self, Digest};

/// What one file's summary is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SummaryKey {
    /// A hash of the sample's id.
    pub sample: u64,
    /// A hash of all that the values depend on.
    pub contents: u64,
}

/// The key of each of `tasks` in one sample. The files are asked for their stamps.
pub(crate) fn summary_keys(
    dataset: &Dataset,
    tasks: &[TaskId],
    sample: SampleId,
) -> Result<Vec<SummaryKey>> {
    let has_no_file = |task| dataset.file(task, sample).is_none();
    let mut hashes = dataset.graph.tasks.map(|_| 0);
    for task in dataset.graph.with_dependencies(tasks, has_no_file) {
        let hash = hash_contents(dataset, task, sample, &hashes);
        hashes[task] = hash.map_err(dataset.blame(task, sample))?;
    }
    let sample = digest::of_bytes(dataset.id(sample).as_bytes());
    let key_of = |&task: &TaskId| SummaryKey {
        sample,
        contents: hashes[task],
    };
    Ok(tasks.iter().map(key_of).collect())
}

/// `known` has the hashes of the task's mask and, if it is derived, of its inputs.
fn hash_contents(
    dataset: &Dataset,
    task: TaskId,
    sample: SampleId,
    known: &PerTask<u64>,
) -> Result<u64> {
    let mut digest = Digest::default()
        .number(dataset.lineages[task].hash)
        .text(dataset.id(sample));
    if let Some(mask) = dataset.graph.masks[task] {
        digest = digest.number(known[mask]);
    }
    if let Some(file) = dataset.file(task, sample) {
        return Ok(digest.number(file.stamp()?).finish());
    }
    digest = digest.numbers(dataset.graph.inputs[task].iter().map(|&input| known[input]));
    if let Some(image) = dataset.graph.camera_image_for(task)
        && dataset.has(task, sample)
    {
        digest = match dataset.file(image, sample) {
            Some(file) => digest.number(file.stamp()?),
            None => {
                let size = SampleReader::new(dataset, sample).camera_image_size(image)?;
                digest.numbers([size.height as u64, size.width as u64])
            }
        };
    }
    Ok(digest.finish())
}

/// What a pack stores a task's total under, given the hash of the samples' ids.
pub(crate) fn total_key(dataset: &Dataset, task: TaskId, ids: u64) -> u64 {
    let lineage = dataset.lineages[task].hash;
    Digest::default().numbers([lineage, ids]).finish()
}
