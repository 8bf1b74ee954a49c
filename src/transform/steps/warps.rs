//! What the steps that warp have in common.

use crate::transform::Warp;

/// The sine and cosine of an angle in degrees. They are exact for right angles, so that such a turn
/// takes pixels onto pixels.
pub(super) fn sin_cos(degrees: f64) -> (f64, f64) {
    let (sin, cos) = (degrees % 360.0).to_radians().sin_cos();
    if degrees % 90.0 == 0.0 {
        (sin.round(), cos.round())
    } else {
        (sin, cos)
    }
}

/// Turns counter-clockwise about the origin, as seen with y pointing down.
pub(super) fn rotation(degrees: f64) -> Warp {
    let (sin, cos) = sin_cos(degrees);
    Warp::new([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])
}

pub(super) fn zoom(factor: f64) -> Warp {
    Warp::new([[factor, 0.0, 0.0], [0.0, factor, 0.0], [0.0, 0.0, 1.0]])
}

pub(super) fn shift(x: f64, y: f64) -> Warp {
    Warp::new([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]])
}

/// Takes the origin to the centre of an image of this size.
pub(super) fn origin_to_centre([height, width]: [usize; 2]) -> Warp {
    shift((width as f64 - 1.0) / 2.0, (height as f64 - 1.0) / 2.0)
}

/// Takes the centre of an image of this size to the origin.
pub(super) fn centre_to_origin(size: [usize; 2]) -> Warp {
    origin_to_centre(size).inverse()
}
