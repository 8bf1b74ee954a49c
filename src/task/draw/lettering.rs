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

/// The first rows and columns of a vector or matrix, written out.
pub(crate) fn numbers(values: &Values) -> Result<Array> {
    const MOST_COLUMNS: usize = 4;
    const MOST_ROWS: usize = 8;
    const MARGIN: u32 = 8;

    let numbers = values.to_f32()?;
    let last_axis = values.shape().last().copied().unwrap_or(1);
    let rows = numbers
        .chunks(last_axis.clamp(1, MOST_COLUMNS))
        .take(MOST_ROWS);

    let width = (MOST_COLUMNS * NUMBER_LETTERS) as u32 * LETTER_WIDTH + 2 * MARGIN;
    let height = rows.len() as u32 * LINE_HEIGHT + 2 * MARGIN;
    let mut image = RgbImage::from_pixel(width, height, PAPER);
    for (row, numbers) in rows.enumerate() {
        let line: String = numbers.iter().copied().map(padded_number).collect();
        let text_box = TextBox {
            left: MARGIN,
            top: MARGIN + row as u32 * LINE_HEIGHT,
            width,
        };
        text_box.write(&mut image, &line, INK);
    }
    Array::new(image.into_raw(), [height as usize, width as usize, 3])
}

/// How many letters one number takes.
const NUMBER_LETTERS: usize = 8;

fn padded_number(number: f32) -> String {
    if number.abs() < 1e4 || number.is_nan() {
        format!("{number:NUMBER_LETTERS$.2}")
    } else {
        format!("{number:NUMBER_LETTERS$.1e}")
    }
}
