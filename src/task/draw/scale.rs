//! What the colours of a picture mean: a bar for one channel, and a wheel for flow.
//!
//! A kind's own `draw` paints its scale, from an image of made-up values. That image also holds
//! pixels of the picture's values. If those get other colours than in the picture, as they do from
//! a `draw` that looks at neighbours, no scale can explain the picture, and it gets none.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use super::lettering::{FAINT_INK, INK, LETTER_WIDTH, LINE_HEIGHT, TextBox, rounded};
use super::picture::{Drawing, to_image};
use crate::array::Array;
use crate::error::Result;
use crate::geometry::evenly_spaced;
use crate::task::Representation;
use crate::task::values::Values;

const BAR_STEPS: u32 = 128;
const BAR_HEIGHT: u32 = 10;
const WHEEL_SIDE: u32 = 48;
/// The space between a scale's colours and its numbers.
const GAP: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScaleShape {
    /// One row, from the low end to the high one.
    Bar,
    /// A square with rest in its middle. Each place has the colour of the motion towards it.
    Wheel,
}

impl ScaleShape {
    fn of(kind: &dyn Representation) -> Option<Self> {
        let geometry = kind.geometry();
        let is_measured = geometry.is_image() && kind.classes().is_none() && !kind.has_ids();
        match kind.channels() {
            1 if is_measured => Some(Self::Bar),
            2 if is_measured && geometry.is_flow() => Some(Self::Wheel),
            _ => None,
        }
    }

    /// The rows and columns of its colours.
    fn size(self) -> [u32; 2] {
        match self {
            Self::Bar => [1, BAR_STEPS],
            Self::Wheel => [WHEEL_SIDE; 2],
        }
    }

    /// What it measures of a pixel: the value, or the speed.
    fn measure(self, pixel: &[f32]) -> f32 {
        match self {
            Self::Bar => pixel[0],
            Self::Wheel => pixel[0].hypot(pixel[1]),
        }
    }

    /// The pixel that measures `target`, and has the direction of `pixel`.
    fn moved_to(self, pixel: &[f32], target: f32) -> Vec<f32> {
        let factor = target / self.measure(pixel).max(f32::MIN_POSITIVE);
        match self {
            Self::Bar => vec![target],
            Self::Wheel => pixel.iter().map(|part| part * factor).collect(),
        }
    }

    /// The values that its colours stand for, in row-major order.
    fn values(self, [low, high]: [f32; 2], x_channel: usize) -> Vec<f32> {
        let [rows, columns] = self.size();
        let middle = |step: u32| (step as f32 + 0.5) / columns as f32;
        let mut values = Vec::new();
        for (row, column) in (0..rows * columns).map(|at| (at / columns, at % columns)) {
            if self == Self::Bar {
                values.push(low * (1.0 - middle(column)) + high * middle(column));
                continue;
            }
            let mut motion = [column, row].map(|step| (2.0 * middle(step) - 1.0) * high);
            motion.rotate_left(x_channel);
            values.extend(self.moved_to(&motion, self.measure(&motion).min(high)));
        }
        values
    }
}

/// The colours of a range of true values.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    pub shape: ScaleShape,
    pub colors: RgbImage,
    /// The ends of a bar, or 0 and the speed at the rim of a wheel.
    ends: [f32; 2],
    /// For each end, whether the picture has values beyond it in its colour.
    is_open: [bool; 2],
    is_in_pixels: bool,
}

impl Scale {
    /// The scale of a drawing of `values`, which `draw` has made with `range`.
    pub(in crate::task) fn of(
        kind: &dyn Representation,
        values: &Values,
        drawing: &Drawing,
        range: [f32; 2],
        draw: impl FnOnce(Values) -> Result<Array>,
    ) -> Result<Option<Self>> {
        let Some(shape) = ScaleShape::of(kind).filter(|_| drawing.is_pixelwise()) else {
            return Ok(None);
        };
        let numbers = values.to_f32()?;
        let channels = kind.channels();
        let pixel = |index: usize| &numbers[index * channels..][..channels];
        let measure = |index: usize| shape.measure(pixel(index));
        let mut valid: Vec<usize> = (0..numbers.len() / channels).collect();
        valid.retain(|&index| measure(index).is_finite());
        let by_measure = |a: &&usize, b: &&usize| measure(**a).total_cmp(&measure(**b));
        let (lowest, highest) = (
            valid.iter().min_by(by_measure),
            valid.iter().max_by(by_measure),
        );
        let (Some(&lowest), Some(&highest)) = (lowest, highest) else {
            return Ok(None);
        };

        let ends = match shape {
            ScaleShape::Bar => range,
            ScaleShape::Wheel => [0.0, range[0].abs().max(range[1].abs())],
        };
        let (x_channel, y_channel) = kind.geometry().pixel_channels();
        let [rows, columns] = shape.size();
        // One more row holds the two ends, then the two extremes, then pixels from all over.
        let mut witnesses = vec![lowest, highest];
        witnesses.extend(evenly_spaced(valid.len(), columns as usize - 4).map(|at| valid[at]));
        let mut made_up = shape.values(ends, x_channel.unwrap_or(0));
        made_up.extend(shape.moved_to(pixel(lowest), ends[0]));
        made_up.extend(shape.moved_to(pixel(highest), ends[1]));
        made_up.extend(witnesses.iter().flat_map(|&index| pixel(index)));
        let made_up = Values::new(made_up, [rows as usize + 1, columns as usize, channels])?;

        // A kind may refuse values that it never has, and its picture is still worth showing.
        let Ok(painted) = draw(made_up).and_then(|picture| to_image(&picture)) else {
            return Ok(None);
        };
        let width = drawing.image.width() as usize;
        let shown = |index: usize| drawing.image[((index % width) as u32, (index / width) as u32)];
        let has_color_of = |column, index| are_alike(painted[(column, rows)], shown(index));
        if painted.dimensions() != (columns, rows + 1)
            || !(2..)
                .zip(witnesses)
                .all(|(column, index)| has_color_of(column, index))
        {
            return Ok(None);
        }
        // Undoing a normalization leaves values a little beyond an end that they were at.
        let margin = (ends[1] - ends[0]) / 1000.0;
        Ok(Some(Self {
            shape,
            colors: imageops::crop_imm(&painted, 0, 0, columns, rows).to_image(),
            ends,
            is_open: [
                measure(lowest) < ends[0] - margin && has_color_of(0, lowest),
                measure(highest) > ends[1] + margin && has_color_of(1, highest),
            ],
            is_in_pixels: x_channel.or(y_channel).is_some(),
        }))
    }

    /// The numbers at its low end, its middle and its high end. An end that also stands for values
    /// beyond it gets its sign from `at_most_and_at_least`.
    pub fn numbers(&self, at_most_and_at_least: [&str; 2]) -> [String; 3] {
        let [low, high] = self.ends.map(f64::from);
        let precision = if high > low { high - low } else { high.abs() } / 100.0;
        let signs = [0, 1].map(|end| {
            if self.is_open[end] {
                at_most_and_at_least[end]
            } else {
                ""
            }
        });
        let unit = if self.is_in_pixels { " px" } else { "" };
        [
            format!("{}{}", signs[0], rounded(low, precision)),
            rounded(low.midpoint(high), precision),
            format!("{}{}{unit}", signs[1], rounded(high, precision)),
        ]
    }

    /// The most that [`height`](Self::height) can be.
    pub(super) const MOST_HEIGHT: u32 = WHEEL_SIDE;

    /// How high it is on a sheet.
    pub(super) fn height(&self) -> u32 {
        match self.shape {
            ScaleShape::Bar => BAR_HEIGHT + GAP + LINE_HEIGHT,
            ScaleShape::Wheel => WHEEL_SIDE,
        }
    }

    /// Draws it on a sheet, unless `place` is too narrow for its numbers.
    pub(super) fn render(&self, image: &mut RgbImage, place: &TextBox) {
        // The font has no signs for these.
        let numbers = self.numbers(["<=", ">="]);
        match self.shape {
            ScaleShape::Bar => self.render_bar(image, place, &numbers),
            ScaleShape::Wheel => self.render_wheel(image, place, &numbers[2]),
        }
    }

    fn render_bar(&self, image: &mut RgbImage, place: &TextBox, numbers: &[String; 3]) {
        let widths = numbers.each_ref().map(|text| text_width(text));
        if widths[0] + LETTER_WIDTH + widths[2] > place.width {
            return;
        }
        let bar = imageops::resize(&self.colors, place.width, BAR_HEIGHT, FilterType::Nearest);
        imageops::replace(image, &bar, place.left.into(), place.top.into());
        let has_middle = 2 * (widths[0].max(widths[2]) + LETTER_WIDTH) + widths[1] <= place.width;
        for halves in (0..3).filter(|&halves| halves != 1 || has_middle) {
            let tick = place.left + (place.width - 1) * halves / 2;
            for row in BAR_HEIGHT..BAR_HEIGHT + GAP {
                image.put_pixel(tick, place.top + row, FAINT_INK);
            }
            let width = widths[halves as usize];
            let text_box = TextBox {
                left: place.left + (place.width - width) * halves / 2,
                top: place.top + BAR_HEIGHT + GAP,
                width,
            };
            text_box.write(image, &numbers[halves as usize], INK);
        }
    }

    fn render_wheel(&self, image: &mut RgbImage, place: &TextBox, speed: &str) {
        let indent = WHEEL_SIDE + 2 * GAP;
        if indent + text_width(speed) > place.width {
            return;
        }
        let radius = WHEEL_SIDE as f32 / 2.0;
        for (x, y, &color) in self.colors.enumerate_pixels() {
            if (x as f32 + 0.5 - radius).hypot(y as f32 + 0.5 - radius) <= radius {
                image.put_pixel(place.left + x, place.top + y, color);
            }
        }
        let line = |top| TextBox {
            left: place.left + indent,
            top,
            width: place.width - indent,
        };
        let middle = place.top + WHEEL_SIDE / 2;
        line(middle - LINE_HEIGHT).write(image, speed, INK);
        line(middle).write(image, "at the rim", FAINT_INK);
    }
}

/// Whether two colours differ by no more than rounding.
fn are_alike(first: Rgb<u8>, second: Rgb<u8>) -> bool {
    (0..3).all(|channel| first[channel].abs_diff(second[channel]) <= 1)
}

/// The width of a number, which is ASCII.
fn text_width(text: &str) -> u32 {
    text.len() as u32 * LETTER_WIDTH
}
