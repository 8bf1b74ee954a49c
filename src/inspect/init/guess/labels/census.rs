//! Counting the labels in all files of a task, since a class may occur in only one of them.

use std::collections::{BTreeMap, BTreeSet};

use super::tones::Tones;
use crate::error::Result;
use crate::inspect::init::guess::evidence::{Evidence, Look};
use crate::inspect::init::guess::files::{Contents, Files, Strays};
use crate::inspect::init::guess::tally::{Color, Tally};

/// Where in a picture the labels are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Colors,
    Alpha,
}

#[derive(Default)]
pub(super) struct Census {
    /// The values, with palettes looked up. It is `None` if there are too many.
    pub tally: Option<Tally>,
    pub has_lossy_files: bool,
    /// The colours that each index of a palette has in any file.
    pub palette: BTreeMap<i64, BTreeSet<Color>>,
    /// A hash of each palette that some file has, with the entries that it does not use.
    pub whole_palettes: BTreeSet<u64>,
    /// The values in the files that have no palette.
    pub plain_values: BTreeSet<Color>,
    pub tones: Tones,
    /// For each file whose values count up without a gap, how many it has.
    numbered_lengths: Vec<usize>,
    files: usize,
}

impl Census {
    /// Files that are no masks go to `strays`.
    pub fn take(files: Files<'_>, place: Place, strays: &mut Strays) -> Result<Self> {
        let mut census = Self {
            tally: Some(Tally::default()),
            ..Self::default()
        };
        files.read_each(files.paths, |path, read| match read {
            Ok(Contents::Image(image)) if place == Place::Alpha => {
                if let Some(alpha) = &image.alpha {
                    census.add_values(alpha);
                }
            }
            Ok(Contents::Image(image)) if image.look() == Look::Mask => census.add(path, &image),
            Ok(_) => {
                strays.different.insert(path.to_owned());
            }
            Err(_) => {
                strays.unreadable.insert(path.to_owned());
            }
        })?;
        Ok(census)
    }

    fn add(&mut self, path: &str, image: &Evidence) {
        let Some(tally) = &image.tally else {
            return;
        };
        self.add_values(tally);
        self.tones.add(path, image, tally);
        self.files += 1;
        self.whole_palettes.extend(image.palette_hash);
        self.has_lossy_files |= image.is_lossy;
        if image.is_numbered() {
            self.numbered_lengths.push(tally.len());
        }
        if image.palette.is_empty() && self.tally.is_some() {
            self.plain_values.extend(tally.counts.keys());
        }
        for (&index, &color) in &image.palette {
            self.palette.entry(index).or_default().insert(color);
        }
    }

    fn add_values(&mut self, values: &Tally) {
        self.tally = self.tally.take().and_then(|all| all.merged(values));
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
