//! Boxes, masks and keypoints through the moves of their image.

use super::kernel::{Interpolation, Pass};
use super::moves::{self, Move, MoveKind};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::polygon::{self, Polygon};
use crate::geometry::runs::Runs;
use crate::geometry::{LensMap, Size, Warp};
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

/// The way of places from one image into another. What leaves an image on it does not come back.
pub(super) struct Route {
    stages: Vec<Stage>,
    /// All of its warps as one.
    whole: Warp,
}

pub(super) enum Stage {
    /// Into an image of this size.
    Warp(Warp, Size),
    /// Out of a lens, and on by the warp.
    Undistort(LensMap, Warp),
    /// By the warp, and on through a lens.
    Distort(Warp, LensMap),
}

impl Stage {
    /// Where a corner of a polygon goes, if anywhere.
    fn follow(&self, corner: [f64; 2]) -> Option<[f64; 2]> {
        let bent = |corner: [f64; 2], bend: &dyn Fn([f64; 2]) -> [f64; 2]| {
            Some(bend(corner.map(|it| it - 0.5)).map(|it| it + 0.5)).filter(|it| it[0].is_finite())
        };
        match self {
            Self::Warp(warp, _) => polygon::warped_corner(warp, corner),
            Self::Undistort(lens, warp) => {
                polygon::warped_corner(warp, bent(corner, &|it| lens.undistort(it))?)
            }
            Self::Distort(warp, lens) => bent(polygon::warped_corner(warp, corner)?, &|it| {
                lens.distort(it)
            }),
        }
    }

    /// A polygon with enough corners for this stage, which may bend its sides.
    fn refined(&self, outline: Polygon) -> Polygon {
        match self {
            Self::Warp(..) => outline,
            _ => polygon::subdivided(&outline),
        }
    }
}

impl Route {
    /// It starts in an image of `size`.
    pub fn new(size: Size, stages: impl Iterator<Item = Stage>) -> Self {
        let stages = Vec::from_iter(
            [Stage::Warp(Warp::IDENTITY, size)]
                .into_iter()
                .chain(stages),
        );
        let whole = stages.iter().fold(Warp::IDENTITY, |all, next| {
            let (Stage::Warp(warp, _) | Stage::Undistort(_, warp) | Stage::Distort(warp, _)) = next;
            all.then(warp)
        });
        Self { stages, whole }
    }

    /// That of a stored image of `size`.
    fn of_moves(size: Size, lens: Option<&LensMap>, moves: &[Move]) -> Self {
        let (open, closed) = moves.split_at(moves::count_while_open(moves));
        let undistorted = lens.map(|&lens| {
            let size = open.last().map_or(size, |last| last.to);
            [
                Stage::Undistort(lens, moves::known_warp(open)),
                Stage::Warp(Warp::IDENTITY, size),
            ]
        });
        let rest = closed
            .iter()
            .filter_map(|it| Some(Stage::Warp(it.warp()?, it.to)));
        Self::new(size, undistorted.into_iter().flatten().chain(rest))
    }

    fn has_lens(&self) -> bool {
        self.stages.iter().any(|it| !matches!(it, Stage::Warp(..)))
    }

    /// The box around what is left of some polygons.
    pub fn corners(&self, outline: &[Polygon]) -> Option<[f64; 4]> {
        let mut left = Vec::new();
        for part in outline {
            let mut inside = part.clone();
            for stage in &self.stages {
                inside = match stage {
                    Stage::Warp(warp, size) => polygon::warped_into(&inside, warp, *size),
                    _ => stage
                        .refined(inside)
                        .into_iter()
                        .filter_map(|it| stage.follow(it))
                        .collect(),
                };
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
        let refined = |part: &Polygon| {
            self.stages
                .iter()
                .fold(part.clone(), |it, stage| stage.refined(it))
        };
        let warped = outline.iter().flat_map(refined).map(|it| self.uncut(it));
        let corners = warped
            .collect::<Option<Vec<_>>>()
            .and_then(polygon::corners_around);
        corners.map_or(f64::INFINITY, area_of)
    }

    /// Where a corner would go if nothing were cut off.
    pub fn uncut(&self, corner: [f64; 2]) -> Option<[f64; 2]> {
        self.stages
            .iter()
            .try_fold(corner, |it, stage| stage.follow(it))
    }

    /// The polygons that an object's box goes by. Its own are tighter, if it is turned.
    fn outline(&self, object: &Object) -> Vec<Polygon> {
        let [[xx, xy, _], [yx, yy, _], _] = self.whole.rows();
        let are_zero = |entries: [f64; 2]| entries.iter().all(|it| it.abs() < ROUNDING_ERROR);
        let keeps_axes = !self.has_lens()
            && self.whole.is_affine()
            && (are_zero([xy, yx]) || are_zero([xx, yy]));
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
        let follow = |place: [f64; 2], stage: &Stage| {
            let [x, y] = stage.follow(place)?;
            let Stage::Warp(_, size) = stage else {
                return Some([x, y]);
            };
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
}

fn area_of([left, top, right, bottom]: [f64; 4]) -> f64 {
    (right - left) * (bottom - top)
}

/// The passes that a label image of `size` would take, as its `ImagePlan` lays them out.
pub(super) fn passes_of_labels(size: Size, lens: Option<&LensMap>, moves: &[Move]) -> Vec<Pass> {
    let mut passes = Vec::new();
    let mut pass = Pass::new(size);
    let mut has_warp = lens.is_some();
    if let Some(&lens) = lens {
        pass.undistort(lens, Interpolation::Nearest, false);
    }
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
                if next.is_open {
                    pass.open_frame();
                }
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
fn moved_masks(objects: &[&Object], size: Size, passes: &[Pass]) -> Result<Vec<Runs>> {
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
    pub(super) fn new(
        kind: &Objects,
        list: &ObjectList,
        lens: Option<&LensMap>,
        moves: &[Move],
    ) -> Result<Self> {
        if moves::whole_warp(moves).is_none() {
            return Err(moved_unseen());
        }
        let route = Route::of_moves(list.size, lens, moves);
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
            true => moved_masks(
                &stored,
                list.size,
                &passes_of_labels(list.size, lens, moves),
            )?,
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
