//! The step `random_resize`.

use serde::Serialize;

use super::{Size, range};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::{
    Canvas, Interpolation, Motion, Params, Random, Step, StepInputs, Transform,
};

/// Zooms by a factor drawn evenly from a range. Each edge is rounded to the nearest pixel.
///
/// ```
/// use candle_multitask::transform::RandomResize;
///
/// let step = RandomResize::new([0.87, 1.52]).stretch([0.87, 1.15]).log(true).at_least([368, 768]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomResize {
    scale: [f64; 2],
    stretch: Option<[f64; 2]>,
    log: bool,
    at_least: Option<Size>,
    scale_depth: bool,
    interpolation: Interpolation,
}

impl RandomResize {
    /// A linear zoom by `[low, high]`.
    pub fn new(scale: [f64; 2]) -> Self {
        Self {
            scale,
            stretch: None,
            log: false,
            at_least: None,
            scale_depth: false,
            interpolation: Interpolation::Linear,
        }
    }

    /// The `[low, high]` of a further factor, which is drawn for each axis on its own.
    pub fn stretch(self, stretch: [f64; 2]) -> Self {
        let stretch = Some(stretch);
        Self { stretch, ..self }
    }

    /// Whether it is the logarithms of the zoom and the stretch that are drawn evenly.
    pub fn log(self, log: bool) -> Self {
        Self { log, ..self }
    }

    /// Raises the zoom wherever the result would be lower or narrower than this.
    pub fn at_least(self, size: impl Into<Size>) -> Self {
        let at_least = Some(size.into());
        Self { at_least, ..self }
    }

    /// Whether the zoom stands for the same camera coming closer. Depth is then divided by it, the
    /// focal lengths stay, and normals turn to fit.
    pub fn scale_depth(self, scale_depth: bool) -> Self {
        Self {
            scale_depth,
            ..self
        }
    }

    /// How pixels blend. Labels always take the nearest.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self {
            interpolation,
            ..self
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = Self {
            scale: keys.required("scale")?,
            stretch: keys.optional("stretch")?,
            log: keys.optional("log")?.unwrap_or(false),
            at_least: keys.optional("at_least")?,
            scale_depth: keys.optional("scale_depth")?.unwrap_or(false),
            interpolation: keys.optional("interpolation")?.unwrap_or_default(),
        };
        Ok(step.into())
    }

    fn draw_factor(&self, random: &mut Random, factors: [f64; 2]) -> f64 {
        if self.log {
            range::draw_by_logarithm(random, factors)
        } else {
            range::draw(random, factors)
        }
    }
}

#[derive(Serialize)]
struct ZoomParams {
    zoom: f64,
    /// Along x and along y.
    stretch: Option<[f64; 2]>,
}

impl Transform for RandomResize {
    fn name(&self) -> &str {
        "random_resize"
    }

    fn motion(&self) -> Motion {
        if self.scale_depth {
            Motion::Closer
        } else {
            Motion::AlongRows
        }
    }

    fn is_random(&self) -> bool {
        range::any_is_wide([self.scale].into_iter().chain(self.stretch))
    }

    fn can_pad(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<()> {
        range::check_factors("scale", self.scale)?;
        if let Some(size) = self.at_least {
            size.validate_as("at_least")?;
        }
        let Some(stretch) = self.stretch else {
            return Ok(());
        };
        if self.scale_depth {
            let cause = "\"scale_depth\" cannot go with \"stretch\", since a camera that comes \
                         closer zooms both axes alike";
            return Err(Error::config(cause).with_help("remove one of the two"));
        }
        range::check_factors("stretch", stretch)
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let zoom = self.draw_factor(random, self.scale);
        let stretch = self
            .stretch
            .map(|it| [(); 2].map(|()| self.draw_factor(random, it)));
        Ok(Params::new(ZoomParams { zoom, stretch }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let &ZoomParams { mut zoom, stretch } = params.get()?;
        let [mut height, mut width] = canvas.size().map(|side| side as f64);
        if let Some([across, down]) = stretch {
            width *= across;
            height *= down;
        }
        if let Some(least) = self.at_least {
            let [least_height, least_width] = least.sides();
            zoom = zoom.max(least_height as f64 / height);
            zoom = zoom.max(least_width as f64 / width);
        }
        let size = [height, width].map(|side| ((side * zoom).round() as usize).max(1));
        let size = size.map(|side| side.div_ceil(canvas.grid()).saturating_mul(canvas.grid()));
        if self.scale_depth {
            canvas.come_closer(zoom, size, self.interpolation)
        } else {
            canvas.resize(size, self.interpolation)
        }
    }
}
