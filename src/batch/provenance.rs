//! Where the samples of a finished batch came from: their frames and files, the plans that made
//! them, and the inverses of those.

use super::stages::{WrittenFrame, WrittenSample};
use super::{Batch, Output, Recipe};
use crate::dataset::{ClipReader, Dataset, SampleId};
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Frames, Task};
use crate::transform::{ClipFrame, InverseTransform, MovedObjects, Plan, PlannedImage, image_rank};
use crate::wording;

/// One frame of one task in a batch.
struct FrameSource<'a> {
    output: &'a Output,
    /// `None` if the dataset has no such frame.
    frame: Option<SampleId>,
    id: Option<&'a str>,
}

impl Batch {
    /// The id of each frame of a task: those of the first sample, then of the second, and so on.
    ///
    /// Without clips these are the samples' ids. A frame that the dataset does not have is `None`.
    pub fn frame_ids(&self, task: &str) -> Result<Vec<Option<&str>>> {
        Ok(self.sources(task)?.iter().map(|source| source.id).collect())
    }

    /// The paths or URLs that each frame of a task is read from, in the order of
    /// [`frame_ids`](Self::frame_ids).
    ///
    /// A stored task has one, and a derived task has those of its inputs. A constant has none, and
    /// neither has a frame that lacks the task. Nothing is opened.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let batch = MultiTaskReader::open("data/scene")?.batch(["val/3"], 0)?;
    /// assert!(batch.files("depth")?[0][0].ends_with("3.png"));
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn files(&self, task: &str) -> Result<Vec<Vec<String>>> {
        Ok(self.sources(task)?.iter().map(FrameSource::files).collect())
    }

    /// The dataset of a sample, if the batch is from a join.
    pub(crate) fn joined_dataset(&self, sample: usize) -> Result<Option<&Dataset>> {
        let origins = self.origins()?;
        let is_joined = origins.collator.recipes.len() > 1;
        Ok(is_joined.then(|| &*origins.recipe(sample).dataset))
    }

    fn sources(&self, task: &str) -> Result<Vec<FrameSource<'_>>> {
        let origins = self.origins()?;
        let mut sources = Vec::new();
        for sample in 0..self.len() {
            let recipe = origins.recipe(sample);
            let Some(output) = recipe.output(task) else {
                let known = recipe.outputs.iter().map(|output| output.task.name());
                return Err(wording::unknown(ErrorKind::Missing, "task", task, known));
            };
            for frame in origins.frames(sample, output.offsets()) {
                let id = frame.map(|frame| recipe.dataset.id(frame));
                sources.push(FrameSource { output, frame, id });
            }
        }
        Ok(sources)
    }
}

impl FrameSource<'_> {
    fn files(&self) -> Vec<String> {
        let Some(frame) = self.frame.filter(|&frame| self.output.is_in(frame)) else {
            return Vec::new();
        };
        let dataset = &self.output.dataset;
        let is_derived = |task| dataset.file(task, frame).is_none();
        let mut files = Vec::new();
        for task in dataset
            .graph
            .with_dependencies(&[self.output.id], is_derived)
        {
            if let Some(file) = dataset.file(task, frame).map(|file| file.locate())
                && !files.contains(&file)
            {
                files.push(file);
            }
        }
        files
    }
}

/// One frame of one sample that a prediction can be taken back to.
pub(crate) struct RestorableFrame {
    /// Its position on the axis of frames.
    pub position: usize,
    pub id: String,
    pub inverse: InverseTransform,
}

impl Batch {
    /// The steps that the sample at `index` got, with their numbers, and what they did to each of
    /// its images. The plan of a sample that was skipped is empty.
    #[doc(alias = "explain")]
    pub fn plan(&self, index: usize) -> Result<Plan> {
        let sample = self.written(index)?;
        let recipe = self.origins()?.recipe(index);
        let mut inputs = Vec::new();
        for frame in &sample.frames {
            let output = &recipe.outputs[frame.column];
            let (task, offset) = (output.task.name(), output.offsets()[frame.position]);
            let name = match (output.frame_axis(), offset) {
                (None, 0) => task.to_owned(),
                _ => format!("{task} [{}]", Frames::offset_in_words(offset)),
            };
            inputs.push((name, frame.image.as_ref()));
        }
        Ok(Plan::new(&recipe.pipeline, &sample.steps, &inputs))
    }

    /// The objects in each frame of one sample. A fill has none.
    pub(crate) fn objects_of(
        &self,
        sample: usize,
        task: &str,
    ) -> Result<Vec<Option<&MovedObjects>>> {
        let outputs = &self.origins()?.recipe(sample).outputs;
        let Some(column) = outputs.iter().position(|output| output.task.name() == task) else {
            return Ok(Vec::new());
        };
        let mut frames = vec![None; outputs[column].offsets().len()];
        for frame in self
            .written(sample)?
            .frames
            .iter()
            .filter(|it| it.column == column)
        {
            frames[frame.position] = frame.objects.as_deref();
        }
        Ok(frames)
    }

    /// A task as it is delivered for one sample, if the batch has it.
    pub(crate) fn delivered_task(&self, sample: usize, name: &str) -> Result<Option<&Task>> {
        let output = self.origins()?.recipe(sample).output(name);
        Ok(output.map(|output| &output.task))
    }

    /// The frames that a prediction of `task` has: its own, or else those of its view's image.
    pub(crate) fn frames_of(&self, sample: usize, task: &Task) -> Result<Frames> {
        let recipe = self.origins()?.recipe(sample);
        if !task.is_image() && task.objects().is_none() {
            return Ok(recipe.counted(task.frames()));
        }
        let Some(image) = best_image(recipe, task) else {
            let cause = "the batch has no image of its view, so the warp is unknown";
            return Err(Error::new(ErrorKind::Missing, cause)
                .with_help("deliver the task or an image with the same \"view\""));
        };
        Ok(recipe.counted(task.frames().or(image.task.frames())))
    }

    /// The position and the id of each of a sample's `frames`, unless the sample was skipped.
    pub(crate) fn sound_frames(
        &self,
        sample: usize,
        frames: &Frames,
    ) -> Result<Vec<(usize, &str)>> {
        let (origins, written) = (self.origins()?, self.written(sample)?);
        let is_sound = !(written.frames.is_empty() && written.texts.is_empty());
        let id_at = |(position, frame): (usize, Option<SampleId>)| {
            Some((
                position,
                origins
                    .recipe(sample)
                    .dataset
                    .id(frame.filter(|_| is_sound)?),
            ))
        };
        let frames = origins.frames(sample, frames.offsets()).into_iter();
        Ok(frames.enumerate().filter_map(id_at).collect())
    }

    /// The inverse for each of the `frames` in which a sample has `task` or an image of its view.
    pub(crate) fn inverses(
        &self,
        sample: usize,
        task: &Task,
        frames: &Frames,
    ) -> Result<Vec<RestorableFrame>> {
        let origins = self.origins()?;
        let recipe = origins.recipe(sample);
        let written = self.written(sample)?;
        let cameras = ClipReader::new(&recipe.clips, origins.clip(sample));
        let ids = origins.frames(sample, frames.offsets());
        let mut restorable = Vec::new();
        for (position, &offset) in frames.offsets().iter().enumerate() {
            check_has_frame(recipe, task, offset)?;
            let frame = ClipFrame::at(frames.offsets(), position);
            if let Some(image) = image_for(recipe, written, task, frame)
                && let Some(id) = ids[position]
            {
                restorable.push(RestorableFrame {
                    position,
                    id: recipe.dataset.id(id).to_owned(),
                    inverse: InverseTransform::new(task, image, &recipe.pipeline, &cameras, frame)?,
                });
            }
        }
        Ok(restorable)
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

/// The image whose moves stand for those of `task` in one frame.
fn image_for<'a>(
    recipe: &Recipe,
    sample: &'a WrittenSample,
    task: &Task,
    frame: ClipFrame,
) -> Option<&'a PlannedImage> {
    let output_of = |written: &WrittenFrame| &recipe.outputs[written.column];
    let fits = |written: &&WrittenFrame| {
        let output = output_of(written);
        is_image_beside(&output.task, task) && output.frame(written.position) == frame
    };
    let candidates = sample.frames.iter().filter(fits);
    let best = candidates.min_by_key(|written| rank_beside(&output_of(written).task, task))?;
    best.image.as_ref()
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
