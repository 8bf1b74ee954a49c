//! COCO's average precision of boxes, masks and keypoints, as pycocotools computes it.
//!
//! An image's detections are matched with its objects at once. Only the curve of precision over
//! recall needs all images, so a tally keeps each detection's score and how it has matched.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::family::{ErrorMap, Family, ImagePair, Tally};
use super::options::Average;
use crate::dataset::index::natural_order;
use crate::error::{Error, Result};
use crate::geometry::runs::Runs;
use crate::geometry::{Size, polygon};
use crate::io::annotations::Object;
use crate::io::annotations::coco::id_key;
use crate::task::Representation;
use crate::task::kinds::Objects;

const THRESHOLDS: usize = 10;
const RECALLS: usize = 101;
/// All, small, medium and large objects.
const AREAS: [RangeInclusive<f64>; 4] = [0.0..=1e10, 0.0..=1024.0, 1024.0..=9216.0, 9216.0..=1e10];
/// How far people disagree on COCO's keypoints of a person, in hundredths of its size.
const SIGMAS: [f64; 17] = [
    2.6, 2.5, 2.5, 3.5, 3.5, 7.9, 7.9, 7.2, 7.2, 6.2, 6.2, 10.7, 10.7, 8.7, 8.7, 8.9, 8.9,
];

const METRICS: [&str; 18] = [
    "box_ap",
    "box_ap50",
    "box_ap75",
    "box_ap_small",
    "box_ap_medium",
    "box_ap_large",
    "mask_ap",
    "mask_ap50",
    "mask_ap75",
    "mask_ap_small",
    "mask_ap_medium",
    "mask_ap_large",
    "keypoint_ap",
    "keypoint_ap50",
    "keypoint_ap75",
    "keypoint_ap_small",
    "keypoint_ap_medium",
    "keypoint_ap_large",
];

/// What a detection is compared by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Box,
    Mask,
    Keypoints,
}

const SHAPES: [Shape; 3] = [Shape::Box, Shape::Mask, Shape::Keypoints];

impl Shape {
    fn is_in(self, object: &Object) -> bool {
        match self {
            Self::Box => object.bbox.is_some(),
            Self::Mask => object.segmentation.is_some(),
            Self::Keypoints => !object.keypoints.is_empty(),
        }
    }

    /// How many detections of one class count in one image.
    fn most_detections(self) -> usize {
        if self == Self::Keypoints { 20 } else { 100 }
    }

    /// Whether a detection neither gains nor loses by matching this object.
    fn ignores(self, truth: &Object) -> bool {
        truth.is_crowd || self == Self::Keypoints && truth.keypoints.iter().all(|it| it[2] <= 0.0)
    }
}

/// How the detections of one image have matched. Its fields are keys of the saved JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ImageMatches {
    /// Equal scores go by the order of their images' ids.
    image: String,
    /// For each shape: the class of each object that counts, and a bit for each of [`AREAS`].
    truths: [Vec<(u32, u8)>; 3],
    /// For each shape.
    detections: [Vec<Match>; 3],
}

/// A class, a score, and two sets of a bit for each area and threshold: whether the detection is
/// right, and whether it is wrong.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
struct Match(u32, f64, u64, u64);

#[derive(Debug)]
pub(super) struct ObjectMetrics(pub Objects);

/// An object with what its comparisons need.
struct Measured<'a> {
    object: &'a Object,
    columns: Runs,
    /// The box around those, by columns.
    bounds: [f64; 4],
    pixels: f64,
    /// What tells whether it is small, medium or large.
    area: f64,
}

impl<'a> Measured<'a> {
    fn new(object: &'a Object, shape: Shape, size: Size) -> Result<Self> {
        let mask = object
            .segmentation
            .as_ref()
            .filter(|_| shape == Shape::Mask);
        let columns = mask
            .map(|it| it.columns(size))
            .transpose()?
            .unwrap_or_default();
        let pixels = columns.area() as f64;
        let area = match shape {
            Shape::Box => object.bbox.map_or(0.0, |bbox| bbox[2] * bbox[3]),
            Shape::Mask => pixels,
            Shape::Keypoints => {
                let places = object.keypoints.iter().map(|&[x, y, _]| [x, y]);
                let [left, top, right, bottom] =
                    polygon::corners_around(places).unwrap_or_default();
                (right - left) * (bottom - top)
            }
        };
        let bounds = columns.corners().unwrap_or_default();
        Ok(Self {
            object,
            columns,
            bounds,
            pixels,
            area,
        })
    }
}

/// The stored area, or else that of the mask, or else that of the box.
fn true_area(truth: &Object, size: Size) -> Result<f64> {
    Ok(match (truth.area, &truth.segmentation) {
        (Some(area), _) => area,
        (None, Some(mask)) => mask.columns(size)?.area() as f64,
        (None, None) => truth.bbox.map_or(0.0, |bbox| bbox[2] * bbox[3]),
    })
}

/// Intersection over union. Of a crowd, only the part under the detection counts.
fn iou(shared: f64, detected: f64, truth: f64, is_crowd: bool) -> f64 {
    match shared {
        0.0 => 0.0,
        _ if is_crowd => shared / detected,
        _ => shared / (detected + truth - shared),
    }
}

fn shared_area(one: [f64; 4], other: [f64; 4]) -> f64 {
    let along = |axis: usize| one[axis + 2].min(other[axis + 2]) - one[axis].max(other[axis]);
    along(0).max(0.0) * along(1).max(0.0)
}

/// Object keypoint similarity. Without a labelled keypoint, it goes by thrice the object's box.
fn oks(detected: &Object, truth: &Measured<'_>, sigmas: &[f64]) -> f64 {
    let bbox = truth.object.bbox.unwrap_or_default();
    let labelled = |index: usize| truth.object.keypoints.get(index).filter(|it| it[2] > 0.0);
    let has_labels = (0..sigmas.len()).any(|index| labelled(index).is_some());
    let (mut sum, mut count) = (0.0, 0.0);
    for (index, (point, sigma)) in detected.keypoints.iter().zip(sigmas).enumerate() {
        let [x, y] = match labelled(index) {
            Some(truth) => [0, 1].map(|axis| point[axis] - truth[axis]),
            None if has_labels => continue,
            None => [0, 1].map(|axis| {
                let (start, len) = (bbox[axis], bbox[axis + 2]);
                (start - len - point[axis]).max(0.0) + (point[axis] - (start + len * 2.0)).max(0.0)
            }),
        };
        let variance = (sigma * 2.0).powi(2);
        sum += (-((x * x + y * y) / variance / (truth.area + f64::EPSILON) / 2.0)).exp();
        count += 1.0;
    }
    sum / count
}

impl ObjectMetrics {
    fn sigmas(&self) -> Result<Vec<f64>> {
        let names = self.0.keypoint_names();
        // Animals have 17 keypoints too.
        let is_a_person = self.0.stored_keypoints() == SIGMAS.len()
            && names
                .first()
                .is_none_or(|it| it.eq_ignore_ascii_case("nose"));
        let of_coco = || is_a_person.then(|| SIGMAS.map(|it| it / 100.0).to_vec());
        self.0.sigmas.clone().or_else(of_coco).ok_or_else(|| {
            Error::config(
                "its keypoints are not COCO's, so it is not known how far they may be off",
            )
            .with_help("give the task \"sigmas\", one for each keypoint")
        })
    }

    /// Refuses detections that cannot be ranked, or of which only some have a shape.
    fn check(&self, detections: &[Object]) -> Result<()> {
        for object in detections {
            self.0.check_class(object)?;
            let keypoints = [0, self.0.stored_keypoints()];
            let cause = if !object.score.is_some_and(f64::is_finite) {
                "a detection has no score".to_owned()
            } else if SHAPES
                .iter()
                .any(|it| it.is_in(object) != it.is_in(&detections[0]))
            {
                "only some detections have a box, a mask or keypoints".to_owned()
            } else if !SHAPES.iter().any(|it| it.is_in(object)) {
                "a detection has no box, no mask and no keypoints".to_owned()
            } else if !keypoints.contains(&object.keypoints.len()) {
                format!(
                    "a detection has {} keypoints, not {}",
                    object.keypoints.len(),
                    keypoints[1]
                )
            } else {
                continue;
            };
            return Err(
                Error::corrupt(cause).with_help("give all of them a score and the same keys")
            );
        }
        Ok(())
    }

    /// Matches the detections of one class, which are in the order of their scores.
    fn match_class(
        &self,
        shape: Shape,
        detections: &[&Object],
        truths: &[(&Object, f64)],
        size: Size,
        matches: &mut Vec<Match>,
    ) -> Result<()> {
        let sigmas = if shape == Shape::Keypoints {
            self.sigmas()?
        } else {
            Vec::new()
        };
        let measure = |&(truth, area): &(_, f64)| {
            if shape == Shape::Mask && !shape.is_in(truth) {
                let cause = "masks are predicted, but an object has no segmentation";
                return Err(Error::config(cause).with_help("leave the masks out of the results"));
            }
            Ok(Measured {
                area,
                ..Measured::new(truth, shape, size)?
            })
        };
        let truths: Vec<_> = truths.iter().map(measure).collect::<Result<_>>()?;
        // A bit for each area and threshold at which a detection has taken the object.
        let mut taken = vec![0_u64; truths.len()];
        let mut candidates = Vec::new();
        for object in detections.iter().take(shape.most_detections()) {
            let detected = Measured::new(object, shape, size)?;
            let similarity = |truth: &Measured<'_>| match shape {
                Shape::Box => {
                    let corners = [object, truth.object].map(|it| it.corners().unwrap_or_default());
                    let [_, _, width, height] = truth.object.bbox.unwrap_or_default();
                    let shared = shared_area(corners[0], corners[1]);
                    iou(shared, detected.area, width * height, truth.object.is_crowd)
                }
                Shape::Mask if shared_area(detected.bounds, truth.bounds) == 0.0 => 0.0,
                Shape::Mask => {
                    let shared = detected.columns.overlap(&truth.columns) as f64;
                    iou(shared, detected.pixels, truth.pixels, truth.object.is_crowd)
                }
                Shape::Keypoints => oks(object, truth, &sigmas),
            };
            candidates.clear();
            candidates.extend(
                truths
                    .iter()
                    .map(similarity)
                    .enumerate()
                    .filter(|it| it.1 >= 0.5),
            );
            let (mut right, mut wrong) = (0, 0);
            for index in 0..AREAS.len() * THRESHOLDS {
                let (areas, bit) = (&AREAS[index / THRESHOLDS], 1 << index);
                let counts = |it: usize| {
                    !shape.ignores(truths[it].object) && areas.contains(&truths[it].area)
                };
                let is_free = |it: usize| taken[it] & bit == 0 || truths[it].object.is_crowd;
                let least = threshold(index % THRESHOLDS);
                // One that counts beats any that does not, and of equal ones the last wins.
                let best = candidates
                    .iter()
                    .filter(|&&(it, similarity)| similarity >= least && is_free(it));
                let best =
                    best.max_by(|a, b| counts(a.0).cmp(&counts(b.0)).then(a.1.total_cmp(&b.1)));
                match best {
                    Some(&(truth, _)) => {
                        right |= if counts(truth) { bit } else { 0 };
                        taken[truth] |= bit;
                    }
                    None if areas.contains(&detected.area) => wrong |= bit,
                    None => {}
                }
            }
            matches.push(Match(
                object.class,
                object.score.unwrap_or_default(),
                right,
                wrong,
            ));
        }
        Ok(())
    }
}

/// From 0.5 to 0.95, with the bits that NumPy's `linspace` gives.
fn threshold(index: usize) -> f64 {
    let last = THRESHOLDS - 1;
    if index == last {
        0.95
    } else {
        index as f64 * ((0.95 - 0.5) / last as f64) + 0.5
    }
}

/// The mean over [`RECALLS`] of the best precision at that recall or a higher one.
fn average_precision(ranked: &[Match], bit: u64, truths: usize) -> f64 {
    // Precision rises only at a detection that is right.
    let mut precisions = Vec::new();
    let mut counted = 0_usize;
    for &Match(_, _, right, wrong) in ranked {
        counted += usize::from((right | wrong) & bit != 0);
        if right & bit != 0 {
            precisions.push((precisions.len() + 1) as f64 / (counted as f64 + f64::EPSILON));
        }
    }
    let (mut sum, mut best) = (0.0, 0.0_f64);
    for recall in (0..RECALLS).rev().map(|index| index as f64 * 0.01) {
        while !precisions.is_empty() && precisions.len() as f64 / truths as f64 >= recall {
            best = best.max(precisions.pop().unwrap_or_default());
        }
        sum += best;
    }
    sum / RECALLS as f64
}

/// The six figures of one shape. Those of an area without objects are NaN.
fn figures_of(shape: Shape, images: &[&ImageMatches]) -> [f64; 6] {
    let mut classes = BTreeMap::<u32, ([usize; AREAS.len()], Vec<Match>)>::new();
    for image in images {
        for &(class, areas) in &image.truths[shape as usize] {
            for (area, count) in classes.entry(class).or_default().0.iter_mut().enumerate() {
                *count += usize::from(areas >> area & 1);
            }
        }
        for &detection in &image.detections[shape as usize] {
            classes.entry(detection.0).or_default().1.push(detection);
        }
    }
    let mut precisions: [Vec<[f64; THRESHOLDS]>; AREAS.len()] = Default::default();
    for (truths, ranked) in classes.values_mut() {
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (area, &truths) in truths.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let at = |threshold| {
                average_precision(ranked, 1_u64 << (area * THRESHOLDS + threshold), truths)
            };
            precisions[area].push(std::array::from_fn(at));
        }
    }
    if shape == Shape::Keypoints {
        // COCO labels no keypoints of small people.
        precisions[1].clear();
    }
    let mean = |area: usize, thresholds: std::ops::Range<usize>| {
        let all = precisions[area]
            .iter()
            .flat_map(|class| &class[thresholds.clone()]);
        all.sum::<f64>() / (precisions[area].len() * thresholds.len()) as f64
    };
    let all = |area| mean(area, 0..THRESHOLDS);
    [all(0), mean(0, 0..1), mean(0, 5..6), all(1), all(2), all(3)]
}

impl Family for ObjectMetrics {
    fn name(&self) -> &'static str {
        "objects"
    }

    fn metrics(&self) -> &'static [&'static str] {
        &METRICS
    }

    fn average(&self, _: Option<Average>) -> Average {
        Average::Pixel
    }

    fn describe(&self, settings: &mut Map<String, Value>) {
        let classes = Representation::classes(&self.0).map(|it| it.names());
        settings.insert("classes".into(), json!(classes));
        settings.insert("sigmas".into(), json!(self.0.sigmas));
    }

    fn empty_tally(&self) -> Tally {
        Tally::zeros(0, 0)
    }

    fn tally(&self, pair: &ImagePair, _: &mut ErrorMap) -> Result<Tally> {
        let (truth, mut detections) = (pair.truth.to_object_list()?, pair.prediction.to_objects()?);
        self.check(&detections)?;
        detections.sort_by(|a, b| b.score.partial_cmp(&a.score).unwrap_or(Ordering::Equal));
        let mut classes = BTreeMap::<u32, (Vec<_>, Vec<_>)>::new();
        for object in &detections {
            classes.entry(object.class).or_default().0.push(object);
        }
        let mut image = ImageMatches {
            image: truth
                .image_id
                .as_deref()
                .map(id_key)
                .unwrap_or_default()
                .to_owned(),
            truths: Default::default(),
            detections: Default::default(),
        };
        for object in &truth.objects {
            let area = true_area(object, truth.size)?;
            classes
                .entry(object.class)
                .or_default()
                .1
                .push((object, area));
            let areas = AREAS
                .iter()
                .rfold(0, |bits, it| bits << 1 | u8::from(it.contains(&area)));
            for shape in SHAPES.into_iter().filter(|shape| !shape.ignores(object)) {
                image.truths[shape as usize].push((object.class, areas));
            }
        }
        for (detections, truths) in classes.values().filter(|(found, _)| !found.is_empty()) {
            for shape in SHAPES
                .into_iter()
                .filter(|shape| shape.is_in(detections[0]))
            {
                let matches = &mut image.detections[shape as usize];
                self.match_class(shape, detections, truths, truth.size, matches)?;
            }
        }
        Ok(Tally {
            pixels: 1,
            matches: vec![image.into()],
            ..self.empty_tally()
        })
    }

    fn figures(&self, tally: &Tally) -> Vec<f64> {
        let mut images = Vec::from_iter(tally.matches.iter().map(|image| &**image));
        // Images without ids have some order too, whatever order they were added in.
        images.sort_by(|a, b| {
            let by_contents = || {
                a.detections
                    .partial_cmp(&b.detections)
                    .unwrap_or(Ordering::Equal)
            };
            natural_order(&a.image, &b.image).then_with(by_contents)
        });
        let has = |shape: Shape| {
            images
                .iter()
                .any(|it| !it.detections[shape as usize].is_empty())
        };
        let is_scored = |shape| has(shape) || shape == Shape::Box && !SHAPES.into_iter().any(has);
        let of = |shape| {
            if is_scored(shape) {
                figures_of(shape, &images)
            } else {
                [f64::NAN; 6]
            }
        };
        SHAPES.into_iter().flat_map(of).collect()
    }

    /// Images are not ranked.
    fn error(&self, _: &Tally) -> f64 {
        0.0
    }
}
