//! The step `random_affine`.

use super::range::{self, STILL};
use super::warps;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{Canvas, Interpolation, Motion, Random, Step, Transform, Warp};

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

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        let size = canvas.size();
        let [height, width] = size;
        let degrees = range::draw(random, self.degrees);
        let zoom = range::draw(random, self.scale);
        let slant = range::draw(random, self.shear);
        let right = range::draw(random, self.translate) * width as f64;
        let down = range::draw(random, self.translate) * height as f64;

        let warp = warps::centre_to_origin(size)
            .then(&shear(slant))
            .then(&warps::zoom(zoom))
            .then(&warps::rotation(degrees))
            .then(&warps::shift(right, down))
            .then(&warps::origin_to_centre(size));
        canvas.warp(&warp, size, self.interpolation)
    }
}

fn shear(degrees: f64) -> Warp {
    let slope = degrees.to_radians().tan();
    Warp::new([[1.0, slope, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
}
