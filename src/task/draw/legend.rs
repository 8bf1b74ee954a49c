//! The colours and names of the classes that the pictures of a task show.

use std::cmp::Reverse;

use image::{Rgb, RgbImage, imageops};

use super::NO_DATA;
use super::lettering::{FAINT_INK, INK, LETTER_WIDTH, LINE_HEIGHT, TextBox};
use crate::task::Classes;

/// More colours than this cannot be told apart, so only the commonest classes are listed.
const MOST_CLASSES: usize = 96;
/// A longer name is shortened, so that it does not widen every column.
const MOST_LETTERS: usize = 28;
/// The side of a square of colour, with its outline.
const SWATCH_SIDE: u32 = LINE_HEIGHT;
const GAP: u32 = 6;
const ENTRY_HEIGHT: u32 = LINE_HEIGHT + GAP;

/// How many pixels each class has.
pub(crate) struct ClassCounts<'a> {
    classes: &'a Classes,
    pixels: Vec<usize>,
    has_ignored: bool,
}

impl<'a> ClassCounts<'a> {
    pub fn new(classes: &'a Classes) -> Self {
        Self {
            classes,
            pixels: vec![0; classes.len()],
            has_ignored: false,
        }
    }

    pub fn add(&mut self, labels: &[u32]) {
        for &label in labels {
            match self.pixels.get_mut(label as usize) {
                Some(count) => *count += 1,
                None => self.has_ignored = true,
            }
        }
    }

    /// The legend of the classes that were seen, in their order. `None` if no pixel was.
    pub fn legend(&self, task: &str) -> Option<Legend> {
        let mut seen: Vec<usize> = (0..self.pixels.len()).collect();
        seen.retain(|&class| self.pixels[class] > 0);
        let mut title = task.to_owned();
        if seen.len() > MOST_CLASSES {
            title += &format!(": commonest {MOST_CLASSES} of {}", seen.len());
            seen.sort_by_key(|&class| Reverse(self.pixels[class]));
            seen.truncate(MOST_CLASSES);
            seen.sort_unstable();
        }

        let mut entries: Vec<LegendEntry> = seen.iter().map(|&class| self.entry(class)).collect();
        if self.has_ignored {
            entries.push(LegendEntry {
                color: NO_DATA,
                text: "ignored".to_owned(),
            });
        }
        (!entries.is_empty()).then_some(Legend { title, entries })
    }

    /// The index comes first, as it still tells classes apart whose letters the font lacks.
    fn entry(&self, class: usize) -> LegendEntry {
        let name = &self.classes.names()[class];
        let mut text = class.to_string();
        if *name != text {
            text += &format!(" {name}");
        }
        let color = self.classes.colors().get(class).copied().unwrap_or(NO_DATA);
        LegendEntry { color, text }
    }
}

/// A title, and below it a grid of colours and names.
#[derive(Clone, Debug)]
pub(crate) struct Legend {
    pub title: String,
    pub entries: Vec<LegendEntry>,
}

#[derive(Clone, Debug)]
pub(crate) struct LegendEntry {
    pub color: [u8; 3],
    pub text: String,
}

impl Legend {
    /// How high it is when it is `width` wide.
    pub(super) fn height(&self, width: u32) -> u32 {
        let rows = (self.entries.len() as u32).div_ceil(self.columns(width));
        (1 + rows) * ENTRY_HEIGHT
    }

    /// Draws it, with its title in `title_box`, which also gives its width.
    pub(super) fn render(&self, image: &mut RgbImage, title_box: &TextBox) {
        title_box.write(image, &self.title, FAINT_INK);
        let columns = self.columns(title_box.width);
        let text_width = self.text_width();
        let column_width = self.column_width();
        for (place, entry) in (0u32..).zip(&self.entries) {
            let left = title_box.left + place % columns * column_width;
            let top = title_box.top + (1 + place / columns) * ENTRY_HEIGHT;
            imageops::replace(image, &swatch(entry.color), left.into(), top.into());
            let text_box = TextBox {
                left: left + SWATCH_SIDE + GAP,
                top,
                width: text_width,
            };
            text_box.write(image, &entry.text, INK);
        }
    }

    fn text_width(&self) -> u32 {
        let lengths = self.entries.iter().map(|entry| entry.text.chars().count());
        let letters = lengths.max().unwrap_or(0).min(MOST_LETTERS);
        letters as u32 * LETTER_WIDTH
    }

    fn column_width(&self) -> u32 {
        SWATCH_SIDE + GAP + self.text_width() + 2 * GAP
    }

    fn columns(&self, width: u32) -> u32 {
        (width / self.column_width()).max(1)
    }
}

/// A square of one colour. Its outline keeps a dark colour from vanishing on the dark sheet.
fn swatch(color: [u8; 3]) -> RgbImage {
    let mut swatch = RgbImage::from_pixel(SWATCH_SIDE, SWATCH_SIDE, FAINT_INK);
    let inside = RgbImage::from_pixel(SWATCH_SIDE - 2, SWATCH_SIDE - 2, Rgb(color));
    imageops::replace(&mut swatch, &inside, 1, 1);
    swatch
}
