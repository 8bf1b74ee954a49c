//! A loader, and the iterator over one of its epochs.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::join::{check_scaled_alike, statistics_of};
use super::order::{OrderSettings, Pick};
use super::pool::WorkerPool;
use super::schedule::{Schedule, Sharing};
use super::state::LoaderState;
use crate::batch::{
    Batch, BatchEntry, BatchInProgress, Collator, FinishedBatch, SampleMap, SharedTimes, StageTimes,
};
use crate::dataset::SampleId;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::SparePools;
use crate::runtime::rank::Rank;
use crate::task::Task;
use crate::wording;

/// What all epochs of a loader share.
pub(super) struct LoaderSettings {
    pub collator: Arc<Collator>,
    /// The samples of each joined dataset.
    pub samples: Vec<Arc<[SampleId]>>,
    pub order: OrderSettings,
    pub threads: usize,
    pub prefetch: usize,
    pub times_stages: bool,
    /// The read buffers that one epoch's threads leave to those of the next.
    pub spare_pools: Arc<SparePools>,
    /// The state before the first batch of epoch 0.
    pub first_state: LoaderState,
}

impl LoaderSettings {
    /// The dataset and the sample that a pick stands for.
    fn entry(&self, pick: Pick) -> BatchEntry {
        let mut dataset = 0;
        let mut position = pick.position as usize;
        while position >= self.samples[dataset].len() {
            position -= self.samples[dataset].len();
            dataset += 1;
        }
        BatchEntry {
            dataset,
            sample: self.samples[dataset][position],
            repeat: pick.repeat,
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
pub struct Loader {
    settings: Arc<LoaderSettings>,
    sharing: Sharing,
}

impl Loader {
    pub(super) fn new(settings: Arc<LoaderSettings>, sharing: Sharing) -> Result<Self> {
        let loader = Self { settings, sharing };
        let order = &loader.settings.order;
        // The largest batch that may be drawn must be full too, or some epochs would be empty.
        let largest = order.images.map(|budget| budget.samples(budget.drawn[0]));
        let falls_short =
            |it: usize| it.saturating_mul(sharing.rank.size()) > order.order(0).unit_count();
        if order.drop_last && (loader.batch_count(0) == 0 || largest.is_some_and(falls_short)) {
            let ranks = match sharing.rank.size() {
                1 => "this rank".to_owned(),
                size => format!("each of {size} ranks"),
            };
            let cause = format!(
                "`drop_last` leaves no batch: the samples do not fill one of {} on {ranks}",
                largest.unwrap_or(order.batch_size)
            );
            let help = "use a smaller batch size or `images_per_batch`, or leave out `drop_last`";
            return Err(Error::config(cause).with_help(help));
        }
        Ok(loader)
    }

    /// The same loader for another rank, of training or of evaluation as before.
    pub(crate) fn on_rank(&self, rank: Rank) -> Result<Self> {
        if rank == self.sharing.rank {
            return Ok(self.clone());
        }
        let sharing = Sharing {
            rank,
            ..self.sharing
        };
        Self::new(self.settings.clone(), sharing)
    }

    /// This rank's batches of an epoch. The threads start on them at once.
    #[doc(alias = "set_epoch")]
    pub fn epoch(&self, epoch: u64) -> Epoch {
        self.start(self.whole_schedule(epoch), self.first_state(epoch), None)
    }

    /// The rest of the epoch that `state` is in. Nothing before it is read.
    ///
    /// Threads and ranks may differ from the run that saved it. So may the batch size, unless
    /// batches are grouped by size or have a fixed number of samples from each dataset.
    #[doc(alias = "load_state_dict")]
    pub fn resume(&self, state: &LoaderState) -> Result<Epoch> {
        self.resume_with(state, None)
    }

    /// The same for a loader of arrays, which takes each sample through `map` if there is one.
    pub(crate) fn resume_with(&self, state: &LoaderState, map: Option<SampleMap>) -> Result<Epoch> {
        Ok(self.start(self.schedule_after(state)?, state.clone(), map))
    }

    /// The state after this rank has had some batches of an epoch.
    pub(crate) fn state_after(&self, epoch: u64, batches: usize) -> LoaderState {
        let mut state = self.first_state(epoch);
        state.move_to(self.whole_schedule(epoch).position_after(batches));
        state
    }

    pub(crate) fn collator(&self) -> &Arc<Collator> {
        &self.settings.collator
    }

    /// A task as this loader delivers it, with its statistics and layout, for
    /// [`Task::restore`] and [`Task::plot_fn`].
    ///
    /// It is an error if joined datasets normalize the task differently, as they do once
    /// [pooling](crate::LoaderBuilder::pool_statistics) is off. Each reader then has the task for
    /// its own samples.
    pub fn task(&self, name: &str) -> Result<&Task> {
        let recipes = &self.settings.collator.recipes;
        let tasks = recipes[0].outputs.iter().map(|output| &output.task);
        let Some(task) = tasks.clone().find(|task| task.name() == name) else {
            let names = tasks.map(Task::name);
            return Err(wording::unknown(ErrorKind::Missing, "task", name, names));
        };
        let help = "leave `pool_statistics` on, or take the task from the reader of each sample, \
                    which `Batch::datasets` tells";
        check_scaled_alike(recipes, name, help)?;
        Ok(task)
    }

    /// All tasks of a batch, in its order, as [`task`](Self::task) gives them.
    pub fn tasks(&self) -> Result<Vec<&Task>> {
        let outputs = self.settings.collator.recipes[0].outputs.iter();
        outputs
            .map(|output| self.task(output.task.name()))
            .collect()
    }

    /// The statistics that normalize its [`tasks`](Self::tasks). Give them to
    /// [`ReaderBuilder::statistics`](crate::ReaderBuilder::statistics) to evaluate a model that
    /// was trained on a join.
    pub fn statistics(&self) -> Result<Statistics> {
        self.tasks().map(|tasks| statistics_of(&tasks))
    }

    /// The state before the first batch of an epoch.
    pub(crate) fn first_state(&self, epoch: u64) -> LoaderState {
        self.settings.first_state.at_start_of(epoch)
    }

    /// The number of this rank's batches in an epoch.
    pub(crate) fn batch_count(&self, epoch: u64) -> usize {
        self.whole_schedule(epoch).len()
    }

    /// Refuses what [`resume`](Self::resume) would, without starting anything.
    pub(crate) fn check_state(&self, state: &LoaderState) -> Result<()> {
        self.schedule_after(state).map(drop)
    }

    fn whole_schedule(&self, epoch: u64) -> Schedule {
        let schedule = self.schedule_after(&self.first_state(epoch));
        schedule.expect("a batch can start where an epoch does")
    }

    fn schedule_after(&self, state: &LoaderState) -> Result<Schedule> {
        let settings = &self.settings;
        state.check_against(&settings.first_state)?;
        let position = usize::try_from(state.position()).unwrap_or(usize::MAX);
        let schedule = Schedule::new(&settings.order, self.sharing, state.epoch(), position);
        schedule.ok_or_else(|| {
            let cause = format!("no batch starts at position {}", state.position());
            Error::new(ErrorKind::State, cause).with_help("start a new epoch")
        })
    }

    /// Starts the threads on the batches that come after `state`.
    fn start(&self, schedule: Schedule, state: LoaderState, map: Option<SampleMap>) -> Epoch {
        let settings = &self.settings;
        let schedule = Arc::new(schedule);
        let times = settings.times_stages.then(Arc::<SharedTimes>::default);
        let start_batch = {
            let times = times.clone();
            let settings = settings.clone();
            let schedule = schedule.clone();
            move |step| {
                let picks = schedule.batch(step).into_iter();
                let entries = picks.map(|pick| settings.entry(pick)).collect();
                BatchInProgress::new(settings.collator.clone(), schedule.key(step), entries)
                    .with_times(times.clone())
                    .with_map(map.clone())
            }
        };
        Epoch {
            pool: WorkerPool::start(
                schedule.len(),
                settings.threads,
                settings.prefetch,
                settings.spare_pools.clone(),
                start_batch,
            ),
            schedule,
            state,
            steps: 0,
            waited: Duration::ZERO,
            skipped: 0,
            times,
        }
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LoaderSettings {
            order,
            threads,
            prefetch,
            ..
        } = &*self.settings;
        write!(
            f,
            "Loader({} samples in batches of {}, {threads} threads, prefetch {prefetch})",
            order.samples, order.batch_size
        )
    }
}

/// The batches of one epoch.
///
/// A worker's error or panic takes its batch's place. Dropping this stops the threads.
pub struct Epoch {
    pool: WorkerPool,
    schedule: Arc<Schedule>,
    state: LoaderState,
    /// How many batches have been handed over.
    steps: usize,
    waited: Duration,
    skipped: usize,
    times: Option<Arc<SharedTimes>>,
}

impl Epoch {
    /// Where to [resume](Loader::resume): after the batches handed over so far, whatever has been
    /// prefetched.
    ///
    /// Right after an error it is before the batch that failed, so that resuming tries it again.
    pub fn state(&self) -> LoaderState {
        self.state.clone()
    }

    /// How long the consumer has waited for batches so far.
    /// If that is near zero, the loader is not what limits training.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// Where the workers' time has gone so far, batches in the making included, if the loader
    /// [times its stages](crate::LoaderBuilder::time_stages).
    ///
    /// ```
    /// use candle_multitask::{MultiTaskReader, Stage};
    ///
    /// let reader = MultiTaskReader::open("data/scene")?.split("train")?;
    /// let mut epoch = reader.loader().time_stages(true).build()?.epoch(0);
    /// for batch in &mut epoch {
    ///     batch?;
    /// }
    /// if let Some(times) = epoch.times() {
    ///     println!("reading rgb took {:?}", times.of_task("rgb", Stage::Read));
    /// }
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn times(&self) -> Option<StageTimes> {
        self.times.as_deref().map(SharedTimes::so_far)
    }

    /// How many corrupt samples the batches so far have masked.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// Waits until the next batch is ready or there is none, or for `timeout`. It tells which.
    pub(crate) fn wait(&self, timeout: Duration) -> bool {
        self.len() == 0 || self.pool.wait(timeout)
    }

    /// Lets the threads go beyond the prefetch depth until the next batch is taken, and for
    /// `longest` at the most.
    pub(crate) fn run_ahead(&self, longest: Duration) {
        self.pool.run_ahead(longest);
    }

    /// The next batch with its arrays, if the loader makes those.
    pub(crate) fn next_finished(&mut self) -> Option<Result<FinishedBatch>> {
        if self.steps == self.schedule.len() {
            // Other ranks may have had one batch more.
            self.state.move_to(self.schedule.final_position());
            return None;
        }
        let asked = Instant::now();
        let mut batch = self.pool.take();
        self.waited += asked.elapsed();

        let steps_before = self.steps;
        self.steps += 1;
        let steps_done = match &mut batch {
            Ok(finished) => {
                if self.schedule.is_padding(steps_before) {
                    finished.batch.mark_as_repeats();
                }
                self.skipped += finished.batch.skipped().len();
                self.steps
            }
            Err(_) => steps_before,
        };
        self.state.move_to(self.schedule.position_after(steps_done));
        Some(batch)
    }
}

impl Iterator for Epoch {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let finished = self.next_finished()?;
        Some(finished.map(|finished| finished.batch))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.schedule.len() - self.steps;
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
