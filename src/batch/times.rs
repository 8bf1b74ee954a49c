//! How long the workers spend in each stage, for each task.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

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
