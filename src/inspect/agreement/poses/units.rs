//! Other units that depth may be in, as seen from the poses.

use super::pair::Tasks;
use crate::dataset::{Graph, TaskId};
use crate::inspect::agreement::advice::Advice;
use crate::task::Task;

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

/// The task whose `scale` is to change, if depth and poses are in different units.
#[derive(Clone, Copy)]
pub(super) enum Rescaled<'a> {
    Depth(&'a Task),
    Pose(&'a Task),
}

impl<'a> Rescaled<'a> {
    /// The depth, if its `scale` alone decides its unit, and otherwise the pose.
    pub fn choose(graph: &'a Graph, tasks: Tasks) -> Self {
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
    pub fn factors(self) -> Vec<f64> {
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
    pub fn advise(self, factor: f64, advice: &mut Advice) {
        match self {
            Self::Depth(depth) => advice.set_number(depth, "scale", scale_of(depth) * factor),
            Self::Pose(pose) => advice.set_number(pose, "scale", scale_of(pose) / factor),
        }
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
