//! How long the workers spend in each stage, for each task.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::array::{Dtype, PartRequest};
use crate::error::Result;
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::ColorRange;
use crate::transform::{Band, Input, SampleContext, UnreadImage};

/// One of the stages that a sample goes through on its way into a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Finding an image's size, from its file's header or the pack's index.
    Probe,
    /// Running the steps, with whatever they compute from values, such as contrast jitter's mean.
    Plan,
    /// Reading, verifying and decoding a file, or deriving a task. A read counts here even if a
    /// step asks for it while the sample is planned.
    Read,
    /// Computing the delivered values, storing them in the batch, and uploading them.
    Write,
}

/// The time that workers have spent, summed over all of them, from
/// [`Epoch::times`](crate::Epoch::times).
///
/// It is time on the clock, so it includes waiting for a disk, a network or a free core.
#[derive(Clone, Debug, Default)]
pub struct StageTimes {
    totals: Vec<Total>,
}

#[derive(Clone, Debug)]
struct Total {
    stage: Stage,
    task: Option<String>,
    time: Duration,
}

impl StageTimes {
    /// The time of a stage, for all tasks together.
    pub fn of_stage(&self, stage: Stage) -> Duration {
        let totals = self.totals.iter().filter(|total| total.stage == stage);
        totals.map(|total| total.time).sum()
    }

    /// The time of a stage for one task, which is zero if the workers never came to it.
    ///
    /// All tasks are planned together, so no task has a share of [`Stage::Plan`]. A derived task's
    /// read includes those of its inputs that nothing has read before.
    pub fn of_task(&self, task: &str, stage: Stage) -> Duration {
        let position = self.position(stage, Some(task));
        position.map_or(Duration::ZERO, |position| self.totals[position].time)
    }

    fn position(&self, stage: Stage, task: Option<&str>) -> Option<usize> {
        let mut totals = self.totals.iter();
        totals.position(|total| total.stage == stage && total.task.as_deref() == task)
    }
}

/// The times of one epoch, while its workers add to them.
#[derive(Default)]
pub(crate) struct SharedTimes(Mutex<StageTimes>);

impl SharedTimes {
    pub fn so_far(&self) -> StageTimes {
        self.lock().clone()
    }

    pub(super) fn add(&self, stage: Stage, task: Option<&str>, time: Duration) {
        let mut times = self.lock();
        match times.position(stage, task) {
            Some(position) => times.totals[position].time += time,
            None => {
                let task = task.map(str::to_owned);
                times.totals.push(Total { stage, task, time });
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, StageTimes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds one thread's work to an epoch's times. Without any, it never looks at the clock.
pub(super) struct Stopwatch<'a> {
    times: Option<&'a SharedTimes>,
    /// All that it has added, so that work inside other work is not counted twice.
    counted: Cell<Duration>,
}

impl<'a> Stopwatch<'a> {
    pub fn new(times: Option<&'a SharedTimes>) -> Self {
        Self {
            times,
            counted: Cell::default(),
        }
    }

    /// Counts `work` for a stage, less what is counted for other stages while it runs.
    pub fn time<T>(&self, stage: Stage, task: Option<&str>, work: impl FnOnce() -> T) -> T {
        self.time_by_result(|_| stage, task, work)
    }

    /// Times the probe of a task, and any read that a step later asks of its result.
    pub fn time_probe<'b>(
        &'b self,
        task: &str,
        probe: impl FnOnce() -> Result<Input<'b>>,
    ) -> Result<Input<'b>> {
        let stage_of = |input: &Result<Input<'_>>| stage_of_probe(input.as_ref().ok());
        let input = self.time_by_result(stage_of, Some(task), probe)?;
        Ok(self.with_timed_reads(task, input))
    }

    fn time_by_result<T>(
        &self,
        stage_of: impl FnOnce(&T) -> Stage,
        task: Option<&str>,
        work: impl FnOnce() -> T,
    ) -> T {
        let Some(times) = self.times else {
            return work();
        };
        let counted_before = self.counted.get();
        let start = Instant::now();
        let result = work();
        let elapsed = start.elapsed();
        let counted_inside = self.counted.replace(counted_before + elapsed) - counted_before;
        times.add(
            stage_of(&result),
            task,
            elapsed.saturating_sub(counted_inside),
        );
        result
    }

    fn with_timed_reads<'b>(&'b self, task: &str, input: Input<'b>) -> Input<'b> {
        match input {
            Input::Unread(image) if self.times.is_some() => Input::Unread(Box::new(TimedImage {
                image,
                task: task.to_owned(),
                stopwatch: self,
            })),
            other => other,
        }
    }
}

/// A probe that gives values has read them, as it must where no header tells an image's size.
fn stage_of_probe(input: Option<&Input<'_>>) -> Stage {
    match input {
        Some(Input::Values(_)) => Stage::Read,
        _ => Stage::Probe,
    }
}

struct TimedImage<'a> {
    image: Box<dyn UnreadImage + 'a>,
    task: String,
    stopwatch: &'a Stopwatch<'a>,
}

impl UnreadImage for TimedImage<'_> {
    fn size(&self) -> Size {
        self.image.size()
    }

    fn color_range(&self) -> Option<ColorRange> {
        self.image.color_range()
    }

    fn dtype(&self) -> Option<Dtype> {
        self.image.dtype()
    }

    fn can_draft(&self) -> bool {
        self.image.can_draft()
    }

    fn read(&self, wanted: PartRequest) -> Result<Band> {
        let read = || self.image.read(wanted);
        self.stopwatch.time(Stage::Read, Some(&self.task), read)
    }
}

/// Times what the steps ask of other tasks and frames than the one that they are planning.
pub(super) struct TimedContext<'a> {
    pub context: &'a dyn SampleContext,
    pub stopwatch: &'a Stopwatch<'a>,
}

impl SampleContext for TimedContext<'_> {
    fn tasks(&self) -> &[Task] {
        self.context.tasks()
    }

    fn first_offset(&self, task: &Task) -> i32 {
        self.context.first_offset(task)
    }

    fn image_size(&self, image: &str, offset: i32) -> Result<Size> {
        let probe = || self.context.image_size(image, offset);
        self.stopwatch.time(Stage::Probe, Some(image), probe)
    }

    fn probe(&self, task: &str, offset: i32) -> Result<Option<Input<'_>>> {
        let stage_of = |result: &Result<Option<Input<'_>>>| match result {
            Ok(input) => stage_of_probe(input.as_ref()),
            Err(_) => Stage::Probe,
        };
        let probe = || self.context.probe(task, offset);
        let input = self.stopwatch.time_by_result(stage_of, Some(task), probe)?;
        Ok(input.map(|input| self.stopwatch.with_timed_reads(task, input)))
    }
}
