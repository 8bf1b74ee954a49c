use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::runtime::simd::vectorized;
use crate::task::Representation;
use crate::task::values::color::{hue_saturation_value, luma};
use crate::transform::{Canvas, Random, Step, Transform};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Aspect {
    Brightness,
    Contrast,
    Saturation,
    Hue,
}

use Aspect::*;

const ASPECTS: [(Aspect, &str); 4] = [
    (Brightness, "brightness"),
    (Contrast, "contrast"),
    (Saturation, "saturation"),
    (Hue, "hue"),
];

/// Changes the brightness, contrast, saturation and hue of colour images, in a random order, as torchvision does.
///
/// An amount `a` draws a factor from `max(0, 1 − a)` to `1 + a`. For hue it draws a turn from `−a` to `a`, at most ½.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ColorJitter {
    /// In the order of [`ASPECTS`].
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
            Self::Around(amount) if aspect == Hue => [-amount, amount],
            Self::Around(amount) => [(1.0 - amount).max(0.0), 1.0 + amount],
        }
    }
}

macro_rules! setters {
    ($($aspect:ident: $amount:ident $range:ident),*) => {$(
        #[doc = concat!("The amount of ", stringify!($amount), " jitter.")]
        pub fn $amount(mut self, amount: f64) -> Self {
            self.amounts[$aspect as usize] = Some(Amount::Around(amount));
            self
        }

        #[doc = concat!("The `[low, high]` that the change of ", stringify!($amount), " is drawn from.")]
        pub fn $range(mut self, range: [f64; 2]) -> Self {
            self.amounts[$aspect as usize] = Some(Amount::Range(range));
            self
        }
    )*};
}

impl ColorJitter {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    setters!(Brightness: brightness brightness_range, Contrast: contrast contrast_range, Saturation: saturation saturation_range, Hue: hue hue_range);

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let mut jitter = Self::new();
        for (aspect, key) in ASPECTS {
            jitter.amounts[aspect as usize] = keys.optional(key)?;
        }
        Ok(jitter.into())
    }

    fn range(&self, aspect: Aspect) -> Option<[f64; 2]> {
        self.amounts[aspect as usize].map(|amount| amount.range(aspect))
    }
}

impl Transform for ColorJitter {
    fn name(&self) -> &str {
        "color_jitter"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        let (white, mut order) = (canvas.white()?, ASPECTS);
        random.shuffle(&mut order);
        for (aspect, _) in order {
            let neutral = if aspect == Hue { [0.0; 2] } else { [1.0; 2] };
            let Some([low, high]) = self.range(aspect).filter(|&range| range != neutral) else {
                continue;
            };
            let factor = random.uniform(low, high) as f32;
            let blend = move |pixel: [f32; 3], grey: f32| {
                pixel.map(|x| clamped(x * factor + grey * (1.0 - factor), white))
            };
            match aspect {
                Brightness => recolor(canvas, move |pixel| blend(pixel, 0.0)),
                Saturation => recolor(canvas, move |pixel| blend(pixel, luma(pixel))),
                Hue => recolor(canvas, move |pixel| {
                    turned(pixel.map(|x| clamped(x, white)), factor)
                }),
                Contrast => {
                    let grey = mean_grey(canvas)?;
                    recolor(canvas, move |pixel| blend(pixel, grey));
                }
            }
        }
        Ok(())
    }

    fn applies_to(&self, task: &dyn Representation) -> bool {
        task.geometry().is_color()
    }

    fn needs_equal_sizes(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<()> {
        for (aspect, key) in ASPECTS {
            let (least, most, help) = if aspect == Hue {
                (-0.5, 0.5, "give an amount from 0 to 0.5")
            } else {
                (0.0, f64::MAX, "give an amount of 0 or more")
            };
            if let Some(range) = self
                .range(aspect)
                .filter(|&[low, high]| !(least <= low && low <= high && high <= most))
            {
                return Err(
                    Error::config(format!("{key:?} cannot be drawn from {range:?}"))
                        .with_help(help),
                );
            }
        }
        Ok(())
    }
}

/// NaN stays NaN.
#[inline(always)]
fn clamped(value: f32, white: f32) -> f32 {
    if value < 0.0 {
        0.0
    } else if value > white {
        white
    } else {
        value
    }
}

fn recolor(
    canvas: &mut Canvas<'_>,
    change: impl Fn([f32; 3]) -> [f32; 3] + Copy + Send + Sync + 'static,
) {
    canvas.map_colors(move |row| {
        vectorized!(
            row.as_chunks_mut()
                .0
                .iter_mut()
                .for_each(|pixel| *pixel = change(*pixel))
        )
    });
}

/// Contrast needs the whole picture as it is by now, which is why it cannot be fused. Padding does not count.
fn mean_grey(canvas: &mut Canvas<'_>) -> Result<f32> {
    let pixels = canvas
        .run()?
        .map(|values| values.to_f32())
        .transpose()?
        .unwrap_or_default();
    let greys = pixels
        .as_chunks()
        .0
        .iter()
        .map(|&pixel| luma(pixel))
        .filter(|grey| grey.is_finite());
    let (sum, count) = greys.fold((0.0, 0u64), |(sum, count), grey| {
        (sum + f64::from(grey), count + 1)
    });
    Ok((sum / count as f64) as f32)
}

#[inline(always)]
fn turned(pixel: [f32; 3], turn: f32) -> [f32; 3] {
    let [hue, saturation, value] = hue_saturation_value(pixel);
    let channel = |corner: f32| {
        let sixths = corner + 6.0 * (hue + turn);
        let sixths = sixths - 6.0 * (sixths / 6.0).floor();
        value * (1.0 - saturation * sixths.min(4.0 - sixths).clamp(0.0, 1.0))
    };
    if luma(pixel).is_nan() {
        pixel
    } else {
        [channel(5.0), channel(3.0), channel(1.0)]
    }
}
