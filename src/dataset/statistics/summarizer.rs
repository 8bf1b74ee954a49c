//! The one parallel pass that summarizes files, and skips those that it knows. Ranks share it out:
//! each writes a part, and one merges the parts.

use std::path::Path;

use super::cache::{Records, SummaryKey};
use super::{Cache, Summary, summary_keys, total_key};
use crate::dataset::{Dataset, PerTask, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::parts::{PartOrigin, Parts};
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;
use crate::runtime::rank::Rank;
use crate::runtime::threads::Workers;
use crate::task::TaskStatistics;

#[derive(Clone, Copy)]
pub(crate) struct Summarizer<'a> {
    pub dataset: &'a Dataset,
    pub workers: &'a Workers,
    pub cache: Option<&'a Cache>,
    /// Whether a pack's stored statistics may answer.
    pub trusts_pack: bool,
    /// Whether bad files are left out, and are not an error.
    pub skips_bad_files: bool,
}

/// The summary of one task in one sample.
struct Summarized {
    task: TaskId,
    summary: Summary,
    /// Set if the cache should have it, and does not yet.
    new_key: Option<SummaryKey>,
}

impl Summarizer<'_> {
    /// The statistics of each of `tasks` over `samples`.
    pub fn totals(&self, tasks: &[TaskId], samples: &[SampleId]) -> Result<Vec<TaskStatistics>> {
        let mut totals = self.dataset.graph.tasks.map(Summary::empty);
        let mut unknown = tasks.to_vec();
        if let Some(pack) = &self.dataset.pack
            && self.trusts_pack
        {
            let ids = self.dataset.hash_ids(samples);
            unknown.clear();
            for &task in tasks {
                let words = pack.total(total_key(self.dataset, task, ids));
                match words.and_then(|words| totals[task].with_words(words)) {
                    Some(total) if self.dataset.lineages[task].is_complete => totals[task] = total,
                    _ => unknown.push(task),
                }
            }
        }
        self.for_each(&unknown, samples, |_, task, summary| {
            totals[task].merge(summary);
        })?;
        let statistics = tasks.iter().map(|&task| totals[task].to_statistics());
        Ok(statistics.collect())
    }

    /// Shows `visit` the summary of each of `tasks` that a sample has, sample by sample in order.
    pub fn for_each(
        &self,
        tasks: &[TaskId],
        samples: &[SampleId],
        mut visit: impl FnMut(SampleId, TaskId, &Summary),
    ) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let cached = self.load_cache(tasks);
        let mut added = self.dataset.graph.tasks.map(Records::new);
        let summarize = |index: usize| self.summarize(tasks, samples[index], &cached);
        let collect = |index: usize, found: Vec<Summarized>| {
            for one in found {
                visit(samples[index], one.task, &one.summary);
                if let Some(key) = one.new_key {
                    added[one.task].insert(key, &one.summary);
                }
            }
            Ok(())
        };
        let outcome = self
            .workers
            .run("statistics", samples.len(), summarize, collect);
        // Also after an error, so that mending one file does not mean reading all others again.
        // Each record is that of one whole file, so the cache is right wherever the pass ends.
        self.update_cache(cached, added);
        outcome
    }

    /// The cached records of those of `tasks` that can be cached.
    fn load_cache(&self, tasks: &[TaskId]) -> PerTask<Option<Records>> {
        let mut cached = self.dataset.graph.tasks.map(|_| None);
        if let Some(cache) = self.cache {
            for &task in tasks {
                if self.dataset.lineages[task].is_complete {
                    cached[task] = Some(cache.load(self.dataset, task));
                }
            }
        }
        cached
    }

    fn update_cache(&self, cached: PerTask<Option<Records>>, added: PerTask<Records>) {
        let Some(cache) = self.cache else {
            return;
        };
        for ((task, cached), added) in cached.ids().zip(cached).zip(added) {
            if let Some(cached) = cached
                && !added.is_empty()
            {
                cache.store(self.dataset, task, cached.updated_by(added));
            }
        }
    }

    fn summarize(
        &self,
        tasks: &[TaskId],
        sample: SampleId,
        cached: &PerTask<Option<Records>>,
    ) -> Result<Vec<Summarized>> {
        // Files are stamped before they are read, so one that changes in between is read again
        // next time. One that cannot be stamped is read, which names what is wrong with it.
        let mut keys = None;
        if cached.iter().any(Option::is_some) {
            keys = summary_keys(self.dataset, tasks, sample).ok();
        }
        let reader = SampleReader::new(self.dataset, sample);
        let mut found = Vec::new();
        for (index, &task) in tasks.iter().enumerate() {
            if !self.dataset.has(task, sample) {
                continue;
            }
            let mut new_key = None;
            let mut known = None;
            if let (Some(records), Some(keys)) = (&cached[task], &keys)
                && keys[index].is_stamped
            {
                known = records.get(keys[index]);
                new_key = known.is_none().then_some(keys[index]);
            }
            let summary = match known {
                Some(summary) => summary,
                None => match reader.values(task) {
                    Err(error) if self.skips_bad_files && error.is_bad_data() => continue,
                    values => Summary::of(self.dataset.task(task), &values?)?,
                },
            };
            found.push(Summarized {
                task,
                summary,
                new_key,
            });
        }
        Ok(found)
    }

    /// The size of each sample's main image, or zero if it has none. `samples` are in order.
    pub fn sizes(&self, samples: &[SampleId]) -> Result<Vec<Size>> {
        let dataset = self.dataset;
        let mut sizes = vec![Size::default(); samples.len()];
        for &image in &dataset.graph.images {
            // A pack's index knows the sizes. Those of files come with their cached summaries.
            let mut unknown = Vec::new();
            for (size, &sample) in sizes.iter_mut().zip(samples) {
                if dataset.main_image(sample) == Some(image) {
                    match self.size_in_pack(image, sample) {
                        Some(packed) => *size = packed,
                        None => unknown.push(sample),
                    }
                }
            }
            if unknown.is_empty() {
                continue;
            }
            self.for_each(&[image], &unknown, |sample, _, summary| {
                sizes[samples.partition_point(|&before| before < sample)] = summary.size;
            })?;
        }
        Ok(sizes)
    }

    fn size_in_pack(&self, image: TaskId, sample: SampleId) -> Option<Size> {
        let task = self.dataset.task(image);
        let file = self.dataset.file(image, sample)?;
        if !(file.reads_rows() && task.representation().decodes_rows_alone()) {
            return None;
        }
        let header = file.probe().ok()?.header?;
        Size::of_shape(&header.shape)
    }
}

const PART_FORMAT: StoredFormat = StoredFormat {
    name: "statistics-part",
    version: 2,
};

/// Each record knows its own task and files, so that the parts of all samples serve any split.
fn origin(dataset: &Dataset) -> PartOrigin {
    let tasks = dataset.graph.tasks.first();
    let formats = tasks.and_then(|task| task.storage().formats.fingerprint());
    PartOrigin {
        settings: Digest::default().numbers(formats).finish(),
        files: 0,
    }
}

fn parts(folder: &Path) -> Parts<'_> {
    let format = PART_FORMAT;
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
