//! A sheet of samples as a model gets them.

use crate::error::Result;
use crate::reader::{MultiTaskReader, SampleKey};
use crate::task::draw::Sheet;
use crate::task::{PlotOptions, Task};

impl MultiTaskReader {
    /// A sheet with a row for each of these samples, transformed as in epoch 0 of `seed`, and a column for each task.
    pub fn sheet(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Sheet> {
        let (tasks, root) = (self.tasks()?, self.settings.source.locate(""));
        let title = self.split.as_ref().map_or_else(
            || root.clone(),
            |split| format!("{root}, split {split}, seed {seed}"),
        );
        let mut sheet = Sheet::new(title, tasks.clone().map(Task::name));
        for key in keys {
            let sample = self.batch([key], seed)?.sample(0)?;
            let picture = |task: &Task| {
                task.plot_with(
                    &sample[task.name()],
                    &PlotOptions::new().mask(sample.mask(task.name())),
                )
            };
            let pictures = tasks
                .clone()
                .map(|task| sample.has(task.name()).then(|| picture(task)).transpose());
            sheet.add_row(sample.id(), pictures.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(sheet)
    }
}
