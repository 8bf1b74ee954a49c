//! The benchmark's jobs, as `benches/baseline.py` defines them, through the public API.

use std::time::Instant;

use candle_core::Device;
use candle_multitask::transform::{Permute, RandomCrop, RandomFlip, Resize};
use candle_multitask::{Loader, MultiTaskReader, Normalization, ReaderBuilder, Result};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Job {
    /// Statistics of every task, with no cache
    Stats,
    /// Shuffled, standardized batches of 8
    Epoch,
    /// As epoch, after a resize to 360×640, a random crop of 256 and a random flip, channels first
    Train,
}

/// The median rate of `epochs` epochs, after one that warms up.
///
/// With `upload`, the consumer moves each batch to that device.
pub fn samples_per_second(
    builder: ReaderBuilder,
    job: Option<Job>,
    batch_size: usize,
    epochs: u64,
    upload: Option<&Device>,
) -> Result<f64> {
    let reader = match job {
        Some(job) => open(builder, job)?,
        None => builder.build()?,
    };
    if job == Some(Job::Stats) {
        return median_rate(reader.len(), epochs, |_| reader.statistics().map(drop));
    }
    let loader = reader.loader().batch_size(batch_size).shuffle(0).build()?;
    median_rate(reader.len(), epochs, |epoch| {
        consume_epoch(&loader, epoch, upload)
    })
}

fn open(builder: ReaderBuilder, job: Job) -> Result<MultiTaskReader> {
    let standardized = builder
        .normalization(Normalization::Standardization)
        .transforms([]);
    let builder = match job {
        Job::Stats => standardized.no_cache(),
        Job::Epoch => standardized,
        Job::Train => standardized
            .transform(Resize::new([360, 640]))
            .transform(RandomCrop::new(256))
            .transform(RandomFlip::horizontal())
            .transform(Permute::new()),
    };
    builder.build()
}

fn consume_epoch(loader: &Loader, epoch: u64, upload: Option<&Device>) -> Result<()> {
    for batch in loader.epoch(epoch) {
        let batch = batch?;
        if let Some(device) = upload {
            for (_, tensor) in batch.iter() {
                tensor.to_device(device)?;
            }
            device.synchronize()?;
        }
    }
    Ok(())
}

fn median_rate(samples: usize, epochs: u64, run_epoch: impl Fn(u64) -> Result<()>) -> Result<f64> {
    // The first epoch fills the caches, and does not count.
    run_epoch(0)?;
    let mut rates = Vec::new();
    for epoch in 1..=epochs {
        let start = Instant::now();
        run_epoch(epoch)?;
        rates.push(samples as f64 / start.elapsed().as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    let lower_middle = rates[(rates.len() - 1) / 2];
    let upper_middle = rates[rates.len() / 2];
    Ok(lower_middle.midpoint(upper_middle))
}
