//! Counting the whole values of images, and telling areas from blended edges.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::array::Array;

/// Counting stops at more values than this, since they are no labels.
const MOST_VALUES: usize = 4096;
/// Blending and JPEG leave a grey this close to black or white.
const NEARLY: i64 = 32;
const WHITE: i64 = 255;
/// This many greys between black and white tell of blended edges.
const FEWEST_BLENDS: usize = 2;
/// This many greys just below white tell of compression.
const FEWEST_NEAR_WHITES: usize = 4;
/// Stands for NaN, which is not counted.
const NO_DATA: Color = [i64::MIN; 3];

/// Red, green and blue. A single number is repeated.
pub(super) type Color = [i64; 3];

/// How often one value occurs.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub pixels: u64,
    /// The pixels that are the lower right of four equal ones. Blended edges have none.
    pub solid: u64,
}

impl Count {
    /// Whether the value fills areas, and does not only lie along edges.
    pub fn fills_areas(&self) -> bool {
        self.solid * 4 >= self.pixels
    }

    fn add(&mut self, other: Self) {
        self.pixels += other.pixels;
        self.solid += other.solid;
    }
}

/// The count of each value in some images.
#[derive(Clone, Default)]
pub(super) struct Tally {
    pub counts: BTreeMap<Color, Count>,
}

impl Tally {
    /// Counts three `channels` of an `(H, W, C)` array, unless its values are many or not whole.
    pub fn of(image: &Array, channels: [usize; 3]) -> Option<Self> {
        let &[_, width, stride] = image.shape() else {
            return None;
        };
        let mut tally = Self::default();
        let mut numbers = vec![0.0; width * stride];
        let mut above = Vec::new();
        for rows in equal_rows(image) {
            image.read(rows.start * numbers.len(), &mut numbers);
            let pixels = numbers.chunks_exact(stride);
            let row: Option<Vec<Color>> = pixels.map(|pixel| color(pixel, channels)).collect();
            let row = row?;
            tally.add_row(&row, &above, 1);
            if rows.len() > 1 {
                tally.add_row(&row, &row, rows.len() as u64 - 1);
            }
            if tally.len() > MOST_VALUES {
                return None;
            }
            above = row;
        }
        tally.counts.remove(&NO_DATA);
        Some(tally)
    }

    /// Neighbouring pixels mostly agree, so each run of equal ones is looked up once.
    fn add_row(&mut self, row: &[Color], above: &[Color], times: u64) {
        let mut start = 0;
        for run in row.chunk_by(|left, right| left == right) {
            let color = run[0];
            let over_run = above.get(start..start + run.len()).unwrap_or_default();
            let solid = over_run.windows(2).filter(|pair| *pair == [color; 2]);
            self.counts.entry(color).or_default().add(Count {
                pixels: times * run.len() as u64,
                solid: times * solid.count() as u64,
            });
            start += run.len();
        }
    }

    /// The counts of both, unless there are too many values.
    pub fn merged(mut self, other: &Self) -> Option<Self> {
        for (&color, &count) in &other.counts {
            self.counts.entry(color).or_default().add(count);
        }
        (self.len() <= MOST_VALUES).then_some(self)
    }

    /// The counts of one number that is computed from each colour.
    pub fn numbers(&self, number_of: impl Fn(Color) -> i64) -> BTreeMap<i64, Count> {
        let mut numbers = BTreeMap::<i64, Count>::new();
        for (&color, &count) in &self.counts {
            numbers.entry(number_of(color)).or_default().add(count);
        }
        numbers
    }

    /// The number of different values.
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn is_grey(&self) -> bool {
        self.counts.keys().all(|&color| tint(color) == 0)
    }

    /// Whether it is made of areas of one value. The commonest value is left out, since photos
    /// can have a plain background too.
    pub fn is_made_of_areas(&self) -> bool {
        let mut counts: Vec<Count> = self.counts.values().copied().collect();
        counts.sort_by_key(|count| count.pixels);
        counts.pop();
        let rest = total(counts.iter());
        rest.solid * 2 >= rest.pixels
    }

    /// The share of the pixels that have one of the `few` commonest values.
    pub fn share_of_commonest(&self, few: usize) -> f64 {
        let mut pixels: Vec<u64> = self.counts.values().map(|count| count.pixels).collect();
        pixels.sort_unstable();
        let commonest: u64 = pixels.iter().rev().take(few).sum();
        commonest as f64 / pixels.iter().sum::<u64>() as f64
    }

    /// Whether it is black and white, but for what blending or compression has done to the edges.
    pub fn is_nearly_black_and_white(&self, is_lossy: bool) -> bool {
        let is_nearly_grey = |&color: &Color| {
            let are_bytes = color.iter().all(|part| (0..=WHITE).contains(part));
            are_bytes && tint(color) <= NEARLY
        };
        if !self.counts.keys().all(is_nearly_grey) {
            return false;
        }
        let greys = self.numbers(|color| color.iter().sum::<i64>() / 3);
        let in_range = |range| greys.range(range).map(|(_, count)| count);
        let middle = NEARLY..WHITE + 1 - NEARLY;
        let dark = total(in_range(0..NEARLY)).pixels;
        let between = total(in_range(middle.clone())).pixels;
        let bright = total(in_range(middle.end..WHITE + 1)).pixels;
        let has_both_ends = dark > 0 && bright * 4 > between;
        let is_mostly_at_ends = dark + bright >= between * 3;
        let has_grey_areas = in_range(middle.clone()).any(Count::fills_areas);
        if !has_both_ends || !is_mostly_at_ends || has_grey_areas {
            return false;
        }

        // Without loss, low numbers beside 255 are indices, unless there are signs of damage.
        let has_white = greys.contains_key(&WHITE);
        let has_two_greys = greys.len() == 2 && (greys.contains_key(&0) || !has_white);
        let has_low_areas = in_range(1..NEARLY).any(Count::fills_areas);
        let is_blended = in_range(middle.clone()).count() >= FEWEST_BLENDS && !has_low_areas;
        let was_compressed = in_range(middle.end..WHITE).count() >= FEWEST_NEAR_WHITES;
        is_lossy || has_two_greys || is_blended || was_compressed
    }
}

/// The runs of rows that have the same bytes. A tiny file can hold a huge picture of those.
pub(super) fn equal_rows(image: &Array) -> Vec<Range<usize>> {
    let bytes = image.bytes();
    let rows: Vec<_> = bytes.chunks(bytes.len() / image.shape()[0]).collect();
    let mut end = 0;
    let next_range = |run: &[&[u8]]| {
        end += run.len();
        end - run.len()..end
    };
    rows.chunk_by(PartialEq::eq).map(next_range).collect()
}

/// Three channels of a pixel, if they are whole.
fn color(pixel: &[f64], channels: [usize; 3]) -> Option<Color> {
    let mut color = [0; 3];
    for (part, channel) in color.iter_mut().zip(channels) {
        let number = pixel[channel];
        if number.is_nan() {
            return Some(NO_DATA);
        }
        *part = number as i64;
        if *part as f64 != number {
            return None;
        }
    }
    Some(color)
}

/// How far a colour is from grey.
fn tint([red, green, blue]: Color) -> i64 {
    let highest = red.max(green).max(blue);
    highest.saturating_sub(red.min(green).min(blue))
}

fn total<'a>(counts: impl Iterator<Item = &'a Count>) -> Count {
    let mut total = Count::default();
    for &count in counts {
        total.add(count);
    }
    total
}
