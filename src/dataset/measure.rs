//! The one parallel pass that summarizes files, and skips those that it knows.

use super::{Cache, Dataset, Loading};
use crate::dataset::statistics::records::{Key, Records};
use crate::dataset::statistics::{Summary, TaskStatistics};
use crate::error::Result;
use crate::runtime::digest::{self, Digest};
use crate::runtime::threads::Workers;

/// How to measure.
#[derive(Clone, Copy)]
pub(crate) struct Measure<'a> {
    pub dataset: &'a Dataset,
    pub workers: &'a Workers,
    pub cache: Option<&'a Cache>,
    /// Whether a pack's stored statistics may answer.
    pub trust_pack: bool,
    /// Whether bad files are left out, and not an error.
    pub skip_bad: bool,
}

impl Dataset {
    /// For each of `tasks`, what its summary of `sample` is stored under. The files are asked for their stamps.
    pub fn keys(&self, tasks: &[usize], sample: u32) -> Result<Vec<Key>> {
        let (id, mut contents) = (self.id(sample), vec![0; self.graph.tasks.len()]);
        for task in self
            .graph
            .needed_for(tasks, |task| self.index.file(task, sample).is_none())
        {
            let digest = Digest::default().number(self.graph.lineages[task]).text(id);
            contents[task] = match self.index.file(task, sample) {
                Some((files, row)) => digest.number(
                    files
                        .stamp(row, id)
                        .map_err(Loading::new(self, sample).blame(task))?,
                ),
                None => {
                    let image = self
                        .camera_reference(task, sample)
                        .and_then(|image| self.index.file(image, sample));
                    let image = image.map(|(files, row)| files.stamp(row, id)).transpose()?;
                    digest.numbers(
                        self.graph.inputs[task]
                            .iter()
                            .map(|&input| contents[input])
                            .chain(image),
                    )
                }
            }
            .finish();
        }
        Ok(tasks
            .iter()
            .map(|&task| Key {
                sample: digest::of_bytes(id.as_bytes()),
                contents: contents[task],
            })
            .collect())
    }

    /// What a pack stores the total of a task under, given the digest of the samples.
    pub fn total_key(&self, task: usize, samples: u64) -> u64 {
        Digest::default()
            .numbers([self.graph.lineages[task], samples])
            .finish()
    }

    pub fn empty_summary(&self, task: usize) -> Summary {
        Summary::empty(self.graph.tasks[task].representation())
    }
}

impl Measure<'_> {
    /// The statistics of each of `tasks` over `samples`.
    pub fn totals(&self, tasks: &[usize], samples: &[u32]) -> Result<Vec<TaskStatistics>> {
        let pack = self
            .dataset
            .pack
            .as_ref()
            .filter(|_| self.trust_pack)
            .map(|pack| (pack, self.dataset.digest_of(samples)));
        let packed = |&task: &usize| {
            let (pack, samples) = pack.filter(|_| self.dataset.graph.is_cacheable[task])?;
            self.dataset
                .empty_summary(task)
                .with_words(pack.summary(self.dataset.total_key(task, samples))?)
        };
        let known: Vec<Option<Summary>> = tasks.iter().map(packed).collect();
        let left: Vec<usize> = tasks
            .iter()
            .zip(&known)
            .filter(|(_, known)| known.is_none())
            .map(|(&task, _)| task)
            .collect();
        let mut measured: Vec<Summary> = left
            .iter()
            .map(|&task| self.dataset.empty_summary(task))
            .collect();
        self.each(&left, samples, |_, place, summary| {
            measured[place].merge(summary)
        })?;
        let mut measured = measured.into_iter();
        Ok(known
            .into_iter()
            .filter_map(|known| known.or_else(|| measured.next()))
            .map(|total| TaskStatistics::of(&total))
            .collect())
    }

    /// Shows `visit` each sample in order, with the place in `tasks` and the summary of each task that it has.
    pub fn each(
        &self,
        tasks: &[usize],
        samples: &[u32],
        mut visit: impl FnMut(u32, usize, &Summary),
    ) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let dataset = self.dataset;
        let load = |&task: &usize| {
            self.cache
                .filter(|_| dataset.graph.is_cacheable[task])
                .map(|cache| cache.load(dataset, task))
        };
        let cached: Vec<Option<Records>> = tasks.iter().map(load).collect();
        let mut added: Vec<Records> = tasks
            .iter()
            .map(|&task| Records::new(dataset.empty_summary(task)))
            .collect();
        let finished = self.workers.run(
            "statistics",
            samples.len(),
            |at| self.summarize(tasks, samples[at], &cached),
            |at, summaries| {
                for (place, summary, new_key) in summaries {
                    visit(samples[at], place, &summary);
                    new_key
                        .into_iter()
                        .for_each(|key| added[place].insert(key, &summary));
                }
                Ok(())
            },
        );
        // Also after an error, so that mending one file does not mean reading all others again.
        for ((&task, cached), added) in tasks
            .iter()
            .zip(cached)
            .zip(added)
            .filter(|(_, added)| !added.is_empty())
        {
            if let (Some(cache), Some(cached)) = (self.cache, cached) {
                cache.store(dataset, task, cached.with(added));
            }
        }
        finished
    }

    /// One sample's summaries, each with its task's place and, if the cache should have it but does not, its key.
    fn summarize(
        &self,
        tasks: &[usize],
        sample: u32,
        cached: &[Option<Records>],
    ) -> Result<Vec<(usize, Summary, Option<Key>)>> {
        let (dataset, mut summaries) = (self.dataset, Vec::new());
        // Stamps come before reading, so a file that changes in between is read again next time.
        // One that cannot be stamped is read, which names what is wrong with it.
        let keys = cached
            .iter()
            .any(Option::is_some)
            .then(|| dataset.keys(tasks, sample).ok())
            .flatten();
        let mut loading = Loading::new(dataset, sample);
        for (place, &task) in tasks
            .iter()
            .enumerate()
            .filter(|&(_, &task)| dataset.has(task, sample))
        {
            let lookup = cached[place]
                .as_ref()
                .zip(keys.as_ref().map(|keys| keys[place]));
            match lookup.and_then(|(records, key)| records.get(key)) {
                Some(summary) => summaries.push((place, summary, None)),
                None => match loading.values(task) {
                    Err(error) if self.skip_bad && error.is_bad_data() => {}
                    values => summaries.push((
                        place,
                        Summary::of(dataset.graph.tasks[task].representation(), &values?)?,
                        lookup.map(|lookup| lookup.1),
                    )),
                },
            }
        }
        Ok(summaries)
    }

    /// The size of each sample's reference image, or zeros if it has none.
    pub fn sizes(&self, samples: &[u32]) -> Result<Vec<[u64; 2]>> {
        let (dataset, mut sizes) = (self.dataset, vec![[0; 2]; samples.len()]);
        for &task in &dataset.graph.references {
            let mut unknown = Vec::new();
            for (size, &sample) in sizes
                .iter_mut()
                .zip(samples)
                .filter(|&(_, &sample)| dataset.reference(sample) == Some(task))
            {
                match dataset
                    .index
                    .file(task, sample)
                    .and_then(|(files, row)| files.layout(row)?.1.first_chunk::<2>())
                {
                    Some(stored)
                        if dataset.graph.tasks[task]
                            .representation
                            .decodes_rows_alone() =>
                    {
                        *size = stored.map(|side| side as u64)
                    }
                    _ => unknown.push(sample),
                }
            }
            if !unknown.is_empty() {
                self.each(&[task], &unknown, |sample, _, summary| {
                    sizes[samples.partition_point(|&before| before < sample)] = summary.size
                })?;
            }
        }
        Ok(sizes)
    }
}
