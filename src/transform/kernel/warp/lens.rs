//! A lens at one end of a [`Mapping`](super::Mapping), which bends the rows that are otherwise
//! straight lines in the source.

use std::ops::Range;

use glam::{DMat3, DVec3, dvec3};

use crate::geometry::{LensMap, Size};
use crate::runtime::simd::vectorized;

#[derive(Clone, Debug)]
pub(super) enum LensEnd {
    /// The matrices lead to undistorted pixels, and the lens on into a source of this size.
    Source(LensMap, Size),
    /// The result is the stored image, and the matrices start from its undistorted pixels.
    Result(LensMap),
}

/// The places in the source of the pixels in one row of the result. Padding has NaN in `xs`.
pub(super) struct Places<'a> {
    pub xs: &'a mut [f64],
    pub ys: &'a mut [f64],
}

/// Fills `places` with the stored pixels that the `columns` of row `y` show.
pub(super) fn through_source_lens(
    (lens, size): (LensMap, Size),
    to_source: DMat3,
    (columns, y): (&[f64], usize),
    places: Places<'_>,
) {
    let to_rays = lens.camera.matrix().inverse() * to_source;
    let line = [to_rays * dvec3(0.0, y as f64, 1.0), to_rays.x_axis];
    let is_affine = line[1].z == 0.0;
    let bend = match (lens.distortion.is_fisheye(), is_affine) {
        (false, true) => bend_line::<false, true>,
        (false, false) => bend_line::<false, false>,
        (true, true) => bend_line::<true, true>,
        (true, false) => bend_line::<true, false>,
    };
    bend(lens, size, line, columns, places);
}

fn bend_line<const IS_FISHEYE: bool, const IS_AFFINE: bool>(
    lens: LensMap,
    size: Size,
    [origin, step]: [DVec3; 2],
    columns: &[f64],
    Places { xs, ys }: Places<'_>,
) {
    let (right, bottom) = (size.width as f64 - 0.5, size.height as f64 - 0.5);
    let of_row = 1.0 / origin.z;
    vectorized!(
        for ((out_x, out_y), &column) in xs.iter_mut().zip(ys).zip(columns) {
            let scale = if IS_AFFINE {
                of_row
            } else {
                1.0 / (origin.z + step.z * column)
            };
            let ray = [
                (origin.x + step.x * column) * scale,
                (origin.y + step.y * column) * scale,
            ];
            let [x, y] = lens.pixel_of::<IS_FISHEYE>(ray);
            let is_seen = (x >= -0.5) & (x < right) & (y >= -0.5) & (y < bottom);
            *out_x = if is_seen { x } else { f64::NAN };
            *out_y = y;
        }
    );
}

/// Fills `places` with where the whole stored row `y` lies in an undistorted source.
pub(super) fn through_result_lens(
    lens: &LensMap,
    to_source: DMat3,
    borders: &[DVec3],
    y: usize,
    Places { xs, ys }: Places<'_>,
) {
    let rays = lens.rays_of_row(y, xs.len());
    for ((out_x, out_y), ray) in xs.iter_mut().zip(ys).zip(rays) {
        let [x, y] = lens.camera.project(ray);
        let pixel = dvec3(x, y, 1.0);
        let is_seen = borders.iter().all(|border| border.dot(pixel) >= 0.0);
        let source = to_source * pixel;
        *out_x = if is_seen {
            source.x / source.z
        } else {
            f64::NAN
        };
        *out_y = source.y / source.z;
    }
}

/// Adds the runs of `columns` that are no padding. `xs` has a place for each column of the row.
pub(super) fn find_runs(xs: &[f64], columns: Range<usize>, runs: &mut Vec<Range<usize>>) {
    let xs = &xs[columns.clone()];
    let gaps = vectorized!(xs.iter().fold(0, |any, x| any | u64::from(x.is_nan())));
    if gaps == 0 {
        return runs.push(columns);
    }
    let mut start = columns.start;
    for run in xs.chunk_by(|a, b| a.is_nan() == b.is_nan()) {
        if !run[0].is_nan() {
            runs.push(start..start + run.len());
        }
        start += run.len();
    }
}
