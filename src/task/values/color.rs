//! Where black and white lie in a colour image, and what is computed from one of its pixels.

use super::Units;
use crate::array::Dtype;

/// Sharp interpolation overshoots, so a picture may be this much brighter than its white.
const OVERSHOOT: f32 = 1.5;

/// Floats that end at 1 and go below this are taken to run from −1.
const CLEARLY_NEGATIVE: f32 = -0.25;

/// The true values of black and white in each channel of a colour image.
///
/// For 8 and 16 bits they are the ends of the dtype, through the task's `scale` and `offset`.
/// Other dtypes get the usual range that fits the image: 0 to 1, −1 to 1, 0 to 255 or 0 to 65535.
/// A task's key `white` takes the place of both rules.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColorRange {
    black: [f32; 3],
    white: [f32; 3],
}

impl ColorRange {
    /// That of a photo in bytes.
    pub(crate) const BYTES: Self = Self {
        black: [0.0; 3],
        white: [255.0; 3],
    };

    /// Black, as red, green and blue.
    pub fn black(&self) -> [f32; 3] {
        self.black
    }

    /// White, as red, green and blue.
    pub fn white(&self) -> [f32; 3] {
        self.white
    }

    fn from_stored(black: f32, white: f32, units: &Units) -> Self {
        Self {
            black: units.stored_color(black.into()),
            white: units.stored_color(white.into()),
        }
    }

    /// From a stored 0 to the true value `white`.
    pub(crate) fn up_to(white: f64, units: &Units) -> Self {
        Self {
            black: units.stored_color(0.0),
            white: [white as f32; 3],
        }
    }

    /// The range of colours that are stored as `dtype`, if the dtype tells.
    pub(crate) fn of_dtype(dtype: Dtype, units: &Units) -> Option<Self> {
        let (_, largest) = dtype.bounds();
        matches!(dtype, Dtype::Bool | Dtype::U8 | Dtype::U16)
            .then(|| Self::from_stored(0.0, largest as f32, units))
    }

    /// The usual range that fits the `stored` numbers, as they are read through `units`.
    pub(super) fn usual_for(stored: &[f32], units: &Units) -> Self {
        let [black, white] = usual_range(stored);
        Self::from_stored(black, white, units)
    }

    /// Full brightness of the pixels that [`level`](Self::level) gives.
    pub(crate) fn span(&self) -> f32 {
        (self.white[0] - self.black[0]).abs()
    }

    /// Whether [`level`](Self::level) changes nothing.
    pub(crate) fn is_level(&self) -> bool {
        self.black == [0.0; 3] && self.white == [self.span(); 3]
    }

    /// A pixel with every channel running from 0 to [`span`](Self::span), as colour formulas need.
    #[inline(always)]
    pub(crate) fn level(&self, pixel: [f32; 3]) -> [f32; 3] {
        [0, 1, 2].map(|channel| (pixel[channel] - self.black[channel]) / self.stretch(channel))
    }

    /// The inverse of [`level`](Self::level).
    #[inline(always)]
    pub(crate) fn unlevel(&self, pixel: [f32; 3]) -> [f32; 3] {
        [0, 1, 2].map(|channel| pixel[channel] * self.stretch(channel) + self.black[channel])
    }

    #[inline(always)]
    fn stretch(&self, channel: usize) -> f32 {
        (self.white[channel] - self.black[channel]) / self.span()
    }
}

/// Black and white of the narrowest usual range that holds the finite numbers.
fn usual_range(numbers: &[f32]) -> [f32; 2] {
    let finite = numbers.iter().copied().filter(|number| number.is_finite());
    let darkest = finite.clone().fold(0.0, f32::min);
    let brightest = finite.fold(0.0, f32::max);
    if brightest > OVERSHOOT * 255.0 {
        [0.0, 65535.0]
    } else if brightest > OVERSHOOT {
        [0.0, 255.0]
    } else if darkest < CLEARLY_NEGATIVE {
        [-1.0, 1.0]
    } else {
        [0.0, 1.0]
    }
}

/// Brightness by ITU-R BT.601.
#[inline(always)]
pub(crate) fn luma([red, green, blue]: [f32; 3]) -> f32 {
    0.299 * red + 0.587 * green + 0.114 * blue
}

/// Hue and saturation from 0 to 1, and the value in the units of the input, whose black is 0.
#[inline(always)]
pub(crate) fn hue_saturation_value([red, green, blue]: [f32; 3]) -> [f32; 3] {
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    // The hue is counted in sixths of a turn, from the strongest channel towards the next.
    let (sixths, towards_next) = if value == red {
        (if green < blue { 6.0 } else { 0.0 }, green - blue)
    } else if value == green {
        (2.0, blue - red)
    } else {
        (4.0, red - green)
    };
    if chroma > 0.0 && value > 0.0 {
        let hue = (sixths + towards_next / chroma) / 6.0;
        [hue, chroma / value, value]
    } else {
        [0.0, 0.0, value]
    }
}
