//! A cluster of far values, which usually marks holes or the sky.

use std::collections::BTreeMap;

use crate::inspect::findings::FindingsBuilder;
use crate::inspect::marks::Extremes;
use crate::task::Task;
use crate::task::values::Values;

/// One pixel in this many is counted. It is prime, so that it does not keep to a few columns.
const PIXEL_STEP: usize = 7;
/// Values are counted in this many bins for each doubling.
const BINS_PER_OCTAVE: f32 = 4.0;
/// One value is a mark if it is this many times the next highest.
const GAP_BELOW_ONE_VALUE: f32 = 3.0;
/// Several values are marks if the lowest of them is this many times the next highest.
const GAP_BELOW_SEVERAL_VALUES: f32 = 20.0;
/// Without a gap, the highest value is a mark if it fills this share of the pixels …
const PILED_SHARE: f64 = 0.01;
/// … and is this many times the median of the others.
const PILED_DISTANCE: f32 = 10.0;

/// Some positive values.
#[derive(Clone, Copy)]
struct Cluster {
    count: u64,
    lowest: f32,
    highest: f32,
    /// How many equal the highest.
    at_highest: u64,
}

impl Cluster {
    fn of(value: f32, count: u64) -> Self {
        Self {
            count,
            lowest: value,
            highest: value,
            at_highest: count,
        }
    }

    fn describe(&self, task: &Task) -> String {
        if self.lowest == self.highest {
            with_stored_number(task, self.highest)
        } else {
            format!("from {} to {}", self.lowest, self.highest)
        }
    }

    fn merge(&mut self, other: &Self) {
        if other.highest > self.highest {
            self.highest = other.highest;
            self.at_highest = other.at_highest;
        } else if other.highest == self.highest {
            self.at_highest += other.at_highest;
        }
        self.count += other.count;
        self.lowest = self.lowest.min(other.lowest);
    }
}

/// What is kept of a task's measurements to find marks among them.
#[derive(Default)]
pub(super) struct FarValues {
    distances: Distances,
    extremes: Extremes,
}

impl FarValues {
    /// Those of one file, unless it holds colours or labels.
    pub fn of(task: &Task, values: &Values) -> Option<Self> {
        let is_measured = !task.geometry().is_color() && !task.has_labels();
        // Clipping piles values up on purpose.
        if !is_measured || task.storage().units.clip.is_some() {
            return None;
        }
        let numbers = values.to_f32().ok()?;
        let pixels = numbers.chunks(task.channels().max(1)).step_by(PIXEL_STEP);
        let is_distance = task.geometry().has_holes() && task.channels() == 1;
        Some(Self {
            distances: Distances::of(if is_distance { &numbers[..] } else { &[] }),
            extremes: Extremes::of(pixels.flatten().map(|&number| f64::from(number))),
        })
    }

    pub fn merge(&mut self, other: &Self) {
        self.distances.merge(&other.distances);
        self.extremes.merge(&other.extremes);
    }

    pub fn warn(&self, task: &Task, notes: &mut FindingsBuilder) {
        let distances = &self.distances;
        let (share, values) = if let Some(far) = distances.far() {
            (
                far.count as f64 / distances.count() as f64,
                far.describe(task),
            )
        } else if let Some(mark) = self.extremes.mark() {
            (mark.share, with_stored_number(task, mark.value as f32))
        } else {
            return;
        };
        let percent = 100.0 * share;
        let name = task.name();
        let item = format!("task {name:?}: about {percent:.1}% of its values are {values}");
        let help = "if they mark holes or the sky, add their stored number to \"invalid\", or let \
                    \"valid_range\" end before them; if they were measured, leave them";
        notes.warn("far values that look like a mark", help, item);
    }
}

/// The positive values of a depth or disparity, in bins of equal ratio.
#[derive(Default)]
struct Distances {
    bins: BTreeMap<i32, Cluster>,
}

impl Distances {
    fn of(numbers: &[f32]) -> Self {
        let mut distances = Self::default();
        for &value in numbers.iter().step_by(PIXEL_STEP) {
            if value.is_finite() && value > 0.0 {
                let bin = (value.log2() * BINS_PER_OCTAVE).floor() as i32;
                distances.add(bin, &Cluster::of(value, 1));
            }
        }
        distances
    }

    fn add(&mut self, bin: i32, cluster: &Cluster) {
        let entry = self.bins.entry(bin);
        entry.and_modify(|it| it.merge(cluster)).or_insert(*cluster);
    }

    fn merge(&mut self, other: &Self) {
        for (&bin, cluster) in &other.bins {
            self.add(bin, cluster);
        }
    }

    fn count(&self) -> u64 {
        self.bins.values().map(|bin| bin.count).sum()
    }

    /// The highest values, if a wide gap parts them from at least a quarter of all.
    fn beyond_a_gap(&self) -> Option<Cluster> {
        let all = self.count();
        let mut bins = self.bins.values().rev();
        let mut far = *bins.next()?;
        for bin in bins {
            if far.count * 4 > all * 3 {
                break;
            }
            let least_gap = if far.lowest == far.highest {
                GAP_BELOW_ONE_VALUE
            } else {
                GAP_BELOW_SEVERAL_VALUES
            };
            if far.count > 1 && far.lowest >= bin.highest * least_gap {
                return Some(far);
            }
            far.merge(bin);
        }
        None
    }

    /// The highest value, if many pixels have it and most others are far below it.
    fn piled_up(&self) -> Option<Cluster> {
        let top = self.bins.values().next_back()?;
        let all = self.count();
        let is_near = |bin: &&Cluster| bin.highest * PILED_DISTANCE <= top.highest;
        let near: u64 = self.bins.values().filter(is_near).map(|it| it.count).sum();
        let is_common = top.at_highest > 1 && top.at_highest as f64 >= PILED_SHARE * all as f64;
        let is_far = near * 2 > all - top.at_highest;
        (is_common && is_far).then(|| Cluster::of(top.highest, top.at_highest))
    }

    fn far(&self) -> Option<Cluster> {
        self.beyond_a_gap().or_else(|| self.piled_up())
    }
}

/// Such as "65.535 (stored as about 65535)".
fn with_stored_number(task: &Task, value: f32) -> String {
    let units = &task.storage().units;
    if units.scale.is_empty() && units.offset.is_empty() {
        return value.to_string();
    }
    let scale = units.scale.first().unwrap_or(&1.0);
    let offset = units.offset.first().unwrap_or(&0.0);
    let stored = (f64::from(value) - offset) / scale;
    format!("{value} (stored as about {stored:.0})")
}
