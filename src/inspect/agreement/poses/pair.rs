//! Two frames with depth and poses, and how far one's depth misses the other's.

use glam::{DMat3, DVec3};

use super::quaternion::{PoseList, list_in};
use crate::dataset::{SampleId, SampleReader, TaskId};
use crate::geometry::Pose;
use crate::inspect::agreement::depth_map::{DepthMap, Lens};
use crate::inspect::agreement::pixels::grid;
use crate::inspect::agreement::trial::{Trial, evenly, median};

/// The grid is much finer than the number of points that are used, since depth may be sparse.
const GRID_SIDE: usize = 64;
pub(super) const MOST_POINTS: usize = 256;
/// With fewer points than this, a wrong reading may fit by chance.
const FEWEST_POINTS: usize = 32;
/// A motion has failed unless this share of the points land on depth in the other frame.
const LEAST_OVERLAP: f64 = 0.25;
/// The miss of a motion that has failed.
const FAILED: f64 = 1.0;

/// In a video, the next frame differs by less than a sensor's noise. So later frames are tried,
/// until the depth has changed by [`AMPLE_CHANGE`].
const OFFSETS: [i32; 3] = [1, 4, 16];
const AMPLE_CHANGE: f64 = 0.02;
/// A pair whose depth has changed by less than this share tells nothing.
const LEAST_CHANGE: f64 = 0.001;

/// A pose task, a depth task of the same view, and the camera that they are tried with.
#[derive(Clone, Copy)]
pub(super) struct Tasks {
    pub pose: TaskId,
    pub depth: TaskId,
    pub lens: Lens,
}

/// The pose of one frame.
#[derive(Clone, Copy)]
pub(super) struct FramePose {
    /// As the manifest delivers it.
    pub delivered: Pose,
    /// Its numbers, if it is stored with a quaternion.
    pub list: Option<PoseList>,
}

struct Frame {
    depth: DepthMap,
    pose: FramePose,
}

impl Frame {
    fn read(trial: &Trial<'_>, tasks: Tasks, sample: SampleId) -> Option<Self> {
        if !trial.has(sample, &[tasks.pose, tasks.depth]) {
            return None;
        }
        let reader = SampleReader::new(trial.dataset, sample);
        let stored = reader.stored(tasks.pose).ok()?;
        let pose = FramePose {
            delivered: Pose::from_matrix(&reader.values(tasks.pose).ok()?.to_f64().ok()?),
            list: stored.and_then(|stored| list_in(stored, trial.dataset.task(tasks.pose))),
        };
        let depth = DepthMap::read(&reader, tasks.depth, tasks.lens)?;
        pose.delivered.is_finite().then_some(Self { depth, pose })
    }
}

pub(super) struct Pair {
    /// What the first frame sees, in the frame of its camera.
    points: Vec<DVec3>,
    second_depth: DepthMap,
    pub first_pose: FramePose,
    pub second_pose: FramePose,
    /// The miss of a camera that is taken to stand still.
    pub miss_at_rest: f64,
}

impl Pair {
    /// The pair that starts at a sample, unless it cannot be read or tells nothing.
    pub fn read(trial: &Trial<'_>, tasks: Tasks, sample: SampleId) -> Option<Self> {
        let first = Frame::read(trial, tasks, sample)?;
        let pixels = grid(first.depth.size, GRID_SIDE).into_iter();
        let points: Vec<_> = pixels.filter_map(|at| first.depth.point(at)).collect();
        if points.len() < FEWEST_POINTS {
            return None;
        }

        let mut found = None;
        for offset in OFFSETS {
            let later = trial.later_frame(sample, offset);
            let Some(second) = later.and_then(|later| Frame::read(trial, tasks, later)) else {
                break;
            };
            let pair = Self::new(evenly(&points, MOST_POINTS), first.pose, second);
            let has_changed_amply = pair.miss_at_rest >= AMPLE_CHANGE;
            found = Some(pair);
            if has_changed_amply {
                break;
            }
        }
        found.filter(|pair| pair.miss_at_rest >= LEAST_CHANGE && pair.miss_at_rest != FAILED)
    }

    fn new(points: Vec<DVec3>, first_pose: FramePose, second: Frame) -> Self {
        let mut pair = Self {
            points,
            second_depth: second.depth,
            first_pose,
            second_pose: second.pose,
            miss_at_rest: FAILED,
        };
        pair.miss_at_rest = pair.miss(DMat3::IDENTITY.into(), MOST_POINTS);
        pair
    }

    /// The median share by which some points, after `motion`, miss the second frame's depth.
    pub fn miss(&self, motion: Pose, most_points: usize) -> f64 {
        let points = evenly(&self.points, most_points);
        let mut misses = Vec::new();
        for &point in &points {
            let moved = motion.apply(point);
            if let Some(depth) = self.second_depth.depth_towards(moved) {
                misses.push((moved.z - depth).abs() / depth);
            }
        }
        if (misses.len() as f64) < LEAST_OVERLAP * points.len() as f64 {
            return FAILED;
        }
        median(misses)
    }
}
