//! Where black and white lie in a colour image, and what is computed from one of its pixels.

use super::{Units, Values};
use crate::array::Dtype;
use crate::error::{Error, Result};

/// Sharp interpolation overshoots, so a picture may go this share of its range beyond white.
const OVERSHOOT: f32 = 0.5;

/// The same below black.
const UNDERSHOOT: f32 = 0.25;

/// About this many numbers of an image are enough to tell its range.
const SAMPLED_NUMBERS: usize = 1 << 14;

/// What is known of the range of a task's colours.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Colors {
    /// From its keys or its dtype.
    Exactly(ColorRange),
    /// The usual range that some of its images fit, if there is one.
    Usually(Option<ColorRange>),
}

/// The true values of black and white in each channel of a colour image.
///
/// For 8 and 16 bits they are the ends of the dtype, through the task's `scale` and `offset`.
/// Other dtypes get the usual range that fits all but the stray pixels of several of the task's
/// images: 0 to 1, −1 to 1, 0 to 255 or 0 to 65535. The keys `black` and `white` take the place of
/// both rules.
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

    /// Between two true values. Without `black`, that is a stored 0.
    pub(crate) fn given(black: Option<f64>, white: f64, units: &Units) -> Self {
        Self {
            black: black.map_or(units.stored_color(0.0), |black| [black as f32; 3]),
            white: [white as f32; 3],
        }
    }

    /// The range of colours that are stored as `dtype`, if the dtype tells.
    pub(crate) fn of_dtype(dtype: Dtype, units: &Units) -> Option<Self> {
        let (_, largest) = dtype.bounds();
        matches!(dtype, Dtype::Bool | Dtype::U8 | Dtype::U16)
            .then(|| Self::from_stored(0.0, largest as f32, units))
    }

    /// The usual range that fits all `images`, which were read through `units`, if one does.
    pub(crate) fn usual_for(
        images: impl IntoIterator<Item = Values>,
        units: &Units,
    ) -> Result<Option<Self>> {
        // A negative offset has moved black, so it is the stored numbers that have a usual range.
        let plain = Units::default();
        let has_moved_black = units.puts_black_below_zero();
        let units = if has_moved_black { units } else { &plain };
        let mut all = Bulk::of(&[]);
        for image in images {
            let stored = units.invert(image.to_array()?, image.channels())?;
            all = all.with(Bulk::of(&stored.to_vec()?));
        }
        let range = all.usual_range();
        Ok(range.map(|[black, white]| Self::from_stored(black, white, units)))
    }

    /// Whether all but the stray pixels of an image lie in this range, or near it.
    pub(super) fn holds(&self, image: &Values) -> Result<bool> {
        let ends = self.black.into_iter().chain(self.white);
        let range = [
            ends.clone().fold(f32::MAX, f32::min),
            ends.fold(f32::MIN, f32::max),
        ];
        let bulk = Bulk::of(&image.to_f32()?);
        Ok(bulk.low > bulk.high || bulk.lies_near(range))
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

/// The finite numbers of some images, without the hundredth of each at either end.
#[derive(Clone, Copy)]
struct Bulk {
    /// It is above `high` if there are none.
    low: f32,
    high: f32,
    are_whole: bool,
}

impl Bulk {
    fn of(numbers: &[f32]) -> Self {
        // A step of one more than whole pixels goes through the channels in turn.
        let step = 3 * (numbers.len() / (3 * SAMPLED_NUMBERS)) + 1;
        let sampled = numbers.iter().copied().step_by(step);
        let mut finite: Vec<f32> = sampled.filter(|number| number.is_finite()).collect();
        let count = finite.len();
        // In a small image, one pixel is more than a hundredth.
        let strays = if count < 48 { 0 } else { (count / 100).max(3) };
        let mut at = |rank: usize| *finite.select_nth_unstable_by(rank, f32::total_cmp).1;
        let [low, high] = match count {
            0 => [f32::MAX, f32::MIN],
            _ => [at(strays), at(count - 1 - strays)],
        };
        let is_whole_or_stray = |it: &f32| it.fract() == 0.0 || !(low..=high).contains(it);
        Self {
            low,
            high,
            are_whole: finite.iter().all(is_whole_or_stray),
        }
    }

    fn with(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            are_whole: self.are_whole && other.are_whole,
        }
    }

    fn lies_near(self, [black, white]: [f32; 2]) -> bool {
        let span = white - black;
        self.low >= black - UNDERSHOOT * span && self.high <= white + OVERSHOOT * span
    }

    fn usual_range(self) -> Option<[f32; 2]> {
        // Radiance of a few times white, standardized colours and 12 bits all lie within a wider
        // range, but are no dark picture in it.
        let starts_at_zero = self.low >= -UNDERSHOOT * self.high;
        let may_be_bytes = starts_at_zero && (self.are_whole || self.high >= 32.0);
        let may_be_16_bits = starts_at_zero && self.high > 8192.0;
        let ranges = [
            ([0.0, 1.0], true),
            ([-1.0, 1.0], self.high <= 1.0 + OVERSHOOT),
            ([0.0, 255.0], may_be_bytes),
            ([0.0, 65535.0], may_be_16_bits),
        ];
        let fits = |&(range, is_likely): &([f32; 2], bool)| is_likely && self.lies_near(range);
        ranges.into_iter().find(fits).map(|(range, _)| range)
    }
}

pub(super) fn no_usual_range() -> Error {
    let cause = "black and white are needed, but its images do not all fit one of 0 to 1, −1 to 1, \
                 0 to 255 and 0 to 65535";
    Error::config(cause).with_help("give the task \"white\", and \"black\" if that is not 0")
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
