//! How one dataset's samples become the tasks of a batch.

use std::sync::Arc;

use crate::dataset::{Dataset, Loading, Missing};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::task::values::{Input, Values};
use crate::transform::{Canvas, Form, Pipeline, Ready, Run};

/// One task of a batch.
#[derive(Clone)]
pub(crate) struct Output {
    /// With its statistics and its delivery.
    pub task: Task,
    /// The dataset that has the task, which in a join may be another than the recipe's, and its place there.
    pub home: Arc<Dataset>,
    pub place: usize,
    pub masked: bool,
}

#[derive(Clone)]
pub(crate) struct Recipe {
    pub dataset: Arc<Dataset>,
    pub pipeline: Pipeline,
    pub outputs: Vec<Output>,
    pub missing: Missing,
}

/// What became of one sample.
pub(super) struct Rendered {
    /// The form of each output that it has.
    pub forms: Vec<Option<Form>>,
    /// The size of its reference image, if an output is lacking.
    pub size: Option<[usize; 2]>,
}

/// The canvas size of what has none.
const NO_SIZE: [usize; 2] = [1, 1];

/// Whether a camera has to know its image, and so comes after the images.
pub(super) fn follows_image(pipeline: &Pipeline, task: &Task) -> bool {
    task.representation.geometry().is_camera() && pipeline.moves(task)
}

/// Plans one task. `image` is the name and size of the one that it follows, if it is a camera.
pub(super) fn plan(
    run: &mut Run<'_>,
    task: &Task,
    input: Input<'_>,
    image: Option<(&str, [usize; 2])>,
    stage: bool,
) -> Result<Ready> {
    let (draws_as, size) = match &input {
        Input::Rows(rows) => (task.name(), rows.size),
        Input::Values(values) if task.is_image() => (task.name(), values.size()?),
        _ => image.unwrap_or((task.name(), NO_SIZE)),
    };
    let mut canvas = Canvas::new(task, input, size);
    run.plan(&mut canvas, draws_as)?;
    canvas.into_ready(stage)
}

pub(super) fn no_image_to_follow() -> Error {
    Error::new(
        ErrorKind::Missing,
        "a camera needs an image to follow through transforms, and the sample has none",
    )
    .with_help("add the image's task, or leave the camera out of the steps with \"keys\"")
}

impl Recipe {
    pub(super) fn has(&self, output: usize, sample: u32) -> bool {
        let Output { home, place, .. } = &self.outputs[output];
        Arc::ptr_eq(home, &self.dataset) && home.has(*place, sample)
    }

    /// Gives `write` each output that the sample has, ready to be written.
    pub(super) fn render(
        &self,
        sample: u32,
        mut run: Run<'_>,
        stage: &[bool],
        mut write: impl FnMut(usize, &Ready) -> Result<()>,
    ) -> Result<Rendered> {
        let (mut loading, reference) = (
            Loading::new(&self.dataset, sample),
            self.dataset.reference(sample),
        );
        let mut order: Vec<usize> = (0..self.outputs.len())
            .filter(|&output| self.has(output, sample))
            .collect();
        order.sort_by_key(|&output| !self.outputs[output].task.is_image());
        let (complete, mut forms) = (
            order.len() == self.outputs.len(),
            vec![None; self.outputs.len()],
        );
        for output in order {
            let Output { task, place, .. } = &self.outputs[output];
            let blame = loading.blame(*place);
            let image = match reference {
                _ if !follows_image(&self.pipeline, task) => None,
                Some(image) => Some((self.dataset.graph.tasks[image].name(), loading.size(image)?)),
                // The sample lacks its images, and their fills have the size of the dataset's first.
                None => {
                    let image = *self
                        .dataset
                        .graph
                        .references
                        .first()
                        .ok_or_else(|| blame(no_image_to_follow()))?;
                    Some((
                        self.dataset.graph.tasks[image].name(),
                        example(&self.dataset, image)?.size()?,
                    ))
                }
            };
            let ready = plan(&mut run, task, loading.input(*place)?, image, stage[output])
                .map_err(&blame)?;
            write(output, &ready).map_err(&blame)?;
            forms[output] = Some(ready.form);
        }
        Ok(Rendered {
            forms,
            size: reference
                .filter(|_| !complete)
                .map(|image| loading.size(image))
                .transpose()?,
        })
    }

    /// The form of an output that no sample of a batch has: that of an image of `size`, or else of the task's first file.
    pub(super) fn blank_form(
        &self,
        output: usize,
        size: Option<[usize; 2]>,
        mut run: Run<'_>,
    ) -> Result<Form> {
        let Output {
            task, home, place, ..
        } = &self.outputs[output];
        if !task.is_image() {
            return Ok(Form {
                shape: example(home, *place)?.shape().to_vec(),
                size: Vec::new(),
                dtype: task.dtype,
                staged: None,
            });
        }
        let mut canvas = Canvas::new(
            task,
            Input::Blank,
            size.map_or_else(|| example(home, *place)?.size(), Ok)?,
        );
        run.plan(&mut canvas, task.name())
            .and_then(|()| canvas.blank_form())
            .map_err(task.blame())
    }
}

/// The values of one of the first samples that have a task.
fn example(dataset: &Dataset, task: usize) -> Result<Values> {
    let mut attempts = (0..dataset.index.ids.len() as u32)
        .filter(|&sample| dataset.has(task, sample))
        .map(|sample| Loading::new(dataset, sample).values(task));
    let none = || {
        Error::new(
            ErrorKind::Missing,
            "no sample has it, so its shape is unknown",
        )
        .in_task(dataset.graph.tasks[task].name())
    };
    attempts
        .next()
        .ok_or_else(none)?
        .or_else(|error| attempts.take(16).flatten().next().ok_or(error))
}
