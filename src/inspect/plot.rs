//! A sheet of samples as a model gets them.

use candle_core::Tensor;

use crate::batch::Sample;
use crate::error::Result;
use crate::reader::{MultiTaskReader, SampleKey};
use crate::task::draw::{self, ClassCounts, Sheet};
use crate::task::{PlotOptions, Task};

impl MultiTaskReader {
    /// A sheet with a row for each of these samples and a column for each frame of each task.
    ///
    /// The samples are transformed as in epoch 0 of `seed`. Below them, each task of labels has a
    /// legend of the classes that appear.
    pub fn sheet(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Sheet> {
        let mut groups: Vec<_> = self.tasks()?.map(TaskColumns::new).collect();
        let root = self.view().dataset().root();
        let title = match self.view().split() {
            Some(split) => format!("{root}, split {split}, seed {seed}"),
            None => root,
        };
        let columns = groups.iter().flat_map(|group| &group.columns);
        let mut sheet = Sheet::new(title, columns.map(|column| &column.name));
        for key in keys {
            let side = sheet.side_with_next_row()?;
            let sample = self.batch([key], seed)?.sample(0)?;
            let mut pictures = Vec::new();
            for group in &mut groups {
                pictures.extend(group.draw(&sample, side)?);
            }
            sheet.add_row(sample.id(), pictures)?;
        }
        for group in &groups {
            if let Some(counts) = &group.class_counts
                && let Some(legend) = counts.legend(group.task.name())
            {
                sheet.add_legend(legend);
            }
        }
        Ok(sheet)
    }
}

/// The columns of one task.
struct TaskColumns<'a> {
    task: &'a Task,
    columns: Vec<Column<'a>>,
    /// What has been drawn so far, if the task has classes.
    class_counts: Option<ClassCounts<'a>>,
}

impl<'a> TaskColumns<'a> {
    fn new(task: &'a Task) -> Self {
        Self {
            task,
            columns: Column::all_of(task),
            class_counts: task.representation().classes().map(ClassCounts::new),
        }
    }

    /// A sample's picture for each column. The classes in them are counted for the legend.
    fn draw(&mut self, sample: &Sample, side: u32) -> Result<Vec<Option<Tensor>>> {
        let task = self.task;
        let mut cells = Vec::new();
        for column in &self.columns {
            cells.push(column.cell(sample, side)?);
        }
        if cells.len() > 1 {
            share_range(task, &mut cells)?;
        }
        if let Some(counts) = &mut self.class_counts {
            for cell in cells.iter().flatten() {
                let values = task.plotter().true_values(&cell.values, &cell.options)?;
                counts.add(&values.to_labels()?);
            }
        }
        // The picture of a camera or a pose is large, however few its numbers are.
        let draw = |cell: Cell| {
            let picture = task.plot_with(&cell.values, &cell.options)?;
            draw::thin_tensor(&picture, 0, side)
        };
        let pictures = cells.into_iter().map(|cell| cell.map(draw).transpose());
        pictures.collect()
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
    fn cell(&self, sample: &Sample, side: u32) -> Result<Option<Cell>> {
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
            values = draw::thin_tensor(&values, row_axis, side)?;
            if let Some(mask) = &mut mask {
                *mask = draw::thin_tensor(mask, 0, side)?;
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
