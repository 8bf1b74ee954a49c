//! Timing the stages of one sample, with the reads that its steps cause.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::{SharedTimes, Stage};
use crate::array::Area;
use crate::error::Result;
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::ColorRange;
use crate::transform::{Band, Input, SampleContext, UnreadImage};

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

    fn read(&self, area: Area) -> Result<Band> {
        let read = || self.image.read(area);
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
