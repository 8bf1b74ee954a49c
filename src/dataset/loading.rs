//! The values of one sample's tasks, with each file decoded once.

use super::Dataset;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::task::Location;
use crate::task::values::camera::{self, Motion};
use crate::task::values::{Input, Rows, Values};

/// Keeps only the values that other tasks are derived from, so that the rest give their buffers back at once.
pub(crate) struct Loading<'a> {
    dataset: &'a Dataset,
    sample: u32,
    kept: Vec<Option<Values>>,
    sizes: Vec<Option<[usize; 2]>>,
}

impl<'a> Loading<'a> {
    pub fn new(dataset: &'a Dataset, sample: u32) -> Self {
        let tasks = dataset.graph.tasks.len();
        Self {
            dataset,
            sample,
            kept: vec![None; tasks],
            sizes: vec![None; tasks],
        }
    }

    /// Puts a task's file, its name and the sample's id on an error.
    pub fn blame(&self, task: usize) -> impl Fn(Error) -> Error + use<'a> {
        let (dataset, sample) = (self.dataset, self.sample);
        move |error| {
            let id = dataset.id(sample);
            let error = error
                .in_task(dataset.graph.tasks[task].name())
                .in_sample(id);
            match dataset.index.file(task, sample) {
                Some((files, row)) => error.in_file(files.locate(row, id)),
                None => error,
            }
        }
    }

    /// The array in a task's file, if the sample has one.
    pub fn stored(&self, task: usize) -> Result<Option<Array>> {
        let Some((files, row)) = self.dataset.index.file(task, self.sample) else {
            return Ok(None);
        };
        files
            .read(
                row,
                self.dataset.id(self.sample),
                &self.dataset.graph.tasks[task],
            )
            .map(Some)
            .map_err(self.blame(task))
    }

    /// The values of a task that the sample has.
    pub fn values(&mut self, task: usize) -> Result<Values> {
        let (graph, index) = (&self.dataset.graph, &self.dataset.index);
        if !graph.inputs[task].is_empty() {
            let is_derived =
                |task: usize| self.kept[task].is_none() && index.file(task, self.sample).is_none();
            for input in graph
                .needed_for(&[task], is_derived)
                .into_iter()
                .filter(|&input| input != task)
            {
                self.load(input)?;
            }
        }
        self.load(task)
    }

    /// The values of a task whose dependencies, if it needs them, are kept.
    fn load(&mut self, task: usize) -> Result<Values> {
        match &self.kept[task] {
            Some(values) => Ok(values.clone()),
            None => self.decode(task, self.stored(task)?),
        }
    }

    /// The values of `stored`. Without it they are constant, or derived from dependencies that are loaded already.
    pub fn decode(&mut self, task: usize, stored: Option<Array>) -> Result<Values> {
        let (graph, blame) = (&self.dataset.graph, self.blame(task));
        let settings = &graph.tasks[task];
        let values = match (stored, &settings.location) {
            (Some(stored), _) => settings.decode(stored),
            (None, Location::Constant(value)) => settings.decode(value.clone()),
            (None, _) => self
                .inputs(task)
                .and_then(|inputs| settings.derive(&inputs)),
        }
        .map_err(blame)?;
        self.sizes[task] = values.size().ok();
        self.kept[task] = graph.is_input[task].then(|| values.clone());
        Ok(values)
    }

    /// The kept values that a task is derived from. A camera is that of the reference image, so it is fitted to
    /// the first image among them, which may have another size.
    fn inputs(&mut self, task: usize) -> Result<Vec<Values>> {
        let (graph, places) = (&self.dataset.graph, &self.dataset.graph.inputs[task]);
        let mut inputs: Vec<Values> = places
            .iter()
            .filter_map(|&input| self.kept[input].clone())
            .collect();
        let image = places
            .iter()
            .position(|&input| graph.tasks[input].is_image());
        if let (Some(reference), Some(image)) =
            (self.dataset.camera_reference(task, self.sample), image)
        {
            let (from, to) = (self.size(reference)?, inputs[image].size()?);
            for (values, &input) in inputs.iter_mut().zip(places) {
                if from != to && graph.tasks[input].representation.geometry().is_camera() {
                    *values = graph.tasks[input].conform(camera::moved(
                        values,
                        [0, 1].map(|axis| Motion::STILL.resized(from[axis], to[axis])),
                    )?)?;
                }
            }
        }
        Ok(inputs)
    }

    /// A task's image, unread, if it can be read in part.
    fn rows(&self, task: usize) -> Option<Rows<'a>> {
        let (id, settings, blame) = (
            self.dataset.id(self.sample),
            &self.dataset.graph.tasks[task],
            self.blame(task),
        );
        let (files, row) = self.dataset.index.file(task, self.sample)?;
        let (dtype, shape) = files.layout(row)?;
        let (size, geometry) = (
            *shape.first_chunk::<2>()?,
            settings.representation.geometry(),
        );
        // Where colours of a wide dtype end shows only in the whole image.
        let whole = self.dataset.graph.is_input[task]
            || geometry.is_color() && settings.units.white(dtype).is_none()
            || !settings.representation.decodes_rows_alone();
        let sane = !shape.contains(&0) && settings.limits.array_size(shape, dtype.size()).is_ok();
        let read = move |rows: std::ops::Range<usize>| {
            let values = files
                .read_rows(row, id, settings, rows.clone())
                .and_then(|stored| settings.decode(stored))
                .map_err(&blame)?;
            let changed = || {
                blame(
                    Error::shape("`decode` changed the image's size")
                        .with_help("return false from `decodes_rows_alone`"),
                )
            };
            if values.size()? == [rows.len(), size[1]] {
                Ok(values)
            } else {
                Err(changed())
            }
        };
        (geometry.is_image() && !whole && sane).then(|| Rows {
            size,
            dtype,
            read: Box::new(read),
        })
    }

    /// What a canvas starts from, for a task that the sample has.
    pub fn input(&mut self, task: usize) -> Result<Input<'a>> {
        match self.rows(task) {
            Some(rows) => Ok(Input::Rows(rows)),
            None => self.values(task).map(Input::Values),
        }
    }

    /// The height and width of an image that the sample has. It is read only if it has not been yet.
    pub fn size(&mut self, task: usize) -> Result<[usize; 2]> {
        match self.sizes[task].or_else(|| self.rows(task).map(|rows| rows.size)) {
            Some(size) => Ok(size),
            None => self.values(task)?.size(),
        }
    }
}
