//! A loader, and the iterator over one of its epochs.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::order::{Ordering, Schedule, Turn};
use super::state::LoaderState;
use super::workers::Pool;
use crate::batch::{Assembly, Batch, Collator, Entry};
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Plan {
    pub collator: Arc<Collator>,
    /// The samples of each joined dataset.
    pub samples: Vec<Arc<[u32]>>,
    pub ordering: Ordering,
    pub threads: usize,
    pub prefetch: usize,
    pub start: LoaderState,
}

impl Plan {
    fn entry(&self, Turn { item, occurrence }: Turn) -> Entry {
        let (mut dataset, mut place) = (0, item as usize);
        while place >= self.samples[dataset].len() {
            (dataset, place) = (dataset + 1, place - self.samples[dataset].len());
        }
        Entry {
            dataset,
            sample: self.samples[dataset][place],
            occurrence,
        }
    }
}

/// Batches whose order and contents depend only on the seed, the epoch and the data.
///
/// ```
/// use candle_multitask::MultiTaskReader;
///
/// let reader = MultiTaskReader::open("data/scene")?.split("train")?;
/// let loader = reader.loader().batch_size(4).shuffle(42).build()?;
///
/// let mut epoch = loader.epoch(0);
/// let first = epoch.next().unwrap()?;
/// let saved = epoch.state().to_string();
///
/// let rest = loader.resume(&saved.parse()?)?;
/// assert_eq!(first.len() + rest.map(|batch| batch.unwrap().len()).sum::<usize>(), reader.len());
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
pub struct Loader(pub(super) Arc<Plan>);

impl Loader {
    /// This rank's batches of an epoch. The threads start on them at once.
    pub fn epoch(&self, epoch: u64) -> Epoch {
        self.start(
            epoch,
            self.0
                .ordering
                .schedule(epoch, 0)
                .expect("every epoch has a start"),
        )
    }

    /// The rest of the epoch that `state` is in. Nothing before it is read.
    ///
    /// Threads, ranks and, unless batches are grouped by size, the batch size may differ from the run that saved it.
    pub fn resume(&self, state: &LoaderState) -> Result<Epoch> {
        state.check_against(&self.0.start)?;
        let schedule = usize::try_from(state.position)
            .ok()
            .and_then(|position| self.0.ordering.schedule(state.epoch, position));
        let misplaced = || {
            Error::new(
                ErrorKind::State,
                format!("no batch starts at position {}", state.position),
            )
            .with_help("start a new epoch")
        };
        Ok(self.start(state.epoch, schedule.ok_or_else(misplaced)?))
    }

    fn start(&self, epoch: u64, schedule: Schedule) -> Epoch {
        let (plan, schedule) = (self.0.clone(), Arc::new(schedule));
        let (state, batches) = (
            LoaderState {
                epoch,
                ..plan.start.clone()
            },
            schedule.clone(),
        );
        let assemble = move |step| {
            Assembly::new(
                plan.collator.clone(),
                epoch,
                batches
                    .batch(step)
                    .into_iter()
                    .map(|turn| plan.entry(turn))
                    .collect(),
            )
        };
        let pool = Pool::start(schedule.len, self.0.threads, self.0.prefetch, assemble);
        Epoch {
            pool,
            schedule,
            state,
            steps: 0,
            failed: false,
            waited: Duration::ZERO,
            skipped: 0,
        }
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan {
            ordering,
            threads,
            prefetch,
            ..
        } = &*self.0;
        write!(
            f,
            "Loader({} samples in batches of {}, {threads} threads, prefetch {prefetch})",
            ordering.items, ordering.batch_size
        )
    }
}

/// The batches of one epoch. A worker's error or panic takes its batch's place, and dropping this stops the threads.
pub struct Epoch {
    pool: Pool,
    schedule: Arc<Schedule>,
    state: LoaderState,
    /// How many steps have been handed over, or more than all once the end has been reached.
    steps: usize,
    /// Whether the last of them was an error.
    failed: bool,
    waited: Duration,
    skipped: usize,
}

impl Epoch {
    /// Where to [resume](Loader::resume): after the batches handed over so far, whatever has been prefetched.
    ///
    /// Right after an error it is before the batch that failed, so that resuming tries it again.
    pub fn state(&self) -> LoaderState {
        LoaderState {
            position: self
                .schedule
                .position_after(self.steps - usize::from(self.failed)) as u64,
            ..self.state.clone()
        }
    }

    /// How long the consumer has waited for batches so far. Near zero, the loader is not what limits training.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// How many corrupt samples the batches so far have masked.
    pub fn skipped(&self) -> usize {
        self.skipped
    }
}

impl Iterator for Epoch {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        if self.len() == 0 {
            (self.steps, self.failed) = (usize::MAX, false);
            return None;
        }
        let asked = Instant::now();
        let batch = self.pool.take();
        self.waited += asked.elapsed();
        self.skipped += batch.as_ref().map_or(0, |batch| batch.skipped().len());
        (self.steps, self.failed) = (self.steps + 1, batch.is_err());
        Some(batch)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.schedule.len.saturating_sub(self.steps);
        (left, Some(left))
    }
}

impl ExactSizeIterator for Epoch {}
impl std::iter::FusedIterator for Epoch {}

impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch")
            .field("state", &self.state())
            .field("batches_left", &self.len())
            .finish()
    }
}
