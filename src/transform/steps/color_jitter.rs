//! The step `color_jitter`.

use super::color::{clamped, color_hooks};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::color::{hue_saturation_value, luma};
use crate::transform::{Canvas, Random, Step, Transform};

#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Transform for ColorJitter {
    fn name(&self) -> &str {
        "color_jitter"
    }

    color_hooks!();

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        // The formulas need every channel to run from 0 to the same white.
        let colors = canvas.color_range()?;
        if !colors.is_level() {
            canvas.map_colors(move |pixel| colors.level(pixel));
        }
        let mut order = Aspect::ALL;
        random.shuffle(&mut order);
        for aspect in order {
            if let Some([low, high]) = self.range(aspect) {
                let amount = random.uniform(low, high) as f32;
                change(canvas, aspect, amount, colors.span())?;
            }
        }
        if !colors.is_level() {
            canvas.map_colors(move |pixel| colors.unlevel(pixel));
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

/// Changes one aspect of colours that run from 0 to `white`.
fn change(canvas: &mut Canvas<'_>, aspect: Aspect, amount: f32, white: f32) -> Result<()> {
    // Three of the four move each pixel away from a grey, or towards it.
    let away_from = move |grey: f32, pixel: [f32; 3]| {
        pixel.map(|value| clamped(value * amount + grey * (1.0 - amount), white))
    };
    match aspect {
        Aspect::Brightness => canvas.map_colors(move |pixel| away_from(0.0, pixel)),
        Aspect::Saturation => canvas.map_colors(move |pixel| away_from(luma(pixel), pixel)),
        Aspect::Contrast => {
            let grey = canvas.mean_grey()?;
            canvas.map_colors(move |pixel| away_from(grey, pixel));
        }
        // The compiler finds this one too long to inline, and would then not vectorize it.
        Aspect::Hue => canvas.map_colors(
            #[inline(always)]
            move |pixel| turned(pixel.map(|value| clamped(value, white)), amount),
        ),
    }
    Ok(())
}

/// A pixel with its hue turned by a share of the full circle.
#[inline(always)]
fn turned(pixel: [f32; 3], turn: f32) -> [f32; 3] {
    let [hue, saturation, value] = hue_saturation_value(pixel);
    // Round the circle, in sixths, each channel falls, stays low, rises and stays high. They differ
    // only in where they start.
    let channel = |start: f32| {
        let sixths = start + 6.0 * (hue + turn);
        let sixths = sixths - 6.0 * (sixths / 6.0).floor();
        let drop = sixths.min(4.0 - sixths).clamp(0.0, 1.0);
        value * (1.0 - saturation * drop)
    };
    if luma(pixel).is_nan() {
        pixel
    } else {
        [channel(5.0), channel(3.0), channel(1.0)]
    }
}
