//! A reader's statistics: in one process, or in parts that are merged.

use std::path::Path;
use std::sync::{Arc, PoisonError};

use super::view::MultiTaskReader;
use crate::dataset::Measure;
use crate::dataset::statistics::records::Records;
use crate::dataset::statistics::{Statistics, TaskStatistics};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output;
use crate::runtime::rank::Rank;
use crate::task::Task;

const PART: &str = "statistics-part";

impl MultiTaskReader {
    /// The statistics of this reader's tasks over its samples, in true units and before transforms.
    ///
    /// They are the same to the last bit for any number of threads. Only files that the cache does not know are read.
    pub fn statistics(&self) -> Result<Statistics> {
        Ok(self.named(self.measure(false).totals(&self.delivered, &self.samples)?))
    }

    /// Summarizes this rank's share of the samples into a file in `folder`, for [`merge_statistics`](Self::merge_statistics).
    pub fn write_statistics_part(&self, rank: Rank, folder: impl AsRef<Path>) -> Result<()> {
        let (dataset, samples) = (self.dataset(), &self.samples[rank.share(self.len())]);
        let keys = self.settings.workers.map("files", samples.len(), |at| {
            dataset.keys(&self.delivered, samples[at])
        })?;
        let mut records = self.no_records();
        self.measure(false)
            .each(&self.delivered, samples, |sample, place, summary| {
                records[place].insert(
                    keys[samples.partition_point(|&before| before < sample)][place],
                    summary,
                );
            })?;
        let mut file = ChecksummedFile::default();
        self.delivered
            .iter()
            .zip(records)
            .try_for_each(|(&task, records)| records.store(&mut file, &self.section(task)))?;
        output::create_folder(folder.as_ref())?;
        file.write(
            &folder.as_ref().join(format!(
                "{PART}-{}-of-{}.safetensors",
                rank.index(),
                rank.size()
            )),
            PART,
        )
    }

    /// The statistics from all ranks' parts in `folder`: those that one process would find. No sample is read.
    pub fn merge_statistics(&self, folder: impl AsRef<Path>) -> Result<Statistics> {
        let (folder, dataset, mut records) = (folder.as_ref(), self.dataset(), self.no_records());
        let listed = std::fs::read_dir(folder).and_then(|entries| {
            entries
                .map(|entry| entry.and_then(|entry| Ok((entry.metadata()?.modified()?, entry))))
                .collect()
        });
        let mut entries: Vec<_> =
            listed.map_err(|error: std::io::Error| Error::from(error).in_file(folder.display()))?;
        // Oldest first, so that what an earlier run left is replaced.
        entries.sort_by_key(|(modified, _)| *modified);
        for (_, entry) in entries
            .iter()
            .filter(|(_, entry)| entry.file_name().to_string_lossy().starts_with(PART))
        {
            let file = ChecksummedFile::read(&entry.path(), PART)?;
            // A part of other tasks has no such section, and the samples that it should have had are named below.
            self.delivered
                .iter()
                .zip(&mut records)
                .for_each(|(&task, records)| drop(records.load(&file, &self.section(task))));
        }
        let mut totals: Vec<_> = self
            .delivered
            .iter()
            .map(|&task| dataset.empty_summary(task))
            .collect();
        self.settings.workers.run(
            "merging",
            self.len(),
            |at| dataset.keys(&self.delivered, self.samples[at]),
            |at, keys| {
                let sample = self.samples[at];
                for (place, &task) in self.delivered.iter().enumerate().filter(|&(_, &task)| dataset.has(task, sample))
                {
                    totals[place].merge(&records[place].get(keys[place]).ok_or_else(|| {
                        Error::new(
                            ErrorKind::Missing,
                            format!("no part has sample {:?} as it is now", dataset.id(sample)),
                        )
                        .in_file(folder.display())
                        .in_task(dataset.graph.tasks[task].name())
                        .with_help("let every rank finish, on the same files, manifest and split, before merging")
                    })?);
                }
                Ok(())
            },
        )?;
        Ok(self.named(totals.iter().map(TaskStatistics::of)))
    }

    fn section(&self, task: usize) -> String {
        format!("{:016x}", self.dataset().graph.lineages[task])
    }

    fn no_records(&self) -> Vec<Records> {
        self.delivered
            .iter()
            .map(|&task| Records::new(self.dataset().empty_summary(task)))
            .collect()
    }

    fn named(&self, totals: impl IntoIterator<Item = TaskStatistics>) -> Statistics {
        self.representations()
            .map(|task| task.name())
            .zip(totals)
            .collect()
    }

    pub(crate) fn measure(&self, skip_bad: bool) -> Measure<'_> {
        let settings = &self.settings;
        Measure {
            dataset: self.dataset(),
            workers: &settings.workers,
            cache: settings.cache.as_ref(),
            trust_pack: settings.trust_stored,
            skip_bad,
        }
    }

    /// The samples whose statistics normalize every split.
    pub(super) fn normalizing_samples(&self) -> &Arc<[u32]> {
        self.opened.splits.get("train").unwrap_or(&self.opened.all)
    }

    /// Gives those of the delivered `tasks` that need them the statistics to be normalized by.
    pub(super) fn give_statistics(&self, tasks: &mut [Task], skip_bad: bool) -> Result<()> {
        let mut measured = self
            .opened
            .measured
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let needy: Vec<_> = tasks
            .iter_mut()
            .zip(&self.delivered)
            .filter(|(task, _)| task.needs_statistics())
            .collect();
        let given = self.opened.description.statistics.as_ref();
        let unknown: Vec<usize> = needy
            .iter()
            .map(|(_, place)| **place)
            .filter(|place| given.is_none() && !measured.contains_key(place))
            .collect();
        if !unknown.is_empty() {
            let totals = self
                .measure(skip_bad)
                .totals(&unknown, self.normalizing_samples())?;
            measured.extend(unknown.into_iter().zip(totals));
        }
        for (task, place) in needy {
            let statistics = match given {
                Some(given) => given
                    .task(task.name())
                    .map_err(|_| not_given(task))?
                    .clone(),
                None if !self
                    .normalizing_samples()
                    .iter()
                    .any(|&sample| self.dataset().has(*place, sample)) =>
                {
                    return Err(Error::new(
                        ErrorKind::Statistics,
                        "no sample of the split \"train\" has it, so there is nothing to normalize it by",
                    )
                    .in_task(task.name())
                    .with_help("correct the split, or set the task's \"normalization\" to \"none\""));
                }
                None => measured[place].clone(),
            };
            task.set_normalization(task.normalization(), statistics)?;
        }
        Ok(())
    }
}

fn not_given(task: &Task) -> Error {
    Error::new(ErrorKind::Statistics, "the given statistics do not have it")
        .in_task(task.name())
        .with_help("compute them again with `multitask stats -o`, or set the task's \"normalization\" to \"none\"")
}
