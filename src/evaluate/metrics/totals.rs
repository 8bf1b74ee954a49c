//! The tallies of many images, added up without rounding.

use serde::{Deserialize, Serialize};

use super::exact_sum::ExactSum;
use super::family::{Family, LARGEST_SUM, Tally};
use super::options::Average;
use crate::error::{Error, Result};

/// No dataset has more pixels, and two such counts can be added.
const LARGEST_COUNT: u64 = u64::MAX / 4;

/// Its fields are the keys of a saved accumulator.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Totals {
    samples: u64,
    /// The pixels that count or, for an average by image, the images that have any.
    weight: u64,
    /// The sums of the tallies or, for an average by image, of their figures.
    sums: Vec<ExactSum>,
    /// The counts of the tallies. An average by image has none.
    counts: Vec<u64>,
    #[serde(default)]
    clues: Vec<ExactSum>,
    /// Whether some pixels have come from a file of version 1, which lacks some metrics.
    #[serde(default)]
    has_version_1: bool,
    /// A saved accumulator has this among its settings.
    #[serde(skip)]
    is_by_image: bool,
}

impl Totals {
    pub fn new(family: &dyn Family, average: Average) -> Self {
        let is_by_image = average == Average::Image;
        let empty = if is_by_image {
            Tally::zeros(family.metrics().len(), 0)
        } else {
            family.empty_tally()
        };
        Self {
            samples: 0,
            weight: 0,
            sums: vec![ExactSum::default(); empty.sums.len()],
            counts: empty.counts,
            clues: vec![ExactSum::default(); family.empty_tally().clues.len()],
            has_version_1: false,
            is_by_image,
        }
    }

    /// Makes room in the totals of a file of version 1 for what has been added since.
    pub fn upgrade(&mut self, family: &dyn Family, average: Average) {
        let added = family.added_in_version_2();
        if average == Average::Image {
            for (index, name) in family.metrics().iter().enumerate() {
                if added.metrics.contains(name) && index <= self.sums.len() {
                    self.sums.insert(index, ExactSum::default());
                }
            }
        } else {
            self.sums.extend(vec![ExactSum::default(); added.sums]);
            self.counts.extend(vec![0; added.counts]);
        }
        self.clues = Self::new(family, average).clues;
        self.has_version_1 = self.weight > 0;
    }

    pub fn clues(&self) -> Vec<f64> {
        self.clues.iter().map(ExactSum::value).collect()
    }

    pub fn average(&self) -> Average {
        if self.is_by_image {
            Average::Image
        } else {
            Average::Pixel
        }
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub fn add(&mut self, family: &dyn Family, tally: &Tally) {
        self.samples += 1;
        for (sum, &clue) in self.clues.iter_mut().zip(&tally.clues) {
            sum.add(clue);
        }
        if !self.is_by_image {
            self.weight += tally.pixels;
            self.add_sums(&tally.sums);
            self.add_counts(&tally.counts);
        } else if tally.pixels > 0 {
            self.weight += 1;
            self.add_sums(&family.figures(tally));
        }
    }

    fn add_sums(&mut self, values: &[f64]) {
        for (sum, &value) in self.sums.iter_mut().zip(values) {
            sum.add(value);
        }
    }

    fn add_counts(&mut self, counts: &[u64]) {
        for (total, count) in self.counts.iter_mut().zip(counts) {
            *total += count;
        }
    }

    /// Adds totals of the same settings, which may have come from a file.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let fits = self.sums.len() == other.sums.len()
            && self.counts.len() == other.counts.len()
            && self.clues.len() == other.clues.len();
        if !fits || !self.is_in_range() || !other.is_in_range() {
            return Err(Error::corrupt("its totals are not those of these metrics"));
        }
        self.samples += other.samples;
        self.weight += other.weight;
        self.has_version_1 |= other.has_version_1;
        let sums = self.sums.iter_mut().chain(&mut self.clues);
        for (sum, more) in sums.zip(other.sums.iter().chain(&other.clues)) {
            sum.merge(more);
        }
        self.add_counts(&other.counts);
        Ok(())
    }

    fn is_in_range(&self) -> bool {
        let largest_part = LARGEST_SUM * LARGEST_COUNT as f64;
        let mut parts = self
            .sums
            .iter()
            .chain(&self.clues)
            .flat_map(ExactSum::parts);
        self.samples.max(self.weight) <= LARGEST_COUNT
            && self.counts.iter().all(|&count| count <= self.weight)
            && parts.all(|part| part.abs() <= largest_part)
    }

    /// The family's figures. There are none if no pixel has counted, and none that some pixels
    /// have not been measured for.
    pub fn figures(&self, family: &dyn Family) -> Vec<Option<f64>> {
        if self.weight == 0 {
            return vec![None; family.metrics().len()];
        }
        let added = family.added_in_version_2().metrics;
        let is_known = |name| !(self.has_version_1 && added.contains(name));
        let figures = family.metrics().iter().zip(self.all_figures(family));
        let figures = figures.map(|(name, figure)| is_known(name).then_some(figure));
        figures.collect()
    }

    fn all_figures(&self, family: &dyn Family) -> Vec<f64> {
        let sums = self.sums.iter().map(ExactSum::value);
        if self.is_by_image {
            return sums.map(|sum| sum / self.weight as f64).collect();
        }
        family.figures(&Tally {
            pixels: self.weight,
            sums: sums.collect(),
            counts: self.counts.clone(),
            clues: Vec::new(),
        })
    }
}
