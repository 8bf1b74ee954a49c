//! The step `color_jitter`.

use indexmap::IndexMap;
use serde::Serialize;

use super::range;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::kernel::{ColorOp, PixelOp};
use crate::transform::{Canvas, Params, Random, Step, StepInputs, Transform};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Aspect {
    Brightness,
    Contrast,
    Saturation,
    Hue,
}

impl Aspect {
    const ALL: [Self; 4] = [
        Self::Brightness,
        Self::Contrast,
        Self::Saturation,
        Self::Hue,
    ];

    /// Its key in a manifest.
    fn key(self) -> &'static str {
        match self {
            Self::Brightness => "brightness",
            Self::Contrast => "contrast",
            Self::Saturation => "saturation",
            Self::Hue => "hue",
        }
    }

    /// The draw that changes nothing.
    fn neutral(self) -> f64 {
        if self == Self::Hue { 0.0 } else { 1.0 }
    }
}

/// Changes the brightness, contrast, saturation and hue of colour images, in a random order, as
/// torchvision does.
///
/// An amount `a` draws a factor from `max(0, 1 − a)` to `1 + a`. For hue it draws a turn from `−a`
/// to `a`, at most ½.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ColorJitter {
    /// In the order of [`Aspect::ALL`].
    amounts: [Option<Amount>; 4],
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(untagged, expecting = "give a number, or [low, high]")]
enum Amount {
    Around(f64),
    Range([f64; 2]),
}

impl Amount {
    fn range(self, aspect: Aspect) -> [f64; 2] {
        match self {
            Self::Range(range) => range,
            Self::Around(amount) if aspect == Aspect::Hue => [-amount, amount],
            Self::Around(amount) => [(1.0 - amount).max(0.0), 1.0 + amount],
        }
    }
}

impl ColorJitter {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The amount of brightness jitter.
    pub fn brightness(self, amount: f64) -> Self {
        self.with(Aspect::Brightness, Amount::Around(amount))
    }

    /// The `[low, high]` that the change of brightness is drawn from.
    pub fn brightness_range(self, range: [f64; 2]) -> Self {
        self.with(Aspect::Brightness, Amount::Range(range))
    }

    /// The amount of contrast jitter.
    pub fn contrast(self, amount: f64) -> Self {
        self.with(Aspect::Contrast, Amount::Around(amount))
    }

    /// The `[low, high]` that the change of contrast is drawn from.
    pub fn contrast_range(self, range: [f64; 2]) -> Self {
        self.with(Aspect::Contrast, Amount::Range(range))
    }

    /// The amount of saturation jitter.
    pub fn saturation(self, amount: f64) -> Self {
        self.with(Aspect::Saturation, Amount::Around(amount))
    }

    /// The `[low, high]` that the change of saturation is drawn from.
    pub fn saturation_range(self, range: [f64; 2]) -> Self {
        self.with(Aspect::Saturation, Amount::Range(range))
    }

    /// The amount of hue jitter.
    pub fn hue(self, amount: f64) -> Self {
        self.with(Aspect::Hue, Amount::Around(amount))
    }

    /// The `[low, high]` that the change of hue is drawn from.
    pub fn hue_range(self, range: [f64; 2]) -> Self {
        self.with(Aspect::Hue, Amount::Range(range))
    }

    fn with(mut self, aspect: Aspect, amount: Amount) -> Self {
        self.amounts[aspect as usize] = Some(amount);
        self
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let mut jitter = Self::new();
        for aspect in Aspect::ALL {
            jitter.amounts[aspect as usize] = keys.optional(aspect.key())?;
        }
        Ok(jitter.into())
    }

    /// The range to draw from, unless it changes nothing.
    fn range(&self, aspect: Aspect) -> Option<[f64; 2]> {
        let range = self.amounts[aspect as usize]?.range(aspect);
        (range != [aspect.neutral(); 2]).then_some(range)
    }
}

/// The amount of each aspect that is jittered, in the order of their turns.
#[derive(Serialize)]
struct JitterParams(IndexMap<Aspect, f64>);

impl Transform for ColorJitter {
    fn name(&self) -> &str {
        "color_jitter"
    }

    super::color_hooks!();

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let mut order = Aspect::ALL;
        random.shuffle(&mut order);
        let draw = |aspect| Some((aspect, range::draw(random, self.range(aspect)?)));
        Ok(Params::new(JitterParams(
            order.into_iter().filter_map(draw).collect(),
        )))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let JitterParams(amounts) = params.get()?;
        // The formulas need every channel to run from 0 to the same white.
        let colors = canvas.color_range()?;
        let white = colors.span();
        if !colors.is_level() {
            canvas.apply(PixelOp::Color(ColorOp::Level(colors)));
        }
        for (aspect, &amount) in amounts {
            let factor = amount as f32;
            let op = match aspect {
                Aspect::Brightness => ColorOp::Brightness { factor, white },
                Aspect::Saturation => ColorOp::Saturation { factor, white },
                Aspect::Hue => ColorOp::Hue {
                    turn: factor,
                    white,
                },
                Aspect::Contrast => {
                    let mean = canvas.mean_grey()?;
                    ColorOp::Contrast {
                        factor,
                        mean,
                        white,
                    }
                }
            };
            canvas.apply(PixelOp::Color(op));
        }
        if !colors.is_level() {
            canvas.apply(PixelOp::Color(ColorOp::Unlevel(colors)));
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        for aspect in Aspect::ALL {
            let Some([low, high]) = self.range(aspect) else {
                continue;
            };
            let (allowed, help) = match aspect {
                Aspect::Hue => (-0.5..=0.5, "give an amount from 0 to 0.5"),
                _ => (0.0..=f64::MAX, "give an amount of 0 or more"),
            };
            if !(allowed.contains(&low) && allowed.contains(&high) && low <= high) {
                let cause = format!("{:?} cannot be drawn from {:?}", aspect.key(), [low, high]);
                return Err(Error::config(cause).with_help(help));
            }
        }
        Ok(())
    }
}
