//! Statistics that many processes share out: each writes a part, and one merges the parts.

use std::path::Path;

use super::keys::SummaryKey;
use super::records::Records;
use super::{Summarizer, Summary, summary_keys};
use crate::dataset::{Dataset, SampleId, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::parts::{Origin, Parts};
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;
use crate::runtime::rank::Rank;
use crate::task::TaskStatistics;

const FORMAT: StoredFormat = StoredFormat {
    name: "statistics-part",
    version: 2,
};

/// Each record knows its own task and files, so that the parts of all samples serve any split.
fn origin(dataset: &Dataset) -> Origin {
    let tasks = dataset.graph.tasks.first();
    let formats = tasks.and_then(|task| task.storage().formats.fingerprint());
    Origin {
        settings: Digest::default().numbers(formats).finish(),
        files: 0,
    }
}

fn parts(folder: &Path) -> Parts<'_> {
    let format = FORMAT;
    Parts { folder, format }
}

/// The section of a part that holds a task's records.
fn section(dataset: &Dataset, task: TaskId) -> String {
    format!("{:016x}", dataset.lineages[task].hash)
}

/// Summarizes one rank's share of `samples` into a file in `folder`.
pub(crate) fn write_part(
    summarizer: Summarizer<'_>,
    tasks: &[TaskId],
    samples: &[SampleId],
    rank: Rank,
    folder: &Path,
) -> Result<()> {
    let dataset = summarizer.dataset;
    let share = &samples[rank.share(samples.len())];
    let keys_of = |index: usize| summary_keys(dataset, tasks, share[index]);
    let keys = summarizer.workers.map("files", share.len(), keys_of)?;

    let mut columns = dataset.graph.tasks.map(|_| 0);
    for (column, &task) in tasks.iter().enumerate() {
        columns[task] = column;
    }
    let mut records: Vec<Records> = no_records(dataset, tasks);
    summarizer.for_each(tasks, share, |sample, task, summary| {
        let row = share.partition_point(|&before| before < sample);
        let column = columns[task];
        records[column].insert(keys[row][column], summary);
    })?;

    let mut file = ChecksummedFile::default();
    for (&task, records) in tasks.iter().zip(records) {
        records.store(&mut file, &section(dataset, task))?;
    }
    parts(folder).write(rank, origin(dataset), file)
}

/// The statistics of each of `tasks` from all parts in `folder`. No sample is read.
pub(crate) fn merge_parts(
    summarizer: Summarizer<'_>,
    tasks: &[TaskId],
    samples: &[SampleId],
    folder: &Path,
) -> Result<Vec<TaskStatistics>> {
    let dataset = summarizer.dataset;
    let parts = parts(folder);
    parts.merge(|ranks| {
        let mut records = no_records(dataset, tasks);
        for rank in ranks {
            let file = parts.read(rank, origin(dataset))?;
            for (&task, records) in tasks.iter().zip(&mut records) {
                records.load(&file, &section(dataset, task));
            }
        }
        totals(summarizer, tasks, samples, &records, folder)
    })
}

/// Adds up the records of `samples`, of which there is a list for each of `tasks`.
fn totals(
    summarizer: Summarizer<'_>,
    tasks: &[TaskId],
    samples: &[SampleId],
    records: &[Records],
    folder: &Path,
) -> Result<Vec<TaskStatistics>> {
    let dataset = summarizer.dataset;
    let empty = |&task: &TaskId| Summary::empty(dataset.task(task));
    let mut totals: Vec<Summary> = tasks.iter().map(empty).collect();
    let keys_of = |index: usize| summary_keys(dataset, tasks, samples[index]);
    let add_sample = |index: usize, keys: Vec<SummaryKey>| {
        let sample = samples[index];
        for (column, &task) in tasks.iter().enumerate() {
            if dataset.has(task, sample) {
                let summary = records[column].get(keys[column]);
                let summary = summary.ok_or_else(|| no_part_has(dataset, task, sample, folder))?;
                totals[column].merge(&summary);
            }
        }
        Ok(())
    };
    let workers = summarizer.workers;
    workers.run("merging", samples.len(), keys_of, add_sample)?;
    Ok(totals.iter().map(Summary::to_statistics).collect())
}

fn no_records(dataset: &Dataset, tasks: &[TaskId]) -> Vec<Records> {
    let records_of = |&task: &TaskId| Records::new(dataset.task(task));
    tasks.iter().map(records_of).collect()
}

fn no_part_has(dataset: &Dataset, task: TaskId, sample: SampleId, folder: &Path) -> Error {
    let cause = format!("no part has sample {:?} as it is now", dataset.id(sample));
    Error::new(ErrorKind::Missing, cause)
        .in_file(folder.display())
        .in_task(dataset.graph.name(task))
        .with_help("let every rank finish, on the same files, manifest and split, before merging")
}
