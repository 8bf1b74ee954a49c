//! A sheet of samples as a model gets them.

use candle_core::Tensor;

use crate::batch::Sample;
use crate::error::Result;
use crate::reader::{MultiTaskReader, SampleKey};
use crate::task::draw::{self, CELL_SIDE, Sheet};
use crate::task::{PlotOptions, Task};

impl MultiTaskReader {
    /// A sheet with a row for each of these samples and a column for each task.
    ///
    /// The samples are transformed as in epoch 0 of `seed`.
    pub fn sheet(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Sheet> {
        let tasks = self.tasks()?;
        let root = self.view().dataset().root();
        let title = match self.view().split() {
            Some(split) => format!("{root}, split {split}, seed {seed}"),
            None => root,
        };
        let mut sheet = Sheet::new(title, tasks.clone().map(Task::name));
        for key in keys {
            let sample = self.batch([key], seed)?.sample(0)?;
            let mut pictures = Vec::new();
            for task in tasks.clone() {
                pictures.push(cell_picture(task, &sample)?);
            }
            sheet.add_row(sample.id(), pictures)?;
        }
        Ok(sheet)
    }
}

/// A picture of one task with no more pixels than a sheet's cell needs, if the sample has the task.
fn cell_picture(task: &Task, sample: &Sample) -> Result<Option<Tensor>> {
    if !sample.has(task.name()) {
        return Ok(None);
    }
    let mut values = sample[task.name()].clone();
    let mut mask = sample.mask(task.name()).cloned();
    if task.is_image() {
        let row_axis = usize::from(task.has_channels_first(values.dims()));
        values = draw::thin_tensor(&values, row_axis, CELL_SIDE)?;
        if let Some(mask) = &mut mask {
            *mask = draw::thin_tensor(mask, 0, CELL_SIDE)?;
        }
    }
    let options = PlotOptions::new().mask(mask.as_ref());
    task.plot_with(&values, &options).map(Some)
}
