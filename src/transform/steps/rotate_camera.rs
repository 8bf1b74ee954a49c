//! The step `rotate_camera`.

use serde::Serialize;

use super::{HasSize, Size, range, warps};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{
    Canvas, Interpolation, Motion, Params, Random, Step, StepInputs, Transform, Warp,
};

/// Shows what the camera would have seen if it had been turned on the spot. It needs intrinsics.
///
/// Each angle is the `[low, high]` that it is drawn from, in degrees. The camera turns about its
/// own axes: by the yaw, then the pitch, then the roll.
///
/// ```
/// use candle_multitask::transform::RotateCamera;
///
/// let step = RotateCamera::new().yaw([-10.0, 10.0]).fov([40.0, 60.0]).size([384, 512]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RotateCamera {
    yaw: [f64; 2],
    pitch: [f64; 2],
    roll: [f64; 2],
    fov: Option<[f64; 2]>,
    size: Option<Size>,
    interpolation: Interpolation,
}

impl RotateCamera {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far the camera looks to the right.
    pub fn yaw(self, yaw: [f64; 2]) -> Self {
        Self { yaw, ..self }
    }

    /// How far the camera looks up.
    pub fn pitch(self, pitch: [f64; 2]) -> Self {
        Self { pitch, ..self }
    }

    /// How far the picture turns counter-clockwise.
    pub fn roll(self, roll: [f64; 2]) -> Self {
        Self { roll, ..self }
    }

    /// The horizontal field of view of a new lens, which has square pixels and a centred principal
    /// point. Without it, the intrinsics stay.
    pub fn fov(self, fov: [f64; 2]) -> Self {
        let fov = Some(fov);
        Self { fov, ..self }
    }

    /// The size of the result. By default it is the image's.
    pub fn size(self, size: impl Into<Size>) -> Self {
        let size = Some(size.into());
        Self { size, ..self }
    }

    /// Linear, as by default, or nearest. Labels always take the nearest.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self {
            interpolation,
            ..self
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = Self {
            yaw: range::read_either_way(keys, "yaw")?,
            pitch: range::read_either_way(keys, "pitch")?,
            roll: range::read_either_way(keys, "roll")?,
            fov: keys.optional("fov")?,
            size: Size::optional(keys)?,
            interpolation: keys.optional("interpolation")?.unwrap_or_default(),
        };
        Ok(step.into())
    }
}

#[derive(Serialize)]
struct CameraParams {
    yaw: f64,
    pitch: f64,
    roll: f64,
    fov: Option<f64>,
}

impl HasSize for RotateCamera {
    fn size_mut(&mut self) -> Option<&mut Size> {
        self.size.as_mut()
    }
}

impl Transform for RotateCamera {
    fn name(&self) -> &str {
        "rotate_camera"
    }

    fn motion(&self) -> Motion {
        Motion::CameraTurn
    }

    fn is_random(&self) -> bool {
        range::any_is_wide(
            [self.yaw, self.pitch, self.roll]
                .into_iter()
                .chain(self.fov),
        )
    }

    fn validate(&self) -> Result<()> {
        range::check_angles("yaw", self.yaw)?;
        range::check_angles("pitch", self.pitch)?;
        range::check_angles("roll", self.roll)?;
        if let Some(fov) = self.fov {
            let help = "give a field of view above 0 and below 180 degrees";
            range::check("fov", fov, |angle| 0.0 < angle && angle < 180.0, help)?;
        }
        if let Some(size) = self.size {
            size.validate()?;
        }
        self.interpolation.check_suits_warps()
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        Ok(Params::new(CameraParams {
            yaw: range::draw(random, self.yaw),
            pitch: range::draw(random, self.pitch),
            roll: range::draw(random, self.roll),
            fov: self.fov.map(|fov| range::draw(random, fov)),
        }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let &CameraParams {
            yaw,
            pitch,
            roll,
            fov,
        } = params.get()?;
        let size = self.size.map_or(canvas.size(), Size::sides);

        let old_lens = with_positive_focal_lengths(canvas.intrinsics()?);
        let new_lens = match fov {
            Some(fov) => centred_lens(fov, size),
            None => old_lens,
        };
        // A pixel becomes a ray, the ray is seen from the turned camera, and it is projected again.
        let warp = old_lens
            .inverse()
            .then(&looking_right(yaw))
            .then(&looking_up(pitch))
            .then(&warps::rotation(roll))
            .then(&new_lens);
        canvas.warp(&warp, size, self.interpolation)
    }
}

/// Some datasets give a negative focal length. With its axis reversed, "right" and "up" are still
/// those of the picture, and a new lens does not mirror it.
fn with_positive_focal_lengths(intrinsics: [[f64; 3]; 3]) -> Warp {
    let sign_x = intrinsics[0][0].signum();
    let sign_y = intrinsics[1][1].signum();
    Warp::new(intrinsics.map(|[x, y, z]| [x * sign_x, y * sign_y, z]))
}

/// The field of view reaches from the left edge of the first pixel to the right edge of the last.
fn centred_lens(fov: f64, size: [usize; 2]) -> Warp {
    let [_, width] = size;
    let focal_length = width as f64 / 2.0 / (fov / 2.0).to_radians().tan();
    warps::zoom(focal_length).then(&warps::origin_to_centre(size))
}

/// Takes a ray into the frame of a camera that has turned to the right.
fn looking_right(degrees: f64) -> Warp {
    let (sin, cos) = warps::sin_cos(degrees);
    Warp::new([[cos, 0.0, -sin], [0.0, 1.0, 0.0], [sin, 0.0, cos]])
}

/// Takes a ray into the frame of a camera that has turned up.
fn looking_up(degrees: f64) -> Warp {
    let (sin, cos) = warps::sin_cos(degrees);
    Warp::new([[1.0, 0.0, 0.0], [0.0, cos, sin], [0.0, -sin, cos]])
}
