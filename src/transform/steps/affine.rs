//! The step `random_affine`.

use serde::Serialize;

use super::range::{self, STILL};
use super::warps;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{
    Canvas, Interpolation, Motion, Params, Random, Step, StepInputs, Transform, Warp,
};

/// A zoom beyond this, either way, leaves a pixel or less of any usual image.
const LARGEST_ZOOM: f64 = 1000.0;

/// Shears, zooms, turns and shifts about the image's centre, in that order. The size stays, and
/// what comes from outside the image is padding.
///
/// Each setting is the `[low, high]` that its amount is drawn from.
///
/// ```
/// use candle_multitask::transform::RandomAffine;
///
/// let step = RandomAffine::new().degrees([-20.0, 20.0]).scale([0.75, 1.25]);
/// ```
#[doc(alias = "RandomRotation")]
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomAffine {
    degrees: [f64; 2],
    scale: [f64; 2],
    shear: [f64; 2],
    translate: [f64; 2],
    interpolation: Interpolation,
}

impl Default for RandomAffine {
    fn default() -> Self {
        Self {
            degrees: STILL,
            scale: [1.0, 1.0],
            shear: STILL,
            translate: STILL,
            interpolation: Interpolation::Linear,
        }
    }
}

impl RandomAffine {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The turn in degrees. A positive one is counter-clockwise.
    pub fn degrees(self, degrees: [f64; 2]) -> Self {
        Self { degrees, ..self }
    }

    /// The zoom.
    pub fn scale(self, scale: [f64; 2]) -> Self {
        Self { scale, ..self }
    }

    /// The shear in degrees. A positive one moves lower rows to the right.
    pub fn shear(self, shear: [f64; 2]) -> Self {
        Self { shear, ..self }
    }

    /// The shift to the right as a share of the width, and down as a share of the height. The two
    /// are drawn on their own.
    pub fn translate(self, translate: [f64; 2]) -> Self {
        Self { translate, ..self }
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
            degrees: range::read_either_way(keys, "degrees")?,
            scale: keys.optional("scale")?.unwrap_or(Self::new().scale),
            shear: range::read_either_way(keys, "shear")?,
            translate: range::read_either_way(keys, "translate")?,
            interpolation: keys.optional("interpolation")?.unwrap_or_default(),
        };
        Ok(step.into())
    }
}

#[derive(Serialize)]
struct AffineParams {
    degrees: f64,
    scale: f64,
    shear: f64,
    /// As shares of the width and of the height.
    translate: [f64; 2],
}

impl Transform for RandomAffine {
    fn name(&self) -> &str {
        "random_affine"
    }

    fn motion(&self) -> Motion {
        if self.degrees == STILL {
            Motion::AlongRows
        } else {
            Motion::Turn
        }
    }

    fn is_random(&self) -> bool {
        range::any_is_wide([self.degrees, self.scale, self.shear, self.translate])
    }

    fn validate(&self) -> Result<()> {
        range::check_angles("degrees", self.degrees)?;

        let is_zoom = |zoom| (1.0 / LARGEST_ZOOM..=LARGEST_ZOOM).contains(&zoom);
        let help = format!(
            "give factors from {} to {LARGEST_ZOOM}; a zoom of 0 is a singular warp",
            1.0 / LARGEST_ZOOM
        );
        range::check("scale", self.scale, is_zoom, &help)?;

        let help = "give angles between -90 and 90 degrees; a shear of 90 is a singular warp";
        range::check("shear", self.shear, |angle| angle.abs() < 90.0, help)?;

        let help = "give shares of the width and height, from -1 to 1";
        range::check("translate", self.translate, |by| by.abs() <= 1.0, help)?;

        self.interpolation.check_suits_warps()
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        Ok(Params::new(AffineParams {
            degrees: range::draw(random, self.degrees),
            scale: range::draw(random, self.scale),
            shear: range::draw(random, self.shear),
            translate: [(); 2].map(|()| range::draw(random, self.translate)),
        }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let drawn: &AffineParams = params.get()?;
        let size @ [height, width] = canvas.size();
        let [right, down] = drawn.translate;
        let warp = warps::centre_to_origin(size)
            .then(&shear(drawn.shear))
            .then(&warps::zoom(drawn.scale))
            .then(&warps::rotation(drawn.degrees))
            .then(&warps::shift(right * width as f64, down * height as f64))
            .then(&warps::origin_to_centre(size));
        canvas.warp(&warp, size, self.interpolation)
    }
}

fn shear(degrees: f64) -> Warp {
    let slope = degrees.to_radians().tan();
    Warp::new([[1.0, slope, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
}
