//! Whether poses carry the depth of one frame onto that of a later one.

mod pair;
mod quaternion;
mod units;

use super::advice::Advice;
use super::depth_map::{Lens, depth_tasks};
use super::trial::{Trial, evenly, median};
use crate::dataset::Graph;
use crate::error::Result;
use crate::geometry::{Axes, Convention, Pose};
use crate::inspect::findings::FindingsBuilder;
use crate::task::Task;
use crate::wording::counted;
use pair::{FramePose, MOST_POINTS, Pair, Tasks};
use quaternion::Order;
use units::Rescaled;

const TITLE: &str = "poses disagree with depth";

/// A miss below this share of the depth is rounding, and counts as this much.
const NEGLIGIBLE_MISS: f64 = 0.0005;
/// A reading fits if it misses by at most this share of the depth.
const LARGEST_FITTING_MISS: f64 = 0.03;
/// A reading is as good as the best if it misses by at most this many times as much.
const AS_GOOD: f64 = 1.4;
/// A reading is clearly worse than another if it misses by this many times as much.
const CLEARLY_WORSE: f64 = 2.0;

/// There are up to 2,000 readings, so they are first tried on a few points of a few pairs. The best
/// of them are then tried on all.
const QUICK_PAIRS: usize = 5;
const QUICK_POINTS: usize = 40;
const FINALISTS: usize = 32;

/// The axes that a tie is decided for: OpenCV, OpenGL, north-east-down, and a robot's body.
const USUAL_AXES: [&str; 4] = ["rdf", "rub", "frd", "flu"];

/// A way to read the stored poses and depth.
#[derive(Clone, Copy)]
struct Reading {
    convention: Convention,
    axes: Axes,
    order: Order,
    /// What the manifest's depth is multiplied by.
    depth_factor: f64,
}

/// A reading, and the median share by which depth misses with it.
#[derive(Clone, Copy)]
struct Fit {
    reading: Reading,
    miss: f64,
}

/// The pairs of one depth task, and how the manifest reads them.
struct Evidence {
    pairs: Vec<Pair>,
    given: Reading,
    /// All that are tried, the manifest's among them.
    readings: Vec<Reading>,
}

/// Advises other keys for the poses of a view.
///
/// If the camera `may_be_scaled`, it also tells whether the camera is right, where the poses can.
pub(super) fn check(
    trial: &Trial<'_>,
    view: Option<&str>,
    may_be_scaled: bool,
    notes: &mut FindingsBuilder,
) -> Result<Option<bool>> {
    let graph = &trial.dataset.graph;
    let mut is_camera_right = None;
    for (pose, task) in graph.tasks.entries() {
        let Some(given) = Reading::given_for(task).filter(|_| task.view() == view) else {
            continue;
        };
        for depth in depth_tasks(graph, view) {
            let tasks = |lens| Tasks { pose, depth, lens };
            let Some(evidence) = Evidence::gather(trial, tasks(Lens::AsGiven), given)? else {
                continue;
            };
            if may_be_scaled
                && is_camera_right.is_none()
                && let Some(scaled) = Evidence::gather(trial, tasks(Lens::ScaledToCentre), given)?
            {
                is_camera_right = evidence.has_better_camera_than(&scaled);
            }
            advise(graph, tasks(Lens::AsGiven), &evidence, notes);
        }
    }
    Ok(is_camera_right)
}

fn advise(graph: &Graph, tasks: Tasks, evidence: &Evidence, notes: &mut FindingsBuilder) {
    let given = evidence.given;
    let given_miss = evidence.fit(given).miss;
    let Some(better) = evidence.clearly_better(given_miss) else {
        return;
    };

    let item = format!(
        "task {:?}: in {} of frames, it carries {:?} onto the other frame with an error of \
         {:.1}%, and of {:.1}% with other keys",
        graph.name(tasks.pose),
        counted(evidence.pairs.len(), "pair"),
        graph.name(tasks.depth),
        100.0 * given_miss,
        100.0 * better.miss,
    );
    let rescaled = Rescaled::choose(graph, tasks);
    let advice = advice(&graph.tasks[tasks.pose], rescaled, given, better.reading);
    notes.warn(TITLE, &advice.to_string(), item);
}

fn advice(pose: &Task, rescaled: Rescaled<'_>, given: Reading, better: Reading) -> Advice {
    let mut advice = Advice::default();
    if better.order != given.order {
        better.order.advise(pose, &mut advice);
    }
    if better.convention != given.convention {
        advice.set_word(pose, "convention", better.convention);
    }
    if better.axes != given.axes {
        advice.set_word(pose, "axes", better.axes);
    }
    if better.depth_factor != given.depth_factor {
        rescaled.advise(better.depth_factor, &mut advice);
    }
    advice
}

impl Reading {
    /// The manifest's reading, if the task has the keys of a pose.
    fn given_for(task: &Task) -> Option<Self> {
        Some(Self {
            convention: task.convention()?,
            axes: task.representation().stored_axes()?,
            order: Order::AsGiven,
            depth_factor: 1.0,
        })
    }

    fn all(orders: &[Order], depth_factors: &[f64]) -> Vec<Self> {
        let mut readings = Vec::new();
        for axes in Axes::all().filter(|axes| axes.is_right_handed()) {
            for convention in [Convention::CameraToWorld, Convention::WorldToCamera] {
                for &order in orders {
                    readings.extend(depth_factors.iter().map(|&depth_factor| Self {
                        convention,
                        axes,
                        order,
                        depth_factor,
                    }));
                }
            }
        }
        readings
    }

    /// How far-fetched it is, for a choice among readings that fit equally well. Each key that has
    /// to change counts, and so do unusual axes.
    fn strangeness(self, given: Self) -> usize {
        let has_other_axes = self.axes != given.axes;
        let oddities = [
            self.convention != given.convention,
            self.depth_factor != given.depth_factor,
            self.order != given.order,
            has_other_axes,
            has_other_axes && !USUAL_AXES.contains(&self.axes.to_string().as_str()),
        ];
        oddities.into_iter().filter(|&is_odd| is_odd).count()
    }
}

impl Evidence {
    /// `None` if no pair of frames tells anything.
    fn gather(trial: &Trial<'_>, tasks: Tasks, given: Reading) -> Result<Option<Self>> {
        let has_both = |sample| trial.has(sample, &[tasks.pose, tasks.depth]);
        let starts_a_pair =
            |sample| has_both(sample) && trial.later_frame(sample, 1).is_some_and(has_both);
        let samples = trial.spread(starts_a_pair);
        let pairs = trial.measure(&samples, |sample| Pair::read(trial, tasks, sample))?;

        let graph = &trial.dataset.graph;
        let orders = if pairs.iter().all(|pair| pair.first_pose.list.is_some()) {
            Order::all_for(&graph.tasks[tasks.pose])
        } else {
            vec![Order::AsGiven]
        };
        let readings = Reading::all(&orders, &Rescaled::choose(graph, tasks).factors());
        Ok((!pairs.is_empty()).then_some(Self {
            pairs,
            given,
            readings,
        }))
    }

    /// A reading that fits, and clearly better than both `miss` and a camera at rest.
    ///
    /// Without the second demand, poses that are simply bad would be improved by any reading that
    /// makes their motion vanish.
    fn clearly_better(&self, miss: f64) -> Option<Fit> {
        let miss_at_rest = median(self.pairs.iter().map(|pair| pair.miss_at_rest).collect());
        let miss_to_beat = miss.min(miss_at_rest) / CLEARLY_WORSE;
        if miss_to_beat <= NEGLIGIBLE_MISS {
            return None;
        }
        let best = self.best();
        (best.miss <= miss_to_beat && best.miss <= LARGEST_FITTING_MISS).then_some(best)
    }

    /// Which of two cameras explains the same frames, unless both or neither do.
    fn has_better_camera_than(&self, other: &Self) -> Option<bool> {
        let best = self.best();
        if other.clearly_better(best.miss).is_some() {
            return Some(false);
        }
        // Another camera is a simpler explanation than other keys that do no better.
        let needs_other_keys = self.clearly_better(self.fit(self.given).miss).is_some();
        if needs_other_keys && other.fit(other.given).miss <= AS_GOOD * best.miss {
            return Some(false);
        }
        self.clearly_better(other.best().miss).map(|_| true)
    }

    /// The least strange of the readings that are as good as the best.
    fn best(&self) -> Fit {
        let quick_fit = |&reading| self.fit_on(reading, QUICK_PAIRS, QUICK_POINTS);
        let mut fits: Vec<_> = self.readings.iter().map(quick_fit).collect();
        self.sort(&mut fits);
        fits.truncate(FINALISTS);
        for fit in &mut fits {
            *fit = self.fit(fit.reading);
        }
        self.sort(&mut fits);
        fits[0]
    }

    /// Puts the readings that are as good as the best first, from the least strange one on. The
    /// others follow by their miss.
    fn sort(&self, fits: &mut [Fit]) {
        fits.sort_by(|a, b| a.miss.total_cmp(&b.miss));
        let largest_good_miss = AS_GOOD * fits[0].miss.max(NEGLIGIBLE_MISS);
        let good = fits.partition_point(|fit| fit.miss <= largest_good_miss);
        fits[..good].sort_by_cached_key(|fit| fit.reading.strangeness(self.given));
    }

    fn fit(&self, reading: Reading) -> Fit {
        self.fit_on(reading, self.pairs.len(), MOST_POINTS)
    }

    fn fit_on(&self, reading: Reading, most_pairs: usize, most_points: usize) -> Fit {
        let pairs: Vec<_> = self.pairs.iter().collect();
        let mut misses = Vec::new();
        for pair in evenly(&pairs, most_pairs) {
            misses.push(pair.miss(self.motion(pair, reading), most_points));
        }
        let miss = median(misses);
        Fit { reading, miss }
    }

    /// What takes a point from the first camera's frame to the second's, in the manifest's unit of
    /// depth. Larger depth has the same effect as a shorter translation.
    fn motion(&self, pair: &Pair, reading: Reading) -> Pose {
        let read_again = |FramePose { delivered, list }| {
            let stored = delivered.stored_as(self.given.convention, self.given.axes);
            let stored = reading.order.read(stored, list);
            stored.delivered_from(reading.convention, reading.axes)
        };
        let motion = read_again(pair.second_pose).inverse() * read_again(pair.first_pose);
        motion.with_translation_scaled(1.0 / reading.depth_factor)
    }
}
