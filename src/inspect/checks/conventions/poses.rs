//! Whether poses carry the depth of one frame onto that of a later one.
//!
//! A [`Hypothesis`] is a convention, axes, an order of a quaternion's parts and a unit of depth.
//! [`HypothesisSearch`] scores each by its reprojection error on some [`FramePair`]s.

use glam::{DMat3, DVec3};

use super::sampling::{
    CameraChoice, CheckedSamples, DepthMap, depth_tasks, grid, median, subsample,
};
use crate::array::Array;
use crate::dataset::{Graph, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::{Axes, Convention, Pose, vector};
use crate::inspect::findings::{Advice, FindingsBuilder};
use crate::task::{Task, TaskSpec};
use crate::wording::counted;

const TITLE: &str = "poses disagree with depth";

/// An error below this share of the depth is rounding, and counts as this much.
const NEGLIGIBLE_ERROR: f64 = 0.0005;
/// A hypothesis fits if its error is at most this share of the depth.
const LARGEST_FITTING_ERROR: f64 = 0.03;
/// A hypothesis is as good as the best if its error is at most this many times as large.
const AS_GOOD: f64 = 1.4;
/// A hypothesis is clearly worse than another if its error is this many times as large.
const CLEARLY_WORSE: f64 = 2.0;

/// There are up to 2,000 hypotheses, so they are first tried on a few points of a few pairs. The
/// best of them are then tried on all.
const QUICK_PAIRS: usize = 5;
const QUICK_POINTS: usize = 40;
const FINALISTS: usize = 32;

/// The axes that a tie is decided for: OpenCV, OpenGL, north-east-down, and a robot's body.
const USUAL_AXES: [&str; 4] = ["rdf", "rub", "frd", "flu"];

/// The grid is much finer than the number of points that are used, since depth may be sparse.
const GRID_SIDE: usize = 64;
const MOST_POINTS: usize = 256;
/// With fewer points than this, a wrong hypothesis may fit by chance.
const FEWEST_POINTS: usize = 32;
/// A motion has failed unless this share of the points land on depth in the other frame.
const LEAST_OVERLAP: f64 = 0.25;
/// The error of a motion that has failed.
const FAILED: f64 = 1.0;

/// In a video, the next frame differs by less than a sensor's noise. So later frames are tried,
/// until the depth has changed by [`AMPLE_CHANGE`].
const OFFSETS: [i32; 3] = [1, 4, 16];
const AMPLE_CHANGE: f64 = 0.02;
/// A pair whose depth has changed by less than this share tells nothing.
const LEAST_CHANGE: f64 = 0.001;

/// Metres, decimetres, centimetres and millimetres, mistaken for each other.
const POWERS_OF_TEN: [f64; 6] = [0.001, 0.01, 0.1, 10.0, 100.0, 1000.0];

/// The usual values of a depth task's `scale`.
const USUAL_SCALES: [f64; 10] = [
    1.0,
    0.1,
    0.01,
    0.001,
    0.0001,
    1.0 / 256.0,
    1.0 / 512.0,
    1.0 / 2000.0,
    1.0 / 4000.0,
    1.0 / 5000.0,
];

/// Two factors whose ratio is this near to 1 are the same one, rounded in two ways.
const ROUNDING: f64 = 1e-9;

/// A way to read the stored poses and depth.
#[derive(Clone, Copy)]
struct Hypothesis {
    convention: Convention,
    axes: Axes,
    order: QuaternionOrder,
    /// What the manifest's depth is multiplied by.
    depth_factor: f64,
}

/// A hypothesis, and the median relative error of the depth that it reprojects.
#[derive(Clone, Copy)]
struct Scored {
    hypothesis: Hypothesis,
    error: f64,
}

/// The pairs of one depth task, and the hypotheses that are scored on them.
struct HypothesisSearch {
    pairs: Vec<FramePair>,
    given: Hypothesis,
    /// All that are tried, the manifest's among them.
    hypotheses: Vec<Hypothesis>,
}

/// Advises other keys for the poses of a view.
///
/// If the camera `may_be_scaled`, it also tells whether the camera is right, where the poses can.
pub(super) fn check(
    checked: &CheckedSamples<'_>,
    view: Option<&str>,
    may_be_scaled: bool,
    findings: &mut FindingsBuilder,
) -> Result<Option<bool>> {
    let graph = &checked.dataset.graph;
    let mut is_camera_right = None;
    for (pose, task) in graph.tasks.entries() {
        let Some(given) = Hypothesis::given_for(task).filter(|_| task.view() == view) else {
            continue;
        };
        for depth in depth_tasks(graph, view) {
            let tasks = |camera_choice| PoseTasks {
                pose,
                depth,
                camera_choice,
            };
            let Some(search) =
                HypothesisSearch::gather(checked, tasks(CameraChoice::AsGiven), given)?
            else {
                continue;
            };
            if may_be_scaled
                && is_camera_right.is_none()
                && let Some(scaled) =
                    HypothesisSearch::gather(checked, tasks(CameraChoice::ScaledToCentre), given)?
            {
                is_camera_right = search.has_better_camera_than(&scaled);
            }
            advise(graph, tasks(CameraChoice::AsGiven), &search, findings);
        }
    }
    Ok(is_camera_right)
}

fn advise(
    graph: &Graph,
    tasks: PoseTasks,
    search: &HypothesisSearch,
    findings: &mut FindingsBuilder,
) {
    let given = search.given;
    let given_error = search.score(given).error;
    let Some(better) = search.clearly_better(given_error) else {
        return;
    };

    let item = format!(
        "task {:?}: in {} of frames, it carries {:?} onto the other frame with an error of \
         {:.1}%, and of {:.1}% with other keys",
        graph.name(tasks.pose),
        counted(search.pairs.len(), "pair"),
        graph.name(tasks.depth),
        100.0 * given_error,
        100.0 * better.error,
    );
    let rescaled = Rescaled::choose(graph, tasks);
    let advice = advice(&graph.tasks[tasks.pose], rescaled, given, better.hypothesis);
    let better = better.hypothesis;
    let advice = match &graph.tasks[tasks.pose].spec().cameras {
        Some(file) if (better.convention, better.axes) != (given.convention, given.axes) => {
            format!("the poses of {file:?} break the convention of their format; export them again")
        }
        _ => advice.to_string(),
    };
    findings.warn(TITLE, &advice, item);
}

fn advice(pose: &Task, rescaled: Rescaled<'_>, given: Hypothesis, better: Hypothesis) -> Advice {
    let mut advice = Advice::default();
    if better.order != given.order {
        better.order.advise(pose, &mut advice);
    }
    if better.convention != given.convention {
        advice.set_own_key(pose, "convention", better.convention);
    }
    if better.axes != given.axes {
        advice.set_own_key(pose, "axes", better.axes);
    }
    if better.depth_factor != given.depth_factor {
        rescaled.advise(better.depth_factor, &mut advice);
    }
    advice
}

impl Hypothesis {
    /// What the manifest says, if the task has the keys of a pose.
    fn given_for(task: &Task) -> Option<Self> {
        Some(Self {
            convention: task.convention()?,
            axes: task.representation().stored_axes()?,
            order: QuaternionOrder::AsGiven,
            depth_factor: 1.0,
        })
    }

    fn all(orders: &[QuaternionOrder], depth_factors: &[f64]) -> Vec<Self> {
        let mut hypotheses = Vec::new();
        for axes in Axes::all().filter(|axes| axes.is_right_handed()) {
            for convention in [Convention::CameraToWorld, Convention::WorldToCamera] {
                for &order in orders {
                    hypotheses.extend(depth_factors.iter().map(|&depth_factor| Self {
                        convention,
                        axes,
                        order,
                        depth_factor,
                    }));
                }
            }
        }
        hypotheses
    }

    /// How far-fetched it is, for a choice among hypotheses that fit equally well. Each key that
    /// has to change counts, and so do unusual axes.
    fn complexity(self, given: Self) -> usize {
        let has_other_axes = self.axes != given.axes;
        let changes = [
            self.convention != given.convention,
            self.depth_factor != given.depth_factor,
            self.order != given.order,
            has_other_axes,
            has_other_axes && !USUAL_AXES.contains(&self.axes.to_string().as_str()),
        ];
        changes.into_iter().filter(|&is_changed| is_changed).count()
    }
}

impl HypothesisSearch {
    /// `None` if no pair of frames tells anything.
    fn gather(
        checked: &CheckedSamples<'_>,
        tasks: PoseTasks,
        given: Hypothesis,
    ) -> Result<Option<Self>> {
        let has_both = |sample| checked.has(sample, &[tasks.pose, tasks.depth]);
        let starts_a_pair =
            |sample| has_both(sample) && checked.later_frame(sample, 1).is_some_and(has_both);
        let samples = checked.choose(starts_a_pair);
        let pairs = checked.measure(&samples, |sample| FramePair::read(checked, tasks, sample))?;

        let graph = &checked.dataset.graph;
        let orders = if pairs.iter().all(|pair| pair.first_pose.list.is_some()) {
            QuaternionOrder::all_for(&graph.tasks[tasks.pose])
        } else {
            vec![QuaternionOrder::AsGiven]
        };
        let hypotheses = Hypothesis::all(&orders, &Rescaled::choose(graph, tasks).factors());
        Ok((!pairs.is_empty()).then_some(Self {
            pairs,
            given,
            hypotheses,
        }))
    }

    /// A hypothesis that fits, and clearly better than both `error` and a camera at rest.
    ///
    /// Without the second demand, poses that are simply bad would be improved by any hypothesis
    /// that makes their motion vanish.
    fn clearly_better(&self, error: f64) -> Option<Scored> {
        let error_at_rest = median(self.pairs.iter().map(|pair| pair.error_at_rest).collect());
        let error_to_beat = error.min(error_at_rest) / CLEARLY_WORSE;
        if error_to_beat <= NEGLIGIBLE_ERROR {
            return None;
        }
        let best = self.best();
        (best.error <= error_to_beat && best.error <= LARGEST_FITTING_ERROR).then_some(best)
    }

    /// Which of two cameras explains the same frames, unless both or neither do.
    fn has_better_camera_than(&self, other: &Self) -> Option<bool> {
        let best = self.best();
        if other.clearly_better(best.error).is_some() {
            return Some(false);
        }
        // Another camera is a simpler explanation than other keys that do no better.
        let needs_other_keys = self.clearly_better(self.score(self.given).error).is_some();
        if needs_other_keys && other.score(other.given).error <= AS_GOOD * best.error {
            return Some(false);
        }
        self.clearly_better(other.best().error).map(|_| true)
    }

    /// The simplest of the hypotheses that are as good as the best.
    fn best(&self) -> Scored {
        let quick_score = |&hypothesis| self.score_on(hypothesis, QUICK_PAIRS, QUICK_POINTS);
        let mut scores: Vec<_> = self.hypotheses.iter().map(quick_score).collect();
        self.sort(&mut scores);
        scores.truncate(FINALISTS);
        for score in &mut scores {
            *score = self.score(score.hypothesis);
        }
        self.sort(&mut scores);
        scores[0]
    }

    /// Puts the hypotheses that are as good as the best first, from the simplest on. The
    /// others follow by their error.
    fn sort(&self, scores: &mut [Scored]) {
        scores.sort_by(|a, b| a.error.total_cmp(&b.error));
        let largest_good_error = AS_GOOD * scores[0].error.max(NEGLIGIBLE_ERROR);
        let good = scores.partition_point(|score| score.error <= largest_good_error);
        scores[..good].sort_by_cached_key(|score| score.hypothesis.complexity(self.given));
    }

    fn score(&self, hypothesis: Hypothesis) -> Scored {
        self.score_on(hypothesis, self.pairs.len(), MOST_POINTS)
    }

    fn score_on(&self, hypothesis: Hypothesis, most_pairs: usize, most_points: usize) -> Scored {
        let pairs: Vec<_> = self.pairs.iter().collect();
        let mut errors = Vec::new();
        for pair in subsample(&pairs, most_pairs) {
            errors.push(pair.error(self.motion(pair, hypothesis), most_points));
        }
        let error = median(errors);
        Scored { hypothesis, error }
    }

    /// What takes a point from the first camera's frame to the second's, in the manifest's unit of
    /// depth. Larger depth has the same effect as a shorter translation.
    fn motion(&self, pair: &FramePair, hypothesis: Hypothesis) -> Pose {
        let read_again = |FramePose { delivered, list }| {
            let stored = delivered.stored_as(self.given.convention, self.given.axes);
            let stored = hypothesis.order.read(stored, list);
            stored.delivered_from(hypothesis.convention, hypothesis.axes)
        };
        let motion = read_again(pair.second_pose).inverse() * read_again(pair.first_pose);
        motion.with_translation_scaled(1.0 / hypothesis.depth_factor)
    }
}

/// A pose task, a depth task of the same view, and the camera that they are tried with.
#[derive(Clone, Copy)]
struct PoseTasks {
    pose: TaskId,
    depth: TaskId,
    camera_choice: CameraChoice,
}

/// The pose of one frame.
#[derive(Clone, Copy)]
struct FramePose {
    /// As the manifest delivers it.
    delivered: Pose,
    /// Its numbers, if it is stored with a quaternion.
    list: Option<PoseList>,
}

struct PosedDepth {
    depth: DepthMap,
    pose: FramePose,
}

impl PosedDepth {
    fn read(checked: &CheckedSamples<'_>, tasks: PoseTasks, sample: SampleId) -> Option<Self> {
        if !checked.has(sample, &[tasks.pose, tasks.depth]) {
            return None;
        }
        let reader = SampleReader::new(checked.dataset, sample);
        let stored = reader.stored(tasks.pose).ok()?;
        let pose = FramePose {
            delivered: Pose::from_matrix(&reader.values(tasks.pose).ok()?.to_f64().ok()?),
            list: stored.and_then(|stored| list_in(stored, checked.dataset.task(tasks.pose))),
        };
        let depth = DepthMap::read(&reader, tasks.depth, tasks.camera_choice)?;
        pose.delivered.is_finite().then_some(Self { depth, pose })
    }
}

struct FramePair {
    /// What the first frame sees, in the frame of its camera.
    points: Vec<DVec3>,
    second_depth: DepthMap,
    first_pose: FramePose,
    second_pose: FramePose,
    /// The error of a camera that is taken to stand still.
    error_at_rest: f64,
}

impl FramePair {
    /// The pair that starts at a sample, unless it cannot be read or tells nothing.
    fn read(checked: &CheckedSamples<'_>, tasks: PoseTasks, sample: SampleId) -> Option<Self> {
        let first = PosedDepth::read(checked, tasks, sample)?;
        let pixels = grid(first.depth.size, GRID_SIDE).into_iter();
        let points: Vec<_> = pixels.filter_map(|at| first.depth.point(at)).collect();
        if points.len() < FEWEST_POINTS {
            return None;
        }

        let mut found = None;
        for offset in OFFSETS {
            let later = checked.later_frame(sample, offset);
            let Some(second) = later.and_then(|later| PosedDepth::read(checked, tasks, later))
            else {
                break;
            };
            let pair = Self::new(subsample(&points, MOST_POINTS), first.pose, second);
            let has_changed_amply = pair.error_at_rest >= AMPLE_CHANGE;
            found = Some(pair);
            if has_changed_amply {
                break;
            }
        }
        found.filter(|pair| pair.error_at_rest >= LEAST_CHANGE && pair.error_at_rest != FAILED)
    }

    fn new(points: Vec<DVec3>, first_pose: FramePose, second: PosedDepth) -> Self {
        let mut pair = Self {
            points,
            second_depth: second.depth,
            first_pose,
            second_pose: second.pose,
            error_at_rest: FAILED,
        };
        pair.error_at_rest = pair.error(DMat3::IDENTITY.into(), MOST_POINTS);
        pair
    }

    /// The median share by which some points, after `motion`, miss the second frame's depth.
    fn error(&self, motion: Pose, most_points: usize) -> f64 {
        let points = subsample(&self.points, most_points);
        let mut errors = Vec::new();
        for &point in &points {
            let moved = motion.apply(point);
            if let Some(depth) = self.second_depth.depth_towards(moved) {
                errors.push((moved.z - depth).abs() / depth);
            }
        }
        if (errors.len() as f64) < LEAST_OVERLAP * points.len() as f64 {
            return FAILED;
        }
        median(errors)
    }
}

/// The numbers of a pose as a list: `tx ty tz qx qy qz qw`.
type PoseList = [f64; 7];

/// The numbers that a task selects from a stored array, if they are seven.
fn list_in(mut stored: Array, task: &Task) -> Option<PoseList> {
    let storage = task.storage();
    if let Some(selection) = &storage.selection {
        stored = selection.apply(stored, false, &storage.limits).ok()?;
    }
    stored.to_vec().ok()?.try_into().ok()
}

/// Where w is among the four numbers that the manifest takes for `qx qy qz qw`.
#[derive(Clone, Copy, PartialEq)]
enum QuaternionOrder {
    AsGiven,
    ScalarFirst,
    /// It was stored last, and `select` has moved it as if it were first.
    ScalarThird,
}

impl QuaternionOrder {
    /// Those that are worth a try, if the task's files hold lists.
    fn all_for(task: &Task) -> Vec<Self> {
        let mut orders = vec![Self::AsGiven, Self::ScalarFirst];
        orders.extend(task.spec().select.as_ref().map(|_| Self::ScalarThird));
        orders
    }

    /// The `select` that reads a list in this order.
    fn selection(self) -> [usize; 7] {
        match self {
            Self::AsGiven => [0, 1, 2, 3, 4, 5, 6],
            Self::ScalarFirst => [0, 1, 2, 4, 5, 6, 3],
            Self::ScalarThird => [0, 1, 2, 6, 3, 4, 5],
        }
    }

    /// `stored` with the rotation that its `list` has in this order.
    fn read(self, stored: Pose, list: Option<PoseList>) -> Pose {
        let Some(list) = list.filter(|_| self != Self::AsGiven) else {
            return stored;
        };
        let [_, _, _, mut quaternion @ ..] = self.selection().map(|index| list[index]);
        vector::normalize(&mut quaternion);
        Pose::from_quaternion(stored.translation, quaternion)
    }

    /// Adds the `select` that takes the place of the task's own.
    fn advise(self, task: &Task, advice: &mut Advice) {
        let given = task.spec().select.as_deref().unwrap_or_default();
        let stored_index = |index: usize| given.get(index).copied().unwrap_or(index);
        let spec = TaskSpec {
            select: Some(self.selection().map(stored_index).into()),
            ..TaskSpec::default()
        };
        advice.set(task, &spec);
    }
}

/// The task whose `scale` is to change, if depth and poses are in different units.
#[derive(Clone, Copy)]
enum Rescaled<'a> {
    Depth(&'a Task),
    Pose(&'a Task),
}

impl<'a> Rescaled<'a> {
    /// The depth, if its `scale` alone decides its unit, and otherwise the pose.
    fn choose(graph: &'a Graph, tasks: PoseTasks) -> Self {
        let depth = &graph.tasks[source_of(graph, tasks.depth)];
        let units = &depth.storage().units;
        let has_only_a_scale =
            units.offset.is_empty() && units.valid_range.is_none() && units.clip.is_none();
        if has_only_a_scale && !depth.is_derived() {
            Self::Depth(depth)
        } else {
            Self::Pose(&graph.tasks[tasks.pose])
        }
    }

    /// What depth may have to be multiplied by. The first is 1.
    fn factors(self) -> Vec<f64> {
        let mut candidates = POWERS_OF_TEN.to_vec();
        if let Self::Depth(depth) = self {
            candidates.extend(USUAL_SCALES.map(|usual| usual / scale_of(depth)));
        }
        let mut factors = vec![1.0];
        for candidate in candidates {
            let is_same = |factor: &f64| (candidate / factor - 1.0).abs() < ROUNDING;
            if !factors.iter().any(is_same) {
                factors.push(candidate);
            }
        }
        factors
    }

    /// Adds the `scale` that has the effect of multiplying depth by `factor`.
    fn advise(self, factor: f64, advice: &mut Advice) {
        let (task, scale) = match self {
            Self::Depth(depth) => (depth, scale_of(depth) * factor),
            Self::Pose(pose) => (pose, scale_of(pose) / factor),
        };
        let spec = TaskSpec {
            scale: Some(vec![scale]),
            ..TaskSpec::default()
        };
        advice.set(task, &spec);
    }
}

/// The task that a depth has its unit from: the distance along the rays that it is derived from,
/// or else itself.
fn source_of(graph: &Graph, depth: TaskId) -> TaskId {
    let distance = graph.tasks[depth].representation().distance_along_rays();
    let distance = distance.and_then(|name| graph.find(name).ok());
    distance.unwrap_or(depth)
}

fn scale_of(task: &Task) -> f64 {
    task.scale().first().copied().unwrap_or(1.0)
}
