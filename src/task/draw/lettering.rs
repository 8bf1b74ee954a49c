//! Text on pictures, in a built-in font, so that no system font is needed.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_9X18;
use embedded_graphics::pixelcolor::BinaryColor;
use embedded_graphics::prelude::*;
use embedded_graphics::text::{Baseline, Text};
use image::{Rgb, RgbImage};

use crate::array::Array;
use crate::error::Result;
use crate::task::values::Values;
use crate::wording::counted;

pub(super) const LETTER_WIDTH: u32 = 9;
pub(super) const LINE_HEIGHT: u32 = 18;
pub(super) const PAPER: Rgb<u8> = Rgb([30, 32, 38]);
pub(super) const INK: Rgb<u8> = Rgb([232, 232, 236]);
pub(super) const FAINT_INK: Rgb<u8> = Rgb([150, 154, 164]);

/// Stands for the letters that were left out. The font has no ellipsis.
const ELLIPSIS: [char; 2] = ['.', '.'];

/// Lets the font draw on an image in one colour.
struct Pen<'a> {
    image: &'a mut RgbImage,
    ink: Rgb<u8>,
}

impl OriginDimensions for Pen<'_> {
    fn size(&self) -> Size {
        Size::new(self.image.width(), self.image.height())
    }
}

impl DrawTarget for Pen<'_> {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(Point { x, y }, _) in pixels {
            if let Some(pixel) = self.image.get_pixel_mut_checked(x as u32, y as u32) {
                *pixel = self.ink;
            }
        }
        Ok(())
    }
}

/// The place of one line of text, in pixels.
pub(super) struct TextBox {
    pub left: u32,
    pub top: u32,
    pub width: u32,
}

impl TextBox {
    /// Writes `text`. What does not fit is left out of its middle.
    pub fn write(&self, image: &mut RgbImage, text: &str, ink: Rgb<u8>) {
        let line = shortened_line(text, (self.width / LETTER_WIDTH) as usize);
        let corner = Point::new(self.left as i32, self.top as i32);
        let style = MonoTextStyle::new(&FONT_9X18, BinaryColor::On);
        let text = Text::with_baseline(&line, corner, style, Baseline::Top);
        let Ok(_) = text.draw(&mut Pen { image, ink });
    }
}

/// `text` on one line of at most `room` letters. Its first and last letters always stay.
fn shortened_line(text: &str, room: usize) -> String {
    let mut letters: Vec<char> = text.replace(char::is_control, " ").chars().collect();
    let room = room.max(ELLIPSIS.len() + 2);
    if letters.len() > room {
        let kept = room - ELLIPSIS.len();
        let head = kept / 2;
        let tail = kept - head;
        letters.splice(head..letters.len() - tail, ELLIPSIS);
    }
    String::from_iter(letters)
}

/// How much of an array is written out.
const MOST_COLUMNS: usize = 4;
const MOST_ROWS: usize = 8;
/// How many letters one number takes.
const NUMBER_LETTERS: usize = 8;

/// The first rows and columns of a vector or matrix, written out.
pub(crate) fn numbers(values: &Values) -> Result<Array> {
    let numbers = values.to_f32()?;
    let last_axis = values.shape().last().copied().unwrap_or(1);
    let rows = numbers.chunks(last_axis.clamp(1, MOST_COLUMNS));
    picture_of_lines(rows.take(MOST_ROWS).map(line_of_numbers).collect())
}

/// The length of a list, and below it its first rows and columns.
pub(crate) fn list(values: &Values) -> Result<Array> {
    let numbers = values.to_f32()?;
    let rows = numbers.chunks(values.channels());
    let mut heading = counted(rows.len(), "row");
    if rows.len() > MOST_ROWS || rows.len() > 0 && values.channels() > MOST_COLUMNS {
        heading += &format!(" of {}, in part:", values.channels());
    }
    let mut lines = vec![heading];
    lines.extend(rows.take(MOST_ROWS).map(line_of_numbers));
    picture_of_lines(lines)
}

/// The start of a text, on lines that break between its words.
pub(crate) fn paragraph(text: &str) -> Result<Array> {
    const ROOM: usize = MOST_COLUMNS * NUMBER_LETTERS;
    let mut lines = vec![String::new()];
    for word in text.split_whitespace() {
        let is_last = lines.len() == MOST_ROWS;
        match lines.last_mut() {
            Some(line) if line.is_empty() => *line += word,
            Some(line) if is_last || line.chars().count() + word.chars().count() < ROOM => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    picture_of_lines(lines.iter().map(|it| shortened_line(it, ROOM)).collect())
}

fn picture_of_lines(lines: Vec<String>) -> Result<Array> {
    const MARGIN: u32 = 8;

    let width = (MOST_COLUMNS * NUMBER_LETTERS) as u32 * LETTER_WIDTH + 2 * MARGIN;
    let height = lines.len() as u32 * LINE_HEIGHT + 2 * MARGIN;
    let mut image = RgbImage::from_pixel(width, height, PAPER);
    for (row, line) in (0u32..).zip(&lines) {
        let text_box = TextBox {
            left: MARGIN,
            top: MARGIN + row * LINE_HEIGHT,
            width,
        };
        text_box.write(&mut image, line, INK);
    }
    Array::new(image.into_raw(), [height as usize, width as usize, 3])
}

fn line_of_numbers(numbers: &[f32]) -> String {
    let shown = numbers.iter().take(MOST_COLUMNS);
    shown.copied().map(padded_number).collect()
}

fn padded_number(number: f32) -> String {
    if number.abs() < 1e4 || number.is_nan() {
        format!("{number:NUMBER_LETTERS$.2}")
    } else {
        format!("{number:NUMBER_LETTERS$.1e}")
    }
}

/// A number without the digits that are finer than the first digit of `precision`.
pub(crate) fn rounded(number: f64, precision: f64) -> String {
    let unit = 10f64.powf(precision.log10().floor());
    let nearest = (number / unit).round() * unit;
    let number = if nearest.is_finite() { nearest } else { number };
    // Nine digits tell any two f32 apart, and drop what multiplying by the unit has added.
    let number: f64 = format!("{number:.8e}").parse().unwrap_or(number);
    match number.abs() {
        0.0 => "0".to_owned(),
        1e-4..1e7 => number.to_string(),
        _ => format!("{number:e}"),
    }
}
