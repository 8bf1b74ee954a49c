//! The frames and the files that a batch was read from.

use super::{Batch, Output};
use crate::dataset::{Dataset, SampleId};
use crate::error::{ErrorKind, Result};
use crate::wording;

/// One frame of one task in a batch.
struct Source<'a> {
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
        Ok(self.sources(task)?.iter().map(Source::files).collect())
    }

    /// The dataset of a sample, if the batch is from a join.
    pub(crate) fn joined_dataset(&self, sample: usize) -> Result<Option<&Dataset>> {
        let origins = self.origins()?;
        let is_joined = origins.collator.recipes.len() > 1;
        Ok(is_joined.then(|| &*origins.recipe(sample).dataset))
    }

    fn sources(&self, task: &str) -> Result<Vec<Source<'_>>> {
        let origins = self.origins()?;
        let mut sources = Vec::new();
        for sample in 0..self.len() {
            let recipe = origins.recipe(sample);
            let Some(output) = recipe.output(task) else {
                let known = recipe.outputs.iter().map(|output| output.task.name());
                return Err(wording::unknown(ErrorKind::Missing, "task", task, known));
            };
            for &offset in output.offsets() {
                let frame = origins.frame(sample, offset);
                let id = frame.map(|frame| recipe.dataset.id(frame));
                sources.push(Source { output, frame, id });
            }
        }
        Ok(sources)
    }
}

impl Source<'_> {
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
