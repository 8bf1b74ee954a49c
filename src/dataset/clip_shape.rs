//! Which frames each task of a clip asks for, and how far apart they may be.

use std::ops::RangeInclusive;

use super::{Graph, PerTask, TaskId};
use crate::error::{Error, Result};
use crate::runtime::digest::Digest;
use crate::task::Frames;

/// Opening may look up every frame of every clip for every stride. This bounds that work.
const MAX_STRIDE: u32 = 1024;

/// The `frames` and `frame_stride` of a manifest or a split. `None` is what it leaves open.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClipSettings {
    pub frames: Option<Frames>,
    pub stride: Option<[u32; 2]>,
}

impl ClipSettings {
    /// These, with `fallback` for what they leave open.
    pub fn or(&self, fallback: &Self) -> Self {
        Self {
            frames: self.frames.as_ref().or(fallback.frames.as_ref()).cloned(),
            stride: self.stride.or(fallback.stride),
        }
    }
}

/// What all clips of a split have in common. Without any `frames`, a clip is one frame.
#[derive(Clone)]
pub(crate) struct ClipShape {
    /// A task's own, or else those of the split or the dataset.
    frames: PerTask<Option<Frames>>,
    /// The offsets at which each task is delivered, each once and rising.
    delivered: PerTask<Vec<i32>>,
    /// The offsets at which any task is delivered, each once and rising.
    offsets: Vec<i32>,
    strides: RangeInclusive<u32>,
}

impl ClipShape {
    pub fn new(graph: &Graph, settings: &ClipSettings) -> Result<Self> {
        if let Some(frames) = &settings.frames {
            frames.validate()?;
        }
        let mut frames = graph.tasks.map(|_| None);
        let mut delivered = graph.tasks.map(|_| Vec::new());
        for (id, task) in graph.tasks.entries() {
            if task.is_delivered() {
                frames[id] = task.frames().or(settings.frames.as_ref()).cloned();
            }
            if task.is_delivered() && !task.is_absent() {
                delivered[id] = distinct(frames[id].clone().unwrap_or_default().offsets());
            }
        }
        let offsets = distinct(&delivered.concat());
        if offsets.is_empty() {
            return Err(Error::config("no task is delivered")
                .with_help("remove \"deliver\": false from at least one"));
        }
        Ok(Self {
            frames,
            delivered,
            offsets,
            strides: checked_strides(graph, settings.stride.unwrap_or([1, 1]))?,
        })
    }

    /// The frames that a task is delivered for, if any have been asked for.
    pub fn frames(&self, task: TaskId) -> Option<&Frames> {
        self.frames[task].as_ref()
    }

    /// The different offsets at which a task is delivered. One that is not delivered has none.
    pub fn offsets_of(&self, task: TaskId) -> &[i32] {
        &self.delivered[task]
    }

    /// The different offsets of all tasks, in rising order.
    pub fn offsets(&self) -> &[i32] {
        &self.offsets
    }

    pub fn strides(&self) -> RangeInclusive<u32> {
        self.strides.clone()
    }

    /// Whether any task has been given frames.
    pub fn has_frames(&self) -> bool {
        self.frames.iter().any(Option::is_some)
    }

    /// Whether a sample needs any frame but its own.
    pub fn has_neighbours(&self) -> bool {
        self.offsets != [0]
    }

    /// A hash of the shape, unless every task has only the sample's own frame and no axis for it.
    /// Loader states hold the result, so this never changes.
    pub fn hash(&self, graph: &Graph) -> Option<u64> {
        let mut named = Vec::new();
        for (task, frames) in self.frames.entries() {
            if let Some(frames) = frames
                && *frames != Frames::default()
            {
                named.push((graph.name(task), frames));
            }
        }
        if named.is_empty() {
            return None;
        }
        named.sort_by_key(|&(name, _)| name);

        let strides = [*self.strides.start(), *self.strides.end()];
        let mut digest = Digest::default().numbers(strides.map(u64::from));
        for (name, frames) in named {
            let offsets = frames.offsets();
            digest = digest
                .text(name)
                .numbers([frames.has_axis().into(), offsets.len() as u64])
                .numbers(offsets.iter().map(|&offset| offset as u64));
        }
        Some(digest.finish())
    }
}

fn distinct(offsets: &[i32]) -> Vec<i32> {
    let mut offsets = offsets.to_vec();
    offsets.sort_unstable();
    offsets.dedup();
    offsets
}

fn checked_strides(graph: &Graph, [low, high]: [u32; 2]) -> Result<RangeInclusive<u32>> {
    if low == 0 || low > high || high > MAX_STRIDE {
        let cause = format!("\"frame_stride\" cannot be [{low}, {high}]");
        let help = format!("give [low, high], with 1 ≤ low ≤ high ≤ {MAX_STRIDE}");
        return Err(Error::config(cause).with_help(help));
    }
    for (id, task) in graph.tasks.entries() {
        let is_used = task.is_delivered() || graph.is_input[id];
        if high > 1 && is_used && task.geometry().is_flow() {
            let cause = "flow leads to the very next frame, so \"frame_stride\" must be [1, 1]";
            return Err(Error::config(cause)
                .in_task(task.name())
                .with_help("remove \"frame_stride\", or remove this task"));
        }
    }
    Ok(low..=high)
}
