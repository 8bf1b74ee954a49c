//! Whether flow carries each pixel onto its own colour in the other image.

use super::sampling::{CheckedSamples, LazyImage, grid, median, subsample};
use crate::dataset::{Graph, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::{Point, Warp};
use crate::inspect::findings::{Advice, FindingsBuilder};
use crate::task::{Task, TaskSpec};
use crate::wording::counted;

const TITLE: &str = "flow disagrees with the images";

const BACKWARD_HELP: &str = "it points into the previous frame, which a manifest cannot say; use \
                             the dataset's forward flow, since negating this does not give it";

/// The grid is much finer than the number of pixels that are used, since flow may be sparse.
const GRID_SIDE: usize = 64;
const MOST_PIXELS: usize = 256;
/// With fewer pixels than this, a wrong hypothesis may fit by chance.
const FEWEST_PIXELS: usize = 48;
/// Shorter flow, in pixels, ends at nearly the same colour however it is read.
const SHORTEST_FLOW: f64 = 0.5;

/// A hypothesis fits if it leaves at most this share of the difference between the two images.
const LARGEST_FITTING_ERROR: f64 = 0.65;
/// A hypothesis is as good as the best if its error is at most this many times as large.
const AS_GOOD: f64 = 1.1;
/// The manifest's hypothesis is clearly worse if its error is this many times as large, and larger
/// by the margin.
const CLEARLY_WORSE: f64 = 1.4;
const MARGIN: f64 = 0.1;

/// A way to read the flow that the manifest gives.
#[derive(Clone, Copy)]
struct Hypothesis {
    is_swapped: bool,
    /// The signs of x and y, after the swap.
    signs: [f64; 2],
}

/// The index in [`HYPOTHESES`] of both signs changed.
const NEGATED: usize = 1;

/// What the manifest says, and then the others from the most usual mistake on.
const HYPOTHESES: [Hypothesis; 8] = [
    Hypothesis::new(false, [1.0, 1.0]),
    Hypothesis::new(false, [-1.0, -1.0]),
    Hypothesis::new(true, [1.0, 1.0]),
    Hypothesis::new(false, [1.0, -1.0]),
    Hypothesis::new(false, [-1.0, 1.0]),
    Hypothesis::new(true, [-1.0, -1.0]),
    Hypothesis::new(true, [1.0, -1.0]),
    Hypothesis::new(true, [-1.0, 1.0]),
];

impl Hypothesis {
    const fn new(is_swapped: bool, signs: [f64; 2]) -> Self {
        Self { is_swapped, signs }
    }

    fn apply(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [x, y] = if self.is_swapped { [y, x] } else { [x, y] };
        [x * self.signs[0], y * self.signs[1]]
    }
}

/// A flow task, and the colour images that it leads from and to.
#[derive(Clone, Copy)]
struct FlowTasks {
    flow: TaskId,
    from: TaskId,
    to: TaskId,
    /// How many frames later `to` is. In another view, it is of the same frame.
    offset: i32,
}

/// A pixel that moves.
struct Track {
    pixel: Point,
    flow: [f64; 2],
    color: [f64; 3],
    /// How much the other image differs at the same place.
    difference_at_rest: f64,
}

/// The pixels that move in one pair of images.
struct ImagePair {
    tracks: Vec<Track>,
    to: LazyImage<3>,
    /// From the pixels of the flow to those of the images.
    to_image: Warp,
}

/// The error of each of the [`HYPOTHESES`] in one pair.
type Errors = [f64; HYPOTHESES.len()];

pub(super) fn check(checked: &CheckedSamples<'_>, findings: &mut FindingsBuilder) -> Result<()> {
    let graph = &checked.dataset.graph;
    for flow in graph.tasks.ids() {
        if let Some(tasks) = FlowTasks::of(graph, flow) {
            check_task(checked, &tasks, findings)?;
        }
    }
    Ok(())
}

fn check_task(
    checked: &CheckedSamples<'_>,
    tasks: &FlowTasks,
    findings: &mut FindingsBuilder,
) -> Result<()> {
    let samples = tasks.samples(checked);
    let pairs = errors_of_pairs(checked, tasks, &samples)?;
    if pairs.is_empty() {
        return Ok(());
    }
    let errors = medians(&pairs);
    let Some(better) = clearly_better(&errors) else {
        return Ok(());
    };

    let graph = &checked.dataset.graph;
    let mut item = format!(
        "task {:?}: in {}, it leaves {:.0}% of the difference between the images, and ",
        graph.name(tasks.flow),
        counted(pairs.len(), "pair"),
        100.0 * errors[0],
    );
    let may_point_back = better == NEGATED && tasks.offset == 1;
    if may_point_back {
        let back = FlowTasks {
            offset: -1,
            ..*tasks
        };
        let error = medians(&errors_of_pairs(checked, &back, &back.samples(checked))?)[0];
        if AS_GOOD * error < errors[better] {
            item += &format!("{:.0}% with the previous frame", 100.0 * error);
            findings.warn(TITLE, BACKWARD_HELP, item);
            return Ok(());
        }
    }
    item += &format!("{:.0}% with other keys", 100.0 * errors[better]);
    if may_point_back {
        item +=
            "; if it is backward flow, which looks the same in steady motion, remove it instead";
    }
    let selected = selected_channels(checked, tasks.flow, &samples);
    let advice = advice(&graph.tasks[tasks.flow], selected, HYPOTHESES[better]);
    findings.warn(TITLE, &advice.to_string(), item);
    Ok(())
}

fn errors_of_pairs(
    checked: &CheckedSamples<'_>,
    tasks: &FlowTasks,
    samples: &[SampleId],
) -> Result<Vec<Errors>> {
    checked.measure(samples, |sample| {
        let pair = ImagePair::read(checked, tasks, sample)?;
        Some(HYPOTHESES.map(|hypothesis| pair.error(hypothesis)))
    })
}

fn medians(pairs: &[Errors]) -> Errors {
    std::array::from_fn(|hypothesis| median(pairs.iter().map(|pair| pair[hypothesis]).collect()))
}

/// The index of a hypothesis that fits, and clearly better than the manifest's.
fn clearly_better(errors: &Errors) -> Option<usize> {
    let least = errors.iter().copied().fold(f64::INFINITY, f64::min);
    let best = errors.iter().position(|&error| error <= AS_GOOD * least)?;
    let fits = errors[best] <= LARGEST_FITTING_ERROR;
    let is_clear = errors[0] > CLEARLY_WORSE * errors[best] && errors[0] > errors[best] + MARGIN;
    (fits && is_clear).then_some(best)
}

impl FlowTasks {
    fn of(graph: &Graph, flow: TaskId) -> Option<Self> {
        let task = &graph.tasks[flow];
        // A derived task has no keys that say how it is stored.
        if !task.geometry().is_flow() || task.is_derived() {
            return None;
        }
        let color_image = |view: Option<&str>| {
            let image = graph.camera_image(view)?;
            graph.tasks[image].geometry().is_color().then_some(image)
        };
        Some(Self {
            flow,
            from: color_image(task.view())?,
            to: color_image(task.target_view().or(task.view()))?,
            offset: task.target_view().is_none().into(),
        })
    }

    /// Some of the samples that start a pair.
    fn samples(&self, checked: &CheckedSamples<'_>) -> Vec<SampleId> {
        checked.choose(|sample| self.other_sample(checked, sample).is_some())
    }

    /// The sample with the image that this sample's flow points into, if all three files exist.
    fn other_sample(&self, checked: &CheckedSamples<'_>, sample: SampleId) -> Option<SampleId> {
        if !checked.has(sample, &[self.flow, self.from]) {
            return None;
        }
        let other = match self.offset {
            0 => sample,
            offset => checked.later_frame(sample, offset)?,
        };
        checked.has(other, &[self.to]).then_some(other)
    }
}

impl ImagePair {
    /// The pair that starts at a sample, unless it cannot be read or tells nothing.
    fn read(checked: &CheckedSamples<'_>, tasks: &FlowTasks, sample: SampleId) -> Option<Self> {
        let reader = SampleReader::new(checked.dataset, sample);
        let other = SampleReader::new(checked.dataset, tasks.other_sample(checked, sample)?);
        let flow = LazyImage::<2>::new(reader.values(tasks.flow).ok()?)?;
        let from = LazyImage::<3>::new(reader.values(tasks.from).ok()?)?;
        let mut pair = Self {
            tracks: Vec::new(),
            to: LazyImage::new(other.values(tasks.to).ok()?)?,
            to_image: Warp::resize(flow.size, from.size),
        };

        let moves = |&pixel: &Point| flow.at(pixel).is_some_and(is_long_enough);
        let moving: Vec<_> = grid(flow.size, GRID_SIDE)
            .into_iter()
            .filter(moves)
            .collect();
        for pixel in subsample(&moving, MOST_PIXELS) {
            let track = pair.track(pixel, &flow, &from);
            pair.tracks.extend(track);
        }
        let images_differ = pair
            .tracks
            .iter()
            .any(|track| track.difference_at_rest > 0.0);
        (images_differ && pair.tracks.len() >= FEWEST_PIXELS).then_some(pair)
    }

    fn track(&self, pixel: Point, flow: &LazyImage<2>, from: &LazyImage<3>) -> Option<Track> {
        let [x, y] = self.to_image.apply(pixel.x as f64, pixel.y as f64);
        let color = from.bilinear(x, y)?;
        Some(Track {
            pixel,
            flow: flow.at(pixel)?,
            color,
            difference_at_rest: color_difference(color, self.to.bilinear(x, y)?),
        })
    }

    /// How much colours differ at the two ends of the flow, as a share of how much they differ
    /// without it. So 0 is perfect, and 1 is no better than no flow.
    fn error(&self, hypothesis: Hypothesis) -> f64 {
        let mut landed = 0;
        let mut with_flow = 0.0;
        let mut at_rest = 0.0;
        for track in &self.tracks {
            let [across, down] = hypothesis.apply(track.flow);
            let Point { x, y } = track.pixel;
            let [x, y] = self.to_image.apply(x as f64 + across, y as f64 + down);
            if let Some(color) = self.to.bilinear(x, y) {
                landed += 1;
                with_flow += color_difference(track.color, color);
                at_rest += track.difference_at_rest;
            }
        }
        let can_tell = landed >= FEWEST_PIXELS && at_rest > 0.0;
        if can_tell { with_flow / at_rest } else { 1.0 }
    }
}

fn is_long_enough([x, y]: [f64; 2]) -> bool {
    x.hypot(y) >= SHORTEST_FLOW
}

fn color_difference(a: [f64; 3], b: [f64; 3]) -> f64 {
    (a[0] - b[0]).abs() + (a[1] - b[1]).abs() + (a[2] - b[2]).abs()
}

/// The task's `select`, or else all stored channels. An encoding may have more than two.
fn selected_channels(
    checked: &CheckedSamples<'_>,
    flow: TaskId,
    samples: &[SampleId],
) -> Vec<usize> {
    if let Some(select) = &checked.dataset.task(flow).spec().select {
        return select.clone();
    }
    let stored_channels = |&sample: &SampleId| {
        let reader = SampleReader::new(checked.dataset, sample);
        let Ok(Some(stored)) = reader.stored(flow) else {
            return None;
        };
        stored.shape().get(2).copied()
    };
    let channels = samples.iter().find_map(stored_channels).unwrap_or(2);
    (0..channels).collect()
}

/// The keys that give this hypothesis. Scale and offset go with their channel, and take its sign.
fn advice(task: &Task, mut selected: Vec<usize>, hypothesis: Hypothesis) -> Advice {
    let mut spec = TaskSpec::default();
    if hypothesis.is_swapped && selected.len() >= 2 {
        selected.swap(0, 1);
        spec.select = Some(selected);
    }
    let changed = |numbers: &Option<Vec<f64>>, default: f64| {
        let given = match numbers.as_deref().unwrap_or_default() {
            [] => [default; 2],
            &[both] => [both; 2],
            &[x, y, ..] => [x, y],
        };
        let [x, y] = hypothesis.apply(given);
        ([x, y] != given).then(|| if x == y { vec![x] } else { vec![x, y] })
    };
    spec.scale = changed(&task.spec().scale, 1.0);
    spec.offset = changed(&task.spec().offset, 0.0);

    let mut advice = Advice::default();
    advice.set(task, &spec);
    advice
}
