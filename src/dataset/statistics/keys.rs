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
    /// Whether every entry that they are read from has a stamp. If not, they may change unnoticed.
    pub is_stamped: bool,
}

/// The key of each of `tasks` in one sample. The files are asked for their stamps.
pub(crate) fn summary_keys(
    dataset: &Dataset,
    tasks: &[TaskId],
    sample: SampleId,
) -> Result<Vec<SummaryKey>> {
    let has_no_file = |task| dataset.file(task, sample).is_none();
    let unknown = SummaryKey {
        sample: digest::of_bytes(dataset.id(sample).as_bytes()),
        contents: 0,
        is_stamped: true,
    };
    let mut keys = dataset.graph.tasks.map(|_| unknown);
    for task in dataset.graph.with_dependencies(tasks, has_no_file) {
        keys[task] = key_of(dataset, task, sample, &keys).map_err(dataset.blame(task, sample))?;
    }
    Ok(tasks.iter().map(|&task| keys[task]).collect())
}

/// `known` has the keys of the task's mask and, if it is derived, of its inputs.
fn key_of(
    dataset: &Dataset,
    task: TaskId,
    sample: SampleId,
    known: &PerTask<SummaryKey>,
) -> Result<SummaryKey> {
    let graph = &dataset.graph;
    let mut is_stamped = true;
    let mut digest = Digest::default()
        .number(dataset.lineages[task].hash)
        .text(dataset.id(sample));
    if let Some(mask) = graph.masks[task] {
        is_stamped &= known[mask].is_stamped;
        digest = digest.number(known[mask].contents);
    }
    let mut stamped = dataset.file(task, sample);
    if stamped.is_none() {
        let inputs = graph.inputs[task].iter().map(|&input| known[input]);
        is_stamped &= inputs.clone().all(|input| input.is_stamped);
        digest = digest.numbers(inputs.map(|input| input.contents));
        if let Some(image) = graph.camera_image_for(task)
            && dataset.has(task, sample)
        {
            stamped = dataset.file(image, sample);
            if stamped.is_none() {
                let size = SampleReader::new(dataset, sample).camera_image_size(image)?;
                digest = digest.numbers([size.height as u64, size.width as u64]);
            }
        }
    }
    if let Some(entry) = stamped {
        match entry.stamp()? {
            Some(stamp) => digest = digest.number(stamp),
            None => is_stamped = false,
        }
    }
    Ok(SummaryKey {
        sample: known[task].sample,
        contents: digest.finish(),
        is_stamped,
    })
}

/// What a pack stores a task's total under, given the hash of the samples' ids.
pub(crate) fn total_key(dataset: &Dataset, task: TaskId, ids: u64) -> u64 {
    let lineage = dataset.lineages[task].hash;
    Digest::default().numbers([lineage, ids]).finish()
}
