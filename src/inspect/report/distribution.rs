//! How a task's values are spread: percentiles and histograms from a random choice of its pixels.

use crate::error::Result;
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;
use crate::task::values::Values;

/// Only the first channels of a task have percentiles and a histogram.
pub(super) const SHOWN_CHANNELS: usize = 16;
/// The most pixels that are kept in one reservoir.
const MOST_PIXELS: usize = 1 << 20;
/// The most numbers that are kept in all reservoirs together. They take 64 MiB.
const MOST_NUMBERS: usize = 1 << 24;
/// The most bins of a histogram.
const BINS: f64 = 64.0;

/// How many pixels to keep in each reservoir, given the number of channels of each.
pub(super) fn pixels_per_reservoir(channels: impl IntoIterator<Item = usize>) -> usize {
    // A pixel is kept with one more number, its weight.
    let numbers_per_pixel: usize = channels
        .into_iter()
        .map(|channels| channels.min(SHOWN_CHANNELS) + 1)
        .sum();
    (MOST_NUMBERS / numbers_per_pixel.max(1)).clamp(1, MOST_PIXELS)
}

/// The pixels that stand for one file.
pub(super) struct PickedPixels {
    /// The shown channels of each pixel.
    numbers: Vec<f32>,
    channels: usize,
    /// How many of the file's pixels each one stands for.
    weight: f32,
}

impl PickedPixels {
    /// All the pixels if there are at most `quota`, and otherwise that many, drawn by `seed`.
    pub fn of(values: &Values, quota: usize, seed: u64) -> Result<Self> {
        let channels = values.channels();
        let shown = channels.min(SHOWN_CHANNELS);
        let pixels = values.shape().iter().product::<usize>() / channels;
        let count = quota.min(pixels);

        let mut random = Random::new(&Digest::default().text("pick").number(seed));
        let mut pixel = vec![0.0; channels];
        let mut numbers = Vec::with_capacity(count * shown);
        for picked in 0..count {
            let index = if count == pixels {
                picked
            } else {
                random.below(pixels)
            };
            values.read(index * channels, &mut pixel);
            numbers.extend_from_slice(&pixel[..shown]);
        }
        Ok(Self {
            numbers,
            channels: shown,
            weight: pixels as f32 / count as f32,
        })
    }
}

/// A bounded number of one task's pixels. Every pixel that is added has the same chance to stay.
pub(super) struct Reservoir {
    capacity: usize,
    /// How many pixels have been added, whether they stayed or not.
    added: usize,
    channels: usize,
    numbers: Vec<f32>,
    weights: Vec<f32>,
    random: Random,
}

impl Reservoir {
    /// An empty reservoir with room for `capacity` pixels.
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            added: 0,
            channels: 0,
            numbers: Vec::new(),
            weights: Vec::new(),
            random: Random::new(&Digest::default().text("reservoir")),
        }
    }

    /// Adds a file's pixels. Once the reservoir is full, they replace earlier ones at random.
    pub fn add(&mut self, picked: &PickedPixels) {
        if self.added == 0 {
            self.channels = picked.channels;
            // Growing by doubling would take up to twice the room.
            self.numbers.reserve_exact(self.capacity * self.channels);
            self.weights.reserve_exact(self.capacity);
        }
        for pixel in picked.numbers.chunks_exact(self.channels) {
            self.added += 1;
            if self.added <= self.capacity {
                self.numbers.extend_from_slice(pixel);
                self.weights.push(picked.weight);
                continue;
            }
            let slot = self.random.below(self.added);
            if slot < self.capacity {
                self.numbers[slot * self.channels..][..self.channels].copy_from_slice(pixel);
                self.weights[slot] = picked.weight;
            }
        }
    }

    /// The distribution of one channel's finite values, if any of them were kept.
    pub fn distribution(&self, channel: usize) -> Option<Distribution> {
        if channel >= self.channels {
            return None;
        }
        let mut points = Vec::new();
        for (pixel, &weight) in self.numbers.chunks_exact(self.channels).zip(&self.weights) {
            let value = pixel[channel];
            if value.is_finite() {
                points.push(Weighted { value, weight });
            }
        }
        points.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        (!points.is_empty()).then_some(Distribution { points })
    }
}

/// A value, and how many pixels it stands for.
struct Weighted {
    value: f32,
    weight: f32,
}

/// One channel's kept values in ascending order. There is at least one.
pub(super) struct Distribution {
    points: Vec<Weighted>,
}

impl Distribution {
    /// The lowest value with at least this share of the weight at or below it.
    pub fn percentile(&self, share: f64) -> f64 {
        let weights = self.points.iter().map(|point| f64::from(point.weight));
        let mut remaining = share * weights.sum::<f64>();
        let mut value = f32::NAN;
        for point in &self.points {
            value = point.value;
            remaining -= f64::from(point.weight);
            if remaining <= 0.0 {
                break;
            }
        }
        value.into()
    }

    /// The share of the weight in each bin.
    pub fn histogram(&self, bins: &Bins) -> Vec<f64> {
        let mut weights = vec![0.0; bins.count];
        for point in &self.points {
            let bin = bins.position(point.value.into()) as usize;
            weights[bin.min(bins.count - 1)] += f64::from(point.weight);
        }
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| weight / total).collect()
    }
}

/// Equal bins from one value to another, which the histograms of all splits share.
pub(super) struct Bins {
    pub range: [f64; 2],
    pub count: usize,
    width: f64,
    /// Whether the values are whole numbers, or all the same. Each then has a slot of width 1.
    pub are_discrete: bool,
}

impl Bins {
    pub fn new(range: [f64; 2], distributions: &[&Distribution]) -> Self {
        // Pixels are kept as f32.
        let [low, high] = range.map(|end| (end as f32).clamp(f32::MIN, f32::MAX).into());
        let mut points = distributions.iter().flat_map(|it| &it.points);
        let are_discrete = low == high || points.all(|point| point.value.fract() == 0.0);
        let (width, count) = if are_discrete {
            // Each bin gets equally many whole numbers, or the bars would show a false pattern.
            let span: f64 = high - low + 1.0;
            let width = (span / BINS).ceil();
            (width, (span / width).ceil())
        } else {
            ((high - low) / BINS, BINS)
        };
        Self {
            range: [low, high],
            count: (count as usize).max(1),
            width,
            are_discrete,
        }
    }

    /// Where a value lies, in bins from the left edge of the first.
    pub fn position(&self, value: f64) -> f64 {
        let half_slot = if self.are_discrete { 0.5 } else { 0.0 };
        (value - self.range[0] + half_slot) / self.width
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_tasks_share_one_budget_and_a_few_keep_a_million_pixels_each() {
        assert_eq!(pixels_per_reservoir([3, 1, 3, 2]), 1 << 20);
        // 2^24 numbers, over 100 tasks of 16 channels and a weight.
        assert_eq!(pixels_per_reservoir([16; 100]), 9868);
        assert_eq!(pixels_per_reservoir([5000; 100]), 9868);
    }

    #[test]
    fn a_full_reservoir_stays_its_size_and_stands_for_early_and_late_files() {
        let mut reservoir = Reservoir::new(2000);
        for file in 0..50_000 {
            let values = Values::new(vec![file as f32], [1, 1, 1]).unwrap();
            reservoir.add(&PickedPixels::of(&values, 1, file).unwrap());
        }
        assert_eq!(reservoir.numbers.len(), 2000);
        let distribution = reservoir.distribution(0).unwrap();
        for share in [0.25, 0.5, 0.75] {
            // The standard error of a median of 2,000 is 1.1% of the range.
            let found = distribution.percentile(share) / 50_000.0;
            assert!((found - share).abs() < 0.04, "{found} is not {share}");
        }
    }

    #[test]
    fn a_large_file_outweighs_a_small_one_that_gave_as_many_pixels() {
        let mut reservoir = Reservoir::new(20);
        for (value, pixels) in [(1u8, 10), (2, 90)] {
            let values = Values::new(vec![value; pixels], [1, pixels, 1]).unwrap();
            reservoir.add(&PickedPixels::of(&values, 10, 0).unwrap());
        }
        let distribution = reservoir.distribution(0).unwrap();
        let bins = Bins::new([1.0, 2.0], &[&distribution]);
        assert_eq!(distribution.histogram(&bins), [0.1, 0.9]);
        assert_eq!(distribution.percentile(0.25), 2.0);
    }
}
