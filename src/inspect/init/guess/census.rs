//! Counting the labels in all files of a task, since a class may occur in only one of them.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{FileContents, Outliers, TaskFiles};
use super::image_stats::{Appearance, Color, Histogram, ImageStats};
use crate::error::Result;

const BLACK: Color = [0; 3];
const ONE: Color = [1; 3];
const WHITE: Color = [255; 3];
/// Compression leaves no area of a black and white mask with such a grey.
const MIDDLE_GREYS: std::ops::Range<i64> = 32..224;

/// Where in a picture the labels are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LabelChannels {
    Colors,
    Alpha,
}

/// The labels in all files of a task.
#[derive(Default)]
pub(super) struct LabelCensus {
    /// The values, with palettes looked up. It is `None` if there are too many.
    pub histogram: Option<Histogram>,
    pub has_lossy_files: bool,
    /// The colours that each index of a palette has in any file.
    pub palette: BTreeMap<i64, BTreeSet<Color>>,
    /// A hash of each palette that some file has, with the entries that it does not use.
    pub whole_palettes: BTreeSet<u64>,
    /// The values in the files that have no palette.
    pub plain_values: BTreeSet<Color>,
    pub binary_masks: BinaryMasks,
    /// For each file whose values count up without a gap, how many it has.
    numbered_lengths: Vec<usize>,
    files: usize,
}

impl LabelCensus {
    /// Files that are no masks go to `outliers`.
    pub fn take(
        files: TaskFiles<'_>,
        channels: LabelChannels,
        outliers: &mut Outliers,
    ) -> Result<Self> {
        let mut census = Self {
            histogram: Some(Histogram::default()),
            ..Self::default()
        };
        files.read_each(files.paths, |path, read| match read {
            Ok(FileContents::Image(image)) if channels == LabelChannels::Alpha => {
                if let Some(alpha) = &image.alpha {
                    census.add_values(alpha);
                }
            }
            Ok(FileContents::Image(image)) if image.appearance() == Appearance::Mask => {
                census.add(path, &image)
            }
            Ok(_) => {
                outliers.different.insert(path.to_owned());
            }
            Err(_) => {
                outliers.unreadable.insert(path.to_owned());
            }
        })?;
        Ok(census)
    }

    fn add(&mut self, path: &str, image: &ImageStats) {
        let Some(histogram) = &image.histogram else {
            return;
        };
        self.add_values(histogram);
        self.binary_masks.add(path, image, histogram);
        self.files += 1;
        self.whole_palettes.extend(image.palette_hash);
        self.has_lossy_files |= image.is_lossy;
        if image.is_numbered() {
            self.numbered_lengths.push(histogram.len());
        }
        if image.palette.is_empty() && self.histogram.is_some() {
            self.plain_values.extend(histogram.counts.keys());
        }
        for (&index, &color) in &image.palette {
            self.palette.entry(index).or_default().insert(color);
        }
    }

    fn add_values(&mut self, values: &Histogram) {
        self.histogram = self.histogram.take().and_then(|all| all.merged(values));
    }

    /// Whether an index has two colours, or files with other palettes give a colour two indices.
    pub fn palettes_differ(&self) -> bool {
        let colors: BTreeSet<_> = self.palette.values().flatten().collect();
        let has_moved_color = self.whole_palettes.len() > 1 && colors.len() < self.palette.len();
        has_moved_color || self.palette.values().any(|colors| colors.len() > 1)
    }

    /// The stored numbers, if some files have a palette and all can be read by index.
    pub fn palette_indices(&self) -> Option<BTreeSet<i64>> {
        let is_grey = |&[red, green, blue]: &Color| red == green && green == blue;
        let is_grey_ramp =
            |(&index, colors): (&i64, &BTreeSet<Color>)| colors.contains(&[index; 3]);
        let are_plain_greys = self.palette.iter().all(is_grey_ramp);
        if are_plain_greys || self.palettes_differ() || !self.plain_values.iter().all(is_grey) {
            return None;
        }
        let greys = self.plain_values.iter().map(|color| color[0]);
        Some(self.palette.keys().copied().chain(greys).collect())
    }

    /// Whether every file counts up without a gap, each to a number of its own, as objects do.
    pub fn looks_like_instances(&self) -> bool {
        const FEWEST_LENGTHS: usize = 3;
        let lengths: BTreeSet<_> = self.numbered_lengths.iter().collect();
        self.numbered_lengths.len() == self.files && lengths.len() >= FEWEST_LENGTHS
    }
}

/// A task's masks, sorted by their values. An empty mask fits all, and is in no list.
#[derive(Default)]
pub(super) struct BinaryMasks {
    /// The files that are black and white, or nearly so.
    pub white: Vec<String>,
    /// The files that have 1, and nothing else but 0.
    pub ones: Vec<String>,
    /// The files with areas of other values.
    pub others: Vec<String>,
    /// Whether some file has both 1 and 255.
    pub has_one_beside_white: bool,
    /// Whether some black and white file has other greys along its edges.
    pub has_blends: bool,
}

impl BinaryMasks {
    pub fn add(&mut self, path: &str, image: &ImageStats, histogram: &Histogram) {
        let has = |color| histogram.counts.contains_key(&color);
        let is_only = |color| has(color) && histogram.len() == 1 + usize::from(has(BLACK));
        self.has_one_beside_white |= has(ONE) && has(WHITE);
        if is_only(WHITE) || histogram.is_nearly_black_and_white(image.is_lossy) {
            self.white.push(path.to_owned());
            self.has_blends |= histogram.len() > 2;
        } else if is_only(ONE) && !image.is_lossy {
            self.ones.push(path.to_owned());
        } else if has_other_areas(histogram, image.is_lossy) {
            self.others.push(path.to_owned());
        }
    }

    /// The files that are not black and white, if most are.
    pub fn odd_files(&self) -> Vec<&String> {
        let odd: Vec<&String> = self.ones.iter().chain(&self.others).collect();
        if odd.len() < self.white.len() {
            odd
        } else {
            Vec::new()
        }
    }

    /// Whether some files have 1 for their foreground and the others 255. `histogram` is of all.
    pub fn mixes_one_and_white(&self, histogram: &Histogram) -> bool {
        let is_known = |color| [BLACK, ONE, WHITE].contains(color);
        let has_both_ways = !self.ones.is_empty() && !self.white.is_empty();
        has_both_ways && !self.has_one_beside_white && histogram.counts.keys().all(is_known)
    }
}

fn has_other_areas(histogram: &Histogram, is_lossy: bool) -> bool {
    let is_other = |color: &Color| {
        if is_lossy {
            color.iter().any(|part| MIDDLE_GREYS.contains(part))
        } else {
            ![BLACK, WHITE].contains(color)
        }
    };
    let mut counts = histogram.counts.iter();
    counts.any(|(color, count)| is_other(color) && count.fills_areas())
}
