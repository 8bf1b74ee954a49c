//! Whether normals stand upright on the surface that depth describes.

use glam::{DMat3, DVec3};

use super::sampling::{
    CameraChoice, CheckedSamples, DepthMap, LazyImage, depth_tasks, grid, median,
};
use crate::dataset::{SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::{Axes, Point, Warp};
use crate::inspect::findings::{Advice, FindingsBuilder};
use crate::task::Task;
use crate::wording::counted;

const TITLE: &str = "normals disagree with depth";

const GRID_SIDE: usize = 24;
/// A slope is measured over this many pixels of the depth map to each side, which smooths a
/// sensor's noise.
const REACH: usize = 2;
/// Normals whose length is further from 1 have the wrong scale, which is another warning.
const LENGTH_TOLERANCE: f64 = 0.25;

/// A hypothesis is as good as the best if its mean angle is at most this many degrees larger.
const AS_GOOD: f64 = 2.0;
/// Two hypotheses tie if one axis is never used. More do if all surfaces face along one axis, which
/// says too little.
const MOST_TIES: usize = 2;
/// Two hypotheses are compared on the pixels where they are this many degrees apart.
const APART: f64 = 30.0;
/// With fewer such pixels, a wrong hypothesis may fit by chance.
const FEWEST_PIXELS: usize = 32;
/// On those pixels, a hypothesis fits if its median angle is at most this many degrees.
const LARGEST_FITTING_ANGLE: f64 = 35.0;
/// The given axes are clearly worse if their median angle there is this many times as large.
const CLEARLY_WORSE: f64 = 2.0;

/// One pixel's normal from both tasks, at unit length.
#[derive(Clone, Copy)]
struct NormalPair {
    /// In the axes that it is stored in.
    stored: DVec3,
    from_depth: DVec3,
}

/// A value of `axes`, and how well it fits.
#[derive(Clone, Copy)]
struct Hypothesis {
    axes: Axes,
    to_rdf: DMat3,
    /// The mean, and not the median, since most of an image may be one floor that fits many axes.
    mean_angle: f64,
}

impl Hypothesis {
    fn new(axes: Axes, pixels: &[NormalPair]) -> Self {
        let to_rdf = axes.to_rdf();
        let mut sum = 0.0;
        for pixel in pixels {
            sum += angle(to_rdf * pixel.stored, pixel.from_depth);
        }
        Self {
            axes,
            to_rdf,
            mean_angle: sum / pixels.len() as f64,
        }
    }
}

pub(super) fn check(
    checked: &CheckedSamples<'_>,
    view: Option<&str>,
    findings: &mut FindingsBuilder,
) -> Result<()> {
    let graph = &checked.dataset.graph;
    for (normals, task) in graph.tasks.entries() {
        if task.view() == view && are_stored_in_camera_frame(task) {
            for depth in depth_tasks(graph, view) {
                check_tasks(checked, normals, depth, findings)?;
            }
        }
    }
    Ok(())
}

fn are_stored_in_camera_frame(task: &Task) -> bool {
    let geometry = task.geometry();
    let is_mirrored_by_flips = geometry.signed_channels() == (Some(0), Some(1));
    geometry.is_unit_length() && is_mirrored_by_flips && !task.is_derived()
}

fn check_tasks(
    checked: &CheckedSamples<'_>,
    normals: TaskId,
    depth: TaskId,
    findings: &mut FindingsBuilder,
) -> Result<()> {
    let samples = checked.choose(|sample| checked.has(sample, &[normals, depth]));
    let per_sample = checked.measure(&samples, |sample| {
        read_pixels(checked, sample, normals, depth)
    })?;
    let pixels = per_sample.concat();
    if pixels.len() < FEWEST_PIXELS {
        return Ok(());
    }
    let task = checked.dataset.task(normals);
    let given = Hypothesis::new(given_axes(task), &pixels);
    let Some(better) = clearly_better(&given, &pixels) else {
        return Ok(());
    };

    let item = format!(
        "task {:?}: in {}, they are off the surface of {:?} by a mean of {:.0}°, and by {:.0}° \
         with other axes",
        task.name(),
        counted(per_sample.len(), "sample"),
        checked.dataset.graph.name(depth),
        given.mean_angle,
        better.mean_angle,
    );
    let mut advice = Advice::default();
    advice.set_own_key(task, "axes", better.axes);
    findings.warn(TITLE, &advice.to_string(), item);
    Ok(())
}

/// Normals without `axes` are delivered as they are stored, so they count as `rdf`.
fn given_axes(task: &Task) -> Axes {
    task.representation().stored_axes().unwrap_or_default()
}

fn clearly_better(given: &Hypothesis, pixels: &[NormalPair]) -> Option<Hypothesis> {
    if given.mean_angle <= AS_GOOD {
        return None;
    }
    let mut hypotheses: Vec<_> = Axes::all()
        .map(|axes| Hypothesis::new(axes, pixels))
        .collect();
    hypotheses.sort_by(|a, b| a.mean_angle.total_cmp(&b.mean_angle));
    let largest_good_angle = hypotheses[0].mean_angle + AS_GOOD;
    hypotheses.retain(|hypothesis| hypothesis.mean_angle <= largest_good_angle);
    if given.mean_angle <= largest_good_angle || hypotheses.len() > MOST_TIES {
        return None;
    }
    // Nearly every dataset has x to the right, so that decides a tie.
    let has_x_to_the_right = |hypothesis: &&Hypothesis| hypothesis.to_rdf.x_axis.x > 0.0;
    let best = *hypotheses
        .iter()
        .find(has_x_to_the_right)
        .unwrap_or(&hypotheses[0]);
    wins_where_they_differ(&best, given, pixels).then_some(best)
}

fn wins_where_they_differ(best: &Hypothesis, given: &Hypothesis, pixels: &[NormalPair]) -> bool {
    let mut best_angles = Vec::new();
    let mut given_angles = Vec::new();
    for pixel in pixels {
        let best_normal = best.to_rdf * pixel.stored;
        let given_normal = given.to_rdf * pixel.stored;
        if angle(best_normal, given_normal) >= APART {
            best_angles.push(angle(best_normal, pixel.from_depth));
            given_angles.push(angle(given_normal, pixel.from_depth));
        }
    }
    if best_angles.len() < FEWEST_PIXELS {
        return false;
    }
    let best_angle = median(best_angles);
    best_angle <= LARGEST_FITTING_ANGLE && median(given_angles) >= CLEARLY_WORSE * best_angle
}

/// The pixels of a grid at which both tasks have data, if there are any.
fn read_pixels(
    checked: &CheckedSamples<'_>,
    sample: SampleId,
    normals: TaskId,
    depth: TaskId,
) -> Option<Vec<NormalPair>> {
    let reader = SampleReader::new(checked.dataset, sample);
    let map = DepthMap::read(&reader, depth, CameraChoice::AsGiven)?;
    let image = LazyImage::<3>::new(reader.values(normals).ok()?)?;
    let to_normals = Warp::resize(map.stored_size, image.size);
    let to_stored = given_axes(checked.dataset.task(normals))
        .to_rdf()
        .transpose();

    let mut pixels = Vec::new();
    for place in grid(map.size, GRID_SIDE) {
        let [x, y] = map.stored_position(place);
        let [x, y] = to_normals.apply(x, y);
        if let Some(normal) = image.nearest(x, y).map(DVec3::from)
            && (normal.length() - 1.0).abs() <= LENGTH_TOLERANCE
            && let Some(from_depth) = surface_normal(&map, place)
        {
            let stored = to_stored * normal.normalize();
            pixels.push(NormalPair { stored, from_depth });
        }
    }
    (!pixels.is_empty()).then_some(pixels)
}

/// The normal of the surface around a pixel. It faces the camera.
fn surface_normal(map: &DepthMap, place: Point) -> Option<DVec3> {
    let Point { x, y } = place;
    let point = |x, y| map.point(Point { x, y });
    let across = point(x + REACH, y)? - point(x.checked_sub(REACH)?, y)?;
    let down = point(x, y + REACH)? - point(x, y.checked_sub(REACH)?)?;
    let normal = down.cross(across).normalize();
    let away_from_camera = normal.dot(map.point(place)?);
    away_from_camera
        .is_finite()
        .then(|| normal * -away_from_camera.signum())
}

/// The angle between two unit vectors, in degrees.
fn angle(a: DVec3, b: DVec3) -> f64 {
    a.dot(b).clamp(-1.0, 1.0).acos().to_degrees()
}
