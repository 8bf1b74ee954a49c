//! The order of an epoch over all ranks. It is a pure function of its settings.

use std::collections::HashMap;
use std::ops::Range;

use indexmap::IndexMap;

use crate::batch::BatchKey;
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;

/// A sample that only keeps a rank in step needs draws of its own. Its `repeat` is counted down
/// from the top by this much for each time round the order, far from any real repeat.
const REPEATS_PER_LAP: u32 = 1 << 16;

/// The most samples in an epoch, so that their repeats can be counted.
const MAX_EPOCH_SAMPLES: usize = u32::MAX as usize;

/// One appearance of a sample in an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pick {
    /// The sample's position among those of all joined datasets.
    pub position: u32,
    /// How often it has come before in this epoch, so that a repeat is augmented anew.
    pub repeat: u32,
}

pub(super) enum Sampling {
    InOrder,
    Shuffled,
    /// With replacement.
    Weighted {
        running_sums: Vec<f64>,
        draws: usize,
    },
    /// A fixed number from each dataset in every batch.
    Mixed(Mixture),
}

impl Sampling {
    pub fn weighted(weights: &[f64], draws: usize, samples: usize) -> Result<Self> {
        let mut running_sums = Vec::new();
        let mut total = 0.0;
        for weight in weights {
            total += weight;
            running_sums.push(total);
        }
        let count = weights.len();
        if count != samples || weights.iter().any(|&weight| weight < 0.0) || !total.is_normal() {
            let cause =
                format!("{count} weights do not make a distribution over {samples} samples");
            let help = "give each sample a finite weight of 0 or more, and some more than 0";
            return Err(Error::config(cause).with_help(help));
        }
        if !(1..=u32::MAX as usize).contains(&draws) {
            return Err(Error::config(format!("an epoch cannot have {draws} draws"))
                .with_help("give the number of samples, or another up to 2^32 − 1"));
        }
        Ok(Self::Weighted {
            running_sums,
            draws,
        })
    }
}

pub(super) struct OrderSettings {
    pub samples: usize,
    pub sampling: Sampling,
    pub seed: u64,
    /// Each sample's size, if batches are grouped by it.
    pub sizes: Option<Vec<Size>>,
    /// With `images`, the least.
    pub batch_size: usize,
    pub images: Option<ImageBudget>,
    pub drop_last: bool,
}

/// Batches whose size follows from the count of frames that each draws.
#[derive(Clone, Copy)]
pub(super) struct ImageBudget {
    pub images: usize,
    /// The most frames of a task that are not drawn.
    pub listed: usize,
    pub drawn: [usize; 2],
}

impl ImageBudget {
    pub fn samples(self, drawn: usize) -> usize {
        (self.images / drawn.max(self.listed)).max(1)
    }
}

impl OrderSettings {
    /// A hash of all that decides the order, besides the seed and the samples.
    /// Loader states hold it, so it never changes.
    pub fn hash(&self) -> u64 {
        let mut digest = match &self.sampling {
            Sampling::InOrder => Digest::default().text("in order"),
            Sampling::Shuffled => Digest::default().text("shuffled"),
            Sampling::Weighted {
                running_sums,
                draws,
            } => Digest::default()
                .text("weighted")
                .number(*draws as u64)
                .numbers(running_sums.iter().map(|sum| sum.to_bits())),
            Sampling::Mixed(mixture) => mixture.digest(),
        };
        if let Some(sizes) = &self.sizes {
            digest = digest.numbers([self.batch_size as u64, self.drop_last.into()]);
            for size in sizes {
                digest = digest.numbers([size.height as u64, size.width as u64]);
            }
        }
        digest.finish()
    }

    /// How many units make a batch.
    pub fn units_per_batch(&self, key: BatchKey) -> usize {
        if let Some(budget) = self.images {
            return budget.samples(key.count(self.seed, budget.drawn));
        }
        let is_mixed = matches!(self.sampling, Sampling::Mixed(_));
        if is_mixed || self.sizes.is_some() {
            1
        } else {
            self.batch_size
        }
    }

    pub fn order(&self, epoch: u64) -> Order {
        // Hashed together: `seed + epoch` would give neighbouring seeds the same orders.
        let key = Digest::default().text("order").numbers([self.seed, epoch]);
        let mut random = Random::new(&key);
        let picks = match &self.sampling {
            Sampling::InOrder => each_once(self.samples),
            Sampling::Shuffled => {
                let mut picks = each_once(self.samples);
                random.shuffle(&mut picks);
                picks
            }
            Sampling::Weighted {
                running_sums,
                draws,
            } => draw_weighted(running_sums, *draws, &mut random),
            Sampling::Mixed(mixture) => return self.mixed(mixture, key),
        };
        match &self.sizes {
            Some(sizes) => self.grouped(picks, sizes),
            None => Order {
                picks,
                group_ends: None,
                continuation: None,
            },
        }
    }

    /// Each batch is a group, so that it has the same samples on any number of ranks.
    fn mixed(&self, mixture: &Mixture, key: Digest) -> Order {
        let batches = if self.drop_last {
            mixture.batches_without_remainder()
        } else {
            mixture.batches_to_cover_all()
        };
        let ends = (1..=batches).map(|batch| batch * self.batch_size);
        Order {
            picks: mixture.picks(&key, 0..batches),
            group_ends: Some(ends.collect()),
            continuation: Some(Continuation {
                mixture: mixture.clone(),
                key,
            }),
        }
    }

    /// The picks in groups of one size. Each group comes as soon as it is full.
    fn grouped(&self, picks: Vec<Pick>, sizes: &[Size]) -> Order {
        let mut grouped = Vec::new();
        let mut ends = Vec::new();
        let mut close = |group: &mut Vec<Pick>| {
            grouped.append(group);
            ends.push(grouped.len());
        };
        let mut waiting = IndexMap::<Size, Vec<Pick>>::new();
        for pick in picks {
            let group = waiting.entry(sizes[pick.position as usize]).or_default();
            group.push(pick);
            if group.len() == self.batch_size {
                close(group);
            }
        }
        for group in waiting.values_mut() {
            if !group.is_empty() && !self.drop_last {
                close(group);
            }
        }
        Order {
            picks: grouped,
            group_ends: Some(ends),
            continuation: None,
        }
    }
}

fn each_once(samples: usize) -> Vec<Pick> {
    let first_pick = |position| Pick {
        position,
        repeat: 0,
    };
    (0..samples as u32).map(first_pick).collect()
}

fn draw_weighted(running_sums: &[f64], draws: usize, random: &mut Random) -> Vec<Pick> {
    let total = running_sums[running_sums.len() - 1];
    let mut counts = HashMap::new();
    let mut picks = Vec::new();
    for _ in 0..draws {
        // Rounding could give the total itself, which no sample's share includes.
        let point = random.uniform(0.0, total).min(total.next_down());
        let position = running_sums.partition_point(|&sum| sum <= point) as u32;
        let count = counts.entry(position).or_insert(0);
        picks.push(Pick {
            position,
            repeat: *count,
        });
        *count += 1;
    }
    picks
}

/// The picks of one epoch, in units that ranks never split: single picks, or whole batches.
pub(super) struct Order {
    picks: Vec<Pick>,
    /// The position at which each group ends, if there are groups.
    group_ends: Option<Vec<usize>>,
    /// How the order goes on after its end, if it does not just start over.
    continuation: Option<Continuation>,
}

struct Continuation {
    mixture: Mixture,
    key: Digest,
}

impl Order {
    pub fn unit_count(&self) -> usize {
        match &self.group_ends {
            Some(ends) => ends.len(),
            None => self.picks.len(),
        }
    }

    /// The position among the picks at which a unit starts. The one after the last has one too.
    pub fn start_of(&self, unit: usize) -> usize {
        match &self.group_ends {
            Some(ends) if unit > 0 => ends[unit - 1],
            _ => unit,
        }
    }

    /// The inverse of [`start_of`](Self::start_of), if a unit starts there.
    pub fn unit_at(&self, position: usize) -> Option<usize> {
        match &self.group_ends {
            Some(ends) if position > 0 => Some(ends.binary_search(&position).ok()? + 1),
            _ => (position <= self.picks.len()).then_some(position),
        }
    }

    pub fn picks_of(&self, unit: usize) -> &[Pick] {
        &self.picks[self.start_of(unit)..self.start_of(unit + 1)]
    }

    /// A unit beyond the end, for a rank that has nothing left but must keep step with the others.
    pub fn picks_after_end(&self, unit: usize) -> Vec<Pick> {
        if let Some(Continuation { mixture, key }) = &self.continuation {
            return mixture.picks(key, unit..unit + 1);
        }
        let count = self.unit_count();
        let laps = (unit / count) as u32;
        let mut picks = self.picks_of(unit % count).to_vec();
        for pick in &mut picks {
            pick.repeat = pick.repeat.wrapping_sub(laps.wrapping_mul(REPEATS_PER_LAP));
        }
        picks
    }
}

/// Batches that take a fixed number of samples from each joined dataset.
///
/// Each dataset is an endless stream of passes over its samples, and each batch takes the next few
/// from every stream. An epoch ends when the stream that needs the most batches has made one pass.
#[derive(Clone)]
pub(super) struct Mixture {
    streams: Vec<DatasetStream>,
    is_shuffled: bool,
}

/// One dataset's part in a mixture.
#[derive(Clone)]
struct DatasetStream {
    /// The position of its first sample among those of all datasets.
    start: usize,
    samples: usize,
    per_batch: usize,
}

impl Mixture {
    /// `lengths` has the number of samples of each dataset.
    pub fn new(per_batch: &[usize], lengths: &[usize], is_shuffled: bool) -> Result<Self> {
        check_counts(per_batch, lengths.len())?;
        let mut streams = Vec::new();
        let mut start = 0;
        for (&per_batch, &samples) in per_batch.iter().zip(lengths) {
            streams.push(DatasetStream {
                start,
                samples,
                per_batch,
            });
            start += samples;
        }
        let mixture = Self {
            streams,
            is_shuffled,
        };

        let batches = mixture.batches_to_cover_all();
        if batches.saturating_mul(mixture.batch_size()) > MAX_EPOCH_SAMPLES {
            let cause = format!(
                "an epoch of {batches} batches with {per_batch:?} samples is too long: \
                 it can have {MAX_EPOCH_SAMPLES} samples"
            );
            return Err(Error::config(cause).with_help("give `samples_per_batch` smaller counts"));
        }
        Ok(mixture)
    }

    pub fn batch_size(&self) -> usize {
        let counts = self.streams.iter().map(|stream| stream.per_batch);
        counts.fold(0, usize::saturating_add)
    }

    /// The fewest batches in which every sample comes.
    fn batches_to_cover_all(&self) -> usize {
        let needed = |stream: &DatasetStream| stream.samples.div_ceil(stream.per_batch);
        self.streams.iter().map(needed).max().unwrap_or(0)
    }

    /// The most batches that some dataset can fill without a repeat.
    fn batches_without_remainder(&self) -> usize {
        let filled = |stream: &DatasetStream| stream.samples / stream.per_batch;
        self.streams.iter().map(filled).max().unwrap_or(0)
    }

    /// All that decides the picks, besides the seed and the samples. Loader states hold its hash.
    fn digest(&self) -> Digest {
        let counts = self.streams.iter().map(|stream| stream.per_batch as u64);
        Digest::default()
            .text("mixed")
            .number(self.is_shuffled.into())
            .numbers(counts)
    }

    /// The picks of some batches of the epoch with this `key`. They may lie beyond its end.
    fn picks(&self, key: &Digest, batches: Range<usize>) -> Vec<Pick> {
        let mut streams = Vec::new();
        for (dataset, stream) in self.streams.iter().enumerate() {
            let shuffle_key = self.is_shuffled.then(|| key.clone().number(dataset as u64));
            streams.push(stream.picks_from(batches.start, shuffle_key));
        }
        let mut picks = Vec::new();
        for _ in batches {
            for (stream, upcoming) in self.streams.iter().zip(&mut streams) {
                picks.extend(upcoming.take(stream.per_batch));
            }
        }
        picks
    }
}

impl DatasetStream {
    /// Its picks from those of `batch` on, without end.
    fn picks_from(&self, batch: usize, shuffle_key: Option<Digest>) -> impl Iterator<Item = Pick> {
        let taken = batch as u128 * self.per_batch as u128;
        let first_pass = taken / self.samples as u128;
        let taken_in_pass = (taken % self.samples as u128) as usize;
        let passes = (first_pass..).map(|pass| pass as u32);
        let picks = passes.flat_map(move |pass| self.pass(pass, shuffle_key.clone()));
        picks.skip(taken_in_pass)
    }

    /// Each of its samples once. Every pass has an order of its own.
    fn pass(&self, pass: u32, shuffle_key: Option<Digest>) -> Vec<Pick> {
        let pick_at = |position| Pick {
            position: position as u32,
            repeat: pass,
        };
        let positions = self.start..self.start + self.samples;
        let mut picks: Vec<Pick> = positions.map(pick_at).collect();
        if let Some(key) = shuffle_key {
            Random::new(&key.number(pass.into())).shuffle(&mut picks);
        }
        picks
    }
}

fn check_counts(per_batch: &[usize], datasets: usize) -> Result<()> {
    if per_batch.len() != datasets {
        let cause = format!(
            "`samples_per_batch` has the counts {per_batch:?}, but the number of datasets is \
             {datasets}"
        );
        let help = "give one count for the loader's reader, and one for each that is joined";
        return Err(Error::config(cause).with_help(help));
    }
    if let Some(dataset) = per_batch.iter().position(|&count| count == 0) {
        let cause = format!("`samples_per_batch` takes no samples from dataset {dataset}");
        return Err(Error::config(cause).with_help("give at least 1, or do not join that dataset"));
    }
    Ok(())
}
