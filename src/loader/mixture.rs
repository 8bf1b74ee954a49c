//! Batches that take a fixed number of samples from each joined dataset.
//!
//! Each dataset is an endless stream of passes over its samples, and each batch takes the next few
//! from every stream. An epoch ends when the stream that needs the most batches has made one pass.

use std::ops::Range;

use super::pick::Pick;
use crate::error::{Error, Result};
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;

/// The most samples in an epoch, so that their repeats can be counted.
const MAX_EPOCH_SAMPLES: usize = u32::MAX as usize;

#[derive(Clone)]
pub(super) struct Mixture {
    streams: Vec<Stream>,
    is_shuffled: bool,
}

/// One dataset's part in a mixture.
#[derive(Clone)]
struct Stream {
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
            streams.push(Stream {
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
    pub fn batches_to_cover_all(&self) -> usize {
        let needed = |stream: &Stream| stream.samples.div_ceil(stream.per_batch);
        self.streams.iter().map(needed).max().unwrap_or(0)
    }

    /// The most batches that some dataset can fill without a repeat.
    pub fn batches_without_remainder(&self) -> usize {
        let filled = |stream: &Stream| stream.samples / stream.per_batch;
        self.streams.iter().map(filled).max().unwrap_or(0)
    }

    /// All that decides the picks, besides the seed and the samples. Loader states hold its hash.
    pub fn digest(&self) -> Digest {
        let counts = self.streams.iter().map(|stream| stream.per_batch as u64);
        Digest::default()
            .text("mixed")
            .number(self.is_shuffled.into())
            .numbers(counts)
    }

    /// The picks of some batches of the epoch with this `key`. They may lie beyond its end.
    pub fn picks(&self, key: &Digest, batches: Range<usize>) -> Vec<Pick> {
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

impl Stream {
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
