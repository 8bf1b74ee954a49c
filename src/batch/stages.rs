//! One sample's way from its files into a batch: probe, plan, read, write.

use super::buffers::TaskBuffers;
use super::timing::{Stopwatch, TimedContext};
use super::{Output, Recipe, SlotId, Stage};
use crate::dataset::{Clip, ClipReader, SampleReader};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::{Frames, Task};
use crate::transform::{
    Absent, ClipFrame, DrawnStep, MovedObjects, OutputShape, PlannedImage, SampleInputs,
    SamplePlan, SampleRng, TaskInput, TaskPlan, check_has_signs, plan_sample,
};
use crate::wording;

/// One sample, and where it goes.
pub(super) struct SampleJob<'a> {
    pub recipe: &'a Recipe,
    pub clip: Clip,
    pub rng: SampleRng,
    pub slot: SlotId,
    /// One for each of the recipe's outputs.
    pub buffers: &'a [TaskBuffers],
    /// The most bytes that one sample may take in this batch, if that is checked.
    pub room: Option<u64>,
    pub stopwatch: Stopwatch<'a>,
}

/// What a batch keeps of a sample's plan.
#[derive(Debug, Default)]
pub(super) struct WrittenSample {
    pub steps: Vec<DrawnStep>,
    /// Those that the sample has, output after output.
    pub frames: Vec<WrittenFrame>,
    /// The column of each image that it lacks, with the shape that this would have.
    pub fills: Vec<(usize, Result<OutputShape>)>,
    /// Each string that it has, by its column and its place on the axis of frames.
    pub texts: Vec<([usize; 2], String)>,
}

#[derive(Debug)]
pub(super) struct WrittenFrame {
    /// The index of its output.
    pub column: usize,
    /// Its place on that output's axis of frames.
    pub position: usize,
    pub image: Option<PlannedImage>,
    pub objects: Option<std::sync::Arc<MovedObjects>>,
}

/// One frame of one output, which the sample has values for.
struct FrameJob<'a, 'dataset> {
    output: &'a Output,
    buffers: &'a TaskBuffers,
    reader: &'a SampleReader<'dataset>,
    frame: ClipFrame,
    /// Where it goes in `buffers`.
    slot: SlotId,
    column: usize,
    position: usize,
}

/// Why a sample could not be written.
pub(super) struct Failure {
    pub error: Error,
    /// Whether one of its files is to blame, so that a loader may skip it.
    pub is_bad_data: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_bad_data = error.is_bad_data();
        Self { error, is_bad_data }
    }
}

impl<'a> SampleJob<'a> {
    pub fn run(&self) -> Result<WrittenSample, Failure> {
        let reader = ClipReader::new(&self.recipe.clips, self.clip.clone());
        let is_text = |job: &FrameJob<'_, '_>| job.output.task.geometry().is_text();
        let (of_texts, jobs): (Vec<_>, Vec<_>) =
            self.frame_jobs(&reader).into_iter().partition(is_text);
        let texts = of_texts.iter().map(FrameJob::text).collect::<Result<_>>()?;
        let stopwatch = &self.stopwatch;
        let context = TimedContext {
            context: &reader,
            stopwatch,
        };

        // 1. Probe: learn each image's size from its header.
        let probed = jobs.iter().map(|job| job.probe(stopwatch));
        let inputs = SampleInputs {
            tasks: probed.collect::<Result<_>>()?,
            context: &context,
        };

        let (fill_columns, absent) = self.absent(&jobs, &reader)?;

        // 2. Plan: run the steps once, for all tasks and frames together.
        let SamplePlan {
            tasks,
            fills,
            steps,
        } = stopwatch
            .time(Stage::Plan, None, || self.plan(&jobs, inputs, &absent))
            .map_err(|error| self.explain_failed_plan(&jobs, error))?;

        // One frame after the other, so that each is written while its file is still in the cache.
        let mut frames = Vec::with_capacity(jobs.len());
        for (job, mut plan) in jobs.iter().zip(tasks) {
            frames.push(WrittenFrame {
                column: job.column,
                position: job.position,
                image: plan.record.take(),
                objects: plan.objects().cloned(),
            });
            if plan.objects().is_some() {
                continue;
            }
            let task = Some(job.output.task.name());

            // 3. Read: only the pixels that the plan needs, where the file allows that.
            let read = || plan.source(|area| job.reader.area(job.output.id, area));
            let source = stopwatch.time(Stage::Read, task, read)?;
            check_has_signs(&job.output.task, &source).map_err(|error| job.blame(error))?;

            // 4. Write: one pass, straight into the batch.
            let write = || job.buffers.write(job.slot, plan, &source);
            let written = stopwatch.time(Stage::Write, task, write);
            written.map_err(|error| job.blame(error))?;
        }
        let fills = fill_columns.into_iter().zip(fills).collect();
        Ok(WrittenSample {
            steps,
            frames,
            fills,
            texts,
        })
    }

    /// What the steps must follow although the sample lacks it, and the column of each such image.
    fn absent(
        &self,
        jobs: &[FrameJob<'_, '_>],
        reader: &ClipReader<'_>,
    ) -> Result<(Vec<usize>, Absent<'a>)> {
        let Recipe {
            outputs, dataset, ..
        } = self.recipe;
        let mut columns = Vec::new();
        let mut absent = Absent::default();
        for (column, output) in outputs.iter().enumerate() {
            if !output.task.is_image() || jobs.iter().any(|job| job.column == column) {
                continue;
            }
            // Should there be no example, that is an error only if the batch needs one.
            let in_view = self.size_in_view(reader, output.task.view())?;
            let in_view = in_view.map(|size| size.rescaled(output.task.downscale(), 1));
            if let Some(size) = in_view.or_else(|| output.example_size().ok()) {
                columns.push(column);
                absent.images.push((&output.task, size));
            }
        }
        let is_flow = |task: &&Task| task.geometry().is_flow();
        let flows = dataset.graph.tasks.iter().filter(is_flow);
        let left_out = flows.filter(|flow| self.recipe.output(flow.name()).is_none());
        let delivered = outputs.iter().map(|output| &output.task).filter(is_flow);
        absent.flows = delivered.chain(left_out).collect();
        Ok((columns, absent))
    }

    /// The frames that the sample has of each output.
    fn frame_jobs<'b>(&'b self, reader: &'b ClipReader<'a>) -> Vec<FrameJob<'b, 'a>> {
        let mut jobs = Vec::new();
        let outputs = self.recipe.outputs.iter().zip(self.buffers);
        for (column, (output, buffers)) in outputs.enumerate() {
            for (position, slot) in self.slot.of_frames(output.offsets().len()).enumerate() {
                let frame = output.frame(position);
                if let Some(reader) = reader.frame(frame.offset)
                    && output.is_in(reader.id())
                {
                    jobs.push(FrameJob {
                        output,
                        buffers,
                        reader,
                        frame,
                        slot,
                        column,
                        position,
                    });
                }
            }
        }
        jobs
    }

    fn plan<'b>(
        &'b self,
        jobs: &[FrameJob<'_, '_>],
        inputs: SampleInputs<'b>,
        absent: &Absent<'b>,
    ) -> Result<SamplePlan> {
        let plan = plan_sample(&self.recipe.pipeline, inputs, absent, &self.rng)?;
        check_frames_end_alike(jobs, &plan.tasks)?;
        self.check_room(jobs, &plan.tasks)?;
        Ok(plan)
    }

    /// Refuses a batch that would exhaust the memory, before any of it is written.
    fn check_room(&self, jobs: &[FrameJob<'_, '_>], plans: &[TaskPlan]) -> Result<()> {
        let mut bytes = 0;
        for (job, plan) in jobs.iter().zip(plans) {
            bytes += job.buffers.bytes_for(&plan.shape) as u64;
        }
        match self.room {
            Some(room) if bytes > room => {
                let cause = format!(
                    "the batch does not fit in memory: each sample takes {bytes} bytes, \
                     and there is room for {room} each"
                );
                Err(Error::new(ErrorKind::Memory, cause).with_help("take fewer samples at a time"))
            }
            _ => Ok(()),
        }
    }

    /// A plan rests on headers that have not been verified yet, so a damaged file may be the real
    /// cause. If every file is sound, sizes that do not fit the steps are the set-up's fault.
    fn explain_failed_plan(&self, jobs: &[FrameJob<'_, '_>], error: Error) -> Failure {
        for job in jobs {
            if let Err(fault) = job.reader.values(job.output.id) {
                return fault.into();
            }
        }
        // A user's step may still find fault with the values themselves.
        let is_bad_data = matches!(
            error.kind(),
            ErrorKind::Corrupt | ErrorKind::Label | ErrorKind::Unsupported
        );
        // Which frame of a clip is to blame is not known, so none of its files is named.
        let dataset = &self.recipe.dataset;
        let is_one_frame = !self.recipe.clips.shape().has_neighbours();
        let error = match error.task().and_then(|name| dataset.graph.find(name).ok()) {
            Some(task) if is_one_frame => dataset.blame(task, self.clip.sample)(error),
            _ => error,
        };
        Failure { error, is_bad_data }
    }

    /// The stored size of the main image of a view, in the first frame that has one.
    fn size_in_view(&self, reader: &ClipReader<'_>, view: Option<&str>) -> Result<Option<Size>> {
        let dataset = &self.recipe.dataset;
        let offsets = self.recipe.clips.shape().offsets().iter();
        for frame in offsets.filter_map(|&offset| reader.frame(offset)) {
            for &image in &dataset.graph.images {
                if dataset.task(image).view() == view && dataset.has(image, frame.id()) {
                    return Ok(Some(
                        frame
                            .size(image)?
                            .rescaled(1, dataset.task(image).downscale()),
                    ));
                }
            }
        }
        Ok(None)
    }
}

impl<'a> FrameJob<'a, '_> {
    fn probe(&self, stopwatch: &'a Stopwatch<'_>) -> Result<TaskInput<'a>> {
        let task = self.output.id;
        let probe = || {
            if self.frame.occurrence > 0 {
                // Nothing has been read yet, so all uses of the file then share these values.
                self.reader.values_to_keep(task)?;
            }
            self.reader.probe(task)
        };
        Ok(TaskInput {
            task: &self.output.task,
            frame: self.frame,
            input: stopwatch.time_probe(self.output.task.name(), probe)?,
        })
    }

    fn text(&self) -> Result<([usize; 2], String)> {
        let values = self.reader.values(self.output.id)?;
        let text = String::from_utf8_lossy(values.stored().bytes());
        Ok(([self.column, self.position], text.into_owned()))
    }

    fn blame(&self, error: Error) -> Error {
        let dataset = self.reader.dataset();
        dataset.blame(self.output.id, self.reader.id())(error)
    }

    fn describe(&self, plan: &TaskPlan) -> String {
        let id = self.reader.dataset().id(self.reader.id());
        let shape = wording::shape(plan.shape.for_messages());
        format!(
            "{id:?} at offset {} is {shape}",
            Frames::offset_in_words(self.frame.offset)
        )
    }
}

/// Refuses a task whose frames cannot lie along one axis.
fn check_frames_end_alike(jobs: &[FrameJob<'_, '_>], plans: &[TaskPlan]) -> Result<()> {
    for (jobs, plans) in jobs.windows(2).zip(plans.windows(2)) {
        let is_padded_later = plans[0].list_len().is_some();
        if jobs[0].column != jobs[1].column || plans[0].shape == plans[1].shape || is_padded_later {
            continue;
        }
        let cause = format!(
            "the frames of a clip must end at one size: {}, but {}",
            jobs[0].describe(&plans[0]),
            jobs[1].describe(&plans[1])
        );
        return Err(Error::shape(cause)
            .in_task(jobs[0].output.task.name())
            .with_help("end the transforms with a `resize`, `pad` or crop to [height, width]"));
    }
    Ok(())
}
