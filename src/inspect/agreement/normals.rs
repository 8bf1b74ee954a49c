//! Whether normals stand upright on the surface that depth describes.

use glam::{DMat3, DVec3};

use super::advice::Advice;
use super::depth_map::{DepthMap, Lens, depth_tasks};
use super::pixels::{Image, grid};
use super::trial::{Trial, median};
use crate::dataset::{SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::{Axes, Point, Warp};
use crate::inspect::findings::FindingsBuilder;
use crate::task::Task;
use crate::wording::counted;

const TITLE: &str = "normals disagree with depth";

const GRID_SIDE: usize = 24;
/// A slope is measured over this many pixels of the depth map to each side, which smooths a
/// sensor's noise.
const REACH: usize = 2;
/// Normals whose length is further from 1 have the wrong scale, which is another warning.
const LENGTH_TOLERANCE: f64 = 0.25;

/// A reading is as good as the best if its mean angle is at most this many degrees larger.
const AS_GOOD: f64 = 2.0;
/// Two readings tie if one axis is never used. More do if all surfaces face along one axis, which
/// says too little.
const MOST_TIES: usize = 2;
/// Two readings are compared on the pixels where they are this many degrees apart.
const APART: f64 = 30.0;
/// With fewer such pixels, a wrong reading may fit by chance.
const FEWEST_PIXELS: usize = 32;
/// On those pixels, a reading fits if its median angle is at most this many degrees.
const LARGEST_FITTING_ANGLE: f64 = 35.0;
/// The manifest's reading is clearly worse if its median angle there is this many times as large.
const CLEARLY_WORSE: f64 = 2.0;

/// One pixel's normal from both tasks, at unit length.
#[derive(Clone, Copy)]
struct Pixel {
    /// In the axes that it is stored in.
    stored: DVec3,
    from_depth: DVec3,
}

/// A value of `axes`, and how well it fits.
#[derive(Clone, Copy)]
struct Reading {
    axes: Axes,
    to_rdf: DMat3,
    /// The mean, and not the median, since most of an image may be one floor that fits many axes.
    mean_angle: f64,
}

impl Reading {
    fn new(axes: Axes, pixels: &[Pixel]) -> Self {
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
    trial: &Trial<'_>,
    view: Option<&str>,
    notes: &mut FindingsBuilder,
) -> Result<()> {
    let graph = &trial.dataset.graph;
    for (normals, task) in graph.tasks.entries() {
        if task.view() == view && are_stored_in_camera_frame(task) {
            for depth in depth_tasks(graph, view) {
                check_tasks(trial, normals, depth, notes)?;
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
    trial: &Trial<'_>,
    normals: TaskId,
    depth: TaskId,
    notes: &mut FindingsBuilder,
) -> Result<()> {
    let samples = trial.spread(|sample| trial.has(sample, &[normals, depth]));
    let per_sample = trial.measure(&samples, |sample| {
        read_pixels(trial, sample, normals, depth)
    })?;
    let pixels = per_sample.concat();
    if pixels.len() < FEWEST_PIXELS {
        return Ok(());
    }
    let task = trial.dataset.task(normals);
    let given = Reading::new(given_axes(task), &pixels);
    let Some(better) = clearly_better(&given, &pixels) else {
        return Ok(());
    };

    let item = format!(
        "task {:?}: in {}, they are off the surface of {:?} by a mean of {:.0}°, and by {:.0}° \
         with other axes",
        task.name(),
        counted(per_sample.len(), "sample"),
        trial.dataset.graph.name(depth),
        given.mean_angle,
        better.mean_angle,
    );
    let mut advice = Advice::default();
    advice.set_word(task, "axes", better.axes);
    notes.warn(TITLE, &advice.to_string(), item);
    Ok(())
}

/// Normals without `axes` are delivered as they are stored, so they count as `rdf`.
fn given_axes(task: &Task) -> Axes {
    task.representation().stored_axes().unwrap_or_default()
}

fn clearly_better(given: &Reading, pixels: &[Pixel]) -> Option<Reading> {
    if given.mean_angle <= AS_GOOD {
        return None;
    }
    let mut readings: Vec<_> = Axes::all().map(|axes| Reading::new(axes, pixels)).collect();
    readings.sort_by(|a, b| a.mean_angle.total_cmp(&b.mean_angle));
    let largest_good_angle = readings[0].mean_angle + AS_GOOD;
    readings.retain(|reading| reading.mean_angle <= largest_good_angle);
    if given.mean_angle <= largest_good_angle || readings.len() > MOST_TIES {
        return None;
    }
    // Nearly every dataset has x to the right, so that decides a tie.
    let has_x_to_the_right = |reading: &&Reading| reading.to_rdf.x_axis.x > 0.0;
    let best = *readings
        .iter()
        .find(has_x_to_the_right)
        .unwrap_or(&readings[0]);
    wins_where_they_differ(&best, given, pixels).then_some(best)
}

fn wins_where_they_differ(best: &Reading, given: &Reading, pixels: &[Pixel]) -> bool {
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
    trial: &Trial<'_>,
    sample: SampleId,
    normals: TaskId,
    depth: TaskId,
) -> Option<Vec<Pixel>> {
    let reader = SampleReader::new(trial.dataset, sample);
    let map = DepthMap::read(&reader, depth, Lens::AsGiven)?;
    let image = Image::<3>::new(reader.values(normals).ok()?)?;
    let fit = Warp::resize(map.stored_size, image.size);
    let to_stored = given_axes(trial.dataset.task(normals)).to_rdf().transpose();

    let mut pixels = Vec::new();
    for place in grid(map.size, GRID_SIDE) {
        let [x, y] = map.stored_position(place);
        let [x, y] = fit.apply(x, y);
        if let Some(normal) = image.nearest(x, y).map(DVec3::from)
            && (normal.length() - 1.0).abs() <= LENGTH_TOLERANCE
            && let Some(from_depth) = surface_normal(&map, place)
        {
            let stored = to_stored * normal.normalize();
            pixels.push(Pixel { stored, from_depth });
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
