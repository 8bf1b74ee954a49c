//! A sheet of samples as a model gets them.

use candle_core::Tensor;

use crate::batch::Sample;
use crate::error::Result;
use crate::reader::{MultiTaskReader, SampleKey};
use crate::task::draw::{self, CELL_SIDE, Sheet};
use crate::task::{PlotOptions, Task};

impl MultiTaskReader {
    /// A sheet with a row for each of these samples and a column for each frame of each task.
    ///
    /// The samples are transformed as in epoch 0 of `seed`.
    pub fn sheet(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Sheet> {
        let columns: Vec<_> = self.tasks()?.flat_map(Column::all_of).collect();
        let root = self.view().dataset().root();
        let title = match self.view().split() {
            Some(split) => format!("{root}, split {split}, seed {seed}"),
            None => root,
        };
        let mut sheet = Sheet::new(title, columns.iter().map(|column| &column.name));
        for key in keys {
            let sample = self.batch([key], seed)?.sample(0)?;
            let mut pictures = Vec::new();
            for of_task in columns.chunk_by(|a, b| a.task.name() == b.task.name()) {
                pictures.extend(task_pictures(of_task, &sample)?);
            }
            sheet.add_row(sample.id(), pictures)?;
        }
        Ok(sheet)
    }
}

/// One frame of one task.
struct Column<'a> {
    name: String,
    task: &'a Task,
    /// Its place on the axis of frames, if the task has one.
    position: Option<usize>,
}

/// What one picture shows, with no more pixels than a sheet's cell needs.
struct Cell {
    values: Tensor,
    options: PlotOptions,
}

impl<'a> Column<'a> {
    fn all_of(task: &'a Task) -> Vec<Self> {
        let frames = task.frames().cloned().unwrap_or_default();
        let mut columns = Vec::new();
        for (position, &offset) in frames.offsets().iter().enumerate() {
            let name = match offset {
                0 if !frames.has_axis() => task.name().to_owned(),
                _ => format!("{} [{offset}]", task.name()),
            };
            columns.push(Self {
                name,
                task,
                position: frames.has_axis().then_some(position),
            });
        }
        columns
    }

    /// `None` if the sample has only a fill here.
    fn cell(&self, sample: &Sample) -> Result<Option<Cell>> {
        let task = self.task;
        let position = self.position.unwrap_or(0);
        let is_filled = task.is_image() && sample.placements(task.name())?[position].is_none();
        if is_filled || !sample.has(task.name()) {
            return Ok(None);
        }
        let mut values = self.frame_of(&sample[task.name()])?;
        let mask = sample.mask(task.name());
        let mut mask = mask.map(|mask| self.frame_of(mask)).transpose()?;
        if task.is_image() {
            let row_axis = usize::from(task.has_channels_first(values.dims()));
            values = draw::thin_tensor(&values, row_axis, CELL_SIDE)?;
            if let Some(mask) = &mut mask {
                *mask = draw::thin_tensor(mask, 0, CELL_SIDE)?;
            }
        }
        let options = PlotOptions::new().mask(mask.as_ref());
        Ok(Some(Cell { values, options }))
    }

    fn frame_of(&self, tensor: &Tensor) -> Result<Tensor> {
        match self.position {
            Some(position) => Ok(tensor.get(position)?),
            None => Ok(tensor.clone()),
        }
    }
}

/// The pictures in the columns of one task.
fn task_pictures(columns: &[Column<'_>], sample: &Sample) -> Result<Vec<Option<Tensor>>> {
    let task = columns[0].task;
    let mut cells = Vec::new();
    for column in columns {
        cells.push(column.cell(sample)?);
    }
    if cells.len() > 1 {
        share_range(task, &mut cells)?;
    }
    let draw = |cell: Cell| task.plot_with(&cell.values, &cell.options);
    let pictures = cells.into_iter().map(|cell| cell.map(draw).transpose());
    pictures.collect()
}

/// Gives all frames one range of colours, so that a value looks the same in each.
fn share_range(task: &Task, cells: &mut [Option<Cell>]) -> Result<()> {
    let mut lowest = f32::INFINITY;
    let mut highest = f32::NEG_INFINITY;
    for cell in cells.iter().flatten() {
        let [low, high] = task.plot_range(&cell.values, &cell.options)?;
        lowest = lowest.min(low);
        highest = highest.max(high);
    }
    for cell in cells.iter_mut().flatten() {
        cell.options = cell.options.clone().range([lowest, highest]);
    }
    Ok(())
}
