//! What the steps have done to the pixels of an image, as a list that others can follow.

use std::fmt;

use super::Interpolation;
use crate::error::{Error, Result};
use crate::geometry::{Camera, Direction, Point, Size, Warp};

/// What one call on a canvas has done to its pixels, with the image's size before and after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Move {
    pub kind: MoveKind,
    pub from: Size,
    pub to: Size,
    /// Whether it is a warp that may show what a lens has seen outside the undistorted image.
    pub is_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MoveKind {
    Crop(Point),
    Pad,
    Flip(Direction),
    Resize(Interpolation),
    /// A resize that stands for the same camera coming `zoom` times as close.
    Closer {
        zoom: f64,
        interpolation: Interpolation,
    },
    Warp(Warp, Interpolation),
    /// A user's step has made an image of another size, and has not said how.
    Unknown,
}

impl Move {
    pub fn warp(&self) -> Option<Warp> {
        Some(match self.kind {
            MoveKind::Crop(corner) => Warp::crop(corner),
            MoveKind::Pad => Warp::IDENTITY,
            MoveKind::Flip(direction) => Warp::flip(direction, self.from),
            MoveKind::Resize(_) | MoveKind::Closer { .. } => Warp::resize(self.from, self.to),
            MoveKind::Warp(warp, _) => warp,
            MoveKind::Unknown => return None,
        })
    }

    /// The same move of an image that is `to / from` times as large.
    pub fn rescaled(&self, from: usize, to: usize) -> Self {
        let kind = match self.kind {
            MoveKind::Crop(Point { x, y }) => MoveKind::Crop(Point {
                x: x * to / from,
                y: y * to / from,
            }),
            MoveKind::Warp(warp, interpolation) => {
                MoveKind::Warp(warp.rescaled(from, to), interpolation)
            }
            other => other,
        };
        Self {
            kind,
            from: self.from.rescaled(from, to),
            to: self.to.rescaled(from, to),
            ..*self
        }
    }

    /// The direction in which it mirrors the world together with the image.
    fn mirrors(&self) -> Option<Direction> {
        match self.kind {
            MoveKind::Flip(direction) => Some(direction),
            MoveKind::Warp(warp, _) if warp.matrix.determinant() < 0.0 => {
                Some(Direction::Horizontal)
            }
            _ => None,
        }
    }
}

/// A few words, for a plan that is printed.
impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let to = self.to;
        match self.kind {
            MoveKind::Crop(Point { x, y }) => write!(f, "crop {to} at [{x}, {y}]"),
            MoveKind::Pad => write!(f, "pad to {to}"),
            MoveKind::Flip(Direction::Horizontal) => f.write_str("flip horizontally"),
            MoveKind::Flip(Direction::Vertical) => f.write_str("flip vertically"),
            MoveKind::Resize(_) => write!(f, "resize to {to}"),
            MoveKind::Closer { zoom, .. } => write!(f, "move closer by {zoom:.3}, to {to}"),
            MoveKind::Warp(warp, _) => write!(f, "warp by {:.3?} into {to}", warp.rows()),
            MoveKind::Unknown => write!(f, "a step's own function, to {to}"),
        }
    }
}

/// The camera of an image after `moves`. It is left alone by those that are unknown.
pub(super) fn camera_after(mut camera: Camera, moves: &[Move]) -> Camera {
    for next in moves {
        camera = match (next.kind, next.warp()) {
            (MoveKind::Pad, _) | (_, None) => camera,
            (MoveKind::Closer { .. }, Some(warp)) => camera.with_same_lens_after(&warp),
            (_, Some(warp)) => camera.after(&warp),
        };
    }
    camera
}

/// Whether `moves` have cut nothing off, and can all be sampled together with a warp.
pub(super) fn keep_whole_frame(moves: &[Move]) -> bool {
    let is_flip = |next: &Move| matches!(next.kind, MoveKind::Flip(_));
    let is_idle = |next: &Move| next.from == next.to && next.warp() == Some(Warp::IDENTITY);
    let mut others = moves.iter().filter(|next| !is_flip(next) && !is_idle(next));
    let is_plain_resize =
        |next: &Move| matches!(next.kind, MoveKind::Resize(it) if it.suits_warps());
    others.next().is_none_or(is_plain_resize) && others.next().is_none()
}

/// How many of `moves` there are up to and with the one that [is open](Move::is_open), or 0.
pub(super) fn count_while_open(moves: &[Move]) -> usize {
    moves
        .iter()
        .position(|next| next.is_open)
        .map_or(0, |index| index + 1)
}

/// The rows and the columns that `moves` have added as padding.
pub(super) fn padding(moves: &[Move]) -> [usize; 2] {
    let pads = moves.iter().filter(|next| next.kind == MoveKind::Pad);
    pads.fold([0, 0], |[rows, columns], Move { from, to, .. }| {
        [
            rows + to.height - from.height,
            columns + to.width - from.width,
        ]
    })
}

/// The warp of those of `moves` that are known.
pub(super) fn known_warp(moves: &[Move]) -> Warp {
    let warps = moves.iter().filter_map(Move::warp);
    warps.fold(Warp::IDENTITY, |whole, next| whole.then(&next))
}

/// All of `moves` as one warp, unless one of them is unknown.
pub(super) fn whole_warp(moves: &[Move]) -> Option<Warp> {
    let is_known = moves.iter().all(|next| next.kind != MoveKind::Unknown);
    is_known.then(|| known_warp(moves))
}

/// How many times as close the camera has come.
pub(super) fn whole_zoom(moves: &[Move]) -> f64 {
    let zoom_of = |next: &Move| match next.kind {
        MoveKind::Closer { zoom, .. } => zoom,
        _ => 1.0,
    };
    moves.iter().map(zoom_of).product()
}

/// What the world's x, y and z are multiplied by: −1 after an odd number of flips along that axis.
pub(super) fn mirror(moves: &[Move]) -> [f64; 3] {
    let mut signs = [1.0; 3];
    for next in moves {
        match next.mirrors() {
            Some(Direction::Horizontal) => signs[0] = -signs[0],
            Some(Direction::Vertical) => signs[1] = -signs[1],
            None => {}
        }
    }
    signs
}

/// The directions in which `moves` have reversed the order of the pixels, if they keep rows.
pub(super) fn reversed(moves: &[Move]) -> impl Iterator<Item = Direction> + use<> {
    let warp = whole_warp(moves).filter(Warp::keeps_rows);
    let warp = warp.unwrap_or(Warp::IDENTITY);
    let across = (warp.zoom_x() < 0.0).then_some(Direction::Horizontal);
    let down = (warp.zoom_y() < 0.0).then_some(Direction::Vertical);
    across.into_iter().chain(down)
}

/// Where the pixels of a stored image went, as [`Batch::placements`](crate::Batch::placements)
/// tells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub(crate) stored_size: Size,
    /// It is unknown after a user's `Canvas::map_to`.
    pub(crate) warp: Option<Warp>,
    pub(crate) zoom: f64,
}

impl Placement {
    /// The height and the width of the image before any step.
    pub fn stored_size(&self) -> [usize; 2] {
        self.stored_size.into()
    }

    /// What takes a stored pixel to its delivered place. With a [`Lens`](crate::Lens), it starts
    /// from the undistorted pixel.
    ///
    /// It is an error if a step has called [`Canvas::map_to`](super::Canvas::map_to).
    pub fn warp(&self) -> Result<Warp> {
        self.warp.ok_or_else(|| {
            Error::config("its warp is unknown, since a step has called `Canvas::map_to`")
                .with_help("let that step move pixels by `Canvas::warp`, or change them by `map`")
        })
    }

    /// What `scale_depth` has divided depth by. Without such a step it is 1.
    pub fn depth_zoom(&self) -> f64 {
        self.zoom
    }
}
