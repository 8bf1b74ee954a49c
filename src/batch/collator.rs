//! What a batch is made of: the tasks and steps of each dataset, and the samples that were drawn.

use std::fmt;
use std::sync::Arc;

use candle_core::Device;

use super::OutputKind;
use crate::dataset::{Clip, Clips, Dataset, Missing, SampleId, TaskId, example_shape};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::runtime::digest::Digest;
use crate::runtime::memory::PinnedPool;
use crate::runtime::random::Random;
use crate::task::{Frames, Task};
use crate::transform::{ClipFrame, OutputShape, Pipeline, SampleRng, plan_shapes};

/// What all batches of a loader share.
pub(crate) struct Collator {
    /// One for each joined dataset, all with the same outputs.
    pub recipes: Vec<Arc<Recipe>>,
    pub kind: OutputKind,
    /// Arrays are always on the host.
    pub device: Device,
    /// Whether narrow values are widened and normalized on the device, where it can do that.
    pub converts_on_device: bool,
    /// Whether colours in u8 become normalized f32 there.
    pub normalizes_bytes: bool,
    /// What tensors are uploaded from, unless that is ordinary memory.
    pub pinned: Option<Arc<PinnedPool>>,
    pub seed: u64,
    pub skips_corrupt: bool,
}

/// One sample of a batch.
#[derive(Clone, Copy)]
pub(crate) struct BatchEntry {
    /// The dataset's number in a join.
    pub dataset: usize,
    pub sample: SampleId,
    /// How often it has come before in the epoch, so that a repeat is augmented anew.
    pub repeat: u32,
}

/// One step of training, which has the same shape and count of frames on all ranks.
#[derive(Clone, Copy, Default)]
pub(crate) struct BatchKey {
    pub epoch: u64,
    /// How many samples all ranks have taken in the epoch before it.
    pub position: usize,
}

impl BatchKey {
    /// Its count of drawn frames.
    pub fn count(self, seed: u64, [low, high]: [usize; 2]) -> usize {
        low + self.random("count", seed).below(high - low + 1)
    }

    fn random(self, purpose: &str, seed: u64) -> Random {
        let key = Digest::default().text("batch").text(purpose);
        Random::new(&key.numbers([seed, self.epoch, self.position as u64]))
    }
}

impl Collator {
    /// Refuses a join whose datasets would need different normalizations on the device.
    pub fn check_bytes_share_a_scaling(&self) -> Result<()> {
        for recipe in &self.recipes[1..] {
            for (own, first) in recipe.outputs.iter().zip(&self.recipes[0].outputs) {
                if !own.is_borrowed
                    && own.task.scaling_of_bytes()? != first.task.scaling_of_bytes()?
                {
                    return Err(Error::config("the datasets normalize it differently")
                        .in_task(own.task.name())
                        .with_help("give them one normalization, or remove \"dtype\": \"u8\""));
                }
            }
        }
        Ok(())
    }

    /// The `[low, high]` of drawn frames. All datasets of a join that have any agree on it.
    pub fn counts(&self) -> Option<[usize; 2]> {
        self.recipes
            .iter()
            .find_map(|it| Some(it.clips.shape().draw()?.count))
    }

    /// The same with the shape and the count that one batch draws, unless that is done.
    pub(super) fn for_batch(self: Arc<Self>, key: BatchKey) -> Arc<Self> {
        let shapes = self.recipes.iter().find_map(|recipe| recipe.shapes());
        let counts = self.counts().filter(|_| self.recipes[0].count.is_none());
        if shapes.is_none() && counts.is_none() {
            return self;
        }
        let shape = shapes.map(|all| all[key.random("shape", self.seed).below(all.len())]);
        let count = counts.map(|counts| key.count(self.seed, counts));
        let drawn = |recipe: &Arc<Recipe>| {
            let mut recipe = Recipe {
                count,
                ..Recipe::clone(recipe)
            };
            if let Some(shape) = shape {
                recipe.pipeline = recipe.pipeline.in_shape(shape);
            }
            for Output { task, .. } in &mut recipe.outputs {
                if let Some((frames, count)) = task.frames().zip(count) {
                    *task = task.clone().with_frames(frames.with_count(count));
                }
            }
            Arc::new(recipe)
        };
        Arc::new(Self {
            recipes: self.recipes.iter().map(drawn).collect(),
            kind: self.kind.clone(),
            device: self.device.clone(),
            pinned: self.pinned.clone(),
            ..*self
        })
    }

    /// Refuses the tasks that cannot be delivered as this kind of output.
    pub fn check(&self) -> Result<()> {
        for output in &self.recipes[0].outputs {
            self.kind.check(&output.task)?;
        }
        Ok(())
    }
}

/// One task of a batch.
#[derive(Clone)]
pub(crate) struct Output {
    /// With its statistics, its layout and its frames.
    pub task: Task,
    /// The dataset that has the task, and the task's id there.
    pub dataset: Arc<Dataset>,
    pub id: TaskId,
    /// Whether only another part of a join delivers it. Then it is always filled in, even if that
    /// part is a view of the same dataset.
    pub is_borrowed: bool,
    pub is_masked: bool,
}

impl Output {
    /// The offset of each frame that it is delivered for.
    pub(super) fn offsets(&self) -> &[i32] {
        self.task.frames().map_or(&[0], Frames::offsets)
    }

    /// The length of its axis of frames, if it has one.
    pub(super) fn frame_axis(&self) -> Option<usize> {
        let frames = self.task.frames().filter(|frames| frames.has_axis());
        frames.map(|frames| frames.offsets().len())
    }

    /// The frame at a position on that axis.
    pub(super) fn frame(&self, position: usize) -> ClipFrame {
        ClipFrame::at(self.offsets(), position)
    }

    /// Whether every frame of a clip has values for it.
    pub(super) fn is_in_all_of(&self, clip: &Clip) -> bool {
        let has_it = |&offset: &i32| {
            let frame = clip.frame(&self.dataset, offset);
            frame.is_some_and(|frame| self.is_in(frame))
        };
        !self.is_borrowed && self.offsets().iter().all(has_it)
    }

    /// Whether a frame of the recipe's dataset has values for it.
    pub(super) fn is_in(&self, sample: SampleId) -> bool {
        !self.is_borrowed && self.dataset.has(self.id, sample)
    }

    /// The shape of its values in some sample that has them.
    fn example_shape(&self) -> Result<Vec<usize>> {
        example_shape(&self.dataset, self.id)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Missing,
                "no sample has it, so its shape is unknown",
            )
            .with_help("leave the task out, or pack the dataset anew if this is a pack")
        })
    }

    /// The same for an image.
    pub(super) fn example_size(&self) -> Result<Size> {
        Size::of_shape(&self.example_shape()?)
            .ok_or_else(|| Error::shape("its example in the pack is not an image"))
    }
}

/// Which tasks a dataset delivers into a batch, and through which steps.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub dataset: Arc<Dataset>,
    pub clips: Arc<Clips>,
    pub pipeline: Pipeline,
    pub outputs: Vec<Output>,
    pub missing: Missing,
    /// The count of frames, once a batch has drawn it.
    pub count: Option<usize>,
}

impl Recipe {
    /// Those that each batch draws one of, if the steps wait for that.
    pub fn shapes(&self) -> Option<&[[usize; 2]]> {
        let shapes = self.clips.shape().shapes();
        (self.pipeline.takes_batch_shape() && !shapes.is_empty()).then_some(shapes)
    }

    /// A task's `frames`, of which drawn ones are as many as this batch has.
    pub(super) fn counted(&self, frames: Option<&Frames>) -> Frames {
        frames.map_or_else(Frames::default, |it| {
            it.with_count(self.count.unwrap_or(usize::MAX))
        })
    }

    pub(super) fn output(&self, task: &str) -> Option<&Output> {
        self.outputs
            .iter()
            .find(|output| output.task.name() == task)
    }

    /// The shape of an output that no sample of a batch has, where no plan has told it.
    pub(super) fn shape_of_fill(&self, output: &Output, rng: &SampleRng) -> Result<OutputShape> {
        let task = &output.task;
        if task.geometry().is_list() {
            return Ok(OutputShape::of_list(1, task.channels()));
        }
        if !task.is_image() {
            return Ok(OutputShape::of_array(&output.example_shape()?));
        }
        let mut shapes = plan_shapes(&self.pipeline, &[(task, output.example_size()?)], rng)?;
        Ok(shapes.remove(0))
    }
}

/// All that decides the samples of a batch. A finished batch keeps it, so that its files can be
/// worked out later, and cost nothing until then.
#[derive(Clone)]
pub(super) struct Origins {
    pub collator: Arc<Collator>,
    pub key: BatchKey,
    pub entries: Vec<BatchEntry>,
}

impl Origins {
    pub fn recipe(&self, sample: usize) -> &Recipe {
        &self.collator.recipes[self.entries[sample].dataset]
    }

    pub fn id(&self, sample: usize) -> &str {
        self.recipe(sample).dataset.id(self.entries[sample].sample)
    }

    pub fn clip(&self, sample: usize) -> Clip {
        let random = || self.rng(sample).for_purpose("frame_stride");
        let clips = &self.recipe(sample).clips;
        clips.draw(self.entries[sample].sample, random)
    }

    /// The frame of a sample at each offset, if its dataset has that id.
    pub fn frames(&self, sample: usize, offsets: &[i32]) -> Vec<Option<SampleId>> {
        let (clip, dataset) = (self.clip(sample), &self.recipe(sample).dataset);
        offsets
            .iter()
            .map(|&offset| clip.frame(dataset, offset))
            .collect()
    }

    pub fn rng(&self, sample: usize) -> SampleRng {
        let BatchEntry {
            dataset, repeat, ..
        } = self.entries[sample];
        let seed = self.collator.seed;
        SampleRng::new(seed, self.key.epoch, self.id(sample), dataset, repeat)
    }
}

impl fmt::Debug for Origins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origins")
            .field("seed", &self.collator.seed)
            .field("epoch", &self.key.epoch)
            .finish_non_exhaustive()
    }
}
