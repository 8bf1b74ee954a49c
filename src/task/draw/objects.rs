//! Boxes, outlines and keypoints over a photo.

use image::{Rgb, RgbImage};

use super::fit_to_square;
use super::lettering::PAPER;
use crate::task::Classes;
use crate::transform::MovedObjects;

const LEFT: Rgb<u8> = Rgb([0, 255, 120]);
const RIGHT: Rgb<u8> = Rgb([255, 40, 200]);
const MIDDLE: Rgb<u8> = Rgb([255, 255, 255]);

/// A picture that fits a square of `side`. Of each of `pairs` of keypoints the first is green and
/// the second pink, so that a missed swap shows.
pub(crate) fn objects(
    moved: &MovedObjects,
    classes: &Classes,
    pairs: &[[usize; 2]],
    photo: Option<&RgbImage>,
    side: u32,
) -> RgbImage {
    let (width, height) = (moved.size.width as f64, moved.size.height as f64);
    let mut image = match photo {
        Some(photo) => fit_to_square(photo.clone(), side, false),
        None => {
            let zoomed = |len: f64| ((len * f64::from(side) / width.max(height)) as u32).max(1);
            RgbImage::from_pixel(zoomed(width), zoomed(height), PAPER)
        }
    };
    let (columns, rows) = (image.width() as usize, image.height() as usize);
    let zoom = [columns as f64 / width, rows as f64 / height];
    let mut is_set = vec![false; columns * rows];
    for object in &moved.objects {
        let color = Rgb(classes.colors()[object.class as usize]);
        is_set.fill(false);
        for run in object.mask.iter() {
            let at =
                |position: u32, axis: usize| (f64::from(position) * zoom[axis]).round() as usize;
            for y in at(run.line, 1)..at(run.line + 1, 1) {
                is_set[y * columns..][at(run.start, 0)..at(run.end, 0)].fill(true);
            }
        }
        for (index, pixel) in image.pixels_mut().enumerate().filter(|(it, _)| is_set[*it]) {
            let around = [
                index.wrapping_sub(columns),
                index.wrapping_sub(1),
                index + 1,
                index + columns,
            ];
            let is_inner = around.iter().all(|&it| is_set.get(it) == Some(&true));
            let tinted = |channel: usize| pixel[channel].midpoint(color[channel]);
            *pixel = if is_inner {
                Rgb([0, 1, 2].map(tinted))
            } else {
                MIDDLE
            };
        }
        let [left, top, right, bottom] = [0, 1, 2, 3].map(|it| object.corners[it] * zoom[it % 2]);
        for edge in [
            [left, top, right, top + 1.0],
            [left, bottom - 1.0, right, bottom],
            [left, top, left + 1.0, bottom],
            [right - 1.0, top, right, bottom],
        ] {
            fill(&mut image, edge, color);
        }
    }
    for object in &moved.objects {
        for (index, &[x, y, _]) in object
            .keypoints
            .iter()
            .enumerate()
            .filter(|it| it.1[2] > 0.0)
        {
            let is_at = |place: usize| pairs.iter().any(|pair| pair[place] == index);
            let color = if is_at(0) {
                LEFT
            } else if is_at(1) {
                RIGHT
            } else {
                MIDDLE
            };
            let (x, y) = ((x + 0.5) * zoom[0], (y + 0.5) * zoom[1]);
            for (radius, color) in [(2.5, PAPER), (1.5, color)] {
                fill(
                    &mut image,
                    [x - radius, y - radius, x + radius, y + radius],
                    color,
                );
            }
        }
    }
    image
}

fn fill(image: &mut RgbImage, corners: [f64; 4], color: Rgb<u8>) {
    let [left, top, right, bottom] = corners.map(|it| it.round() as u32);
    for y in top..bottom.min(image.height()) {
        for x in left..right.min(image.width()) {
            image[(x, y)] = color;
        }
    }
}
