//! Boxes, masks and keypoints through the moves of their image.

use super::kernel::{Interpolation, Pass};
use super::moves::{self, Move, MoveKind};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::polygon::{self, Polygon};
use crate::geometry::runs::Runs;
use crate::geometry::{Size, Warp};
use crate::io::annotations::{Object, ObjectList, Segmentation};
use crate::task::Task;
use crate::task::kinds::Objects;

/// Lengths that differ by less than this are equal but for rounding.
const ROUNDING_ERROR: f64 = 1e-9;

/// The objects that the steps have left of one frame.
#[derive(Debug)]
pub(crate) struct MovedObjects {
    pub size: Size,
    pub objects: Vec<MovedObject>,
}

#[derive(Debug)]
pub(crate) struct MovedObject {
    pub class: u32,
    pub corners: [f64; 4],
    pub is_crowd: bool,
    pub keypoints: Vec<[f64; 3]>,
    /// Its rows. It is empty unless masks are delivered.
    pub mask: Runs,
}

/// Warps one after the other, each with the size of the image that it leads into. What leaves the
/// image at one of them does not come back.
pub(super) struct Route {
    stages: Vec<(Warp, Size)>,
    whole: Warp,
}

impl Route {
    /// It starts in an image of `size`.
    pub fn new(size: Size, stages: impl Iterator<Item = (Warp, Size)>) -> Self {
        let stages = Vec::from_iter([(Warp::IDENTITY, size)].into_iter().chain(stages));
        let whole = stages
            .iter()
            .fold(Warp::IDENTITY, |all, (next, _)| all.then(next));
        Self { stages, whole }
    }

    /// The box around what is left of some polygons.
    pub fn corners(&self, outline: &[Polygon]) -> Option<[f64; 4]> {
        let mut left = Vec::new();
        for part in outline {
            let mut inside = part.clone();
            for (warp, size) in &self.stages {
                inside = polygon::warped_into(&inside, warp, *size);
            }
            // One that only reaches around the image leaves lines along its edge.
            if polygon::area(&inside) > ROUNDING_ERROR {
                left.append(&mut inside);
            }
        }
        polygon::corners_around(left)
    }

    /// The area of the box around some polygons, if nothing were cut off.
    fn uncut_area(&self, outline: &[Polygon]) -> f64 {
        let warped = outline
            .iter()
            .flatten()
            .map(|&it| polygon::warped_corner(&self.whole, it));
        let corners = warped
            .collect::<Option<Vec<_>>>()
            .and_then(polygon::corners_around);
        corners.map_or(f64::INFINITY, area_of)
    }

    /// The polygons that an object's box goes by. Its own are tighter, if it is turned.
    fn outline(&self, object: &Object) -> Vec<Polygon> {
        let [[xx, xy, _], [yx, yy, _], _] = self.whole.rows();
        let are_zero = |entries: [f64; 2]| entries.iter().all(|it| it.abs() < ROUNDING_ERROR);
        let keeps_axes = self.whole.is_affine() && (are_zero([xy, yx]) || are_zero([xx, yy]));
        let own = object
            .segmentation
            .as_ref()
            .map_or(&[][..], Segmentation::polygons);
        if keeps_axes || own.iter().all(|part| polygon::area(part) == 0.0) {
            return Vec::from_iter(object.corners().map(polygon::rectangle));
        }
        own.to_vec()
    }

    /// Where a keypoint ends, or zeros if it is not labelled or leaves the image.
    fn keypoint(&self, [x, y, visibility]: [f64; 3]) -> [f64; 3] {
        let follow = |place: [f64; 2], (warp, size): &(Warp, Size)| {
            let [x, y] = polygon::warped_corner(warp, place)?;
            let is_within =
                |at: f64, len| (-ROUNDING_ERROR..=len as f64 + ROUNDING_ERROR).contains(&at);
            (is_within(x, size.width) && is_within(y, size.height)).then_some([x, y])
        };
        match self.stages.iter().try_fold([x + 0.5, y + 0.5], follow) {
            Some([x, y]) if visibility > 0.0 => [x - 0.5, y - 0.5, visibility],
            _ => [0.0; 3],
        }
    }

    /// The keypoints that change places, which are none unless it mirrors.
    pub fn swapped_pairs(&self, kind: &Objects) -> Result<Vec<[usize; 2]>> {
        if self.whole.matrix.determinant() < 0.0 {
            kind.mirrored_pairs()
        } else {
            Ok(Vec::new())
        }
    }

    pub fn whole(&self) -> &Warp {
        &self.whole
    }
}

fn area_of([left, top, right, bottom]: [f64; 4]) -> f64 {
    (right - left) * (bottom - top)
}

/// The passes that a label image of `size` would take, as its `ImagePlan` lays them out.
fn passes_of_labels(size: Size, moves: &[Move]) -> Vec<Pass> {
    let mut passes = Vec::new();
    let mut pass = Pass::new(size);
    let mut has_warp = false;
    for next in moves {
        let needs_another = match next.kind {
            MoveKind::Resize(interpolation) | MoveKind::Closer { interpolation, .. } => {
                has_warp && !interpolation.suits_warps() && next.to != next.from
            }
            MoveKind::Warp(..) => !pass.can_warp(Interpolation::Nearest),
            _ => false,
        };
        if needs_another {
            passes.push(std::mem::replace(&mut pass, Pass::new(next.from)));
            has_warp = false;
        }
        match next.kind {
            MoveKind::Crop(corner) => pass.crop(corner, next.to),
            MoveKind::Pad => pass.pad(next.to),
            MoveKind::Flip(direction) => pass.flip(direction),
            MoveKind::Warp(warp, _) => {
                pass.warp(&warp, next.to, Interpolation::Nearest, false);
                has_warp = true;
            }
            _ => pass.resize(next.to, Interpolation::Nearest, false),
        }
    }
    passes.push(pass);
    passes
}

/// The rows of each object's mask after `moves`.
fn moved_masks(objects: &[&Object], size: Size, moves: &[Move]) -> Result<Vec<Runs>> {
    let passes = passes_of_labels(size, moves);
    let read = passes[0].source_area();
    let may_be_read = |segmentation: &&Segmentation| {
        let corners = segmentation.polygons().iter().flatten().copied();
        polygon::corners_around(corners).is_none_or(|[left, top, right, bottom]| {
            let meets = |from: f64, to: f64, range: &std::ops::Range<usize>| {
                from - 1.0 < range.end as f64 && to + 1.0 > range.start as f64
            };
            meets(left, right, &read.columns) && meets(top, bottom, &read.rows)
        })
    };
    let mut masks = Vec::with_capacity(objects.len());
    for object in objects {
        let rows = object
            .segmentation
            .as_ref()
            .filter(may_be_read)
            .map(|it| it.rows(size));
        masks.push(rows.transpose()?.unwrap_or_default());
    }
    passes.iter().try_for_each(|pass| pass.masks(&mut masks))?;
    Ok(masks)
}

impl MovedObjects {
    /// `list` has been fitted to its image, which has then made `moves`.
    pub(super) fn new(kind: &Objects, list: &ObjectList, moves: &[Move]) -> Result<Self> {
        if moves::whole_warp(moves).is_none() {
            return Err(moved_unseen());
        }
        let route = Route::new(
            list.size,
            moves.iter().filter_map(|it| Some((it.warp()?, it.to))),
        );
        let swapped = kind
            .delivered_keypoints()
            .map(|_| route.swapped_pairs(kind))
            .transpose()?;
        let stored = Vec::from_iter(
            list.objects
                .iter()
                .filter(|it| kind.has_crowds || !it.is_crowd),
        );
        let masks = match kind.has_masks {
            true => moved_masks(&stored, list.size, moves)?,
            false => vec![Runs::default(); stored.len()],
        };
        let mut objects = Vec::new();
        for (object, mask) in stored.into_iter().zip(masks) {
            let mut corners = mask.corners();
            if !kind.has_masks || kind.min_visible > 0.0 {
                let outline = route.outline(object);
                let left = route.corners(&outline);
                let wanted = kind.min_visible * route.uncut_area(&outline) * (1.0 - ROUNDING_ERROR);
                if left.map_or(0.0, area_of) < wanted {
                    continue;
                }
                corners = corners.or(left.filter(|_| !kind.has_masks));
            }
            let is_a_pixel =
                |it: &[f64; 4]| (it[2] - it[0]).min(it[3] - it[1]) > 1.0 - ROUNDING_ERROR;
            let Some(corners) = corners.filter(is_a_pixel) else {
                continue;
            };
            let mut keypoints = Vec::new();
            if let Some(swapped) = &swapped {
                keypoints.extend(object.keypoints.iter().map(|&it| route.keypoint(it)));
                swapped
                    .iter()
                    .for_each(|&[left, right]| keypoints.swap(left, right));
            }
            let (class, is_crowd) = (object.class, object.is_crowd);
            objects.push(MovedObject {
                class,
                corners,
                is_crowd,
                keypoints,
                mask,
            });
        }
        let size = moves.last().map_or(list.size, |last| last.to);
        Ok(Self { size, objects })
    }

    /// Refuses more objects than a batch of `task` has room for.
    pub(super) fn check_fits(&self, task: &Task, kind: &Objects) -> Result<()> {
        let count = self.objects.len();
        if let Some(most) = kind.max_objects.filter(|&most| count > most) {
            let cause = format!("it has {count} objects, but \"max_objects\" is {most}");
            return Err(Error::new(ErrorKind::Limit, cause).with_help("raise or remove the key"));
        }
        let shape = [
            kind.max_objects.unwrap_or(count),
            self.size.height,
            self.size.width,
        ];
        if kind.has_masks {
            task.decoder().limits().array_size(&shape, 1)?;
        }
        Ok(())
    }

    /// As a step that reads them sees them.
    pub(super) fn into_list(self) -> ObjectList {
        let size = self.size;
        let to_object = |moved: MovedObject| {
            let has_mask = moved.mask.area() > 0;
            let mut object = Object {
                class: moved.class,
                is_crowd: moved.is_crowd,
                keypoints: moved.keypoints,
                segmentation: has_mask.then(|| Segmentation::of_rows(&moved.mask, size)),
                ..Object::default()
            };
            object.set_corners(moved.corners);
            object
        };
        let objects = self.objects.into_iter().map(to_object).collect();
        ObjectList {
            size,
            objects,
            ..ObjectList::default()
        }
    }
}

pub(super) fn moved_unseen() -> Error {
    Error::config("a step has called `Canvas::map_to` on its image, so it cannot follow that")
        .with_help("let that step move pixels by `Canvas::warp`, or change them by `map`")
}
