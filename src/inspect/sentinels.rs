//! Finding values such as -9999, which lie so far from all others that they stand for no data.
//!
//! Any numbers are tested for one large value at either end. Depth and disparity are positive and
//! may have any unit, so they are first tested by ratios alone, which also finds a blurred sky.

use std::collections::BTreeMap;

/// Of numbers that are no distances, those nearer to 0 than this are no sentinels.
const SMALLEST_SENTINEL: f64 = 999.0;
/// Distances are counted in this many bins for each doubling.
const BINS_PER_OCTAVE: f32 = 4.0;
/// One value is a sentinel if it is this many times the next highest.
const GAP_BELOW_ONE_VALUE: f32 = 3.0;
/// Several values are sentinels if the lowest of them is this many times the next highest.
const GAP_BELOW_SEVERAL_VALUES: f32 = 20.0;
/// Without a gap, the highest value is a sentinel if it fills this share of the pixels …
const PILED_SHARE: f64 = 0.01;
/// … and is this many times the median of the others.
const PILED_DISTANCE: f32 = 10.0;

/// The values that look like a sentinel.
pub(super) struct FarValues {
    pub lowest: f64,
    pub highest: f64,
    /// Their share of all values.
    pub share: f64,
}

/// What is kept of some measurements to find sentinels among them.
#[derive(Default)]
pub(super) struct SentinelDetector {
    extremes: Extremes,
    /// It is empty unless the measurements are distances.
    distances: Distances,
}

impl SentinelDetector {
    pub fn of(numbers: impl Iterator<Item = f64>) -> Self {
        Self {
            extremes: Extremes::of(numbers),
            distances: Distances::default(),
        }
    }

    /// For depth or disparity.
    pub fn of_distances(distances: impl Iterator<Item = f32> + Clone) -> Self {
        Self {
            extremes: Extremes::of(distances.clone().map(f64::from)),
            distances: Distances::of(distances),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.extremes.merge(&other.extremes);
        self.distances.merge(&other.distances);
    }

    pub fn find(&self) -> Option<FarValues> {
        self.distances.far().or_else(|| self.extremes.far())
    }
}

/// The highest of some values, and the next below it.
#[derive(Clone, Copy)]
struct Tail {
    last: f64,
    count: u64,
    next: f64,
}

impl Default for Tail {
    fn default() -> Self {
        Self {
            last: f64::NEG_INFINITY,
            count: 0,
            next: f64::NEG_INFINITY,
        }
    }
}

impl Tail {
    fn add(&mut self, value: f64, count: u64) {
        if value > self.last {
            self.next = self.last;
            self.last = value;
            self.count = count;
        } else if value == self.last {
            self.count += count;
        } else {
            self.next = self.next.max(value);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.add(other.last, other.count);
        self.next = self.next.max(other.next);
    }

    fn stands_apart(&self) -> bool {
        self.count > 1
            && self.last >= SMALLEST_SENTINEL
            && self.last >= self.next * f64::from(GAP_BELOW_ONE_VALUE)
    }
}

/// Both ends of some finite values.
#[derive(Default)]
struct Extremes {
    high: Tail,
    /// The high end of the negated values.
    low: Tail,
    count: u64,
}

impl Extremes {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut extremes = Self::default();
        for value in values.filter(|value| value.is_finite()) {
            extremes.high.add(value, 1);
            extremes.low.add(-value, 1);
            extremes.count += 1;
        }
        extremes
    }

    fn merge(&mut self, other: &Self) {
        self.high.merge(&other.high);
        self.low.merge(&other.low);
        self.count += other.count;
    }

    /// The lowest value, or else the highest, if it looks like a sentinel.
    fn far(&self) -> Option<FarValues> {
        // Of only two values, neither is the odd one.
        if self.high.next <= -self.low.last {
            return None;
        }
        let sentinel = |value, end: &Tail| FarValues {
            lowest: value,
            highest: value,
            share: end.count as f64 / self.count as f64,
        };
        if self.low.stands_apart() {
            return Some(sentinel(-self.low.last, &self.low));
        }
        let high = &self.high;
        high.stands_apart().then(|| sentinel(high.last, high))
    }
}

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

/// The positive values of a depth or disparity, in bins of equal ratio.
#[derive(Default)]
struct Distances {
    bins: BTreeMap<i32, Cluster>,
}

impl Distances {
    fn of(numbers: impl Iterator<Item = f32>) -> Self {
        let mut distances = Self::default();
        for value in numbers {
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

    fn far(&self) -> Option<FarValues> {
        let cluster = self.beyond_a_gap().or_else(|| self.piled_up())?;
        Some(FarValues {
            lowest: cluster.lowest.into(),
            highest: cluster.highest.into(),
            share: cluster.count as f64 / self.count() as f64,
        })
    }
}
