//! What an accumulator holds, and the JSON in which that goes from one process to another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::family::{Family, LARGEST_SUM, Tally};
use super::objects::ImageMatches;
use super::options::Average;
use crate::error::{Error, ErrorKind, Result};
use crate::io::version::StoredFormat;

const FORMAT: StoredFormat = StoredFormat {
    name: "metrics",
    version: 2,
};

/// No dataset has more pixels, and two such counts can be added.
const LARGEST_COUNT: u64 = u64::MAX / 4;

/// The tallies of many images, added up without rounding. Its fields are keys of the saved JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MetricTotals {
    samples: u64,
    /// The pixels that count or, for an average by image, the images that have any.
    weight: u64,
    /// The sums of the tallies or, for an average by image, of their figures.
    sums: Vec<ExactSum>,
    /// The counts of the tallies. An average by image has none.
    counts: Vec<u64>,
    #[serde(default, rename = "clues")]
    diagnostics: Vec<ExactSum>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    matches: Vec<Arc<ImageMatches>>,
    /// Whether some pixels have come from a file of version 1, which lacks some metrics.
    #[serde(default)]
    has_version_1: bool,
    /// A saved accumulator has this among its settings.
    #[serde(skip)]
    is_by_image: bool,
}

impl MetricTotals {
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
            diagnostics: vec![ExactSum::default(); family.empty_tally().diagnostics.len()],
            matches: Vec::new(),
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
        self.diagnostics = Self::new(family, average).diagnostics;
        self.has_version_1 = self.weight > 0;
    }

    pub fn diagnostics(&self) -> Vec<f64> {
        self.diagnostics.iter().map(ExactSum::value).collect()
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
        self.matches.extend_from_slice(&tally.matches);
        for (sum, &diagnostic) in self.diagnostics.iter_mut().zip(&tally.diagnostics) {
            sum.add(diagnostic);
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
            && self.diagnostics.len() == other.diagnostics.len();
        if !fits || !self.is_in_range() || !other.is_in_range() {
            return Err(Error::corrupt("its totals are not those of these metrics"));
        }
        self.samples += other.samples;
        self.matches.extend_from_slice(&other.matches);
        self.weight += other.weight;
        self.has_version_1 |= other.has_version_1;
        let sums = self.sums.iter_mut().chain(&mut self.diagnostics);
        for (sum, more) in sums.zip(other.sums.iter().chain(&other.diagnostics)) {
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
            .chain(&self.diagnostics)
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
        let figures =
            figures.map(|(name, figure)| (is_known(name) && !figure.is_nan()).then_some(figure));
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
            diagnostics: Vec::new(),
            matches: self.matches.clone(),
        })
    }
}

/// A sum that is never rounded until it is read, so that the order of its terms cannot matter. It
/// is Shewchuk's method, which Python's `math.fsum` also uses.
///
/// It holds floats whose bits do not overlap, from the smallest to the largest. The range of f64
/// bounds their number, and there are seldom more than three.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ExactSum(Vec<f64>);

impl ExactSum {
    fn parts(&self) -> &[f64] {
        &self.0
    }

    fn add(&mut self, mut value: f64) {
        self.0.retain_mut(|part| {
            let Rounded { sum, lost } = add_two(value, *part);
            value = sum;
            *part = lost;
            lost != 0.0
        });
        self.0.push(value);
    }

    fn merge(&mut self, other: &Self) {
        for &part in &other.0 {
            self.add(part);
        }
    }

    /// The float that is nearest to the sum.
    fn value(&self) -> f64 {
        let mut parts = self.0.iter().rev().copied();
        let mut total = 0.0;
        while let Some(part) = parts.next() {
            let rounded = add_two(total, part);
            if rounded.lost != 0.0 {
                return break_tie(rounded, parts.next().unwrap_or(0.0));
            }
            total = rounded.sum;
        }
        total
    }
}

/// A rounded sum, and exactly what the rounding has lost.
struct Rounded {
    sum: f64,
    lost: f64,
}

fn add_two(first: f64, second: f64) -> Rounded {
    let sum = first + second;
    let lost = if first.abs() >= second.abs() {
        second - (sum - first)
    } else {
        first - (sum - second)
    };
    Rounded { sum, lost }
}

/// If rounding has lost exactly half a unit, the sign of the next smaller part decides.
fn break_tie(rounded: Rounded, next: f64) -> f64 {
    let Rounded { sum, lost } = rounded;
    let leans_further = next != 0.0 && (next < 0.0) == (lost < 0.0);
    let neighbour = sum + 2.0 * lost;
    let was_tie = neighbour - sum == 2.0 * lost;
    if leans_further && was_tie {
        neighbour
    } else {
        sum
    }
}

/// The frames that have had predictions, so that none counts twice: the ids in each dataset, which
/// goes by a hash in hexadecimal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ScoredFrames(BTreeMap<String, BTreeSet<String>>);

impl ScoredFrames {
    pub fn one(dataset: u64, id: &str) -> Self {
        let ids = BTreeSet::from([id.to_owned()]);
        Self(BTreeMap::from([(format!("{dataset:016x}"), ids)]))
    }

    /// Refuses a frame that both have.
    pub fn check_apart(&self, other: &Self) -> Result<()> {
        let mut shared = other.0.iter().filter_map(|(dataset, ids)| {
            let own = self.0.get(dataset)?;
            ids.iter().find(|&id| own.contains(id))
        });
        let Some(id) = shared.next() else {
            return Ok(());
        };
        let cause = format!("the frame {id:?} has been scored already, and would count twice");
        let help = "of overlapping clips, add each frame once; call `reset` before each \
                    validation; to merge ranks, give their loaders an `evaluation_rank`";
        Err(Error::new(ErrorKind::State, cause)
            .in_sample(id)
            .with_help(help))
    }

    pub fn extend(&mut self, other: &Self) {
        for (dataset, ids) in &other.0 {
            let own = self.0.entry(dataset.clone()).or_default();
            own.extend(ids.iter().cloned());
        }
    }
}

/// What every version starts with.
#[derive(Deserialize)]
struct VersionHeader {
    format: String,
    version: u64,
}

#[derive(Deserialize)]
pub(super) struct SavedMetrics {
    pub version: u64,
    settings: Map<String, Value>,
    pub totals: MetricTotals,
    #[serde(default)]
    pub frames: ScoredFrames,
}

pub(super) fn document(
    settings: &Map<String, Value>,
    totals: &MetricTotals,
    frames: &ScoredFrames,
) -> Value {
    json!({
        "format": FORMAT.name,
        "version": FORMAT.version,
        "settings": settings,
        "totals": totals,
        "frames": frames,
    })
}

/// What a document holds, if it was made with these settings.
pub(super) fn parse(document: &Value, settings: &Map<String, Value>) -> Result<SavedMetrics> {
    match VersionHeader::deserialize(document) {
        Ok(header) if header.format == FORMAT.name => FORMAT.check(header.version)?,
        _ => {
            let error = Error::new(
                ErrorKind::Corrupt,
                "it is not a saved accumulator of metrics",
            );
            return Err(error.with_help("give a file that Metrics::save has written"));
        }
    }
    let saved = SavedMetrics::deserialize(document);
    let saved = saved.map_err(|error| Error::corrupt(&error).with_source(error))?;
    check_settings(settings, &saved.settings)?;
    Ok(saved)
}

/// Refuses to merge accumulators that do not measure the same thing.
pub(super) fn check_settings(ours: &Map<String, Value>, theirs: &Map<String, Value>) -> Result<()> {
    for key in ours.keys().chain(theirs.keys()) {
        let our_value = ours.get(key).unwrap_or(&Value::Null);
        let their_value = theirs.get(key).unwrap_or(&Value::Null);
        if our_value != their_value {
            let cause = format!(
                "metrics whose {key:?} is {their_value} do not merge into those with {our_value}"
            );
            let help = "score all parts with the same task and the same options";
            return Err(Error::new(ErrorKind::State, cause).with_help(help));
        }
    }
    Ok(())
}
