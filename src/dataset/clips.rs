//! Clips: which frames each task asks for, which ids make a clip, and what happens to one that
//! lacks a task.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::{Dataset, Graph, PerTask, SampleId, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;
use crate::task::{FrameDraw, Frames, Task};
use crate::wording;

/// Opening may look up every frame of every clip for every stride. This bounds that work.
const MAX_STRIDE: u32 = 1024;

const MAX_SHAPES: usize = 4096;
const LONGEST_SIDE: usize = 1 << 20;

/// The `frames`, `frame_stride` and `shapes` of a manifest or a split. `None` is what it leaves
/// open.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClipSettings {
    pub frames: Option<Frames>,
    pub stride: Option<[u32; 2]>,
    pub shapes: Option<Arc<[[usize; 2]]>>,
}

impl ClipSettings {
    /// Those of these that `own` leaves open.
    pub fn without(&self, own: &Self) -> Self {
        Self {
            frames: self.frames.clone().filter(|_| own.frames.is_none()),
            stride: self.stride.filter(|_| own.stride.is_none()),
            shapes: self.shapes.clone().filter(|_| own.shapes.is_none()),
        }
    }

    /// These, with `fallback` for what they leave open.
    pub fn or(&self, fallback: &Self) -> Self {
        Self {
            frames: self.frames.as_ref().or(fallback.frames.as_ref()).cloned(),
            stride: self.stride.or(fallback.stride),
            shapes: self.shapes.clone().or(fallback.shapes.clone()),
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
    /// It is there if some task is delivered for drawn frames.
    draw: Option<FrameDraw>,
    settings: ClipSettings,
}

impl ClipShape {
    pub fn new(graph: &Graph, settings: &ClipSettings) -> Result<Self> {
        if let Some(frames) = &settings.frames {
            frames.validate()?;
        }
        let mut frames = graph.tasks.map(|_| None);
        let mut delivered = graph.tasks.map(|_| Vec::new());
        settings.shapes.as_deref().map(check_shapes).transpose()?;
        for (id, task) in graph.tasks.entries() {
            if task.frames().is_some_and(|it| it.draw().is_some()) {
                return Err(Error::config("frames are drawn for all tasks together")
                    .in_task(task.name())
                    .with_help("move these \"frames\" to the top of the manifest, or to a split"));
            }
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
        let draw = frames.iter().flatten().find_map(Frames::draw);
        if draw.is_some() {
            check_can_draw(graph, settings)?;
        }
        Ok(Self {
            draw,
            settings: settings.clone(),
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

    pub fn draw(&self) -> Option<FrameDraw> {
        self.draw
    }

    /// What it was made from.
    pub fn settings(&self) -> &ClipSettings {
        &self.settings
    }

    /// Those that a batch draws one of.
    pub fn shapes(&self) -> &[[usize; 2]] {
        self.settings.shapes.as_deref().unwrap_or_default()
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
        if let Some(FrameDraw { count, within }) = self.draw {
            digest = digest.numbers([count[0] as u64, within.map_or(u64::MAX, u64::from)]);
        }
        Some(digest.finish())
    }
}

fn check_shapes(shapes: &[[usize; 2]]) -> Result<()> {
    let is_size = |shape: &&[usize; 2]| shape.iter().all(|it| (1..=LONGEST_SIDE).contains(it));
    let cause = match shapes.iter().find(|it| !is_size(it)) {
        Some(shape) => format!("\"shapes\" cannot have {shape:?}"),
        None if (1..=MAX_SHAPES).contains(&shapes.len()) => return Ok(()),
        None => format!("there cannot be {} \"shapes\"", shapes.len()),
    };
    Err(Error::config(cause).with_help(format!(
        "list 1 to {MAX_SHAPES} of [height, width], with sides from 1 to {LONGEST_SIDE}"
    )))
}

fn check_can_draw(graph: &Graph, settings: &ClipSettings) -> Result<()> {
    if settings.stride.is_some_and(|stride| stride != [1, 1]) {
        return Err(
            Error::config("drawn frames have no \"frame_stride\"").with_help(
                "bound their distance with \"within\", and set \"frame_stride\" to [1, 1]",
            ),
        );
    }
    let is_flow = |it: &&Task| it.is_delivered() && !it.is_absent() && it.geometry().is_flow();
    match graph.tasks.iter().find(is_flow) {
        Some(flow) => Err(
            Error::config("flow does not lead from one drawn frame to another")
                .in_task(flow.name())
                .with_help(
                    "list the offsets in \"frames\", or set \"deliver\": false on this task",
                ),
        ),
        None => Ok(()),
    }
}

/// Those of `offsets` that stand for no drawn frame.
fn listed(offsets: &[i32]) -> &[i32] {
    &offsets[..offsets.partition_point(|&offset| Frames::drawn_index(offset).is_none())]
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

/// One sample as it has been drawn.
#[derive(Clone)]
pub(crate) struct Clip {
    /// Its frame 0.
    pub sample: SampleId,
    /// What its offsets are multiplied by.
    pub stride: u32,
    /// The frames that were drawn beside its own: as many as any batch may take, or as fit.
    drawn: Vec<SampleId>,
}

impl Clip {
    fn new(sample: SampleId, stride: u32) -> Self {
        Self {
            sample,
            stride,
            drawn: Vec::new(),
        }
    }

    /// The frame at an offset, if any task has that id.
    pub fn frame(&self, dataset: &Dataset, offset: i32) -> Option<SampleId> {
        match Frames::drawn_index(offset) {
            Some(index) => self.drawn.get(index).copied(),
            None => dataset.neighbour(self.sample, i64::from(offset) * i64::from(self.stride)),
        }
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
    /// The frames that may be drawn, by their rising positions among those of all sequences.
    drawable: Vec<u32>,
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
            drawable: Vec::new(),
        };
        if clips.shape.draw.is_some() {
            let frames = clips.dataset.sequences().frames().iter().zip(0..);
            clips.drawable = frames
                .filter(|&(&it, _)| clips.can_draw(it))
                .map(|(_, at)| at)
                .collect();
        }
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

    /// Other clips of the same dataset. `members` are in order.
    pub fn with_shape_and_members(&self, shape: ClipShape, members: Arc<[SampleId]>) -> Self {
        Self::new(self.dataset.clone(), shape, members, self.drops)
    }

    /// Leaves out the samples that are not among `chosen`, and the frames that only those use.
    pub fn keep_only(&mut self, chosen: &[SampleId]) {
        let is_sample = |sample: &SampleId| self.samples.binary_search(sample).is_ok();
        self.samples = chosen.iter().copied().filter(is_sample).collect();
        let is_used = self.used_ids();
        let frames = self.frames.iter().copied();
        self.frames = frames.filter(|frame| is_used[frame.index()]).collect();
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
        if let Some(FrameDraw {
            count: [_, high], ..
        }) = self.shape.draw
        {
            let drawn = self.draw_others(sample, high - 1, random());
            return Clip {
                drawn,
                ..Clip::new(sample, 1)
            };
        }
        let (low, high) = self.shape.strides().into_inner();
        if low == high {
            return Clip::new(sample, low);
        }
        let mut fitting: Vec<_> = self.fitting(sample).collect();
        fitting.swap_remove(random().below(fitting.len()))
    }

    /// The start of a shuffle of the candidates, which stores only what it has swapped.
    fn draw_others(&self, sample: SampleId, most: usize, mut random: Random) -> Vec<SampleId> {
        let [before, after] = self.candidates(sample);
        let (count, frames) = (
            before.len() + after.len(),
            self.dataset.sequences().frames(),
        );
        let mut swapped = HashMap::new();
        let draw = |taken: usize| {
            let place = taken + random.below(count - taken);
            let first = swapped.get(&taken).copied().unwrap_or(taken);
            let chosen = swapped.insert(place, first).unwrap_or(place);
            let index = before.clone().chain(after.clone()).nth(chosen);
            frames[self.drawable[index.expect("it is below their count")] as usize]
        };
        (0..most.min(count)).map(draw).collect()
    }

    /// The parts of `drawable` before and after a sample that are near enough to it.
    fn candidates(&self, sample: SampleId) -> [Range<usize>; 2] {
        let around = |draw: FrameDraw| self.dataset.sequences().around(sample, draw.within);
        let Some((near, own)) = self.shape.draw.and_then(around) else {
            return [0..0, 0..0];
        };
        let index_of = |position| {
            self.drawable
                .partition_point(|&it| (it as usize) < position)
        };
        [near.start..own, own + 1..near.end].map(|it| index_of(it.start)..index_of(it.end))
    }

    fn can_draw(&self, frame: SampleId) -> bool {
        let is_drawn = |&task: &TaskId| {
            let offsets = self.shape.offsets_of(task);
            listed(offsets).len() < offsets.len()
        };
        let mut tasks = self.dataset.graph.tasks.ids().filter(is_drawn);
        self.is_member(frame)
            && (!self.drops || tasks.all(|it| self.dataset.has_with_masks(it, frame)))
    }

    fn has_enough_frames(&self, sample: SampleId) -> bool {
        let others = || {
            self.candidates(sample)
                .iter()
                .map(Range::len)
                .sum::<usize>()
        };
        self.shape
            .draw
            .is_none_or(|draw| 1 + others() >= draw.count[0])
    }

    /// The clips that a sample can be, by rising stride and without drawn frames.
    pub fn fitting(&self, sample: SampleId) -> impl Iterator<Item = Clip> {
        let strides = self
            .shape
            .strides()
            .filter(move |_| self.has_enough_frames(sample));
        let clips = strides.map(move |stride| Clip::new(sample, stride));
        clips.filter(|clip| self.has_ids(clip) && (!self.drops || self.has_files(clip)))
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
        if let Some(FrameDraw {
            count: [low, _],
            within,
        }) = self.shape.draw
        {
            let near = within.map_or(String::new(), |it| format!(" within {it}"));
            let cause = format!("no sample has {low} frames{near} in its sequence and split");
            let help = format!(
                "lower \"count\"; if each folder is a scene, set \"sequence\": \"folder\"; the ids \
                 look like {:?}",
                self.dataset.id(example)
            );
            return Some(Error::new(ErrorKind::Missing, cause).with_help(help));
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
            "ask for fewer \"frames\", which are offsets unless written as {{\"count\": [2, 4]}}; \
             without \"sequence\": \"folder\", the ids of a sequence must differ only in their \
             last digits, and those here look like {:?}",
            self.dataset.id(example)
        );
        Some(Error::new(ErrorKind::Missing, cause).with_help(help))
    }

    fn is_member(&self, sample: SampleId) -> bool {
        let has_all_ids = self.members.len() == self.dataset.index.ids.len();
        has_all_ids || self.members.binary_search(&sample).is_ok()
    }

    /// Whether all frames of a clip are in the split.
    fn has_ids(&self, clip: &Clip) -> bool {
        listed(self.shape.offsets()).iter().all(|&offset| {
            let frame = clip.frame(&self.dataset, offset);
            offset == 0 || frame.is_some_and(|frame| self.is_member(frame))
        })
    }

    /// Whether each task is there at each of its frames.
    fn has_files(&self, clip: &Clip) -> bool {
        let dataset = &self.dataset;
        dataset.graph.tasks.ids().all(|task| {
            listed(self.shape.offsets_of(task)).iter().all(|&offset| {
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
        if Frames::drawn_index(offset).is_some() {
            return self.is_member(frame);
        }
        self.shape.strides().any(|stride| {
            let distance = i64::from(offset) * i64::from(stride);
            let Some(sample) = self.dataset.neighbour(frame, -distance) else {
                return false;
            };
            self.is_member(sample) && self.has_ids(&Clip::new(sample, stride))
        })
    }

    fn frames_that_are_not_dropped(&self) -> Arc<[SampleId]> {
        if !self.shape.has_neighbours() {
            return self.samples.clone();
        }
        let is_used = self.used_ids();
        let is_kept =
            |&frame: &SampleId| is_used[frame.index()] || self.dataset.has_delivered_tasks(frame);
        self.members.iter().copied().filter(is_kept).collect()
    }

    /// For each id of the dataset, whether it is a sample or in a clip of one.
    fn used_ids(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.dataset.index.ids.len()];
        for &sample in self.samples.iter() {
            is_used[sample.index()] = true;
            for clip in self.fitting(sample) {
                for &offset in listed(self.shape.offsets()) {
                    if let Some(frame) = clip.frame(&self.dataset, offset) {
                        is_used[frame.index()] = true;
                    }
                }
            }
        }
        let mut reached = Vec::from_iter(self.samples.iter().flat_map(|&it| self.candidates(it)));
        reached.sort_unstable_by_key(|range| range.start);
        let mut marked = 0;
        for range in reached {
            for &position in self
                .drawable
                .get(range.start.max(marked)..range.end)
                .unwrap_or(&[])
            {
                is_used[self.dataset.sequences().frames()[position as usize].index()] = true;
            }
            marked = marked.max(range.end);
        }
        is_used
    }
}

/// What happens to a sample that lacks a task. Missing labels are always filled as ignored, never
/// with class 0.
///
/// With [`Frames`](crate::Frames), it applies only to the files that a clip asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missing {
    /// Opening fails, and names the ids that each task lacks.
    #[default]
    Raise,
    /// Only the samples that have all tasks are kept.
    Drop,
    /// The task is left out of the sample. In a batch it is all [holes](crate::Holes).
    FillNone,
    /// The task is 0 after normalization, with a zero mask. A camera or a pose is the identity.
    FillZero,
    /// The task is NaN, with a zero mask.
    FillNan,
}

impl Missing {
    pub(crate) fn fills(self) -> bool {
        matches!(self, Self::FillNone | Self::FillZero | Self::FillNan)
    }
}

pub(crate) const POLICY_HELP: &str =
    "add the data, or set \"missing\" to \"drop\", \"fill_none\", \"fill_zero\" or \"fill_nan\"";

/// A stored task, and the ids of the frames that lack it.
pub(crate) struct Gap<'a> {
    pub task: &'a str,
    /// What they lack: a "file" or a "row".
    pub lacking: &'static str,
    pub ids: Vec<&'a str>,
}

/// The stored tasks that some of `frames` lack, where a clip asks for them.
pub(crate) fn gaps<'a>(clips: &'a Clips, frames: &[SampleId]) -> Vec<Gap<'a>> {
    let dataset = clips.dataset();
    let mut gaps = Vec::new();
    for (task, definition) in dataset.graph.tasks.entries() {
        if definition.is_derived() {
            continue;
        }
        let lacking = clips.frames_that_lack(task, frames);
        let ids: Vec<_> = lacking.iter().map(|&frame| dataset.id(frame)).collect();
        if !ids.is_empty() {
            let has_rows = definition.storage().has_rows();
            gaps.push(Gap {
                task: definition.name(),
                lacking: if has_rows { "row" } else { "file" },
                ids,
            });
        }
    }
    gaps
}

/// Refuses clips that lack a file.
pub(crate) fn refuse_gaps(clips: &Clips) -> Result<()> {
    let mut causes = Vec::new();
    for Gap { task, lacking, ids } in gaps(clips, clips.frames()) {
        causes.push(format!(
            "task {task:?} has no {lacking} for {}",
            wording::list(ids)
        ));
    }
    if causes.is_empty() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Missing, causes.join("; "))
        .in_file(clips.dataset().root())
        .with_help(POLICY_HELP))
}
