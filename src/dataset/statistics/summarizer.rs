//! The one parallel pass that summarizes files, and skips those that it knows.

use super::keys::SummaryKey;
use super::records::Records;
use super::{Cache, Summary, summary_keys, total_key};
use crate::dataset::{Dataset, PerTask, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::Size;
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
