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

struct Pen<'a>(&'a mut RgbImage, Rgb<u8>);

impl OriginDimensions for Pen<'_> {
    fn size(&self) -> Size {
        Size::new(self.0.width(), self.0.height())
    }
}

impl DrawTarget for Pen<'_> {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(at, _) in pixels {
            if let Some(pixel) = self.0.get_pixel_mut_checked(at.x as u32, at.y as u32) {
                *pixel = self.1;
            }
        }
        Ok(())
    }
}

/// Writes one line from its top left corner. What does not fit `width` is left out of its middle.
pub(super) fn write(image: &mut RgbImage, text: &str, [x, y]: [u32; 2], width: u32, ink: Rgb<u8>) {
    let mut letters: Vec<char> = text
        .chars()
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect();
    let room = ((width / LETTER_WIDTH) as usize).max(4);
    if letters.len() > room {
        letters.splice(
            room / 2 - 1..letters.len() - (room - room / 2 - 1),
            ['.', '.'],
        );
    }
    let (text, style) = (
        String::from_iter(letters),
        MonoTextStyle::new(&FONT_9X18, BinaryColor::On),
    );
    let Ok(_) = Text::with_baseline(&text, Point::new(x as i32, y as i32), style, Baseline::Top)
        .draw(&mut Pen(image, ink));
}

/// The first rows and columns of a vector or matrix, written out.
pub(crate) fn numbers(values: &Values) -> Result<Array> {
    const COLUMNS: usize = 4;
    const ROWS: usize = 8;
    let columns = values
        .shape()
        .last()
        .map_or(1, |&last| last.clamp(1, COLUMNS));
    let numbers = values.to_f32()?;
    let (width, rows) = (
        COLUMNS as u32 * 8 * LETTER_WIDTH + 16,
        numbers.len().div_ceil(columns).min(ROWS),
    );
    let mut image = RgbImage::from_pixel(width, rows as u32 * LINE_HEIGHT + 16, PAPER);
    let short = |number: &f32| {
        if number.abs() < 1e4 || number.is_nan() {
            format!("{number:8.2}")
        } else {
            format!("{number:8.1e}")
        }
    };
    for (row, numbers) in numbers.chunks(columns).take(rows).enumerate() {
        write(
            &mut image,
            &numbers.iter().map(short).collect::<String>(),
            [8, 8 + row as u32 * LINE_HEIGHT],
            width,
            INK,
        );
    }
    let shape = [image.height() as usize, width as usize, 3];
    Array::new(image.into_raw(), shape)
}
