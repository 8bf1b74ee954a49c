//! What the steps have done to the pixels of an image, as a list that others can follow.

use crate::error::{Error, Result};
use crate::geometry::{Camera, Direction, Size, Warp};

/// What one call on a canvas has done to its pixels.
#[derive(Clone, Copy)]
pub(super) enum Move {
    Warp(Warp),
    /// A warp that mirrors the world together with the image.
    Flip(Warp, Direction),
    /// A resize that stands for the same camera coming so many times as close.
    Closer(Warp, f64),
    /// A user's step has made an image of another size, and has not said how.
    Unknown,
}

impl Move {
    pub fn warp(&self) -> Option<Warp> {
        match *self {
            Self::Warp(warp) | Self::Flip(warp, _) | Self::Closer(warp, _) => Some(warp),
            Self::Unknown => None,
        }
    }
}

/// A move, with the size of the image just before and just after it.
#[derive(Clone, Copy)]
pub(super) struct SizedWarp {
    pub warp: Warp,
    pub from: Size,
    pub to: Size,
}

/// The camera of an image after `moves`. It is left alone by those that are unknown.
pub(super) fn camera_after(mut camera: Camera, moves: &[Move]) -> Camera {
    for next in moves {
        camera = match next {
            Move::Warp(warp) | Move::Flip(warp, _) => camera.after(warp),
            Move::Closer(warp, _) => camera.with_same_lens_after(warp),
            Move::Unknown => camera,
        };
    }
    camera
}

/// All of `moves` as one warp, unless one of them is unknown.
pub(super) fn whole_warp(moves: &[Move]) -> Option<Warp> {
    let mut whole = Warp::IDENTITY;
    for next in moves {
        whole = whole.then(&next.warp()?);
    }
    Some(whole)
}

/// How many times as close the camera has come.
pub(super) fn whole_zoom(moves: &[Move]) -> f64 {
    let zoom_of = |next: &Move| match next {
        Move::Closer(_, zoom) => *zoom,
        _ => 1.0,
    };
    moves.iter().map(zoom_of).product()
}

/// What the world's x, y and z are multiplied by: −1 after an odd number of flips along that axis.
pub(super) fn mirror(moves: &[Move]) -> [f64; 3] {
    let mut signs = [1.0; 3];
    for next in moves {
        match next {
            Move::Flip(_, Direction::Horizontal) => signs[0] = -signs[0],
            Move::Flip(_, Direction::Vertical) => signs[1] = -signs[1],
            _ => {}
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

    /// What takes a stored pixel to its delivered place.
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
