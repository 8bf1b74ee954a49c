//! Polygons: which pixels they cover, and what is left of them inside an image after a warp.
//!
//! Their corners are measured from the image's corner, so that pixel i spans i to i + 1.

use glam::{DVec2, DVec3, dvec3};

use super::runs::{Run, Runs};
use super::{Size, Warp};
use crate::error::{Error, ErrorKind, Result};

pub(crate) type Polygon = Vec<[f64; 2]>;

/// COCO draws outlines on a grid that is this many times as fine as the pixels.
const FINE: i64 = 5;
/// A pixel's centre lies between this line of the fine grid and the next.
const BEFORE_CENTRE: i64 = 2;
/// How often the outline of one object may cross the centre of a column.
const MOST_CROSSINGS: usize = 1 << 22;

/// The columns of the pixels that pycocotools gives for these parts of one object.
pub(crate) fn fill(parts: &[Polygon], size: Size) -> Result<Runs> {
    // It truncates, as the cast in C does.
    let on_grid = |corner: &[f64; 2]| corner.map(|it| (FINE as f64 * it + 0.5) as i64);
    let mut runs = Vec::new();
    let mut crossings = Vec::new();
    for part in parts {
        crossings.clear();
        let corners = part.iter().map(on_grid);
        for edge in corners.clone().zip(corners.cycle().skip(1)) {
            add_crossings(edge.into(), size, &mut crossings);
            if crossings.len() + 2 * runs.len() > MOST_CROSSINGS {
                let cause = format!("a polygon crosses columns over {MOST_CROSSINGS} times");
                return Err(Error::new(ErrorKind::Limit, cause).with_help("store it as runs"));
            }
        }
        crossings.sort_unstable();
        runs.extend(crossings.as_chunks().0.iter().map(|&[from, to]| Run {
            line: (from >> 32) as u32,
            start: from as u32,
            end: to as u32,
        }));
    }
    Ok(Runs::union(runs))
}

/// Notes the column and the row of each place where an edge crosses the centre of a column.
///
/// An edge is a point for each step along its longer axis, with the other coordinate rounded. Only
/// the points beside a centre are computed, so the cost does not grow with an edge's length.
fn add_crossings(mut ends: [[i64; 2]; 2], size: Size, crossings: &mut Vec<u64>) {
    let [across, down] = [0, 1].map(|axis| (ends[1][axis] - ends[0][axis]).abs());
    let (longer, other) = if across >= down { (0, 1) } else { (1, 0) };
    ends.sort_unstable_by_key(|end| end[longer]);
    let [from, to] = ends;
    let steps = across.max(down);
    let slope = (to[other] - from[other]) as f64 / steps as f64;
    let rounded = |step: i64| (from[other] as f64 + slope * step as f64 + 0.5) as i64;
    let first_from = |fine: i64| (fine - BEFORE_CENTRE + FINE - 1).div_euclid(FINE);

    let [first, end] = [from[0].min(to[0]), from[0].max(to[0])].map(first_from);
    for column in first.max(0)..end.min(size.width as i64) {
        let before = FINE * column + BEFORE_CENTRE;
        let top = if longer == 0 {
            rounded(before - from[0]).min(rounded(before - from[0] + 1))
        } else {
            let has_crossed = |step| (rounded(step) > before) == (slope > 0.0);
            let estimate = ((before - from[0]) as f64 + 0.5) / slope;
            let mut step = (estimate as i64).clamp(1, steps);
            while step > 1 && has_crossed(step - 1) {
                step -= 1;
            }
            while step < steps && !has_crossed(step) {
                step += 1;
            }
            from[1] + step - 1
        };
        let row = first_from(top).clamp(0, size.height as i64);
        crossings.push((column as u64) << 32 | row as u64);
    }
}

/// x0, y0, x1 and y1 of the box around some points, if there are any.
pub(crate) fn corners_around(points: impl IntoIterator<Item = [f64; 2]>) -> Option<[f64; 4]> {
    let boxes = points.into_iter().map(|[x, y]| [x, y, x, y]);
    boxes.reduce(|all, [x, y, ..]| [all[0].min(x), all[1].min(y), all[2].max(x), all[3].max(y)])
}

/// The polygon of a box.
pub(crate) fn rectangle([left, top, right, bottom]: [f64; 4]) -> Polygon {
    vec![[left, top], [right, top], [right, bottom], [left, bottom]]
}

/// The same polygon with a corner every few pixels, so that its sides can bend.
pub(crate) fn subdivided(polygon: &[[f64; 2]]) -> Polygon {
    const SPACING: f64 = 4.0;
    const MOST_PARTS: f64 = 64.0;
    let mut corners = Vec::new();
    for (&from, &to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
        let [from, to] = [from, to].map(DVec2::from);
        let parts = (from.distance(to) / SPACING).ceil().clamp(1.0, MOST_PARTS);
        corners.extend((0..parts as u32).map(|it| from.lerp(to, f64::from(it) / parts).to_array()));
    }
    corners
}

pub(crate) fn area(polygon: &[[f64; 2]]) -> f64 {
    let edges = polygon.iter().zip(polygon.iter().cycle().skip(1));
    let twice: f64 = edges
        .map(|(from, to)| (from[0] - to[0]) * (from[1] + to[1]))
        .sum();
    twice.abs() / 2.0
}

/// Where a corner goes, before it is divided by its third coordinate.
fn homogeneous(warp: &Warp, [x, y]: [f64; 2]) -> DVec3 {
    let moved = warp.matrix * dvec3(x - 0.5, y - 0.5, 1.0);
    moved + dvec3(0.5, 0.5, 0.0) * moved.z
}

/// Where a corner goes, unless that is behind the camera.
pub(crate) fn warped_corner(warp: &Warp, corner: [f64; 2]) -> Option<[f64; 2]> {
    let moved = homogeneous(warp, corner);
    (moved.z > 0.0).then(|| [moved.x / moved.z, moved.y / moved.z])
}

/// The part of a polygon that `warp` takes into an image of `size`, by Sutherland and Hodgman's
/// method. What lies behind the camera is outside one of two opposite sides.
pub(crate) fn warped_into(polygon: &[[f64; 2]], warp: &Warp, size: Size) -> Polygon {
    let (width, height) = (size.width as f64, size.height as f64);
    let mut corners = Vec::from_iter(polygon.iter().map(|&it| homogeneous(warp, it)));
    for side in [
        DVec3::X,
        DVec3::Y,
        dvec3(-1.0, 0.0, width),
        dvec3(0.0, -1.0, height),
    ] {
        if corners.iter().all(|&corner| side.dot(corner) >= 0.0) {
            continue;
        }
        let mut kept = Vec::with_capacity(corners.len() + 2);
        for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            let (before, after) = (side.dot(from), side.dot(to));
            kept.extend((before >= 0.0).then_some(from));
            if (before >= 0.0) != (after >= 0.0) {
                kept.push(from + (to - from) * (before / (before - after)));
            }
        }
        corners = kept;
    }
    let place = |it: DVec3| {
        [
            (it.x / it.z).clamp(0.0, width),
            (it.y / it.z).clamp(0.0, height),
        ]
    };
    corners.into_iter().map(place).collect()
}
