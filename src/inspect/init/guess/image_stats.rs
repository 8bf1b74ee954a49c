//! What is kept of one image to judge it by: its extremes, some pixels, and a histogram.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::geometry::vector;

/// An axis up to this long holds channels or the rows of a matrix, and a longer one pixels.
pub(super) const SHORT_AXIS: usize = 4;
/// A picture without loss that has no more values than this is a mask, however they lie.
const FEW_VALUES: usize = 40;
/// From this many values in one file, integers of over 8 bits are measurements.
const MANY_VALUES: usize = 200;
/// A lossy picture can be a mask only if its few commonest values fill over this share of it.
const LOSSY_MASK_SHARE: f64 = 0.85;
const LOSSY_MASK_VALUES: usize = 10;
/// The middle half of 16 bits, where encoded flow lies. No motion is the very middle.
const ENCODED_FLOW: Range<f64> = 16384.0..49152.0;
/// About this many pixels of an image are kept.
const KEPT_PIXELS: usize = 1024;
/// How far from 1 the length of a stored normal may be.
const UNIT_TOLERANCE: f64 = 0.1;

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

/// What a file looks like, whatever its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::inspect::init) enum Appearance {
    Photo,
    Mask,
    /// Depth, flow, a camera and the like.
    Other,
}

/// What a file tells beyond its array.
pub(super) struct FileFacts {
    pub is_picture: bool,
    pub is_lossy: bool,
    /// Whether the file says that its last channel is alpha.
    pub has_alpha: bool,
    /// The stored numbers, if the array has their palette's colours or their stretched greys.
    pub indices: Option<Array>,
    pub palette_hash: Option<u64>,
}

pub(super) struct ImageStats {
    pub dtype: Dtype,
    pub channels: usize,
    pub pixel_count: usize,
    pub is_channels_first: bool,
    pub is_picture: bool,
    pub is_lossy: bool,
    /// Whether it is a picture with two channels, of which the second is no alpha.
    pub has_two_bands: bool,
    /// The values or colours without alpha, if they are whole and not too many.
    pub histogram: Option<Histogram>,
    /// The values of a picture's alpha, if they vary.
    pub alpha: Option<Histogram>,
    /// The colour of each index in use. It is empty for a file without indices.
    pub palette: BTreeMap<i64, Color>,
    /// A hash of the whole palette.
    pub palette_hash: Option<u64>,
    /// The extremes of all channels but alpha.
    pub lowest: f64,
    pub highest: f64,
    /// Whether some pixel is 0 in all channels but alpha.
    pub has_black: bool,
    /// Some finite pixels from all over the image.
    pub pixels: Vec<Vec<f64>>,
}

impl ImageStats {
    pub fn of(array: Array, file: FileFacts) -> Result<Self> {
        let shape = without_leading_ones(array.shape()).to_vec();
        let is_channels_first = !file.is_picture && has_channels_first(&shape);
        let image = match *shape {
            [height, width] => array.reshape([height, width, 1])?,
            _ if is_channels_first => array.reshape(shape)?.transposed(&[1, 2, 0])?,
            _ => array.reshape(shape)?,
        };
        let channels = image.shape()[2];
        let has_two_bands = file.is_picture && channels == 2 && !file.has_alpha;
        let has_alpha = file.is_picture && matches!(channels, 2 | 4) && !has_two_bands;
        let mut evidence = Self {
            dtype: image.dtype(),
            channels,
            pixel_count: image.len() / channels,
            is_channels_first,
            is_picture: file.is_picture,
            is_lossy: file.is_lossy,
            has_two_bands,
            histogram: None,
            alpha: None,
            palette: BTreeMap::new(),
            palette_hash: file.palette_hash,
            lowest: f64::INFINITY,
            highest: f64::NEG_INFINITY,
            has_black: false,
            pixels: Vec::new(),
        };
        let color_channels = channels - usize::from(has_alpha);
        evidence.histogram = match color_channels {
            1 => Histogram::of(&image, [0; 3]),
            3 | 4 => Histogram::of(&image, [0, 1, 2]),
            _ => None,
        };
        if has_alpha {
            let alpha = Histogram::of(&image, [channels - 1; 3]);
            evidence.alpha = alpha.filter(|alpha| alpha.len() > 1);
        }
        if let Some(indices) = file.indices {
            evidence.palette = palette_in_use(&indices, &image);
        }
        evidence.measure(&image, color_channels);
        Ok(evidence)
    }

    fn measure(&mut self, image: &Array, color_channels: usize) {
        let width = image.shape()[1];
        // An odd step does not keep to a few columns of an image of the usual widths.
        let step = self.pixel_count / KEPT_PIXELS / 2 * 2 + 1;
        let mut row = vec![0.0_f64; width * self.channels];
        for rows in equal_rows(image) {
            image.read(rows.start * row.len(), &mut row);
            for pixel in row.chunks_exact(self.channels) {
                let mut is_black = true;
                for &number in &pixel[..color_channels] {
                    self.lowest = self.lowest.min(number);
                    self.highest = self.highest.max(number);
                    is_black &= number == 0.0;
                }
                self.has_black |= is_black;
            }
            let first_kept = (rows.start * width).next_multiple_of(step);
            for index in (first_kept..rows.end * width).step_by(step) {
                let pixel = &row[index % width * self.channels..][..self.channels];
                if pixel.iter().all(|number| number.is_finite()) {
                    self.pixels.push(pixel.to_vec());
                }
            }
        }
    }

    pub fn appearance(&self) -> Appearance {
        if self.is_mask() {
            return Appearance::Mask;
        }
        let is_photo = match self.dtype {
            Dtype::U8 => self.is_picture || matches!(self.channels, 1 | 3),
            Dtype::U16 => self.is_picture && !self.is_grey() && !self.is_encoded_flow(),
            _ => false,
        };
        if is_photo && !self.is_normals() {
            Appearance::Photo
        } else {
            Appearance::Other
        }
    }

    fn is_mask(&self) -> bool {
        let Some(histogram) = &self.histogram else {
            return false;
        };
        if self.dtype != Dtype::U8 {
            return histogram.len() < MANY_VALUES || histogram.is_grey() && self.is_numbered();
        }
        if histogram.len() == 1 || histogram.is_nearly_black_and_white(self.is_lossy) {
            return true;
        }
        if self.is_lossy {
            // Compression makes flat blocks in photos too, but those have many values.
            let is_larger_than_its_values = self.pixel_count > FEW_VALUES * FEW_VALUES;
            let has_few = histogram.share_of_commonest(LOSSY_MASK_VALUES) > LOSSY_MASK_SHARE;
            return is_larger_than_its_values && has_few && histogram.is_made_of_areas();
        }
        histogram.len() <= FEW_VALUES || histogram.is_made_of_areas()
    }

    /// Whether the values count up from 0 or 1 without a gap, as the objects of an image do.
    pub fn is_numbered(&self) -> bool {
        let Some(histogram) = &self.histogram else {
            return false;
        };
        let has_no_gap = self.highest - self.lowest + 1.0 == histogram.len() as f64;
        has_no_gap && (0.0..=1.0).contains(&self.lowest)
    }

    /// Whether it has one channel, or colour channels that are all equal.
    pub fn is_grey(&self) -> bool {
        let is_grey = |pixel: &Vec<f64>| pixel[0] == pixel[1] && pixel[1] == pixel[2];
        match (self.channels, &self.histogram) {
            (1, _) => true,
            (2, _) => self.is_picture && !self.has_two_bands,
            (3 | 4, Some(histogram)) => histogram.is_grey(),
            (3 | 4, None) => self.pixels.iter().all(is_grey),
            _ => false,
        }
    }

    /// Whether only its alpha has a shape.
    pub fn lies_in_alpha(&self) -> bool {
        self.alpha.is_some() && self.has_one_color()
    }

    /// Whether it has one colour, apart from alpha.
    pub fn has_one_color(&self) -> bool {
        self.histogram
            .as_ref()
            .is_some_and(|histogram| histogram.len() == 1)
    }

    /// Whether it is 16-bit flow: two channels around the middle of the range, and one of flags.
    pub fn is_encoded_flow(&self) -> bool {
        let is_flow = |pixel: &Vec<f64>| {
            let is_central = |number: &f64| ENCODED_FLOW.contains(number);
            let is_flag = pixel[2] == 1.0 || pixel[2] == f64::from(u16::MAX);
            is_flag && pixel[..2].iter().all(is_central)
        };
        if self.dtype != Dtype::U16 || self.channels != 3 {
            return false;
        }
        is_true_of_most(self.pixels.iter().filter(|pixel| pixel[2] != 0.0), is_flow)
    }

    /// The stored number for 1, if normals that run from -1 to 1 were shifted to start at 0.
    pub fn shifted_one(&self) -> Option<f64> {
        match self.dtype {
            Dtype::U8 | Dtype::U16 => Some(self.dtype.bounds().1),
            _ if self.lowest < 0.0 => None,
            _ => Some(1.0),
        }
    }

    /// Whether its pixels are directions of length 1, apart from holes.
    pub fn is_normals(&self) -> bool {
        if !matches!(self.channels, 3 | 4) || self.is_grey() {
            return false;
        }
        let shifted_one = self.shifted_one();
        let length = |pixel: &Vec<f64>| {
            let part = |stored: f64| shifted_one.map_or(stored, |one| 2.0 * stored / one - 1.0);
            vector::norm(pixel[..3].iter().copied().map(part))
        };
        let not_black = self.pixels.iter().filter(|pixel| pixel[..3] != [0.0; 3]);
        let lengths = not_black.map(length).filter(|&it| it > UNIT_TOLERANCE);
        is_true_of_most(lengths, |length| (length - 1.0).abs() < UNIT_TOLERANCE)
    }
}

/// Whether `test` holds for more than half of the images.
pub(super) fn most(images: &[ImageStats], test: impl Fn(&ImageStats) -> bool) -> bool {
    images.iter().filter(|image| test(image)).count() * 2 > images.len()
}

/// Whether there are items, and `test` holds for nine in ten.
fn is_true_of_most<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    let results: Vec<bool> = items.map(test).collect();
    let passed = results.iter().filter(|&&has_passed| has_passed).count();
    passed > 0 && passed * 10 >= results.len() * 9
}

/// The shape as an image is read: with over three axes, it loses leading ones of length 1.
pub(super) fn without_leading_ones(mut shape: &[usize]) -> &[usize] {
    while shape.len() > 3 && shape[0] == 1 {
        shape = &shape[1..];
    }
    shape
}

/// Channels are usually the shortest axis. With many of them, it has to be the shortest by far.
fn has_channels_first(shape: &[usize]) -> bool {
    let &[first, middle, last] = shape else {
        return false;
    };
    last > SHORT_AXIS && (first <= SHORT_AXIS || first * 2 <= middle.min(last))
}

/// The colour in `image` of each of a picture's `indices`.
fn palette_in_use(indices: &Array, image: &Array) -> BTreeMap<i64, Color> {
    let channels = image.shape()[2];
    let pixels = image.bytes().chunks_exact(channels);
    if indices.bytes().len() != pixels.len() {
        return BTreeMap::new();
    }
    let mut pixel_of_index = [None; 256];
    for (&index, pixel) in indices.bytes().iter().zip(pixels) {
        pixel_of_index[usize::from(index)] = Some(pixel);
    }
    let mut palette = BTreeMap::new();
    for (index, pixel) in (0..).zip(pixel_of_index) {
        let color = match pixel {
            Some(&[red, green, blue, ..]) => [red, green, blue],
            Some(&[grey, ..]) => [grey; 3],
            _ => continue,
        };
        palette.insert(index, color.map(i64::from));
    }
    palette
}

/// Red, green and blue. A single number is repeated.
pub(super) type Color = [i64; 3];

/// How often one value occurs.
#[derive(Clone, Copy, Default)]
pub(super) struct Bin {
    pub pixels: u64,
    /// The pixels that are the lower right of four equal ones. Blended edges have none.
    pub solid: u64,
}

impl Bin {
    /// Whether the value fills areas, and does not only lie along edges.
    pub fn fills_areas(&self) -> bool {
        self.solid * 4 >= self.pixels
    }

    fn add(&mut self, other: Self) {
        self.pixels += other.pixels;
        self.solid += other.solid;
    }
}

/// The count of each whole value in some images, which tells areas from blended edges.
#[derive(Clone, Default)]
pub(super) struct Histogram {
    pub counts: BTreeMap<Color, Bin>,
}

impl Histogram {
    /// Counts three `channels` of an `(H, W, C)` array, unless its values are many or not whole.
    pub fn of(image: &Array, channels: [usize; 3]) -> Option<Self> {
        let &[_, width, stride] = image.shape() else {
            return None;
        };
        let mut histogram = Self::default();
        let mut numbers = vec![0.0; width * stride];
        let mut above = Vec::new();
        for rows in equal_rows(image) {
            image.read(rows.start * numbers.len(), &mut numbers);
            let pixels = numbers.chunks_exact(stride);
            let row: Option<Vec<Color>> = pixels.map(|pixel| color(pixel, channels)).collect();
            let row = row?;
            histogram.add_row(&row, &above, 1);
            if rows.len() > 1 {
                histogram.add_row(&row, &row, rows.len() as u64 - 1);
            }
            if histogram.len() > MOST_VALUES {
                return None;
            }
            above = row;
        }
        histogram.counts.remove(&NO_DATA);
        Some(histogram)
    }

    /// Neighbouring pixels mostly agree, so each run of equal ones is looked up once.
    fn add_row(&mut self, row: &[Color], above: &[Color], times: u64) {
        let mut start = 0;
        for run in row.chunk_by(|left, right| left == right) {
            let color = run[0];
            let over_run = above.get(start..start + run.len()).unwrap_or_default();
            let solid = over_run.windows(2).filter(|pair| *pair == [color; 2]);
            self.counts.entry(color).or_default().add(Bin {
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
    pub fn numbers(&self, number_of: impl Fn(Color) -> i64) -> BTreeMap<i64, Bin> {
        let mut numbers = BTreeMap::<i64, Bin>::new();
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
        let mut counts: Vec<Bin> = self.counts.values().copied().collect();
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
        let has_grey_areas = in_range(middle.clone()).any(Bin::fills_areas);
        if !has_both_ends || !is_mostly_at_ends || has_grey_areas {
            return false;
        }

        // Without loss, low numbers beside 255 are indices, unless there are signs of damage.
        let has_white = greys.contains_key(&WHITE);
        let has_two_greys = greys.len() == 2 && (greys.contains_key(&0) || !has_white);
        let has_low_areas = in_range(1..NEARLY).any(Bin::fills_areas);
        let is_blended = in_range(middle.clone()).count() >= FEWEST_BLENDS && !has_low_areas;
        let was_compressed = in_range(middle.end..WHITE).count() >= FEWEST_NEAR_WHITES;
        is_lossy || has_two_greys || is_blended || was_compressed
    }
}

/// The runs of rows that have the same bytes. A tiny file can hold a huge picture of those.
fn equal_rows(image: &Array) -> Vec<Range<usize>> {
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

fn total<'a>(counts: impl Iterator<Item = &'a Bin>) -> Bin {
    let mut total = Bin::default();
    for &count in counts {
        total.add(count);
    }
    total
}
