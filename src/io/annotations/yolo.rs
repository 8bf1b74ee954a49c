//! YOLO's text files: a line for each object, in shares of its image's width and height.

use std::ops::RangeInclusive;

use super::{Object, ObjectList, Segmentation};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Size, polygon};
use crate::io::table::parse_number;
use crate::io::text;

/// An object may reach over the edge, but numbers beyond these are surely pixels.
const SHARES: RangeInclusive<f64> = -0.5..=1.5;
/// COCO's number for a keypoint that can be seen.
const VISIBLE: f64 = 2.0;

/// `keypoints` is how many follow each box.
pub(crate) fn parse(bytes: &[u8], classes: usize, keypoints: usize) -> Result<ObjectList> {
    let text = text::decode(bytes)?.replace("\r\n", "\n");
    let mut objects = Vec::new();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        if !line.trim().is_empty() {
            super::check_count(objects.len() + 1)?;
            let object = object_in(line, classes, keypoints);
            objects.push(object.map_err(|error| error.within(format!("line {number}")))?);
        }
    }
    Ok(ObjectList {
        is_in_shares: true,
        objects,
        ..ObjectList::default()
    })
}

fn object_in(line: &str, classes: usize, keypoints: usize) -> Result<Object> {
    let number_in = |word: &str| {
        let number = parse_number(word, true).filter(|number| number.is_finite());
        number.ok_or_else(|| {
            let word: String = word.chars().take(40).collect();
            Error::corrupt(format!("{word:?} is no number"))
                .with_help("write a class and its coordinates, with spaces between them")
        })
    };
    let numbers: Vec<f64> = line
        .split_whitespace()
        .map(number_in)
        .collect::<Result<_>>()?;
    let (class, shares) = (numbers[0], &numbers[1..]);
    if class.fract() != 0.0 || !(0.0..classes as f64).contains(&class) {
        let cause = format!("{class} is no index of the {classes} classes");
        return Err(Error::new(ErrorKind::Label, cause).with_help("list all in \"classes\""));
    }
    let mut object = Object {
        class: class as u32,
        ..Object::default()
    };
    match shares {
        &[x, y, width, height, ref points @ ..]
            if [2 * keypoints, 3 * keypoints].contains(&points.len()) =>
        {
            check_shares(&shares[..4])?;
            if width.min(height) < 0.0 {
                let error = Error::corrupt("a width or a height is negative");
                return Err(error.with_help("write the centre and the size of the box"));
            }
            object.bbox = Some([x - width / 2.0, y - height / 2.0, width, height]);
            for point in points.chunks((points.len() / keypoints.max(1)).max(1)) {
                // Without a visibility, exports mark a point that is not labelled by 0 0.
                let unstated = if point == [0.0; 2] { 0.0 } else { VISIBLE };
                let visibility = point.get(2).copied().unwrap_or(unstated);
                if visibility > 0.0 {
                    check_shares(&point[..2])?;
                    object.keypoints.push([point[0], point[1], visibility]);
                } else {
                    object.keypoints.push([0.0; 3]);
                }
            }
        }
        _ if keypoints == 0 && shares.len() >= 6 && shares.len().is_multiple_of(2) => {
            check_shares(shares)?;
            let corners = shares.as_chunks().0.to_vec();
            object.set_corners(polygon::corners_around(corners.clone()).unwrap_or_default());
            object.segmentation = Some(Segmentation::Polygons(vec![corners]));
        }
        _ => {
            let expected = match keypoints {
                0 => "neither a box nor a polygon".to_owned(),
                _ => format!("no box with {keypoints} keypoints"),
            };
            let cause = format!(
                "the {} numbers after the class are {expected}",
                shares.len()
            );
            let help = "correct the line, or give the number of \"keypoints\" that follow a box";
            return Err(Error::corrupt(cause).with_help(help));
        }
    }
    Ok(object)
}

fn check_shares(shares: &[f64]) -> Result<()> {
    match shares.iter().find(|share| !SHARES.contains(share)) {
        None => Ok(()),
        Some(share) => Err(
            Error::corrupt(format!("{share} is no share of the image")).with_help(
                "divide by its width and height; if keypoints follow the box, set \"keypoints\"",
            ),
        ),
    }
}

/// Takes a list from shares to the pixels of an image of `size`.
pub(crate) fn into_pixels(list: &mut ObjectList, size: Size) {
    let scale = |point: &mut [f64]| {
        point[0] *= size.width as f64;
        point[1] *= size.height as f64;
    };
    for object in &mut list.objects {
        object
            .bbox
            .iter_mut()
            .flat_map(|it| it.chunks_mut(2))
            .for_each(scale);
        if let Some(Segmentation::Polygons(polygons)) = &mut object.segmentation {
            polygons
                .iter_mut()
                .flatten()
                .for_each(|corner| scale(corner));
        }
        for point in object.keypoints.iter_mut().filter(|point| point[2] > 0.0) {
            scale(point);
            *point = [point[0] - 0.5, point[1] - 0.5, point[2]];
        }
    }
    list.is_in_shares = false;
}
