//! How values spread: a sample of the pixels for percentiles, and how unusual each file is.

use crate::dataset::statistics::Summary;
use crate::error::Result;
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;
use crate::task::values::Values;

/// About how many pixels of a task are kept.
pub(super) const PICKED_PIXELS: usize = 1 << 20;
/// Later channels have no histogram.
pub(super) const SHOWN_CHANNELS: usize = 16;

/// The first channels of the pixels that stand for one of `files` files: all of a small dataset's, or else a random share.
/// Every file gives as many, so each comes with the number of pixels that it stands for.
pub(super) fn pick(values: &Values, sample: u32, files: usize) -> Result<(Vec<f32>, f32)> {
    let (channels, quota) = (values.channels(), PICKED_PIXELS.div_ceil(files));
    let (pixels, mut random) = (
        values.stored().len() / channels,
        Random::new(&Digest::default().text("pick").number(sample.into())),
    );
    let (numbers, count) = (values.to_f32()?, quota.min(pixels));
    let places = (0..count).map(|at| {
        if count == pixels {
            at
        } else {
            random.below(pixels)
        }
    });
    Ok((
        places
            .flat_map(|pixel| &numbers[pixel * channels..][..channels.min(SHOWN_CHANNELS)])
            .copied()
            .collect(),
        pixels as f32 / count as f32,
    ))
}

/// One channel's picked values in order, each with its weight.
pub(super) struct Distribution(Vec<(f32, f32)>);

impl Distribution {
    pub fn new(picks: &[(Vec<f32>, f32)], channel: usize, channels: usize) -> Self {
        let of_file = picks.iter().flat_map(|(numbers, weight)| {
            numbers
                .iter()
                .skip(channel)
                .step_by(channels.min(SHOWN_CHANNELS))
                .map(|&value| (value, *weight))
        });
        let mut values: Vec<_> = of_file.filter(|value| value.0.is_finite()).collect();
        values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        Self(values)
    }

    /// The lowest value with at least this share of the weight at or below it.
    pub fn percentile(&self, share: f64) -> f64 {
        let mut left = share * self.0.iter().map(|value| f64::from(value.1)).sum::<f64>();
        let reached = self.0.iter().find(|value| {
            left -= f64::from(value.1);
            left <= 0.0
        });
        reached
            .or(self.0.last())
            .map_or(f64::NAN, |value| value.0.into())
    }

    /// The weight in each of some equal bins over the range. Whole numbers get equally many to a bin.
    pub fn histogram(&self, [low, high]: [f64; 2]) -> Vec<f64> {
        const BINS: f64 = 64.0;
        let whole = low == high || self.0.iter().all(|value| value.0.fract() == 0.0);
        let width = if whole {
            ((high - low + 1.0) / BINS).ceil()
        } else {
            (high - low) / BINS
        };
        let mut bins = vec![
            0.0;
            (if whole {
                ((high - low + 1.0) / width).ceil()
            } else {
                BINS
            } as usize)
                .max(1)
        ];
        let last = bins.len() - 1;
        self.0.iter().for_each(|&(value, weight)| {
            bins[(((f64::from(value) - low) / width) as usize).min(last)] += f64::from(weight)
        });
        bins
    }
}

/// A few numbers that describe one file of a task: its valid share, then its channels' means and spreads or its classes' shares.
pub(super) fn traits(summary: &Summary) -> Vec<f32> {
    let pixels = summary.counts.iter().sum::<u64>() as f64;
    let shares = summary
        .counts
        .iter()
        .rev()
        .skip(1)
        .rev()
        .take(64)
        .map(|&count| count as f64 / pixels);
    let channels = summary
        .moments
        .iter()
        .take(SHOWN_CHANNELS)
        .flat_map(|channel| [channel.mean, (channel.spread / channel.count as f64).sqrt()]);
    [summary.valid_share()]
        .into_iter()
        .chain(shares)
        .chain(channels)
        .map(|number| number as f32)
        .collect()
}

/// For each file, the root mean square of how many standard deviations its traits lie from those of all files.
pub(super) fn oddness(files: &[Vec<f32>]) -> Vec<f64> {
    let (mut squares, mut varying) = (vec![0.0; files.len()], 0.0f64);
    for at in 0..files.first().map_or(0, Vec::len) {
        let column = || files.iter().map(move |traits| f64::from(traits[at]));
        let finite = || column().filter(|number| number.is_finite());
        let count = finite().count() as f64;
        let mean = finite().sum::<f64>() / count;
        let variance = finite().map(|number| (number - mean).powi(2)).sum::<f64>() / count;
        if variance > 1e-12 * mean * mean {
            varying += 1.0;
            squares
                .iter_mut()
                .zip(column())
                .filter(|pair| pair.1.is_finite())
                .for_each(|(sum, number)| *sum += (number - mean).powi(2) / variance);
        }
    }
    squares
        .into_iter()
        .map(|sum| (sum / varying.max(1.0)).sqrt())
        .collect()
}
