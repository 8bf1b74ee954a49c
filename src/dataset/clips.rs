//! The clips that some ids make, and the files that those clips ask for.

use std::sync::Arc;

use super::{ClipShape, Dataset, SampleId, TaskId};
use crate::error::{Error, ErrorKind};
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;

/// One sample as it has been drawn.
#[derive(Clone, Copy)]
pub(crate) struct Clip {
    /// Its frame 0.
    pub sample: SampleId,
    /// What its offsets are multiplied by.
    pub stride: u32,
}

impl Clip {
    /// The frame at an offset, if any task has that id.
    pub fn frame(self, dataset: &Dataset, offset: i32) -> Option<SampleId> {
        dataset.neighbour(self.sample, i64::from(offset) * i64::from(self.stride))
    }
}

/// The samples of a split, or of a whole dataset.
pub(crate) struct Clips {
    dataset: Arc<Dataset>,
    shape: ClipShape,
    /// All ids of the split, in order, whatever files they have.
    members: Arc<[SampleId]>,
    /// Whether a clip that lacks a file is left out.
    drops: bool,
    samples: Arc<[SampleId]>,
    frames: Arc<[SampleId]>,
}

impl Clips {
    /// `members` are in order.
    pub fn new(
        dataset: Arc<Dataset>,
        shape: ClipShape,
        members: Arc<[SampleId]>,
        drops: bool,
    ) -> Self {
        let mut clips = Self {
            dataset,
            shape,
            drops,
            samples: members.clone(),
            frames: members.clone(),
            members,
        };
        if drops || clips.shape.has_neighbours() {
            let has_a_clip = |&sample: &SampleId| clips.fitting(sample).next().is_some();
            clips.samples = clips.members.iter().copied().filter(has_a_clip).collect();
        }
        if drops {
            clips.frames = clips.frames_that_are_not_dropped();
        }
        clips
    }

    /// The clips of this shape in the whole dataset, whatever files they lack.
    pub fn over_all_ids(&self) -> Self {
        let members = self.dataset.samples().collect();
        Self::new(self.dataset.clone(), self.shape.clone(), members, false)
    }

    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    pub fn shape(&self) -> &ClipShape {
        &self.shape
    }

    /// All ids of the split, in order, whatever files they have.
    pub fn members(&self) -> &Arc<[SampleId]> {
        &self.members
    }

    /// The frame 0 of each clip, in order.
    pub fn samples(&self) -> &Arc<[SampleId]> {
        &self.samples
    }

    /// What statistics and packs cover, in order. Where clips are dropped, these are the frames
    /// that have every task and those that a clip uses.
    pub fn frames(&self) -> &Arc<[SampleId]> {
        &self.frames
    }

    pub fn has_frame(&self, frame: SampleId) -> bool {
        self.frames.binary_search(&frame).is_ok()
    }

    /// One of the clips of a sample. `random` is called only if there may be several.
    pub fn draw(&self, sample: SampleId, random: impl FnOnce() -> Random) -> Clip {
        let (low, high) = self.shape.strides().into_inner();
        if low == high {
            let stride = low;
            return Clip { sample, stride };
        }
        let fitting: Vec<_> = self.fitting(sample).collect();
        fitting[random().below(fitting.len())]
    }

    /// The clips that a sample can be, by rising stride.
    pub fn fitting(&self, sample: SampleId) -> impl Iterator<Item = Clip> {
        let strides = self.shape.strides();
        let clips = strides.map(move |stride| Clip { sample, stride });
        clips.filter(|&clip| self.has_ids(clip) && (!self.drops || self.has_files(clip)))
    }

    /// The frame whose size stands for a sample's: the nearest at which the best image is
    /// delivered.
    pub fn main_frame(&self, sample: SampleId) -> SampleId {
        let images = self.dataset.graph.images.iter();
        let mut offsets = images.map(|&image| self.shape.offsets_of(image).iter());
        let nearest =
            offsets.find_map(|offsets| offsets.min_by_key(|offset| offset.unsigned_abs()));
        match (nearest, self.fitting(sample).next()) {
            (Some(&offset), Some(clip)) => clip.frame(&self.dataset, offset).unwrap_or(sample),
            _ => sample,
        }
    }

    /// Those among `frames` at which a clip asks for a task and does not get it.
    pub fn frames_that_lack(&self, task: TaskId, frames: &[SampleId]) -> Vec<SampleId> {
        let lacks_it =
            |&frame: &SampleId| !self.dataset.has(task, frame) && self.is_needed(task, frame);
        frames.iter().copied().filter(lacks_it).collect()
    }

    /// A hash of all that decides the clips, unless each is only its own frame. Loader states hold
    /// the result, so this never changes.
    pub fn hash(&self) -> Option<u64> {
        let shape = self.shape.hash(&self.dataset.graph)?;
        let frames = self.dataset.hash_ids(&self.frames);
        Some(Digest::default().numbers([shape, frames]).finish())
    }

    /// Why there are no samples, if there are ids and the clips are to blame.
    pub fn why_empty(&self) -> Option<Error> {
        let &example = self.members.first()?;
        if !self.shape.has_neighbours() {
            return None;
        }
        let offsets = self.shape.offsets();
        let asked = match *self.shape.strides().start() {
            1 => format!("the frames {offsets:?}"),
            low => format!("the frames {offsets:?} at a stride of {low} or more"),
        };
        let mut members = self.members.iter();
        if members.any(|&sample| self.is_in_a_clip(sample, 0)) {
            let cause = format!("every clip of {asked} lacks a file, and is dropped");
            let help = "give a task fewer \"frames\" of its own, or see `multitask check`";
            return Some(Error::new(ErrorKind::Missing, cause).with_help(help));
        }
        let cause = format!(
            "no sample is left, since none of the {} ids has {asked} among them",
            self.members.len()
        );
        let help = format!(
            "ask for fewer \"frames\"; the ids of a sequence must differ only in their last \
             digits, and those here look like {:?}",
            self.dataset.id(example)
        );
        Some(Error::new(ErrorKind::Missing, cause).with_help(help))
    }

    fn is_member(&self, sample: SampleId) -> bool {
        let has_all_ids = self.members.len() == self.dataset.index.ids.len();
        has_all_ids || self.members.binary_search(&sample).is_ok()
    }

    /// Whether all frames of a clip are in the split.
    fn has_ids(&self, clip: Clip) -> bool {
        self.shape.offsets().iter().all(|&offset| {
            let frame = clip.frame(&self.dataset, offset);
            offset == 0 || frame.is_some_and(|frame| self.is_member(frame))
        })
    }

    /// Whether each task is there at each of its frames.
    fn has_files(&self, clip: Clip) -> bool {
        let dataset = &self.dataset;
        dataset.graph.tasks.ids().all(|task| {
            self.shape.offsets_of(task).iter().all(|&offset| {
                let frame = clip.frame(dataset, offset);
                frame.is_some_and(|frame| dataset.has_with_masks(task, frame))
            })
        })
    }

    /// Whether a clip needs a task at this frame, to deliver it or to derive or mask another.
    fn is_needed(&self, task: TaskId, frame: SampleId) -> bool {
        let is_delivered = |task: TaskId| {
            let mut offsets = self.shape.offsets_of(task).iter();
            offsets.any(|&offset| self.is_in_a_clip(frame, offset))
        };
        if is_delivered(task) {
            return true;
        }
        let graph = &self.dataset.graph;
        let delivered: Vec<_> = graph.tasks.ids().filter(|&id| is_delivered(id)).collect();
        let has_no_file = |id| self.dataset.file(id, frame).is_none();
        let needed = graph.with_dependencies(&delivered, has_no_file);
        needed.contains(&task)
    }

    /// Whether a frame is at this offset of some clip, whatever files that clip lacks.
    fn is_in_a_clip(&self, frame: SampleId, offset: i32) -> bool {
        self.shape.strides().any(|stride| {
            let distance = i64::from(offset) * i64::from(stride);
            let Some(sample) = self.dataset.neighbour(frame, -distance) else {
                return false;
            };
            self.is_member(sample) && self.has_ids(Clip { sample, stride })
        })
    }

    fn frames_that_are_not_dropped(&self) -> Arc<[SampleId]> {
        if !self.shape.has_neighbours() {
            return self.samples.clone();
        }
        let mut is_used = vec![false; self.dataset.index.ids.len()];
        for &sample in self.samples.iter() {
            is_used[sample.index()] = true;
            for clip in self.fitting(sample) {
                for &offset in self.shape.offsets() {
                    if let Some(frame) = clip.frame(&self.dataset, offset) {
                        is_used[frame.index()] = true;
                    }
                }
            }
        }
        let is_kept =
            |&frame: &SampleId| is_used[frame.index()] || self.dataset.has_delivered_tasks(frame);
        self.members.iter().copied().filter(is_kept).collect()
    }
}
