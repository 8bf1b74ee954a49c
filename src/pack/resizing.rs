//! The stored arrays of one sample, made to fit one size with the filter of the dataset's steps.

use std::sync::Arc;

use crate::array::Array;
use crate::dataset::pack::{Fitting, values_depend_on_size};
use crate::dataset::{Clips, Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::reader::View;
use crate::runtime::digest::Digest;
use crate::task::values::Values;
use crate::task::{
    Encoder, NearestPixels, RESIZE_LATER, Rounding, Task, as_mask, join_lens, split_lens,
};
use crate::transform::{
    ClipFrame, Input, Interpolation, Pipeline, Resize, SampleContext, SampleInputs, SampleRng,
    TaskInput, true_values,
};

const NEXT_FRAME: ClipFrame = ClipFrame {
    offset: 1,
    occurrence: 0,
};

pub(super) struct Resizing<'a> {
    source: SampleReader<'a>,
    /// The frame that its flow points into, if the dataset is read as clips.
    next: Option<SampleReader<'a>>,
    size: Size,
    filters: &'a ResizeFilters,
}

impl<'a> Resizing<'a> {
    pub fn new(
        dataset: &'a Dataset,
        sample: SampleId,
        size: Size,
        has_clips: bool,
        filters: &'a ResizeFilters,
    ) -> Self {
        let mut next = None;
        if has_clips && let Some(frame) = dataset.neighbour(sample, 1) {
            next = Some(SampleReader::new(dataset, frame));
        }
        Self {
            source: SampleReader::new(dataset, sample),
            next,
            size,
            filters,
        }
    }

    pub fn source(&self) -> &SampleReader<'a> {
        &self.source
    }

    /// The array to store of a task. There is none of a derived task, since that is derived from
    /// the resized inputs.
    pub fn array(&self, id: TaskId) -> Result<Option<Array>> {
        let dataset = self.source.dataset();
        let task = dataset.task(id);
        let file = dataset.file(id, self.source.id());
        if file.is_some_and(|file| file.is_derived()) {
            return Ok(None);
        }
        let stored = self.source.stored(id)?;
        if Fitting::of(task) == Fitting::Untouched {
            return Ok(stored);
        }
        let Some(stored) = stored.or_else(|| task.storage().constant().cloned()) else {
            return Ok(None);
        };
        let values = self.source.decode(id, Some(stored.clone()))?;
        // A lens bends rays, and so is the same at any size.
        let (stored, lens) = match task.storage().lists_cameras {
            true => split_lens(stored)?,
            false => (stored, None),
        };
        let fitted = self
            .fit(id, &stored, &values)
            .and_then(|it| join_lens(it, lens));
        fitted
            .map(Some)
            .map_err(dataset.blame(id, self.source.id()))
    }

    fn fit(&self, id: TaskId, stored: &Array, values: &Values) -> Result<Array> {
        let graph = &self.source.dataset().graph;
        let task = &graph.tasks[id];
        let decoder = task.decoder();
        if task.is_image() {
            let size = values.image_size()?;
            let depends_on_size = values_depend_on_size(task);
            if size == self.size && !depends_on_size {
                return Ok(stored.clone());
            }
            // A blend of a mask's zeros would give data to pixels that have none.
            let is_plain_mask =
                graph.masks.contains(&Some(id)) && !task.geometry().has_holes() && !depends_on_size;
            if Fitting::of(task) == Fitting::Nearest || is_plain_mask {
                return NearestPixels::new(size, self.size)?.pick_stored(decoder, stored);
            }
        }
        let encoder = Encoder::new(decoder, Rounding::AsSource { stored, values });
        encoder.encode(&self.resized(task, values)?)
    }

    /// What the step `resize` makes of a task's values.
    fn resized(&self, task: &Task, values: &Values) -> Result<Values> {
        let mut resize = Resize::new(<[usize; 2]>::from(self.size));
        if task.is_image() {
            let (sample, from) = (self.source.id(), values.image_size()?);
            resize = resize.interpolation(self.filters.filter(task, sample, from, self.size));
        }
        let mut tasks = vec![TaskInput {
            task,
            frame: ClipFrame::OWN,
            input: Input::Values(values.clone()),
        }];
        if task.geometry().is_flow() && self.next.is_some() {
            // The steps ask for the size of the next frame only if the clip has it.
            tasks.push(TaskInput {
                task,
                frame: NEXT_FRAME,
                input: Input::Blank(values.image_size()?),
            });
        }
        let context = self;
        let pipeline = Pipeline::new([resize.into()])?;
        let rng = SampleRng::of_sample(0, "");
        true_values(&pipeline, SampleInputs { tasks, context }, &rng)
    }

    /// Refuses a task in a `valid_from` that would mask other pixels once it is resized.
    pub fn check_mask(&self, id: TaskId, resized: &Values) -> Result<()> {
        let dataset = self.source.dataset();
        if !dataset.graph.masks.contains(&Some(id)) {
            return Ok(());
        }
        let source = self.source.values(id)?;
        let nearest = NearestPixels::new(source.image_size()?, self.size)?;
        let wanted = nearest.pick(&as_mask(&source)?)?;
        let mut pairs = wanted.into_iter().zip(as_mask(resized)?);
        if pairs.all(|(wanted, found)| (wanted == 0.0) == (found == 0.0)) {
            return Ok(());
        }
        let cause = "a \"valid_from\" names it, but once resized it would mask other pixels";
        let error = Error::new(ErrorKind::Unsupported, cause).with_help(RESIZE_LATER);
        Err(dataset.blame(id, self.source.id())(error))
    }

    fn frame(&self, offset: i32) -> &SampleReader<'a> {
        match &self.next {
            Some(next) if offset == NEXT_FRAME.offset => next,
            _ => &self.source,
        }
    }
}

impl SampleContext for Resizing<'_> {
    fn tasks(&self) -> &[Task] {
        &self.source.dataset().graph.tasks
    }

    fn image_size(&self, image: &str, offset: i32) -> Result<Size> {
        let image = self.source.dataset().graph.find(image)?;
        self.frame(offset).camera_image_size(image)
    }

    /// A resize looks at the values of no other task.
    fn probe(&self, _: &str, _: i32) -> Result<Option<Input<'_>>> {
        Ok(None)
    }
}

/// The lists of steps that a pack's samples may go through. A pack resizes with the filter of the
/// step whose work it does.
pub(super) struct ResizeFilters {
    /// Those of the view that is packed come first. Each has the samples that it is for.
    pipelines: Vec<(Arc<Clips>, Pipeline)>,
}

impl ResizeFilters {
    pub fn of(view: &View) -> Result<Self> {
        let open = &view.open;
        let mut pipelines = Vec::new();
        for (name, clips) in &open.splits {
            if view.split() == Some(name) {
                pipelines.insert(0, (clips.clone(), view.pipeline().clone()));
            } else {
                let steps = open.description.steps_of(Some(name));
                pipelines.push((clips.clone(), Pipeline::new(steps.iter().cloned())?));
            }
        }
        if view.split().is_none() {
            pipelines.push((open.all.clone(), view.pipeline().clone()));
        }
        Ok(Self { pipelines })
    }

    /// The sample's own steps come first. One whose steps do not begin with the resize still gets
    /// the filter of the others, so that training and validation see the same.
    fn in_order_for(&self, sample: SampleId) -> impl Iterator<Item = &Pipeline> {
        let all = self.pipelines.iter();
        let own = all.clone().filter(move |(it, _)| it.has_frame(sample));
        own.chain(all).map(|(_, pipeline)| pipeline)
    }

    pub fn filter(&self, task: &Task, sample: SampleId, from: Size, to: Size) -> Interpolation {
        self.in_order_for(sample)
            .find_map(|pipeline| pipeline.first_resize(task, from.into(), to.into()))
            .unwrap_or(Interpolation::AntialiasedLinear)
    }

    /// A hash of the steps, unless some were made in code, and so may have changed unseen.
    pub fn fingerprint(&self, samples: &[SampleId]) -> Option<u64> {
        let mut digest = Digest::default();
        for (clips, pipeline) in &self.pipelines {
            for step in pipeline.steps() {
                digest = digest.text(&step.written()?.to_string());
            }
            digest = digest.numbers(samples.iter().map(|&it| clips.has_frame(it).into()));
        }
        Some(digest.finish())
    }
}
