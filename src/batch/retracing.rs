//! Planning a sample of a finished batch again, to learn the way back from each of its images.
//!
//! A batch notes only each image's whole warp. Undoing it also takes the single moves, the camera
//! and the warp of the image that flow points into. The same rng give them again.

use super::{Batch, Output, Recipe};
use crate::dataset::ClipReader;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Frames, Task};
use crate::transform::{
    ClipFrame, Input, InverseTransform, Placement, SampleContext, SampleInputs, TaskInput,
    image_rank, plan_ways_back,
};

/// One frame of one sample that a prediction can be taken back to.
pub(crate) struct Retraced {
    /// Its position on the axis of frames.
    pub position: usize,
    pub id: String,
    pub inverse: InverseTransform,
}

/// One frame of one output that a sample has.
struct Part<'a> {
    task: &'a Task,
    frame: ClipFrame,
    /// Only an image has one.
    placement: Option<Placement>,
}

/// What the steps are shown of the images.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Sizes,
    Files,
}

impl Batch {
    /// A task as it is delivered for one sample, if the batch has it.
    pub(crate) fn delivered_task(&self, sample: usize, name: &str) -> Result<Option<&Task>> {
        let output = self.origins()?.recipe(sample).output(name);
        Ok(output.map(|output| &output.task))
    }

    /// The frames that a prediction of `task` has: its own, or else those of its view's image.
    pub(crate) fn frames_of(&self, sample: usize, task: &Task) -> Result<Frames> {
        let recipe = self.origins()?.recipe(sample);
        let Some(image) = best_image(recipe, task) else {
            let cause = "the batch has no image of its view, so the warp is unknown";
            return Err(Error::new(ErrorKind::Missing, cause)
                .with_help("deliver the task or an image with the same \"view\""));
        };
        let frames = task.frames().or(image.task.frames());
        Ok(frames.cloned().unwrap_or_default())
    }

    /// The way back for each of the `frames` in which a sample has `task` or an image of its view.
    pub(crate) fn retrace(
        &self,
        sample: usize,
        task: &Task,
        frames: &Frames,
    ) -> Result<Vec<Retraced>> {
        let origins = self.origins()?;
        let recipe = origins.recipe(sample);
        let parts = self.parts(sample)?;
        let mut positions = Vec::new();
        let mut carriers = Vec::new();
        for (position, &offset) in frames.offsets().iter().enumerate() {
            check_has_frame(recipe, task, offset)?;
            let frame = ClipFrame::at(frames.offsets(), position);
            if let Some(carrier) = carrier_of(&parts, task, frame) {
                positions.push(position);
                carriers.push(carrier);
            }
        }
        if carriers.is_empty() {
            return Ok(Vec::new());
        }

        let ways = self.ways_back(sample, task, &parts, &carriers)?;
        let mut retraced = Vec::new();
        for (position, inverse) in positions.into_iter().zip(ways) {
            if let Some(frame) = origins.frame(sample, frames.offsets()[position]) {
                retraced.push(Retraced {
                    position,
                    id: recipe.dataset.id(frame).to_owned(),
                    inverse,
                });
            }
        }
        Ok(retraced)
    }

    /// The ways back of `task`, if it were moved as each of the `carriers` among `parts` was.
    fn ways_back(
        &self,
        sample: usize,
        task: &Task,
        parts: &[Part<'_>],
        carriers: &[usize],
    ) -> Result<Vec<InverseTransform>> {
        for placement in carriers.iter().filter_map(|&index| parts[index].placement) {
            placement.warp()?;
        }
        let origins = self.origins()?;
        let recipe = origins.recipe(sample);
        let rng = origins.rng(sample);
        let reader = ClipReader::new(&recipe.clips, origins.clip(sample));
        // Sizes are enough, unless a user's step moves an image by what it shows.
        for shown in [Shown::Sizes, Shown::Files] {
            let inputs = parts.iter().map(|part| part.input(recipe, &reader, shown));
            let inputs = SampleInputs {
                tasks: inputs.collect::<Result<_>>()?,
                context: &reader,
            };
            let ways = match plan_ways_back(&recipe.pipeline, inputs, &rng, task, carriers) {
                Err(_) if shown == Shown::Sizes => continue,
                ways => ways?,
            };
            let mut pairs = carriers.iter().zip(&ways);
            if pairs.all(|(&index, way)| parts[index].placement == Some(way.placement)) {
                return Ok(ways);
            }
        }
        let cause = "the steps now move its image otherwise than when the batch was made";
        let help = "let every step draw from the `Random` that it is given, \
                    and leave the files as they are";
        Err(Error::config(cause).with_help(help))
    }

    /// All that a sample has. One that was skipped has no images.
    fn parts(&self, sample: usize) -> Result<Vec<Part<'_>>> {
        let origins = self.origins()?;
        let mut parts = Vec::new();
        for output in &origins.recipe(sample).outputs {
            let task = &output.task;
            let count = output.offsets().len();
            for position in 0..count {
                let frame = output.frame(position);
                let mut placement = None;
                let is_there = if task.is_image() {
                    placement = self.placements(task.name())?[sample * count + position];
                    placement.is_some()
                } else {
                    let id = origins.frame(sample, frame.offset);
                    id.is_some_and(|id| output.is_in(id))
                };
                if is_there {
                    parts.push(Part {
                        task,
                        frame,
                        placement,
                    });
                }
            }
        }
        Ok(parts)
    }
}

impl<'a> Part<'a> {
    fn input(
        &self,
        recipe: &Recipe,
        reader: &'a ClipReader<'_>,
        shown: Shown,
    ) -> Result<TaskInput<'a>> {
        let name = self.task.name();
        let is_read = recipe.pipeline.read_tasks().any(|read| read == name);
        let input = match self.placement {
            Some(placement) if shown == Shown::Sizes && !is_read => {
                Some(Input::Blank(placement.stored_size))
            }
            _ => reader.probe(name, self.frame.offset)?,
        };
        let lacking = || Error::new(ErrorKind::Missing, "the sample lacks it").in_task(name);
        Ok(TaskInput {
            task: self.task,
            frame: self.frame,
            input: input.ok_or_else(lacking)?,
        })
    }
}

/// Whether `other` can tell where the pixels of `task` went.
fn is_image_beside(other: &Task, task: &Task) -> bool {
    other.is_image() && other.view() == task.view()
}

/// What the images beside `task` are sorted by. The task itself comes first.
fn rank_beside(image: &Task, task: &Task) -> impl Ord + use<> {
    (image.name() != task.name(), image_rank(image))
}

fn best_image<'a>(recipe: &'a Recipe, task: &Task) -> Option<&'a Output> {
    let outputs = recipe.outputs.iter();
    let images = outputs.filter(|output| is_image_beside(&output.task, task));
    images.min_by_key(|image| rank_beside(&image.task, task))
}

/// The index of the part whose moves stand for those of `task` in one frame.
fn carrier_of(parts: &[Part<'_>], task: &Task, frame: ClipFrame) -> Option<usize> {
    let fits = |&index: &usize| {
        let part = &parts[index];
        part.frame == frame && is_image_beside(part.task, task)
    };
    let candidates = (0..parts.len()).filter(fits);
    candidates.min_by_key(|&index| rank_beside(parts[index].task, task))
}

/// Refuses a frame that no sample can have an image for.
fn check_has_frame(recipe: &Recipe, task: &Task, offset: i32) -> Result<()> {
    let has_it =
        |output: &Output| is_image_beside(&output.task, task) && output.offsets().contains(&offset);
    if recipe.outputs.iter().any(has_it) {
        return Ok(());
    }
    let cause = format!("the batch has no image of its view in frame {offset}");
    Err(Error::new(ErrorKind::Missing, cause)
        .with_help("give an image of the view that offset in its \"frames\""))
}
