//! A sheet of samples as a model gets them.

use candle_core::Tensor;

use crate::batch::{Batch, BatchKey, Sample};
use crate::error::Result;
use crate::geometry::Size;
use crate::reader::{MultiTaskReader, SampleKey};
use crate::task::draw::{self, ClassCounts, Drawing, Scale, Sheet, SheetCell};
use crate::task::values::Values;
use crate::task::{Frames, PlotOptions, Task};
use crate::transform::image_rank;
use crate::wording;

impl MultiTaskReader {
    /// A sheet with a row for each of these samples and a column for each frame of each task.
    ///
    /// The samples are transformed as in epoch 0 of `seed`, and drawn as by [`Task::plot_fn`]. The
    /// frames of one task in one sample share a range of colours. The sheet also has these:
    ///
    /// - Labels and ids get one more column, in which they lie over the photo of their view and
    ///   frame, if that has their proportions. Ignored pixels show the bare photo.
    /// - Objects lie over that photo. Of a pair of keypoints, the left is green and the right pink.
    /// - An image of one channel, such as depth, has a bar below it with numbers in true units, and
    ///   flow has a wheel with the speed at its rim. `<=` and `>=` mark an end whose colour also
    ///   stands for the values beyond it. A kind of your own gets them too, if its
    ///   [`draw`](crate::Representation::draw) colours each pixel by its value alone.
    /// - Below the rows, each task of labels has a legend of the classes that appear, or of the 96
    ///   commonest. The font has only Latin-1, and shows other letters as `?`.
    ///
    /// A large image is subsampled before it is coloured. The pictures shrink so that the rows have
    /// at most 2²⁵ pixels, and beyond about 800 pictures they are too small for a bar or a wheel.
    pub fn sheet(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
    ) -> Result<Sheet> {
        self.sheet_with(keys, seed, |_| Ok(()))
    }

    /// The same, showing `on_batch` the batch of one sample that each row is drawn from.
    pub(crate) fn sheet_with(
        &self,
        keys: impl IntoIterator<Item = impl SampleKey>,
        seed: u64,
        mut on_batch: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Sheet> {
        let root = self.view().dataset().root();
        let title = match self.view().split() {
            Some(split) => format!("{root}, split {split}, seed {seed}"),
            None => root,
        };
        let draw = self.view().clips().shape().draw();
        let count = draw.map_or(0, |draw| BatchKey::default().count(seed, draw.count));
        let tasks = self.tasks()?.map(|task| DrawnTask::new(task, count));
        let mut painter = SheetPainter::new(title, tasks.collect());
        for key in keys {
            // A sheet that is full says so before another sample is read.
            painter.sheet.side_with_next_row()?;
            let batch = self.batch([key], seed)?;
            on_batch(&batch)?;
            painter.add(&batch, 0)?;
        }
        Ok(painter.finish())
    }
}

impl Batch {
    /// A sheet of its first `rows` samples, with the tasks that it has tensors for.
    pub(crate) fn sheet(&self, rows: usize) -> Result<Sheet> {
        let mut tasks = Vec::new();
        for key in self
            .iter()
            .map(|(key, _)| key)
            .chain(self.texts.keys().map(String::as_str))
        {
            tasks.extend(self.delivered_task(0, key)?);
            let masked = key
                .strip_suffix(".valid")
                .map(|task| self.delivered_task(0, task));
            tasks.extend(
                masked
                    .transpose()?
                    .flatten()
                    .filter(|task| task.objects().is_some()),
            );
        }
        let title = format!("{rows} of {}", wording::counted(self.len(), "sample"));
        let mut painter = SheetPainter::new(
            title,
            tasks
                .into_iter()
                .map(|it| DrawnTask::new(it, usize::MAX))
                .collect(),
        );
        for row in 0..rows {
            // Joined datasets may each have a normalization of their own.
            for drawn in &mut painter.tasks {
                let own = self.delivered_task(row, drawn.task.name())?;
                drawn.task = own.unwrap_or(drawn.task);
            }
            painter.add(self, row)?;
        }
        Ok(painter.finish())
    }
}

/// A sheet while its rows are being drawn.
struct SheetPainter<'a> {
    sheet: Sheet,
    tasks: Vec<DrawnTask<'a>>,
    columns: Vec<Column>,
}

impl<'a> SheetPainter<'a> {
    fn new(title: String, tasks: Vec<DrawnTask<'a>>) -> Self {
        let columns = columns_of(&tasks);
        Self {
            sheet: Sheet::new(title, columns.iter().map(|column| &column.name)),
            tasks,
            columns,
        }
    }

    fn add(&mut self, batch: &Batch, row: usize) -> Result<()> {
        let (sample, side) = (&batch.sample(row)?, self.sheet.side_with_next_row()?);
        let mut drawn = Vec::new();
        for task in &mut self.tasks {
            drawn.push(task.draw(sample, side).map_err(task.task.blame())?);
        }
        for Column { frame, .. } in &self.columns {
            let DrawnTask { task, frames, .. } = &self.tasks[frame.task];
            let (Some(kind), Some(classes)) = (task.objects(), task.classes()) else {
                continue;
            };
            let Some(moved) = batch.objects_of(row, task.name())?[frame.position] else {
                continue;
            };
            let photo = photo_in_frame(&self.tasks, task, frames.offsets()[frame.position]);
            let photo = photo.and_then(|it| Some(&drawn[it.task][it.position].as_ref()?.0.image));
            let pairs = kind.mirrored_pairs().unwrap_or_default();
            let image = draw::objects(moved, classes, &pairs, photo, side);
            drawn[frame.task][frame.position] = Some((Drawing::of_image(image), None));
            if let Some(counts) = &mut self.tasks[frame.task].counts {
                counts.add(&Vec::from_iter(moved.objects.iter().map(|it| it.class)));
            }
        }
        let cells = self.columns.iter().map(|column| column.cell(&drawn, side));
        self.sheet
            .add_cells(sample.id().to_owned(), cells.collect())
    }

    fn finish(mut self) -> Sheet {
        for (index, column) in self.columns.iter().enumerate().rev() {
            if column.photo.is_some() {
                self.sheet.remove_if_empty(index);
            }
        }
        for DrawnTask { task, counts, .. } in &self.tasks {
            if let Some(legend) = counts.as_ref().and_then(|it| it.legend(task.name())) {
                self.sheet.add_legend(legend);
            }
        }
        self.sheet
    }
}

/// Of some tasks and their keys, the key of the photo that `labels` are laid over.
pub(super) fn photo_under<'a, Key>(
    labels: &Task,
    tasks: impl Iterator<Item = (Key, &'a Task)>,
) -> Option<Key> {
    if !labels.has_labels() || labels.is_label_of_sample() {
        return None;
    }
    let photos = tasks.filter(|(_, it)| it.geometry().is_color() && it.view() == labels.view());
    let (key, _) = photos.min_by_key(|(_, photo)| image_rank(photo))?;
    Some(key)
}

/// One frame of one task, by their indices.
#[derive(Clone, Copy)]
struct TaskFrame {
    task: usize,
    position: usize,
}

/// The picture and the scale of each frame of one task. A frame that is only a fill has none.
type FramePictures = Vec<Option<(Drawing, Option<Scale>)>>;

struct Column {
    name: String,
    frame: TaskFrame,
    /// What the frame is laid over.
    photo: Option<TaskFrame>,
}

impl Column {
    fn cell(&self, drawn: &[FramePictures], side: u32) -> Option<SheetCell> {
        let picture_of = |frame: TaskFrame| drawn[frame.task][frame.position].as_ref();
        let (drawing, scale) = picture_of(self.frame)?;
        let image = match self.photo {
            Some(photo) => drawing.over(&picture_of(photo)?.0)?,
            None => drawing.image.clone(),
        };
        Some(SheetCell::new(image, scale.clone(), side))
    }
}

/// The photo that `labels` are laid over in the frame at `offset`.
fn photo_in_frame(tasks: &[DrawnTask<'_>], labels: &Task, offset: i32) -> Option<TaskFrame> {
    let same_frames = tasks.iter().enumerate().filter_map(|(task, other)| {
        let position = other.frames.offsets().iter().position(|&it| it == offset)?;
        Some((TaskFrame { task, position }, other.task))
    });
    photo_under(labels, same_frames)
}

/// For each task, its frames, and then those of them that can be laid over a photo.
fn columns_of(tasks: &[DrawnTask<'_>]) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, DrawnTask { task, frames, .. }) in tasks.iter().enumerate() {
        let mut overlays = Vec::new();
        for (position, &offset) in frames.offsets().iter().enumerate() {
            let frame = TaskFrame {
                task: index,
                position,
            };
            let suffix = match offset {
                0 if !frames.has_axis() => String::new(),
                _ => format!(" [{}]", Frames::offset_in_words(offset)),
            };
            columns.push(Column {
                name: format!("{}{suffix}", task.name()),
                frame,
                photo: None,
            });
            if let Some(photo) = photo_in_frame(tasks, task, offset).filter(|_| task.is_image()) {
                let photo_name = tasks[photo.task].task.name();
                overlays.push(Column {
                    name: format!("{} on {photo_name}{suffix}", task.name()),
                    frame,
                    photo: Some(photo),
                });
            }
        }
        columns.append(&mut overlays);
    }
    columns
}

struct DrawnTask<'a> {
    task: &'a Task,
    frames: Frames,
    /// What has been drawn so far, if the task has classes.
    counts: Option<ClassCounts<'a>>,
}

/// The true values of one frame, with no more pixels than a sheet's cell needs.
struct ThinnedFrame {
    values: Values,
    /// That of an image, as it was delivered.
    size: Option<Size>,
}

impl<'a> DrawnTask<'a> {
    /// With no more than `count` of any frames that are drawn at random.
    fn new(task: &'a Task, count: usize) -> Self {
        Self {
            task,
            frames: task
                .frames()
                .map_or_else(Frames::default, |it| it.with_count(count)),
            counts: task
                .classes()
                .filter(|_| !task.is_label_of_sample())
                .map(ClassCounts::new),
        }
    }

    /// Draws all frames in one range of colours, and counts their classes for the legend.
    fn draw(&mut self, sample: &Sample, side: u32) -> Result<FramePictures> {
        let plotter = self.task.plotter();
        let mut frames = Vec::new();
        let mut range = [f32::INFINITY, f32::NEG_INFINITY];
        for position in 0..self.frames.offsets().len() {
            let frame = self.frame(sample, position, side)?;
            if let Some(frame) = &frame {
                let [low, high] = plotter.own_range(&frame.values)?;
                range = [range[0].min(low), range[1].max(high)];
                if let Some(counts) = &mut self.counts {
                    counts.add(&frame.values.to_labels()?);
                }
            }
            frames.push(frame);
        }
        let draw = |ThinnedFrame { values, size }| {
            let (mut drawing, scale) = plotter.draw_with_scale(&values, size, range)?;
            // The picture of a camera or a pose is large, however few its numbers are.
            if size.is_none() {
                drawing.image = draw::fit_to_square(drawing.image, side, false);
            }
            Ok((
                drawing,
                scale.filter(|_| SheetCell::has_room_for_scale(side)),
            ))
        };
        let pictures = frames.into_iter().map(|frame| frame.map(draw).transpose());
        pictures.collect()
    }

    /// `None` if the sample has only a fill here.
    fn frame(&self, sample: &Sample, position: usize, side: u32) -> Result<Option<ThinnedFrame>> {
        let task = self.task;
        let is_filled = task.is_image() && sample.placements(task.name())?[position].is_none();
        // Objects are drawn once their photo has been.
        if is_filled || !sample.has(task.name()) || task.objects().is_some() {
            return Ok(None);
        }
        if let Some(texts) = sample.texts(task.name()) {
            let bytes = texts[position].as_bytes();
            let values = Values::new(bytes.to_vec(), [bytes.len()])?;
            return Ok(Some(ThinnedFrame { values, size: None }));
        }
        let frame_of = |tensor: &Tensor| match self.frames.has_axis() {
            true => tensor.get(position),
            false => Ok(tensor.clone()),
        };
        let mut tensor = frame_of(&sample[task.name()])?;
        let mut mask = sample.mask(task.name()).map(frame_of).transpose()?;
        let mut size = None;
        if task.is_image() {
            let row_axis = usize::from(task.has_channels_first(tensor.dims()));
            size = Some([tensor.dim(row_axis)?, tensor.dim(row_axis + 1)?].into());
            tensor = draw::thin_tensor(&tensor, row_axis, side)?;
            if let Some(mask) = &mut mask {
                *mask = draw::thin_tensor(mask, 0, side)?;
            }
        }
        let options = PlotOptions::new().mask(mask.as_ref());
        let values = task.plotter().true_values(&tensor, &options)?;
        Ok(Some(ThinnedFrame { values, size }))
    }
}
